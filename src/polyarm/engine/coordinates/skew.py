"""Bend the coordinates of baselines that few events leave skewed.

A study without events bounds its baseline steeply above and only by the prior below. No one step size suits both
sides, so the hyperbola of `StudyCoordinates.bend` is fitted to three quantiles of each baseline's conditional.
"""

import math

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.coordinates.expansion import Expansion, Point, times
from polyarm.engine.kernels import likelihoods, priors
from polyarm.engine.problem import Studies

_NEARLY_NORMAL = 0.4  # a baseline with a smaller SD than this has about six events or more behind it
_GRID = np.sinh(np.linspace(-3.2, 3.2, 49))  # in SDs at the mode
_LEVELS = np.array([math.erfc(-z / math.sqrt(2)) / 2 for z in (-2, 0, 2)])
_STEEPEST = 0.97  # of the straight part's slope, so that the bent map always rises


def _quantiles(log_density: Floats) -> Floats:
    """(grid, study) -> (level, study), by the trapezium rule."""
    density = np.exp(log_density - log_density.max(axis=0))
    mass = (density[1:] + density[:-1]) * np.diff(_GRID)[:, None]
    mass /= mass.sum(axis=0)
    filled = np.clip((_LEVELS[:, None, None] - np.cumsum(mass, axis=0)) / np.maximum(mass, 1e-300) + 1, 0, 1)
    quantiles: Floats = _GRID[0] + np.diff(_GRID) @ filled
    return quantiles


def fit_bend(group: Studies, point: Point, expansion: Expansion) -> Floats | None:
    root = expansion.study.baseline_root
    skewed = np.flatnonzero((np.abs(root) > _NEARLY_NORMAL).any(axis=(1, 2)))
    unsuited = not likelihoods.traits_of(group.kernel).is_bent
    if unsuited or not len(skewed) or any(prior.bounded for prior in group.baseline_priors):
        return None
    bend = np.tile([0.0, 1.0, 0.0], (*root.shape[:2], 1))
    eta, b = point.eta[skewed], expansion.design[skewed, :, -root.shape[1] :]
    for i in range(root.shape[1]):
        along = root[skewed, :, i]
        moved = eta + _GRID[:, None, None, None] * times(b, along).reshape(eta.shape)
        log_density = likelihoods.evaluate(group.kernel, group.data[skewed], moved)[0].sum(axis=2)
        for j, prior in enumerate(group.baseline_priors):
            baselines = point.baselines[skewed, j] + _GRID[:, None] * along[:, j]
            log_density += priors.evaluate(prior, baselines.ravel()).reshape(baselines.shape)
        low, median, high = _quantiles(np.nan_to_num(log_density, nan=-1e300, neginf=-1e300))
        slope = (high - low) / 4
        bow = np.clip(((high + low) / 2 - median) / (math.sqrt(8) - 2), -_STEEPEST * slope, _STEEPEST * slope)
        bend[skewed, i] = np.stack([median - 2 * bow, slope, bow], axis=1)
    return bend
