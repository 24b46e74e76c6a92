"""Draws from a problem's prior, in the same form as draws from its posterior."""

import numpy as np
from scipy import special

from polyarm.arrays import Floats
from polyarm.engine.families import Density, Family
from polyarm.engine.links import LINKS
from polyarm.engine.problem import Problem, Studies

_LINKS = {link.code: link for link in LINKS.values()}


def _standard(prior: Density, x: Floats, *, invert: bool) -> Floats:
    """The distribution function at location 0 and scale 1, or its inverse."""
    if prior.family in (Family.NORMAL, Family.LOG_NORMAL):
        return np.asarray((special.ndtri if invert else special.ndtr)(x))
    if prior.family == Family.GAMMA:
        return np.asarray((special.gammaincinv if invert else special.gammainc)(prior.shape, x))
    return np.asarray((special.stdtrit if invert else special.stdtr)(prior.shape, x))


def quantile(prior: Density, levels: Floats) -> Floats:
    """Of the parameter itself; NaN if the prior is improper."""
    link = _LINKS[prior.inverse]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ends = link.inverse(np.array([prior.lower, prior.upper]))
        if prior.family == Family.SYMMETRIC_BETA:
            return np.asarray(2 * special.betaincinv(prior.shape, prior.shape, levels) - 1)
        if prior.family == Family.FLAT:
            return link.of(ends[0] + levels * (np.ptp(ends) if np.isfinite(ends).all() else np.nan))
        logged = prior.family in (Family.LOG_NORMAL, Family.LOG_STUDENT)
        low, high = _standard(prior, ((np.log(ends) if logged else ends) - prior.location) / prior.scale, invert=False)
        values = prior.location + prior.scale * _standard(prior, low + levels * (high - low), invert=True)
        return link.of(np.exp(values) if logged else values)


def correlation_factor(partials: Floats, size: int) -> Floats:
    """(..., size, size): the Cholesky factor of the correlations that have these partial correlations."""
    partial = np.zeros((*partials.shape[:-1], size, size))
    partial[(..., *np.tril_indices(size, -1))] = partials
    lengths = np.cumprod(np.sqrt(1 - partial**2), axis=-1) / np.sqrt(1 - partial**2)
    factor: Floats = (partial + np.eye(size)) * lengths
    return factor


def draw_deviations(problem: Problem, group: Studies, hypers: Floats, random: np.random.Generator) -> Floats:
    """(draw, study, deviation), as in new studies, given `hypers` (draw, hyperparameter)."""
    places = problem.places
    taus = hypers[:, places.among_hyperparameters(places.taus)]
    unit = random.standard_normal((len(hypers), *group.z.shape[::2]))
    if problem.student_df:
        unit /= np.sqrt(random.chisquare(problem.student_df, (*unit.shape[:2], 1)) / problem.student_df)
    if problem.lkj is None:
        return np.asarray(unit * np.sqrt(group.variances(taus)))
    factor = correlation_factor(hypers[:, places.among_hyperparameters(places.partial_correlations)], len(problem.taus))
    return np.asarray(unit @ (taus[:, :, None] * factor).swapaxes(1, 2))


def _predictors(problem: Problem, group: Studies, beta: Floats, hypers: Floats, random: np.random.Generator) -> Floats:
    """(study, predictor, draw). The log link's bound on the baselines is not applied, nor is their `pooling`."""
    own, count = beta.T[group.columns], len(beta)
    eta: Floats = group.offset[:, :, None] + group.x @ own
    eta += group.z @ draw_deviations(problem, group, hypers, random).transpose(1, 2, 0)
    for i, prior in enumerate(group.baseline_priors):
        baseline = quantile(prior, random.random((len(own), 1, count)))
        if group.baseline_design is not None:
            means = group.baseline_design @ beta[:, problem.mean_columns].T
            baseline = means[:, None] + hypers[:, problem.baseline_sd_index] * random.standard_normal(baseline.shape)
        eta += group.b[:, :, i : i + 1] * baseline
        if i == 0 and group.g is not None:
            eta += (group.g @ own) * (baseline - problem.baseline_centre)
    return eta


def _mirrored(random: np.random.Generator, count: int, columns: int) -> Floats:
    """Uniform rows, each followed by its mirror image, so that a symmetric effect's median is exactly its centre."""
    levels = random.random((-(-count // 2), columns))
    return np.stack([levels, 1 - levels], axis=1).reshape(-1, columns)[:count]


def draw_prior(problem: Problem, random: np.random.Generator, count: int, *, predictors: bool = True) -> Floats:
    """(draw, value), like one chain of `Draws.values`. What an improper prior touches is NaN."""
    hypers = np.reshape([quantile(prior, random.random(count)) for prior in problem.hyperpriors], (-1, count)).T
    sds = hypers[:, problem.places.among_hyperparameters(problem.places.coefficient_sds)]
    beta = np.hstack(
        [
            quantile(group.prior, _mirrored(random, count, group.count))
            * (1.0 if group.sampled_sd is None else sds[:, [group.sampled_sd]])
            for group in problem.coefficients
        ]
    )
    eta = np.zeros((problem.predictor_count, count))
    for group in problem.studies if predictors else ():
        kept = group.predictors >= 0
        with np.errstate(invalid="ignore"):
            eta[group.predictors[kept]] = _predictors(problem, group, beta, hypers, random)[kept]
    return np.hstack([beta, hypers, eta.T])
