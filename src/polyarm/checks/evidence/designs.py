"""Design-by-treatment terms (Higgins et al. 2012, Res Synth Methods 3:98-110). A design is a set of treatments.

Each treatment in each design gets a term of its own. Studies of one design then tell of tau alone, and what is left is
inconsistency, whether round a loop or between two-arm and multi-arm trials.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from polyarm import thresholds
from polyarm.arrays import Floats, Ints
from polyarm.checks.evidence.normal import NEGLIGIBLE, Arms, Intervals, Solution, indicators, normalised

MOST_TERMS = 4000


class Term(NamedTuple):
    """The arms on `treatment`, in the studies that hold all of `among`: exactly those, if it `is_design`."""

    treatment: int
    among: frozenset[int]
    is_design: bool


class DesignTest(NamedTuple):
    """`p_value` takes `tau`, from within designs, as known. `p_cautious` averages over what it might be."""

    q: float
    df: int
    tau: float
    p_value: float
    p_cautious: float

    @property
    def is_shown(self) -> bool:
        return max(self.p_value, self.p_cautious) < thresholds.SHOWN


@dataclass(frozen=True, eq=False)
class Designs:
    arms: Arms

    @cached_property
    def _cells(self) -> tuple[list[Term], Ints]:
        """The design-by-treatment terms, and the place of each arm's."""
        arms = self.arms
        held = [frozenset(own.tolist()) for own in arms.by_study(arms.treatment)]
        each = [Term(t, held[s], True) for s, t in zip(arms.study.tolist(), arms.treatment.tolist(), strict=True)]
        places = {term: k for k, term in enumerate(dict.fromkeys(each))}
        return list(places), np.array([places[term] for term in each], np.intp)

    @property
    def cells(self) -> list[Term]:
        return self._cells[0]

    @cached_property
    def of_study(self) -> Ints:
        """A number for each study's design."""
        return np.unique([own.min() for own in self.arms.by_study(self._cells[1])], return_inverse=True)[1]

    @cached_property
    def _columns(self) -> sparse.csr_array:
        return indicators(self._cells[1])

    def terms(self) -> tuple[list[Term], sparse.csr_array]:
        """The cells, then a split in each direction of each comparison that several designs make; as (arm, term)."""
        members: dict[Term, list[int]] = {}
        for k, cell in enumerate(self.cells):
            for other in cell.among - {cell.treatment}:
                members.setdefault(Term(cell.treatment, frozenset((cell.treatment, other)), False), []).append(k)
        splits = {term: own for term, own in members.items() if len(own) > 1}
        sums = sparse.lil_array((len(self.cells), len(splits)))
        for column, own in enumerate(splits.values()):
            sums[own, column] = 1.0
        return [*self.cells, *splits], sparse.csr_array(sparse.hstack([self._columns, self._columns @ sums.tocsr()]))

    @cached_property
    def _detrended(self) -> Arms:
        """Less the fitted terms, so that covariates explain within a design what they do in the model."""
        solution = self.arms.solve(self.arms.usual_sd)
        fitted = solution.whitened(self.arms.x) @ solution.coordinates
        return replace(self.arms, y=self.arms.y - fitted, x=np.zeros((len(fitted), 1)))

    @cached_property
    def _blocks(self) -> tuple[Ints, Ints, Ints]:
        """Each arm's cell; and each cell's design, and its place among that design's cells."""
        cells, cell = self._cells
        design = np.zeros(len(cells), np.intp)
        design[cell] = self.of_study[self.arms.study]
        return cell, design, np.array([sorted(own.among).index(own.treatment) for own in cells])

    def _within(self, tau: float) -> tuple[float, float]:
        """Q within designs, and the log likelihood of tau there."""
        solution, (cell, design, place) = self._detrended.solve(tau), self._blocks
        study, weights, width = self.arms.study, solution.weights, place.max() + 1
        # A design's cells have the information sum_s diag(w) - w w' / sum w, with w the study's weight in each cell.
        own = np.zeros((study[-1] + 1, width))
        np.add.at(own, (study, place[cell]), weights)
        each = own[:, :, None] * (np.eye(width) - own[:, None, :] / solution.totals[:, None, None])
        information, score = np.zeros((design.max() + 1, width, width)), np.zeros((design.max() + 1, width))
        np.add.at(information, self.of_study, each)
        np.add.at(score, (design[cell], place[cell]), np.sqrt(weights) * solution.residuals)
        is_absent = np.ones(score.shape)
        is_absent[design, place] = 0.0
        free = (information + is_absent[:, :, None] * np.eye(width))[:, 1:, 1:]  # the first cell is the baseline
        q = max(solution.q - float((score[:, 1:, None] * np.linalg.solve(free, score[:, 1:, None])).sum()), 0.0)
        return q, (solution.log_scale - np.linalg.slogdet(free)[1].sum() - q) / 2

    @cached_property
    def _taus(self) -> tuple[Floats, Floats, Floats]:
        """A grid of tau, its posterior weights from within designs under a half-normal prior, and Q there."""
        grid = self.arms.sd_grid()[0]
        log_prior = np.log(grid) - (grid / self.arms.usual_sd) ** 2 / 2
        q, log_likelihood = np.array([self._within(tau) for tau in grid]).T
        return grid, normalised(log_prior + log_likelihood), q

    @cached_property
    def solution(self) -> Solution:
        """At the posterior median of tau from within designs."""
        grid, weights, _ = self._taus
        return self.arms.solve(float(np.exp(np.interp(0.5, np.cumsum(weights) - weights / 2, np.log(grid)))))

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats, Floats]:
        """The cells' information that the model's terms leave, as eigenvalues; and `crossed`, in that basis."""
        overlap, score = self.solution.crossed(self._columns)
        information = self.solution.information(self._columns).toarray()
        values, vectors = np.linalg.eigh(information - overlap @ overlap.T)
        values[values < 1e2 * NEGLIGIBLE * information.diagonal().max()] = 0.0
        return values, vectors.T @ overlap, vectors.T @ score

    @property
    def can_disagree(self) -> bool:
        return len({cell.among for cell in self.cells}) > 1

    @cached_property
    def test(self) -> DesignTest | None:
        """None if the designs cannot disagree."""
        df = int(np.count_nonzero(self._spectrum[0]))
        if not df:
            return None
        tau = self.arms.matching_tau(lambda tau: self._within(tau)[0], self.solution.df - df)
        q = max(self.arms.solve(tau).q - self._within(tau)[0], 0.0)
        p_cautious = 0.0
        for each, weight, within in zip(*self._taus, strict=True):
            if weight > NEGLIGIBLE:
                p_cautious += weight * chdtrc(df, max(self.arms.solve(each).q - within, 0.0))
        return DesignTest(q, df, tau, float(chdtrc(df, q)), float(p_cautious))

    def with_random_terms(self, rows: Floats) -> Intervals:
        """Contrasts, where a design's depart from them with an SD omega (Jackson et al. 2014, Stat Med 33:3639-54)."""
        values, overlap, score = self._spectrum
        mean, variance = self.solution.estimates(rows)
        pull = overlap @ self.solution.whitened(rows).T
        omegas, log_prior = self.arms.sd_grid()
        prior_variance = omegas[:, None] ** 2 / 2
        posterior_variance = prior_variance / (1 + prior_variance * values)
        log_likelihood = (posterior_variance * score**2 - np.log1p(prior_variance * values)).sum(axis=1) / 2
        means = mean - (posterior_variance * score) @ pull
        return Intervals.of_mixture(
            means, variance + posterior_variance @ pull**2, (log_prior + log_likelihood)[:, None]
        )
