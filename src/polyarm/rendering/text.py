"""Sections as plain text, for a terminal."""

import shutil
import textwrap
from collections.abc import Iterable

from polyarm.rendering.characters import harmless
from polyarm.rendering.columns import Status
from polyarm.rendering.sections import Section


def paragraphs(section: Section) -> list[str]:
    """All that comes before its table, for a medium without figures."""
    told = [f"{item.severity.capitalize()} ({item.check}). {item.message}" for item in section.findings]
    return [*section.above, *told]


def _header(section: Section) -> list[list[str]]:
    """Over a column of single words, a long heading takes several lines."""
    headings = [
        textwrap.wrap(column.heading, 9, break_long_words=False) if isinstance(column, Status) else [column.heading]
        for column in section.shown_columns
    ]
    height = max(map(len, headings))
    return [list(line) for line in zip(*([""] * (height - len(own)) + own for own in headings), strict=True)]


def _table(section: Section) -> list[str]:
    header = _header(section)
    rows = [*header, *section.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust if column.is_label else str.rjust for column in section.shown_columns]
    rows.insert(len(header), ["-" * width for width in widths])
    return [
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip() for row in rows
    ]


def as_text(sections: Iterable[Section]) -> str:
    width = min(max(shutil.get_terminal_size((100, 24)).columns, 40), 120)
    wrapper = textwrap.TextWrapper(width, subsequent_indent="  ", break_on_hyphens=False)
    blocks = []
    for section in sections:
        lines = [section.heading, "=" * min(len(section.heading), width), *map(wrapper.fill, paragraphs(section))]
        if section.is_prose:
            lines += [wrapper.fill(f"{': '.join(row[:-1])}. {row[-1]}") for row in section.rows]
        elif section.cells:
            lines += _table(section)
        lines += map(wrapper.fill, section.footnotes)
        blocks.append("\n".join(lines))
    return harmless("\n\n".join(blocks))
