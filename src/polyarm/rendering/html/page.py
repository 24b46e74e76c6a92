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
from polyarm.findings import Finding
from polyarm.rendering.characters import harmless
from polyarm.rendering.columns import Heat
from polyarm.rendering.html.pictures import Picture
from polyarm.rendering.sections import Drawing, Section
from polyarm.version import __version__

_MOST_ROWS = 600
_SEAL = re.compile(rb"<!-- SHA-256 of the rest of this file: (\w+) -->\n")
_BLUE, _ORANGE = (0x6F, 0xB1, 0xDC), (0xF0, 0xA8, 0x60)


def _prose(text: str) -> Markup:
    """Commands and flags are set as code, and no line breaks between a flag's dashes."""
    pieces = re.split(r"`(polyarm [^`]+)`|(?<![\w-])(--[a-z][a-z-]{1,30})", text)
    forms = cycle(map(Markup, ("{}", "<code>{}</code>", '<code class="flag">{}</code>')))
    return Markup("").join(form.format(piece) for piece, form in zip(pieces, forms, strict=False) if piece)


def _headed(header: str) -> str:
    """With a capital, unless it starts with a symbol such as p or pD."""
    return header[0].upper() + header[1:] if re.match(r"[a-z]{3,}\b", header) else header


def _colour(shade: float) -> str:
    """From orange at -1 through white to blue at 1; grey if it is unknown."""
    if math.isnan(shade):
        return "#e4e4e4"
    return "#" + "".join(f"{round(255 + abs(shade) * (full - 255)):02x}" for full in (_BLUE if shade > 0 else _ORANGE))


def _is_heat_map(section: Section) -> bool:
    return any(isinstance(column, Heat) for column in section.columns)


def _is_grouped(section: Section) -> bool:
    """Whether the first column is an outcome whose rows stand together, and so can become headings."""
    first = section.shown_columns[0]
    runs = [outcome for outcome, _ in groupby(row[0].text for row in section.cells)]
    together = len(runs) == len(set(runs)) < len(section.cells) and all(runs)
    return together and first.is_label and first.name == "outcome"


def _capped(section: Section) -> Section:
    return replace(section, most=section.most or _MOST_ROWS)


@dataclass(frozen=True)
class Part:
    name: str  # of its anchor
    title: str
    sections: Sequence[Section]


@dataclass(frozen=True)
class Page:
    title: str
    summary: str
    verdict: Sequence[str]  # its sentences
    findings: Sequence[Finding]
    parts: Sequence[Part]

    @property
    def drawings(self) -> list[Drawing]:
        return [drawing for part in self.parts for section in part.sections for drawing in section.figures]

    @cached_property
    def pictures(self) -> Mapping[str, Picture]:
        """A heat map's table takes the place of its figure."""
        shown = (section for part in self.parts for section in part.sections if not _is_heat_map(section))
        return {drawing.name: Picture.of(drawing) for section in shown for drawing in section.figures}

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
        environment.tests |= {"heat_map": _is_heat_map, "grouped": _is_grouped}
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
