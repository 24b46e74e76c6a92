"""Draws of survival curves, averaged over a population. They come from the kernel that was fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from polyarm import thresholds
from polyarm.arrays import Bools, Floats, Ints
from polyarm.engine.rows.survival.kernel import Survival, SurvivalArm, Times
from polyarm.errors import ModelError
from polyarm.jobs.threads import on_threads
from polyarm.model.patients.quadrature import Rule
from polyarm.model.survival.shapes import Shapes
from polyarm.results.absolute.survival import SurvivalPopulation
from polyarm.results.posterior import Posterior
from polyarm.results.survival.areas import area_rule
from polyarm.results.survival.medians import median_times

_CHECKED_DRAWS, _CHECKED_TIMES, _SPREAD_DRAWS = 8, 8, 400
_SCOUTING_DRAWS = 64
_LEAST_LOG_SURVIVAL = -1e9  # below it, rounding hides the hazard
_LEAST_LOG_MEAN_SURVIVAL = -500.0  # the kernel that averages over covariates has a floor near this

Rules: TypeAlias = Sequence[Sequence[Rule | None]]  # for each of the population's studies, and each treatment


class CurveValues(NamedTuple):
    """Each ends (..., time). The hazard is the density over the survival."""

    survival: Floats
    density: Floats


class _Logs(NamedTuple):
    """Each (draw, time)."""

    density: Floats
    survival: Floats


def _logs(shapes: Shapes, study: int, points: Floats | None, eta: Floats, times: Floats, density: bool) -> _Logs:
    """At times above 0. The density has no times unless it is wanted."""
    curves = shapes.curves
    arm = SurvivalArm(curves.timings[study], Times.plain(times if density else times[:0]), Times.plain(times), points)
    log_density, log_survival = Survival(curves.family.curve, curves.shape_count, [arm]).each_time(0, eta)
    return _Logs(log_density, np.minimum(log_survival, 0.0))


def _points(rule: Rule | None) -> Floats | None:
    if rule is None:
        return None
    points = rule.points()
    points[:, 0] /= points[:, 0].sum()
    return points


@dataclass(frozen=True, eq=False)
class CurveDraws:
    """For the population of the posterior's model. Draws have the chains laid end to end."""

    posterior: Posterior
    _given_population: SurvivalPopulation | None = None
    _given_rules: Rules | None = None

    @property
    def shapes(self) -> Shapes:
        shapes = self.posterior.design.shapes
        assert shapes is not None
        return shapes

    @cached_property
    def population(self) -> SurvivalPopulation:
        population = self._given_population or SurvivalPopulation.of(self.posterior.design, self.posterior.model)
        if population.lack:
            raise ModelError(population.lack)
        return population

    @cached_property
    def has_curve(self) -> Bools:
        """For each treatment. With a shape for each arm, only those that all the population's studies have."""
        treatments = range(len(self.posterior.design.network.treatments))
        return np.array([all(self.shapes.exists(s, t) for s in self.population.studies) for t in treatments])

    @cached_property
    def follow_up(self) -> Floats:
        """For each treatment, the time beyond which its curve is extrapolated: that to which both the population's
        studies and the treatment were followed. A treatment with only hazard ratios has the studies'."""
        curves = self.shapes.curves
        own = np.where(curves.treatment_ends > 0, curves.treatment_ends, np.inf)
        return np.asarray(np.minimum(own, curves.study_ends[list(self.population.studies)].min()))

    @property
    def shared_follow_up(self) -> float:
        """The time up to which no curve is extrapolated."""
        return float(self.follow_up[self.has_curve if self.has_curve.any() else slice(None)].min())

    @property
    def horizon(self) -> float:
        """The end of the restricted mean: the model's, or else the `shared_follow_up`."""
        return self.posterior.model.horizon or self.shared_follow_up

    @property
    def times(self) -> Floats:
        """Those of the tables: the model's, or else the quarters of the `shared_follow_up`."""
        if times := self.posterior.model.times:
            return np.unique(np.array(times, float))
        return np.asarray(self.shared_follow_up * np.array([0.25, 0.5, 0.75, 1.0]))

    def thinned(self, most: int) -> "CurveDraws":
        """To about `most` draws, with the same population and the same points for its covariates."""
        return CurveDraws(self.posterior.thinned(most), self.population, self._rules)

    def picked(self, chain: Ints, draw: Ints) -> "CurveDraws":
        """Likewise, for these draws of these chains."""
        posterior = replace(self.posterior, values=self.posterior.values[chain, draw][None])
        return CurveDraws(posterior, self.population, self._rules)

    @cached_property
    def _terms(self) -> Floats:
        return self.posterior.terms

    @cached_property
    def _baselines(self) -> Floats:
        """(draw, study of the population)"""
        levels = self.posterior.arm_predictors(self.population.arms).reshape(len(self._terms), -1)
        return self.population.own_baselines(self._terms, levels)

    def _in_study(self, place: int, treatment: int, times: Floats, *, density: bool = False) -> _Logs:
        """For the patients who take their baseline hazard from the population's study at that `place`."""
        population = self.population
        study = self.population.studies[place]
        shape = self.shapes.of(study, treatment, self.posterior.design.terms)
        rows = np.vstack([population.levels[treatment], shape, population.slopes[treatment]])
        used = np.flatnonzero(rows.any(axis=0))
        eta = self._terms[:, used] @ rows[:, used].T
        eta[:, 0] += self._baselines[:, place]
        return _logs(self.shapes, study, _points(self._rules[place][treatment]), eta, times, density)

    def _each_treatment(self, draws: Callable[[int], Floats], *shape: int) -> Floats:
        """(draw, treatment, *shape), and NaN for a treatment without a curve."""
        found = np.full((self.posterior.count, len(self.has_curve), *shape), np.nan)
        shown = np.flatnonzero(self.has_curve).tolist()
        _ = self._rules, self._baselines  # made here, as Python 3.11 has one lock for all instances of each
        for treatment, own in zip(shown, on_threads(draws, shown, self.posterior.threads), strict=True):
            found[:, treatment] = own
        return found

    def _averaged(self, draws: Callable[[int], Floats]) -> Floats:
        """Over the places of the population's studies."""
        return np.asarray(sum(share * draws(place) for place, share in enumerate(self.population.shares)))

    @cached_property
    def _rules(self) -> Rules:
        """With as many points as it takes to agree with the whole cohort in a few draws."""
        population, posterior = self.population, self.posterior
        if self._given_rules is not None:
            return self._given_rules
        if posterior.design.adjustment is None or not self.has_curve.any():
            return [[None] * len(self.has_curve)] * len(population.studies)
        end = self.follow_up.max()
        last = max(self.horizon, self.times.max())
        times = end * np.arange(1, _CHECKED_TIMES + 1) / _CHECKED_TIMES
        if last > end:  # in the tail, the few patients at least risk are all that is left
            times = np.append(times, np.geomspace(end, last, _CHECKED_TIMES + 1)[1:])

        def figures(rules: Rules, draws: int) -> Floats:
            survival = CurveDraws(posterior.thinned(draws), population, rules).survival(times)[:, self.has_curve]
            return np.hstack([survival, survival - survival[:, :1]])

        exact = figures(population.exact_rules(), _CHECKED_DRAWS)
        for refinement in range(thresholds.MOST_REFINEMENTS + 1):
            rules = population.rules(posterior.terms, refinement)
            errors = np.sqrt(((figures(rules, _CHECKED_DRAWS) - exact) ** 2).mean(axis=0))
            if (errors <= thresholds.INTEGRATION_ERROR * figures(rules, _SPREAD_DRAWS).std(axis=0) + 1e-6).all():
                break
        return rules

    def survival_of(self, treatment: int, times: Floats) -> Floats:
        """(draw, time), of a treatment that has a curve."""
        survival = np.ones((self.posterior.count, len(times)))
        later = times > 0
        if later.any():
            mean = self._averaged(lambda place: np.exp(self._in_study(place, treatment, times[later]).survival))
            survival[:, later] = np.minimum(mean, 1.0)
        return survival

    def survival(self, times: Floats) -> Floats:
        """(draw, treatment, time). NaN for a treatment without a curve."""
        return self._each_treatment(lambda treatment: self.survival_of(treatment, times), len(times))

    def at(self, times: Floats) -> CurveValues:
        """Likewise at times above 0, with the density."""

        def both(treatment: int) -> Floats:
            mean = self._averaged(lambda place: np.exp(self._in_study(place, treatment, times, density=True)))
            return mean.swapaxes(0, 1)

        values = self._each_treatment(both, 2, len(times))
        return CurveValues(survival=values[:, :, 1], density=values[:, :, 0])

    def log_hazards(self, times: Floats) -> Floats:
        """(draw, treatment, time), at times above 0. One treatment's minus another's is their log hazard ratio.

        It is the mean over the population's studies of the log hazard in each. The hazard of the mixed curve would
        drift as the high-risk studies empty, and make proportional hazards look otherwise. NaN where nobody is left.
        """
        least = _LEAST_LOG_SURVIVAL if self.posterior.design.adjustment is None else _LEAST_LOG_MEAN_SURVIVAL

        def in_study(place: int, treatment: int) -> Floats:
            logs = self._in_study(place, treatment, times, density=True)
            return np.where(logs.survival > least, logs.density - logs.survival, np.nan)

        return self._each_treatment(lambda t: self._averaged(lambda place: in_study(place, t)), len(times))

    @property
    def has_constant_ratios(self) -> bool:
        """Whether the curves' hazard ratios are just the relative effects."""
        curves = self.shapes.curves
        is_proportional = curves.model.hazards == "proportional" and not curves.family.is_accelerated
        return is_proportional and self.posterior.design.adjustment is None

    def log_hazard_ratios(self, first: Ints, second: Ints, times: Floats) -> Floats:
        """(draw, pair, time): of each of `first` against its partner in `second`, at times above 0."""
        if self.has_constant_ratios or not len(times):
            logs = np.repeat((self._terms @ self.population.levels.T)[:, :, None], len(times), axis=2)
        else:
            logs = self.log_hazards(times)
        return np.asarray(logs[:, first] - logs[:, second])

    def restricted_mean(self, horizon: float, start: float = 0.0) -> Floats:
        """(draw, treatment): the area under each curve, from `start` to `horizon`."""
        rules = [area_rule(self.shapes.curves, study, start, horizon) for study in self.population.studies]

        def in_study(place: int, treatment: int) -> Floats:
            times, weights = rules[place]
            return np.asarray(np.exp(self._in_study(place, treatment, times).survival) @ weights)

        return self._each_treatment(lambda t: self._averaged(lambda place: in_study(place, t)))

    @cached_property
    def median(self) -> Floats:
        """(draw, treatment): when each curve reaches a half, or infinity if it never does."""
        few = self.thinned(_SCOUTING_DRAWS)
        scale = float(self.follow_up.max())
        return self._each_treatment(
            lambda t: median_times(partial(few.survival_of, t), partial(self.survival_of, t), scale)
        )

    def of_arm(self, arm: int, times: Floats) -> CurveValues:
        """(draw, time): as fitted to that arm's own patients, with its study's own effect."""
        design = self.posterior.design
        eta = self.posterior.predictors[:, :, arm].reshape(self.posterior.count, -1)
        rule = None
        if design.adjustment is not None:
            covariates = design.adjustment.arm_covariates[arm]
            rule = Rule.of(covariates, np.ones(len(covariates)), eta[:, -covariates.shape[1] :].mean(axis=0))
        logs = _logs(self.shapes, int(design.network.study[arm]), _points(rule), eta, times, density=True)
        return CurveValues(np.exp(logs.survival), np.exp(logs.density))
