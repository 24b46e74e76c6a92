"""The posterior of one contrast by numerical integration, which resolves shifts that sampling would bury in noise.

The contrast runs over a grid. At each node the other parameters are integrated out on scrambled Sobol points, which are
spread by slices through the posterior and weighted by its exact density. Every call uses the same points, so most of
the error cancels between two data sets. Independent scramblings, and a grid of half the nodes, measure what is left.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from polyarm.arrays import Floats
from polyarm.engine.coordinates.approximation import choose_coordinates
from polyarm.trial.design import TrialDesign

REPLICATES = 8
_SLICE = np.sinh(np.linspace(-9.0, 9.0, 241))  # in SDs; it reaches the far tails of a Student t prior
_EDGES = np.sinh(np.linspace(-9.0, 9.0, 8001))
_NODES = np.linspace(-8.0, 8.0, 161)  # the contrast is its centre plus 2 sinh(node) SDs
_PILOT_POINTS, _NEGLIGIBLE = 16, 1e-7
_REFINEMENT = 16


@dataclass(frozen=True, eq=False)
class Integral:
    """The mean, the SD, then the quantiles asked for."""

    values: Floats
    replicates: Floats  # (replicate, value): from each scrambling alone
    coarse: Floats  # from every other node

    def __sub__(self, other: "Integral") -> "Integral":
        return Integral(self.values - other.values, self.replicates - other.replicates, self.coarse - other.coarse)

    @property
    def errors(self) -> Floats:
        """The standard error over the scramblings, combined with the change on halving the grid."""
        return np.asarray(np.hypot(self.replicates.std(axis=0, ddof=1) / REPLICATES**0.5, self.values - self.coarse))


@lru_cache(maxsize=4)
def _points(dimension: int, count: int) -> Floats:
    """(replicate and point, dimension)"""
    from scipy.stats import qmc

    return np.vstack([qmc.Sobol(dimension, seed=seed).random(count) for seed in range(REPLICATES)])


def _stretching(design: TrialDesign) -> Floats:
    """(residual SD, predictor or slope): the power of each SD to which its spread is about proportional."""
    data, count = design.data, design.observations.sd_count
    owners = [*range(len(data.arms)), *(arm for _, arm in data.slopes)]
    powers = np.full((count, len(owners)), 1 / max(count, 1))
    for place, arm in enumerate(owners):
        if count > 1 and arm is not None:
            powers[:, place] = np.arange(count) == arm
    return powers


class _Coordinates:
    """Nearly independent coordinates about the mode. The last moves only `gridded`, the pair's less certain arm."""

    def __init__(self, design: TrialDesign, treatment: int, versus: int) -> None:
        found = choose_coordinates(design.problem).coefficients
        self.design, self.centre = design, design.to_parameters @ found.centre
        root, arms, count = design.to_parameters @ found.root, len(design.data.arms), len(design.priors)
        self.partner, self.gridded = sorted((treatment, versus), key=lambda arm: float(root[arm] @ root[arm]))
        others = [arm for arm in range(arms) if arm not in (treatment, versus)]
        order = [*reversed(range(arms, count)), self.partner, *others, self.gridded]
        # An arm that nothing ties to the pair is a factor of the posterior, and integrating it would only add error.
        apart = [arm for arm in others if design.link(arm, treatment, versus) == "none"]
        self.locations = design.observations.x.shape[1]
        if design.observations.sd_count > 1:
            apart += [self.locations + arm for arm in apart]
        self.stretching = _stretching(design)
        self.axes = [axis for axis in range(count - 1) if order[axis] not in apart]
        self.root = root @ np.linalg.qr(root[order].T)[0]
        self.root *= np.sign(self.root[order, np.arange(count)])
        self.sd = float(np.linalg.norm(root[treatment] - root[versus]))

    def parameters(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """And the log of the factor by which the residual SDs stretch each arm's predictor and each slope."""
        moves = coordinates @ self.root.T
        stretch = np.clip(moves[..., self.locations :], -30.0, 30.0) @ self.stretching
        moves[..., : self.locations] *= np.exp(stretch)
        return self.centre + moves, stretch

    def _slice(self, axis: int) -> Floats:
        """The density from which one coordinate is drawn, constant between the `_EDGES`.

        It is wider than the slice, so that the weights fall smoothly to zero; less so in many dimensions, where
        that would waste most of the points.
        """
        design, count, middles = self.design, len(self.centre), (_EDGES[1:] + _EDGES[:-1]) / 2
        parameters, stretch = self.parameters(np.outer(_SLICE, np.eye(count)[axis]))
        logs = design.observations.log_likelihood(parameters) + design.log_prior(parameters) + stretch.sum(axis=1)
        logs = np.nan_to_num(logs - np.nanmax(logs), nan=-1e4, neginf=-1e4)
        density = np.exp(np.interp(middles, _SLICE, logs) * (1 - 1 / math.sqrt(2 * count)))
        if any(prior.bounded for prior in design.densities):  # a bound that cuts this slice may not cut the others
            density += 0.2 * np.exp(-(middles**2) / 4)
        return np.asarray(density)

    def spread(self, uniforms: Floats) -> tuple[Floats, Floats]:
        """Parameters for points of the unit cube, and the log of the volume that each stands for."""
        count = len(self.centre)
        coordinates, log_volume = np.zeros((len(uniforms), count)), np.zeros(len(uniforms))
        for axis, levels in zip(self.axes, uniforms.T, strict=True):
            density = self._slice(axis)
            mass = np.append(0.0, np.cumsum(density * np.diff(_EDGES)))
            coordinates[:, axis] = np.interp(levels * mass[-1], mass, _EDGES)
            log_volume -= np.log(density[np.searchsorted(mass, levels * mass[-1], "right") - 1])
        parameters, stretch = self.parameters(coordinates)
        return parameters, log_volume + stretch.sum(axis=1) - stretch[:, self.gridded]


def _summaries(nodes: Floats, masses: Floats, levels: Floats) -> Floats:
    """(curve, value), in SDs about the centre, from densities (curve, node) that are per unit of the nodes."""
    from scipy.interpolate import CubicSpline

    edges = np.linspace(nodes[0], nodes[-1], _REFINEMENT * len(nodes))
    effects = 2 * np.sinh(middles := (edges[1:] + edges[:-1]) / 2)
    weights = np.maximum(CubicSpline(nodes, masses, axis=1)(middles), 0.0)
    weights /= weights.sum(axis=1, keepdims=True)
    mean = weights @ effects
    quantiles = [2 * np.sinh(np.interp(levels, below, edges[1:])) for below in weights.cumsum(axis=1)]
    return np.column_stack([mean, np.sqrt(weights @ effects**2 - mean**2), quantiles])


@np.errstate(all="ignore")
def integrate_contrast(design: TrialDesign, treatment: int, versus: int, levels: Floats, points: int) -> Integral:
    """`points`, for each replicate, is a power of two. The posterior must be proper."""
    coordinates, observations = _Coordinates(design, treatment, versus), design.observations
    gridded, partner = coordinates.gridded, coordinates.partner
    own, others = (observations.take(rows) for rows in (observations.arm == gridded, observations.arm != gridded))
    centre = coordinates.centre[treatment] - coordinates.centre[versus]
    parameters, log_volume = coordinates.spread(_points(len(coordinates.axes), points))
    log_weight = log_volume + others.log_likelihood(parameters)

    def log_masses(nodes: Floats, some: slice) -> Floats:
        """For each node, summed over some of the points."""
        grid = np.repeat(parameters[some, None], len(nodes), axis=1)
        effects = centre + 2 * coordinates.sd * np.sinh(nodes)
        grid[:, :, gridded] = grid[:, :, partner] + (effects if gridded == treatment else -effects)
        logs = log_weight[some, None] + own.log_likelihood(grid) + design.log_prior(grid)
        logs[np.isnan(logs)] = -np.inf
        top = logs.max(initial=-1e300)
        return np.asarray(top + np.log(np.exp(logs - top).sum(axis=0) * np.cosh(nodes)))

    pilot = special.softmax(log_masses(_NODES, slice(_PILOT_POINTS)))
    needed = np.flatnonzero(pilot * np.cosh(_NODES) ** 2 > _NEGLIGIBLE * pilot.max())
    nodes = _NODES[max(needed[0] - 3, 0) // 2 * 2 : needed[-1] + 4]
    if any(prior.bounded for prior in design.densities):  # the density may end in a cliff
        nodes = np.linspace(nodes[0], nodes[-1], 16 * len(nodes) + 1)
    replicates = special.softmax([log_masses(nodes, slice(k * points, (k + 1) * points)) for k in range(REPLICATES)])
    pooled = replicates.sum(axis=0, keepdims=True)
    standard = [_summaries(nodes, np.vstack([pooled, replicates]), levels)]
    standard.append(_summaries(nodes[::2], pooled[:, ::2], levels))
    values = np.vstack(standard) * coordinates.sd + centre * (np.arange(2 + len(levels)) != 1)
    return Integral(values[0], values[1:-1], values[-1])
