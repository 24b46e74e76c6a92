"""The SOURCE of a command and its options, as an analysis, a network or a fit."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from polyarm.analysis import GROUPS, OPTIONS, Analysis, read_analysis
from polyarm.cli.flags import add_flags

if TYPE_CHECKING:
    from polyarm.data.network import Network
    from polyarm.results.fit import Fit


def add_source(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s SOURCE [options]"
    parser.add_argument(
        "source", metavar="SOURCE", help="A data file, or an analysis file (.toml), which flags override."
    )
    for title, group in zip(("data", "model", "priors", "sampling"), GROUPS, strict=True):
        add_flags(parser, title, group)


def open_source(arguments: argparse.Namespace) -> tuple["Network", Analysis]:
    path = Path(arguments.source)
    analysis = read_analysis(path) if path.suffix.lower() == ".toml" else Analysis(str(path))
    analysis = analysis.with_options({key: value for key, value in vars(arguments).items() if key in OPTIONS})
    from polyarm.data.reading import read_with

    return read_with(analysis.data, analysis.read), analysis


def fit_source(arguments: argparse.Namespace) -> "Fit":
    network, analysis = open_source(arguments)
    from polyarm.fitting import fit

    return fit(network, analysis.model, **asdict(analysis.sampling))


def exit_status(fit: "Fit") -> int:
    return 0 if fit.reliable else 3
