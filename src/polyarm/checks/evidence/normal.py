"""The arms' own estimates as normal, and the model's terms fitted to them by weighted least squares.

Arm a of study s has y_a ~ Normal(mu_s + x_a beta, v_a + tau^2 / 2). Each study's mu is removed by centring its arms on
their weighted mean, so nothing here depends on the order of arms or treatments.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from polyarm import thresholds
from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.geometry import arm_pairs
from polyarm.likelihoods.measures import Scale
from polyarm.results.arm_estimates import arm_estimates, telling_pairs
from polyarm.results.fitted import Fitted
from polyarm.thresholds import Z_95

NEGLIGIBLE = 1e-9
_GRID = np.geomspace(0.04, 30, 20)  # of an SD, in multiples of its usual size
_PRIOR_DF = 4


class Intervals(NamedTuple):
    """Medians and central 95% intervals, of some contrasts."""

    median: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def of_normals(cls, means: Floats, variances: Floats) -> "Intervals":
        reach = Z_95 * np.sqrt(variances)
        return cls(means, means - reach, means + reach)

    @classmethod
    def of_mixture(cls, means: Floats, variances: Floats, log_weights: Floats) -> "Intervals":
        """Of normal components on the first axis, by bisection."""
        weights, sds = normalised(log_weights), np.sqrt(np.maximum(variances, 1e-300))
        levels = np.array([[0.5], [0.025], [0.975]])
        low = np.tile((means - 3 * sds).min(axis=0), (3, 1))
        high = np.tile((means + 3 * sds).max(axis=0), (3, 1))
        for _ in range(30):
            middle = (low + high) / 2
            is_below = (weights * ndtr((middle[:, None] - means) / sds)).sum(axis=1) < levels
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        return cls(*(low + high) / 2)

    def some(self, chosen: slice) -> "Intervals":
        return Intervals(self.median[chosen], self.lower[chosen], self.upper[chosen])

    def signed(self, sign: int) -> "Intervals":
        return self if sign > 0 else Intervals(-self.median, -self.upper, -self.lower)

    def moved(self, before: "Intervals", after: "Intervals") -> "Intervals":
        """These, shifted and widened as an approximation's are from `before` to `after`. They never narrow."""
        median = self.median + after.median - before.median
        widening = np.maximum((after.upper - after.lower) / np.maximum(before.upper - before.lower, 1e-300), 1.0)
        lower = median - widening * (self.median - self.lower)
        return Intervals(median, lower, median + widening * (self.upper - self.median))


def normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max(axis=0))
    return np.asarray(weights / weights.sum(axis=0))


def usual_sd(scale: Scale) -> float:
    """Of heterogeneity or inconsistency."""
    sd = thresholds.USUAL_SD * scale.unit
    return sd / thresholds.LOG_ODDS_AN_SD if scale.in_outcome_units or scale.is_standardised else sd


def sd_grid(usual: float) -> tuple[Floats, Floats]:
    """Values of an SD, and the log of their weights under a half Student t about its usual size."""
    return _GRID * usual, np.log(_GRID) - (_PRIOR_DF + 1) / 2 * np.log1p(_GRID**2 / _PRIOR_DF)


def indicators(labels: Ints) -> sparse.csr_array:
    """(row, label): one where the row has that label."""
    return sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))


@dataclass(frozen=True, eq=False)
class Arms:
    """The `rows` of the network that tell something of one outcome. `study` numbers their studies from 0."""

    rows: Ints
    study: Ints
    treatment: Ints
    y: Floats
    variance: Floats
    x: Floats
    usual_sd: float  # of heterogeneity or inconsistency on this scale

    @classmethod
    def of(cls, fit: Fitted, outcome: int = 0) -> "Arms":
        """Ordered data have one effect, so each study gives the cut-off at which it is most precise."""
        network, design = fit.network, fit.design
        own = arm_estimates(network, fit.posterior)
        chosen = np.full(len(network.study), outcome)
        if design.gap_count:
            totals = np.add.reduceat(np.nan_to_num(own.variance, nan=np.inf), network.first_arm)
            chosen = totals.argmin(axis=1)[network.study]
        y, variance = (values[np.arange(len(chosen)), chosen] for values in (own.level, own.variance))
        variance = np.maximum(variance, NEGLIGIBLE * np.fmax.reduceat(variance, network.first_arm)[network.study])
        known = np.isfinite(y) & np.isfinite(variance)
        first, second = arm_pairs(network)
        telling = telling_pairs(network, design, first, second)[np.arange(len(first)), chosen[first]]
        telling &= known[first] & known[second]
        rows = np.flatnonzero(known & np.isin(network.study, network.study[first[telling]]))
        study = np.unique(network.study[rows], return_inverse=True)[1]
        x = design.arms_in_population(fit.model)[rows]
        return cls(rows, study, network.treatment[rows], y[rows], variance[rows], x, usual_sd(design.scale))

    @property
    def contrast_count(self) -> int:
        return len(self.y) - len(np.unique(self.study))

    @property
    def repeated_studies(self) -> int:
        """How many studies make a comparison that another makes too."""
        held = [set(own.tolist()) for own in self.by_study(self.treatment)]
        pairs = [list(combinations(sorted(own), 2)) for own in held]
        made = Counter(pair for own in pairs for pair in own)
        return sum(any(made[pair] > 1 for pair in own) for own in pairs)

    def by_study(self, values: Ints) -> list[Ints]:
        return np.split(values, np.flatnonzero(np.diff(self.study)) + 1)

    def sd_grid(self) -> tuple[Floats, Floats]:
        return sd_grid(self.usual_sd)

    def select(self, keep: Bools) -> "Arms":
        """With the arms marked in `keep`, which are those of whole studies."""
        study = np.unique(self.study[keep], return_inverse=True)[1]
        each = {name: getattr(self, name)[keep] for name in ("rows", "treatment", "y", "variance", "x")}
        return replace(self, study=study, **each)

    def with_term(self, column: Floats) -> "Arms":
        return replace(self, x=np.column_stack([self.x, column]))

    def solve(self, tau: float) -> "Solution":
        return Solution(self, 1 / (self.variance + tau**2 / 2))

    def matching_tau(self, q_at: Callable[[float], float], df: int) -> float:
        """Paule and Mandel's estimate: the tau at which a statistic Q equals its degrees of freedom, or else 0."""
        if df < 1 or q_at(0.0) <= df:
            return 0.0
        low, high = np.log(self.usual_sd * np.array([1e-4, 1e4]))
        for _ in range(16):
            middle = (low + high) / 2
            low, high = (middle, high) if q_at(np.exp(middle)) > df else (low, middle)
        return float(np.exp(high))


class Freed(NamedTuple):
    """Further terms, each added to the model alone. One is `testable` unless the model's own terms absorb it."""

    estimate: Floats
    variance: Floats
    testable: Bools
    pull: Floats  # (contrast, term): how far a unit of the term moves the contrast's estimate if it is left out


@dataclass(frozen=True, eq=False)
class Solution:
    """Least squares at one tau. Coordinates are `whitened`: the estimated ones are independent with variance 1."""

    arms: Arms
    weights: Floats

    @cached_property
    def totals(self) -> Floats:
        return np.asarray(np.bincount(self.arms.study, self.weights), float)

    def _centred(self, values: Floats) -> Floats:
        """(arm, column), about each study's weighted mean and in units of each arm's SD."""
        first = np.flatnonzero(np.diff(self.arms.study, prepend=-1))
        means = np.add.reduceat(self.weights[:, None] * values, first) / self.totals[:, None]
        return np.asarray(np.sqrt(self.weights)[:, None] * (values - means[self.arms.study]))

    @cached_property
    def _decomposition(self) -> tuple[Floats, Floats, float]:
        design = self._centred(self.arms.x)
        lengths = np.sqrt(np.maximum((self.arms.x**2).sum(axis=0), 1e-300))
        values, vectors = np.linalg.eigh(design.T @ design / np.outer(lengths, lengths))
        kept = values > 1e-3 * NEGLIGIBLE * max(values.max(), np.median(self.weights))
        whitener = vectors[:, kept] / np.sqrt(values[kept]) / lengths[:, None]
        return whitener, design @ whitener, float(np.log(values[kept]).sum())

    @property
    def basis(self) -> Floats:
        """(arm, coordinate): orthonormal, for the centred terms."""
        return self._decomposition[1]

    def whitened(self, rows: Floats) -> Floats:
        """(row, coordinate), for combinations of the terms."""
        return rows @ self._decomposition[0]

    @cached_property
    def _observed(self) -> Floats:
        return self._centred(self.arms.y[:, None])[:, 0]

    @cached_property
    def coordinates(self) -> Floats:
        return self.basis.T @ self._observed

    @cached_property
    def residuals(self) -> Floats:
        return self._observed - self.basis @ self.coordinates

    @property
    def q(self) -> float:
        return float(self.residuals @ self.residuals)

    @property
    def df(self) -> int:
        return self.arms.contrast_count - len(self.coordinates)

    @property
    def log_scale(self) -> float:
        """Twice the log of the constant of the centred arms' density, as far as it depends on tau."""
        return float(np.log(self.weights).sum() - np.log(self.totals).sum())

    @property
    def log_likelihood(self) -> float:
        """Of tau, with the terms integrated out."""
        return (self.log_scale - self._decomposition[2] - self.q) / 2

    def estimates(self, rows: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of combinations of the terms."""
        whitened = self.whitened(rows)
        return whitened @ self.coordinates, (whitened**2).sum(axis=1)

    def information(self, columns: sparse.csr_array) -> sparse.csr_array:
        """Z'Z, for further terms Z as (arm, term), after centring."""
        weighted = sparse.diags_array(self.weights) @ columns
        by_study = indicators(self.arms.study).T @ weighted
        return sparse.csr_array(columns.T @ weighted - by_study.T @ sparse.diags_array(1 / self.totals) @ by_study)

    def crossed(self, columns: sparse.csr_array) -> tuple[Floats, Floats]:
        """Z'basis as (term, coordinate), and Z'residuals."""
        roots = np.sqrt(self.weights)
        return columns.T @ (roots[:, None] * self.basis), columns.T @ (roots * self.residuals)

    def freed(self, columns: sparse.csr_array, rows: Floats) -> Freed:
        overlap, score = self.crossed(columns)
        whole = self.information(columns).diagonal()
        information = whole - (overlap**2).sum(axis=1)
        testable = information > 1e3 * NEGLIGIBLE * np.maximum(whole, np.median(self.weights))
        variance = 1 / np.where(testable, information, np.inf)
        return Freed(score * variance, variance, testable, self.whitened(rows) @ overlap.T)

    def with_each(self, freed: Freed, rows: Floats) -> Intervals:
        """(term, contrast): the combinations `rows`, with each term freed in turn."""
        mean, variance = self.estimates(rows)
        means = mean - freed.pull.T * freed.estimate[:, None]
        return Intervals.of_normals(means, variance + freed.pull.T**2 * freed.variance[:, None])
