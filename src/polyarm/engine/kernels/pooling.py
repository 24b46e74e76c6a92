"""Priors for a study's baseline that say nothing of its effects.

A vague prior on the mean log odds of a study's arms favours large effects, and over many small studies that adds up.
The pooled risk P = sum w p, with w the shares of patients, is orthogonal to the effects (Cox and Reid 1987), so a prior
on its logit does not. In the baseline that prior has the Jacobian J = sum w p (1 - p) / (P (1 - P)).

With three arms J would let one arm move the contrast of the other two. To second order in the effects,
log J = 2 sum w H(p) - 2 H(P), where H is the entropy. The first term alone has a factor for each arm, so it ties no
arms together, and the second depends only on P, so leaving it out keeps the orthogonality.
"""

from typing import Any

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.kernels.priors import DENSITY, Record, as_record, evaluate, log_prior
from polyarm.engine.problem import Kernel, Pool, Pooling, Studies
from polyarm.engine.simd.compiling import entry, inlined, kernel
from polyarm.engine.simd.elementary import fill_lanes, log, logistic, softmax
from polyarm.engine.simd.lanes import LANES, Lanes, Tile, after, fma, matrix, splat, tile, where

POOLING_COLUMNS = 3  # of a study's table, which has a row for each predictor
_SHARE, _INVERSE_SHARE, _OFFSET = range(POOLING_COLUMNS)
_RISK, _REST = 0, 1  # kept for each predictor: w p, and w (1 - p)
_UNDERFLOW = 1e-250


def pooling_table(pooling: Pooling) -> Floats:
    """(study, predictor, column)"""
    inverse = np.divide(1.0, pooling.shares, out=np.zeros_like(pooling.shares), where=pooling.shares > 0)
    return np.dstack([pooling.shares, inverse, pooling.offsets])


@kernel
def keep_risks(steepness: float, table: Tile, rows: int, eta: Tile, kept: Tile) -> None:
    for r in range(rows):
        risk, rest = logistic(fma(eta[r], steepness, table[r, _OFFSET]))
        kept[r, _RISK] = table[r, _SHARE] * risk
        kept[r, _REST] = table[r, _SHARE] * rest


@inlined
def keep_fitted_risks(counts: Tile, arms: int, eta_slope: Tile, kept: Tile) -> None:
    """The same under the logit link, where the likelihood's slope is the events less those expected."""
    patients = splat(0.0)
    for r in range(arms):
        patients += counts[r, 0] + counts[r, 1]
    each = 1.0 / patients
    for r in range(arms):
        kept[r, _RISK] = each * (counts[r, 0] - eta_slope[r])
        kept[r, _REST] = each * (counts[r, 1] + eta_slope[r])


@inlined
def pooled_prior(
    prior: Record, steepness: float, table: Tile, rows: int, eta: Tile, eta_slope: Tile, kept: Tile
) -> Lanes:
    """The log prior of the pooled risk's logit, on the scale of the predictors, with its Jacobian. Adds its slopes.

    Where the pooled risk underflows, which only a very wide prior allows, the mean predictor stands in for it.
    """
    risk = rest = spread = offset = mean = splat(0.0)
    for r in range(rows):
        risk += kept[r, _RISK]
        rest += kept[r, _REST]
        spread = fma(kept[r, _RISK] * kept[r, _REST], table[r, _INVERSE_SHARE], spread)
        offset = fma(table[r, _SHARE], table[r, _OFFSET], offset)
        mean = fma(table[r, _SHARE], eta[r], mean)
    precision = 1.0 / (risk * rest)
    sound = spread > _UNDERFLOW
    pooled = (log(risk * (risk * precision)) - offset) * (1.0 / steepness)
    value, slope = log_prior(prior, where(sound, pooled, mean))
    shared_slope = (slope - steepness * (rest - risk)) * precision
    own_slope = steepness / spread
    for r in range(rows):
        own_spread = kept[r, _RISK] * kept[r, _REST] * table[r, _INVERSE_SHARE]
        skew = (kept[r, _REST] - kept[r, _RISK]) * table[r, _INVERSE_SHARE]
        eta_slope[r] += where(sound, own_spread * fma(skew, own_slope, shared_slope), table[r, _SHARE] * slope)
    return value + where(sound, log(spread * precision), 0.0)


@inlined
def entropy_prior(steepness: float, table: Tile, rows: int, eta: Tile, eta_slope: Tile, kept: Tile) -> Lanes:
    """2 sum w H, where H = |logit| min(p, 1 - p) - log max(p, 1 - p). Adds its slopes."""
    value = splat(0.0)
    for r in range(rows):
        logit, risk, rest = fma(eta[r], steepness, table[r, _OFFSET]), kept[r, _RISK], kept[r, _REST]
        smaller, larger = where(logit > 0.0, rest, risk), where(logit > 0.0, risk, rest)
        entropy = abs(logit) * smaller - table[r, _SHARE] * log(larger * table[r, _INVERSE_SHARE])
        value += where(larger > 0.0, entropy, 0.0)
        eta_slope[r] -= 2.0 * steepness * logit * risk * rest * table[r, _INVERSE_SHARE]
    return 2.0 * value


@kernel
def category_entropy_prior(table: Tile, arms: int, width: int, eta: Tile, eta_slope: Tile, kept: Tile) -> Lanes:
    """The same for multinomial arms, where H = log(1 + sum exp(eta)) - sum p eta."""
    value = splat(0.0)
    for first in range(0, arms * width, width):
        logits, weight = after(eta, first), 2.0 * table[first, _SHARE]
        normaliser = softmax(width, logits, kept)
        mean = splat(0.0)
        for j in range(width):
            mean = fma(kept[j], logits[j], mean)
        value = fma(weight, normaliser - mean, value)
        for j in range(width):
            eta_slope[first + j] -= weight * kept[j] * (logits[j] - mean)
    return value


@entry
def _evaluate(
    kind: int, priors: Any, steepness: float, width: int, tables: Floats, eta: Floats, work: Floats
) -> Floats:
    count, rows = eta.shape
    values, memory = np.empty(count), tile(work)
    own, slope, kept = after(memory, 1), after(memory, 1 + rows), matrix(memory, 1 + 2 * rows, 2)
    table = matrix(memory, 1 + 4 * rows, POOLING_COLUMNS)
    for first in range(0, count, LANES):
        fill_lanes(work, 1, eta, first, count)
        fill_lanes(work, 1 + 4 * rows, tables, first, count)
        if width > 1:
            memory[0] = category_entropy_prior(table, rows // width, width, own, slope, kept)
        else:
            keep_risks(steepness, table, rows, own, kept)
            if kind == Pool.RISK:
                memory[0] = pooled_prior(priors[0], steepness, table, rows, own, slope, kept)
            else:
                memory[0] = entropy_prior(steepness, table, rows, own, slope, kept)
        for k in range(min(LANES, count - first)):
            values[first + k] = work[0, k]
    return values


def pooling_excess(group: Studies, eta: Floats, baseline: Floats) -> Floats:
    """What pooling adds to the log prior of a study's baselines, given `eta` (..., study, predictor) and the first."""
    pooling, prior, rows = group.pooling, group.baseline_priors[0], eta.shape[-1]
    assert pooling is not None
    width = group.start.shape[2] if group.kernel == Kernel.MULTINOMIAL else 1
    tables = pooling_table(pooling).reshape(len(pooling.shares), -1)
    flat, work = np.array(eta, order="C").reshape(-1, rows), np.zeros((1 + (4 + POOLING_COLUMNS) * rows, LANES))
    record = np.array([as_record(prior)], DENSITY)
    values = _evaluate(int(pooling.kind), record, pooling.steepness, width, tables, flat, work)
    if pooling.kind == Pool.RISK:
        values -= evaluate(prior, baseline.ravel())
    return values.reshape(eta.shape[:-1])
