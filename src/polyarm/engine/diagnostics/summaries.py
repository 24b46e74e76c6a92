"""Summaries of draws, with rank-normalised R-hat, effective sample sizes and Monte Carlo errors.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021), and tests hold them to ArviZ.
Autocorrelations are computed only as far as they are needed, which for good chains is a few lags.
"""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from polyarm.arrays import Floats, Ints
from polyarm.engine.diagnostics.binning import INTERVAL, Work, binned_differences
from polyarm.engine.diagnostics.mixing import mean_ess, rank_diagnostics
from polyarm.jobs.blas import one_blas_thread
from polyarm.jobs.threads import on_threads, stretches

_NUMBERS_AT_ONCE = 100_000  # keeps the work in the processor's cache
_MANY_PAIRS = 500  # from which binning repays the loading of its kernels
_PAIRS_AT_ONCE = 250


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


def _in_order(rows: Floats) -> tuple[Ints, Floats]:
    """Each row's argsort, and the row in that order.

    A sort takes a third of the time of an argsort, so each number carries its index in its last bits through one.
    """
    count = rows.shape[1]
    index_bits = (1 << count.bit_length()) - 1
    keys = rows.view(np.int64) & ~index_bits
    keys |= np.arange(count)
    keys.view(np.float64).sort(axis=1)
    order = np.bitwise_and(keys, index_bits, out=keys)
    ordered = np.empty_like(rows)
    for row, own_order, own_ordered in zip(rows, order, ordered, strict=True):
        row.take(own_order, out=own_ordered, mode="clip")
        if not (np.isfinite(row).all() and (own_ordered[1:] >= own_ordered[:-1]).all()):  # those bits mattered
            own_order[:] = np.argsort(row)
            own_ordered[:] = row[own_order]
    return order, ordered


@np.errstate(over="ignore", invalid="ignore")
def _summarise_split(split: Floats) -> Floats:
    """(field of `Summary`, quantity). Overwrites `split`."""
    flat = split.reshape(len(split), -1)
    order, ordered = _in_order(flat)
    count = flat.shape[1]
    marks, diagnostics = sorted_quantiles(ordered, (0.05, 0.5, 0.95)).copy(order="C"), np.empty((3, len(flat)))
    work = np.empty(split.shape[1:]), np.empty(count), np.empty(count, np.intp)
    rank_diagnostics(flat, order, ordered, marks, _score_table(count), work, diagnostics)
    mean, (sd, error) = flat.mean(axis=1), _sd_and_error(split)
    diagnostics[:, np.isnan(mean)] = np.nan
    return np.vstack([mean, sd, sorted_quantiles(ordered, INTERVAL), error, diagnostics])


def _in_stretches(draws: Floats) -> list[Floats]:
    flat = draws.reshape(*draws.shape[:2], int(np.prod(draws.shape[2:])))
    return [flat[:, :, some] for some in stretches(flat.shape[2], draws.shape[0] * draws.shape[1], _NUMBERS_AT_ONCE)]


def summarise(draws: Floats, threads: int = 1) -> Summary:
    """Of draws shaped (chain, draw, ...). Further axes are flattened."""
    parts = on_threads(lambda some: _summarise_split(_split(some)), _in_stretches(draws), threads)
    return Summary(*np.hstack([np.empty((len(Summary._fields), 0)), *parts]))


def mcse(draws: Any) -> Floats:
    """The Monte Carlo error of the mean alone, of numbers or of true and false, shaped (chain, draw, ...)."""
    errors = [_sd_and_error(_split(some))[1] for some in _in_stretches(draws)]
    return np.concatenate([np.empty(0), *errors]).reshape(draws.shape[2:])


class Differences:
    """The first of each of `pairs` (pair, 2) minus the second, of quantities whose draws are (chain, draw, quantity).

    Many pairs are binned, as `binning.py` explains, and the others are sorted.
    """

    def __init__(self, draws: Floats, pairs: Ints, threads: int = 1) -> None:
        used, places = np.unique(pairs, return_inverse=True)
        self._split = _split(draws[:, :, used])
        self._flat = self._split.reshape(len(used), math.prod(self._split.shape[1:]))
        self._pairs = np.ascontiguousarray(places.reshape(-1, 2))
        self._threads = threads

    @cached_property
    @one_blas_thread()
    @np.errstate(over="ignore", invalid="ignore")
    def _moments(self) -> Floats:
        """(pair, 2): the mean and SD. The SD is NaN where so much cancels that it would lose its digits."""
        first, second = self._pairs.T
        means, covariance = self._flat.mean(axis=1), np.atleast_2d(np.cov(self._flat))
        apart = covariance[first, first] + covariance[second, second]
        variance = apart - 2 * covariance[first, second]
        sd = np.sqrt(np.where(variance > 1e-5 * apart, variance, np.nan))
        return np.column_stack([means[first] - means[second], sd])

    def _binned(self, width: int) -> Floats:
        """(`width`, pair), which is NaN for any pair that is left undone."""
        out = np.full((len(self._pairs), width), np.nan)
        moments, table = self._moments, _score_table(self._flat.shape[1])

        def work(some: slice) -> None:
            memory = Work.of(self._split.shape[1:])
            binned_differences(self._flat, self._pairs[some], moments[some], table, memory, out[some])

        on_threads(work, stretches(len(out), 1, _PAIRS_AT_ONCE), self._threads)
        return out.T

    def _complete(self, found: Floats, by_sorting: Callable[[Floats], Floats]) -> Floats:
        undone = np.flatnonzero(np.isnan(found).any(axis=0))

        @np.errstate(invalid="ignore")
        def work(some: slice) -> None:
            first, second = self._pairs[undone[some]].T
            found[:, undone[some]] = by_sorting(self._split[first] - self._split[second])

        on_threads(work, stretches(len(undone), self._flat.shape[1], _NUMBERS_AT_ONCE), self._threads)
        return found

    def quantiles(self) -> Floats:
        """(3, pair): the lower bound, the median and the upper bound."""
        found = np.full((len(INTERVAL), len(self._pairs)), np.nan)
        if len(self._pairs) >= _MANY_PAIRS:
            found[:] = self._binned(len(INTERVAL))
        return self._complete(found, lambda split: sorted_quantiles(np.sort(split.reshape(len(split), -1)), INTERVAL))

    def summary(self) -> Summary:
        """A binned pair has light tails, so its bulk ESS serves as that of its mean."""
        found = np.full((len(Summary._fields), len(self._pairs)), np.nan)
        if len(self._pairs) >= _MANY_PAIRS:
            lower, median, upper, bulk, tail, rhat = self._binned(len(INTERVAL) + 3)
            mean, sd = self._moments.T
            found[:] = Summary(mean, sd, lower, median, upper, sd / np.sqrt(bulk), bulk, tail, rhat)
        return Summary(*self._complete(found, _summarise_split))
