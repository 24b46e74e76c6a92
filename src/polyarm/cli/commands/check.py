"""`polyarm check`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polyarm.analysis import Analysis, read_analysis
from polyarm.cli.flags import add_flags, add_json_flag, show
from polyarm.cli.source import open_source
from polyarm.data.options import ReadOptions
from polyarm.display import Section, findings_section
from polyarm.errors import DataError
from polyarm.findings import counted, listed

if TYPE_CHECKING:
    import pandas as pd

    from polyarm.data.network import Network


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DATA [--against OTHER] [options]"
    parser.add_argument("source", metavar="DATA", help="A data file, or an analysis file (.toml).")
    parser.add_argument(
        "--against",
        metavar="OTHER",
        help="The same data in another file, read with the same options, or with its own if it is an analysis file.",
    )
    add_json_flag(parser)
    add_flags(parser, "data", ReadOptions)


def run(arguments: argparse.Namespace) -> int:
    network, analysis = open_source(arguments)
    from polyarm.data.comparing import compare, describe
    from polyarm.results.records import plain

    found = describe(network)
    sections = [*network.sections(), *_structure(found)]
    if arguments.against:
        other = _read_other(Path(arguments.against), analysis.read)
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


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else "" if value != value else f"{value:.10g}"


def _rows(table: "pd.DataFrame") -> list[list[str]]:
    return [[_cell(value) for value in row] for row in table.itertuples(index=False)]


def _structure(found: dict[str, Any]) -> list[Section]:
    multi_arm = counted(found["multi_arm_studies"], "multi-arm study", "multi-arm studies")
    shape = [f"{counted(found['loops'], 'independent loop')}; {multi_arm}."]
    shape += [f"Zero cells in {listed(found['zero_cell_studies'])}."] if found["zero_cell_studies"] else []
    header = ["treatment", "versus", "studies", "patients", "indirect evidence"]
    return [
        Section("Treatments", (), list(found["treatments"]), _rows(found["treatments"])),
        Section("Comparisons", (), header, _rows(found["comparisons"]), shape, labels=2),
    ]


def _differences(table: "pd.DataFrame", network: "Network", other: "Network") -> Section:
    said = f"{counted(len(table), 'difference')}." if len(table) else "None: the two files hold the same data."
    header = ["study", "treatment", "column", network.source, other.source]
    return Section(f"Differences from {other.source}", [said], header, _rows(table), labels=3)
