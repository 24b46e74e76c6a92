"""A table as a real Word table, whose header repeats on each page and whose rows are never split."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cache, partial
from typing import Any, NamedTuple, cast

from docx.document import Document
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml.table import CT_Tc
from docx.shared import Pt
from docx.text.paragraph import Paragraph

from polyarm.rendering.columns import Cell, Column, Status
from polyarm.rendering.pages import Table, colour, headed, least_width
from polyarm.rendering.word.markup import add_text, bookmark, element, write, write_link

CELL_STYLE, TYPE = "Table Text", 8.5
_LEAST_TYPE, _EMS_A_CHARACTER, _MARGINS = 5.0, 0.5, 6.0  # the first and the last in points
_KEPT_WHOLE = 20  # rows, up to which a table stays on one page
_LEAST_FOR_WORDS = 0.25  # of the further room that would keep them on one line
_HEADER = "#eef1f4"
_STATUSES = {"holds": "#dff0e3", "open": "#fdf3d6", "fails": "#f8dcd9"}


def _needs(table: Table) -> tuple[list[int], list[int]]:
    """Each column's width in characters: the least, and that at which no cell wraps."""
    by_column = list(zip(*(cells for _, cells in table.rows), strict=True))
    least = [least_width(column, cells) - 1 for column, cells in zip(table.columns, by_column, strict=True)]
    full = [max(low, *(len(str(cell)) + 1 for cell in cells)) for low, cells in zip(least, by_column, strict=True)]
    return least, full


def type_size(table: Table, room: float) -> float:
    """The largest, up to the usual, at which it fits in so many points."""
    fitting = (room - _MARGINS * len(table.columns)) / (_EMS_A_CHARACTER * sum(_needs(table)[0]))
    return max(min(int(2 * fitting) / 2, TYPE), _LEAST_TYPE)


def _widths(table: Table, room: float, size: float) -> tuple[list[float], bool]:
    """In points, and whether each interval goes under its estimate.

    Numbers get the room to stay on one line before words do, unless that leaves the words next to none.
    """
    least, full = ([_MARGINS + _EMS_A_CHARACTER * size * count for count in own] for own in _needs(table))
    numbers = [0.0 if column.is_label else full[k] - least[k] for k, column in enumerate(table.columns)]
    words = [full[k] - least[k] if column.is_label else 0.0 for k, column in enumerate(table.columns)]
    is_stacked = room - sum(least) - sum(numbers) < _LEAST_FOR_WORDS * sum(words)
    widths = least
    for wanted in (words, numbers) if is_stacked else (numbers, words):
        share = min(max(room - sum(widths), 0) / max(sum(wanted), 1e-9), 1.0)
        widths = [width + share * more for width, more in zip(widths, wanted, strict=True)]
    return [width * min(room / sum(widths), 1.3) for width in widths], is_stacked


class _Look(NamedTuple):
    """All of a cell but its text."""

    width: float  # in points, like the size of its type
    size: float
    is_label: bool
    is_kept: bool  # on the page of the next row
    is_bold: bool
    link: str
    fill: str


def _blank(look: _Look, style: str) -> CT_Tc:
    """A cell whose one run has no text yet. Copying it takes a tenth of the time of making it."""
    blank = CT_Tc.new()
    blank.width = Pt(look.width)
    if look.fill:
        blank.get_or_add_tcPr().append(element("shd", val="clear", color="auto", fill=look.fill.removeprefix("#")))
    paragraph = Paragraph(blank.p_lst[0], cast(Any, None))
    paragraph._p.style = style
    if look.is_kept:
        paragraph.paragraph_format.keep_with_next = True
    if not look.is_label:
        paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    run = write_link(paragraph, "", look.link) if look.link else write(paragraph, "", bold=look.is_bold)
    if look.size != TYPE:
        run.font.size = Pt(look.size)
    return blank


def _text(cell: Cell, gap: str) -> str:
    """`gap` stands between an estimate and its interval, which stays on one line."""
    if cell.lower and " " not in cell.lower:
        return f"{cell.text}{gap}({cell.lower}\u00a0to\u00a0{cell.upper}){cell.mark}"
    return str(cell)


def _signed(column: Column, cell: Cell) -> Cell:
    """With true minus signs, which no line breaks after. The user's own values stay as they are."""
    if column.is_label or (column.is_verbatim and cell.shade is None):
        return cell
    return cell._replace(**{part: getattr(cell, part).replace("-", "−") for part in ("text", "lower", "upper")})


def _background(column: Column, cell: Cell) -> str:
    if cell.shade is not None:
        return colour(cell.shade)
    return _STATUSES.get(cell.text, "") if isinstance(column, Status) else ""


def _header(columns: Sequence[Column]) -> list[Cell]:
    return [Cell(column.heading if column.is_verbatim else headed(column.heading), strong=True) for column in columns]


def add_table(document: Document, table: Table, room: float) -> None:
    """`room` is the width between the margins, in points."""
    size = type_size(table, room)
    style = document.styles[CELL_STYLE].style_id
    made = document.add_table(0, len(table.columns), "Table Grid")
    made.autofit = False
    margins = element("tblCellMar")
    margins.extend(element(side, w=str(round(10 * _MARGINS)), type="dxa") for side in ("left", "right"))
    made._tbl.tblPr.insert_element_before(margins, "w:tblLook")
    widths, is_stacked = _widths(table, room, size)
    for column, width in zip(made.columns, widths, strict=True):
        column.width = Pt(width)
    gap = "\n" if is_stacked else " "
    blank = cache(partial(_blank, style=style))
    for k, (anchor, cells) in enumerate([("", _header(table.columns)), *table.rows]):
        row, properties = element("tr"), element("trPr")
        properties.extend(map(element, ("cantSplit",) if k else ("cantSplit", "tblHeader")))
        row.append(properties)
        is_kept = k == 0 or k < len(table.rows) <= _KEPT_WHOLE
        for column, width, cell in zip(table.columns, widths, cells, strict=True):
            fill = _background(column, cell) if k else _HEADER
            place = deepcopy(blank(_Look(width, size, column.is_label, is_kept, cell.strong, cell.link, fill)))
            add_text(place, _text(_signed(column, cell) if k else cell, gap))
            row.append(place)
        made._tbl.append(row)
        if anchor:
            bookmark(Paragraph(row.tc_lst[0].p_lst[0], made), anchor)
