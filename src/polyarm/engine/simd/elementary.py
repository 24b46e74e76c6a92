"""Elementary functions and small matrix products on `Lanes`. The C library's would run one lane at a time."""

import math
from typing import Any

import numpy as np
from scipy.special import erfcx

from polyarm.arrays import Floats
from polyarm.engine.simd.compiling import inlined
from polyarm.engine.simd.lanes import LANES, Lanes, Tile, fma, join_bits, shift_bits, splat, where

_LOG_2, _LOG_2_REST = 0.6931471803691238, 1.9082149292705877e-10  # the first has 20 zero bits to spare
_WHOLE = 2.0**52  # adding this leaves a number's whole part in the lowest bits
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(14))
_ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(10))
_COSINE_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(10))
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10))
_TAIL_BEND = 4.0


def _tail_series() -> tuple[float, ...]:
    """In 2 t - 1, for t = 1 / (1 + x / bend), of the scaled normal tail over t."""

    def over_t(u: Floats) -> Floats:
        t = (u + 1) / 2
        return np.asarray(erfcx(_TAIL_BEND * (1 / t - 1) / math.sqrt(2)) / (2 * t))

    chebyshev: Any = np.polynomial.chebyshev
    return tuple(map(float, chebyshev.cheb2poly(chebyshev.chebinterpolate(over_t, 15))))


_TAIL_SERIES = _tail_series()


@inlined
def _series(terms: tuple[float, ...], x: Lanes) -> Lanes:
    """Horner's rule on the even and the odd terms side by side, which halves the wait."""
    square, even, odd = x * x, splat(terms[-2]), splat(terms[-1])
    for k in range(len(terms) - 4, -1, -2):
        even, odd = fma(even, square, terms[k]), fma(odd, square, terms[k + 1])
    return fma(odd, x, even)


@inlined
def exp(x: Lanes) -> Lanes:
    """2^k exp(r), with |r| <= log(2) / 2. Saturates at the ends of the range of floats."""
    x = where(x < -708.0, -708.0, where(x > 709.0, 709.0, x))
    biased = fma(x, 1 / math.log(2.0), _WHOLE + 1023.0)
    k = biased - (_WHOLE + 1023.0)
    return _series(_EXP_SERIES, fma(k, -_LOG_2_REST, fma(k, -_LOG_2, x))) * shift_bits(biased, 52)


@inlined
def log(x: Lanes) -> Lanes:
    """k log(2) + 2 atanh((m - 1) / (m + 1)), for x = 2^k m with m within a factor sqrt(2) of 1."""
    exponent = shift_bits(x * math.sqrt(2.0), -52)
    power = shift_bits(exponent, 52)
    k = join_bits(exponent, _WHOLE) - (_WHOLE + 1023.0)
    s = (x - power) / (x + power)
    return where(x > 1e-307, fma(s, _series(_ATANH_SERIES, s * s), k * math.log(2.0)), -math.inf)


@inlined
def circle(turn: Lanes) -> tuple[Lanes, Lanes]:
    """The cosine and sine of 2 pi `turn`, for |turn| <= 1 / 2, from those of half that angle."""
    half = math.pi * turn
    cosine, sine = _series(_COSINE_SERIES, half * half), half * _series(_SINE_SERIES, half * half)
    return (cosine - sine) * (cosine + sine), 2.0 * cosine * sine


@inlined
def one_minus_exp(x: Lanes) -> Lanes:
    """1 - exp(x), accurate near zero."""
    return where(abs(x) < 1e-3, -x * fma(x, fma(x, fma(x, 1 / 24, 1 / 6), 0.5), 1.0), 1.0 - exp(x))


@inlined
def softplus(x: Lanes) -> tuple[Lanes, Lanes]:
    """log(1 + exp(x)) and its slope, the logistic function."""
    small = exp(-abs(x))
    return where(x > 0.0, x, 0.0) + log(1.0 + small), where(x > 0.0, 1.0, small) / (1.0 + small)


@inlined
def logistic(x: Lanes) -> tuple[Lanes, Lanes]:
    """The logistic function and 1 minus it, each precise in its own tail."""
    odds = exp(-abs(x))
    larger = 1.0 / (1.0 + odds)
    return where(x > 0.0, larger, odds * larger), where(x > 0.0, odds * larger, larger)


@inlined
def softmax(count: int, logits: Tile, shares: Tile) -> Lanes:
    """log(1 + sum exp(logits)). Writes its slopes, the probabilities of the categories after the first."""
    top = splat(0.0)
    for j in range(count):
        top = where(logits[j] > top, logits[j], top)
    normaliser = exp(-top)
    for j in range(count):
        shares[j] = exp(logits[j] - top)
        normaliser += shares[j]
    inverse = 1.0 / normaliser
    for j in range(count):
        shares[j] *= inverse
    return top + log(normaliser)


@inlined
def scaled_normal_tail(x: Lanes) -> Lanes:
    """The standard normal's probability above x, times exp(x^2 / 2), for x >= 0; to 12 digits."""
    t = _TAIL_BEND / (x + _TAIL_BEND)
    return t * _series(_TAIL_SERIES, fma(t, 2.0, -1.0))


@inlined
def digamma(x: float) -> float:
    """For x > 0: the recurrence up to 10, then the asymptotic series."""
    value = 0.0
    while x < 10.0:
        value -= 1.0 / x
        x += 1.0
    r = 1.0 / (x * x)
    return value + math.log(x) - 0.5 / x - r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r / 240)))


@inlined
def normal_tail(x: Lanes) -> tuple[Lanes, Lanes]:
    """The standard normal's probability beyond |x|, and its density at x."""
    scale = where(abs(x) > 37.0, 0.0, exp(-0.5 * x * x))
    return scale * scaled_normal_tail(abs(x)), scale * (1 / math.sqrt(2 * math.pi))


@inlined
def dot_row(start: Lanes, a: Tile, row: int, x: Tile, count: int) -> Lanes:
    """start + a[row, :count] . x[:count]"""
    for j in range(count):
        start = fma(a[row, j], x[j], start)
    return start


@inlined
def dot_column(start: Lanes, a: Tile, column: int, x: Tile, count: int) -> Lanes:
    """start + a[:count, column] . x[:count]"""
    for i in range(count):
        start = fma(a[i, column], x[i], start)
    return start


@inlined
def copy(target: Tile, source: Tile, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@inlined
def clear(target: Tile, count: int) -> None:
    for i in range(count):
        target[i] = 0.0


@inlined
def fill_lanes(work: Floats, start: int, items: Floats, first: int, count: int) -> None:
    """Put one item in each lane of `work`, from its row `start`. The items are those from `first`, of `count` in all.

    Fewer `items` than that are taken in a cycle, and spare lanes repeat the last.
    """
    for k in range(LANES):
        item = min(first + k, count - 1)
        if item >= len(items):
            item %= len(items)
        for j in range(items.shape[1]):
            work[start + j, k] = items[item, j]
