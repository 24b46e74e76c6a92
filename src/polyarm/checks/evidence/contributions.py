"""The share of each comparison and study in an estimate.

An estimate is a weighted sum of the differences between arms of one study. In a plain network those weights form a
unit flow from one treatment to the other. A walker follows it, and each path gives its probability in equal parts to
the comparisons along it (Davies et al. 2022, Stat Med 41:2091-114). Covariates, components and shared class effects
carry evidence along no path, so there a share is that of the estimate's variance (Riley et al. 2018, Stat Methods Med
Res 27:2885-905).
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.checks.evidence.normal import NEGLIGIBLE, Arms, Solution
from polyarm.data.network import Network


class Pairs(NamedTuple):
    """Every two arms of one study. Together their weights count each arm once (Ruecker 2012)."""

    first: Ints
    second: Ints
    weight: Floats


class Shares(NamedTuple):
    """Of one estimate. Each sums to 1."""

    studies: Floats  # for each study of the network
    comparisons: Floats  # (treatment, treatment): symmetric, so that either triangle sums to 1


def _visits(start: int, steps: Floats) -> Floats:
    """(step, node): the probability of being at each node, until the walk has ended."""
    visits = [np.zeros(len(steps))]
    visits[0][start] = 1.0
    while len(visits) < len(steps) and (following := visits[-1] @ steps).any():
        visits.append(following)
    return np.array(visits)


def walked(flows: Floats, source: int, sink: int) -> Floats:
    """(from, to): each edge's share of an acyclic flow, over all paths without listing them.

    A walker who reaches an edge in k steps, and the sink m steps after it, gives it 1 / (k + m + 1).
    """
    outflows = flows.sum(axis=1, keepdims=True)
    steps = flows / np.where(outflows > 0, outflows, 1.0)
    before = _visits(source, steps)
    after = _visits(sink, steps.T)
    lengths = np.add.outer(np.arange(len(before)), np.arange(len(after))) + 1
    return np.asarray(steps * (before.T @ (1 / lengths) @ after))


@dataclass(frozen=True, eq=False)
class Contributions:
    """On one outcome, with the studies weighted at `tau`."""

    network: Network
    arms: Arms
    tau: float
    _known: dict[tuple[str, str], Shares | None] = field(default_factory=dict)

    @cached_property
    def _solution(self) -> Solution:
        return self.arms.solve(self.tau)

    @cached_property
    def _pairs(self) -> Pairs:
        arms, solution = self.arms, self._solution
        places = arms.by_study(np.arange(len(arms.y)))
        first, second = np.array([pair for own in places for pair in combinations(own, 2)]).T
        weight = solution.weights[first] * solution.weights[second] / solution.totals[arms.study[first]]
        return Pairs(first, second, weight)

    @cached_property
    def _whitened(self) -> Floats:
        return self._solution.whitened(self.arms.x)

    @cached_property
    def _differences(self) -> Floats:
        """(pair, term)."""
        return np.asarray(self.arms.x[self._pairs.first] - self.arms.x[self._pairs.second])

    @cached_property
    def is_walk(self) -> bool:
        """Whether each treatment has an effect of its own, and the same one in every study."""
        treatments = np.eye(len(self.network.treatments))[self.arms.treatment]
        plain = replace(self.arms, x=treatments).solve(self.tau).basis
        own = self._solution.basis
        return plain.shape == own.shape and bool(np.allclose(plain @ (plain.T @ own), own, atol=1e-5))

    def of(self, treatment: str, versus: str, row: Floats) -> Shares | None:
        """For the contrast that `row` makes of the model's terms. None if the studies' own estimates do not give it."""
        if (treatment, versus) not in self._known:
            index = self.network.treatments.index
            self._known[treatment, versus] = self._shares(index(treatment), index(versus), row)
        return self._known[treatment, versus]

    def _shares(self, treatment: int, versus: int, row: Floats) -> Shares | None:
        pairs, arms = self._pairs, self.arms
        potentials = self._whitened @ self._solution.whitened(row)
        drops = potentials[pairs.first] - potentials[pairs.second]
        flows = pairs.weight * drops
        if not row.any() or np.abs(flows @ self._differences - row).max() > 1e-4 * np.abs(row).max():
            return None
        high = arms.treatment[np.where(drops > 0, pairs.first, pairs.second)]
        low = arms.treatment[np.where(drops > 0, pairs.second, pairs.first)]
        shares = flows * drops
        if self.is_walk:
            flows = np.where((np.abs(flows) > NEGLIGIBLE) & (high != low), np.abs(flows), 0.0)
            totals = self._by_treatments(high, low, flows)
            edges = walked(totals, treatment, versus)
            if edges.sum() > 0.5:  # else components join what no study does
                shares = edges[high, low] * flows / np.maximum(totals[high, low], NEGLIGIBLE)
        shares = shares / shares.sum()
        studies = np.bincount(self.network.study[arms.rows[pairs.first]], shares, len(self.network.studies))
        directed = self._by_treatments(high, low, shares)
        return Shares(np.asarray(studies, float), directed + directed.T - np.diag(directed.diagonal()))

    def _by_treatments(self, first: Ints, second: Ints, values: Floats) -> Floats:
        count = len(self.network.treatments)
        return np.asarray(np.bincount(first * count + second, values, count**2).reshape(count, count), float)
