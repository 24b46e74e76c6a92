"""Draws of survival curves, averaged over a population. They come from the kernel that was fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polyarm import thresholds
from polyarm.arrays import Bools, Floats
from polyarm.engine.rows.survival.kernel import Survival, SurvivalArm, Times
from polyarm.errors import ModelError
from polyarm.model.patients.quadrature import MOST_REFINEMENTS, Rule
from polyarm.model.survival.shapes import Shapes
from polyarm.results.absolute.survival import SurvivalPopulation
from polyarm.results.posterior import Posterior

_CHECKED_DRAWS, _CHECKED_TIMES, _SPREAD_DRAWS = 8, 8, 400


class CurveValues(NamedTuple):
    """Each ends (..., time). The hazard is the density over the survival."""

    survival: Floats
    density: Floats


def _values(shapes: Shapes, study: int, points: Floats | None, eta: Floats, times: Floats, density: bool) -> Floats:
    """(survival or density, draw, time), at times above 0. The density is left at 0 unless it is wanted."""
    curves = shapes.curves
    arm = SurvivalArm(curves.timings[study], Times.plain(times if density else times[:0]), Times.plain(times), points)
    log_density, log_survival = Survival(curves.family.curve, curves.shape_count, [arm]).each_time(0, eta)
    return np.array([np.minimum(np.exp(log_survival), 1.0), np.exp(log_density) if density else 0 * log_survival])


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

    @property
    def shapes(self) -> Shapes:
        shapes = self.posterior.design.shapes
        assert shapes is not None
        return shapes

    @cached_property
    def population(self) -> SurvivalPopulation:
        population = SurvivalPopulation.of(self.posterior.design, self.posterior.model)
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

    def _mixture(
        self, posterior: Posterior, rules: Sequence[Sequence[Rule | None]], times: Floats, density: bool
    ) -> Floats:
        population, terms = self.population, posterior.terms
        levels = posterior.arm_predictors(population.arms).reshape(len(terms), -1)
        baselines = population.own_baselines(terms, levels)
        total = np.zeros((2, len(terms), len(self.has_curve), len(times)))
        for k, (study, share) in enumerate(zip(population.studies, population.shares, strict=True)):
            for t in np.flatnonzero(self.has_curve).tolist():
                rows = np.vstack(
                    [population.levels[t], self.shapes.of(study, t, posterior.design.terms), population.slopes[t]]
                )
                eta = terms @ rows.T
                eta[:, 0] += baselines[:, k]
                total[:, :, t] += share * _values(self.shapes, study, _points(rules[k][t]), eta, times, density)
        total[:, :, ~self.has_curve] = np.nan
        return total

    @cached_property
    def _rules(self) -> Sequence[Sequence[Rule | None]]:
        """With as many points as it takes to agree with the whole cohort in a few draws."""
        population, posterior = self.population, self.posterior
        if posterior.design.adjustment is None:
            return [[None] * len(self.has_curve)] * len(population.studies)
        times = self.follow_up.max() * np.arange(1, _CHECKED_TIMES + 1) / _CHECKED_TIMES

        def figures(rules: Sequence[Sequence[Rule]], draws: int) -> Floats:
            survival = self._mixture(posterior.thinned(draws), rules, times, False)[0][:, self.has_curve]
            return np.hstack([survival, survival - survival[:, :1]])

        exact = figures(population.exact_rules(), _CHECKED_DRAWS)
        for refinement in range(MOST_REFINEMENTS + 1):
            rules = population.rules(posterior.terms, refinement)
            errors = np.sqrt(((figures(rules, _CHECKED_DRAWS) - exact) ** 2).mean(axis=0))
            if (errors <= thresholds.INTEGRATION_ERROR * figures(rules, _SPREAD_DRAWS).std(axis=0) + 1e-6).all():
                break
        return rules

    def survival(self, times: Floats) -> Floats:
        """(draw, treatment, time), at times above 0. NaN for a treatment without a curve."""
        return np.asarray(self._mixture(self.posterior, self._rules, times, False)[0])

    def at(self, times: Floats) -> CurveValues:
        """Likewise, with the density."""
        return CurveValues(*self._mixture(self.posterior, self._rules, times, True))

    def of_arm(self, arm: int, times: Floats) -> CurveValues:
        """(draw, time): as fitted to that arm's own patients, with its study's own effect."""
        design = self.posterior.design
        eta = self.posterior.predictors[:, :, arm].reshape(self.posterior.count, -1)
        rule = None
        if design.adjustment is not None:
            covariates = design.adjustment.arm_covariates[arm]
            rule = Rule.of(covariates, np.ones(len(covariates)), eta[:, -covariates.shape[1] :].mean(axis=0))
        return CurveValues(*_values(self.shapes, int(design.network.study[arm]), _points(rule), eta, times, True))
