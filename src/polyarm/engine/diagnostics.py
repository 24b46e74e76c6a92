"""Summaries of draws, with rank-normalised R-hat, effective sample sizes and Monte Carlo errors.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021), and tests hold them to ArviZ.
They are computed for many quantities at once, and from the first few lags where those suffice.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from polyarm.arrays import Floats

_FIRST_LAGS = 8
_NUMBERS_AT_ONCE = 200_000  # keeps the work in the processor's cache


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


def _split(draws: Floats) -> Floats:
    """(chain, draw, quantity) -> (quantity, half chain, draw)"""
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    return np.ascontiguousarray(halves.transpose(2, 0, 1), dtype=float)


def _autocovariance(centred: Floats, lags: int) -> Floats:
    """(quantity, lag), averaged over the chains."""
    chains, length = centred.shape[1:]
    if lags <= _FIRST_LAGS:
        sums = np.stack(
            [np.einsum("qcn,qcn->q", centred[:, :, k:], centred[:, :, : length - k]) for k in range(lags)], 1
        )
    else:
        sums = np.fft.irfft((np.abs(np.fft.rfft(centred, 2 * length)) ** 2).sum(axis=1))[:, :lags]
    covariance: Floats = sums / (chains * length)
    return covariance


def _ess(split: Any, lags: int = _FIRST_LAGS) -> Floats:
    """Geyer's initial monotone sequence. A quantity that never varies counts as exact."""
    chains, length = split.shape[1:]
    means, lags = split.mean(axis=2), min(lags, length // 2 * 2)
    covariance = _autocovariance(split - means[:, :, None], lags)
    pooled = covariance[:, :1] + means.var(axis=1, ddof=1, keepdims=True)
    correlation = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / np.where(pooled > 0, pooled, 1.0)
    correlation[:, 0], correlation[pooled[:, 0] <= 0, 1:] = 1.0, 0.0
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1)
    used = (pairs > 0).sum(axis=1)
    next_even = correlation[np.arange(len(split)), np.minimum(2 * used, lags - 2)]
    time = 2 * np.maximum(pairs, 0.0).sum(axis=1) - 1 + np.maximum(next_even, 0.0)
    ess: Floats = chains * length / np.maximum(time, 1 / np.log10(chains * length))
    slow = 2 * used == lags
    if slow.any() and lags < length - 1:
        ess[slow] = _ess(split[slow], length)
    return ess


def _rhat(split: Floats) -> Floats:
    within, between = split.var(axis=2, ddof=1).mean(axis=1), split.mean(axis=2).var(axis=1, ddof=1)
    rhat: Floats = np.sqrt(1 - 1 / split.shape[2] + between / np.maximum(within, 1e-20))
    return rhat


@lru_cache(maxsize=4)
def _score_table(count: int) -> Floats:
    """The normal score of each rank and half rank."""
    table: Floats = ndtri((np.arange(2, 2 * count + 1) / 2 - 0.375) / (count + 0.25))
    return table


def _normal_scores(split: Floats) -> tuple[Floats, Floats]:
    """Each draw's normal score, with ties at their mean rank; and the draws in order."""
    flat = split.reshape(len(split), -1)
    count, scores = flat.shape[1], np.empty_like(flat)
    order = np.argsort(flat, axis=1)
    order += count * np.arange(len(flat))[:, None]
    ordered = flat.take(order)
    fresh = np.ones(flat.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=fresh[:, 1:])
    starts = np.flatnonzero(fresh)
    lengths = np.diff(starts, append=flat.size)
    scores.ravel()[order.ravel()] = np.repeat(_score_table(count)[2 * (starts % count) + lengths - 1], lengths)
    return scores.reshape(split.shape), ordered


def _quantiles(ordered: Floats, levels: tuple[float, ...]) -> Floats:
    place = np.array(levels) * (ordered.shape[1] - 1)
    below = place.astype(int)
    quantiles: Floats = (ordered[:, below] + (place - below) * (ordered[:, below + 1] - ordered[:, below])).T
    return quantiles


def _summarise_some(draws: Floats) -> Floats:
    split = _split(draws)
    scores, ordered = _normal_scores(split)
    lower, low, median, high, upper = _quantiles(ordered, (0.025, 0.05, 0.5, 0.95, 0.975))
    folded = _normal_scores(np.abs(split - median[:, None, None]))[0]
    tail = np.minimum(_ess(split <= low[:, None, None]), _ess(split <= high[:, None, None]))
    sd, rhat = ordered.std(axis=1, ddof=1), np.maximum(_rhat(scores), _rhat(folded))
    return np.stack(
        [ordered.mean(axis=1), sd, lower, median, upper, sd / np.sqrt(_ess(split)), _ess(scores), tail, rhat]
    )


def _in_stretches(draws: Floats) -> list[Floats]:
    flat = draws.reshape(*draws.shape[:2], int(np.prod(draws.shape[2:])))
    stretch = max(_NUMBERS_AT_ONCE // (draws.shape[0] * draws.shape[1]), 1)
    return [flat[:, :, first : first + stretch] for first in range(0, flat.shape[2], stretch)]


def summarise(draws: Floats) -> Summary:
    """Of draws shaped (chain, draw, ...). Further axes are flattened."""
    with np.errstate(over="ignore", invalid="ignore"):
        return Summary(*np.hstack([np.empty((len(Summary._fields), 0)), *map(_summarise_some, _in_stretches(draws))]))


def mcse(draws: Any) -> Floats:
    """The Monte Carlo error of the mean alone, of numbers or of true and false, shaped (chain, draw, ...)."""
    splits = map(_split, _in_stretches(draws))
    errors = [split.reshape(len(split), -1).std(axis=1, ddof=1) / np.sqrt(_ess(split)) for split in splits]
    return np.concatenate([np.empty(0), *errors]).reshape(draws.shape[2:])
