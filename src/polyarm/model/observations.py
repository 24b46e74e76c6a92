"""A network's cells and their zero correction, and its contrasts as the engine's observations."""

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.network import Network
from polyarm.likelihoods.registry import likelihood_of


def cells(network: Network) -> Floats:
    """(arm, cell): the counts that can be zero. NaN where there is none."""
    return likelihood_of(network).cells(network)


def has_zero_cell(network: Network) -> Bools:
    """For each study."""
    return np.bincount(network.study, (cells(network) == 0).any(axis=1)) > 0


def correct_zeros(network: Network, correction: float) -> Network:
    """Add `correction` to every cell of every arm of each study that has a zero cell."""
    added = np.where(has_zero_cell(network)[network.study], correction, 0.0)
    return likelihood_of(network).with_added(network, added) if added.any() else network


def observe_contrasts(network: Network, arms: Ints) -> tuple[Floats, Floats]:
    """The data and starting predictors of contrast studies, given as (study, arm). Each study is one observation."""
    differences, variance = network.diff[arms[:, 1:]], network.variance[arms]
    covariance = variance[:, :1, None] + variance[:, 1:, None] * np.eye(arms.shape[1] - 1)
    root = np.linalg.inv(np.linalg.cholesky(covariance))
    return np.hstack([differences, root.reshape(len(arms), -1)])[:, None, :], differences[:, None, :]
