"""A continuous outcome, from sufficient statistics, so that its cost does not depend on the patients.

An arm's own predictors are its mean and its study's log residual SD. With s the slopes, its patients' squared residuals
about their mean sum to Syy - 2 s . Sxy + s' Sxx s. An aggregate arm has only its mean and Syy. Where arms' SDs differ,
each arm's sums are weighted by its precision, or the slopes would seem better known than they are.
"""

from collections.abc import Sequence

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.rows.arms import Arm, ArmRows, row_kernel
from polyarm.engine.rows.kernel import RowKernel, places
from polyarm.engine.rows.limits import ArmLimits, span
from polyarm.engine.simd.compiling import kernel
from polyarm.engine.simd.elementary import exp
from polyarm.engine.simd.lanes import LANES, Lanes, fma, splat

_MEAN, _PATIENTS, _SQUARES, _MEAN_WEIGHT, _PRODUCTS = range(5)  # facts; the products are Sxy, then Sxx row by row
_OWN = 2


@kernel
def _normal(arm: Arm) -> Lanes:
    """-n log(sd) - (squares + weight (mean - eta)^2) / (2 sd^2), a share of it in each lane."""
    facts, count = arm.facts, arm.covariates
    precision, gap = exp(-2.0 * arm.eta[1]) * (1 / LANES), facts[_MEAN] - arm.eta[0]
    squares = fma(facts[_MEAN_WEIGHT] * gap, gap, facts[_SQUARES])
    for k in range(count):
        unexplained = splat(facts[_PRODUCTS + k])
        for j in range(count):
            unexplained -= facts[_PRODUCTS + (k + 1) * count + j] * arm.eta[_OWN + j]
        squares -= arm.eta[_OWN + k] * (facts[_PRODUCTS + k] + unexplained)
        arm.slope[_OWN + k] = unexplained * precision
    arm.slope[0] = facts[_MEAN_WEIGHT] * gap * precision
    arm.slope[1] = squares * precision - facts[_PATIENTS] / LANES
    return -facts[_PATIENTS] / LANES * arm.eta[1] - 0.5 * squares * precision


_NORMAL = row_kernel("normal", _normal)


class Means(RowKernel):
    """`summaries` are each arm's data for `Kernel.NORMAL_SD`, and `sds` its study's SD within arms.

    `patients` has for each arm its (patient, outcome or covariate), or is None for aggregate arms. `precisions` are
    those of each arm's patients, as multiples of their study's.
    """

    is_bent = False
    curved = slice(1, _OWN)

    def __init__(
        self, summaries: Floats, sds: Floats, precisions: Floats, covariates: int, patients: Sequence[Floats] | None
    ) -> None:
        self._summaries = summaries.copy()
        self._sds = sds
        self._precisions = precisions
        self._patients = patients
        self._products = np.zeros((len(summaries), 1 + covariates, 1 + covariates))
        for place, rows in enumerate(patients or ()):
            centred = rows - rows.mean(axis=0)
            self._products[place] = precisions[place] * centred.T @ centred
            self._summaries[place, _SQUARES] = self._products[place, 0, 0]
        facts = np.hstack([self._summaries, self._products[:, :, 1:].reshape(len(summaries), -1)])
        super().__init__(_NORMAL, [ArmRows(own) for own in facts], _OWN, covariates, 0)

    @property
    def is_of_patients(self) -> bool:
        return self._patients is not None

    def arm_limits(self, place: int) -> ArmLimits:
        gram = np.eye(self.width)
        gram[_OWN:, _OWN:] = self._products[place, 1:, 1:]
        return ArmLimits(span(gram), gram[:0])

    def arm_saturated(self, place: int) -> float:
        """At an SD that is the same for every model, so that their deviances can be compared and have no unit."""
        at_sd = -self._summaries[place, _PATIENTS] * np.log(np.sqrt(2 * np.pi) * self._sds[place])
        return float(at_sd - self.arm_constant(place))

    def arm_constant(self, place: int) -> float:
        patients, weight = self._summaries[place, [_PATIENTS, _MEAN_WEIGHT]]
        spread = (patients - 1) * np.log(self._precisions[place])
        return float(np.log(weight / patients) + spread - patients * np.log(2 * np.pi)) / 2

    def arm_data_points(self, place: int) -> int:
        return int(self._summaries[place, _PATIENTS]) if self.is_of_patients else 1

    def each_patient(self, place: int, eta: Floats) -> Floats:
        assert self._patients is not None
        rows = self._patients[place]
        residuals = rows[:, 0] - eta[:, :1] - eta[:, _OWN:] @ rows[:, 1:].T
        return np.asarray(-eta[:, 1:2] - 0.5 * self._precisions[place] * residuals**2 * np.exp(-2 * eta[:, 1:2]))

    def along_level(self, data: Floats, eta: Floats) -> tuple[Floats, Floats]:
        own = self._summaries[places(data)]
        information = own[..., _MEAN_WEIGHT] * np.exp(-2 * eta[..., 1])
        return information * (own[..., _MEAN] - eta[..., 0]), information

    def misfit(self, data: Floats, eta: Floats) -> Floats:
        slope, information = self.along_level(data, eta)
        return slope**2 / information

    def deviance(self, data: Floats, eta: Floats, value: Floats) -> Floats:
        return super().deviance(data, eta, value) if self.is_of_patients else self.misfit(data, eta)

    def allowed_move(self, eta: Floats, move: Floats) -> Floats:
        return move

    def curvature(self, data: Floats, eta: Floats, differenced: Floats) -> Floats:
        """Not concave, so the expected curvature."""
        own, precision = self._summaries[places(data)], np.exp(-2 * eta[..., 1])
        weights = np.zeros_like(differenced)
        weights[..., 0, 0] = own[..., _MEAN_WEIGHT] * precision
        weights[..., 1, 1] = 2 * own[..., _PATIENTS]
        weights[..., _OWN:, _OWN:] = self._products[places(data), 1:, 1:] * precision[..., None, None]
        return weights
