"""Importance ratios that take one study out of the posterior of the parameters that studies share.

The ratio should be 1 / p(y | shared), with the study's baseline and deviations integrated out; the likelihood at their
draws will not do under random effects. With q the quadratic expansion of the study's likelihood, and m its integral
over the baseline and deviations, q / (likelihood * m) has exactly that conditional mean (Gelfand and Dey 1994, JRSS B
56:501-14). So the expansion decides only how much the ratios vary.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import gammaincinv, logsumexp

from polyarm.arrays import Floats
from polyarm.engine.kernels.likelihoods import evaluate
from polyarm.engine.kernels.pooling import pooling_excess
from polyarm.engine.problem import Studies
from polyarm.results.model_fit.quadratics import deviation_factors, expansions
from polyarm.results.posterior import Posterior

_MIXTURE_POINTS = 40


def variance_mixture(df: float | None) -> tuple[Floats, Floats]:
    """Student t deviations as a mixture of normal ones: multiples of tau^2, and their log weights."""
    if not df:
        return np.ones(1), np.zeros(1)
    least, most = (gammaincinv(df / 2, level) / (df / 2) for level in (1e-6, 1 - 1e-6))
    precisions = np.geomspace(least, most, _MIXTURE_POINTS)
    logs = df / 2 * (np.log(precisions) - precisions)
    return 1 / precisions, logs - logsumexp(logs)


def _quadratic_form(values: Floats, weights: Floats, linear: Floats) -> Floats:
    return np.asarray(values @ linear - np.einsum("da,da->d", values @ weights, values) / 2)


def _correlated(pull: Floats, precision: Floats, factors: Floats) -> Floats:
    """What integrating out the deviations adds to log m, where their covariance has these Cholesky factors."""
    spread = np.eye(len(precision)) + factors.swapaxes(1, 2) @ precision @ factors
    pull = np.einsum("dj,djk->dk", pull, factors)
    solved = np.linalg.solve(spread, pull[:, :, None])[:, :, 0]
    return np.asarray(((pull * solved).sum(axis=1) - np.linalg.slogdet(spread)[1]) / 2)


def _independent(pull: Floats, precision: Floats, variance: Floats, df: float | None) -> Floats:
    """Likewise where they share one variance."""
    (multiples, log_weights), (values, vectors) = variance_mixture(df), np.linalg.eigh(precision)
    variances = (multiples[:, None] * variance)[:, :, None]
    spread = 1 + variances * np.maximum(values, 0.0)
    given = (variances * (pull @ vectors) ** 2 / spread - np.log(spread)).sum(axis=2) / 2
    return np.asarray(np.logaddexp.reduce(given + log_weights[:, None], axis=0))


def _of_deviations(posterior: Posterior, study: Studies, pull: Floats, precision: Floats, lkj: Floats | None) -> Floats:
    """What integrating out one study's deviations adds to log m."""
    if lkj is not None:
        return _correlated(pull, precision, lkj)
    variances = study.variances(posterior.taus.reshape(len(pull), -1))[:, 0]
    df = posterior.design.problem.student_df
    if variances.shape[1] == 1:
        return _independent(pull, precision, variances[:, 0], df)
    factors = np.sqrt(variances)[:, :, None] * np.eye(len(precision))
    given = [
        _correlated(pull, precision, factors * np.sqrt(multiple)) + log
        for multiple, log in zip(*variance_mixture(df), strict=True)
    ]
    return np.asarray(np.logaddexp.reduce(given, axis=0))


def log_ratios(posterior: Posterior) -> Iterator[tuple[int, Floats]]:
    """Each study, with a log ratio for each draw. Not valid under a regression on baseline risk."""
    design, problem, count = posterior.design, posterior.design.problem, posterior.count
    coefficients, predictors = (part.reshape(count, -1) for part in (posterior.coefficients, posterior.flat_predictors))
    lkj = None if problem.lkj is None else deviation_factors(posterior)
    for part in expansions(posterior):
        group, (weights, linear) = part.group, part.without_baselines()
        for k, index in enumerate(design.network.study[part.arms[:, 0]].tolist()):
            study = group.some(slice(k, k + 1))
            eta = predictors[:, group.predictors[k]]
            exact = evaluate(group.kernel, group.data[k], eta.reshape(count, *group.start.shape[1:]))[0].sum(axis=1)
            mean, z = coefficients[:, group.columns[k]] @ group.x[k].T, group.z[k]
            if study.pooling is not None:  # m has the plain prior, so the rest counts with the likelihood
                baseline = (eta - group.offset[k] - mean) @ study.pooling.shares[0]
                exact += pooling_excess(study, eta[:, None], baseline)[:, 0]
            pull, precision = (linear[k] - mean @ weights[k]) @ z, z.T @ weights[k] @ z
            integral = _quadratic_form(mean, weights[k], linear[k]) + _of_deviations(
                posterior, study, pull, precision, lkj
            )
            yield index, _quadratic_form(eta - group.offset[k], part.weights[k], part.linear[k]) - exact - integral
