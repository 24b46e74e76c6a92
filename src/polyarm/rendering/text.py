"""Sections as plain text, for a terminal."""

import shutil
import textwrap
from collections.abc import Iterable

from polyarm.rendering.characters import harmless
from polyarm.rendering.sections import Section


def paragraphs(section: Section) -> list[str]:
    """All that comes before its table, for a medium without figures."""
    told = [f"{item.severity.capitalize()} ({item.check}). {item.message}" for item in section.findings]
    return [*section.above, *told]


def _table(section: Section) -> list[str]:
    rows = [section.header, *section.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust if column.is_label else str.rjust for column in section.shown_columns]
    rows.insert(1, ["-" * width for width in widths])
    return [
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip() for row in rows
    ]


def as_text(sections: Iterable[Section]) -> str:
    width = min(max(shutil.get_terminal_size((100, 24)).columns, 40), 120)
    wrapper = textwrap.TextWrapper(width, subsequent_indent="  ", break_on_hyphens=False)
    blocks = []
    for section in sections:
        lines = [section.title, "=" * min(len(section.title), width), *map(wrapper.fill, paragraphs(section))]
        if section.cells:
            lines += _table(section)
        lines += map(wrapper.fill, section.footnotes)
        blocks.append("\n".join(lines))
    return harmless("\n\n".join(blocks))
