"""Typed columns: each says what some columns of a numeric frame hold, and so how to write them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

from polyarm.rendering.numbers import Form, column_decimals, estimate_figures, figure, percent, positive

UNBOUNDED = "not bounded"
ESTIMATE = "median (95% interval)"
Record: TypeAlias = Mapping[Any, Any]  # a row of a frame


class Cell(NamedTuple):
    """`lower` and `upper` bound an interval. `shade` runs from -1 to 1, and is NaN where it is unknown.

    `link` is the anchor of the row that explains it.
    """

    text: str
    lower: str = ""
    upper: str = ""
    mark: str = ""
    shade: float | None = None
    strong: bool = False
    link: str = ""

    def __str__(self) -> str:
        interval = f" ({self.lower} to {self.upper})" if self.lower or self.upper else ""
        return f"{self.text}{interval}{self.mark}"


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


@dataclass(frozen=True)
class Column(ABC):
    """`name` is the frame's column, and the heading too unless there is a `header`."""

    name: str
    header: str | None = None
    is_label: ClassVar[bool] = False  # text, which is set to the left
    is_verbatim: ClassVar[bool] = False  # the heading and any text are the user's own

    @property
    def heading(self) -> str:
        return self.name if self.header is None else self.header

    def suited_to(self, rows: Sequence[Record]) -> Self:
        """With one number of decimals for all these rows."""
        return self

    @abstractmethod
    def cell(self, row: Record) -> Cell: ...


@dataclass(frozen=True)
class Label(Column):
    """Names or words. A section leaves it out if no row has any. With `flagged`, it marks rows that are not bounded."""

    flagged: bool = False
    is_label = True

    def cell(self, row: Record) -> Cell:
        if is_missing(row[self.name]):
            return Cell("")
        return Cell(str(row[self.name]), mark=f" ({UNBOUNDED})" if self.flagged and not row["bounded"] else "")


@dataclass(frozen=True)
class Prose(Label):
    """Sentences, which make each row of its table a paragraph where there is no room for columns."""


@dataclass(frozen=True)
class Status(Column):
    """The word holds, open or fails, with any anchor of its evidence in the column that has "_link" after `name`."""

    is_label = True

    def cell(self, row: Record) -> Cell:
        return Cell(row[self.name], link=row.get(f"{self.name}_link", ""))


@dataclass(frozen=True)
class Datum(Column):
    """A value of the user's data, in full."""

    is_verbatim = True

    def cell(self, row: Record) -> Cell:
        value = row[self.name]
        if is_missing(value):
            return Cell("")
        if isinstance(value, bool):
            return Cell("yes" if value else "no")
        return Cell(f"{value:.10g}" if isinstance(value, float) else str(value))


@dataclass(frozen=True)
class Number(Column):
    """With the decimals that give its largest value significant `digits`, and its typical one no fewer than two."""

    digits: int = 3
    decimals: int | None = None

    def suited_to(self, rows: Sequence[Record]) -> Self:
        sizes = sorted(size for row in rows if 0 < (size := abs(row[self.name])) < math.inf)
        if not sizes or sizes[-1] < 1e-6:
            return self
        largest, typical = (math.floor(math.log10(size)) for size in (sizes[-1], sizes[(len(sizes) - 1) // 2]))
        return replace(self, decimals=max(self.digits - 1 - largest, 1 - typical, 0))

    def cell(self, row: Record) -> Cell:
        value = row[self.name]
        if self.decimals is None or not math.isfinite(value):
            return Cell(figure(value, self.digits))
        return Cell(f"{value:z.{self.decimals}f}")


@dataclass(frozen=True)
class Fixed(Column):
    decimals: int = 1
    signed: bool = False

    def cell(self, row: Record) -> Cell:
        if is_missing(row[self.name]):
            return Cell("")
        return Cell(f"{row[self.name]:{'+' if self.signed else ''}z.{self.decimals}f}")


@dataclass(frozen=True)
class Share(Column):
    """A proportion, as a percentage."""

    decimals: int = 1

    def cell(self, row: Record) -> Cell:
        return Cell(percent(row[self.name], self.decimals))


@dataclass(frozen=True)
class PValue(Column):
    """`least` names the column of the smallest p that each row can tell from zero."""

    least: str = ""

    def cell(self, row: Record) -> Cell:
        p = row[self.name]
        least = math.ceil(1000 * row.get(self.least, 0.001)) / 1000
        if is_missing(p):
            return Cell("")
        return Cell(f"<{least:.3f}" if p < least else f"{p:.3f}")


@dataclass(frozen=True)
class Estimate(Column):
    """The columns `median`, `lower`, `upper` and any `bounded`, each after the prefix `name`.

    One that is not bounded is never written as a number. It has a star where the column `starred` is true.
    """

    name: str = ""
    header: str | None = ESTIMATE
    form: Form = "difference"
    starred: str = ""
    decimals: int | None = None

    def _values(self, row: Record) -> list[float]:
        return [row[self.name + part] for part in ("median", "lower", "upper")]

    def suited_to(self, rows: Sequence[Record]) -> Self:
        if self.decimals is not None:
            return self
        estimates = [self._values(row) for row in rows if row.get(f"{self.name}bounded", True)]
        return replace(self, decimals=column_decimals([own for own in estimates if not is_missing(own[0])], self.form))

    def cell(self, row: Record) -> Cell:
        if not row.get(f"{self.name}bounded", True):
            return Cell(UNBOUNDED)
        median, lower, upper = self._values(row)
        if is_missing(median):
            return Cell("")
        texts = estimate_figures(median, lower, upper, self.form, self.decimals)
        return Cell(texts[0], texts[1], texts[2], "*" if row.get(self.starred) else "")


@dataclass(frozen=True)
class MixedEstimate(Estimate):
    """Estimates of several measures. The column `form` says how to write each."""

    def suited_to(self, rows: Sequence[Record]) -> Self:
        forms = {row["form"] for row in rows}
        return Estimate.suited_to(replace(self, form=forms.pop()), rows) if len(forms) == 1 else self

    def cell(self, row: Record) -> Cell:
        return Estimate.cell(replace(self, form=row["form"]), row)


@dataclass(frozen=True)
class Inverse(Estimate):
    """One over a difference, after the `words` for a positive one or a negative one.

    Where the difference may have either sign, the interval runs outwards, through infinity.
    """

    words: tuple[str, str] = ("one more in", "one fewer in")

    def suited_to(self, rows: Sequence[Record]) -> Self:
        return replace(self, decimals=int(any(abs(value) < 10 for row in rows for value in self._values(row))))

    def _size(self, value: float) -> str:
        return positive(abs(value), self.decimals or 0)

    def _told(self, value: float) -> str:
        return f"{self.words[value < 0]} {self._size(value)}"

    def cell(self, row: Record) -> Cell:
        if not row[f"{self.name}bounded"]:
            return Cell(UNBOUNDED)
        median, *ends = self._values(row)
        if not math.isfinite(median):
            return Cell("")
        near, far = sorted(ends, key=abs)
        if near * far < 0:
            return Cell(self._told(median), f"{self._told(near)} to ∞", self._told(far))
        return Cell(self._told(median), self._size(near), self._size(far))


@dataclass(frozen=True)
class Heat(Estimate):
    """An estimate in a heat map, with the column `shade` after its prefix. It is strong if its bounds share a sign."""

    is_verbatim = True

    def cell(self, row: Record) -> Cell:
        is_clear = row[f"{self.name}bounded"] and row[f"{self.name}lower"] * row[f"{self.name}upper"] > 0
        return super().cell(row)._replace(shade=row[f"{self.name}shade"], strong=is_clear)


def labels(*names: str) -> list[Column]:
    return [Label(name) for name in names]
