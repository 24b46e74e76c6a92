"""A report as one HTML file that needs nothing else."""

import hashlib
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, groupby
from pathlib import Path

from markupsafe import Markup

from polyarm.files import REPORT_MARK
from polyarm.findings import Finding, Severity
from polyarm.rendering.characters import harmless
from polyarm.rendering.columns import Cell, Column, Heat, Status
from polyarm.rendering.html.pictures import Picture
from polyarm.rendering.sections import Drawing, Section
from polyarm.version import __version__

_MOST_ROWS = 600
_PHONE_CHARACTERS = 56
_SEAL = re.compile(rb"<!-- SHA-256 of the rest of this file: (\w+) -->\n")
_BLUE, _ORANGE = (0x6F, 0xB1, 0xDC), (0xF0, 0xA8, 0x60)


def _prose(text: str) -> Markup:
    """Commands and flags are set as code, and no line breaks between a flag's dashes."""
    pieces = re.split(r"`(polyarm [^`]+)`|(?<![\w-])(--[a-z][a-z-]{1,30})", text)
    forms = cycle(map(Markup, ("{}", "<code>{}</code>", '<code class="flag">{}</code>')))
    return Markup("").join(form.format(piece) for piece, form in zip(pieces, forms, strict=False) if piece)


def _headed(header: str) -> str:
    """With a capital, unless it starts with a symbol such as p or pD."""
    return header[0].upper() + header[1:] if re.match(r"[a-z]{2,}\b", header) else header


def _colour(shade: float) -> str:
    """From orange at -1 through white to blue at 1; grey if it is unknown."""
    if math.isnan(shade):
        return "#e4e4e4"
    return "#" + "".join(f"{round(255 + abs(shade) * (full - 255)):02x}" for full in (_BLUE if shade > 0 else _ORANGE))


def _is_heat_map(section: Section) -> bool:
    return any(isinstance(column, Heat) for column in section.columns)


def _least_width(column: Column, cells: Sequence[Cell]) -> int:
    """In characters: of its longest word, or of an interval that is kept on one line."""
    words = [word for text in (column.heading, *(cell.text for cell in cells)) for word in text.split()]
    intervals = [f"({cell.lower} to {cell.upper})" for cell in cells if cell.lower and " " not in cell.lower]
    return max(map(len, [*words, *intervals]), default=0) + 2


@dataclass(frozen=True)
class _Table:
    """A section has one for each outcome, so that each page of it can say which."""

    outcome: str
    columns: Sequence[Column]
    rows: Sequence[tuple[str, Sequence[Cell]]]  # each with its anchor
    kind: str

    @property
    def is_crowded(self) -> bool:
        """Whether a phone has no room for its columns side by side."""
        by_column = zip(*(cells for _, cells in self.rows), strict=True)
        return self.kind == "plain" and sum(map(_least_width, self.columns, by_column)) > _PHONE_CHARACTERS


def _tables(section: Section) -> list[_Table]:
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
    runs = [(outcome, list(own)) for outcome, own in groupby(rows, lambda row: row[1][0].text)]
    outcomes = [outcome for outcome, _ in runs]
    is_grouped = len(outcomes) == len(set(outcomes)) < len(rows) and all(outcomes)
    if not (is_grouped and columns[0].is_label and columns[0].name == "outcome"):
        return [_Table(section.outcome, columns, rows, kind)]
    return [
        _Table(f"{section.outcome}, {outcome}".removeprefix(", "), columns[1:], [(a, row[1:]) for a, row in own], kind)
        for outcome, own in runs
    ]


def _capped(section: Section) -> Section:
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

    @cached_property
    def pictures(self) -> Mapping[str, Picture]:
        shown = (drawing for part in self.parts for section in part.sections for drawing in section.figures)
        return {drawing.name: Picture.of(drawing) for drawing in shown}

    def as_html(self) -> bytes:
        from jinja2 import Environment, PackageLoader, StrictUndefined

        environment = Environment(
            loader=PackageLoader("polyarm.rendering.html"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {"prose": _prose, "headed": _headed, "colour": _colour, "capped": _capped}
        environment.filters["tables"] = _tables
        environment.tests["status"] = lambda column: isinstance(column, Status)
        content = harmless(environment.get_template("page.html").render(page=self, version=__version__)).encode()
        return content + f"<!-- SHA-256 of the rest of this file: {hashlib.sha256(content).hexdigest()} -->\n".encode()

    def figure_files(self, ending: str) -> dict[str, bytes]:
        """Each figure as a file, less any that the page says could not be drawn."""
        failed = {name for name, picture in self.pictures.items() if picture.error}
        files = {}
        for drawing in self.drawings:
            if drawing.name not in failed:
                content = io.BytesIO()
                drawing.draw().savefig(content, format=ending)
                files[f"{drawing.name}.{ending}"] = content.getvalue()
        return files


def is_unedited_report(path: Path) -> bool:
    content = path.read_bytes()
    seal = _SEAL.search(content)
    edited = seal and seal[1].decode() != hashlib.sha256(_SEAL.sub(b"", content)).hexdigest()
    return REPORT_MARK in content and not edited
