"""A report as one HTML file that needs nothing else."""

import hashlib
import re
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

from markupsafe import Markup

from polyarm.files import REPORT_MARK
from polyarm.rendering.characters import harmless
from polyarm.rendering.columns import Status
from polyarm.rendering.html.pictures import Picture
from polyarm.rendering.pages import Page, Table, capped, colour, headed, least_width, tables_of
from polyarm.version import __version__

_PHONE_CHARACTERS = 55
_SEAL = re.compile(rb"<!-- SHA-256 of the rest of this file: (\w+) -->\n")


def _prose(text: str) -> Markup:
    """Commands and flags are set as code, and no line breaks between a flag's dashes."""
    pieces = re.split(r"`(polyarm [^`]+)`|(?<![\w-])(--[a-z][a-z-]{1,30})", text)
    forms = cycle(map(Markup, ("{}", "<code>{}</code>", '<code class="flag">{}</code>')))
    return Markup("").join(form.format(piece) for piece, form in zip(pieces, forms, strict=False) if piece)


def _is_crowded(table: Table) -> bool:
    """Whether a phone has no room for its columns side by side."""
    if table.kind != "plain":
        return False
    longest = max(len(cell.text) for _, cells in table.rows for cell in cells)
    by_column = zip(*(cells for _, cells in table.rows), strict=True)
    is_wordy = len(table.columns) > 3 and longest > _PHONE_CHARACTERS
    return is_wordy or sum(map(least_width, table.columns, by_column)) > _PHONE_CHARACTERS


def as_html(page: Page, progress: Callable[[int, int], None]) -> bytes:
    """`progress` is told of the figures drawn, and of how many there are."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    pictures = {}
    for count, drawing in enumerate(drawings := page.shown_drawings, 1):
        pictures[drawing.name] = Picture.of(drawing)
        progress(count, len(drawings))
    environment = Environment(
        loader=PackageLoader("polyarm.rendering.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"prose": _prose, "headed": headed, "colour": colour, "capped": capped}
    environment.filters["tables"] = tables_of
    environment.tests["crowded"] = _is_crowded
    environment.tests["status"] = lambda column: isinstance(column, Status)
    content = harmless(
        environment.get_template("page.html").render(page=page, pictures=pictures, version=__version__)
    ).encode()
    return content + f"<!-- SHA-256 of the rest of this file: {hashlib.sha256(content).hexdigest()} -->\n".encode()


def is_unedited_report(path: Path) -> bool:
    content = path.read_bytes()
    seal = _SEAL.search(content)
    edited = seal and seal[1].decode() != hashlib.sha256(_SEAL.sub(b"", content)).hexdigest()
    return REPORT_MARK in content and not edited
