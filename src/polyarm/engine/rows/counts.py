"""Counts over person-time. An aggregate arm's rate is the mean of its patients' rates."""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln, xlogy

from polyarm.arrays import Floats
from polyarm.engine.rows.arms import WEIGHT, Arm, ArmRows, covariate_part, pull_covariates, row_kernel
from polyarm.engine.rows.kernel import RowKernel
from polyarm.engine.rows.limits import ArmLimits, limits_of
from polyarm.engine.simd.compiling import kernel
from polyarm.engine.simd.elementary import exp, log
from polyarm.engine.simd.lanes import LANES, Lanes, fma, splat, total

_EVENTS, _EXPOSURE, _COVARIATES = 1, 2, 3  # a row's fields; an averaged arm's facts are its events and exposure


@kernel
def _patients(arm: Arm) -> Lanes:
    value = splat(0.0)
    for pack in range(arm.row_packs):
        x = arm.eta[0] + covariate_part(arm, arm.rows, pack, _COVARIATES)
        events, weight = arm.rows[pack, _EVENTS], arm.rows[pack, WEIGHT]
        expected = arm.rows[pack, _EXPOSURE] * exp(x)
        term, slope = events * x - expected, weight * (events - expected)
        arm.slope[0] += slope
        pull_covariates(arm, arm.rows, pack, _COVARIATES, slope)
        value = fma(weight, term, value)
        if arm.keeps_each:
            arm.each[pack] = term
    return value


@kernel
def _averaged(arm: Arm) -> Lanes:
    events, exposure, shares = arm.facts[0], arm.facts[1], splat(0.0)
    for pack in range(arm.point_packs):
        share = arm.points[pack, WEIGHT] * exp(arm.eta[0] + covariate_part(arm, arm.points, pack, 1))
        shares += share
        pull_covariates(arm, arm.points, pack, 1, share)
    rate = total(shares)
    arm.slope[0] = shares
    for j in range(1 + arm.covariates):
        arm.slope[j] *= events / rate - exposure
    return (events * log(splat(rate)) - exposure * rate) * (1 / LANES)


_OF_PATIENTS = row_kernel("count_patients", _patients)
_AVERAGED = row_kernel("count_averaged", _averaged)


def rate_limits(has_events: Floats, design: Floats) -> ArmLimits:
    """No row's rate may rise, nor may it fall if the row has events. `design` is (row, predictor)."""
    return limits_of(np.vstack([-design, design[has_events > 0]]))


class _Counts(RowKernel):
    def _numbers(self, place: int) -> tuple[Floats, Floats, Floats]:
        """The events, exposure and covariates of each observation of an arm."""
        arm = self.arms[place]
        if self.is_of_patients:
            return arm.rows[:, _EVENTS], arm.rows[:, _EXPOSURE], arm.rows[:, _COVARIATES:]
        return np.array(arm.facts[:1]), np.array(arm.facts[1:]), np.zeros((1, self.covariates))

    def arm_limits(self, place: int) -> ArmLimits:
        events, exposure, covariates = self._numbers(place)
        return rate_limits(events[exposure > 0], np.column_stack([np.ones(len(events)), covariates])[exposure > 0])

    def arm_saturated(self, place: int) -> float:
        events, exposure, _ = self._numbers(place)
        return float((xlogy(events, events) - xlogy(events, exposure) - events).sum())

    def arm_constant(self, place: int) -> float:
        events, exposure, _ = self._numbers(place)
        return float((xlogy(events, exposure) - gammaln(events + 1)).sum())

    def arm_data_points(self, place: int) -> int:
        return len(self._numbers(place)[0])


class CountPatients(_Counts):
    def __init__(self, events: Sequence[Floats], exposure: Sequence[Floats], covariates: Sequence[Floats]) -> None:
        each = zip(events, exposure, covariates, strict=True)
        arms = [ArmRows((), np.column_stack([np.ones(len(fields[0])), *fields])) for fields in each]
        super().__init__(_OF_PATIENTS, arms, 1, covariates[0].shape[1], 0)


class AveragedCounts(_Counts):
    def __init__(self, events: Floats, exposure: Floats, points: Sequence[Floats]) -> None:
        arms = [ArmRows(facts, points=own) for *facts, own in zip(events, exposure, points, strict=True)]
        super().__init__(_AVERAGED, arms, 1, points[0].shape[1] - 1, 0)
