"""Predictive densities for leave-one-out, with each study's own parameters integrated out.

A point is an arm, or a whole study of contrasts. Given what studies share, its predictive density is

    p(point | the study's other arms, shared) = p(study | shared) / p(other arms | shared),

each an integral over the study's baselines and deviations. Their draws will not do in its place: a point largely sets
its own deviation, so it would seem to predict itself, and random effects would beat common ones for nothing.

Each integral is taken by importance sampling, from a Student t about the mode of its quadratic expansion.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from polyarm.arrays import Bools, Floats, Ints
from polyarm.engine.coordinates.expansion import expand, step_towards, times
from polyarm.engine.kernels import priors
from polyarm.engine.kernels.likelihoods import evaluate, traits_of
from polyarm.engine.kernels.pooling import pooling_excess
from polyarm.engine.problem import Problem, Studies
from polyarm.engine.rows.kernel import RowKernel
from polyarm.results.model_fit.quadratics import Expanded, deviation_factors, expanded_at, mean_point
from polyarm.results.posterior import Posterior

_SAMPLES = 8  # of a study's own parameters, for each draw of the shared ones
_NEWTON_STEPS, _SETTLED, _SCALE_STEPS = 40, 0.02, 3
_NUMBERS_AT_ONCE = 200_000


def _rows(group: Studies, observations: Ints) -> Ints:
    width = group.start.shape[2]
    return np.asarray(observations[:, None] * width + np.arange(width)).ravel()


def _some_observations(group: Studies, kept: Ints) -> Studies:
    rows = _rows(group, kept)
    arrays = {name: getattr(group, name) for name in ("offset", "x", "z", "b", "predictors", "g")}
    by_row = {name: array[:, rows] for name, array in arrays.items() if array is not None}
    return replace(group, data=group.data[:, kept], start=group.start[:, kept], **by_row)


def _log_student(squares: Floats, size: int, df: float) -> Floats:
    """The standard multivariate t density, at points with these squared lengths."""
    constant = gammaln((df + size) / 2) - gammaln(df / 2) - size * np.log(df * np.pi) / 2
    return np.asarray(constant - (df + size) * np.log1p(squares / df) / 2)


@dataclass(frozen=True, eq=False)
class Integral:
    """(draw, study): the logs of estimates of an integral and of its inverse."""

    log: Floats
    log_of_inverse: Floats

    @classmethod
    def of(cls, log_weights: Floats) -> "Integral":
        """From importance weights on the last axis.

        The inverse of their mean is biased, which would add up over many points. Its expansion in their variance and
        skewness is taken off; the last term only while it is small enough to be trusted.
        """
        count, top = log_weights.shape[-1], log_weights.max(axis=-1)
        weights = np.exp(log_weights - top[..., None])
        mean = weights.mean(axis=-1)
        gaps = weights / mean[..., None] - 1
        second = (gaps * gaps).mean(axis=-1) / (count - 1)
        third = (gaps * gaps * gaps).mean(axis=-1) / ((count - 1) * (count - 2))
        log = top + np.log(mean)
        return cls(log, -log - np.log1p(second + np.clip(2 * third, -second / 2, second / 2)))


@dataclass(frozen=True, eq=False)
class _Given:
    """A group of studies given draws of what they share. A study's own parameters are unit deviations and baselines."""

    problem: Problem
    group: Studies
    coefficients: Floats  # (draw, study, column)
    factors: Floats  # (draw, study, deviation, deviation): from unit deviations to deviations
    exchangeable: tuple[Floats, Floats] | None  # (draw, study or 1, 1): the baselines' means and SD, if they are so

    def _linear_part(self) -> tuple[Floats, Floats]:
        """The predictors (draw, study, predictor) where a study's own parameters are zero, and their design."""
        group, shape = self.group, self.coefficients.shape[:2]
        known = group.offset + times(group.x, self.coefficients)
        b = np.tile(group.b, (shape[0], 1, 1, 1))
        if group.g is not None:
            slope = times(group.g, self.coefficients)
            known -= slope * self.problem.baseline_centre
            b[..., 0] += slope
        return known, np.concatenate([group.z @ self.factors, b], axis=3)

    def _proposal(self, near: Expanded, known: Floats, design: Floats) -> tuple[Floats, Floats]:
        """The mode (draw, study, parameter) of the expansion times the priors, and a root of its covariance."""
        count, df = self.factors.shape[2], self.problem.student_df
        transposed = design.swapaxes(2, 3)
        curvature: Floats = transposed @ near.weights @ design
        pull = times(transposed, near.linear - times(near.weights, known - near.group.offset))
        prior_precision, prior_pull = near.prior
        if self.exchangeable is not None:
            mean, sd = self.exchangeable
            prior_precision, prior_pull = sd**-2, mean / sd**2
        pull[:, :, count:] += prior_pull
        precision = np.ones(pull.shape)
        precision[:, :, count:] = prior_precision + 1e-12 * np.einsum("dspp->dsp", curvature)[:, :, count:]
        for _ in range(_SCALE_STEPS if df else 1):  # Student t deviations are normal ones with a scale, found by EM
            covariance = np.asarray(np.linalg.inv(curvature + precision[..., None] * np.eye(pull.shape[2])), float)
            mode = times(covariance, pull)
            if df:
                squares = (mode**2 + np.einsum("dspp->dsp", covariance))[:, :, :count].sum(axis=2, keepdims=True)
                precision[:, :, :count] = (df + count) / (df + squares)
        return mode, np.linalg.cholesky(covariance)

    def _log_prior(self, units: Floats, baselines: Floats, eta: Floats) -> Floats:
        """(draw, study, sample). The baselines' priors need no constant, which would cancel."""
        count, df, squares = units.shape[2], self.problem.student_df, (units**2).sum(axis=2)
        total = _log_student(squares, count, df) if df else -(squares + count * np.log(2 * np.pi)) / 2
        if self.exchangeable is not None:
            mean, sd = self.exchangeable
            return np.asarray(total - ((baselines[:, :, 0] - mean) / sd) ** 2 / 2 - np.log(sd))
        if self.group.pooling is not None:
            total += pooling_excess(self.group, eta.transpose(0, 3, 1, 2), baselines[:, :, 0].swapaxes(1, 2)).swapaxes(
                1, 2
            )
        for k, prior in enumerate(self.group.baseline_priors):
            own = baselines[:, :, k]
            density = priors.evaluate(prior, own.ravel()).reshape(own.shape)
            total += np.where((own > prior.lower) & (own < prior.upper), density, -np.inf)
        if traits_of(self.group.kernel).is_capped:
            total[(eta >= 0).any(axis=2)] = -np.inf
        return total

    def integral(self, kept: Ints, near: Expanded, random: np.random.Generator) -> Integral:
        """Of the likelihood of the `kept` observations, which `near` expands, over the studies' own parameters."""
        group, count = self.group, self.factors.shape[2]
        known, design = self._linear_part()
        rows = _rows(group, kept)
        mode, root = self._proposal(near, known[:, :, rows], design[:, :, rows])
        size, df = mode.shape[2], 3.0 + mode.shape[2]
        steps = random.standard_normal((*mode.shape, _SAMPLES))
        steps /= np.sqrt(random.chisquare(df, (*mode.shape[:2], 1, _SAMPLES)) / df)
        volume = np.log(np.einsum("dspp->dsp", root)).sum(axis=2, keepdims=True)
        own = mode[..., None] + root @ steps
        units, baselines = np.split(own, [count], axis=2)
        eta = known[..., None] + design @ own

        arranged = eta.reshape(len(eta), *group.start.shape, _SAMPLES)[:, :, kept].transpose(0, 4, 1, 2, 3)
        likelihood = evaluate(group.kernel, group.data[:, kept], arranged)[0].sum(axis=3).swapaxes(1, 2)
        logs = likelihood + self._log_prior(units, baselines, eta) - _log_student((steps**2).sum(axis=2), size, df)
        return Integral.of(np.where(np.isnan(logs), -np.inf, logs + volume))


def _expansion(posterior: Posterior, group: Studies, arms: Ints, kept: Ints) -> tuple[Expanded, Bools]:
    """Of the `kept` observations, about their mode given the mean of what is shared; and which studies have one."""
    problem, start = posterior.design.problem, mean_point(posterior.means, group)
    group, point = _some_observations(group, kept), replace(start, eta=start.eta[:, kept])
    taus = posterior.means.taus
    for _ in range(_NEWTON_STEPS):
        part, last = expand(group, point, problem.baseline_centre, correlated=problem.has_factor(group)), point
        part = replace(part, is_lkj=problem.lkj is not None)
        point, move = step_towards(group, point, *part.mode(point.coefficients, taus), point.coefficients)
        if move < _SETTLED:
            break
    return expanded_at(problem, group, arms[:, kept], point), np.abs(point.eta - last.eta).max(axis=(1, 2)) < 0.5


def _given(posterior: Posterior, group: Studies) -> _Given:
    problem, coefficients = posterior.design.problem, posterior.coefficients.reshape(posterior.count, -1)
    if problem.lkj is None:
        factors = np.sqrt(group.variances(posterior.taus.reshape(posterior.count, -1)))[..., None] * np.eye(
            group.z.shape[2]
        )
    else:
        factors = deviation_factors(posterior)[:, None]
    exchangeable = None
    if group.baseline_design is not None:
        means = coefficients[:, problem.mean_columns] @ group.baseline_design.T
        exchangeable = means[:, :, None], posterior.baseline_sd.reshape(-1, 1, 1)
    return _Given(problem, group, coefficients[:, group.columns], factors, exchangeable)


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def _predictive(posterior: Posterior, group: Studies, arms: Ints, random: np.random.Generator) -> Floats:
    """(2, study, point, draw): the logs of unbiased estimates of the predictive density, and of its inverse."""
    given, everything = _given(posterior, group), np.arange(group.data.shape[1])
    whole = given.integral(everything, _expansion(posterior, group, arms, everything)[0], random)
    logs = np.repeat(np.array([whole.log.T, whole.log_of_inverse.T])[:, :, None], len(everything), axis=2)
    for left_out in everything if len(everything) > 1 else ():
        others = np.delete(everything, left_out)
        near, settled = _expansion(posterior, group, arms, others)
        rest = given.integral(others, near, random)
        logs[:, :, left_out] += np.where(settled[:, None], [rest.log_of_inverse.T, rest.log.T], np.nan)
    return logs


def predictive_densities(posterior: Posterior) -> Iterator[tuple[Studies, Ints, Floats, Floats]]:
    """Some studies at a time, the first arm of each point, and the logs (point, draw) of its density and its inverse.

    They lack the constant that the engine leaves out of a likelihood, and are NaN where an integral cannot be taken.
    """
    design = posterior.design
    random = np.random.default_rng([posterior.seed, 1005])
    for group, arms in zip(design.problem.studies, design.group_arms, strict=True):
        if isinstance(group.kernel, RowKernel) and group.kernel.is_of_patients:
            continue
        numbers = posterior.count * _SAMPLES * group.offset.shape[1]
        step = max(_NUMBERS_AT_ONCE // numbers, 1)
        for first in range(0, len(arms), step):
            some = group.some(slice(first, first + step))
            points = arms[first : first + step, : some.data.shape[1]]
            densities, inverses = _predictive(posterior, some, points, random).reshape(2, points.size, -1)
            yield some, points.ravel(), densities, inverses
