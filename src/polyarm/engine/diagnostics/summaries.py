"""Summaries of draws, with rank-normalised R-hat, effective sample sizes and Monte Carlo errors.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021), and tests hold them to ArviZ.
Autocorrelations are computed only as far as they are needed, which for good chains is a few lags.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from polyarm.arrays import Floats
from polyarm.engine.diagnostics.mixing import mean_ess, rank_diagnostics

_NUMBERS_AT_ONCE = 100_000  # keeps the work in the processor's cache


class Summary(NamedTuple):
    """One entry for each quantity. `lower` and `upper` bound the central 95%; `mcse` is that of the mean."""

    mean: Floats
    sd: Floats
    lower: Floats
    median: Floats
    upper: Floats
    mcse: Floats
    ess_bulk: Floats
    ess_tail: Floats
    rhat: Floats


def _split(draws: Any) -> Floats:
    """(chain, draw, quantity) -> (quantity, half chain, draw)"""
    chains, half, by_quantity = len(draws), draws.shape[1] // 2, draws.transpose(2, 0, 1)
    split = np.empty((draws.shape[2], 2 * chains, half))
    split[:, :chains], split[:, chains:] = by_quantity[:, :, :half], by_quantity[:, :, -half:]
    return split


def _sd_and_error(split: Floats) -> tuple[Floats, Floats]:
    """Overwrites `split`."""
    sd, ess = split.reshape(len(split), -1).std(axis=1, ddof=1), np.empty(len(split))
    mean_ess(split, ess)
    return sd, sd / np.sqrt(ess)


@lru_cache(maxsize=4)
def _score_table(count: int) -> Floats:
    """The normal score of each rank and half rank."""
    table: Floats = ndtri((np.arange(2, 2 * count + 1) / 2 - 0.375) / (count + 0.25))
    return table


def sorted_quantiles(ordered: Floats, levels: tuple[float, ...]) -> Floats:
    """(level, row), of rows that are already in order."""
    place = np.array(levels) * (ordered.shape[1] - 1)
    below = place.astype(int)
    quantiles: Floats = (ordered[:, below] + (place - below) * (ordered[:, below + 1] - ordered[:, below])).T
    return quantiles


@np.errstate(over="ignore", invalid="ignore")
def _summarise_some(draws: Floats) -> Floats:
    split = _split(draws)
    flat = split.reshape(len(split), -1)
    order, ordered, count = np.argsort(flat, axis=1), np.sort(flat, axis=1), flat.shape[1]
    marks, diagnostics = sorted_quantiles(ordered, (0.05, 0.5, 0.95)).copy(order="C"), np.empty((3, len(flat)))
    work = np.empty(split.shape[1:]), np.empty(count), np.empty(count, np.intp)
    rank_diagnostics(flat, order, ordered, marks, _score_table(count), work, diagnostics)
    mean, (sd, error) = flat.mean(axis=1), _sd_and_error(split)
    diagnostics[:, np.isnan(mean)] = np.nan
    return np.vstack([mean, sd, sorted_quantiles(ordered, (0.025, 0.5, 0.975)), error, diagnostics])


def _in_stretches(draws: Floats) -> list[Floats]:
    flat = draws.reshape(*draws.shape[:2], int(np.prod(draws.shape[2:])))
    stretch = max(_NUMBERS_AT_ONCE // (draws.shape[0] * draws.shape[1]), 1)
    return [flat[:, :, first : first + stretch] for first in range(0, flat.shape[2], stretch)]


def summarise(draws: Floats, threads: int = 1) -> Summary:
    """Of draws shaped (chain, draw, ...). Further axes are flattened."""
    with ThreadPoolExecutor(threads) as pool:
        parts = (pool.map if threads > 1 else map)(_summarise_some, _in_stretches(draws))
        return Summary(*np.hstack([np.empty((len(Summary._fields), 0)), *parts]))


def mcse(draws: Any) -> Floats:
    """The Monte Carlo error of the mean alone, of numbers or of true and false, shaped (chain, draw, ...)."""
    errors = [_sd_and_error(_split(some))[1] for some in _in_stretches(draws)]
    return np.concatenate([np.empty(0), *errors]).reshape(draws.shape[2:])
