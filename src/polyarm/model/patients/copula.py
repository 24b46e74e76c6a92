"""How covariates go together in an aggregate arm: a Gaussian copula, with the correlations that the patients have."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from polyarm.arrays import Floats, Ints

_MOST_PATIENTS = 20_000  # which fix a correlation to within 0.01
_LEAST_VARIANCE = 0.01  # of any combination of the latent normals


def _normal_scores(values: Floats) -> Floats:
    """The mean of a latent standard normal among the patients with each value."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    edges = ndtri(np.minimum(np.cumsum([0, *counts]) / len(values), 1.0))
    densities = np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi)
    return np.asarray((-np.diff(densities) * len(values) / counts)[place])


def _valid(correlations: Floats) -> Floats:
    values, vectors = np.linalg.eigh(correlations)
    covariance = (vectors * np.maximum(values, _LEAST_VARIANCE)) @ vectors.T
    sds = np.sqrt(np.diag(covariance))
    return np.asarray(covariance / np.outer(sds, sds))


def latent_correlations(columns: Sequence[Floats], study: Ints) -> Floats:
    """Within studies.

    To first order, two covariates' scores have a covariance of the correlation times their variances. That is exact if
    one of them is continuous.
    """
    products, variances = np.zeros((2, len(columns), len(columns)))
    stride = -(-len(study) // _MOST_PATIENTS)
    table, study = np.array([column[::stride] for column in columns]), study[::stride]
    for own in np.split(table, np.flatnonzero(np.diff(study)) + 1, axis=1):
        scores = np.array([_normal_scores(column) for column in own])
        squares = (scores**2).mean(axis=1)
        products += scores @ scores.T
        variances += own.shape[1] * np.outer(squares, squares)
    correlations = np.clip(products / np.maximum(variances, 1e-12), -0.99, 0.99)
    np.fill_diagonal(correlations, 1.0)
    return _valid(correlations)


def equal_correlations(count: int, correlation: float) -> Floats:
    return _valid(np.where(np.eye(count, dtype=bool), 1.0, correlation))


@lru_cache(maxsize=8)
def _independent(covariates: int, size: int, seed: int) -> Floats:
    """Sobol points as normals, with exactly no correlation."""
    from scipy.stats import qmc

    normals = ndtri(qmc.Sobol(covariates, seed=np.random.default_rng(seed)).random(size) + 2.0**-31)
    normals -= normals.mean(axis=0)
    return np.asarray(np.linalg.solve(np.linalg.cholesky(normals.T @ normals / size), normals.T))


def latent_ranks(correlations: Floats, size: int, seed: int) -> Ints:
    """(covariate, patient): each patient's place in each margin, so that every margin is exactly an even grid."""
    latent = np.linalg.cholesky(correlations) @ _independent(len(correlations), size, seed)
    ranks = np.empty(latent.shape, np.intp)
    np.put_along_axis(ranks, latent.argsort(axis=1), np.arange(size)[None], axis=1)
    return ranks
