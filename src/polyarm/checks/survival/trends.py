"""Score tests of whether an effect changes with time, in each study (Grambsch and Therneau 1994).

In a Cox model of one study, treatment a has the log hazard h(t) + offset[a](t) + g(t) (b[a] + c[a] w(t)), where w is
the share of the study's events that have happened. The test is of c = 0, at the best b.

The offset is the fit's own log hazard for that arm, averaged over its covariates: such hazards are not proportional
even if each patient's are. For hazard ratios g is 1. For time ratios each arm's times are first divided by its own
ratio, and g is the change in the log hazard that a change in that ratio makes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from polyarm import thresholds
from polyarm.arrays import Bools, Floats, Ints
from polyarm.checks.evidence.normal import Intervals
from polyarm.data.geometry import treatment_order
from polyarm.data.kaplan_meier import kaplan_meier
from polyarm.data.patients import PatientRows
from polyarm.results.fitted import Fitted
from polyarm.results.survival.curves import CurveDraws
from polyarm.results.wording import frame

HALVES = ("early_", "late_")
_PARTS = ("median", "lower", "upper", "bounded")
COLUMNS = (
    *("study", "treatment", "versus", "studies", "events", "trend", "se", "p_value", "p_adjusted", "time"),
    *(half + part for half in HALVES for part in _PARTS),
)
_RIDGE = 0.01  # a precision on each b, which keeps it finite
_TINY = 1e-6  # likewise on each c
_LARGEST_VARIANCE = 9.0  # of a log ratio that the events, and not the ridge, bound
_NEWTON_STEPS, _RESCALINGS = 30, 3
_DRAWS, _GRID = 16, 40  # of the fit's hazards


@dataclass(frozen=True, eq=False)
class _Cox:
    """A row for each event, and a column for each treatment. Tied events share theirs by Efron's rule."""

    times: Floats
    at_risk: Floats
    failed: Floats
    lever: Floats  # g

    @classmethod
    def of(cls, groups: Sequence[PatientRows], scales: Floats) -> "_Cox":
        curves = [
            kaplan_meier(own.time / scale, own.outcome, own.entry / scale)
            for own, scale in zip(groups, scales, strict=True)
        ]
        times = np.unique(np.concatenate([curve.times for curve in curves]))
        events = np.zeros((len(times), len(curves)))
        for k, curve in enumerate(curves):
            events[np.searchsorted(times, curve.times), k] = curve.events
        tied = events.sum(axis=1).astype(int)
        row = np.repeat(np.arange(len(times)), tied)
        earlier = np.arange(len(row)) - (np.cumsum(tied) - tied)[row]
        failed = (events / tied[:, None])[row]
        at_risk = np.column_stack([curve.at_risk(times) for curve in curves])[row] - earlier[:, None] * failed
        return cls(times[row], at_risk, failed, np.ones(len(row))).some((at_risk > 0).sum(axis=1) > 1)

    def some(self, keep: Bools) -> "_Cox":
        return _Cox(self.times[keep], self.at_risk[keep], self.failed[keep], self.lever[keep])

    def _chances(self, levels: Floats) -> Floats:
        weights = self.at_risk * np.exp(self.lever[:, None] * levels)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def _information(self, chances: Floats, weights: Floats | float, ridge: float = 0.0) -> Floats:
        weighted = chances * (weights * self.lever**2)[:, None]
        return np.asarray(np.diag(weighted.sum(axis=0) + ridge) - weighted.T @ chances)

    def levels(self) -> tuple[Floats, Floats]:
        """b and its covariance."""
        levels = np.zeros(self.at_risk.shape[1])
        for _ in range(_NEWTON_STEPS):
            chances = self._chances(levels)
            covariance: Floats = np.asarray(np.linalg.inv(self._information(chances, 1.0, _RIDGE)), float)
            step = covariance @ (self.lever @ (self.failed - chances) - _RIDGE * levels)
            levels += step / max(np.abs(step).max() * np.abs(self.lever).max(initial=1.0), 1.0)
            if np.abs(step).max() < 1e-6:
                break
        return levels, covariance

    def trends(self) -> tuple[Floats, Floats]:
        """c, in one step from 0, and its covariance."""
        levels, covariance = self.levels()
        ranks = np.searchsorted(self.times, self.times) + np.searchsorted(self.times, self.times, "right")
        shares = ranks / (2 * len(ranks)) - 0.5
        chances = self._chances(levels)
        crossed = self._information(chances, shares)
        own = np.linalg.inv(self._information(chances, shares**2, _TINY) - crossed @ covariance @ crossed)
        return own @ ((shares * self.lever) @ (self.failed - chances)), np.asarray(own, float)


def _as_fitted(fit: Fitted, arms: Ints, groups: Sequence[PatientRows]) -> _Cox:
    """With the offsets and the scales of time under which the fit says that c is 0."""
    is_of_times, scales = fit.design.scale.is_of_times, np.ones(len(arms))
    if not is_of_times and fit.design.adjustment is None:
        return _Cox.of(groups, scales)
    few = fit.posterior.thinned(_DRAWS)
    if is_of_times:
        levels = few.arm_predictors(arms).mean(axis=(0, 1))[:, 0]
        scales = np.exp(levels - levels.mean())
    events = np.concatenate([own.time[own.outcome == 1] / scale for own, scale in zip(groups, scales, strict=True)])
    grid = np.linspace(np.log(events.min()) - 0.01, np.log(events.max()) + 0.01, _GRID)  # of log times
    logs = []  # of t h(t), which has no unit
    for arm, scale in zip(arms.tolist(), scales, strict=True):
        survival, density = np.maximum(CurveDraws(few).of_arm(arm, scale * np.exp(grid)), 1e-300)
        logs.append(np.log(density / survival).mean(axis=0) + grid + np.log(scale))
    mean = np.mean(logs, axis=0)

    def with_offsets(cox: _Cox) -> _Cox:
        offsets = np.column_stack([np.interp(np.log(cox.times), grid, own - mean) for own in logs])
        return replace(cox, at_risk=cox.at_risk * np.exp(offsets))

    if not is_of_times:
        return with_offsets(_Cox.of(groups, scales))
    for _ in range(_RESCALINGS):  # so that the test does not need this study's ratios to be the network's
        cox = with_offsets(_Cox.of(groups, scales))
        cox = replace(cox, lever=-np.interp(np.log(cox.times), grid, np.gradient(mean, grid)))
        scales = scales * np.exp(cox.levels()[0])
    return cox


def _contrast(fitted: tuple[Floats, Floats], first: int, second: int) -> tuple[float, float]:
    values, covariance = fitted
    variance = covariance[first, first] + covariance[second, second] - 2 * covariance[first, second]
    return float(values[first] - values[second]), float(variance)


def _in_study(fit: Fitted, study: int, order: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Each pair of the treatments that have enough events, the later in `order` against the earlier."""
    network = fit.design.network
    assert network.patient_rows is not None
    arms: dict[str, list[int]] = {}
    for arm in np.flatnonzero(network.study == study).tolist():
        arms.setdefault(network.treatments[network.treatment[arm]], []).append(arm)
    names = [name for name in order if name in arms and network.events[arms[name]].sum() >= thresholds.FEW_EVENTS]
    if len(names) < 2:
        return
    groups = [network.patient_rows.take(np.isin(network.patient_rows.arm, arms[name])) for name in names]
    plain = _Cox.of(groups, np.ones(len(names)))
    if not len(plain.times):
        return
    trends = _as_fitted(fit, np.array([arms[name][0] for name in names]), groups).trends()
    middle = float(np.median(plain.times))
    halves = [plain.some(plain.times <= middle).levels(), plain.some(plain.times > middle).levels()]
    for second, first in combinations(range(len(names)), 2):
        trend, variance = _contrast(trends, first, second)
        events = int(groups[first].outcome.sum() + groups[second].outcome.sum())
        record = {"study": network.studies[study], "treatment": names[first], "versus": names[second], "studies": 1}
        record |= {"events": events, "trend": trend, "se": variance**0.5, "time": middle}
        for half, levels in zip(HALVES, halves, strict=True):
            mean, variance = _contrast(levels, first, second)
            parts = *map(float, Intervals.of_normals(np.array(mean), np.array(variance))), variance < _LARGEST_VARIANCE
            record |= {half + part: value for part, value in zip(_PARTS, parts, strict=True)}
        if record["se"] < 0.1 * _TINY**-0.5:
            yield record


def _pooled(records: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """By inverse variance, for each comparison that several studies make."""
    comparisons: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for record in records:
        comparisons.setdefault((record["treatment"], record["versus"]), []).append(record)
    for (treatment, versus), own in comparisons.items():
        if len(own) > 1:
            weights = np.array([record["se"] ** -2 for record in own])
            yield {
                "study": None,
                "treatment": treatment,
                "versus": versus,
                "studies": len(own),
                "events": sum(record["events"] for record in own),
                "trend": np.average([record["trend"] for record in own], weights=weights),
                "se": weights.sum() ** -0.5,
                **{f"{half}bounded": True for half in HALVES},
            }


def trend_tests(fit: Fitted) -> pd.DataFrame:
    """Of a fit whose effects are constant, the smallest p first. A row without a `study` pools its comparison.

    `trend` is the change in the log ratio from a study's first event to its last. The early and late hazard ratios are
    the study's own, before and after the `time` of its middle event.
    """
    network = fit.design.network
    order = list(dict.fromkeys([network.reference, *treatment_order(network)]))
    studies = np.unique(network.study[network.has_rows]).tolist()
    records = [record for study in studies for record in _in_study(fit, study, order)]
    table = frame([*records, *_pooled(records)], COLUMNS)
    sizes = np.abs(table["trend"] / table["se"]).to_numpy(float)
    table["p_value"] = 2 * ndtr(-sizes)
    table["p_adjusted"] = np.minimum(table["p_value"] * len(table), 1.0)
    return table.iloc[np.argsort(-sizes, kind="stable")].reset_index(drop=True)
