"""Log prior densities, up to a constant, each with its slope."""

from typing import Any, TypeAlias

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.families import Density, Family, Inverse
from polyarm.engine.simd.compiling import entry, inlined, kernel
from polyarm.engine.simd.elementary import exp, log, normal_tail, one_minus_exp, softplus
from polyarm.engine.simd.lanes import LANES, Lanes, splat, tile, where

Record: TypeAlias = Any  # one row of a structured array

DENSITY = np.dtype(
    [("family", "i8"), ("inverse", "i8")] + [(name, "f8") for name in ("location", "rate", "shape", "lower", "upper")]
)


def as_record(prior: Density) -> tuple[float, ...]:
    return prior.family, prior.inverse, prior.location, 1 / prior.scale, prior.shape, prior.lower, prior.upper


@inlined
def _invert_link(inverse: int, x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The natural quantity, the log of its derivative in x, and the slope of that log."""
    if inverse == Inverse.LOGIT:
        normaliser, risk = softplus(x)
        return risk, x - 2.0 * normaliser, 1.0 - 2.0 * risk
    if inverse == Inverse.PROBIT:
        tail = normal_tail(x)[0]
        return where(x > 0.0, 1.0 - tail, tail), -0.5 * x * x - 0.9189385332046727, -x
    rate = exp(x)
    if inverse == Inverse.CLOGLOG:
        return one_minus_exp(-rate), x - rate, 1.0 - rate
    return rate, x, splat(1.0)


@inlined
def _normal(prior: Record, x: Lanes) -> tuple[Lanes, Lanes]:
    score = (x - prior.location) * prior.rate
    return -0.5 * score * score, score * -prior.rate


@inlined
def _family(prior: Record, x: Lanes) -> tuple[Lanes, Lanes]:
    family = prior.family
    if family == Family.FLAT:
        return splat(0.0), splat(0.0)
    if family == Family.SYMMETRIC_BETA:
        room = (1.0 - x) * (1.0 + x)
        return (prior.shape - 1.0) * log(room), (2.0 - 2.0 * prior.shape) * x / room
    logged = family >= Family.GAMMA
    y = log(x) if logged else x
    if family == Family.GAMMA:
        return (prior.shape - 1.0) * y - prior.rate * x, (prior.shape - 1.0) / x - prior.rate
    value, slope = _normal(prior, y)
    if family == Family.STUDENT or family == Family.LOG_STUDENT:
        spread = prior.shape - 2.0 * value
        value, slope = -0.5 * (prior.shape + 1.0) * log(spread), slope * (prior.shape + 1.0) / spread
    return (value - y, (slope - 1.0) / x) if logged else (value, slope)


@kernel
def _any_prior(prior: Record, x: Lanes) -> tuple[Lanes, Lanes]:
    natural, log_derivative, curve = x, splat(0.0), splat(0.0)
    if prior.inverse != Inverse.IDENTITY:
        natural, log_derivative, curve = _invert_link(prior.inverse, x)
    value, slope = _family(prior, natural)
    if prior.inverse != Inverse.IDENTITY:
        slope = slope * exp(log_derivative) + curve
    return value + log_derivative, slope


@inlined
def log_prior(prior: Record, x: Lanes) -> tuple[Lanes, Lanes]:
    """For x inside the prior's bounds, which the change of variables sees to."""
    if prior.family == Family.NORMAL and prior.inverse == Inverse.IDENTITY:
        return _normal(prior, x)
    return _any_prior(prior, x)


@entry
def _evaluate(priors: Any, values: Floats) -> None:
    memory = tile(values)
    for i in range(len(values) // LANES):
        memory[i] = _any_prior(priors[0], memory[i])[0]


def evaluate(prior: Density, x: Floats) -> Floats:
    """The log density of each entry of a vector inside the prior's bounds."""
    values = np.concatenate([x, np.zeros(-len(x) % LANES)])
    _evaluate(np.array([as_record(prior)], dtype=DENSITY), values)
    return values[: len(x)]
