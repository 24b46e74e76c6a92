"""Two tests of a covariate: whether it differs between designs, and whether it goes with the effects.

Its `scores` are (study, score), with NaN where it is missing: one column of numbers, or one for each category.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import fdtrc, stdtr

from polyarm.arrays import Bools, Floats, Ints
from polyarm.checks.evidence.normal import Arms, Solution, indicators


def imbalance(scores: Floats, design: Ints) -> float:
    """The p of an analysis of variance of the ranks, by design. A study counts once, however many arms it has.

    NaN if it is known in only one design. If no design is repeated, any difference is one between designs, so 0.
    """
    known = ~np.isnan(scores[:, 0])
    ranks, design = pd.DataFrame(scores[known].round(10)).rank(), design[known]
    between_df = len(np.unique(design)) - 1
    within_df = len(design) - 1 - between_df
    if between_df < 1:
        return np.nan
    if within_df < 1:
        return 0.0
    means = ranks.groupby(design).transform("mean")
    between = ((means - ranks.mean()) ** 2).sum().to_numpy() / between_df
    within = ((ranks - means) ** 2).sum().to_numpy() / within_df
    p_values = fdtrc(between_df, within_df, between / np.maximum(within, 1e-12))
    return min(float(p_values.min()) * scores.shape[1], 1.0)


class Association(NamedTuple):
    """The `slope` of one treatment's effect, against all others, on one score. `p_value` allows for its choice."""

    p_value: float
    treatment: int
    score: int
    slope: float
    se: float


def _terms(arms: Arms, scores: Floats) -> sparse.csr_array:
    """(arm, score and treatment): each of `scores` (arm, score) in the arms of one treatment."""
    by_treatment = indicators(arms.treatment)
    return sparse.csr_array(sparse.hstack([sparse.diags_array(score) @ by_treatment for score in scores.T]))


@dataclass(frozen=True, eq=False)
class Modifiers:
    """Tests on one outcome. `study` is the network's number for the study of each of the `arms`."""

    arms: Arms
    study: Ints
    _solutions: dict[float, Solution] = field(default_factory=dict)

    def _solution(self, arms: Arms, tau: float) -> Solution:
        """Covariates with no missing value share these."""
        if arms is not self.arms:
            return arms.solve(tau)
        if tau not in self._solutions:
            self._solutions[tau] = arms.solve(tau)
        return self._solutions[tau]

    def _slopes(self, arms: Arms, terms: sparse.csr_array, df: int) -> tuple[Floats, Floats, Bools]:
        """Each term's estimate and variance, at the tau that is left beside it; and whether it is testable.

        A modifier looks like heterogeneity, so the fit's own tau would hide it. This one is Paule and Mandel's, at
        which Q equals its degrees of freedom, interpolated on a grid.
        """
        steps = []
        for tau in (0.0, *arms.sd_grid()[0]):
            solution = self._solution(arms, tau)
            freed = solution.freed(terms, arms.x[:0])
            variance = np.where(freed.testable, freed.variance, np.inf)
            q = np.maximum(solution.q - freed.estimate**2 / variance, 1e-12)
            steps.append((np.log(q / df), freed.estimate, freed.variance, freed.testable))
            if q.max() <= df:
                break
        excess, estimates, variances, testable = (np.array(part) for part in zip(*steps, strict=True))
        above = np.minimum((excess > 0).sum(axis=0), len(steps) - 1), np.arange(terms.shape[1])
        below = np.maximum(above[0] - 1, 0), above[1]
        part = np.clip(excess[below] / np.maximum(excess[below] - excess[above], 1e-12), 0, 1)
        estimate = estimates[below] + part * (estimates[above] - estimates[below])
        variance = variances[below] + part * (variances[above] - variances[below])
        beyond_grid = np.exp(np.maximum(excess[-1], 0))
        return estimate, variance * beyond_grid, testable[below] & testable[above]

    def association(self, scores: Floats) -> Association | None:
        """A slope for each treatment in turn, beside the model's terms. None if the studies cannot tell any.

        That of a common control is the usual slope shared by all other treatments. The level of the test is divided
        among the slopes in proportion to the information about each, so that no treatment is named as special.
        """
        own = scores[self.study]
        known = ~np.isnan(own[:, 0])
        if not known.any():
            return None
        arms = self.arms if known.all() else self.arms.select(known)
        own = own[known]
        spreads = np.where(own.std(axis=0) > 0, own.std(axis=0), np.inf)
        terms = _terms(arms, (own - own.mean(axis=0)) / spreads)
        df = self._solution(arms, 0.0).df - 1
        if df < 1:
            return None
        estimate, variance, testable = self._slopes(arms, terms, df)
        usual = self._solution(arms, arms.usual_sd).freed(terms, arms.x[:0])
        places = np.flatnonzero(testable & usual.testable)
        if not len(places):
            return None
        information, se = 1 / usual.variance[places], np.sqrt(variance[places])
        p_values = 2 * stdtr(df, -np.abs(estimate[places]) / se) * information.sum() / information
        best = int(p_values.argmin())
        score, treatment = divmod(int(places[best]), int(arms.treatment.max()) + 1)
        slope = estimate[places[best]] / spreads[score]
        return Association(min(float(p_values[best]), 1.0), treatment, score, slope, se[best] / spreads[score])
