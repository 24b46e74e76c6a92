"""Each study's log likelihood as a quadratic about a point, for LOO and the checks that need no refit."""

from dataclasses import dataclass, replace

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.engine.coordinates.expansion import Point, expand, expand_prior, inside, linear_design, times
from polyarm.engine.problem import Problem, Studies
from polyarm.results.posterior import Means, Posterior


@dataclass(frozen=True, eq=False)
class Expanded:
    """A group of studies, each with a log likelihood near linear'e - e' weights e / 2, where e = eta - offset.

    `group` is linear: a slope on baseline risk is replaced by its tangent. `prior` expands the baselines' likewise.
    """

    group: Studies
    arms: Ints  # (study, arm)
    weights: Floats  # (study, predictor, predictor)
    linear: Floats
    prior: tuple[Floats, Floats]  # (study, baseline): precisions and linear terms

    def some(self, studies: slice) -> "Expanded":
        precision, term = self.prior
        prior = precision[studies], term[studies]
        return Expanded(
            self.group.some(studies), self.arms[studies], self.weights[studies], self.linear[studies], prior
        )

    def without_baselines(self, share: float = 1.0) -> tuple[Floats, Floats]:
        """The weights and linear term with the baselines integrated out, at `share` of their prior's precision."""
        b = self.group.b
        (precision, term) = self.prior
        cross = self.weights @ b
        total = b.swapaxes(1, 2) @ cross + share * precision[:, None, :] * np.eye(b.shape[2])
        gain = cross @ np.linalg.pinv(total, hermitian=True)
        pull = times(b.swapaxes(1, 2), self.linear) + share * term
        return self.weights - gain @ cross.swapaxes(1, 2), self.linear - times(gain, pull)


def _quadratic(group: Studies, point: Point) -> tuple[Floats, Floats]:
    """The engine's expansion, given a coefficient for each predictor and nothing else; less any negative curvature."""
    (count, size) = group.offset.shape
    none = group.z[:, :, :0]
    freed = replace(group, x=np.broadcast_to(np.eye(size), (count, size, size)), z=none, b=none, baseline_priors=())
    expansion = expand(freed, point, 0.0)
    values, vectors = np.linalg.eigh(expansion.quadratic)
    excess = (vectors * np.minimum(values, 0.0)[:, None, :]) @ vectors.swapaxes(1, 2)
    centre = point.eta.reshape(count, size) - group.offset
    return expansion.quadratic - excess, expansion.linear - times(excess, centre)


def mean_point(means: Means, group: Studies) -> Point:
    """A group's predictors, baselines and coefficients, from the `means` of the draws."""
    eta = means.predictors[group.predictors]
    coefficients = means.coefficients[group.columns]
    baselines = times(np.asarray(np.linalg.pinv(group.b)), eta - group.offset - times(group.x, coefficients))
    for k, prior in enumerate(group.baseline_priors):
        baselines[:, k] = inside(prior, Point.first(group).baselines[:, k], baselines[:, k])
    return Point(eta.reshape(group.start.shape), baselines, coefficients)


def expanded_at(problem: Problem, group: Studies, arms: Ints, point: Point) -> Expanded:
    precision, term = np.zeros((2, *point.baselines.shape))
    for k, prior in enumerate(group.baseline_priors):
        precision[:, k], term[:, k] = expand_prior(prior, point.baselines[:, k])
    offset, x, b = linear_design(group, point, problem.baseline_centre)
    linear = replace(group, offset=offset, x=x, b=b, g=None)
    return Expanded(linear, arms, *_quadratic(linear, point), (precision, term))


def expansions(posterior: Posterior) -> list[Expanded]:
    problem = posterior.design.problem
    return [
        expanded_at(problem, group, arms, mean_point(posterior.means, group))
        for group, arms in zip(problem.studies, posterior.design.group_arms, strict=True)
    ]


def deviation_factors(posterior: Posterior) -> Floats:
    """(draw, tau, tau) under LKJ: the Cholesky factor of the covariance of a study's deviations."""
    factors = posterior.taus[..., None] * np.linalg.cholesky(
        posterior.correlations + 1e-12 * np.eye(posterior.taus.shape[2])
    )
    return np.asarray(factors.reshape(-1, *factors.shape[2:]))
