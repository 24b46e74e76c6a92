"""Each study's log likelihood as a quadratic about its posterior mean, for the checks that need no refit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.engine.expansion import Expansion, Point, expand, inside, linear_design, times
from polyarm.engine.families import Density
from polyarm.engine.problem import Studies
from polyarm.results.posterior import Posterior


@dataclass(frozen=True, eq=False)
class Expanded:
    """A group of studies. `group` is linear: a slope on baseline risk is replaced by its tangent."""

    group: Studies
    arms: Ints  # (study, arm)
    point: Point

    @cached_property
    def in_coefficients(self) -> Expansion:
        return expand(self.group, self.point, 0.0)

    def in_predictors(self, baseline_priors: tuple[Density, ...]) -> Expansion:
        """With a coefficient for each predictor, in place of the model's."""
        return expand(replace(self._freed, baseline_priors=baseline_priors), self.point, 0.0)

    @cached_property
    def likelihood(self) -> Expansion:
        """Of the likelihood alone, in the predictors less their offset."""
        none = self.group.z[:, :, :0]
        return expand(replace(self._freed, z=none, b=none, baseline_priors=()), self.point, 0.0)

    @property
    def _freed(self) -> Studies:
        count, size = self.group.offset.shape
        return replace(self.group, x=np.broadcast_to(np.eye(size), (count, size, size)))


def expansions(posterior: Posterior) -> list[Expanded]:
    problem, found = posterior.design.problem, []
    means = posterior.values.mean(axis=(0, 1))
    for group, arms in zip(problem.studies, posterior.design.group_arms, strict=True):
        eta, coefficients = means[len(means) - problem.predictor_count :][group.predictors], means[group.columns]
        baselines = times(np.linalg.pinv(group.b), eta - group.offset - times(group.x, coefficients))
        for k, prior in enumerate(group.baseline_priors):
            baselines[:, k] = inside(prior, Point.first(group).baselines[:, k], baselines[:, k])
        point = Point(eta.reshape(group.start.shape), baselines, coefficients)
        offset, x, b = linear_design(group, point, problem.baseline_centre)
        found.append(Expanded(replace(group, offset=offset, x=x, b=b, g=None), arms, point))
    return found


def deviation_factors(posterior: Posterior) -> Floats:
    """(draw, tau, tau) under LKJ: the Cholesky factor of the covariance of a study's deviations."""
    factors = posterior.taus[..., None] * np.linalg.cholesky(
        posterior.correlations + 1e-12 * np.eye(posterior.taus.shape[2])
    )
    return np.asarray(factors.reshape(-1, *factors.shape[2:]))
