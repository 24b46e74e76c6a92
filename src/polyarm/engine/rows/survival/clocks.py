"""How each family measures time: u(t) and log u'(t), from a row's fields and the arm's shape.

At an arm's reference time u is 0. So its level is the log cumulative hazard there, or under accelerated failure the
log of its typical time over that one, and no parameter has a unit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.rows.arms import Arm
from polyarm.engine.simd.compiling import inlined
from polyarm.engine.simd.elementary import clear, exp, log, one_minus_exp
from polyarm.engine.simd.lanes import Lanes, Tile, after, fma, splat, where

FIRST_FACT = 1  # after the number of packs of events
_FIRST = 1  # field, after the weight


class Reading(NamedTuple):
    """u, log u', and two values that `pull` needs."""

    u: Lanes
    log_rate: Lanes
    kept: Lanes
    also_kept: Lanes


class Clock(NamedTuple):
    """`start` returns c. `pull` takes the weighted slopes in u and log u', and `finish` that in c. Each has the same
    work, of two entries for each of the arm's own predictors."""

    start: Callable[[Arm, Tile], Lanes]
    read: Callable[[Arm, Tile, int, bool], Reading]
    pull: Callable[[Arm, Tile, int, bool, Reading, Lanes, Lanes], None]
    finish: Callable[[Arm, Tile, Lanes], None]


def _power_clock(sign: float) -> Clock:
    """u = a log(t / reference), with a = exp(sign * shape), or 1 with no shape. The fields are that log, and log t."""

    @inlined
    def start(arm: Arm, work: Tile) -> Lanes:
        work[0] = sign * arm.eta[1] if arm.own > 1 else splat(0.0)
        work[1] = exp(work[0])
        return splat(1.0) if sign > 0 else -work[1]

    @inlined
    def read(arm: Arm, work: Tile, pack: int, is_event: bool) -> Reading:
        return Reading(work[1] * arm.rows[pack, _FIRST], work[0] - arm.rows[pack, _FIRST + 1], splat(0.0), splat(0.0))

    @inlined
    def pull(arm: Arm, work: Tile, pack: int, is_event: bool, at: Reading, slope: Lanes, rate_slope: Lanes) -> None:
        if arm.own > 1:
            arm.slope[1] += sign * fma(slope, at.u, rate_slope)

    @inlined
    def finish(arm: Arm, work: Tile, slope: Lanes) -> None:
        if sign < 0:
            arm.slope[1] += slope * work[1]

    return Clock(start, read, pull, finish)


@inlined
def _log_growth(x: Lanes) -> tuple[Lanes, Lanes]:
    """log((exp(x) - 1) / x), and its slope."""
    near = abs(x) < 1e-2
    size = where(near, 1.0, abs(x))
    share = one_minus_exp(-size)
    value = where(x > 0.0, x, 0.0) + log(share / size)
    slope = 0.5 + where(x > 0.0, 1.0, -1.0) * (1.0 / share - 1.0 / size - 0.5)
    square = x * x
    return (
        where(near, fma(square, 1 / 24 - square * (1 / 2880), 0.5 * x), value),
        where(near, fma(x, 1 / 12 - square * (1 / 720), 0.5), slope),
    )


# Gompertz: the hazard grows as exp(shape * s), for s = t / reference. The fields are log s, log t and s.
@inlined
def _gompertz_start(arm: Arm, work: Tile) -> Lanes:
    work[0], work[1] = _log_growth(arm.eta[1])
    return splat(1.0)


@inlined
def _gompertz_read(arm: Arm, work: Tile, pack: int, is_event: bool) -> Reading:
    time = arm.rows[pack, _FIRST + 2]
    growth, slope = _log_growth(arm.eta[1] * time)
    log_rate = arm.eta[1] * time - growth - arm.rows[pack, _FIRST + 1]
    return Reading(arm.rows[pack, _FIRST] + growth - work[0], log_rate, time * slope, time)


@inlined
def _gompertz_pull(
    arm: Arm, work: Tile, pack: int, is_event: bool, at: Reading, slope: Lanes, rate_slope: Lanes
) -> None:
    arm.slope[1] += slope * (at.kept - work[1]) + rate_slope * (at.also_kept - at.kept)


@inlined
def _gompertz_finish(arm: Arm, work: Tile, slope: Lanes) -> None:
    """Nothing is left."""


# Splines: the hazard is sum a[j] B[j](t), with a[j] in proportion to exp(shape[j]) and the first shape 0. The fields
# are each B's integral, then each B. The facts are the integrals at which the cumulative hazard is 1.
@inlined
def _spline_start(arm: Arm, work: Tile) -> Lanes:
    work[0] = 1.0
    size = splat(arm.facts[FIRST_FACT])
    for j in range(1, arm.own):
        work[j] = exp(arm.eta[j])
        size = fma(work[j], arm.facts[FIRST_FACT + j], size)
    for j in range(arm.own):
        work[j] /= size
    clear(after(work, arm.own), arm.own)
    return splat(1.0)


@inlined
def _spline_read(arm: Arm, work: Tile, pack: int, is_event: bool) -> Reading:
    cumulative, hazard = splat(0.0), splat(0.0)
    for j in range(arm.own):
        cumulative = fma(work[j], arm.rows[pack, _FIRST + j], cumulative)
        if is_event:
            hazard = fma(work[j], arm.rows[pack, _FIRST + arm.own + j], hazard)
    inverse = 1.0 / cumulative
    if is_event:
        return Reading(log(cumulative), log(hazard * inverse), inverse, 1.0 / hazard)
    return Reading(log(cumulative), splat(0.0), inverse, splat(0.0))


@inlined
def _spline_pull(arm: Arm, work: Tile, pack: int, is_event: bool, at: Reading, slope: Lanes, rate_slope: Lanes) -> None:
    of_cumulative, of_hazard = (slope - rate_slope) * at.kept, rate_slope * at.also_kept
    for j in range(arm.own):
        own = fma(of_cumulative, arm.rows[pack, _FIRST + j], work[arm.own + j])
        work[arm.own + j] = fma(of_hazard, arm.rows[pack, _FIRST + arm.own + j], own) if is_event else own


@inlined
def _spline_finish(arm: Arm, work: Tile, slope: Lanes) -> None:
    size_slope = splat(0.0)
    for j in range(arm.own):
        size_slope = fma(work[j], work[arm.own + j], size_slope)
    for j in range(1, arm.own):
        arm.slope[j] += work[j] * (work[arm.own + j] - arm.facts[FIRST_FACT + j] * size_slope)


POWER = _power_clock(1.0)
ACCELERATED = _power_clock(-1.0)
GOMPERTZ = Clock(_gompertz_start, _gompertz_read, _gompertz_pull, _gompertz_finish)
SPLINE = Clock(_spline_start, _spline_read, _spline_pull, _spline_finish)


@dataclass(frozen=True, eq=False)
class Timing:
    """What turns an arm's times into a parametric clock's fields."""

    reference: float

    @property
    def facts(self) -> Floats:
        return np.zeros(0)

    def fields(self, times: Floats) -> Floats:
        return np.column_stack([np.log(times / self.reference), np.log(times), times / self.reference])


@dataclass(frozen=True, eq=False)
class Basis:
    """B-splines on `knots`, which run from 0 to the end of follow-up. Beyond that each keeps its last value.

    There are `size` columns, of which the last are zero if there are fewer knots than usual.
    """

    knots: Floats
    degree: int
    size: int

    @property
    def count(self) -> int:
        return len(self.knots) + self.degree - 1

    @property
    def places(self) -> Floats:
        """About where each spline peaks, as a share of follow-up."""
        if not self.degree:
            return np.asarray((self.knots[1:] + self.knots[:-1]) / (2 * self.knots[-1]))
        repeated = np.pad(self.knots, self.degree - 1, "edge")
        return np.asarray(np.convolve(repeated, np.ones(self.degree), "valid") / (self.degree * self.knots[-1]))

    def at(self, times: Floats) -> tuple[Floats, Floats]:
        """(time, spline): the integrals and the values. A time on a knot is in the interval that it ends."""
        from scipy.interpolate import BSpline

        splines = BSpline(np.pad(self.knots, self.degree, "edge"), np.eye(self.count, self.size), self.degree)
        within = np.minimum(times, self.knots[-1])
        values = splines(within * (1 - 1e-12))
        return splines.antiderivative()(within) + values * (times - within)[:, None], values


@dataclass(frozen=True, eq=False)
class SplineTiming(Timing):
    """`integrals` are those of the basis at which the cumulative hazard is exp(level). They sum to `reference`."""

    basis: Basis
    integrals: Floats

    @property
    def facts(self) -> Floats:
        return self.integrals

    def fields(self, times: Floats) -> Floats:
        return np.hstack(self.basis.at(times))
