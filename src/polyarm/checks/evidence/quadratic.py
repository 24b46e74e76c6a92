"""The posterior of the coefficients as normal: each study's likelihood as a quadratic, and each prior as a normal."""

from typing import NamedTuple

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.coordinates.expansion import normal_stand_in, times
from polyarm.results.fitted import Fitted
from polyarm.results.model_fit.quadratics import Expanded, deviation_factors

FLAT = 1e-6  # what is left of a prior's precision when it stands for a flat one


class Integrated(NamedTuple):
    """Each study's log likelihood of e = X beta is linear'e - e' weights e / 2, and their constants sum to `log`."""

    weights: Floats  # (study, predictor, predictor)
    linear: Floats
    log: float


def deviation_covariance(fit: Fitted, part: Expanded) -> Floats:
    """Of a study's deviations, at the posterior mean."""
    if fit.design.problem.lkj is None:
        return np.asarray(part.group.variances(fit.posterior.means.taus)[:, :, None] * np.eye(part.group.z.shape[2]))
    factors = deviation_factors(fit.posterior)
    return np.asarray((factors @ factors.swapaxes(1, 2)).mean(axis=0))


def integrated(part: Expanded, covariance: Floats, share: float) -> Integrated:
    """Over deviations with that `covariance`, and over the baselines at `share` of their prior's precision."""
    z, (weights, linear) = part.group.z, part.without_baselines(share)
    cross, pull = weights @ z, times(z.swapaxes(1, 2), linear)
    spread = np.eye(z.shape[2]) + covariance @ z.swapaxes(1, 2) @ cross
    posterior = np.asarray(np.linalg.solve(spread, np.broadcast_to(covariance, spread.shape)), float)
    deviations = times(posterior, pull)
    log = ((pull * deviations).sum() - np.linalg.slogdet(spread)[1].sum()) / 2
    return Integrated(weights - cross @ posterior @ cross.swapaxes(1, 2), linear - times(cross, deviations), float(log))


def coefficient_priors(fit: Fitted, share: float = 1.0) -> tuple[Floats, Floats]:
    """Each one's mean, and `share` of its precision. A sampled SD is part of the model, and stays at its mean."""
    means, precisions = [], []
    for group in fit.design.problem.coefficients:
        mean, stated = normal_stand_in(group.prior)
        is_sampled = group.sampled_sd is not None
        means += [mean] * group.count
        precisions += [
            fit.posterior.means.coefficient_sds[group.sampled_sd] ** -2 if is_sampled else stated * share
        ] * group.count
    return np.array(means), np.array(precisions)


def inverse(information: Floats) -> Floats:
    """Of a matrix whose terms are in very different units, and that may be singular."""
    units = np.maximum(np.diag(information), 1e-300) ** -0.5
    return np.asarray(
        units[:, None] * np.linalg.pinv(units[:, None] * information * units, 1e-14, hermitian=True) * units
    )
