"""CSV, TSV and their relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np

from polyarm.data.limits import check_limit
from polyarm.data.options import ReadOptions
from polyarm.data.table import TOP, Table, find_header, from_grid
from polyarm.errors import DataError


def _records(text: str, delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _delimiter(text: str, options: ReadOptions) -> str:
    """The delimiter that shows most known column names, or else splits most rows as it does the header."""

    def merit(delimiter: str) -> tuple[int, int]:
        top = list(islice(_records(text[:100_000], delimiter), TOP))
        place, known = find_header(top, options)
        width = len(top[place])
        return known, Counter(map(len, top))[width] if width > 1 else 0

    present = [delimiter for delimiter in "\t;,|" if delimiter in text[:100_000]]
    return max(present, key=merit) if len(present) > 1 else present[0] if present else " "


def read_delimited(text: str, options: ReadOptions) -> Table:
    if not text.strip():
        raise DataError("The file is empty.")
    declared = re.match(r'"?sep=([^\r\n"])"?(?=[\r\n])', text)
    text = text[declared.end() :] if declared else text
    delimiter = declared[1] if declared else _delimiter(text, options)
    check_limit("rows", text.count("\n") // 2, spare=TOP)
    cells: list[str] = []
    lengths: list[int] = []
    try:
        for record in _records(
            re.sub(r'(?<=") +(?=[,;\t\r\n])', "", text) if '" ' in text else text, delimiter, strict=True
        ):
            cells += record
            lengths.append(len(record))
    except csv.Error as error:
        raise DataError(f"Row {len(lengths) + 1} cannot be read ({error}). Is a quotation mark unpaired?") from None
    length = np.array(lengths)
    check_limit("cells", len(length) * int(length.max()))
    grid = np.full((len(length), length.max()), "", dtype=object)
    grid[np.arange(grid.shape[1]) < length[:, None]] = np.array(cells, dtype=object)
    place, _ = find_header(grid[:TOP].tolist(), options)
    overflow = grid[place + 1 :, length[place] :]
    if spilt := (np.flatnonzero((overflow != "").any(axis=1)) + place + 1).tolist():
        rows = "".join(f"\n  Row {row + 1}: {delimiter.join(grid[row, : length[row]])!r}" for row in spilt[:20])
        raise DataError(
            f"Some rows have more cells than the header's {length[place]}. "
            f"Put quotation marks around a name or number that holds {delimiter!r}, or name every column.{rows}"
        )
    return from_grid(grid, options, point_usual=delimiter != ";")
