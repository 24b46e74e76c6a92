"""Rows of tables, and phrases about them, for findings, sections and figures."""

import math
from collections import namedtuple
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from polyarm.arrays import Ints
from polyarm.likelihoods.measures import Scale
from polyarm.model.effects.regression import BASELINE_RISK
from polyarm.model.priors.distributions import Prior
from polyarm.rendering.columns import UNBOUNDED
from polyarm.rendering.numbers import Form, figure, interval, ratio

Row: TypeAlias = Any  # a row of a table, with an attribute for each column

MOST_ROWS = 20  # of a check's table that people are shown
FEW_ROWS = 5  # of one that is for looking things up in, which the workbook has whole


@lru_cache(maxsize=256)
def _row_type(columns: tuple[str, ...]) -> Any:
    return namedtuple("Row", columns, rename=True)


def rows_of(table: pd.DataFrame) -> list[Row]:
    """As `itertuples` gives them, which takes five times as long on a small table."""
    return list(map(_row_type(tuple(table.columns))._make, table.to_numpy(object).tolist()))


def frame(records: Sequence[Mapping[str, Any]], columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Labels stay objects, so that a missing one is None."""
    names = list(columns or dict.fromkeys(name for record in records for name in record))
    values = {name: [record.get(name, math.nan) for record in records] for name in names}
    return pd.DataFrame(
        {
            name: pd.Series(cells, dtype=object) if any(isinstance(cell, str | None) for cell in cells) else cells
            for name, cells in values.items()
        }
    )


def names_at(names: Sequence[str], indices: Ints) -> tuple[str, ...]:
    """Each once, in the order of `names`."""
    return tuple(names[k] for k in np.unique(indices))


def effect_form(scale: Scale) -> Form:
    return "ratio" if scale.is_ratio else "difference"


def on(outcome: Any) -> str:
    return f" on {outcome}" if isinstance(outcome, str) and outcome else ""


def pair(row: Row) -> str:
    return f"{row.treatment} against {row.versus}{on(row.outcome)}"


def effect(row: Row, scale: Scale, prefix: str = "") -> str:
    """From the columns `median`, `lower` and `upper` after `prefix`, unless `bounded` after it is false."""
    if not getattr(row, prefix + "bounded", True):
        return UNBOUNDED
    median, lower, upper = (getattr(row, prefix + name) for name in ("median", "lower", "upper"))
    return "" if math.isnan(median) else interval(median, lower, upper, effect_form(scale))


def point(value: float, scale: Scale) -> str:
    return ratio(value) if scale.is_ratio else figure(value)


def capitalised(clause: str) -> str:
    return clause[:1].upper() + clause[1:]


def includes_null(scale: Scale) -> str:
    return f"includes {1 if scale.is_ratio else 0}"


def prior_words(prior: Prior) -> str:
    """For a sentence, as in "half-normal(1)". The table of priors has them as they are typed."""
    return prior.text().replace("_", "-")


def in_words(text: str) -> str:
    """With polyarm's own covariate as a reader would write it."""
    return text.replace(BASELINE_RISK, "baseline risk")
