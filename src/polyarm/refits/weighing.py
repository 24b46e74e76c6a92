"""The draws of one fit as several posteriors: itself, or others that importance weights make of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from polyarm import thresholds
from polyarm.arrays import Bools, Floats, Ints
from polyarm.results.model_fit.smoothing import smoothed_weights

_LEVELS = np.array([0.025, 0.5, 0.975])
_KNOTS = ndtr(np.linspace(-4, 4, 161))  # shares of the draws, between which a weighted distribution is taken as linear


def _by_row(draws: Floats | Ints | Bools) -> Floats:
    """(chain, draw, row) as (row, draw of any chain)."""
    return np.ascontiguousarray(draws.reshape(-1, draws.shape[2]).T, float)


class Weighing(Protocol):
    """Summaries of draws (chain, draw, row), as (case, row)."""

    @property
    def kept(self) -> Floats:
        """For each case, the share of the draws' worth that its weights keep."""

    def means(self, draws: Floats | Ints | Bools) -> Floats: ...

    def limits(self, draws: Floats) -> Floats:
        """The lower limit of the 95% interval, the median and the upper limit, on a first axis."""


class Equally:
    """One case: the posterior itself."""

    kept = np.ones(1)

    def means(self, draws: Floats | Ints | Bools) -> Floats:
        return np.asarray(_by_row(draws).mean(axis=1)[None])

    def limits(self, draws: Floats) -> Floats:
        return np.asarray(np.quantile(np.sort(_by_row(draws), axis=1), _LEVELS, axis=1)[:, None])


@dataclass(frozen=True, eq=False)
class Weighted:
    weights: Floats  # (draw of any chain, case); each case's sum to 1

    @cached_property
    def kept(self) -> Floats:
        return np.asarray(1 / (len(self.weights) * np.einsum("dc,dc->c", self.weights, self.weights)))

    def means(self, draws: Floats | Ints | Bools) -> Floats:
        return np.asarray((_by_row(draws) @ self.weights).T)

    def limits(self, draws: Floats) -> Floats:
        return np.dstack([self._limits(row) for row in _by_row(draws)])

    def _limits(self, row: Floats) -> Floats:
        """The weights are summed between knots of the sorted draws, so that all cases share one sort."""
        count, order = len(row), np.argsort(row)
        ends = np.unique(np.round(count * np.array([0, *_KNOTS, *_LEVELS, 1])).astype(np.intp))
        knots = (row[order[np.maximum(ends - 1, 0)]] + row[order[np.minimum(ends, count - 1)]]) / 2
        masses = sparse.csr_array((np.ones(count), order, ends)) @ self.weights
        below = np.cumsum(masses, axis=0)
        span, case = (below < _LEVELS[:, None, None]).sum(axis=1), np.arange(masses.shape[1])
        beyond = (below[span, case] - _LEVELS[:, None]) / masses[span, case]
        return np.asarray(knots[span + 1] - beyond * np.diff(knots)[span])


class Importance(NamedTuple):
    """Pareto-smoothed weights, and for each case its Pareto k."""

    weighted: Weighted
    pareto_k: Floats

    @classmethod
    def of(cls, log_ratios: Floats) -> "Importance":
        """From (case, draw of any chain)."""
        log_weights, pareto_k = smoothed_weights(log_ratios)
        return cls(Weighted(np.exp(log_weights.T, order="C")), pareto_k)

    def are_reliable(self, ess: float, most_k: float) -> Bools:
        """`ess` is that of the draws without weights."""
        effective = min(ess, len(self.weighted.weights)) * self.weighted.kept
        return np.asarray((self.pareto_k <= most_k) & (effective >= thresholds.WEIGHTED_ESS))

    def of_cases(self, chosen: Bools) -> Weighted:
        return Weighted(self.weighted.weights.compress(chosen, axis=1))
