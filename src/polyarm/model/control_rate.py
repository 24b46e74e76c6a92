"""Recognise a covariate that was computed from the control arms' observed outcomes.

An honest covariate may follow the true control rates as closely as it likes, but it cannot follow their sampling
errors. So a match must be within rounding, or a small part of a standard error, and be beyond coincidence.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit, ndtr, ndtri

from polyarm.arrays import Floats, Ints
from polyarm.data.network import Network
from polyarm.data.outcomes import outcome_events
from polyarm.likelihoods.means.continuous import pooled_sd
from polyarm.likelihoods.registry import likelihood_of
from polyarm.reading.revising import named_like_control

_CORRECTIONS = (0.0, 0.5, 1.0)
_FACTORS = (1.0, 10.0, 100.0, 1e3, 1e4, 1e5)  # per cent, per 1,000 and so on
_OF_AMOUNT: tuple[Callable[[Floats], Floats], ...] = (np.positive, np.log, np.log10, np.sqrt)
_OF_RISK: tuple[Callable[[Floats], Floats], ...] = (
    *_OF_AMOUNT,
    logit,
    ndtri,
    lambda risk: 1 - risk,
    lambda risk: risk / (1 - risk),
    lambda risk: -np.log1p(-risk),
    lambda risk: np.log(-np.log1p(-risk)),
    lambda risk: np.arcsin(np.sqrt(risk)),
)
_COINCIDENCE, _COINCIDENCE_OF_LINE = 2e-3, 1e-5  # a free line fits by luck far more often than a named scale does
_COINCIDENCE_OF_SPLIT = 0.02
_PART_OF_ERROR = 0.25
_MOST_DECIMALS = 8


def restates_control(network: Network, covariate: Floats) -> bool:
    """Whether a value for each arm is, on some scale, the observed outcome of its study's control."""
    with np.errstate(all="ignore"):
        outcomes = list(_outcomes(network))
        for control, carrier in _controls(network):
            for outcome, error in outcomes:
                known = np.isfinite(outcome[control]) & np.isfinite(error[control])
                x = covariate[carrier[known]]
                y = outcome[control[known]]
                if len(x) < 2 or np.ptp(x) == 0 or np.ptp(y) == 0:
                    continue
                if is_rounded_copy(x, y) or _is_on_line(x, y, error[control[known]]):
                    return True
    return False


def splits_control(network: Network, covariate: NDArray[Any]) -> bool:
    """Whether two levels divide the controls' outcomes into high and low, more cleanly than their errors allow."""
    levels, level = np.unique(covariate, return_inverse=True)
    if len(levels) != 2:
        return False
    with np.errstate(all="ignore"):
        for control, carrier in _controls(network):
            for outcome, error, _ in _natural_outcomes(network):
                known = np.isfinite(outcome[control]) & (error[control] > 0)
                y, is_second = outcome[control[known]], level[carrier[known]] == 1
                if is_second.all() or not is_second.any():
                    continue
                low, high = sorted((y[is_second], y[~is_second]), key=np.mean)
                cut = (low.max() + high.min()) / 2
                chance = ndtr(np.abs(y - cut) / error[control[known]]).prod()  # that no study would cross the cut
                if low.max() < high.min() and chance < _COINCIDENCE_OF_SPLIT:
                    return True
    return False


def _controls(network: Network) -> Iterator[tuple[Ints, Ints]]:
    """The arms that may be the controls, and the arms of the same studies that may carry their outcome."""
    names = dict.fromkeys([network.reference, named_like_control(network.treatments) or network.reference])
    choices = [np.flatnonzero(network.treatment == network.treatments.index(name)) for name in names]
    for arms in (*choices, network.first_arm):
        first = network.first_arm[network.study[arms]]
        yield arms, arms
        yield arms, np.where(arms == first, first + 1, first)


def _outcomes(network: Network) -> Iterator[tuple[Floats, Floats]]:
    """Each arm's outcome and its standard error on every usual scale. NaN where a scale does not apply."""
    for value, error, transforms in _natural_outcomes(network):
        for transform in transforms:
            yield transform(value), np.abs(transform(value + 1e-6 * error) - transform(value)) / 1e-6


def _natural_outcomes(network: Network) -> Iterator[tuple[Floats, Floats, tuple[Callable[[Floats], Floats], ...]]]:
    if likelihood_of(network).is_continuous:
        sd = pooled_sd(network)
        yield network.mean, network.se, _OF_AMOUNT
        yield network.mean / sd, network.se / sd, (np.positive,)
        return
    for events in outcome_events(network).T:
        for added in _CORRECTIONS:
            # A zero cell may have been corrected in any way, so the uncorrected scales leave it out.
            count = np.where((events + added > 0) & (events - added != network.n), events + added, np.nan)
            risk = count / (network.n + 2 * added)
            error = np.sqrt(risk * (1 - risk) / network.n)
            yield risk, error, _OF_RISK
            yield -np.log1p(-risk) / network.time, error / (1 - risk) / network.time, _OF_AMOUNT
            for exposure in (network.exposure, network.n * network.time, 1.0):
                yield count / exposure, np.sqrt(count) / exposure, _OF_AMOUNT


def _last_digit(x: Floats) -> float:
    """The unit to which the values were rounded, before any centring."""
    gaps = x - x[0]
    places = next((k for k in range(_MOST_DECIMALS) if np.abs(gaps - gaps.round(k)).max() < 1e-10), _MOST_DECIMALS)
    return 10.0**-places


def is_rounded_copy(x: Floats, y: Floats) -> bool:
    """Whether x is y in a usual unit, or y about a centre within its range."""
    digit = _last_digit(x)
    chance = digit / np.ptp(x)  # that one value agrees by luck
    for factor in _FACTORS:
        gap = factor * y - x
        if np.abs(gap).max() <= 0.501 * digit and chance ** len(x) < _COINCIDENCE:
            return True
        is_centred = x.min() <= 0 <= x.max() and np.ptp(gap) <= 1.001 * digit
        if is_centred and chance ** (len(x) - 1) < _COINCIDENCE:
            return True
    return False


def _is_on_line(x: Floats, y: Floats, error: Floats) -> bool:
    """Whether x is any linear function of y. Whole or evenly spaced values, such as years or doses, are not tried."""
    steps = np.diff(np.unique(x))
    digit = _last_digit(x)
    if digit == 1 or np.allclose(steps, steps[0]):
        return False
    slope = np.cov(x, y)[0, 1] / np.var(y, ddof=1)
    residual = x - x.mean() - slope * (y - y.mean())
    part = min(_PART_OF_ERROR, _COINCIDENCE ** (1 / (len(x) - 2)))  # a few sampling errors can all be small by luck
    allowed = np.maximum(digit, part * abs(slope) * error)
    chance = max(residual.std(), digit / 4) / x.std()
    return bool((np.abs(residual) <= allowed).all() and chance ** (len(x) - 2) < _COINCIDENCE_OF_LINE)
