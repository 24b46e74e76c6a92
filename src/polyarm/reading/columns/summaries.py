"""Whether columns such as `median`, `min` and `lower` describe the outcome, or something else, such as age.

One that the user did not name is the outcome's only if some arm has no mean or no SD without it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.errors import DataError
from polyarm.findings import listed
from polyarm.likelihoods.registry import asked_for
from polyarm.reading.cells import Column
from polyarm.reading.columns.roles import Candidates, study_of_rows
from polyarm.reading.numbers import Notation, numbers
from polyarm.reading.problems import columns_argument
from polyarm.reading.vocabulary import LIMITS, QUANTILES, key

_SPREADS = (("q1", "q3", "iqr"), ("min", "max"))
_INTERVAL = {**LIMITS, "interval": "mean_interval"}


@dataclass(frozen=True)
class _Arms:
    """The cells of every arm, one set of columns after another."""

    found: Candidates

    @property
    def places(self) -> list[dict[str, list[Column]]]:
        return list(self.found.arms.values()) or [self.found.row]

    def headers(self, *roles: str) -> list[str]:
        return [column.header for role in roles for place in self.places for column in place.get(role, [])]

    def given(self, *roles: str) -> Bools:
        given = np.zeros((len(self.places), len(self.found.table.line)), dtype=bool)
        for cells, place in zip(given, self.places, strict=True):
            for column in (column for role in roles for column in place.get(role, [])):
                cells |= ~column.missing
        return given.ravel()

    def values(self, role: str) -> Floats:
        values = np.full((len(self.places), len(self.found.table.line)), np.nan)
        for cells, place in zip(values, self.places, strict=True):
            for column in place.get(role, [])[:1]:
                cells[:] = numbers(column, Notation().shown_by([column]))[0]
        return values.ravel()

    def with_spread(self) -> Bools:
        in_cell = any(spread in key(header) for header in self.headers("mean") for spread in ("meansd", "meanse"))
        return self.given("mean") if in_cell else self.given("sd", "se")

    def in_contrast_study(self) -> Bools:
        study = study_of_rows(self.found.table, self.found.options)
        contrasts = np.zeros(len(study), dtype=bool)
        for column in self.found.columns("diff"):
            contrasts |= ~column.missing
        return np.tile(np.bincount(study, contrasts)[study] > 0, len(self.places))


def settle_summaries(found: Candidates) -> None:
    """Leave among the candidates only the quantiles of the outcome, and give the limits of means their own roles."""
    arms = _Arms(found)
    is_continuous = _may_be_continuous(found, arms)
    of_means = is_continuous and _limits_are_needed(found, arms)
    for place in found.arms.values() or ([] if found.has("diff") or not of_means else [found.row]):
        for role, own in _INTERVAL.items():
            if (columns := place.pop(role, None)) and of_means:
                place[own] = columns
    kept = _quantiles_in_use(found, arms) if is_continuous and arms.headers(*QUANTILES) else []
    for place in (found.row, *found.arms.values()):
        for role in QUANTILES:
            if role not in kept or (found.arms and place is found.row):
                place.pop(role, None)


def _named(found: Candidates, roles: Sequence[str]) -> bool:
    return any(getattr(found.options, role) for role in roles)


def _may_be_continuous(found: Candidates, arms: _Arms) -> bool:
    options, asked = found.options, asked_for(found.options)
    if options.patient_rows or options.outcome or options.categories:
        return False
    if options.median or arms.headers("mean"):
        return True
    if found.has("y") or found.has("diff") or not found.has("n"):
        return False
    return "mean" in asked or not found.has("events")


def _limits_are_needed(found: Candidates, arms: _Arms) -> bool:
    if found.options.sd and not _named(found, list(LIMITS)):
        return False
    return bool(arms.headers(*_INTERVAL) and (arms.given("mean") & arms.given(*_INTERVAL) & ~arms.with_spread()).any())


def _quantiles_in_use(found: Candidates, arms: _Arms) -> list[str]:
    if not _named(found, QUANTILES) and (found.options.mean or (arms.headers("mean") and not found.has("n"))):
        return []
    has_mean, open_to = arms.given("mean"), ~arms.in_contrast_study()
    complete = has_mean & (arms.with_spread() | arms.given("mean_lower", "mean_interval"))
    kept = []
    if found.options.median or _describes_outcome(found, arms, ["median"], open_to & ~has_mean, complete):
        kept.append("median")
    wanting = open_to & ~complete & (has_mean | arms.given(*kept))
    guessing = not any(_named(found, roles) for roles in _SPREADS)
    for roles in _SPREADS:
        if _named(found, roles) or (guessing and _describes_outcome(found, arms, roles, wanting, complete)):
            kept += roles
    return kept


def _describes_outcome(found: Candidates, arms: _Arms, roles: Sequence[str], wanting: Bools, complete: Bools) -> bool:
    """Arms that need no such columns show whose they are: a covariate's are filled in there too, and may not fit."""
    given = arms.given(*roles)
    if not (given & wanting).any():
        return False
    beside = given & complete
    misfits = beside & _misfits(arms, roles)
    if 2 * misfits.sum() > beside.sum():
        return False
    if _named(found, QUANTILES) or 2 * beside.sum() <= complete.sum():
        return True
    named = [role for role in ("mean", "median", *roles) if arms.headers(role)]
    flags = " ".join(f"--{role} {columns_argument(*arms.headers(role))}" for role in dict.fromkeys(named))
    headers = arms.headers(*roles)
    raise DataError(
        f"Most arms that have a mean and its SD have {listed([repr(header) for header in headers])} too, which may "
        f"describe something else, such as age. If so, give --ignore {columns_argument(*headers)}. To use it for the "
        f"arms that lack a mean or an SD, give {flags}."
    )


def _misfits(arms: _Arms, roles: Sequence[str]) -> Bools:
    """In any sample the mean is inside the range, within 1 SD of the median, and within 2 SDs of each quartile."""
    mean, sd = arms.values("mean"), arms.values("sd")
    sd = np.where(np.isnan(sd), arms.values("se") * np.sqrt(arms.values("n").clip(0)), sd)
    if "min" in roles:
        return np.asarray((mean < arms.values("min")) | (mean > arms.values("max")))
    if "median" in roles:
        return np.asarray(np.abs(mean - arms.values("median")) > sd)
    return np.asarray(np.fmax(np.abs(mean - arms.values("q1")), np.abs(mean - arms.values("q3"))) > 2 * sd)
