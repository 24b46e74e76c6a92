"""What the slopes owe to differences within studies and between them, in a normal approximation to the posterior.

A slope b on covariate x acts within a study on its patients, and between studies on their mean x. A further term on
that mean, for the same treatments, frees the second from the first (Riley et al. 2020, Stat Med 39:2115-37). The same
term for one treatment without patient rows gives it a slope of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from polyarm.arrays import Bools, Floats, Ints
from polyarm.checks.claims import modifiers
from polyarm.checks.evidence.normal import Intervals, normalised, sd_grid, usual_sd
from polyarm.checks.evidence.quadratic import FLAT, coefficient_priors, deviation_covariance, integrated, inverse
from polyarm.engine.rows.kernel import RowKernel
from polyarm.model.patients.adjustment import Adjustment
from polyarm.results.fitted import Fitted
from polyarm.results.model_fit.quadratics import Expanded, expanded_at, expansions, mean_point

_LEAST_PRECISION = 1e-7  # that stands for a flat prior, as a share of the data's
_VAGUER = (1e-2, 1e-3)  # shares of the priors' precision, between which a variance that the data set hardly changes


class Departure(NamedTuple):
    """A further term on the studies' means of a column, for the treatments that are `members` (0 or 1 for each)."""

    column: int
    members: Floats


class Normal(NamedTuple):
    """Of all the problem's coefficients."""

    mean: Floats
    covariance: Floats

    def of(self, rows: Floats) -> tuple[Floats, Floats]:
        """The means and variances of combinations."""
        return rows @ self.mean, np.maximum(((rows @ self.covariance) * rows).sum(axis=1), 0.0)


class Mixture(NamedTuple):
    """Of some combinations, with a normal component (tau, combination) at each tau."""

    means: Floats
    variances: Floats
    log_weights: Floats

    @property
    def intervals(self) -> Intervals:
        return Intervals.of_mixture(self.means, self.variances, self.log_weights[:, None])

    @property
    def p_values(self) -> Floats:
        """Twice the smaller tail at zero."""
        z, weights = self.means / np.sqrt(self.variances), normalised(self.log_weights)
        return np.asarray(2 * np.minimum(weights @ ndtr(z), weights @ ndtr(-z)))


class _AtTau(NamedTuple):
    """The model as fitted, and what it leaves of the departures."""

    fitted: Normal
    pull: Floats  # (coefficient, departure): how far a unit of a departure moves a coefficient if it is left out
    information: Floats
    score: Floats
    log_weight: float


@dataclass(frozen=True, eq=False)
class Slopes:
    fit: Fitted
    adjustment: Adjustment
    departures: Sequence[Departure]

    @cached_property
    def _parts(self) -> list[Expanded]:
        return expansions(self.fit.posterior)

    def lifted(self, rows: Floats) -> Floats:
        """Combinations of the terms, as those of the problem's coefficients."""
        return self.fit.design.lift(rows)[:, 0]

    def _x(self, part: Expanded) -> Floats:
        """(study, predictor, coefficient)."""
        return np.asarray(part.group.x @ np.eye(self.fit.design.problem.coefficient_count)[part.group.columns])

    @cached_property
    def _designs(self) -> list[Floats]:
        """For each part, (study, predictor, coefficient or departure)."""
        network, found = self.fit.design.network, []
        values = np.zeros((len(network.study), len(self.departures)))
        for k, (column, members) in enumerate(self.departures):
            values[:, k] = members[network.treatment] * self.adjustment.study_means[network.study, column]
        for part in self._parts:
            group, own = part.group, values[part.arms]
            if isinstance(group.kernel, RowKernel):
                further = (own[:, :, None] * group.kernel.level[:, None]).reshape(*group.offset.shape, -1)
            else:
                further = own[:, 1:] - own[:, :1]
            found.append(np.dstack([self._x(part), further]))
        return found

    def _data(self, factor: float) -> tuple[Floats, Floats, float]:
        """The information, score and constant of all studies, with each tau that `factor` times its mean."""
        count = self._designs[0].shape[2]
        information, score, log = np.zeros((count, count)), np.zeros(count), 0.0
        for part, x, covariance in zip(self._parts, self._designs, self._covariances, strict=True):
            own = integrated(part, factor**2 * covariance, FLAT)
            information += np.tensordot(x, own.weights @ x, ((0, 1), (0, 1)))
            score += np.tensordot(own.linear, x, 2)
            log += own.log
        return information, score, log

    @cached_property
    def _covariances(self) -> list[Floats]:
        return [deviation_covariance(self.fit, part) for part in self._parts]

    @cached_property
    def _least_precisions(self) -> Floats:
        return _LEAST_PRECISION * np.diag(self._data(1.0)[0])[: self.fit.design.problem.coefficient_count]

    def _with_priors(self, information: Floats, score: Floats, share: float = 1.0) -> tuple[Normal, float]:
        """With the log of the integral."""
        means, precisions = coefficient_priors(self.fit, share)
        precisions = np.maximum(precisions, np.maximum(share * self._least_precisions, 1e-100))
        total, pull = information + np.diag(precisions), score + precisions * means
        covariance = inverse(total)
        return Normal(covariance @ pull, covariance), float(pull @ covariance @ pull - np.linalg.slogdet(total)[1]) / 2

    def _at(self, factor: float, log_prior: float) -> _AtTau:
        information, score, log = self._data(factor)
        count = self.fit.design.problem.coefficient_count
        fitted, integral = self._with_priors(information[:count, :count], score[:count])
        crossed = information[:count, count:]
        pull = fitted.covariance @ crossed
        left = information[count:, count:] - crossed.T @ pull
        return _AtTau(fitted, pull, left, score[count:] - fitted.mean @ crossed, log_prior + log + integral)

    @cached_property
    def _taus(self) -> list[_AtTau]:
        """A conflict looks like heterogeneity, so the fit's own tau would hide it."""
        if not self.fit.design.problem.taus:
            return [self._at(1.0, 0.0)]
        taus, log_prior = sd_grid(usual_sd(self.fit.design.scale))
        return [self._at(*each) for each in zip(taus / self.fit.posterior.means.taus.mean(), log_prior, strict=True)]

    def freed(self, chosen: Ints, sds: Floats, rows: Floats, weights: Floats) -> Mixture:
        """With the `chosen` departures, under priors with these `sds`: `rows` of the terms plus `weights` of those."""
        rows, means, variances, logs = self.lifted(rows), [], [], []
        for at in self._taus:
            information = at.information[np.ix_(chosen, chosen)] + np.diag(sds**-2)
            covariance = np.linalg.inv(information)
            estimate, reach = covariance @ at.score[chosen], weights - rows @ at.pull[:, chosen]
            mean, variance = at.fitted.of(rows)
            means.append(mean + reach @ estimate)
            variances.append(variance + ((reach @ covariance) * reach).sum(axis=1))
            logs.append(at.log_weight + (at.score[chosen] @ estimate - np.linalg.slogdet(information)[1]) / 2)
        return Mixture(np.array(means), np.array(variances), np.array(logs))

    def as_fitted(self, rows: Floats) -> Intervals:
        return self.freed(np.zeros(0, np.intp), np.zeros(0), rows, np.zeros((len(rows), 0))).intervals

    def _of_patients(self, parts: Sequence[Expanded]) -> tuple[Floats, Floats]:
        """The information and score of arms of patients, each with a level of its own."""
        count = self.fit.design.problem.coefficient_count
        information, score = np.zeros((count, count)), np.zeros(count)
        for part in parts:
            group, x = part.group, self._x(part)
            assert isinstance(group.kernel, RowKernel)
            levels = np.kron(np.eye(part.arms.shape[1]), group.kernel.level[:, None])
            b = np.dstack([np.tile(levels, (len(x), 1, 1)), group.b[:, :, 1:]])
            flat = np.zeros((len(x), b.shape[2]))
            weights, linear = replace(part, group=replace(group, b=b), prior=(flat, flat)).without_baselines()
            information += np.tensordot(x, weights @ x, ((0, 1), (0, 1)))
            score += np.tensordot(linear, x, 2)
        return information, score

    def _expanded_at(self, part: Expanded, coefficients: Floats) -> Expanded:
        """About the slopes that they give, and a step towards each arm's own level."""
        group, slopes = part.group, slice(-len(self.adjustment.varying), None)
        assert isinstance(group.kernel, RowKernel)
        point = mean_point(self.fit.posterior.means, group)
        eta = point.eta.copy()
        eta[..., slopes] = (self._x(part) @ coefficients).reshape(eta.shape)[..., slopes]
        slope, information = group.kernel.along_level(group.data, eta)
        eta += np.clip(slope / information, -1.0, 1.0)[..., None] * group.kernel.level
        return expanded_at(self.fit.design.problem, group, part.arms, replace(point, eta=eta))

    @cached_property
    def _within_data(self) -> tuple[Floats, Floats]:
        """A conflict leaves the fit far from these slopes, so the likelihood is expanded again near them."""
        parts = [part for part in self._parts if self.adjustment.is_own[part.arms[0, 0]]]
        rough = self._with_priors(*self._of_patients(parts))[0].mean
        return self._of_patients([self._expanded_at(part, rough) for part in parts])

    @cached_property
    def within(self) -> Normal:
        """From the differences between the patients of an arm alone."""
        return self._with_priors(*self._within_data)[0]

    def is_known_within(self, rows: Floats) -> Bools:
        """For each combination of the terms, whether those differences bound it."""
        wide, wider = (self._with_priors(*self._within_data, share)[0].of(self.lifted(rows))[1] for share in _VAGUER)
        return np.asarray(wider < 2 * wide)

    def with_slopes_from_within(self, rows: Floats) -> tuple[Intervals, Intervals]:
        """Combinations as fitted, and with the modifying slopes from `within` and the rest as fitted given those."""
        design, rows, fitted = self.fit.design, self.lifted(rows), self._at(1.0, 0.0).fitted
        slopes = np.flatnonzero(design.terms.slopes[modifiers(self.fit)].any(axis=(0, 1)))
        block = np.ix_(slopes, slopes)
        lever = rows @ fitted.covariance[:, slopes] @ inverse(fitted.covariance[block])
        mean, variance = fitted.of(rows)
        gained = ((lever @ (self.within.covariance[block] - fitted.covariance[block])) * lever).sum(axis=1)
        moved = mean + lever @ (self.within.mean - fitted.mean)[slopes]
        return Intervals.of_normals(mean, variance), Intervals.of_normals(moved, variance + np.maximum(gained, 0.0))
