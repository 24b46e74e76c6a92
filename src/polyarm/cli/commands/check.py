"""`polyarm check`"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polyarm.analysis import Analysis, read_analysis
from polyarm.cli.flags import OneOrSeveral, add_flags, add_json_flag, keywords, show
from polyarm.cli.source import has_outcomes, open_source
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError, InputError
from polyarm.findings import counted, listed
from polyarm.rendering.columns import Column, Datum, Label
from polyarm.rendering.sections import Section, findings_section

if TYPE_CHECKING:
    import pandas as pd

    from polyarm.data.network import Network


_COMPARISONS = ["treatment", "versus", "studies", "patients", "indirect evidence"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DATA... [--against OTHER] [options]"
    about = "One data file or several, or an analysis file (.toml)."
    parser.add_argument("source", nargs="+", action=OneOrSeveral, metavar="DATA", help=about)
    parser.add_argument(
        "--against",
        metavar="OTHER",
        help="The same data in another file, read with the same options, or with its own if it is an analysis file.",
    )
    add_json_flag(parser)
    add_flags(parser, "data", ReadOptions)


def _check_outcomes(arguments: argparse.Namespace) -> int:
    """Every outcome must be readable."""
    if arguments.against:
        raise InputError("--against compares one outcome. Give the data file with that outcome's options.")
    from polyarm.data.comparing import describe
    from polyarm.rendering.records import plain
    from polyarm.reviewing.subsets import read_outcomes

    analysis = read_analysis(arguments.source).with_flags(keywords(arguments, [ReadOptions]))
    networks, failures = read_outcomes(analysis.of_outcomes())
    if failures:
        raise DataError("\n".join(f"{name}: {why}" for name, why in failures.items()))
    found = {name: describe(network) for name, network in networks.items()}
    sections = [
        replace(section, outcome=name)
        for name, network in networks.items()
        for section in (*network.sections(), *_structure(found[name]))
    ]
    show(arguments, lambda: plain({"outcomes": found}), lambda: sections)
    return 0


def run(arguments: argparse.Namespace) -> int:
    if has_outcomes(arguments):
        return _check_outcomes(arguments)
    source = open_source(arguments)
    network = source.network
    from polyarm.data.comparing import compare, describe
    from polyarm.rendering.records import plain

    found = describe(network)
    sections = [*network.sections(), *_structure(found)]
    if arguments.against:
        other = _read_other(Path(arguments.against), source.analysis.read)
        found |= {"other_findings": other.notes, "differences": compare(network, other)}
        sections += [findings_section(other.notes, f"Findings in {other.source}")] if other.notes else []
        sections.append(_differences(found["differences"], network, other))
    show(arguments, lambda: plain(found), lambda: sections)
    return 0


def _read_other(path: Path, options: ReadOptions) -> "Network":
    from polyarm.reading.networks import read_with

    analysis = read_analysis(path) if path.suffix.lower() == ".toml" else Analysis(str(path), options)
    try:
        return read_with(analysis.data, analysis.read)
    except DataError as error:
        raise DataError(f"In {path.name}: {error}") from None


def _columns(names: list[str], headers: list[str], label_count: int) -> list[Column]:
    named = enumerate(zip(names, headers, strict=True))
    return [Label(name, header) if k < label_count else Datum(name, header) for k, (name, header) in named]


def _structure(found: dict[str, Any]) -> list[Section]:
    multi_arm = counted(found["multi_arm_studies"], "multi-arm study", "multi-arm studies")
    shape = [f"{counted(found['loops'], 'independent loop')}; {multi_arm}."]
    shape += [f"Zero cells in {listed(found['zero_cell_studies'])}."] if found["zero_cell_studies"] else []
    treatments, comparisons = found["treatments"], found["comparisons"]
    return [
        Section("Treatments", (), treatments, _columns(list(treatments.columns), list(treatments.columns), 1)),
        Section("Comparisons", (), comparisons, _columns(list(comparisons.columns), _COMPARISONS, 2), shape),
        *_patient_covariates(found.get("patient_covariates")),
    ]


def _patient_covariates(table: "pd.DataFrame | None") -> list[Section]:
    if table is None or table.empty:
        return []
    headers = [name.replace("_", " ") for name in table.columns]
    about = "Among the patients of studies that have the covariate. Other arms need its summaries, to be adjusted."
    return [Section("Patients' covariates", [about], table, _columns(list(table.columns), headers, 2))]


def _differences(table: "pd.DataFrame", network: "Network", other: "Network") -> Section:
    said = f"{counted(len(table), 'difference')}." if len(table) else "None: the two files hold the same data."
    header = ["study", "treatment", "column", network.source, other.source]
    return Section(f"Differences from {other.source}", [said], table, _columns(list(table.columns), header, 3))
