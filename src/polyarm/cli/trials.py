"""A single trial as the SOURCE of a command: its data with a formula, or a saved trial."""

import argparse
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from polyarm.cli.flags import add_flags, keywords
from polyarm.cli.outputs import Output
from polyarm.cli.source import check_command_outputs
from polyarm.errors import InputError
from polyarm.files import each_path, expanded
from polyarm.findings import listed
from polyarm.options import homes_of, names
from polyarm.trial.options import TRIAL_GROUPS

if TYPE_CHECKING:
    from polyarm.api.trials import TrialFit
    from polyarm.trial.leak.sweep import Leak

_OF_TRIAL = {*homes_of(*TRIAL_GROUPS.values()), "leak"}


def add_trial_flags(parser: argparse.ArgumentParser, of_network: Collection[str] = ()) -> None:
    """`of_network` are the keys of the flags that the command has for networks."""
    about = 'Of a single trial, such as "outcome ~ arm" or "outcome ~ arm + age + sex". A saved trial needs none.'
    parser.add_argument("--formula", help=about)
    parser.add_argument(
        "--leak",
        nargs="?",
        const="",
        metavar="TREATMENT,VERSUS,OTHER",
        help="Show how a contrast moves with a third arm's outcome. Default: the first three arms.",
    )
    for title, group in TRIAL_GROUPS.items():
        add_flags(parser, f"a single trial's {title}" if of_network else title, group, skip=of_network)


def is_of_trial(arguments: argparse.Namespace, of_network: set[str]) -> bool:
    """For a command that takes a trial or a network. Flags that are only for the other are refused."""
    from polyarm.saving.container import holds_trial

    first, *others = each_path(arguments.source)
    if others and arguments.formula is not None:
        raise InputError("A single trial, which --formula asks for, is read from one file.")
    single = arguments.formula is not None or (not others and holds_trial(expanded(first)))
    foreign = of_network - _OF_TRIAL if single else _OF_TRIAL - of_network
    flags = [
        f"--{key.replace('_', '-')}"
        for key in sorted(foreign)
        if getattr(arguments, key, None) or (key == "leak" and arguments.leak == "")
    ]
    if flags and single:
        why = "--formula asks for" if arguments.formula is not None else f"{arguments.source} holds"
        raise InputError(f"A single trial, which {why}, has no use for {listed(flags)}.")
    if flags:
        raise InputError(f"Only a single trial takes {listed(flags)}. Give its --formula.")
    return single


def fit_trial_source(arguments: argparse.Namespace, outputs: Sequence[Output]) -> tuple["TrialFit", "Leak | None"]:
    """With the sweep of `--leak`, and saved if `--save` asks. That file and the other `outputs` are checked first."""
    arms = names(arguments.leak or "")
    if len(arms) > 3:
        raise InputError(f"--leak: expected TREATMENT,VERSUS,OTHER, got {arguments.leak!r}.")
    from polyarm.api.loading import saved_trial
    from polyarm.api.sources import is_saved
    from polyarm.api.trials import fit_trial
    from polyarm.jobs.parallel import scheduler_executor

    options = keywords(arguments, TRIAL_GROUPS.values())
    if is_saved(arguments.source):
        fit = saved_trial(arguments.source, arguments.formula, options)
        check_command_outputs(arguments, outputs, *fit.origins())
    elif arguments.formula is None:
        raise InputError('A trial\'s data need a --formula, such as "outcome ~ arm".')
    else:
        check_command_outputs(arguments, outputs)
        fit = fit_trial(arguments.formula, arguments.source, **options)
    if arguments.save is not None:
        fit.save(arguments.save)
    if arguments.leak is None:
        return fit, None
    with scheduler_executor(getattr(arguments, "scheduler", None)) as executor:
        return fit, fit.leak(*arms, executor=executor)
