"""Log likelihoods of one observation, up to a constant. Each writes its gradient in the predictors to `slope`."""

from collections.abc import Callable
from functools import reduce
from typing import cast

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.kernels import traits
from polyarm.engine.links import LINKS
from polyarm.engine.problem import Kernel, OwnKernel, Studies
from polyarm.engine.simd.compiling import entry, inlined, kernel
from polyarm.engine.simd.elementary import (
    clear,
    dot_row,
    exp,
    fill_lanes,
    log,
    logistic,
    normal_tail,
    one_minus_exp,
    softmax,
    softplus,
)
from polyarm.engine.simd.lanes import LANES, Lanes, Tile, after, fma, matrix, splat, tile, where


@inlined
def _binomial_logit(width: int, data: Tile, eta: Tile, slope: Tile) -> Lanes:
    events, others, x = data[0], data[1], eta[0]
    risk, rest = logistic(x)
    slope[0] = events * rest - others * risk
    return events * x - (events + others) * softplus(x)[0]


@inlined
def _count_log(count: Lanes, probability: Lanes) -> tuple[Lanes, Lanes]:
    """count * log(probability) and its slope; both zero for an empty cell, however unlikely."""
    return where(count > 0.0, count * log(probability), 0.0), where(count > 0.0, count / probability, 0.0)


@kernel
def _binomial_cloglog(width: int, data: Tile, eta: Tile, slope: Tile) -> Lanes:
    """risk = 1 - exp(-hazard), with hazard = time * exp(eta)."""
    hazard = data[2] * exp(where(eta[0] > 600.0, 600.0, eta[0]))
    risk = one_minus_exp(-hazard)
    value, pull = _count_log(data[0], risk)
    slope[0] = hazard * (pull * (1.0 - risk) - data[1])
    return value - data[1] * hazard


@kernel
def _binomial_log(width: int, data: Tile, eta: Tile, slope: Tile) -> Lanes:
    survival = one_minus_exp(eta[0])
    value, pull = _count_log(data[1], survival)
    slope[0] = data[0] - pull * (1.0 - survival)
    return fma(data[0], eta[0], value)


@inlined
def _poisson(width: int, data: Tile, eta: Tile, slope: Tile) -> Lanes:
    expected = data[1] * exp(eta[0])
    slope[0] = data[0] - expected
    return data[0] * eta[0] - expected


@inlined
def _normal(width: int, data: Tile, eta: Tile, slope: Tile) -> Lanes:
    """-|R (y - eta)|^2 / 2"""
    root, value = matrix(data, width, width), splat(0.0)
    clear(slope, width)
    for i in range(width):
        residual = dot_row(splat(0.0), root, i, data, width) - dot_row(splat(0.0), root, i, eta, width)
        value -= 0.5 * residual * residual
        for j in range(width):
            slope[j] = fma(root[i, j], residual, slope[j])
    return value


@kernel
def _student(width: int, data: Tile, eta: Tile, slope: Tile) -> Lanes:
    """-(df + 1) / 2 log(1 + t^2 / df), for t the residual over its standard error."""
    score, df = (data[0] - eta[0]) * data[1], data[2]
    spread = fma(score, score, df)
    slope[0] = (df + 1.0) * score * data[1] / spread
    return -0.5 * (df + 1.0) * log(spread / df)


@kernel
def _normal_sd(width: int, data: Tile, eta: Tile, slope: Tile) -> Lanes:
    """-n log(sd) - (squares + weight (mean - eta)^2) / (2 sd^2)"""
    gap, patients, weight, precision = data[0] - eta[0], data[1], data[3], exp(-2.0 * eta[1])
    squares = fma(weight * gap, gap, data[2]) * precision
    slope[0] = weight * gap * precision
    slope[1] = squares - patients
    return -patients * eta[1] - 0.5 * squares


@kernel
def _multinomial(width: int, data: Tile, eta: Tile, slope: Tile) -> Lanes:
    normaliser = softmax(width, eta, slope)
    patients, value = data[0], splat(0.0)
    for j in range(width):
        patients += data[j + 1]
        value = fma(data[j + 1], eta[j], value)
    for j in range(width):
        slope[j] = data[j + 1] - patients * slope[j]
    return value - patients * normaliser


@inlined
def _logistic_tail(x: Lanes) -> tuple[Lanes, Lanes]:
    odds = exp(-abs(x))
    tail = odds / (1.0 + odds)
    return tail, tail * (1.0 - tail)


@kernel
def _ordered(probit: bool, width: int, data: Tile, eta: Tile, slope: Tile) -> Lanes:
    """Category j has probability F(eta[j]) - F(eta[j - 1]), taken from the nearer tail to keep its precision."""
    value, last_below, last_above, last_density = splat(0.0), splat(0.0), splat(1.0), splat(0.0)
    for j in range(width + 1):
        below, above, density = splat(1.0), splat(0.0), splat(0.0)
        if j < width:
            tail, density = normal_tail(eta[j]) if probit else _logistic_tail(eta[j])
            below, above = where(eta[j] > 0.0, 1.0 - tail, tail), where(eta[j] > 0.0, tail, 1.0 - tail)
        term, pull = _count_log(data[j], where(last_below > 0.5, last_above - above, below - last_below))
        value += term
        if j < width:
            slope[j] = pull * density
        if j > 0:
            slope[j - 1] -= pull * last_density
        last_below, last_above, last_density = below, above, density
    return value


@inlined
def _ordered_logit(width: int, data: Tile, eta: Tile, slope: Tile) -> Lanes:
    return _ordered(False, width, data, eta, slope)


@inlined
def _ordered_probit(width: int, data: Tile, eta: Tile, slope: Tile) -> Lanes:
    return _ordered(True, width, data, eta, slope)


# A line for each kernel, the commonest first, since the compiled code tries them in this order.
TRAITS: dict[Kernel, traits.Traits] = {
    Kernel.BINOMIAL_LOGIT: traits.Binomial(_binomial_logit, LINKS["logit"]),
    Kernel.NORMAL: traits.Normal(_normal),
    Kernel.POISSON: traits.Poisson(_poisson),
    Kernel.MULTINOMIAL: traits.Multinomial(_multinomial),
    Kernel.BINOMIAL_CLOGLOG: traits.TimedBinomial(_binomial_cloglog, LINKS["cloglog"]),
    Kernel.BINOMIAL_LOG: traits.LogBinomial(_binomial_log, LINKS["log"]._replace(highest=1.0)),
    Kernel.STUDENT: traits.Student(_student),
    Kernel.NORMAL_SD: traits.NormalSd(_normal_sd),
    Kernel.ORDERED_LOGIT: traits.Ordered(_ordered_logit, LINKS["logit"]),
    Kernel.ORDERED_PROBIT: traits.Ordered(_ordered_probit, LINKS["probit"]),
}


def traits_of(likelihood: Kernel | OwnKernel) -> traits.Traits:
    return TRAITS[likelihood] if isinstance(likelihood, Kernel) else cast(traits.Traits, likelihood)


@inlined
def _no_kernel(code: int, width: int, data: Tile, eta: Tile, slope: Tile) -> Lanes:
    """Never reached: `evaluate` and the packing of a problem look its kernel up in `TRAITS` first."""
    return splat(np.nan)


def _branch(otherwise: Callable[..., Lanes], own: Kernel) -> Callable[..., Lanes]:
    own_code, compiled = int(own), TRAITS[own].compiled

    @inlined
    def branch(code: int, width: int, data: Tile, eta: Tile, slope: Tile) -> Lanes:
        if code == own_code:
            return compiled(width, data, eta, slope)
        return otherwise(code, width, data, eta, slope)

    return branch


log_likelihood: Callable[..., Lanes] = reduce(_branch, reversed(TRAITS), _no_kernel)


@entry
def _evaluate(likelihood: int, data: Floats, eta: Floats, values: Floats, slopes: Floats, work: Floats) -> None:
    count, width = eta.shape
    memory = tile(work)  # the value, then the slopes, the predictors and the data
    for first in range(0, count, LANES):
        fill_lanes(work, 1 + width, eta, first, count)
        fill_lanes(work, 1 + 2 * width, data, first, count)
        memory[0] = log_likelihood(
            likelihood, width, after(memory, 1 + 2 * width), after(memory, 1 + width), after(memory, 1)
        )
        for k in range(min(LANES, count - first)):
            values[first + k] = work[0, k]
            for j in range(width):
                slopes[first + k, j] = work[1 + j, k]


def evaluate(likelihood: Kernel | OwnKernel, data: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """Log likelihoods and their gradients, for `data` (..., field) and `eta` (any further axes, ..., width)."""
    if isinstance(likelihood, OwnKernel):
        return likelihood.evaluate(data, eta)
    if likelihood not in TRAITS:
        raise KeyError(likelihood)
    width, fields = eta.shape[-1], data.shape[-1]
    flat = np.array(eta, dtype=float, order="C").reshape(-1, width)
    values, slopes, work = np.empty(len(flat)), np.empty_like(flat), np.empty((1 + 2 * width + fields, LANES))
    _evaluate(int(likelihood), np.array(data, dtype=float, order="C").reshape(-1, fields), flat, values, slopes, work)
    return values.reshape(eta.shape[:-1]), slopes.reshape(eta.shape)


def predictive_statistics(group: Studies, eta: Floats, random: np.random.Generator) -> Floats:
    """(statistic, real or simulated, draw): the deviance, and the number of zero cells.

    `eta` is (draw, study, observation, width), and each draw gives one simulated set of data.
    """
    return traits_of(group.kernel).simulate(group.data, eta, random, lambda data: evaluate(group.kernel, data, eta)[0])
