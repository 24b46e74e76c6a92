"""`Table`: named columns, found in a grid of cells below whatever titles and blank lines precede them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from polyarm.arrays import Bools, Ints
from polyarm.data.limits import check_limit
from polyarm.data.options import COLUMN_OPTIONS, ReadOptions
from polyarm.errors import DataError
from polyarm.findings import Finding, Severity
from polyarm.options import split_outside_parentheses
from polyarm.reading.cells import Column, clean, is_missing
from polyarm.reading.problems import note
from polyarm.reading.vocabulary import is_recognised, key

TOP = 60  # rows searched for the header


@dataclass(frozen=True)
class Table:
    columns: tuple[Column, ...]
    line: Ints  # each row's number in the file, from 1
    point_usual: bool = True  # see `Notation`
    notes: tuple[Finding, ...] = ()
    hidden: frozenset[int] = frozenset()  # the numbers of the rows that a spreadsheet does not show
    blank_is_na: bool = False  # a data frame cannot tell a cell left blank from one marked as not reported
    divides_controls: bool = False  # its source's custom is to divide a control group between comparisons
    beside: tuple["Table", ...] = ()  # those of the other files that are read with it

    def noted(self, code: str, message: str, severity: Severity = "note") -> Self:
        return replace(self, notes=(*self.notes, note(code, message, severity=severity)))

    def take(self, rows: Bools) -> Self:
        if rows.all():
            return self
        return replace(self, columns=tuple(column.take(rows) for column in self.columns), line=self.line[rows])

    def named(self, header: str) -> list[Column]:
        """The columns with this header, exactly or else but for case and punctuation."""
        exact = [column for column in self.columns if column.header == clean(header)]
        return exact or [column for column in self.columns if key(column.header) == key(header)]

    def headers_in(self, given: str) -> list[str]:
        """The headers that a column option lists. One that has a comma in it is not a list."""
        parts = split_outside_parentheses(given)
        if any(column.header == clean(given) for column in self.columns):
            return [given]
        return parts if parts and (all(map(self.named, parts)) or not self.named(given)) else [given]

    def no_column(self, header: str, flag: str) -> DataError:
        return DataError(f"{flag}: there is no column '{clean(header)}'. {self.listing()}")

    def listing(self) -> str:
        headers = [column.header[:60] + " (empty)" * column.is_empty for column in self.columns]
        return f"The columns are: {', '.join(headers[:40])}{', ...' if len(headers) > 40 else ''}."


def given_keys(options: ReadOptions) -> set[str]:
    """The keys of the columns, and of the stems of columns, that the options name."""
    given = [name for role in COLUMN_OPTIONS if (name := getattr(options, role))]
    parts = [part for name in given for part in split_outside_parentheses(name)]
    return {key(name) for name in (*given, *parts, *options.categories)}


def find_header(top: Sequence[Sequence[Any]], options: ReadOptions) -> tuple[int, int]:
    """The header's place among the first rows, and how many of its names are known.

    It is the first row with most known names, if that is three or more; else the first about as full as the rest.
    """
    given = given_keys(options)
    rows = [[text for cell in row if (text := clean(cell))] for row in top]
    known = [sum((is_recognised(text) or key(text) in given) and not is_missing(text) for text in row) for row in rows]
    if options.header_row:
        place = options.header_row - 1
        return place, known[place] if place < len(rows) else 0
    if max(known, default=0) >= 3:
        return known.index(max(known)), max(known)
    widths = Counter(len(row) for row in rows if row)
    width = max(widths, key=lambda width: (widths[width] * width, width), default=0)
    place = next((place for place, row in enumerate(rows) if len(row) >= max(width - 1, min(width, 2))), 0)
    return place, known[place] if rows else 0


def _headers(grid: NDArray[Any], place: int) -> list[str]:
    """The header row. Under spanning titles, as in "Control" over "Events, Total", both rows together."""
    headers = [clean(cell) for cell in grid[place]]
    repeated = {header for header, count in Counter(headers).items() if count > 1 and is_recognised(header)}
    if not repeated or place == 0:
        return headers
    spanning = ""
    for position, above in enumerate(map(clean, grid[place - 1])):
        spanning = above or spanning
        header = headers[position]
        headers[position] = f"{spanning} {header}".strip() if header in repeated else header or above
    return headers


def from_grid(grid: NDArray[Any], options: ReadOptions, *, point_usual: bool = True) -> Table:
    """The table in a rectangle of text and floats, whose blank cells are empty text."""
    if not grid.size:
        raise DataError("The file is empty.")
    place, _ = find_header(grid[:TOP].tolist(), options)
    if place >= len(grid):
        raise DataError(f"--header-row: the file has only {len(grid)} rows.")
    body = grid[place + 1 :]
    columns = [Column.of(header, body[:, position]) for position, header in enumerate(_headers(grid, place))]
    table = from_columns(columns, np.arange(len(body)) + place + 2, point_usual=point_usual)
    again = np.ones(len(table.line), dtype=bool)  # the header, repeated on each page
    for column, header in zip(columns, grid[place], strict=True):
        if clean(header) and again.any():
            again &= (column.cells == header)[column.codes[table.line - place - 2]]
    return table if again.all() else table.take(~again)


def from_columns(columns: Sequence[Column], line: Ints, *, point_usual: bool = True) -> Table:
    """A table without its blank rows, or the columns that have neither a name nor a value."""
    check_limit("columns", len(columns))
    filled = np.zeros(len(line), dtype=bool)
    kept = []
    for position, column in enumerate(columns, 1):
        filled |= ~column.blank
        if column.header or not column.blank.all():
            kept.append(column if column.header else replace(column, header=f"column {position}"))
    table = Table(tuple(kept), line, point_usual).take(filled)
    if not len(table.line):
        raise DataError("There are no rows of data below the header.")
    check_limit("rows", len(table.line))
    return table
