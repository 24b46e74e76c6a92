"""Quadratic expansions of a problem's likelihood and priors, for one group of studies or of coefficients."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine import likelihoods, priors
from polyarm.engine.coordinates import StudyCoordinates
from polyarm.engine.families import Density, Family, Inverse
from polyarm.engine.problem import Likelihood, Studies

_NUDGE = 1e-5
_LONGEST_MOVE = 2.0  # of a predictor in one Newton step


def times(matrices: Floats, vectors: Floats) -> Floats:
    product: Floats = (matrices @ vectors[..., None])[..., 0]
    return product


@lru_cache(maxsize=256)
def normal_stand_in(prior: Density) -> tuple[float, float]:
    """The mean and precision of a normal that resembles the prior, its bounds apart."""
    if prior.inverse != Inverse.IDENTITY:
        grid = np.linspace(max(prior.lower, -60.0), min(prior.upper, 60.0), 4002)[1:-1]
        log_density = np.nan_to_num(priors.evaluate(prior, grid), nan=-np.inf)
        weights = np.exp(log_density - log_density.max())
        mean = np.average(grid, weights=weights)
        return float(mean), 1 / float(np.average((grid - mean) ** 2, weights=weights) + (grid[1] - grid[0]) ** 2)
    if prior.family == Family.FLAT:
        return 0.0, 0.0
    if prior.family == Family.GAMMA:
        return prior.shape * prior.scale, 1 / (prior.shape * prior.scale**2)
    if prior.family in (Family.LOG_NORMAL, Family.LOG_STUDENT):
        return math.exp(prior.location), (math.exp(prior.location) * math.sinh(prior.scale)) ** -2
    return prior.location, prior.scale**-2


def expand_prior(prior: Density, x: Floats) -> tuple[Floats, Floats]:
    """Precision p and linear term h, such that the log prior is about h x - p x^2 / 2 near x."""
    mean, stand_in = normal_stand_in(prior)
    precision = np.full(x.shape, stand_in)
    if prior.family == Family.STUDENT and prior.inverse == Inverse.IDENTITY:
        precision = (prior.shape + 1) / (prior.shape * prior.scale**2 + (x - mean) ** 2)
    if prior.inverse == Inverse.EXP:
        # Far below a vague prior's bulk its log density rises with slope 1, and the stand-in would pull much harder.
        slope = (priors.evaluate(prior, x + _NUDGE) - priors.evaluate(prior, x - _NUDGE)) / (2 * _NUDGE)
        precision = np.where(mean - x > 1, np.clip(slope / np.maximum(mean - x, 1), 0.0, stand_in), precision)
    linear = precision * mean
    for bound in filter(math.isfinite, (prior.lower, prior.upper)):  # a log barrier keeps the mode inside
        precision, linear = precision + (x - bound) ** -2, linear + (2 * x - bound) / (x - bound) ** 2
    return precision, linear


def inside(prior: Density, old: Floats, new: Floats) -> Floats:
    """Move from `old` to `new`, but at most three quarters of the way to a bound."""
    return np.clip(new, (old + 3 * prior.lower) / 4, (old + 3 * prior.upper) / 4) if prior.bounded else new


def first_guess(prior: Density, count: int) -> Floats:
    mean, precision = normal_stand_in(prior)
    margin = min(0.5, precision**-0.5 if precision else math.inf, (prior.upper - prior.lower) / 2)
    return np.full(count, min(max(mean, prior.lower + margin), prior.upper - margin))


@dataclass(frozen=True, eq=False)
class Point:
    """Where a group is expanded. The predictors need not be ones that the model can produce."""

    eta: Floats  # (study, observation, width)
    baselines: Floats
    coefficients: Floats  # (study, column)

    @classmethod
    def first(cls, group: Studies) -> "Point":
        guesses = [first_guess(prior, len(group.x)) for prior in group.baseline_priors]
        baselines = np.stack(guesses, axis=1) if guesses else np.zeros((len(group.x), 0))
        if group.g is not None:
            baselines[:, 0] = inside(group.baseline_priors[0], baselines[:, 0], group.start[:, :, 0].mean(axis=1))
        return cls(group.start, baselines, np.zeros(group.columns.shape))


def _slope_and_weights(group: Studies, eta: Floats) -> tuple[Floats, Floats]:
    """The likelihood's gradient, and its curvature (study, observation, width, width) by differences of that."""
    data, width = group.data, eta.shape[2]
    if group.likelihood == Likelihood.BINOMIAL_LOG:  # half a non-event keeps the mode off the boundary
        data = np.maximum(data, [0.0, 0.5])
    nudge = -_NUDGE * np.maximum(np.abs(eta), 1e-2 if group.likelihood == Likelihood.BINOMIAL_LOG else 1.0)
    shifted = eta + np.eye(width + 1, width, -1)[:, None, None, :] * nudge
    slopes = likelihoods.evaluate(group.likelihood, data, shifted)[1]
    weights = np.moveaxis(slopes[0] - slopes[1:], 0, -1) / nudge[:, :, None, :]
    if group.likelihood == Likelihood.NORMAL_SD:  # not concave, so take the expected curvature
        weights *= np.diag([1.0, 0.0])
        weights[:, :, 1, 1] = 2 * data[:, :, 1]
    return slopes[0], (weights + weights.swapaxes(2, 3)) / 2 if width > 1 else np.maximum(weights, 0.0)


def linear_design(group: Studies, point: Point, baseline_centre: float) -> tuple[Floats, Floats, Floats]:
    """Offset, X and B, with the product of a slope and the baseline replaced by its tangent at the point."""
    if group.g is None:
        return group.offset, group.x, group.b
    slope, baseline, b = times(group.g, point.coefficients), point.baselines[:, :1], group.b.copy()
    b[:, :, 0] += slope
    return group.offset - slope * baseline, group.x + group.g * (baseline - baseline_centre)[:, :, None], b


@dataclass(frozen=True, eq=False)
class Expansion:
    """A group's log likelihood with its baselines integrated out: at u = 0, linear'beta - beta' quadratic beta / 2."""

    quadratic: Floats
    linear: Floats
    rotated: StudyCoordinates
    rotation: Floats
    offset: Floats
    design: Floats  # [X Z B], not rotated

    def given_tau(self, variances: Floats) -> tuple[Floats, Floats, Floats]:
        """For each tau^2: the quadratic, linear and constant terms with the deviations integrated out too."""
        study = self.rotated
        spread = 1 + variances[:, None, None] * study.precision
        keep = variances[:, None, None] / spread
        squares = study.pull_slope[:, :, :, None] * study.pull_slope[:, :, None, :]
        return (
            self.quadratic - np.einsum("gsj,sjab->gsab", keep, squares),
            self.linear + np.einsum("gsj,sja->gsa", keep * study.pull, study.pull_slope),
            (keep * study.pull**2 - np.log(spread)).sum(axis=(1, 2)) / 2,
        )

    def mode(self, coefficients: Floats, variance: float) -> tuple[Floats, Floats]:
        """The predictors and baselines that are most probable given the coefficients and tau^2."""
        study = self.rotated
        keep = variance / (1 + variance * study.precision)
        deviations = keep * (study.pull + times(study.pull_slope, coefficients))
        baselines = study.baseline + times(study.baseline_slope, np.hstack([coefficients, deviations]))
        local = np.hstack([coefficients, times(self.rotation, deviations), baselines])
        return self.offset + times(self.design, local), baselines

    def unrotated(self) -> StudyCoordinates:
        study, rotation, back = self.rotated, self.rotation, self.rotation.swapaxes(1, 2)
        columns = study.pull_slope.shape[2]
        return replace(
            study,
            z=study.z @ back,
            precision=(rotation * study.precision[:, None, :]) @ back,
            pull=times(rotation, study.pull),
            pull_slope=rotation @ study.pull_slope,
            baseline_slope=np.dstack(
                [study.baseline_slope[:, :, :columns], study.baseline_slope[:, :, columns:] @ back]
            ),
        )


def expand(group: Studies, point: Point, baseline_centre: float) -> Expansion:
    offset, x, b = linear_design(group, point, baseline_centre)
    design = np.concatenate([x, group.z, b], axis=2)
    count, rows, size = design.shape
    columns, first = x.shape[2], size - b.shape[2]
    slope, weights = _slope_and_weights(group, point.eta)
    transposed = design.swapaxes(1, 2)
    quadratic = transposed @ (weights @ design.reshape(*point.eta.shape, size)).reshape(design.shape)
    linear = times(transposed, (slope + times(weights, point.eta - offset.reshape(slope.shape))).reshape(count, rows))
    for i, prior in enumerate(group.baseline_priors):
        precision, term = expand_prior(prior, point.baselines[:, i])
        quadratic[:, first + i, first + i] += precision + 1e-12 * quadratic[:, first + i, first + i]
        linear[:, first + i] += term

    covariance = np.linalg.inv(quadratic[:, first:, first:])
    baseline, baseline_slope = times(covariance, linear[:, first:]), -covariance @ quadratic[:, first:, :first]
    linear = linear[:, :first] - times(quadratic[:, :first, first:], baseline)
    quadratic = quadratic[:, :first, :first] + quadratic[:, :first, first:] @ baseline_slope

    precision, rotation = np.linalg.eigh(quadratic[:, columns:, columns:])
    back = rotation.swapaxes(1, 2)
    baseline_slope[:, :, columns:] = baseline_slope[:, :, columns:] @ rotation
    rotated = StudyCoordinates(
        z=group.z @ rotation,
        precision=np.maximum(precision, 0.0),
        pull=times(back, linear[:, columns:]),
        pull_slope=-back @ quadratic[:, columns:, :columns],
        baseline=baseline,
        baseline_slope=baseline_slope,
        baseline_root=np.linalg.cholesky(covariance),
    )
    return Expansion(quadratic[:, :columns, :columns], linear[:, :columns], rotated, rotation, offset, design)


def step_towards(
    group: Studies, point: Point, eta: Floats, baselines: Floats, coefficients: Floats
) -> tuple[Point, float]:
    """A damped Newton step, and the largest move that it makes in a predictor on which the curvature depends."""
    move = eta.reshape(point.eta.shape) - point.eta
    if group.likelihood == Likelihood.BINOMIAL_LOG:
        move = np.minimum(move, -0.75 * point.eta)
    if group.likelihood in (Likelihood.ORDERED_LOGIT, Likelihood.ORDERED_PROBIT):  # cut-points must stay in order
        closing = -np.diff(move, axis=2) / np.diff(point.eta, axis=2)
        move = move / np.maximum(closing.max(axis=2, initial=0.0, keepdims=True) / 0.75, 1.0)
    length = np.abs(move[:, :, 1:] if group.likelihood == Likelihood.NORMAL_SD else move).max(axis=2, keepdims=True)
    if group.likelihood == Likelihood.NORMAL:
        length = np.zeros_like(length)
    baselines = baselines.copy()
    for i, prior in enumerate(group.baseline_priors):
        baselines[:, i] = inside(prior, point.baselines[:, i], baselines[:, i])
    eta = point.eta + move / np.maximum(length / _LONGEST_MOVE, 1.0)
    return Point(eta, baselines, coefficients), float(length.max())
