"""`Survival`: the row kernel of any family of survival curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.engine.rows.arms import ArmRows, in_whole_packs, row_kernel
from polyarm.engine.rows.counts import rate_limits
from polyarm.engine.rows.kernel import LONGEST_SLOPE_MOVE, RowKernel, places, within
from polyarm.engine.rows.limits import ArmLimits
from polyarm.engine.rows.survival import clocks, laws, loops
from polyarm.engine.simd.lanes import LANES

_USUAL_SLOPE = 3.0  # of an arm's log likelihood in the log of a spline's weight, at the mode
_LONGEST_LEVEL_MOVE, _LONGEST_SHAPE_MOVE = 1.5, 0.5


class Curve:
    """A clock and a law, compiled together when first used."""

    def __init__(self, name: str, clock: clocks.Clock, law: laws.Law) -> None:
        self.name = name
        self.law = law
        self.is_spline = clock is clocks.SPLINE
        self.is_accelerated = clock is clocks.ACCELERATED
        self.of_patients = row_kernel(f"{name}_patients", loops.of_patients(clock, law))
        self.averaged = row_kernel(f"{name}_averaged", loops.averaged(clock, law))


CURVES = {
    curve.name: curve
    for curve in (
        Curve("spline", clocks.SPLINE, laws.EXTREME_VALUE),
        Curve("weibull", clocks.POWER, laws.EXTREME_VALUE),
        Curve("gompertz", clocks.GOMPERTZ, laws.EXTREME_VALUE),
        Curve("log_normal", clocks.ACCELERATED, laws.NORMAL),
        Curve("log_logistic", clocks.ACCELERATED, laws.LOGISTIC),
        Curve("generalised_gamma", clocks.ACCELERATED, laws.LOG_GAMMA),
    )
}


class Times(NamedTuple):
    """Weighted times, with `covariates` (time, covariate). An entry counts as a censored time of negative weight."""

    times: Floats
    weights: Floats
    covariates: Floats

    @classmethod
    def plain(cls, times: Floats) -> "Times":
        return cls(times, np.ones(len(times)), np.zeros((len(times), 0)))


@dataclass(frozen=True, eq=False)
class SurvivalArm:
    """`points` (point, weight or covariate) are those of an arm whose times have no covariates of their own."""

    timing: clocks.Timing
    events: Times
    censored: Times
    points: Floats | None = None

    def rows(self) -> ArmRows:
        events, censored = (
            in_whole_packs(np.column_stack([part.weights, self.timing.fields(part.times), part.covariates]))
            for part in (self.events, self.censored)
        )
        facts, rows = [len(events) // LANES, *self.timing.facts], np.vstack([events, censored])
        return ArmRows(facts, rows) if self.points is None else ArmRows(facts, rows, self.points)


class Survival(RowKernel):
    """An arm's own predictors are its level and `shapes` more. `curve` is a key of `CURVES`."""

    def __init__(self, curve: str, shapes: int, arms: Sequence[SurvivalArm]) -> None:
        self.curve = curve
        self.survival_arms = arms
        self.whole = arms  # the same arms before any compression
        compiled, points = CURVES[curve], arms[0].points
        covariates = arms[0].events.covariates.shape[1] if points is None else points.shape[1] - 1
        rows = [arm.rows() for arm in arms]
        scratch = loops.work_size(compiled.law, 1 + shapes, max(len(arm.points) for arm in rows))
        super().__init__(
            compiled.of_patients if points is None else compiled.averaged, rows, 1 + shapes, covariates, scratch
        )

    def each_time(self, place: int, eta: Floats) -> tuple[Floats, Floats]:
        """(draw, time): the log density at each of an arm's `events`, and the log survival at each `censored` time."""
        values, events = self.each_row(place, eta), len(self.survival_arms[place].events.times)
        return values[:, :events], values[:, events:]

    def arm_limits(self, place: int) -> ArmLimits:
        """The shape is taken as bounded."""
        arm = self.survival_arms[place]
        parts = [arm.events.covariates, arm.censored.covariates[arm.censored.weights > 0]]
        design = np.zeros((len(parts[0]) + len(parts[1]), self.width))
        design[:, 0] = 1.0
        design[:, self.width - parts[0].shape[1] :] = np.vstack(parts)
        if CURVES[self.curve].is_accelerated:  # longer times are lower rates
            design = -design
        tight, slack = rate_limits((np.arange(len(design)) < len(parts[0])).astype(float), design)
        return ArmLimits(np.vstack([tight, np.eye(self.width)[1 : self.own]]), slack)

    def arm_saturated(self, place: int) -> float:
        """With a constant hazard for each patient, so that the deviance has no unit."""
        return float(-(np.log(self.whole[place].events.times) + 1).sum())

    def arm_constant(self, place: int) -> float:
        return 0.0

    def arm_data_points(self, place: int) -> int:
        arm = self.whole[place]
        return len(arm.events.times) + int((arm.censored.weights > 0).sum())

    def _bending(self, data: Floats, eta: Floats) -> Floats:
        """(study, arm, shape, shape). The likelihood is concave in a spline's weights. Moving their logs by d adds
        sum g (d - mean d)^2 / 2, for the slopes g, and a mean by the weights' shares. This is its part with large g.

        The slopes are the means over a study's arms, whose own cancel at the mode.
        """
        slopes = self.evaluate(data, eta)[1][..., 1 : self.own].mean(axis=1, keepdims=True)
        rising = np.maximum(np.dstack([-slopes.sum(axis=2), slopes]) - _USUAL_SLOPE, 0.0)
        integrals = np.array([arm.timing.facts for arm in self.survival_arms])[places(data)]
        shares = integrals * np.exp(np.dstack([np.zeros(eta.shape[:2]), eta[..., 1 : self.own]]))
        centred = (np.eye(self.own) - (shares / shares.sum(axis=2, keepdims=True))[:, :, None, :])[..., 1:]
        return np.asarray(centred.swapaxes(2, 3) @ (rising[..., None] * centred))

    def curvature(self, data: Floats, eta: Floats, differenced: Floats) -> Floats:
        """Far from the mode, a spline's `_bending` would send Newton's method astray."""
        if CURVES[self.curve].is_spline:
            differenced = differenced.copy()
            differenced[..., 1 : self.own, 1 : self.own] += self._bending(data, eta)
        return super().curvature(data, eta, differenced)

    def allowed_move(self, eta: Floats, move: Floats) -> Floats:
        """Under accelerated failure the likelihood bends within a sigma, and may be nearly straight beyond."""
        curve = CURVES[self.curve]
        unit = np.exp(eta[:, :, 1:2]) if curve.is_accelerated else np.ones(1)
        move = within(move, move[:, :, self.own :], LONGEST_SLOPE_MOVE * unit)
        if curve.is_spline:
            return within(move, move[:, :, 1 : self.own], 2 * _LONGEST_SHAPE_MOVE)
        move = within(move, move[:, :, :1], _LONGEST_LEVEL_MOVE * unit)
        return within(move, move[:, :, 1 : self.own], _LONGEST_SHAPE_MOVE)


class SurvivalPatients(Survival):
    """The times of real patients. `compressed` are the same arms with fewer times, and are what a fit evaluates.

    An arm's entries are its last `censored` times. `entered` says whose they are, among its events and the rest.
    """

    def __init__(
        self,
        curve: str,
        shapes: int,
        whole: Sequence[SurvivalArm],
        compressed: Sequence[SurvivalArm],
        entered: Sequence[Ints],
    ) -> None:
        super().__init__(curve, shapes, compressed)
        self.whole = whole
        self._entered = entered

    @cached_property
    def uncompressed(self) -> Survival:
        if all(whole is used for whole, used in zip(self.whole, self.survival_arms, strict=True)):
            return self
        return Survival(self.curve, self.own - 1, self.whole)

    def each_patient(self, place: int, eta: Floats) -> Floats:
        values, entries = np.split(self.uncompressed.each_row(place, eta), [self.arm_data_points(place)], axis=1)
        values[:, self._entered[place]] -= entries
        return values
