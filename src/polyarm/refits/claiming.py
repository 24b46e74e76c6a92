"""What an effect's interval lets a reader claim."""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from polyarm.arrays import Floats
from polyarm.results.fitted import Fitted
from polyarm.results.ranking import best_first
from polyarm.results.wording import Row, rows_of

Kind: TypeAlias = Literal["better", "worse", "higher", "lower", "equivalent", "undecided", "best"]


def claimed_effects(fit: Fitted) -> pd.DataFrame:
    """The focus against each other treatment, or else each against the reference."""
    return fit.relative_effects() if fit.model.focus is None else fit.focus_effects()


def best_claims_first(fit: Fitted) -> list[Row]:
    """The rows of `claimed_effects`, in the order of the figures."""
    rows = rows_of(claimed_effects(fit))
    if not fit.is_consistent:
        return rows
    place = {fit.network.treatments[t]: k for k, t in enumerate(best_first(fit.estimates))}
    return sorted(rows, key=lambda row: (place[row.treatment], place[row.versus]))


def margin_of(fit: Fitted) -> float:
    """The least important difference on the link scale, or 0."""
    if fit.model.important is None:
        return 0.0
    return abs(math.log(fit.model.important)) if fit.design.scale.is_ratio else fit.model.important


def kind_of(lower: float, upper: float, margin: float, better: str | None) -> tuple[Kind, int]:
    """With the side of zero that is claimed, or 0."""
    if -margin < lower and upper < margin:
        return "equivalent", 0
    if lower <= 0 <= upper:
        return "undecided", 0
    side: Kind = "higher" if lower > 0 else "lower"
    kind: Kind = "better" if side == better else "worse"
    return kind if better else side, 1 if lower > 0 else -1


def claim_of(fit: Fitted, effect: Row) -> tuple[Kind, int]:
    """`kind_of` a row of the fit's effects."""
    if not effect.bounded:
        return "undecided", 0
    return kind_of(effect.lower, effect.upper, margin_of(fit), fit.design.better)


def contrast_rows(fit: Fitted, treatment: str, rivals: Sequence[str]) -> Floats:
    if not fit.is_consistent:
        return np.array([fit.design.terms.comparisons[treatment, rival] for rival in rivals])
    levels, index = fit.design.levels(fit.model), fit.network.treatments.index
    return np.asarray(levels[index(treatment)] - levels[list(map(index, rivals))])


def relation_of(kind: str) -> str:
    """The words between a treatment and its rival, such as "better than"."""
    return {"best": "is the best", "undecided": "undecided against", "equivalent": "equivalent to"}.get(
        kind, f"{kind} than"
    )
