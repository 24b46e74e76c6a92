"""Phrases and tables that several checks share."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd

from polyarm.display import Section, figure, interval
from polyarm.model.scale import Scale
from polyarm.results.pairwise import UNBOUNDED

Row: TypeAlias = Any  # a row of `DataFrame.itertuples`

_MOST_ROWS = 40


def rows(table: pd.DataFrame) -> list[Row]:
    return list(table.itertuples(index=False))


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


def on(outcome: Any) -> str:
    return f" on {outcome}" if isinstance(outcome, str) and outcome else ""


def pair(row: Row) -> str:
    return f"{row.treatment} against {row.versus}{on(row.outcome)}"


def effect(row: Row, scale: Scale, prefix: str = "") -> str:
    """From the columns `median`, `lower` and `upper` after `prefix`, unless `bounded` after it is false."""
    if not getattr(row, prefix + "bounded", True):
        return UNBOUNDED
    numbers = [getattr(row, prefix + name) for name in ("median", "lower", "upper")]
    return "" if math.isnan(numbers[0]) else interval(*numbers, ratio=scale.is_ratio)


def point(value: float, scale: Scale) -> str:
    return figure(math.exp(min(value, 700.0)) if scale.is_ratio else value)


def p_text(p: float, least: float = 1e-4) -> str:
    return "" if math.isnan(p) else f"< {figure(least, 1)}" if p < least else f"= {figure(p, 2)}"


def table_section(
    title: str,
    above: Sequence[str],
    table: pd.DataFrame,
    labels: Sequence[str],
    cells: Mapping[str, Callable[[Row], str]],
    most: int = _MOST_ROWS,
) -> Section:
    """The first rows of a table: its `labels` that are in use, then a column for each of `cells`."""
    names = [name for name in labels if name in table and table[name].notna().any()]
    shown = table.head(most)
    texts = [["" if pd.isna(cell) else str(cell) for cell in row] for row in shown[names].to_numpy().tolist()]
    lines = [[*text, *(show(row) for show in cells.values())] for text, row in zip(texts, rows(shown), strict=True)]
    below = [f"And {len(table) - most:,} more rows, which --json gives."] * (len(table) > most)
    return Section(title, above, [*names, *cells], lines, below, len(names))
