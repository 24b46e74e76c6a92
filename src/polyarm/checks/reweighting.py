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
from polyarm.checks.expansions import Expanded, deviation_factors, expansions
from polyarm.engine.likelihoods import evaluate
from polyarm.results.posterior import Posterior

_MIXTURE_POINTS = 40


def variance_mixture(df: float | None) -> tuple[Floats, Floats]:
    """Student t deviations as a mixture of normal ones: multiples of tau^2, and their log weights."""
    if not df:
        return np.ones(1), np.zeros(1)
    precisions = np.geomspace(*gammaincinv(df / 2, np.array([1e-6, 1 - 1e-6])) / (df / 2), _MIXTURE_POINTS)
    logs = df / 2 * (np.log(precisions) - precisions)
    return 1 / precisions, logs - logsumexp(logs)


def _log_integral(posterior: Posterior, part: Expanded, study: int, factors: Floats | None) -> Floats:
    """log m for each draw, up to a constant."""
    expansion, problem, count = part.in_coefficients, posterior.design.problem, posterior.values[:, :, 0].size
    beta = posterior.coefficients[:, :, part.group.columns[study]].reshape(count, -1)
    value = beta @ expansion.linear[study] - np.einsum("da,da->d", beta @ expansion.quadratic[study], beta) / 2
    rotated = expansion.rotated
    pull, precision = rotated.pull[study] + beta @ rotated.pull_slope[study].T, rotated.precision[study]
    if factors is not None:
        turned = expansion.rotation[study].T @ factors
        spread = np.eye(len(precision)) + turned.swapaxes(1, 2) @ (precision[:, None] * turned)
        pull = np.einsum("dj,djk->dk", pull, turned)
        solved = np.linalg.solve(spread, pull[:, :, None])[:, :, 0]
        return np.asarray(value + ((pull * solved).sum(axis=1) - np.linalg.slogdet(spread)[1]) / 2)
    multiples, log_weights = variance_mixture(problem.student_df)
    variance = (multiples[:, None] * (posterior.taus**2 @ part.group.tau_shares[study]).ravel())[:, :, None]
    spread = 1 + variance * precision
    given = (variance * pull**2 / spread - np.log(spread)).sum(axis=2) / 2
    return np.asarray(value + np.logaddexp.reduce(given + log_weights[:, None], axis=0))


def log_ratios(posterior: Posterior) -> Iterator[tuple[int, Floats]]:
    """Each study, with a log ratio for each draw. Not valid under a regression on baseline risk."""
    design, count = posterior.design, posterior.values[:, :, 0].size
    predictors = posterior.values.reshape(count, -1)[:, -design.problem.predictor_count :]
    factors = None if design.problem.lkj is None else deviation_factors(posterior)
    for part in expansions(posterior):
        group, quadratic = part.group, part.likelihood
        for k, study in enumerate(design.network.study[part.arms[:, 0]].tolist()):
            eta = predictors[:, group.predictors[k]]
            exact = evaluate(group.likelihood, group.data[k], eta.reshape(count, *group.start.shape[1:]))[0].sum(axis=1)
            eta = eta - group.offset[k]
            expanded = eta @ quadratic.linear[k] - np.einsum("da,da->d", eta @ quadratic.quadratic[k], eta) / 2
            yield study, expanded - exact - _log_integral(posterior, part, k, factors)
