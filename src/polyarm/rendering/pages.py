"""A report, before any medium: its parts, and the tables that their sections make."""

import io
import math
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from polyarm.findings import Finding, Severity
from polyarm.rendering.columns import Cell, Column, Heat, Status
from polyarm.rendering.sections import Drawing, Section

_MOST_ROWS = 600
_MOST_STATUSES = 7  # side by side on a printed page
_BLUE, _ORANGE = (0x6F, 0xB1, 0xDC), (0xF0, 0xA8, 0x60)


def undrawn(drawing: Drawing, error: Exception) -> str:
    """Warn of a figure that failed, and give the reason. The results are worth more than one figure."""
    message = f"{type(error).__name__}: {error}"
    warnings.warn(f"The figure '{drawing.title}' could not be drawn ({message}).", stacklevel=3)
    return message


def headed(header: str) -> str:
    """With a capital, unless it starts with a symbol such as p or pD."""
    return header[0].upper() + header[1:] if re.match(r"[a-z]{2,}\b", header) else header


def colour(shade: float) -> str:
    """From orange at -1 through white to blue at 1; grey if it is unknown."""
    if math.isnan(shade):
        return "#e4e4e4"
    return "#" + "".join(f"{round(255 + abs(shade) * (full - 255)):02x}" for full in (_BLUE if shade > 0 else _ORANGE))


def _is_heat_map(section: Section) -> bool:
    return any(isinstance(column, Heat) for column in section.columns)


def least_width(column: Column, cells: Sequence[Cell]) -> int:
    """In characters: of its longest word, or of an interval that is kept on one line."""
    words = [word for text in (column.heading, *(cell.text for cell in cells)) for word in text.split()]
    intervals = [f"({cell.lower} to {cell.upper})" for cell in cells if cell.lower and " " not in cell.lower]
    return max(map(len, [*words, *intervals]), default=0) + 2


@dataclass(frozen=True)
class Table:
    """A section has one for each outcome, so that each page of it can say which."""

    outcome: str
    columns: Sequence[Column]
    rows: Sequence[tuple[str, Sequence[Cell]]]  # each with its anchor
    kind: str


def _in_pieces(grid: Table) -> list[Table]:
    """Each has the first column, and as many of the others as fit a page."""
    count = len(grid.columns) - 1
    step = math.ceil(count / math.ceil(count / _MOST_STATUSES))
    pieces = []
    for start in range(1, count + 1, step):
        own = slice(start, start + step)
        rows = [(anchor if start == 1 else "", [cells[0], *cells[own]]) for anchor, cells in grid.rows]
        pieces.append(replace(grid, columns=[grid.columns[0], *grid.columns[own]], rows=rows))
    return pieces


def tables_of(section: Section) -> list[Table]:
    columns = section.shown_columns
    if not section.cells:
        return []
    kind = "plain"
    if section.is_prose:
        kind = "evidence"
    elif _is_heat_map(section):
        kind = "heat"
    elif any(isinstance(column, Status) for column in columns):
        kind = "grid"
    rows = [(record.get("anchor", ""), cells) for record, cells in zip(section.records, section.cells, strict=True)]
    if kind == "grid":
        return _in_pieces(Table(section.outcome, columns, rows, kind))
    runs = [(outcome, list(own)) for outcome, own in groupby(rows, lambda row: row[1][0].text)]
    outcomes = [outcome for outcome, _ in runs]
    is_grouped = len(outcomes) == len(set(outcomes)) < len(rows) and all(outcomes)
    if not (is_grouped and columns[0].is_label and columns[0].name == "outcome"):
        return [Table(section.outcome, columns, rows, kind)]
    return [
        Table(f"{section.outcome}, {outcome}".removeprefix(", "), columns[1:], [(a, row[1:]) for a, row in own], kind)
        for outcome, own in runs
    ]


def capped(section: Section) -> Section:
    return replace(section, most=section.most or _MOST_ROWS)


@dataclass(frozen=True)
class Part:
    name: str  # of its anchor
    title: str
    sections: Sequence[Section]
    is_appendix: bool = False


@dataclass(frozen=True)
class Page:
    """The first of its `parts` opens with the sentences of the `verdict`."""

    title: str
    summary: str
    verdict: Sequence[str]
    severity: Severity  # of the gravest finding
    parts: Sequence[Part]
    topics: Mapping[str, str]  # each check in a reader's words
    targets: Mapping[Finding, Section]  # where each finding links to
    threats: Mapping[str, Sequence[Section]]  # likewise for the evidence on a threat
    drawings: Sequence[Drawing]  # every figure, with those that it leaves out

    @property
    def shown_drawings(self) -> list[Drawing]:
        return [drawing for part in self.parts for section in part.sections for drawing in section.figures]

    def figure_files(self, ending: str) -> dict[str, bytes]:
        """Each figure as a file, less any that could not be drawn."""
        files = {}
        for drawing in self.drawings:
            content = io.BytesIO()
            try:
                drawing.draw().savefig(content, format=ending)
                files[f"{drawing.name}.{ending}"] = content.getvalue()
            except Exception as error:
                undrawn(drawing, error)
        return files
