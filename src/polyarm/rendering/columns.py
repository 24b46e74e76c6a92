"""Typed columns: each says what some columns of a numeric frame hold, and so how to write them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

from polyarm.rendering.numbers import Form, estimate_figures, figure, p_text, percent, ratio

UNBOUNDED = "not bounded"
ESTIMATE = "median (95% interval)"
Record: TypeAlias = Mapping[Any, Any]  # a row of a frame


class Cell(NamedTuple):
    """`lower` and `upper` bound an interval. `shade` runs from -1 to 1, and is NaN where it is unknown."""

    text: str
    lower: str = ""
    upper: str = ""
    mark: str = ""
    shade: float | None = None
    strong: bool = False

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
    """To significant `digits`; with `logged`, the ratio whose logarithm it is."""

    digits: int = 3
    logged: bool = False

    def cell(self, row: Record) -> Cell:
        return Cell(ratio(row[self.name]) if self.logged else figure(row[self.name], self.digits))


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
        return Cell(p_text(row[self.name], row.get(self.least, 1e-4)).removeprefix("= "))


@dataclass(frozen=True)
class Estimate(Column):
    """The columns `median`, `lower`, `upper` and any `bounded`, each after the prefix `name`.

    One that is not bounded is never written as a number. It has a star where the column `starred` is true.
    """

    name: str = ""
    header: str | None = ESTIMATE
    form: Form = "difference"
    starred: str = ""

    def cell(self, row: Record) -> Cell:
        if not row.get(f"{self.name}bounded", True):
            return Cell(UNBOUNDED)
        median, lower, upper = (row[self.name + part] for part in ("median", "lower", "upper"))
        if is_missing(median):
            return Cell("")
        texts = estimate_figures(median, lower, upper, self.form)
        return Cell(texts[0], texts[1], texts[2], "*" if row.get(self.starred) else "")


@dataclass(frozen=True)
class Inverse(Estimate):
    """One over a difference. Where that may have either sign, the interval runs outwards, through infinity."""

    form: Form = "significant"

    def cell(self, row: Record) -> Cell:
        cell = super().cell(row)
        if cell.lower and row[f"{self.name}lower"] * row[f"{self.name}upper"] < 0:
            return cell._replace(lower=f"{cell.lower} to ∞")
        return cell


@dataclass(frozen=True)
class Heat(Estimate):
    """An estimate in a heat map, with the column `shade` after its prefix. It is strong if it excludes no effect."""

    is_verbatim = True

    def cell(self, row: Record) -> Cell:
        is_clear = row[f"{self.name}bounded"] and row[f"{self.name}lower"] * row[f"{self.name}upper"] > 0
        return super().cell(row)._replace(shade=row[f"{self.name}shade"], strong=is_clear)


def labels(*names: str) -> list[Column]:
    return [Label(name) for name in names]
