"""Predictive densities for leave-one-out, with each study's own parameters integrated out.

A point is an arm, or a whole study of contrasts. Given what studies share, its predictive density is

    p(point | the study's other arms, shared) = p(study | shared) / p(other arms | shared),

each an integral over the study's baselines and deviations. Their draws will not do in its place: a point largely sets
its own deviation, so it would seem to predict itself, and random effects would beat common ones for nothing.

Each integral is taken by importance sampling, from a Student t about the mode of its quadratic expansion.

The matrices are tiny and many, so arrays end in (study, draw), and every operation runs along the draws.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from polyarm.arrays import Bools, Floats, Ints
from polyarm.engine.coordinates.expansion import expand, step_towards
from polyarm.engine.kernels import priors
from polyarm.engine.kernels.likelihoods import evaluate, traits_of
from polyarm.engine.kernels.pooling import pooling_excess
from polyarm.engine.problem import Problem, Studies
from polyarm.engine.rows.kernel import RowKernel
from polyarm.jobs.threads import on_threads, stretches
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
    return np.asarray(constant - (df + size) / 2 * np.log(1 + squares / df))


def _studies_last(array: Floats) -> Floats:
    """(study, ...) -> (..., study, 1)"""
    return np.moveaxis(array, 0, -1)[..., None]


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.einsum("ij...,j...->i...", matrices, vectors))


def _product(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij...,jk...->ik...", left, right))


def _inverse_root(precision: Floats) -> Floats:
    """The upper triangular R for which R R' is the inverse of `precision`, by Gram and Schmidt's method."""
    root = np.zeros(precision.shape)
    for k in range(len(precision)):
        earlier = root[:k, :k]
        overlap = _times(earlier.swapaxes(0, 1), precision[:k, k])
        root[k, k] = 1 / np.sqrt(precision[k, k] - (overlap * overlap).sum(axis=0))
        root[:k, k] = -root[k, k] * _times(earlier, overlap)
    return root


class _Steps(NamedTuple):
    """Draws of a standard multivariate t."""

    values: Floats  # (parameter, sample, study, draw)
    log_density: Floats

    @classmethod
    def drawn(cls, size: int, shape: tuple[int, ...], random: np.random.Generator) -> "_Steps":
        df = 3.0 + size
        values = random.standard_normal((size, _SAMPLES, *shape))
        values *= np.sqrt(df / random.chisquare(df, values.shape[1:]))
        return cls(values, _log_student((values * values).sum(axis=0), size, df))

    def of_the_last_draw(self) -> "_Steps":
        """Independent of these at each draw. Over all draws, much of the error of a ratio of integrals cancels."""
        return _Steps(np.roll(self.values, 1, axis=-1), np.roll(self.log_density, 1, axis=-1))


class Integral(NamedTuple):
    """(study, draw): the logs of estimates of an integral and of its inverse."""

    log: Floats
    log_of_inverse: Floats

    @classmethod
    def of(cls, log_weights: Floats) -> "Integral":
        """From importance weights on the first axis.

        The inverse of their mean is biased, which would add up over many points. Its expansion in their variance and
        skewness is taken off; the last term only while it is small enough to be trusted.
        """
        count = len(log_weights)
        top = log_weights.max(axis=0)
        weights = np.exp(log_weights - top)
        mean = weights.mean(axis=0)
        gaps = weights / mean - 1
        squares = gaps * gaps
        second = squares.mean(axis=0) / (count - 1)
        third = (squares * gaps).mean(axis=0) / ((count - 1) * (count - 2))
        log = top + np.log(mean)
        return cls(log, -log - np.log1p(second + np.clip(2 * third, -second / 2, second / 2)))


@dataclass(frozen=True, eq=False)
class _Given:
    """A group of studies given draws of what they share. A study's own parameters are unit deviations and baselines."""

    problem: Problem
    group: Studies
    known: Floats  # (predictor, study, draw): the predictors where a study's own parameters are zero
    design: Floats  # (predictor, parameter, study, draw)
    exchangeable: tuple[Floats, Floats] | None  # the baselines' means (study, draw) and SD (draw), if they are so

    @classmethod
    def of(cls, posterior: Posterior, group: Studies) -> "_Given":
        problem = posterior.design.problem
        coefficients = posterior.coefficients.reshape(posterior.count, -1).T
        own = coefficients[group.columns.T]
        known = _studies_last(group.offset) + _times(_studies_last(group.x), own)
        b = np.repeat(_studies_last(group.b), posterior.count, axis=-1)
        if group.g is not None:
            slope = _times(_studies_last(group.g), own)
            known -= slope * problem.baseline_centre
            b[:, 0] += slope
        if problem.lkj is None:
            z = _studies_last(group.z) * np.sqrt(group.variances(posterior.taus.reshape(posterior.count, -1))).T
        else:
            z = np.einsum("spt,dtu->pusd", group.z, deviation_factors(posterior), optimize=True)
        exchangeable = None
        if group.baseline_design is not None:
            exchangeable = group.baseline_design @ coefficients[problem.mean_columns], posterior.baseline_sd.ravel()
        design = np.ascontiguousarray(np.concatenate([z, b], axis=1))
        return cls(problem, group, np.ascontiguousarray(known), design, exchangeable)

    def _proposal(self, near: Expanded, rows: Ints) -> tuple[Floats, Floats]:
        """The mode (parameter, study, draw) of the expansion times the priors, and a root of its covariance."""
        count = self.group.z.shape[2]
        df = self.problem.student_df
        design = self.design[rows]
        weights = _studies_last(near.weights)
        transposed = design.swapaxes(0, 1)
        total = _product(transposed, _product(weights, design))
        distance = self.known[rows] - _studies_last(near.group.offset)
        pull = _times(transposed, _studies_last(near.linear) - _times(weights, distance))
        prior_precision, prior_pull = map(_studies_last, near.prior)
        if self.exchangeable is not None:
            mean, sd = self.exchangeable
            prior_precision = sd**-2
            prior_pull = mean / sd**2
        pull[count:] += prior_pull
        diagonal = np.diag_indices(len(pull))
        curvature = total[diagonal]
        precision = np.ones(pull.shape)
        precision[count:] = prior_precision + 1e-12 * curvature[count:]
        for _ in range(_SCALE_STEPS if df else 1):  # Student t deviations are normal ones with a scale, found by EM
            total[diagonal] = curvature + precision
            root = _inverse_root(total)
            mode = _times(root, _times(root.swapaxes(0, 1), pull))
            if df:
                squares = (mode**2 + (root**2).sum(axis=1))[:count].sum(axis=0)
                precision[:count] = (df + count) / (df + squares)
        return mode, root

    def _log_prior(self, units: Floats, baselines: Floats, eta: Floats) -> Floats:
        """(sample, study, draw), with `eta` as kernels take it. The baselines' constants would cancel."""
        count = len(units)
        df = self.problem.student_df
        squares = np.einsum("u...,u...->...", units, units)
        total = _log_student(squares, count, df) if df else -0.5 * (squares + count * np.log(2 * np.pi))
        if self.exchangeable is not None:
            mean, sd = self.exchangeable
            return np.asarray(total - ((baselines[0] - mean) / sd) ** 2 / 2 - np.log(sd))
        if self.group.pooling is not None:
            total += pooling_excess(self.group, eta, baselines[0].swapaxes(1, 2)).swapaxes(1, 2)
        for prior, own in zip(self.group.baseline_priors, baselines, strict=True):
            total += priors.evaluate(prior, own.ravel()).reshape(own.shape)
            if prior.bounded:
                total[(own <= prior.lower) | (own >= prior.upper)] = -np.inf
        if traits_of(self.group.kernel).is_capped:
            total[eta.max(axis=3).swapaxes(1, 2) >= 0] = -np.inf
        return total

    def integral(self, kept: Ints, near: Expanded, steps: _Steps) -> Integral:
        """Of the likelihood of the `kept` observations, which `near` expands, over the studies' own parameters."""
        group = self.group
        mode, root = self._proposal(near, _rows(group, kept))
        own = _times(root[:, :, None], steps.values)
        own += mode[:, None]
        predictors = _times(self.design[:, :, None], own)
        predictors += self.known[:, None]
        eta = np.stack(list(predictors.swapaxes(2, 3)), axis=-1)  # (sample, draw, study, predictor)

        units, baselines = np.split(own, [group.z.shape[2]])
        logs = self._log_prior(units, baselines, eta)
        arranged = eta.reshape(*eta.shape[:2], *group.start.shape)
        for observation in kept:
            logs += evaluate(group.kernel, group.data[:, observation], arranged[..., observation, :])[0].swapaxes(1, 2)
        logs -= steps.log_density
        logs += np.log(np.einsum("pp...->p...", root)).sum(axis=0)
        logs[np.isnan(logs)] = -np.inf
        return Integral.of(logs)


class _Subset(NamedTuple):
    """Some of each study's observations, expanded about their mode given the mean of what is shared."""

    kept: Ints
    near: Expanded
    settled: Bools  # which studies have such a mode

    @classmethod
    @np.errstate(invalid="ignore", divide="ignore", over="ignore")
    def of(cls, posterior: Posterior, group: Studies, arms: Ints, kept: Ints) -> "_Subset":
        problem = posterior.design.problem
        start = mean_point(posterior.means, group)
        group = _some_observations(group, kept)
        point = replace(start, eta=start.eta[:, kept])
        taus = posterior.means.taus
        for _ in range(_NEWTON_STEPS):
            part = expand(group, point, problem.baseline_centre, correlated=problem.has_factor(group))
            last = point
            part = replace(part, is_lkj=problem.lkj is not None)
            point, move = step_towards(group, point, *part.mode(point.coefficients, taus), point.coefficients)
            if move < _SETTLED:
                break
        settled = np.abs(point.eta - last.eta).max(axis=(1, 2)) < 0.5
        return cls(kept, expanded_at(problem, group, arms[:, kept], point), settled)


class Predictive(NamedTuple):
    """The first arm of each point of a group, and the logs (point, draw) of its density and of its inverse.

    Both are unbiased. They lack the constant that the engine leaves out of a likelihood, and are NaN where an integral
    cannot be taken.
    """

    group: Studies
    arms: Ints
    densities: Floats
    inverses: Floats


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def _predictive(posterior: Posterior, group: Studies, subsets: list[_Subset], studies: slice) -> Floats:
    """(2, study, point, draw). `subsets` are the whole, and then the rest without each point if there are several."""
    everything, *others = subsets
    given = _Given.of(posterior, group.some(studies))
    random = np.random.default_rng([posterior.seed, 1005, int(everything.near.arms[studies][0, 0])])
    steps = _Steps.drawn(given.design.shape[1], given.known.shape[1:], random)
    whole = given.integral(everything.kept, everything.near.some(studies), steps)
    logs = np.repeat(np.array(whole)[:, :, None], len(everything.kept), axis=2)
    steps = steps.of_the_last_draw()
    for left_out, (kept, near, settled) in enumerate(others):
        rest = given.integral(kept, near.some(studies), steps)
        logs[:, :, left_out] += np.where(settled[studies, None], [rest.log_of_inverse, rest.log], np.nan)
    return logs


def predictive_densities(posterior: Posterior) -> Iterator[Predictive]:
    """Of each group of studies but those of patients."""
    design = posterior.design
    for group, arms in zip(design.problem.studies, design.group_arms, strict=True):
        if isinstance(group.kernel, RowKernel) and group.kernel.is_of_patients:
            continue
        everything = np.arange(group.data.shape[1])
        rests = [np.delete(everything, left_out) for left_out in everything if len(everything) > 1]
        subsets = [_Subset.of(posterior, group, arms, kept) for kept in (everything, *rests)]
        parts = stretches(len(arms), posterior.count * _SAMPLES * group.offset.shape[1], _NUMBERS_AT_ONCE)
        logs = on_threads(partial(_predictive, posterior, group, subsets), parts, posterior.threads)
        densities, inverses = np.hstack(logs).reshape(2, -1, posterior.count)
        yield Predictive(group, arms[:, everything].ravel(), densities, inverses)
