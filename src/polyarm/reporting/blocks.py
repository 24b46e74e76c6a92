"""What a report is made of. All text here is plain; the template escapes it."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from matplotlib.figure import Figure

from polyarm.display import Section
from polyarm.findings import Finding

MOST_ROWS = 600
_PIXELS_A_POINT = 1.65  # at which the figures' type is about the size of the tables'


@dataclass(frozen=True)
class Drawing:
    """A figure that suits a result. `name` is its file's; it goes with the section whose title starts with `beside`."""

    name: str
    title: str
    draw: Callable[[], Figure]
    beside: str = ""


@dataclass(frozen=True)
class Picture:
    """A drawing as an image's address and size, or the `error` that kept it from being drawn."""

    drawing: Drawing
    address: str = ""
    width: int = 0
    height: int = 0
    error: str = ""

    @classmethod
    def of(cls, drawing: Drawing) -> "Picture":
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser's fonts draw the text
                figure, svg = drawing.draw(), io.BytesIO()
                figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
        except Exception as error:  # the results are worth more than one figure, so it is reported in its place
            message = f"{type(error).__name__}: {error}"
            warnings.warn(f"The figure '{drawing.title}' could not be drawn ({message}).", stacklevel=2)
            return cls(drawing, error=message)
        width, height = (round(inches * 72 * _PIXELS_A_POINT) for inches in figure.get_size_inches())
        address = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
        return cls(drawing, address, width, height)


@dataclass(frozen=True)
class Block:
    """A section with what goes between its paragraphs and its table.

    `colours` has one for each cell of a heat map. `verbatim` tables hold the user's own headers and numbers.
    """

    section: Section
    pictures: Sequence[Picture] = ()
    findings: Sequence[Finding] = ()
    code: str = ""
    tasks: Sequence[tuple[str, str]] = ()  # for the author to complete
    colours: Sequence[Sequence[str]] = ()
    strong: Sequence[Sequence[bool]] = ()
    verbatim: bool = False

    @property
    def by_outcome(self) -> bool:
        """Whether the first column is an outcome whose rows stand together, and so can become headings."""
        runs = [outcome for outcome, _ in groupby(row[0] for row in self.section.rows)]
        together = len(runs) == len(set(runs)) < len(self.section.rows) and all(runs)
        return together and self.section.header[0] == "outcome" and self.section.labels > 1 and not self.verbatim


@dataclass(frozen=True)
class Part:
    name: str
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Contents:
    kind: str
    summary: str
    verdict: str
    findings: Sequence[Finding]
    parts: Sequence[Part]
    reliable: bool
    extra: Sequence[Drawing] = ()  # figures for a folder, which the page has in another form

    @property
    def verdict_sentences(self) -> list[str]:
        """A full stop within a name does not end one."""
        masked = self.verdict
        for name in {name for finding in self.findings for name in finding.subjects if ". " in name}:
            masked = masked.replace(name, name.replace(".", "_"))
        cuts = [0, *(stop.end() for stop in re.finditer(r"(?<! al)(?<! vs)\. ", masked)), len(masked)]
        return [self.verdict[start:end].strip() for start, end in pairwise(cuts)]

    @property
    def pictures(self) -> list[Picture]:
        return [picture for part in self.parts for block in part.blocks for picture in block.pictures]


def capped(section: Section, most: int = MOST_ROWS) -> Section:
    if len(section.rows) <= most:
        return section
    note = f"Only the first {most:,} of {len(section.rows):,} rows are shown."
    return replace(section, rows=section.rows[:most], below=[*section.below, note])


def illustrated(sections: Iterable[Section], drawings: Sequence[Drawing]) -> list[Block]:
    """Each section with its figures, and then the figures that no section claims."""
    blocks, waiting = [], list(drawings)
    for section in sections:
        own = [drawing for drawing in waiting if drawing.beside and section.title.startswith(drawing.beside)]
        waiting = [drawing for drawing in waiting if drawing not in own]
        blocks.append(Block(capped(section), [Picture.of(drawing) for drawing in own]))
    return blocks + [Block(Section(drawing.beside or drawing.title), [Picture.of(drawing)]) for drawing in waiting]


def findings_blocks(findings: Sequence[Finding]) -> list[Block]:
    """Those that are not serious, as the serious ones stand with the verdict."""
    groups = (("caution", "Cautions"), ("note", "Notes"))
    found = [(title, [item for item in findings if item.severity == severity]) for severity, title in groups]
    return [Block(Section(title), findings=items) for title, items in found if items]


def with_minus(cell: str) -> str:
    return re.sub(r"(?<![\w.])-(?=\d|inf)", "−", cell)


def headed(header: str) -> str:
    """With a capital, unless it starts with a symbol such as p or pD."""
    return header[0].upper() + header[1:] if re.match(r"[a-z]{3,}\b", header) else header
