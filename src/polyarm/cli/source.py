"""The SOURCE of a command and its options, as an analysis, a network or a fit."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from polyarm.analysis import GROUPS, analysis_at, data_origin
from polyarm.cli.flags import add_flags, add_save_flag, given, keywords
from polyarm.cli.outputs import Output, check_outputs
from polyarm.errors import InputError
from polyarm.files import SAVED_FIT, Origin, expanded
from polyarm.findings import listed
from polyarm.views.further import FurtherTables

if TYPE_CHECKING:
    from polyarm.api.fits import Fit
    from polyarm.api.reviews import Review
    from polyarm.api.sources import Source

_FOR_ONE_OUTCOME = ("save", "published", "node_split", "jags")


def add_source(parser: argparse.ArgumentParser, *, save: bool = True) -> None:
    """`save` is for a command that calls `fit_source`."""
    parser.usage = "%(prog)s SOURCE [options]"
    about = "A data file, an analysis file (.toml) or a saved fit (.nc). Flags override what it says."
    parser.add_argument("source", metavar="SOURCE", help=about)
    if save:
        add_save_flag(parser)
    for title, group in zip(("data", "model", "priors", "sampling"), GROUPS, strict=True):
        add_flags(parser, title, group)


def source_files(arguments: argparse.Namespace) -> list[Path]:
    """What the command reads, and so must not write."""
    published = getattr(arguments, "published", None)
    return [expanded(path) for path in (arguments.source, *analysis_at(arguments.source).data_files, published) if path]


def open_source(arguments: argparse.Namespace) -> "Source":
    from polyarm.api.sources import Source

    return Source.open(arguments.source, keywords(arguments, GROUPS))


def check_command_outputs(arguments: argparse.Namespace, outputs: Sequence[Output], *origins: Origin) -> None:
    """These and the file of `--save`, against each other and all that the command reads."""
    if arguments.save is not None:
        outputs = [*outputs, Output(arguments.save, SAVED_FIT)]
    check_outputs(outputs, [*source_files(arguments), *origins])


def fit_source(arguments: argparse.Namespace, outputs: Sequence[Output] = ()) -> "Fit":
    """And save it, if `--save` asks for that. That file, the other `outputs` and further tables are checked first."""
    further = FurtherTables(**given(arguments, FurtherTables))
    source = open_source(arguments)
    from polyarm.views.network.catalogue import check_further

    check_command_outputs(arguments, outputs, data_origin(source.network))
    check_further(further, source.network, source.analysis.model)
    if source.saved and not source.keeps_draws:
        print(
            "polyarm: these options change the posterior or its sampling, so the saved data are refitted.",
            file=sys.stderr,
        )
    result = source.fit()
    if arguments.save is not None:
        result.save(arguments.save)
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
