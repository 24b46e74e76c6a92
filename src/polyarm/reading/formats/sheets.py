"""Workbooks and web pages: files that may hold several tables."""

import io
import re
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from polyarm.data.limits import LIMITS, check_limit
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError
from polyarm.reading.cells import clean
from polyarm.reading.formats.hidden import hidden_rows
from polyarm.reading.formats.table import TOP, Table, find_header, from_grid

_BREAK = "\ue000"  # stands for a line break while the white space of markup is folded


def _choose(
    names: Sequence[str],
    tops: Sequence[Sequence[Sequence[Any]]],
    kind: str,
    options: ReadOptions,
    hidden: Container[int] = (),
) -> int:
    """The table asked for, or the only one in sight that looks like data."""
    listing = ", ".join(f"{place} ({name!r})" for place, name in enumerate(names, 1))
    if options.sheet is not None:
        for spelled in (names, [name.casefold() for name in names], [str(place + 1) for place in range(len(names))]):
            for wanted in (options.sheet, options.sheet.casefold()):
                if wanted in spelled:
                    return spelled.index(wanted)
        raise DataError(f"--sheet: there is no {kind} {options.sheet!r}. There are: {listing}.")
    filled = [place for place, top in enumerate(tops) if any(clean(cell) for row in top for cell in row)]
    if filled and all(place in hidden for place in filled):
        raise DataError(f"Only hidden {kind}s have anything in them. Choose with --sheet: {listing}.")
    filled = [place for place in filled if place not in hidden]
    likely = [place for place in filled if find_header(tops[place], options)[1] > 2] or filled
    if not likely:
        raise DataError(f"The file has no {kind} with anything in it.")
    if len(likely) > 1:
        raise DataError(f"Several {kind}s could hold the data. Choose with --sheet: {listing}.")
    return likely[0]


def _noted(table: Table, names: Sequence[str], place: int, kind: str) -> Table:
    if len(names) == 1:
        return table
    return table.noted("data.one_of_several_tables", f"Read the {kind} '{names[place]}', one of {len(names)}.")


def read_workbook(content: bytes, options: ReadOptions) -> Table:
    """Excel or OpenDocument. A formula is read as its saved result."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
    except CalamineError as error:
        raise DataError(f"The file cannot be opened as a workbook ({clean(error)}). Save it again as .xlsx.") from None
    names = [clean(sheet.name) for sheet in sheets]
    hidden = [place for place, sheet in enumerate(book.sheets_metadata) if sheet.visible != SheetVisibleEnum.Visible]
    tops = [sheet.to_python(nrows=TOP, skip_empty_area=not options.header_row) if sheet.end else [] for sheet in sheets]
    place = _choose(names, tops, "sheet", options, hidden)
    last_row, last_column = sheets[place].end or (0, 0)
    check_limit("cells", (last_row + 1) * (last_column + 1))
    rows = sheets[place].to_python(skip_empty_area=False)
    cells = [[cell if type(cell) in (str, float) else _as_cell(cell) for cell in row] for row in rows]
    table = _noted(from_grid(np.array(cells, dtype=object), options), names, place, "sheet")
    return replace(table, hidden=hidden_rows(content, sheets[place].name, last_row + 1))


def _as_cell(value: Any) -> str | float:
    """A date stays text, so that a count which the spreadsheet took for one is refused."""
    return float(value) if type(value) is int else str(value)


def read_web_page(text: str, options: ReadOptions) -> Table:
    from lxml import etree, html

    try:
        page = html.document_fromstring(text.encode(), parser=html.HTMLParser(encoding="utf-8", no_network=True))
    except etree.LxmlError:
        raise DataError("The file is not a web page with a table in it.") from None
    hidden = "//*[contains(translate(@style, ' ', ''), 'display:none')][ancestor::td or ancestor::th]"
    for element in page.xpath(f"//script | //style | //sup[not(.='2' and {_AFTER_METRE})] | {hidden}"):
        element.drop_tree()
    for element in page.xpath("//table//*[self::br or self::p or self::div or self::li or self::td]"):
        element.tail = _BREAK + (element.tail or "")
        element.text = _BREAK + (element.text or "")
    tables = page.xpath("//table[not(.//table)]")
    grids = [_grid(table) for table in tables]
    names = [_text(table.find("caption")) or f"Table {place}" for place, table in enumerate(tables, 1)]
    place = _choose(names, [grid[:TOP] for grid in grids], "table", options)
    return _noted(from_grid(np.array(grids[place], dtype=object), options), list(map(clean, names)), place, "table")


# A superscript is a footnote mark, which must not join the number before it, except in mg/m2.
_AFTER_METRE = "substring(preceding-sibling::text()[1], string-length(preceding-sibling::text()[1]) - 1) = '/m'"


def _text(element: Any) -> str:
    lines = re.sub(r"[ \t\r\n]+", " ", "" if element is None else element.text_content()).split(_BREAK)
    return "\n".join(line.strip() for line in lines if line.strip())


def _span(cell: Any, name: str) -> int:
    stated = cell.get(name, "").strip()
    return max(1, min(int(stated[:6]), LIMITS["columns"])) if stated.isdecimal() else 1


def _grid(table: Any) -> list[list[str]]:
    """A name that spans rows is repeated in each. A number is not: it would be the study's, not each arm's."""
    rows: list[list[str]] = []
    spanning: dict[int, tuple[int, str]] = {}  # column -> the last row covered, and the text
    for place, source in enumerate(table.iter("tr")):
        covered = {column: text for column, (last, text) in spanning.items() if last >= place}
        column = 0
        for cell in source.xpath("./td | ./th"):
            while column in covered:
                column += 1
            text, last = _text(cell), place + _span(cell, "rowspan") - 1
            for offset in range(_span(cell, "colspan")):
                covered[column + offset] = "" if offset else text
                spanning[column + offset] = last, text if not offset and any(map(str.isalpha, text)) else ""
            check_limit("columns", len(covered))
        rows.append([covered.get(column, "") for column in range(max(covered, default=-1) + 1)])
        check_limit("cells", len(rows) * len(spanning))
    return [row + [""] * (len(spanning) - len(row)) for row in rows]
