"""`Gains`: a fit's restricted means at a few times, and whether they support a claim about its effects."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from polyarm import thresholds
from polyarm.arrays import Floats
from polyarm.checks.claims import Claim
from polyarm.checks.evidence.normal import Intervals
from polyarm.rendering.numbers import figure, interval
from polyarm.results.fitted import Fitted

_DRAWS = 1000


def quantiles(draws: Floats) -> Intervals:
    """Of draws (draw, contrast)."""
    return Intervals(*np.quantile(draws, [0.5, 0.025, 0.975], axis=0))


@dataclass(frozen=True, eq=False)
class Gains:
    """Draws (draw, time) for each treatment whose curve the data bound."""

    times: tuple[float, ...]
    areas: dict[str, Floats]  # the restricted mean up to each time
    log_cumulative: dict[str, Floats]  # the log cumulative hazard at each

    @classmethod
    def of(cls, fit: Fitted, times: Iterable[float]) -> "Gains":
        ends = tuple(sorted(set(times)))
        if not ends:
            return cls((), {}, {})
        curves = fit.curves.draws.thinned(_DRAWS)
        areas = np.dstack([curves.restricted_mean(end, start) for start, end in pairwise([0.0, *ends])]).cumsum(axis=2)
        logs = np.log(-np.log(np.clip(curves.survival(np.array(ends)), 1e-300, 1 - 1e-16)))
        known = {fit.network.treatments[t]: t for t in np.flatnonzero(curves.has_curve & fit.curves.bounded)}
        return cls(ends, *({name: draws[:, t] for name, t in known.items()} for draws in (areas, logs)))

    def has(self, *treatments: str) -> bool:
        return all(name in self.areas for name in treatments)

    def gain(self, treatment: str, versus: str, time: float) -> Floats:
        return (self.areas[treatment] - self.areas[versus])[:, self.times.index(time)]

    def log_ratio(self, treatment: str, versus: str, time: float) -> Floats:
        return (self.log_cumulative[treatment] - self.log_cumulative[versus])[:, self.times.index(time)]


class Tested(NamedTuple):
    """A claim on another scale. It is lost if `slack`, in SDs, is below 0; `is_reversed` if the opposite is clear."""

    slack: float
    is_reversed: bool
    is_material: bool
    told: str


def _tested(claim: Claim, draws: Floats, as_fitted: Floats | None) -> tuple[int, float, bool, bool]:
    """`draws` (draw, rival) rise as survival shortens. The rival that comes off worst, and `Tested` for it."""
    direction = -1 if claim.fit.design.scale.is_of_times else 1
    other = quantiles(direction * draws)
    slack = claim.slack(other) * claim.sd / np.maximum(draws.std(axis=0), 1e-300)
    k = int(slack.argmin())
    is_reversed = bool((other.signed(claim.sign).upper < 0).any()) if claim.sign else False
    is_material = claim.sign * other.median[k] < 0
    if as_fitted is not None:
        shift = abs(np.median(draws[:, k]) - np.median(as_fitted[:, k]))
        is_material |= shift >= thresholds.SHIFT_SERIOUS * as_fitted[:, k].std()
    return k, float(slack[k]), is_reversed, bool(is_material) and claim.is_decided


def _against(claim: Claim, rival: int) -> str:
    return f" against {claim.rivals[rival]}" if claim.kind == "best" else ""


def _shown(draws: Floats, *, is_ratio: bool = False) -> str:
    median, lower, upper = map(float, quantiles(draws))
    return interval(median, lower, upper, "ratio" if is_ratio else "difference")


def by_ratio(claim: Claim, gains: Gains, times: Sequence[float]) -> Tested:
    """As a ratio of cumulative hazards, at a time for each rival."""
    pairs = zip(claim.rivals, times, strict=True)
    draws = np.column_stack([gains.log_ratio(claim.treatment, rival, time) for rival, time in pairs])
    k, slack, is_reversed, is_material = _tested(claim, draws, None)
    shown = _shown(draws[:, k], is_ratio=True)
    told = f"its ratio of cumulative hazards{_against(claim, k)} at time {figure(times[k])} is {shown}"
    return Tested(slack, is_reversed, is_material, told)


def by_late_hazards(claim: Claim, gains: Gains, starts: Sequence[float], ends: Sequence[float]) -> Tested:
    """As a ratio of the hazards between two times for each rival. If those are one, the hazards are called equal."""

    def added(name: str, start: float, end: float) -> Floats:
        cumulative = np.exp(gains.log_cumulative[name][:, [gains.times.index(start), gains.times.index(end)]])
        return np.asarray(np.log(np.maximum(cumulative[:, 1] - cumulative[:, 0], 1e-300)))

    spans = zip(claim.rivals, starts, ends, strict=True)
    draws = np.column_stack([added(claim.treatment, *span) - added(rival, *span) for rival, *span in spans])
    k, slack, is_reversed, is_material = _tested(claim, draws, None)
    shown = _shown(draws[:, k], is_ratio=True)
    told = f"its hazard ratio{_against(claim, k)} after time {figure(starts[k])} is {shown}"
    return Tested(slack, is_reversed, is_material, told)


def by_gain(claim: Claim, gains: Gains, times: Sequence[float], as_fitted: Gains) -> Tested:
    """As a gain in restricted mean, up to a time for each rival. A margin of equivalence is a ratio, and stays one."""
    if claim.kind == "equivalent":
        return by_ratio(claim, gains, times)

    def of(source: Gains) -> Floats:
        pairs = zip(claim.rivals, times, strict=True)
        return np.column_stack([source.gain(claim.treatment, rival, time) for rival, time in pairs])

    draws = of(gains)
    own = -of(as_fitted) if as_fitted.has(claim.treatment, *claim.rivals) else None
    k, slack, is_reversed, is_material = _tested(claim, -draws, own)
    told = f"its gain in restricted mean{_against(claim, k)} up to time {figure(times[k])} is {_shown(draws[:, k])}"
    return Tested(slack, is_reversed, is_material, told)
