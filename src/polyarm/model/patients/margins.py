"""One covariate's distribution in an arm that gives only its mean and SD: its values at given normal scores."""

from collections.abc import Callable

import numpy as np
from scipy import special

from polyarm.arrays import Floats, Ints

SCORES = np.linspace(-5.0, 5.0, 201)  # a margin is its values at these
_WEIGHTS = np.exp(-(SCORES**2) / 2) / np.exp(-(SCORES**2) / 2).sum()
_BISECTIONS = 30


def _moments(values: Floats) -> tuple[float, float]:
    mean = _WEIGHTS @ values
    return float(mean), float(np.sqrt(_WEIGHTS @ (values - mean) ** 2))


def _solved(rising: Callable[[float], float], wanted: float, low: float, high: float) -> float:
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if rising(middle) < wanted:
            low = middle
        else:
            high = middle
    return (low + high) / 2


def observed_shape(values: Floats, study: Ints) -> Floats:
    """The patients' values within their studies: as ratios to the study's mean if none is negative, or differences."""
    means = (np.bincount(study, values) / np.maximum(np.bincount(study), 1))[study]
    within = values / means if values.min() >= 0 and means.min() > 0 else values - means
    return np.asarray(np.quantile(within, special.ndtr(SCORES)))


def _like(shape: Floats, mean: float, sd: float) -> Floats:
    """A power of a shape that is never negative, which keeps it so; otherwise a shift and a stretch."""
    if shape[0] >= 0 and mean > 0:

        def variation(power: float) -> float:
            own_mean, own_sd = _moments((shape / shape[-1]) ** power)
            return own_sd / own_mean

        if variation(0.05) < sd / mean < variation(8.0):
            shape = shape ** _solved(variation, sd / mean, 0.05, 8.0)
    own_mean, own_sd = _moments(shape)
    return mean + sd * (shape - own_mean) / own_sd


def _logit_normal(mean: float, sd: float, top: float) -> Floats:
    """By Newton's method on the logit's mean and the log of its SD."""
    guess = np.array([special.logit(mean / top), np.log(min(sd / (mean * (1 - mean / top)), 2.0))])
    for _ in range(_BISECTIONS):
        shares = special.expit(guess[0] + np.exp(guess[1]) * SCORES)
        own_mean, own_sd = _moments(shares)
        slopes = shares * (1 - shares) * np.array([np.ones(len(SCORES)), np.exp(guess[1]) * SCORES])
        jacobian = np.array([slopes @ _WEIGHTS, slopes @ (_WEIGHTS * (shares - own_mean)) / own_sd])
        step = np.linalg.solve(jacobian, [mean / top - own_mean, sd / top - own_sd])
        guess += np.clip(step, -1.0, 1.0)
        if np.abs(step).max() < 1e-8:
            break
    return np.asarray(top * shares)


def impossible(family: str, mean: float, sd: float, top: float) -> str:
    """Why no distribution of the family has this mean and SD, or nothing. A logit-normal one lies below `top`."""
    if family in ("gamma", "log_normal", "logit_normal") and mean <= 0:
        return "a mean above 0"
    if family == "logit_normal" and sd**2 >= 0.95 * mean * (top - mean):
        return f"values between 0 and {top:g}"
    return ""


def margin(family: str, mean: float, sd: float, shape: Floats, top: float) -> Floats:
    """`shape` is the observed one."""
    if sd == 0:
        return np.full(len(SCORES), mean)
    if family == "gamma":
        return np.asarray(special.gammaincinv((mean / sd) ** 2, special.ndtr(SCORES)) * sd**2 / mean)
    if family == "log_normal":
        variance = np.log1p((sd / mean) ** 2)
        return np.asarray(mean * np.exp(np.sqrt(variance) * SCORES - variance / 2))
    if family == "logit_normal":
        return _logit_normal(mean, sd, top)
    if family == "normal" or np.ptp(shape) == 0:
        return mean + sd * SCORES
    return _like(shape, mean, sd)
