"""What a bias does to one arm: to its numbers, and to its likelihood.

A bias is added to the arm's own estimate on the link scale. Counts keep their size and change their events.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.data.network import Network
from polyarm.engine.kernels.likelihoods import TRAITS, evaluate
from polyarm.likelihoods.counts import Events
from polyarm.likelihoods.means.continuous import pooled_sd
from polyarm.likelihoods.measures import Scale
from polyarm.likelihoods.registry import likelihood_of
from polyarm.model.design import Design

_FEWEST = 0.5  # events, and patients without one, that a bias must leave
_STEP = 1e-5
_LEAST_CURVATURE = 1e-8


class Expansion(NamedTuple):
    """A log likelihood near some predictors. `weight` is its curvature, or a positive stand-in."""

    value: Floats
    slope: Floats
    weight: Floats


def biased_events(network: Network, scale: Scale, rows: Ints, bias: Floats) -> Floats:
    sizes = likelihood_of(network).sizes(network)[rows]
    with np.errstate(divide="ignore"):
        return sizes * scale.function.inverse(scale.function.of(network.events[rows] / sizes) + bias)


def biased_network(network: Network, scale: Scale, row: int, bias: float) -> Network:
    """For an arm of events or a mean. Under a ratio of means its SD changes in proportion."""
    rows = np.arange(len(network.study))
    biases = np.where(rows == row, bias, 0.0)
    if isinstance(likelihood_of(network), Events):
        return replace(
            network, events=np.where(rows == row, biased_events(network, scale, rows, biases), network.events)
        )
    if scale.is_ratio:
        factors = np.exp(biases)
        return replace(network, mean=network.mean * factors, sd=network.sd * factors, se=network.se * factors)
    return replace(network, mean=network.mean + biases * (pooled_sd(network)[row] if scale.is_standardised else 1.0))


@dataclass(frozen=True, eq=False)
class Counted:
    """Arms of events, by the fit's own likelihood. `network` has the counts before any zero correction."""

    network: Network
    design: Design
    likelihood: Events

    def reach(self, rows: Ints, signs: Floats) -> Floats:
        """The largest bias of each sign that the counts allow. An empty cell has no estimate to add to."""
        link, sizes = self.design.scale.function, self.likelihood.sizes(self.network)[rows]
        most = sizes - _FEWEST if self.likelihood.gives_risks else np.full(len(rows), np.inf)
        with np.errstate(divide="ignore", invalid="ignore"):
            reach = signs * (
                link.of(np.where(signs > 0, most, _FEWEST) / sizes) - link.of(self.network.events[rows] / sizes)
            )
        has_estimate = (self.likelihood.cells(self.network)[rows] > 0).all(axis=1)
        return np.where(has_estimate & (reach > 0), reach, 0.0)

    def data(self, rows: Ints, bias: Floats) -> Floats:
        """(..., field)."""
        gained = biased_events(self.network, self.design.scale, rows, bias) - self.network.events[rows]
        data = self.design.observations.data[rows]
        data[..., :2] += self.likelihood.kernel_data(gained.ravel(), np.zeros(gained.size)).reshape(*rows.shape, 2)
        return data

    def expanded(self, data: Floats, eta: Floats) -> Expansion:
        both = np.stack([eta, eta - _STEP])[..., None]
        values, slopes = evaluate(self.design.observations.kernel, data, both)
        weight = (slopes[1] - slopes[0])[..., 0] / _STEP
        return Expansion(values[0], slopes[0, ..., 0], np.maximum(weight, _LEAST_CURVATURE))

    def allowed(self, eta: Floats, move: Floats) -> Floats:
        """As much of a Newton step as is safe."""
        return TRAITS[self.design.observations.kernel].allowed_move(eta, np.clip(move, -1.5, 1.5))


@dataclass(frozen=True, eq=False)
class Measured:
    """Means and contrasts, each with a Student t likelihood. The arrays have an entry for each row of the network."""

    level: Floats
    variance: Floats
    df: Floats

    def reach(self, rows: Ints, signs: Floats) -> Floats:
        return np.full(len(rows), np.inf)

    def data(self, rows: Ints, bias: Floats) -> Floats:
        return np.stack([self.level[rows] + bias, self.variance[rows], np.minimum(self.df[rows], 1e12)], axis=-1)

    def expanded(self, data: Floats, eta: Floats) -> Expansion:
        level, variance, df = np.moveaxis(data, -1, 0)
        squares = (level - eta) ** 2 / (variance * df)
        weight = (df + 1) / (df * variance * (1 + squares))
        return Expansion(-(df + 1) / 2 * np.log1p(squares), weight * (level - eta), weight)

    def allowed(self, eta: Floats, move: Floats) -> Floats:
        return move
