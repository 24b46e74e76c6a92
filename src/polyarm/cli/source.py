"""The SOURCE of a command and its options, as an analysis, a network or a fit."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polyarm.analysis import GROUPS, OPTIONS, Analysis, data_origin, read_analysis
from polyarm.cli.extras import Extras
from polyarm.cli.flags import add_flags
from polyarm.cli.outputs import Output, check_outputs
from polyarm.data.options import ReadOptions
from polyarm.errors import InputError
from polyarm.files import SAVED_FIT, expanded
from polyarm.findings import listed
from polyarm.model.options import REPORTING_OPTIONS
from polyarm.options import declared_options

if TYPE_CHECKING:
    from polyarm.data.network import Network
    from polyarm.results.fitted import Fitted

# These need no second reading of the data.
_REVISIONS = ("reference", "better", "exclude", "exclude_treatments", "merge", "components")


def add_source(parser: argparse.ArgumentParser, *, save: bool = True) -> None:
    """`save` is for a command that calls `fit_source`."""
    parser.usage = "%(prog)s SOURCE [options]"
    about = "A data file, an analysis file (.toml) or a saved fit (.nc). Flags override what it says."
    parser.add_argument("source", metavar="SOURCE", help=about)
    if save:
        parser.add_argument("--save", metavar="FILE", help="Save the fit (.nc), to be the SOURCE of later commands.")
    for title, group in zip(("data", "model", "priors", "sampling"), GROUPS, strict=True):
        add_flags(parser, title, group)


def _analysis(arguments: argparse.Namespace) -> Analysis:
    path = Path(arguments.source)
    return read_analysis(path) if path.suffix.lower() == ".toml" else Analysis(str(path))


def _flags(arguments: argparse.Namespace) -> dict[str, Any]:
    return {key: value for key, value in vars(arguments).items() if key in OPTIONS}


def source_files(arguments: argparse.Namespace) -> list[Path]:
    """What the command reads, and so must not write."""
    published = getattr(arguments, "published", None)
    return [expanded(path) for path in (arguments.source, _analysis(arguments).data, published) if path]


def _saved_fit(arguments: argparse.Namespace) -> "Fitted | None":
    from polyarm.saving.container import is_container

    path = expanded(arguments.source)
    if path.suffix.lower() != ".nc" and not is_container(path):
        return None
    from polyarm.api.fits import load

    return load(path)


def _revised(saved: "Fitted", flags: Mapping[str, Any]) -> tuple["Network", Analysis]:
    """Exclusions and merges add to those that the saved network has had."""
    from polyarm.reading.revising import revise

    model = saved.reported(**{key: flags[key] for key in flags.keys() & REPORTING_OPTIONS}).model
    made, analysis = saved.network.options, Analysis.of(saved.network, model, saved.sampling).with_options(flags)
    asked = {option.name: getattr(analysis.read, option.name) for option in declared_options(ReadOptions)}
    changes = {name: value for name, value in asked.items() if value != getattr(made, name)}
    if fixed := [ReadOptions.flag(name) for name in changes if name not in _REVISIONS]:
        raise InputError(
            f"{listed(fixed)} would change how the data are read, and a saved fit holds them as they were read. "
            f"Start from the original file{f', {saved.network.source}' if saved.network.source else ''}."
        )
    options = replace(made, components=changes.pop("components", made.components))
    network = revise(replace(saved.network, options=options), **changes)
    return network, replace(analysis, read=network.options)


def _read(arguments: argparse.Namespace) -> tuple["Network", Analysis]:
    analysis = _analysis(arguments).with_options(_flags(arguments))
    from polyarm.reading.networks import read_with

    return read_with(analysis.data, analysis.read), analysis


def open_source(arguments: argparse.Namespace) -> tuple["Network", Analysis]:
    saved = _saved_fit(arguments)
    return _revised(saved, _flags(arguments)) if saved else _read(arguments)


def _reused(saved: "Fitted", network: "Network", analysis: Analysis) -> "Fitted | None":
    """The saved draws, unless an option changes them."""
    reporting = {name: getattr(analysis.model, name) for name in REPORTING_OPTIONS}
    sampling = replace(saved.sampling, threads=analysis.sampling.threads)
    same_model = replace(saved.model, **reporting) == analysis.model and sampling == analysis.sampling
    if not same_model or replace(saved.network, better=network.better) != network:
        print(
            "polyarm: these options change the posterior or its sampling, so the saved data are refitted.",
            file=sys.stderr,
        )
        return None
    from polyarm.model.design import build_design

    return replace(
        saved, network=network, model=analysis.model, sampling=sampling, design=build_design(network, analysis.model)
    )


def fit_source(arguments: argparse.Namespace, outputs: Sequence[Output] = (), extras: Extras | None = None) -> "Fitted":
    """And save it, if `--save` asks for that. That file, the other `outputs` and the `extras` are checked first."""
    saved = _saved_fit(arguments)
    network, analysis = _revised(saved, _flags(arguments)) if saved else _read(arguments)
    if arguments.save is not None:
        outputs = [*outputs, Output(arguments.save, SAVED_FIT)]
    check_outputs(outputs, [*source_files(arguments), data_origin(network)])
    if extras is not None:
        extras.check(network, analysis.model)
    from polyarm.api.fits import Fit
    from polyarm.results.fitting import fit_with

    result = Fit.of(
        (saved and _reused(saved, network, analysis)) or fit_with(network, analysis.model, analysis.sampling)
    )
    if arguments.save is not None:
        result.save(arguments.save)
    return result


def exit_status(fit: "Fitted") -> int:
    return 0 if fit.reliable else 3
