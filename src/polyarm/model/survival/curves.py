"""`Curves`: how each study measures time, which arms share a shape, and the kernel of their patients."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.data.network import Network
from polyarm.data.patients import PatientRows
from polyarm.engine.rows.survival.clocks import Basis, SplineTiming, Timing
from polyarm.engine.rows.survival.kernel import SurvivalArm, SurvivalPatients, Times
from polyarm.errors import ModelError
from polyarm.findings import listed
from polyarm.likelihoods.base import Observations, RowData
from polyarm.model.options import Model
from polyarm.model.survival.compression import compressed
from polyarm.model.survival.families import Family, family_of
from polyarm.model.survival.ties import check_ties
from polyarm.thresholds import MOST_REFINEMENTS

_INTERVALS, _EVENTS_AN_INTERVAL = 8, 3
_MOST_EVENTS = 0.9  # the share that have happened by the default `effect_time`


def _inner_knots(events: Floats, end: float) -> Floats:
    """Even quantiles of the event times; fewer where those are few or tied."""
    count = min(_INTERVALS, len(events) // _EVENTS_AN_INTERVAL)
    knots = np.unique(np.quantile(events, np.arange(1, count) / count)) if count > 1 else np.zeros(0)
    return np.asarray(knots[knots < end])


def check_survival(network: Network, model: Model) -> None:
    family, contrasts = family_of(model), network.study_names(network.is_contrast)
    if model.zero_correction:
        raise ModelError("A zero correction cannot be added to survival times. Leave out --zero-correction.")
    if model.hazards != "proportional" and not family.shapes and family.degree is None:
        raise ModelError(f"An exponential curve has no shape, so --hazards {model.hazards} needs another --survival.")
    if contrasts and (family.is_accelerated or model.hazards != "proportional"):
        raise ModelError(
            f"There is only a hazard ratio for {listed(contrasts)}, and this model has no constant one. Use "
            "--hazards proportional with m_spline, piecewise, exponential, weibull or gompertz, or --exclude them."
        )
    if without := network.study_names(~network.is_contrast & ~network.has_rows):
        raise ModelError(f"A survival model needs each patient's time, or a hazard ratio, unlike {listed(without)}.")
    check_ties(network, model)


@dataclass(frozen=True, eq=False)
class Curves:
    network: Network
    model: Model

    @property
    def family(self) -> Family:
        return family_of(self.model)

    @property
    def rows(self) -> PatientRows:
        assert self.network.patient_rows is not None
        return self.network.patient_rows

    @cached_property
    def studies(self) -> list[int]:
        """Those with patients' times."""
        return list(map(int, np.unique(self.network.study[self.network.has_rows])))

    @property
    def shape_count(self) -> int:
        """How many predictors an arm has for its shape."""
        degree = self.family.degree
        return len(self.family.shapes) if degree is None else _INTERVALS + degree - 1

    @cached_property
    def arm_ends(self) -> Floats:
        """Each arm's longest time, and 0 in a study of contrasts."""
        ends = np.zeros(len(self.network.study))
        np.maximum.at(ends, self.rows.arm, self.rows.time)
        return ends

    def _longest(self, group: Ints) -> Floats:
        ends = np.zeros(group.max() + 1)
        np.maximum.at(ends, group, self.arm_ends)
        return ends

    @property
    def study_ends(self) -> Floats:
        return self._longest(self.network.study)

    @property
    def treatment_ends(self) -> Floats:
        return self._longest(self.network.treatment)

    @cached_property
    def effect_time(self) -> float | None:
        """The time at which effects compare cumulative hazards, if that matters and is the same in every study."""
        family, hazards = self.family, self.model.hazards
        if hazards == "proportional" or family.is_accelerated or (hazards == "by_arm" and family.degree is not None):
            return None
        events = self.rows.time[self.rows.outcome == 1]
        late = np.quantile(events, _MOST_EVENTS) if len(events) else np.inf
        return self.model.effect_time or float(min(late, self.treatment_ends.min()))

    def _of_study(self, study: int) -> slice:
        arms = self.network.first_arm[study] + np.array([0, self.network.arm_count[study]])
        return slice(*np.searchsorted(self.rows.arm, arms))

    def has_events(self, study: int) -> bool:
        return bool((self.rows.outcome[self._of_study(study)] == 1).any())

    def _knots(self, patients: slice) -> Floats:
        times = self.rows.time[patients]
        return np.array([0.0, *_inner_knots(times[self.rows.outcome[patients] == 1], times.max()), times.max()])

    @cached_property
    def common_basis(self) -> Basis:
        """Treatments can act on a spline's shape alike in every study only if the studies share their knots."""
        assert self.family.degree is not None
        return Basis(self._knots(slice(None)), self.family.degree, 1 + self.shape_count)

    def _timing(self, study: int) -> Timing:
        """With one shape, the level is measured at the patients' mean time, where it is nearly independent of that."""
        patients, degree, hazards = self._of_study(study), self.family.degree, self.model.hazards
        times, entries = self.rows.time[patients], self.rows.entry[patients]
        if degree is None:
            return Timing(self.effect_time or float(times.mean()))
        basis = (
            self.common_basis if hazards == "varying" else Basis(self._knots(patients), degree, 1 + self.shape_count)
        )
        if hazards == "proportional":
            integrals = (basis.at(times)[0] - (basis.at(entries)[0] if entries.any() else 0.0)).mean(axis=0)
        else:
            integrals = basis.at(np.array([self.effect_time or times.max()]))[0][0]
        return SplineTiming(float(integrals.sum()), basis, integrals)

    @cached_property
    def timings(self) -> dict[int, Timing]:
        """By study."""
        return {study: self._timing(study) for study in self.studies}

    def observed(self, totals: Observations) -> Observations:
        """With each arm's crude level, from its log rate."""
        references = np.ones(len(self.network.studies))
        references[self.studies] = [timing.reference for timing in self.timings.values()]
        levels = totals.start + np.log(references)[self.network.study, None]
        return replace(totals, start=-levels if self.family.is_accelerated else levels)

    def _compressed(self, arm: SurvivalArm, refinement: int) -> SurvivalArm:
        def edges(times: Times) -> Floats:
            if isinstance(arm.timing, SplineTiming):
                return arm.timing.basis.knots[1:-1]
            return np.quantile(times.times, np.arange(1, _INTERVALS) / _INTERVALS) if len(times.times) else times.times

        events, censored = (
            compressed(times, edges(times), refinement, in_logs=self.family.is_smooth_in_log_time)
            for times in (arm.events, arm.censored)
        )
        return replace(arm, events=events, censored=censored)

    def kernel(self, data: RowData, refinement: int) -> SurvivalPatients:
        whole, entered = [], []
        fields = zip(*map(data.each_arm, ("outcome", "time", "entry")), strict=True)
        for k, (arm, (status, times, entries)) in enumerate(zip(data.arms, fields, strict=True)):
            study = int(self.network.study[arm])
            if data.points is not None and entries.any():
                raise ModelError(
                    f"{self.network.studies[study]} has delayed entry and only summaries of its covariates, which "
                    "cannot be averaged over. Give its patients' own values, or --exclude it."
                )
            covariates = np.zeros((len(times), 0)) if data.covariates is None else data.covariates[k]
            events, others = np.flatnonzero(status == 1), np.flatnonzero(status != 1)
            order = np.concatenate([events, others])
            entered.append(np.flatnonzero(entries[order] > 0))
            late = order[entered[-1]]
            censored = Times(
                np.concatenate([times[others], entries[late]]),
                np.repeat([1.0, -1.0], [len(others), len(late)]),
                np.vstack([covariates[others], covariates[late]]),
            )
            failed = Times(times[events], np.ones(len(events)), covariates[events])
            whole.append(
                SurvivalArm(self.timings[study], failed, censored, None if data.points is None else data.points[k])
            )
        used = whole
        # Averaged arms would be too slow whole, even as a last resort.
        if data.points is not None or (data.covariates is None and refinement < MOST_REFINEMENTS):
            used = [self._compressed(arm, refinement) for arm in whole]
        return SurvivalPatients(self.family.curve, self.shape_count, whole, used, entered)
