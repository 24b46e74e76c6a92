"""Numbers as people type them. A cell that can be read in two ways is refused, with the option that settles it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyarm.arrays import Floats
from polyarm.data.options import ReadOptions
from polyarm.reading.cells import DASHES, R_INTEGER_NA, Column, clean, is_missing

_SAMPLE = 5_000  # distinct cells of a column that are searched for its decimal mark
_OTHER = {".": ",", ",": "."}
_SIGNS = str.maketrans(
    {chr(0xFEE0 + ord(narrow)): narrow for narrow in "0123456789.+-"}  # full-width forms
    | dict.fromkeys("−–\u2010\u2011", "-")
    | dict.fromkeys("\xa0\u2009\u202f’", "'")
    | {"·": "."}
)
_PLAIN = re.compile(r"-?\d++(?:([.,])\d++)?(?:[eE][+-]?\d++)?", re.ASCII)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_SPACED = re.compile(r"[+-]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?")
_WRITTEN_WITH = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{other}']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?", re.ASCII
    )
    for mark, other in _OTHER.items()
}
_TEXT = re.compile(r"\s*(0\d+\s*$|[^\W\d])")
_RATING_SIGNS = DASHES | {"?"}
_ANSWERS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


@dataclass(frozen=True)
class Notation:
    """How a table writes its numbers."""

    decimal: str | None = None  # the mark that the user named, or that the table's other numbers show
    point_usual: bool = True  # false after semicolons, which go with decimal commas
    spaced: bool = False

    def shown_by(self, columns: Iterable[Column], counts: Iterable[Column] = ()) -> "Notation":
        """With the decimal mark that `columns` use, or else the one that the thousands in `counts` rule out."""
        marks = {mark for text in _samples(columns) if (mark := _only_mark(text))}
        if not marks:
            grouped = (_EITHER.fullmatch(text) for text in _samples(counts) if not text.endswith("000"))
            marks = {_OTHER[match[1]] for match in grouped if match and (match[1] == "," or not self.point_usual)}
        if len(marks) > 1:
            return replace(self, decimal=None, point_usual=False)
        return replace(self, decimal=marks.pop()) if marks else self


def notation_of(
    options: ReadOptions, point_usual: bool, columns: Iterable[Column], counts: Iterable[Column] = ()
) -> Notation:
    if options.decimal:
        return Notation("." if options.decimal == "point" else ",", point_usual, options.spaced_thousands)
    return Notation(None, point_usual, options.spaced_thousands).shown_by(columns, counts)


def _samples(columns: Iterable[Column]) -> Iterable[str]:
    cells = (cell for column in columns for cell in column.cells[:_SAMPLE].tolist())
    return (cell.strip().translate(_SIGNS) for cell in cells if isinstance(cell, str) and not cell.isdigit())


def _only_mark(text: str) -> str | None:
    marks = [mark for mark, pattern in _WRITTEN_WITH.items() if pattern.fullmatch(text)]
    return marks[0] if len(marks) == 1 else None


def _value(text: str, mark: str) -> float:
    return float(text.replace("'", "").replace(_OTHER[mark], "").replace(mark, "."))


def _parse(cell: Any, notation: Notation, grouped: bool) -> float | str:
    """The number, NaN if it is missing, or what is wrong with the cell."""
    if not isinstance(cell, str):
        return float(cell)
    if is_missing(clean(cell)):
        return np.nan
    text = cell.strip().translate(_SIGNS)
    if _SPACED.fullmatch(text):
        if not notation.spaced:
            return "may be one number or two; if the space separates thousands, give --spaced-thousands"
        text = text.replace(" ", "'")
    if either := _EITHER.fullmatch(text):
        usual = "." if either[1] == "." and notation.point_usual else None
        mark = notation.decimal or usual or (_OTHER[either[1]] if grouped else None)
        return _value(text, mark) if mark else "has a mark that may be decimal or thousands; give --decimal point|comma"
    for mark, pattern in _WRITTEN_WITH.items():
        if pattern.fullmatch(text):
            return _value(text, mark)
    if "%" in text:
        return "holds a percentage; give the number itself"
    return "holds several values; give each its own cell" if re.search(r"\d[^\d.,]+\d", text) else "is not a number"


def _all_plain(cells: NDArray[Any]) -> Floats | None:
    """At once, for a long column that a program wrote. None if any cell needs a closer look."""
    absent = (cells == "") | (cells == "NA")
    texts = np.where(absent, "0", cells).tolist()
    try:
        if not re.fullmatch(r"[0-9.eE+-]*+", "".join(texts)):
            return None
        values = np.array(texts, dtype=float)
    except (TypeError, ValueError):
        return None
    return np.where(absent, np.nan, values)


def _plain(cells: NDArray[Any], notation: Notation) -> Floats:
    """The cells that need no interpretation, and NaN for the rest."""
    if cells.dtype != object:
        return cells.astype(float)
    marks = (None, notation.decimal or ("." if notation.point_usual else None))
    if "." in marks and (values := _all_plain(cells)) is not None:
        return values
    matches = (_PLAIN.fullmatch(cell) if type(cell) is str else None for cell in cells.tolist())
    return np.array([float(m[0].replace(",", ".")) if m and m[1] in marks else np.nan for m in matches])


def numbers(column: Column, notation: Notation, *, whole: bool = False) -> tuple[Floats, dict[int, str]]:
    """Each row's number, NaN where it is missing or unreadable; and what is wrong with each unreadable cell.

    In a column of `whole` numbers 1,234 can only be thousands, unless every cell is written like 12,000.
    """
    values, faults = _plain(column.cells, notation), {}
    in_use = np.bincount(column.codes, minlength=len(values)) > 0
    if rest := np.flatnonzero(np.isnan(values) & in_use).tolist():
        grouped = whole and not all(re.search(r"[.,]000$", column.at(row)) for row in range(len(column.codes)))
        # No second number starts with 0, so a cell such as "1 031" shows what the spaces are for.
        spaced = any(_SPACED.fullmatch(text) and re.search(r" 0\d\d", text) for text in _samples([column]))
        notation = replace(notation, spaced=notation.spaced or spaced)
        for cell in rest:
            if isinstance(parsed := _parse(column.cells[cell], notation, grouped), str):
                faults[cell] = parsed
            else:
                values[cell] = parsed
    faults |= dict.fromkeys(np.flatnonzero(np.isinf(values) & in_use).tolist(), "is not a finite number")
    values[np.isinf(values) | (values == R_INTEGER_NA)] = np.nan
    if whole:  # a count worked out from a proportion, or kept in single precision
        nearest = np.round(values)
        values = np.where(np.abs(values - nearest) <= np.clip(1e-6 * nearest, 1e-6, 1e-3), nearest + 0.0, values)
    return values[column.codes], faults


def answers_as_numbers(column: Column) -> Column:
    """Yes and true as 1, no and false as 0, if the column holds nothing else."""
    if column.cells.dtype != object or len(column.cells) > 50:
        return column
    if not (column.marks(lambda text: text.casefold() in _ANSWERS) | column.missing).all():
        return column
    return column.rewritten(lambda cell: _ANSWERS.get(clean(cell).casefold(), cell))


def _holds_signs(column: Column) -> bool:
    """Whether a minus sign and a question mark are values here, as in ratings of the risk of bias."""
    if column.cells.dtype != object or len(column.cells) > 50:
        return False
    texts = set(column.labels[1]) - {""}
    return "+" in texts or {"?"} < texts <= _RATING_SIGNS


def numbers_or_text(column: Column, notation: Notation) -> NDArray[Any]:
    """Floats with NaN if every cell is a number or missing, else text with "" for missing. 01 is text."""
    if _holds_signs(column):
        return np.where(column.missing & ~column.marks(_RATING_SIGNS.__contains__), "", column.text)
    early = column.cells[column.codes[:50]].tolist()
    if not any(isinstance(cell, str) and _TEXT.match(cell) and not is_missing(clean(cell)) for cell in early):
        values, faults = numbers(column, notation if notation.decimal else notation.shown_by([column]))
        if not faults:
            return values
    return np.where(column.missing, "", column.text)


def rounding(values: Floats) -> Floats:
    """Half a unit in the last decimal place of each value: the most that rounding can have moved it."""
    half = np.zeros(values.shape)
    for places in range(8, -1, -1):
        half[np.abs(np.round(values, places) - values) <= 1e-13 * np.abs(values)] = 0.5 * 10.0**-places
    return half
