"""How well chains mix: effective sample size and R-hat, as kernels. A `series` is (half chain, draw)."""

import math

from polyarm.arrays import Floats, Ints
from polyarm.engine.simd.compiling import entry, kernel
from polyarm.engine.simd.lanes import LANES, fma, splat, tile, total

_MOST_LAGS = 2000  # a correlation that outlasts these is taken to last to the end, which can only lower the ESS


@kernel
def _lagged_product(series: Floats, lag: int) -> float:
    """The mean, over all draws, of a draw times the one `lag` later in its chain."""
    count, vectors, rest = series.shape[1] - lag, splat(0.0), 0.0
    for chain in range(len(series)):
        early, late = tile(series[chain]), tile(series[chain, lag:])
        for i in range(count // LANES):
            vectors = fma(early[i], late[i], vectors)
        for i in range(count - count % LANES, count):
            rest += series[chain, i] * series[chain, i + lag]
    return float((total(vectors) + rest) / series.size)


@kernel
def centre_chains(series: Floats) -> tuple[float, float]:
    """Take each chain's mean from it. Returns the variance within chains, and the estimate that pools them."""
    chains, length = series.shape
    mean = squares = 0.0
    for chain in range(chains):
        own, vectors, rest = tile(series[chain]), splat(0.0), 0.0
        for i in range(length // LANES):
            vectors += own[i]
        for i in range(length - length % LANES, length):
            rest += series[chain, i]
        centre = (total(vectors) + rest) / length
        for i in range(length):
            series[chain, i] -= centre
        squares += (centre - mean) ** 2 * chain / (chain + 1)
        mean += (centre - mean) / (chain + 1)
    variance = _lagged_product(series, 0)
    return variance * length / (length - 1), variance + squares / (chains - 1)


@kernel
def rhat_of(within: float, pooled: float) -> float:
    return math.sqrt((pooled + 1e-20) / (within + 1e-20))


@kernel
def ess_and_rhat(series: Floats) -> tuple[float, float]:
    """Geyer's initial monotone sequence. Centres the series. One that never varies counts as exact."""
    within, pooled = centre_chains(series)
    length, time, pair = series.shape[1], -1.0, math.inf
    if not pooled > 0.0:
        return float(series.size) + pooled, 1.0 + pooled
    for lag in range(0, length - 1, 2):
        even = 1.0 - (within - _lagged_product(series, lag)) / pooled if lag else 1.0
        pair = min(pair, even + 1.0 - (within - _lagged_product(series, lag + 1)) / pooled)
        if pair <= 0.0 or lag >= _MOST_LAGS:
            time += max(even, 0.0) + max(pair, 0.0) * (length - lag)
            break
        time += 2.0 * pair
    return series.size / max(time, 1.0 / math.log10(series.size)), rhat_of(within, pooled)


@kernel
def _score(ordered: Floats, order: Ints, table: Floats, scores: Floats) -> None:
    """Give each draw the normal score of its rank; equal values share their mean rank."""
    count, last = len(order), -1
    score = 0.0
    for k in range(count):
        if k > last:
            last = k
            while last + 1 < count and ordered[last + 1] == ordered[k]:
                last += 1
            score = table[k + last]
        scores[order[k]] = score


@kernel
def _fold(ordered: Floats, order: Ints, median: float, distances: Floats, folded_order: Ints) -> None:
    """Sort by distance from the median, by merging the two halves outwards."""
    count = len(order)
    below, above = count // 2 - 1, count // 2
    for k in range(count):
        down = median - ordered[below] if below >= 0 else math.inf
        up = ordered[above] - median if above < count else math.inf
        lower = above >= count or down < up
        distances[k], folded_order[k] = down if lower else up, order[below if lower else above]
        below, above = below - lower, above + (not lower)


@entry
def rank_diagnostics(
    draws: Floats,
    order: Ints,
    ordered: Floats,
    marks: Floats,
    table: Floats,
    work: tuple[Floats, Floats, Ints],
    out: Floats,
) -> None:
    """For each row of draws, write bulk ESS, tail ESS and R-hat. `marks` are its 5%, 50% and 95% quantiles."""
    series, distances, folded_order = work
    flat = series.reshape(-1)
    for q in range(len(draws)):
        _score(ordered[q], order[q], table, flat)
        out[0, q], rhat = ess_and_rhat(series)
        _fold(ordered[q], order[q], marks[1, q], distances, folded_order)
        _score(distances, folded_order, table, flat)
        within, pooled = centre_chains(series)
        out[1, q], out[2, q] = math.inf, max(rhat, rhat_of(within, pooled))
        for mark in (marks[0, q], marks[2, q]):
            for i in range(len(flat)):
                flat[i] = draws[q, i] <= mark
            out[1, q] = min(out[1, q], ess_and_rhat(series)[0])


@entry
def mean_ess(split: Floats, out: Floats) -> None:
    """For each series, which this centres."""
    for q in range(len(split)):
        out[q] = ess_and_rhat(split[q])[0]
