"""A hyperparameter's approximate marginal posterior on a grid, and the spline that makes it standard normal."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.families import Density, Family
from polyarm.engine.kernels import priors
from polyarm.engine.maps.constants import KNOTS

_COARSE, _FINE = 17, 600
_NEGLIGIBLE = 11.0  # log density below the peak
_TRUSTED = np.abs(KNOTS) <= 3  # further out the approximation is not believed, and the spline runs straight
_LEVELS = np.array([math.erfc(-z / math.sqrt(2)) / 2 for z in KNOTS[_TRUSTED]])


def constrain(prior: Density, y: Floats) -> tuple[Floats, Floats]:
    """The hyperparameter at y, its log or logit, and the log Jacobian."""
    if math.isinf(prior.upper):
        return prior.lower + np.exp(y), y
    normaliser = np.logaddexp(0.0, y)
    return prior.lower + (prior.upper - prior.lower) * np.exp(y - normaliser), y - 2 * normaliser


def typical_size(prior: Density) -> float:
    """A value in the bulk of a prior for an SD; infinite if it is flat without end."""
    if prior.family == Family.FLAT:
        return (prior.lower + prior.upper) / 2
    if prior.family in (Family.LOG_NORMAL, Family.LOG_STUDENT):
        return math.exp(prior.location)
    return prior.shape * prior.scale if prior.family == Family.GAMMA else max(prior.location, 0.0) + 0.7 * prior.scale


@dataclass(frozen=True, eq=False)
class Marginal:
    prior: Density
    spline: Floats

    def at(self, z: Floats | float) -> Floats:
        """The quantiles that match those of a standard normal."""
        return constrain(self.prior, np.asarray(np.interp(z, KNOTS, self.spline)))[0]


def _interpolate(grid: Floats, values: Floats, fine: Floats) -> Floats:
    """Catmull and Rom's cubic through equally spaced points."""
    place = np.clip((fine - grid[0]) / (grid[1] - grid[0]), 0, len(grid) - 1 - 1e-9)
    i, slopes = place.astype(int), np.gradient(values)
    t, rise = place - i, values[i + 1] - values[i]
    cubic: Floats = values[i] + t * (rise + (1 - t) * ((slopes[i] - rise) * (1 - t) + (rise - slopes[i + 1]) * t))
    return cubic


def marginal(prior: Density, log_likelihood: Callable[[Floats], Floats], data_size: float = 1.0) -> Marginal:
    """Narrow a grid until it resolves the posterior. `data_size` is an SD of the order that the data could suggest."""
    sizes = [size for size in (typical_size(prior), data_size) if 0 < size < math.inf] or [1.0]
    low, high = math.log(1e-5 * min(sizes)), math.log(300 * max(sizes))
    if math.isfinite(prior.upper):
        low, high = min(low - math.log(prior.upper - prior.lower), -12.0), 12.0
    for _ in range(6):
        grid, fine = np.linspace(low, high, _COARSE), np.linspace(low, high, _FINE)
        values, log_jacobian = constrain(prior, fine)
        likelihood = _interpolate(grid, log_likelihood(constrain(prior, grid)[0]), fine)
        log_density = likelihood + priors.evaluate(prior, values) + log_jacobian
        bulk, cell = fine[log_density > log_density.max() - _NEGLIGIBLE], grid[1] - grid[0]
        if bulk[-1] - bulk[0] > 6 * cell:
            break
        low, high = max(bulk[0] - cell, low), min(bulk[-1] + cell, high)
    weights = np.exp(log_density - log_density.max())
    quantiles = np.interp(_LEVELS, (np.cumsum(weights) - weights / 2) / weights.sum(), fine)
    gaps = np.maximum(np.diff(quantiles), 1e-9)
    spline = np.cumsum(np.concatenate([[quantiles[0] - 2 * gaps[0]], gaps[[0, 0]], gaps, gaps[[-1, -1]]]))
    return Marginal(prior, spline)
