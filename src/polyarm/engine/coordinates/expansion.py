"""Quadratic expansions of a problem's likelihood and priors, for one group of studies or of coefficients."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.families import Density, Family, Inverse
from polyarm.engine.kernels import likelihoods, priors
from polyarm.engine.maps.constants import StudyCoordinates
from polyarm.engine.problem import Studies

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
    traits, width = likelihoods.traits_of(group.kernel), eta.shape[2]
    data = traits.softened(group.data)
    nudge = -_NUDGE * np.maximum(np.abs(eta), 1e-2 if traits.is_capped else 1.0)
    shifted = eta + np.eye(width + 1, width, -1)[:, None, None, :] * nudge
    slopes = likelihoods.evaluate(group.kernel, data, shifted)[1]
    weights = traits.curvature(data, eta, np.moveaxis(slopes[0] - slopes[1:], 0, -1) / nudge[:, :, None, :])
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
    study: StudyCoordinates
    offset: Floats
    design: Floats  # [X Z B]
    group: Studies
    is_lkj: bool = False
    lead: Floats | None = None  # (study, deviation): how far each moves with an exchangeable baseline

    def _prior_covariance(self, taus: Floats, baseline_sds: Floats) -> Floats:
        """(row of taus, study, deviation, deviation). Under LKJ the correlations are taken as zero."""
        count, size = self.study.pull.shape
        first, loadings = int(self.lead is not None), self.group.loadings
        covariance = np.zeros((len(taus), count, size, size))
        if loadings is None:
            own = np.arange(first, size)
            covariance[:, :, own, own] = taus[:, None, :] ** 2 if self.is_lkj else self.group.variances(taus)
        else:
            covariance[:, :, first:, first:] = np.tensordot(taus**2, loadings[:, :, None] * loadings[:, None], (1, 3))
        if self.lead is not None:
            covariance += baseline_sds[:, None, None, None] ** 2 * self.lead[:, :, None] * self.lead[:, None, :]
        return covariance

    def deviation_covariance(self, taus: Floats, baseline_sds: Floats) -> tuple[Floats, Floats]:
        """For each row of taus: (I + CP)^-1 C for each study's prior covariance C, and the sum of log det(I + CP)."""
        precision = self.study.precision
        identity = np.eye(precision.shape[1])
        if precision.ndim == 2:
            variance = self.group.variances(taus)
            spread = 1 + variance * precision
            return (variance / spread)[..., None] * identity, np.log(spread).sum(axis=(1, 2))
        covariance = self._prior_covariance(taus, baseline_sds)
        spread = identity + covariance @ precision
        return np.asarray(np.linalg.solve(spread, covariance)), np.linalg.slogdet(spread)[1].sum(axis=1)

    def given_taus(self, taus: Floats, baseline_sds: Floats) -> tuple[Floats, Floats, Floats]:
        """For each row of taus: the quadratic, linear and constant terms with the deviations integrated out too."""
        covariance, log_determinant = self.deviation_covariance(taus, baseline_sds)
        transposed, mean = self.study.pull_slope.swapaxes(1, 2), times(covariance, self.study.pull)
        return (
            self.quadratic - transposed @ covariance @ self.study.pull_slope,
            self.linear + times(transposed, mean),
            ((mean * self.study.pull).sum(axis=(1, 2)) - log_determinant) / 2,
        )

    def mode(self, coefficients: Floats, taus: Floats, baseline_sd: float = 0.0) -> tuple[Floats, Floats]:
        """The predictors and baselines that are most probable given the coefficients and SDs."""
        study, covariance = self.study, self.deviation_covariance(taus[None], np.array([baseline_sd]))[0][0]
        known = np.hstack([coefficients, times(covariance, study.pull + times(study.pull_slope, coefficients))])
        baselines = study.baseline + times(study.baseline_slope, known)
        return self.offset + times(self.design, np.hstack([known, baselines])), baselines


def expand(group: Studies, point: Point, baseline_centre: float, *, correlated: bool = False) -> Expansion:
    """Unless the deviations are `correlated`, they are rotated so that their precision is diagonal."""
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

    precision, rotation = quadratic[:, columns:, columns:], np.eye(first - columns)
    if not correlated:
        values, rotation = np.linalg.eigh(precision)
        precision = np.maximum(values, 0.0)
    back = rotation.swapaxes(-1, -2)
    baseline_slope[:, :, columns:] = baseline_slope[:, :, columns:] @ rotation
    design[:, :, columns:first] = group.z @ rotation
    study = StudyCoordinates(
        z=design[:, :, columns:first],
        precision=precision,
        pull=times(back, linear[:, columns:]),
        pull_slope=-back @ quadratic[:, columns:, :columns],
        baseline=baseline,
        baseline_slope=baseline_slope,
        baseline_root=np.linalg.cholesky(covariance),
    )
    return Expansion(quadratic[:, :columns, :columns], linear[:, :columns], study, offset, design, group)


def step_towards(
    group: Studies, point: Point, eta: Floats, baselines: Floats, coefficients: Floats
) -> tuple[Point, float]:
    """A damped Newton step, and the largest move that it makes in a predictor on which the curvature depends."""
    traits = likelihoods.traits_of(group.kernel)
    move = traits.allowed_move(point.eta, eta.reshape(point.eta.shape) - point.eta)
    length = np.abs(move[:, :, traits.curved]).max(axis=2, keepdims=True, initial=0.0)
    baselines = baselines.copy()
    for i, prior in enumerate(group.baseline_priors):
        baselines[:, i] = inside(prior, point.baselines[:, i], baselines[:, i])
    eta = point.eta + move / np.maximum(length / _LONGEST_MOVE, 1.0)
    return Point(eta, baselines, coefficients), float(length.max())
