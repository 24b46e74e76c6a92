"""A column of cells, and the text in them. Work on a cell is done once for each distinct cell."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from polyarm.arrays import Bools, Ints

Texts: TypeAlias = NDArray[np.object_]

R_INTEGER_NA = -(2**31)  # what R's missing integer becomes in other programs
NOT_REPORTED = frozenset(
    (
        str(R_INTEGER_NA),
        "na",
        "n/a",
        "n.a.",
        "#n/a",
        "<na>",
        "nan",
        "null",
        "nr",
        "n/r",
        "n.r.",
        "not reported",
        "missing",
        ".",
        "?",
    )
)
DASHES = frozenset(("-", "--", "–", "—", "−"))
_DITTOS = ('"', "''", "”", "〃", "ditto")
_UNPRINTABLE = re.compile(
    "\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
)


def clean(cell: Any) -> str:
    """A cell as one line of text, with single spaces, composed accents and no control codes."""
    if isinstance(cell, float):
        return "" if cell != cell else str(int(cell)) if cell.is_integer() else repr(float(cell))
    text = str(cell)
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _UNPRINTABLE.sub("", text))
    return " ".join(text.split())


def is_missing(text: str) -> bool:
    return not text or text in DASHES or text.casefold() in NOT_REPORTED


def first_rows(codes: Ints) -> Ints:
    """The first row with each code, for codes numbered in order of first appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def is_first(codes: Ints) -> Bools:
    """Whether each row is the first with its code."""
    first = np.zeros(len(codes), dtype=bool)
    first[first_rows(codes)] = True
    return first


def filled_above(blank: Bools) -> Ints:
    """For each row, the last one so far that is not blank, or -1."""
    return np.maximum.accumulate(np.where(blank, -1, np.arange(len(blank))))


def group(*keys: NDArray[Any]) -> Ints:
    """Number the distinct combinations of `keys` in order of first appearance. NaN equals NaN."""
    codes = np.zeros(len(keys[0]), dtype=np.intp)
    for key in keys:
        more, distinct = pd.factorize(key, use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + more)[0]
    return codes


@dataclass(frozen=True, eq=False)
class Column:
    """Row `i` holds `cells[codes[i]]`: text as typed, or a float where the source knew it for a number."""

    header: str
    cells: NDArray[Any]
    codes: Ints

    @classmethod
    def of(cls, header: str, values: NDArray[Any]) -> Self:
        codes, cells = pd.factorize(values, use_na_sentinel=False)
        return cls(header, cells, codes)

    @classmethod
    def constant(cls, text: str, rows: int) -> Self:
        return cls("", np.array([text], dtype=object), np.zeros(rows, dtype=np.intp))

    @classmethod
    def interleaved(cls, columns: Sequence["Column"]) -> Self:
        """The first row of every column, then the second, and so on."""
        starts = np.cumsum([0, *(len(column.cells) for column in columns[:-1])])
        return cls(
            ", ".join(dict.fromkeys(column.header for column in columns if column.header)),
            np.concatenate([column.cells.astype(object) for column in columns]),
            (np.column_stack([column.codes for column in columns]) + starts).ravel(),
        )

    @cached_property
    def _cleaned(self) -> Texts:
        cells = self.cells.tolist()
        if set(map(type, cells)) == {str} and re.fullmatch("[!-~]*+", "".join(cells)):  # a million patients' codes
            return self.cells
        return np.array([clean(cell) for cell in cells], dtype=object)

    @property
    def text(self) -> Texts:
        return self._cleaned[self.codes]

    @cached_property
    def blank(self) -> Bools:
        if self.cells.dtype != object:
            return np.asarray(np.isnan(self.cells)[self.codes])
        cells = self.cells.tolist()
        if set(map(type, cells)) == {str}:
            return ~np.fromiter(map(str.strip, cells), bool, len(cells))[self.codes]
        blank = [not cell.strip() if isinstance(cell, str) else cell != cell for cell in cells]
        return np.array(blank, dtype=bool)[self.codes]

    @property
    def missing(self) -> Bools:
        """Blank, a dash, or marked as not reported."""
        return self.marks(is_missing)

    @property
    def is_empty(self) -> bool:
        return is_missing(self.at(0)) and is_missing(self.at(int(self.blank.argmin()))) and bool(self.missing.all())

    def marks(self, test: Callable[[str], object]) -> Bools:
        """The rows whose text passes `test`."""
        return np.array([bool(test(text)) for text in self._cleaned], dtype=bool)[self.codes]

    def at(self, row: int) -> str:
        return clean(self.cells[self.codes[row]])

    def rewritten(self, change: Callable[[Any], Any]) -> Self:
        return replace(self, cells=np.array([change(cell) for cell in self.cells.tolist()], dtype=object))

    def take(self, rows: Ints | Bools) -> Self:
        return replace(self, codes=self.codes[rows])

    @cached_property
    def labels(self) -> tuple[Ints, tuple[str, ...]]:
        """Each row's number among the distinct texts, and those texts in order of first appearance."""
        same, texts = pd.factorize(self._cleaned)
        codes, used = pd.factorize(same[self.codes])
        return codes, tuple(texts[used])


def is_unnamed(names: Column) -> Bools:
    return names.missing | names.marks(_DITTOS.__contains__)
