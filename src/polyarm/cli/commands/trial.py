"""`polyarm trial`"""

import argparse
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from polyarm.cli.flags import add_flags, add_json_flag, add_scheduler_flag, given, show_document
from polyarm.errors import InputError
from polyarm.files import FIGURE, check_output
from polyarm.model.options import Sampling
from polyarm.options import Options, names
from polyarm.trial.options import SuccessRule, TrialMethod, TrialPriors, TrialReading

if TYPE_CHECKING:
    from polyarm.api.trials import TrialFit
    from polyarm.trial.leak.sweep import Leak

GROUPS: dict[str, type[Options]] = {
    "data": TrialReading,
    "priors": TrialPriors,
    "success rule": SuccessRule,
    "method": TrialMethod,
    "sampling": Sampling,
}


def add_leak_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--leak",
        nargs="?",
        const="",
        metavar="TREATMENT,VERSUS,OTHER",
        help="Show how a contrast moves with a third arm's outcome. Default: the first three arms.",
    )


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = '%(prog)s DATA --formula "outcome ~ arm" [options]'
    parser.add_argument("data", metavar="DATA", help="A table with a row for each patient, or for each group with --n.")
    parser.add_argument("--formula", required=True, help='Such as "outcome ~ arm" or "outcome ~ arm + age + sex".')
    add_leak_flag(parser)
    parser.add_argument("--leak-figure", metavar="FILE", help="Draw that sweep in an .svg, .pdf or .png file.")
    add_scheduler_flag(parser)
    add_json_flag(parser)
    for title, group in GROUPS.items():
        add_flags(parser, title, group)


def keywords(arguments: argparse.Namespace, groups: Iterable[type[Options]]) -> dict[str, Any]:
    """The flags that were given, as `fit_trial` and `plan_trial` name them."""
    return {group.key(name): value for group in groups for name, value in given(arguments, group).items()}


def analyse(arguments: argparse.Namespace, data: str, scheduler: str | None = None) -> tuple["TrialFit", "Leak | None"]:
    arms = names(arguments.leak or "")
    if len(arms) > 3:
        raise InputError(f"--leak: expected TREATMENT,VERSUS,OTHER, got {arguments.leak!r}.")
    from polyarm.api.trials import fit_trial
    from polyarm.jobs.parallel import scheduler_executor

    fit = fit_trial(arguments.formula, data, **keywords(arguments, GROUPS.values()))
    if arguments.leak is None:
        return fit, None
    with scheduler_executor(scheduler) as executor:
        return fit, fit.leak(*arms, executor=executor)


def run(arguments: argparse.Namespace) -> int:
    if arguments.leak_figure is not None:
        check_output(arguments.leak_figure, arguments.data, kind=FIGURE)
        arguments.leak = arguments.leak or ""
    fit, leak = analyse(arguments, arguments.data, arguments.scheduler)
    if leak and arguments.leak_figure:
        from polyarm import plots

        plots.leak(leak).savefig(arguments.leak_figure)
    return show_document(arguments, fit.document(leak=leak))
