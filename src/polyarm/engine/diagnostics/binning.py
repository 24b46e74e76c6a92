"""Summaries of the differences of many pairs of quantities, by counting their draws into bins in place of sorting them.

Quantiles are exact. For ESS and R-hat the draws of one bin share a rank, which moves those by far less than their own
error. A difference whose draws crowd into a bin is left undone.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.engine.diagnostics.mixing import centre_chains, ess_and_rhat, rhat_of
from polyarm.engine.simd.compiling import entry, kernel

INTERVAL = (0.025, 0.5, 0.975)
_TAILS = (0.05, 0.95)  # the quantiles whose ESS is taken

_BINS = 1024
_REACH = 5.0  # SDs on each side of the mean; the outermost bins also take what lies beyond
_FULLEST = 0.02  # share of the draws; of a normal's, the fullest bin has 0.004


class Work(NamedTuple):
    bins: Any  # of each draw
    below: Ints  # how many draws lie below each bin
    filled: Ints  # how far a bin's part of the sorted draws is filled; -1 if no quantile needs it
    scores: Floats  # of each bin
    series: Floats  # (half chain, draw)

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> "Work":
        bins = np.empty(math.prod(shape), np.uint16)
        return cls(bins, np.empty(_BINS + 1, np.intp), np.empty(_BINS, np.intp), np.empty(_BINS), np.empty(shape))


@kernel
def _count(first: Floats, second: Floats, mean: float, sd: float, work: Work) -> bool:
    """Bin the differences. False if they crowd."""
    bins, below = work.bins, work.below
    rate = _BINS / (2 * _REACH * sd)
    for i in range(len(bins)):
        place = (first[i] - second[i] - mean) * rate + _BINS / 2
        place = place if place > 0.0 else 0.0  # NaN too
        bins[i] = np.int32(place if place < _BINS - 1.0 else _BINS - 1.0)
    for k in range(_BINS + 1):
        below[k] = 0
    counts = below[1:]
    for i in range(len(bins)):
        counts[bins[i]] += 1
    fullest = 0
    for k in range(_BINS):
        fullest = max(fullest, below[k + 1])
        below[k + 1] += below[k]
    return fullest <= _FULLEST * len(bins)


@kernel
def _bin_of(below: Ints, rank: int) -> int:
    low, high = 0, _BINS
    while high - low > 1:
        middle = (low + high) // 2
        if below[middle] <= rank:
            low = middle
        else:
            high = middle
    return low


@kernel
def _quantiles(first: Floats, second: Floats, work: Work, out: Floats) -> None:
    """Those of the `INTERVAL`, by an insertion sort of only the bins that hold them."""
    bins, below, filled = work.bins, work.below, work.filled
    ordered = work.series.reshape(-1)
    for k in range(_BINS):
        filled[k] = -1
    for level in INTERVAL:
        for side in range(2):
            k = _bin_of(below, int(level * (len(bins) - 1)) + side)
            filled[k] = below[k]
    for i in range(len(bins)):
        place = filled[bins[i]]
        if place >= 0:
            filled[bins[i]] += 1
            draw = first[i] - second[i]
            while place > below[bins[i]] and ordered[place - 1] > draw:
                ordered[place] = ordered[place - 1]
                place -= 1
            ordered[place] = draw
    for j, level in enumerate(INTERVAL):
        rank = level * (len(bins) - 1)
        lower = ordered[int(rank)]
        out[j] = lower + (rank - int(rank)) * (ordered[int(rank) + 1] - lower)


@kernel
def _shared_score(table: Floats, before: int, through: int) -> float:
    """Of the draws that follow so many, up to so many in all. An empty bin's is never used."""
    return float(table[min(max(before + through - 1, 0), len(table) - 1)])


@kernel
def _spread_scores(work: Work) -> None:
    bins, scores = work.bins, work.scores
    flat = work.series.reshape(-1)
    for i in range(len(flat)):
        flat[i] = scores[bins[i]]


@kernel
def _bulk(work: Work, table: Floats) -> tuple[float, float]:
    """The ESS and R-hat of the ranks' normal scores."""
    below, scores = work.below, work.scores
    for k in range(_BINS):
        scores[k] = _shared_score(table, below[k], below[k + 1])
    _spread_scores(work)
    return ess_and_rhat(work.series)


@kernel
def _folded_rhat(work: Work, table: Floats) -> float:
    """With the draws ranked by their distance from the median's bin."""
    below, scores = work.below, work.scores
    centre, nearer = _bin_of(below, len(work.bins) // 2), 0
    for away in range(max(centre + 1, _BINS - centre)):
        low, high = centre - away, centre + away
        as_near = below[min(high + 1, _BINS)] - below[max(low, 0)]
        score = _shared_score(table, nearer, as_near)
        if low >= 0:
            scores[low] = score
        if high < _BINS:
            scores[high] = score
        nearer = as_near
    _spread_scores(work)
    within, pooled = centre_chains(work.series)
    return rhat_of(within, pooled)


@kernel
def _tail_ess(work: Work) -> float:
    bins, least = work.bins, math.inf
    flat = work.series.reshape(-1)
    for level in _TAILS:
        mark = np.uint16(_bin_of(work.below, int(level * len(bins))))
        for i in range(len(flat)):
            flat[i] = 1.0 if bins[i] <= mark else 0.0
        least = min(least, ess_and_rhat(work.series)[0])
    return least


@entry
def binned_differences(draws: Floats, pairs: Ints, moments: Floats, table: Floats, work: Work, out: Floats) -> None:
    """For each pair of rows of `draws`, write the `INTERVAL`, and if `out` has room, bulk ESS, tail ESS and R-hat.

    `moments` are each difference's mean and SD, and `table` the normal score of each rank and half rank.
    """
    after = len(INTERVAL)
    for p in range(len(pairs)):
        first, second = draws[pairs[p, 0]], draws[pairs[p, 1]]
        if not _count(first, second, moments[p, 0], moments[p, 1], work):
            continue
        _quantiles(first, second, work, out[p])
        if out.shape[1] > after:
            out[p, after], rhat = _bulk(work, table)
            out[p, after + 1] = _tail_ess(work)
            out[p, after + 2] = max(rhat, _folded_rhat(work, table))
