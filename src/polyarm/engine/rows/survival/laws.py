"""The standard laws of w: extreme value, logistic, normal, and the log of a gamma (Prentice 1974)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polyarm.engine.rows.arms import Arm
from polyarm.engine.simd.compiling import inlined, kernel
from polyarm.engine.simd.elementary import digamma, exp, log, scaled_normal_tail
from polyarm.engine.simd.lanes import LANES, Lanes, Tile, after, fma, lane, numbers, splat, sqrt, total, where

_DENSITY_AT_ZERO = 1 / math.sqrt(2 * math.pi)
_LEAST_EXPONENT = -600.0
_LOGISTIC_TAIL = 40.0  # beyond which it is exponential, to every digit


class Chance(NamedTuple):
    """A density or survival, as exp(exponent) * factor; and the slopes of its log in w and in the law's own shape."""

    exponent: Lanes
    factor: Lanes
    slope: Lanes
    shape_slope: Lanes


class Law(NamedTuple):
    """`chance` takes the work of `prepare`, w, exp(w), and whether the time is an event's."""

    prepare: Callable[[Arm, Tile], None]
    chance: Callable[[Tile, Lanes, Lanes, bool], Chance]
    shapes: int = 0  # the last of an arm's own predictors
    work_size: int = 0


@inlined
def floored_exp(x: Lanes) -> Lanes:
    """Never so small that a product with it is subnormal, which takes a processor many times as long."""
    return exp(where(x > _LEAST_EXPONENT, x, _LEAST_EXPONENT))


@inlined
def _nothing(arm: Arm, work: Tile) -> None:
    """This law has no shape."""


@inlined
def _extreme_value(work: Tile, w: Lanes, exp_w: Lanes, is_event: bool) -> Chance:
    if is_event:
        return Chance(w - exp_w, splat(1.0), 1.0 - exp_w, splat(0.0))
    return Chance(-exp_w, splat(1.0), -exp_w, splat(0.0))


@inlined
def _logistic(work: Tile, w: Lanes, exp_w: Lanes, is_event: bool) -> Chance:
    survival = 1.0 / (1.0 + exp_w)
    failure = exp_w * survival
    far = (abs(w) if is_event else w) > _LOGISTIC_TAIL
    factor = failure * survival if is_event else survival
    slope = survival - failure if is_event else -failure
    return Chance(where(far, -abs(w), 0.0), where(far, 1.0, factor), slope, splat(0.0))


@inlined
def _normal(work: Tile, w: Lanes, exp_w: Lanes, is_event: bool) -> Chance:
    exponent = -0.5 * w * w
    if is_event:
        return Chance(exponent, splat(_DENSITY_AT_ZERO), -w, splat(0.0))
    scale, tail, late = floored_exp(exponent), scaled_normal_tail(abs(w)), w > 0.0
    factor = where(late, tail, 1.0 - scale * tail)
    return Chance(where(late, exponent, 0.0), factor, where(late, 1.0, scale) * -_DENSITY_AT_ZERO / factor, splat(0.0))


# The log-gamma law has log f(w) = constant(q) - w^2 g(q w), with g(u) = (exp(u) - 1 - u) / u^2; at q = 0 it is normal.
# Its survival has no closed form that stays sound near q = 0. So f is integrated once between the edges of a grid,
# even in asinh(w / 2), and then from each w to the next edge. In the upper tail, where f falls too fast for that, f / S
# is a continued fraction.
_CELLS, _REACH = 128, 5.0
_STEP = 2 * _REACH / _CELLS
_TAIL, _FRACTIONS = 3.0, 16  # the w^2 g at which the tail begins, and the depth of its fraction
_NODES, _WEIGHTS = (tuple(map(float, values)) for values in np.polynomial.legendre.leggauss(4))
_G_SERIES = tuple(1 / math.factorial(k + 2) for k in range(10))
_Q, _CONSTANT, _CONSTANT_SLOPE, _SPARE, _SPARE_SLOPE, _ABOVE = range(6)  # entries of the work
_ABOVE_SLOPE = _ABOVE + _CELLS // LANES + 1


@inlined
def _bend(work: Tile, w: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """u = q w, g(u), and its slope."""
    u = work[_Q] * w
    u = where(u > 300.0, 300.0, u)
    series, series_slope = splat(_G_SERIES[-1]), splat(0.0)
    for k in range(len(_G_SERIES) - 2, -1, -1):
        series_slope = fma(series_slope, u, series)
        series = fma(series, u, _G_SERIES[k])
    near = abs(u) < 0.2
    inverse = 1.0 / where(near, 1.0, u)
    g = where(near, series, (exp(u) - 1.0 - u) * inverse * inverse)
    return u, g, where(near, series_slope, fma(g, u - 2.0, 1.0) * inverse)


@inlined
def _log_gamma_density(work: Tile, w: Lanes) -> Chance:
    u, g, g_slope = _bend(work, w)
    return Chance(
        work[_CONSTANT] - w * w * g, splat(1.0), -w * fma(u, g, 1.0), work[_CONSTANT_SLOPE] - w * w * w * g_slope
    )


@kernel
def _integral(work: Tile, low: Lanes, high: Lanes) -> tuple[Lanes, Lanes]:
    """Of the density, and its slope in q, by Gauss's rule."""
    middle, half, area, slope = 0.5 * (high + low), 0.5 * (high - low), splat(0.0), splat(0.0)
    for k in range(len(_NODES)):
        density = _log_gamma_density(work, fma(half, _NODES[k], middle))
        counts = density.exponent > _LEAST_EXPONENT
        part = _WEIGHTS[k] * half * where(counts, floored_exp(density.exponent), 0.0)
        area += part
        slope += where(counts, part * density.shape_slope, 0.0)
    return area, slope


@kernel
def _log_gamma_tail(work: Tile, w: Lanes) -> Chance:
    """The survival, from the incomplete gamma functions' fractions, scaled so that at q = 0 each is the normal's.

    With s = -(log f)', the hazard is b(0) + a(1) / (b(1) + a(2) / ...). For q > 0, a(n) = n (1 - n q^2) and
    b(n) = s + (2 n + 1) q. Otherwise a(n) = n exp(q w) and b(n) = s - n q.
    """
    q, density = work[_Q], _log_gamma_density(work, w)
    u, g, g_slope = _bend(work, w)
    growth, s_slope = exp(u), w * w * fma(u, g_slope, g)
    hazard, hazard_slope = splat(math.inf), splat(0.0)
    for n in range(_FRACTIONS, 0, -1):
        a = n * where(q > 0.0, 1.0 - n * q * q, growth)
        a_slope = n * where(q > 0.0, -2.0 * n * q, w * growth)
        b_slope = where(q > 0.0, 2.0 * n - 1.0, 1.0 - n)
        inverse = 1.0 / hazard
        hazard_slope = s_slope + b_slope + (a_slope - a * inverse * hazard_slope) * inverse
        hazard = fma(b_slope, q, a * inverse - density.slope)
    return Chance(density.exponent, 1.0 / hazard, -hazard, density.shape_slope - hazard_slope / hazard)


@inlined
def _edge(place: Lanes) -> Lanes:
    growth = exp(fma(place, _STEP, -_REACH))
    return growth - 1.0 / growth


@kernel
def _stirling_error(q: float) -> tuple[float, float]:
    """log Gamma(k) less Stirling's formula at k = 1 / q^2, and its slope in q."""
    r = q * q
    if r < 0.05:
        return r * (1 / 12 - r * r * (1 / 360 - r * r / 1260)), 2 * q * (1 / 12 - r * r * (1 / 120 - r * r / 252))
    k = 1 / r
    error = math.lgamma(k) - (k - 0.5) * math.log(k) + k + math.log(_DENSITY_AT_ZERO)
    return error, (digamma(k) - math.log(k) + 0.5 * r) * -2 * k / q


@kernel
def _tabulate(arm: Arm, work: Tile) -> None:
    """The survival at every edge, and its slope in q."""
    q = lane(arm.eta[arm.own - 1], 0)
    error, error_slope = _stirling_error(q)
    work[_Q], work[_CONSTANT], work[_CONSTANT_SLOPE] = q, math.log(_DENSITY_AT_ZERO) - error, -error_slope
    for k in range(LANES):
        numbers(after(work, _SPARE))[k] = k
    for pack in range(_CELLS // LANES):
        place = work[_SPARE] + pack * LANES
        work[_ABOVE + pack], work[_ABOVE_SLOPE + pack] = _integral(work, _edge(place), _edge(place + 1.0))
    above, slopes = numbers(after(work, _ABOVE)), numbers(after(work, _ABOVE_SLOPE))
    last = _log_gamma_tail(work, _edge(splat(_CELLS)))
    above[_CELLS] = math.exp(lane(last.exponent, 0)) * lane(last.factor, 0)
    slopes[_CELLS] = above[_CELLS] * lane(last.shape_slope, 0) if above[_CELLS] > 0 else 0.0
    for cell in range(_CELLS - 1, -1, -1):
        above[cell] += above[cell + 1]
        slopes[cell] += slopes[cell + 1]


@kernel
def _log_gamma_survival(work: Tile, w: Lanes) -> Chance:
    density = _log_gamma_density(work, w)
    place = (log(0.5 * (abs(w) + sqrt(fma(w, w, 4.0)))) * where(w > 0.0, 1.0, -1.0) + _REACH) * (1 / _STEP)
    work[_SPARE] = where(place > 0.0, where(place < _CELLS - 1, place, _CELLS - 1), 0.0)
    spare, spare_slope = numbers(after(work, _SPARE)), numbers(after(work, _SPARE_SLOPE))
    edges = work[_SPARE]
    for k in range(LANES):
        spare[k] = int(spare[k]) + 1
    high = _edge(work[_SPARE])
    for k in range(LANES):
        edge = int(spare[k])
        spare[k] = numbers(after(work, _ABOVE))[edge]
        spare_slope[k] = numbers(after(work, _ABOVE_SLOPE))[edge]
    area, area_slope = _integral(work, where(edges > 0.0, w, _edge(splat(0.0))), high)
    survival = area + work[_SPARE]
    hazard = floored_exp(density.exponent) / survival
    body = Chance(splat(0.0), survival, -hazard, (area_slope + work[_SPARE_SLOPE]) / survival)
    far = where(w > 0.0, where(place < _CELLS, work[_CONSTANT] - density.exponent, math.inf), 0.0) > _TAIL
    if total(where(far, 1.0, 0.0)) == 0:
        return body
    tail = _log_gamma_tail(work, w)
    return Chance(
        where(far, tail.exponent, body.exponent),
        where(far, tail.factor, body.factor),
        where(far, tail.slope, body.slope),
        where(far, tail.shape_slope, body.shape_slope),
    )


@inlined
def _log_gamma(work: Tile, w: Lanes, exp_w: Lanes, is_event: bool) -> Chance:
    return _log_gamma_density(work, w) if is_event else _log_gamma_survival(work, w)


EXTREME_VALUE = Law(_nothing, _extreme_value)
LOGISTIC = Law(_nothing, _logistic)
NORMAL = Law(_nothing, _normal)
LOG_GAMMA = Law(_tabulate, _log_gamma, 1, 2 * _ABOVE_SLOPE)
