"""Weighted least squares of a value in each arm on its study and its treatment."""

from dataclasses import dataclass

import numpy as np

from polyarm.arrays import Floats
from polyarm.data.network import Network


@dataclass(frozen=True, eq=False)
class AdditiveFit:
    """For each arm: its treatment's term, the whole fitted value, and the arm's own weight in that."""

    treatment_term: Floats
    fitted: Floats
    leverage: Floats


def study_means(network: Network, values: Floats, weights: Floats) -> Floats:
    """For each arm, the weighted mean over its study; zero if that has no weight."""
    totals = np.bincount(network.study, weights)
    sums = np.bincount(network.study, np.where(weights > 0, values, 0.0) * weights)
    return np.asarray(sums / np.where(totals > 0, totals, 1.0))[network.study]


def fit_additive(network: Network, values: Floats, weights: Floats) -> AdditiveFit:
    """An arm with no weight takes no part, whatever its value."""
    study, treatment, count = network.study, network.treatment, len(network.treatments)
    totals = np.bincount(study, weights)
    totals[totals == 0] = 1.0
    held = np.zeros((len(totals), count))
    np.add.at(held, (study, treatment), weights)
    shares = held / totals[:, None]
    covariance = np.linalg.pinv(np.diag(held.sum(axis=0)) - held.T @ shares, 1e-12, hermitian=True)
    within = np.where(weights > 0, values - study_means(network, values, weights), 0.0)
    term: Floats = (covariance @ np.bincount(treatment, weights * within, count).astype(float))[treatment]
    cross = shares @ covariance
    distance = covariance[treatment, treatment] - 2 * cross[study, treatment] + (cross * shares).sum(axis=1)[study]
    fitted = term + study_means(network, values - term, weights)
    return AdditiveFit(term, fitted, weights * (1 / totals[study] + distance))
