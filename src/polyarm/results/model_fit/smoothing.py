"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024), of many cases at once.

Tests hold it to arviz-stats, which takes a second to import and smooths one case at a time.
"""

import math

import numpy as np

from polyarm.arrays import Floats
from polyarm.errors import ModelError
from polyarm.jobs.threads import stretches

_FEWEST_DRAWS = 30
_PRIOR_K, _PRIOR_DRAWS = 0.5, 10  # the fitted shape is shrunk to this, as if by so many draws
_NUMBERS_AT_ONCE = 200_000


def log_sum_exp(logs: Floats, axis: int) -> Floats:
    """SciPy's takes five times as long, to be exact where one term is all of the sum."""
    top = np.nan_to_num(logs.max(axis=axis, keepdims=True), posinf=0.0, neginf=0.0)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis))


def _pareto_fit(excesses: Floats) -> tuple[Floats, Floats]:
    """The shape and scale, as columns, of each increasing row's generalised Pareto (Zhang and Stephens 2009).

    Minus their ratio is averaged over a grid, weighted by its profile likelihood.
    """
    count = excesses.shape[1]
    points = 30 + math.isqrt(count)
    quartile = excesses[:, [int(count / 4 + 0.5) - 1]]
    grid = 1 / excesses[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-grid[:, :, None] * excesses[:, None, :]).mean(axis=2)
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    ratio = (grid * np.exp(profile - log_sum_exp(profile, 1)[:, None])).sum(axis=1, keepdims=True)
    shape = np.log1p(-ratio * excesses).mean(axis=1, keepdims=True)
    return (count * shape + _PRIOR_DRAWS * _PRIOR_K) / (count + _PRIOR_DRAWS), -shape / ratio


@np.errstate(all="ignore")
def _smooth(logs: Floats) -> Floats:
    """Replace each row's highest values by the quantiles of their Pareto fit, and give its shape.

    The highest must be zero. A tail that ties leave without a fit is left alone, and its shape is infinite.
    """
    count = int(min(logs.shape[1] / 5, 3 * math.sqrt(logs.shape[1])))
    rows = np.arange(len(logs))[:, None]
    highest = np.argpartition(logs, -count - 1, axis=1)[:, -count - 1 :]
    highest = highest[rows, np.argsort(logs[rows, highest], axis=1)]
    ratios = np.exp(logs[rows, highest])
    cutoff = ratios[:, :1]
    tail = highest[:, 1:]
    shape, scale = _pareto_fit(ratios[:, 1:] - cutoff)
    quantiles = cutoff + scale * np.expm1(-shape * np.log1p(-(np.arange(count) + 0.5) / count)) / shape
    is_fitted = np.isfinite(shape)
    logs[rows, tail] = np.where(is_fitted, np.minimum(np.log(quantiles), 0.0), logs[rows, tail])
    return np.where(is_fitted, shape, np.inf)[:, 0]


def smoothed_weights(log_ratios: Floats) -> tuple[Floats, Floats]:
    """Normalised Pareto-smoothed log importance weights for each row of (case, draw), and each row's Pareto k."""
    if log_ratios.shape[1] < _FEWEST_DRAWS:
        raise ModelError(f"Importance sampling needs at least {_FEWEST_DRAWS} draws in all. Ask for more --draws.")
    varying = np.ptp(log_ratios, axis=1) > 1e-9  # equal ratios have no tail to fit
    logs = np.where(varying[:, None], log_ratios - log_ratios.max(axis=1, keepdims=True), 0.0)
    pareto_k = np.zeros(len(logs))
    for some in stretches(len(logs), logs.shape[1], _NUMBERS_AT_ONCE):
        pareto_k[some] = _smooth(logs[some])
    return logs - log_sum_exp(logs, 1)[:, None], np.where(varying, pareto_k, 0.0)
