"""The points over which the peers average an aggregate arm: Sobol points through a Gaussian copula."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import optimize, stats
from scipy.special import expit, logit, ndtr, ndtri

POINTS = 64
MANY_POINTS = 1024


def copula_scores(patients: pd.DataFrame, margins: Mapping[str, str], count: int) -> np.ndarray:
    """(point, covariate), correlated as in Phillippo et al. (2020): by the studies' pooled Spearman correlations."""
    names = list(margins)
    studies = [own[names] for _, own in patients.groupby("study")]
    off_diagonal = 1 - np.eye(len(names))
    fisher = [np.arctanh(own.corr("spearman").to_numpy() * off_diagonal) for own in studies]
    spearman = np.tanh(np.average(fisher, axis=0, weights=[len(own) - 3 for own in studies]))
    binary = np.array([margins[name] == "bernoulli" for name in names], int)
    by_binaries = [
        2 * np.sin(np.pi * spearman / 6),
        np.sqrt(2) * np.sin(np.pi * spearman / np.sqrt(12)),
        np.sin(np.pi * spearman / 2),
    ]
    correlation = np.choose(binary[:, None] + binary, by_binaries) + np.eye(len(names))
    uniform = stats.qmc.Sobol(len(names), scramble=False).fast_forward(1).random(count)
    return ndtri(uniform) @ np.linalg.cholesky(correlation).T


def _logit_normal(mean: float, sd: float, scores: np.ndarray) -> np.ndarray:
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)

    def errors(parameters: np.ndarray) -> list[float]:
        values = expit(parameters[0] + parameters[1] * nodes)
        first, second = np.average([values, values**2], axis=1, weights=weights)
        return [first - mean, second - mean**2 - sd**2]

    location, scale = optimize.fsolve(errors, [logit(mean), 1.0])
    return expit(location + scale * scores)


def _margin(shape: str, name: str, arm: pd.Series, scores: np.ndarray) -> np.ndarray:
    if shape == "bernoulli":
        return (ndtr(scores) > 1 - arm[name]).astype(float)
    mean, sd = arm[f"{name}_mean"], arm[f"{name}_sd"]
    if shape == "gamma":
        return stats.gamma.ppf(ndtr(scores), (mean / sd) ** 2, scale=sd**2 / mean)
    if shape == "logit_normal":
        return _logit_normal(mean, sd, scores)
    return mean + sd * scores


def arm_points(arm: pd.Series, margins: Mapping[str, str], scores: np.ndarray) -> np.ndarray:
    """(point, covariate), with the margins that the arm's summaries give."""
    return np.column_stack([_margin(shape, name, arm, scores[:, k]) for k, (name, shape) in enumerate(margins.items())])
