"""The SOURCE of a command and its options, as an analysis, a network or a fit."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from polyarm.analysis import GROUPS, analysis_at, origins_of
from polyarm.cli.flags import OneOrSeveral, add_flags, add_save_flag, given, keywords
from polyarm.cli.outputs import Output, check_outputs
from polyarm.data.targets import names_a_file
from polyarm.errors import InputError
from polyarm.files import SAVED_FIT, Origin, each_path, expanded
from polyarm.findings import listed
from polyarm.views.further import FurtherTables

if TYPE_CHECKING:
    from polyarm.api.fits import Fit
    from polyarm.api.reviews import Review
    from polyarm.api.sources import Source

_FOR_ONE_OUTCOME = ("save", "published", "node_split", "jags")


def add_source(parser: argparse.ArgumentParser, *, save: bool = True) -> None:
    """`save` is for a command that calls `fit_source`."""
    parser.usage = "%(prog)s SOURCE... [options]"
    about = "One data file or several, an analysis file (.toml) or a saved fit (.nc). Flags override what it says."
    parser.add_argument("source", nargs="+", action=OneOrSeveral, metavar="SOURCE", help=about)
    if save:
        add_save_flag(parser)
        about = "With --save, add each point's log likelihood, for arviz.loo."
        parser.add_argument("--log-likelihood", action="store_true", help=about)
    for title, group in zip(("data", "model", "priors", "sampling"), GROUPS, strict=True):
        add_flags(parser, title, group)


def source_files(arguments: argparse.Namespace) -> list[Path]:
    """What the command reads, and so must not write."""
    analysis = analysis_at(arguments.source)
    paths = [*each_path(arguments.source), *analysis.data_files, *(own.path for own in analysis.population_files)]
    paths.append(getattr(arguments, "published", None) or "")
    if names_a_file(getattr(arguments, "population", None)):
        paths.append(arguments.population)
    return [expanded(path) for path in paths if path]


def open_source(arguments: argparse.Namespace) -> "Source":
    from polyarm.api.sources import Source

    return Source.open(arguments.source, keywords(arguments, GROUPS))


def check_command_outputs(arguments: argparse.Namespace, outputs: Sequence[Output], *origins: Origin) -> None:
    """These and the file of `--save`, against each other and all that the command reads."""
    if arguments.save is not None:
        outputs = [*outputs, Output(arguments.save, SAVED_FIT)]
    elif getattr(arguments, "log_likelihood", False):
        raise InputError("--log-likelihood adds to a saved fit. Give --save FILE too, or --loo for polyarm's own LOO.")
    check_outputs(outputs, [*source_files(arguments), *origins])


def fit_source(arguments: argparse.Namespace, outputs: Sequence[Output] = ()) -> "Fit":
    """And save it, if `--save` asks for that. That file, the other `outputs` and further tables are checked first."""
    further = FurtherTables(**given(arguments, FurtherTables))
    source = open_source(arguments)
    from polyarm.views.network.catalogue import check_further

    check_command_outputs(arguments, outputs, *origins_of(source.network, source.analysis.model))
    check_further(further, source.network, source.analysis.model)
    if source.saved and not source.keeps_draws:
        print(
            "polyarm: these options change the posterior or its sampling, so the saved data are refitted.",
            file=sys.stderr,
        )
    result = source.fit()
    if arguments.save is not None:
        result.save(arguments.save, log_likelihood=arguments.log_likelihood)
    return result


def has_outcomes(arguments: argparse.Namespace) -> bool:
    return bool(analysis_at(arguments.source).outcomes)


def fit_review(arguments: argparse.Namespace, outputs: Sequence[Output] = ()) -> "Review":
    """For a source that `has_outcomes`. The `outputs` and further tables are checked first."""
    FurtherTables(**given(arguments, FurtherTables))
    if flags := [f"--{key.replace('_', '-')}" for key in _FOR_ONE_OUTCOME if getattr(arguments, key, None)]:
        raise InputError(
            f"{arguments.source} has [[outcome]] blocks, and {listed(flags)} can be given for only one outcome. Give "
            "the data file with that outcome's options."
        )
    check_command_outputs(arguments, outputs)
    from polyarm.api.reviews import fit_outcomes

    return fit_outcomes(analysis_at(arguments.source).with_flags(keywords(arguments, GROUPS)))
