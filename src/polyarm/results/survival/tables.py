"""Tables of a population's survival curves. A treatment without a curve has no row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from polyarm.arrays import Bools, Floats, Ints
from polyarm.engine.diagnostics.summaries import Summary, summarise
from polyarm.errors import ModelError
from polyarm.results import ranking
from polyarm.results.absolute.survival import SurvivalPopulation
from polyarm.results.estimates import Estimates, summary_table
from polyarm.results.posterior import UNRELATED, Posterior
from polyarm.results.survival.curves import CurveDraws

_MOST_CURVES, _FEWEST_DRAWS = 500_000, 2500
_COST_OF_AVERAGING = 8  # over covariates, in plain curves
_NUMBERS_AT_ONCE = 4_000_000
_ENDLESS = 1e100  # stands for an infinite time while draws are sorted


def no_curves(posterior: Posterior) -> str:
    """Why there are no curves for a population, and how to get them; nothing if there are some."""
    design = posterior.design
    if design.shapes is None:
        return "Survival curves need patient rows with a time and a status. For a published figure, see reconstruct."
    if design.terms.comparisons:
        return UNRELATED
    return SurvivalPopulation.of(design, posterior.model).lack


def summarise_times(draws: Floats) -> Summary:
    """Of draws that may be infinite, and then have no mean. A NaN could be anything, so it widens the interval."""
    if np.isfinite(draws).all():
        return summarise(draws)
    low, high = (
        summarise(np.nan_to_num(draws, nan=side * _ENDLESS, posinf=_ENDLESS, neginf=-_ENDLESS)) for side in (-1, 1)
    )
    is_finite = np.isfinite(draws).all(axis=(0, 1)).ravel()
    is_known = np.isnan(draws).mean(axis=(0, 1)).ravel() < 0.025
    quantiles = {
        "lower": low.lower,
        "median": np.where(is_known, (low.median + high.median) / 2, np.nan),
        "upper": high.upper,
    }
    return low._replace(
        **{name: np.where(is_finite, getattr(low, name), np.nan) for name in ("mean", "sd", "mcse")},
        **{name: np.where(abs(q) > _ENDLESS**0.5, np.copysign(np.inf, q), q) for name, q in quantiles.items()},
    )


@dataclass(frozen=True, eq=False)
class CurveEstimates:
    estimates: Estimates
    draws: CurveDraws

    @classmethod
    def of(cls, estimates: Estimates) -> "CurveEstimates":
        if reason := no_curves(estimates.posterior):
            raise ModelError(reason)
        return cls(estimates, CurveDraws(estimates.posterior))

    @cached_property
    def bounded(self) -> Bools:
        """For each treatment: whether the data bound it against an arm with events, in each of the population's
        studies that has any."""
        network = self.estimates.design.network
        cluster = self.estimates.support.cluster
        rows = self.draws.shapes.curves.rows
        arms = np.unique(rows.arm[rows.outcome == 1])
        studies = np.intersect1d(network.study[arms], self.draws.population.studies)
        tied = [np.isin(cluster, cluster[network.treatment[arms[network.study[arms] == study]]]) for study in studies]
        return np.all(tied, axis=0) if tied else np.zeros(len(cluster), bool)

    @cached_property
    def _used(self) -> CurveDraws:
        """A draw has a curve for each treatment in each study, so a large network's tables take fewer draws."""
        curves = len(self.draws.population.studies) * len(self.draws.has_curve)
        if self.estimates.design.adjustment:
            curves *= _COST_OF_AVERAGING
        return self.draws.thinned(max(_MOST_CURVES // curves, _FEWEST_DRAWS))

    @cached_property
    def areas(self) -> Floats:
        """(draw, treatment): the restricted means."""
        return self._used.restricted_mean(self.draws.horizon)

    @property
    def _shown(self) -> Ints:
        return np.flatnonzero(self.draws.has_curve)

    def _names(self, treatments: Ints) -> list[str]:
        return [self.estimates.design.network.treatments[t] for t in treatments]

    def _table(self, labels: Mapping[str, Sequence[Any]], draws: Floats, **more: Any) -> pd.DataFrame:
        """Of draws (draw, ...), whose further axes become the rows."""
        summary = summarise_times(draws.reshape(*self._used.posterior.shape, draws[0].size))
        table = summary_table(labels, summary, np.nan, **more)
        return table.astype({name: float for name in ("time", "horizon") if name in labels})

    def _with_curves(self, first: Ints, second: Ints) -> tuple[Ints, Ints]:
        kept = self.draws.has_curve[first] & self.draws.has_curve[second]
        return first[kept], second[kept]

    def _over_time(self, times: Floats, table: Callable[[Floats], pd.DataFrame]) -> pd.DataFrame:
        """Made for a few times at once, so that a long grid fits in memory. Each treatment's rows stay together."""
        numbers = len(times) * len(self.draws.has_curve) * self._used.posterior.count
        whole = pd.concat(map(table, np.array_split(times, min(1 + numbers // _NUMBERS_AT_ONCE, max(len(times), 1)))))
        return whole.iloc[np.argsort(pd.factorize(whole["treatment"])[0], kind="stable")].reset_index(drop=True)

    def _survival(self, times: Floats) -> pd.DataFrame:
        treatment = np.repeat(self._shown, len(times))
        time = np.tile(times, len(self._shown))
        return self._table(
            {"treatment": self._names(treatment), "time": list(time)},
            self._used.survival(times)[:, self._shown],
            bounded=self.bounded[treatment],
            beyond_follow_up=time > self.draws.follow_up[treatment],
        )

    def survival(self, times: Floats | None = None) -> pd.DataFrame:
        return self._over_time(self.draws.times if times is None else times, self._survival)

    def _hazard_ratios(self, first: Ints, second: Ints, times: Floats) -> pd.DataFrame:
        treatment, versus = np.repeat(first, len(times)), np.repeat(second, len(times))
        time = np.tile(times, len(first))
        return self._table(
            {"treatment": self._names(treatment), "versus": self._names(versus), "time": list(time)},
            self._used.log_hazard_ratios(first, second, times),
            bounded=self.bounded[treatment] & self.bounded[versus],
            beyond_follow_up=time > np.minimum(self.draws.follow_up[treatment], self.draws.follow_up[versus]),
        )

    def hazard_ratios(self, first: Ints, second: Ints, times: Floats | None = None) -> pd.DataFrame:
        """As logs. A hazard need not be finite at time 0, which has no row."""
        times = self.draws.times if times is None else times
        return self._over_time(times[times > 0], partial(self._hazard_ratios, *self._with_curves(first, second)))

    @cached_property
    def _p_reached(self) -> Floats:
        return np.asarray((self._used.median <= self.draws.follow_up).mean(axis=0))

    @property
    def median_is_beyond(self) -> Bools:
        """For each treatment: whether its curve is more likely than not to be above a half when follow-up ends."""
        return self._p_reached < 0.5

    def medians(self) -> pd.DataFrame:
        shown = self._shown
        return self._table(
            {"treatment": self._names(shown)},
            self._used.median[:, shown],
            bounded=self.bounded[shown],
            beyond_follow_up=self.median_is_beyond[shown],
            p_reached=self._p_reached[shown],
            follow_up=self.draws.follow_up[shown],
        )

    def restricted_means(self) -> pd.DataFrame:
        shown = self._shown
        horizon = self.draws.horizon
        return self._table(
            {"treatment": self._names(shown), "horizon": [horizon] * len(shown)},
            self.areas[:, shown],
            bounded=self.bounded[shown],
            beyond_follow_up=horizon > self.draws.follow_up[shown],
            follow_up=self.draws.follow_up[shown],
        )

    def differences(self, first: Ints, second: Ints) -> pd.DataFrame:
        """Each of `first` minus its partner in `second`."""
        first, second = self._with_curves(first, second)

        def table(measure: str, draws: Floats, horizon: float, is_beyond: Bools) -> pd.DataFrame:
            labels: dict[str, Sequence[Any]] = {"treatment": self._names(first), "versus": self._names(second)}
            with np.errstate(invalid="ignore"):  # two curves that never reach a half
                differences = draws[:, first] - draws[:, second]
            return self._table(
                {**labels, "measure": [measure] * len(first), "horizon": [horizon] * len(first)},
                differences,
                bounded=self.bounded[first] & self.bounded[second],
                beyond_follow_up=is_beyond[first] | is_beyond[second],
            )

        horizon = self.draws.horizon
        means = table("restricted_mean", self.areas, horizon, horizon > self.draws.follow_up)
        medians = table("median", self._used.median, np.nan, self.median_is_beyond)
        return pd.concat([means, medians], ignore_index=True)

    def ranks(self, *, bounded: bool = False) -> pd.DataFrame:
        """Where fewer events are better, the longest restricted mean is first."""
        posterior = self._used.posterior
        shown = self._shown[self.bounded[self._shown]] if bounded else self._shown
        better = posterior.design.network.better
        if better is None:
            raise ModelError(ranking.HOW_TO_RANK)
        areas = self.areas[:, shown]
        tied = np.isclose(areas[:20, :, None], areas[:20, None, :], rtol=1e-12, atol=0).all(axis=0)
        ranks = ranking.lowest_first(areas.reshape(*posterior.shape, len(shown), 1) * (-1 if better == "lower" else 1))
        table = ranking.tabulate_ranks(posterior, shown, ranks, tied / tied.sum(axis=1)[:, None], self.bounded[shown])
        return table.assign(beyond_follow_up=self.draws.horizon > self.draws.shared_follow_up)
