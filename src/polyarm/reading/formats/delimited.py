"""CSV, TSV and their relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np

from polyarm.arrays import Ints
from polyarm.data.limits import check_limit
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError
from polyarm.reading.cells import Texts
from polyarm.reading.formats.table import TOP, Table, find_header, from_grid
from polyarm.reading.problems import rows_listed


def _records(text: str, delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _delimiter(text: str, options: ReadOptions) -> str:
    """The delimiter that shows most known column names, or else splits most rows as it does the header."""

    def merit(delimiter: str) -> tuple[int, int]:
        top = list(islice(_records(text[:100_000], delimiter), TOP))
        place, known = find_header(top, options)
        width = len(top[min(place, len(top) - 1)])
        return known, Counter(map(len, top))[width] if width > 1 else 0

    if re.match(r'"[^"\n]*" "', text):  # R's write.table
        return " "
    present = [delimiter for delimiter in "\t;,|" if delimiter in text[:100_000]]
    return max(present, key=merit) if len(present) > 1 else present[0] if present else " "


def read_delimited(text: str, options: ReadOptions) -> Table:
    if not text.strip():
        raise DataError("The file is empty.")
    declared = re.match(r'"?sep=([^\r\n"])"?(?=[\r\n])', text)
    text = text[declared.end() :] if declared else text
    delimiter = declared[1] if declared else _delimiter(text, options)
    check_limit("rows", text.count("\n") - text.count("\n\n") - text.count("\n\r\n") - 1, spare=50_000)
    grid, length = _grid(text, delimiter)
    header, _ = find_header(grid[:TOP].tolist(), options)
    if _has_row_names(text, grid, length, header, delimiter):
        grid[header] = np.roll(grid[header], 1)
        length[header] += 1
    table = from_grid(grid, options, point_usual=delimiter != ";")
    rows, width = table.line - 1, int(length[header])
    _refuse_long_rows(grid, length, rows, width, delimiter)
    short = rows[(length[rows] < min(width, int(length[rows].max()))) & (length[rows] > 2)]
    if not len(short):
        return table
    message = f"Too few cells in {rows_listed(short + 1)}. The last columns are taken as blank."
    return table.noted("data.short_rows", message, "caution")


def _has_row_names(text: str, grid: Texts, length: Ints, header: int, delimiter: str) -> bool:
    """R's `write.table` starts each row with a name that has no header. An unquoted comma must not pass for that."""
    body = np.flatnonzero(length)[1:]
    if header or not len(body) or (length[body] != length[0] + 1).any() or (grid[body, -1] == "").all():
        return False
    names = grid[body, 0].tolist()
    quoted = text.count('\n"') >= len(body) and text.startswith('"')
    numbered = delimiter == " " and all(map(str.isdecimal, names))
    return len(set(names)) == len(names) and (quoted or delimiter == "\t" or numbered)


def _grid(text: str, delimiter: str) -> tuple[Texts, Ints]:
    """The cells, padded to a rectangle, and the length of each row."""
    if '" ' in text and delimiter != " ":  # spaces after a closing quotation mark
        text = re.sub(rf'(?<=") ++(?=[{re.escape(delimiter)}\r\n]|$)', "", text)
    cells: list[str] = []
    lengths: list[int] = []
    try:
        for record in _records(text, delimiter, strict=True):
            cells += record
            lengths.append(len(record))
    except csv.Error as error:
        raise DataError(f"Row {len(lengths) + 1} cannot be read ({error}). Is a quotation mark unpaired?") from None
    length = np.array(lengths)
    check_limit("columns", int(length.max()), spare=20_000)
    check_limit("cells", len(length) * int(length.max()))
    grid = np.full((len(length), length.max()), "", dtype=object)
    grid[np.arange(grid.shape[1]) < length[:, None]] = np.array(cells, dtype=object)
    return grid, length


def _refuse_long_rows(grid: Texts, length: Ints, rows: Ints, width: int, delimiter: str) -> None:
    """An unquoted delimiter moves the later cells along. A blank in the last column would hide that."""
    spilt = (grid[rows, width:] != "").any(axis=1)
    longer = length[rows] > max(width, np.median(length[rows]))
    if longer.any() and (grid[rows[~longer], width - 1] == "").any():
        spilt |= longer & (grid[rows, width - 1] != "")
    if spilt.any():
        listing = (f"\n  Row {row + 1}: {delimiter.join(grid[row, : length[row]])[:200]!r}" for row in rows[spilt][:50])
        raise DataError(
            f"Some rows have more cells than the header's {width}. Put quotation marks around a name or number that "
            f"holds {delimiter!r}, or name every column.{''.join(listing)}"
        )
