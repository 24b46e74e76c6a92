"""The posterior of some contrasts when one arm is biased, for every arm at once and with no refit.

Each arm's likelihood is replaced by a normal one at its fitted value, which makes the posterior normal at each tau of
a grid. One study's own likelihood is then put back, with the bias, and Laplace's method gives the new mean and variance
at each tau and the new weight of that tau. So a bias that makes a study an outlier widens the intervals, as in a refit.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from polyarm.arrays import Floats, Ints
from polyarm.checks.certainty.arm_bias import Counted, Measured
from polyarm.checks.evidence.normal import Arms, Intervals, Solution
from polyarm.engine.families import Family
from polyarm.engine.kernels import priors
from polyarm.likelihoods.counts import Events
from polyarm.results.arm_estimates import arm_estimates
from polyarm.results.fitted import Fitted

_MOST_STEPS = 20
_SETTLED = 0.02  # the gain in log density from which a Newton step is not the last


class Change(NamedTuple):
    """What a bias does, for each (candidate, tau). With c the covariances of a study's arms with a contrast, that
    contrast's mean rises by c . `pull` and its variance falls by c' `shrinking` c."""

    bias: Floats  # (candidate,)
    pull: Floats
    shrinking: Floats
    log_weight: Floats


class Mixture(NamedTuple):
    """A normal posterior of the contrasts at each tau."""

    means: Floats  # (tau, contrast)
    variances: Floats
    log_weights: Floats  # (tau,)

    def intervals(self) -> Intervals:
        return Intervals.of_mixture(self.means, self.variances, self.log_weights[:, None])


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.einsum("...ij,...j->...i", matrices, vectors))


class Candidates:
    """Each arm of some studies of one size, biased upwards and downwards. Biases must be taken in rising order.

    `rows`, `y` and `weight` are (study, arm), the last two of the normal likelihoods. Under those, the arms' predictors
    have `mean` (study, tau, arm) and `covariance`, and `crossed` (study, tau, arm, contrast) with the contrasts.
    """

    def __init__(
        self,
        likelihood: Counted | Measured,
        mixture: Mixture,
        rows: Ints,
        normal: tuple[Floats, Floats],
        moments: tuple[Floats, Floats, Floats],
    ) -> None:
        count, size = rows.shape
        self.likelihood = likelihood
        self.mixture = mixture
        self.study = np.repeat(np.arange(count), 2 * size)
        self.signs = np.tile(np.vstack([np.eye(size), -np.eye(size)]), (count, 1))  # (candidate, arm)
        self.rows = rows[self.study]
        self.row = self.rows[self.signs != 0]
        self.sign = self.signs.sum(axis=1)
        self.reach = likelihood.reach(self.row, self.sign)
        self.y, self.weight = (part[self.study, None] for part in normal)
        self.mean, self.covariance = (part[self.study] for part in moments[:2])
        self.crossed = moments[2]
        self._pull = np.zeros(self.mean.shape)
        self._unbiased = self._laplace(np.zeros(len(self.study)))

    def _laplace(self, bias: Floats) -> Change:
        """By Newton's method from the last mode, in which the predictors are mean + covariance @ pull."""
        data = self.likelihood.data(self.rows, bias[:, None] * self.signs)[:, None]
        data = np.broadcast_to(data, (*self.mean.shape, data.shape[-1]))
        pull, identity = self._pull.copy(), np.eye(self.mean.shape[2])
        shrinking, log_weight = np.zeros(self.covariance.shape), np.zeros(pull.shape[:2])
        unsettled = np.arange(len(bias))
        for _ in range(_MOST_STEPS):
            covariance, weight, own = self.covariance[unsettled], self.weight[unsettled], pull[unsettled]
            moved = _times(covariance, own)
            eta = self.mean[unsettled] + moved
            exact, residual = self.likelihood.expanded(data[unsettled], eta), eta - self.y[unsettled]
            gradient = exact.slope + weight * residual - own
            excess = exact.weight - weight
            inverse, log_determinant = _inverted(identity + excess[..., None] * covariance)
            step = _times(inverse, gradient)
            move = _times(covariance, step)
            with np.errstate(invalid="ignore"):
                share = np.where(move != 0, self.likelihood.allowed(eta, move) / move, 1.0).min(axis=2, keepdims=True)
            gain = (gradient * move).sum(axis=2) / 2
            density = (exact.value + (weight * residual**2 - own * moved) / 2).sum(axis=2)
            pull[unsettled] += share * step
            shrinking[unsettled] = inverse * excess[..., None, :]
            log_weight[unsettled] = density + gain - log_determinant / 2
            unsettled = unsettled[gain.max(axis=1) > _SETTLED]
            if not len(unsettled):
                break
        self._pull = pull
        return Change(bias, pull, shrinking, log_weight)

    def change(self, size: float) -> Change:
        """From a bias of that size, or the largest that an arm allows. `log_weight` is the new one, normalised."""
        biased = self._laplace(np.minimum(size, self.reach)) if size else self._unbiased
        change = Change(*(new - old for new, old in zip(biased, self._unbiased, strict=True)))
        log_weight = change.log_weight + self.mixture.log_weights
        log_weight -= log_weight.max(axis=1, keepdims=True)
        return change._replace(log_weight=log_weight - np.log(np.exp(log_weight).sum(axis=1, keepdims=True)))

    def roughly(self, change: Change) -> tuple[Floats, Floats]:
        """(candidate, contrast): means and SDs, good enough to tell which candidates matter."""
        weights, count = np.exp(change.log_weight), len(self.crossed)
        pulls = (weights[..., None] * change.pull).reshape(count, len(weights) // count, -1)
        shifts = pulls @ self.crossed.reshape(count, pulls.shape[2], -1)
        return weights @ self.mixture.means + shifts.reshape(len(weights), -1), np.sqrt(
            weights @ self.mixture.variances
        )

    def tails(self, change: Change, candidate: Ints, contrast: Ints, level: Floats, side: Floats) -> Floats:
        """For each entry of the arguments, the probability below the level if `side` is 1, and above it if -1."""
        crossed = self.crossed[self.study[candidate], :, :, contrast]
        means = self.mixture.means.T[contrast] + (crossed * change.pull[candidate]).sum(axis=-1)
        variances = self.mixture.variances.T[contrast]
        variances = np.maximum(
            variances - (crossed * _times(change.shrinking[candidate], crossed)).sum(axis=-1), variances / 100
        )
        beyond = ndtr(side[..., None] * (level[..., None] - means) / np.sqrt(variances))
        return np.asarray((np.exp(change.log_weight[candidate]) * beyond).sum(axis=-1))


def _inverted(matrices: Floats) -> tuple[Floats, Floats]:
    """Inverses and log determinants. Most studies have two arms, for which the formula is far quicker than LAPACK."""
    if matrices.shape[-1] > 2:
        return np.asarray(np.linalg.inv(matrices), float), np.linalg.slogdet(matrices)[1]
    determinant = matrices[..., 0, 0] * matrices[..., 1, 1] - matrices[..., 0, 1] * matrices[..., 1, 0]
    adjugate = matrices[..., ::-1, ::-1].swapaxes(-1, -2) * np.array([[1, -1], [-1, 1]])
    return adjugate / determinant[..., None, None], np.log(np.abs(determinant))


def _tau_grid(fit: Fitted, arms: Arms, largest_bias: float) -> tuple[Floats, Floats]:
    """Values from 0 to beyond where that bias could take tau, and the log of their prior weights.

    They are even in asinh(tau / s), with s a small standard error. On that scale the posterior's SD is nowhere much
    under 1 / sqrt(2 df), which sets the step.
    """
    if not fit.design.problem.taus:
        return np.zeros(1), np.zeros(1)
    prior, draws = fit.design.problem.taus[0], fit.posterior.taus
    df = max(arms.solve(0.0).df, 1)
    errors = np.sqrt(np.bincount(arms.study, arms.variance) * 2 / np.bincount(arms.study))
    scale = min(float(np.quantile(errors, 0.25)), float(np.median(draws)))
    top = min(float(np.hypot(1.5 * draws.max(), 1.5 * largest_bias / np.sqrt(df))), prior.upper)
    low, high = np.arcsinh(np.array([max(prior.lower, 0.0), top]) / scale)
    count = int(np.clip(np.ceil((high - low) / min(0.3, 1.2 / np.sqrt(df))), 8, 48))
    places = low + (high - low) * (np.arange(count) + 0.5) / count
    taus = scale * np.sinh(places)
    return taus, priors.evaluate(prior, taus) + np.log(np.cosh(places))


def _coefficient_priors(fit: Fitted) -> tuple[Floats, Floats]:
    """Each term's prior mean and precision. A sampled SD is taken at its posterior mean, and other shapes as flat."""
    means, precisions = [], []
    for group in fit.design.terms.groups:
        is_bell = group.prior.family in (Family.NORMAL, Family.STUDENT)
        sd = group.prior.scale if group.sampled_sd is None else fit.posterior.means.coefficient_sds[group.sampled_sd]
        means += [group.prior.location] * group.count
        precisions += [sd**-2 if is_bell else 0.0] * group.count
    return np.array(means), np.array(precisions)


@dataclass(frozen=True, eq=False)
class _Normal:
    """`arms` with their normal likelihoods, then two further arms that stand for each term's prior."""

    arms: Arms
    prior_weights: Floats

    @classmethod
    def of(cls, fit: Fitted, arms: Arms) -> "_Normal":
        means, precisions = _coefficient_priors(fit)
        terms = np.flatnonzero(precisions)
        x = np.zeros((2 * len(terms), len(means)))
        x[2 * np.arange(len(terms)), terms] = 1.0
        study = np.append(arms.study, arms.study[-1] + 1 + np.arange(len(x)) // 2)
        whole = replace(arms, study=study, y=np.append(arms.y, x @ means), x=np.vstack([arms.x, x]))
        return cls(whole, np.repeat(2 * precisions[terms], 2))

    def solve(self, tau: float) -> Solution:
        return Solution(self.arms, np.append(1 / (self.arms.variance + tau**2 / 2), self.prior_weights))


def _moments(solution: Solution, places: Ints, contrasts: Floats) -> tuple[Floats, Floats, Floats]:
    """Of the predictors of studies given as (study, arm): means, covariances, and covariances with the contrasts."""
    arms, roots = solution.arms, np.sqrt(solution.weights[places])
    variance, basis = arms.variance[places], solution.basis[places]
    baseline = roots / np.linalg.norm(roots, axis=1, keepdims=True)
    identity = np.eye(places.shape[1])
    unexplained = identity - baseline[:, :, None] * baseline[:, None, :] - basis @ basis.swapaxes(1, 2)
    factor = variance * roots
    return (
        arms.y[places] - factor * solution.residuals[places],
        variance[:, :, None] * identity - factor[:, :, None] * unexplained * factor[:, None, :],
        factor[:, :, None] * (basis @ contrasts.T),
    )


def candidates(fit: Fitted, arms: Arms, rows: Floats, largest_bias: float) -> list[Candidates]:
    """For the contrasts that `rows` make of the terms. The model has one predictor an arm, and at most one tau."""
    network, likelihood = fit.network, fit.design.likelihood
    variance = np.ones(len(network.study))
    variance[arms.rows] = arms.variance
    own = arm_estimates(network, fit.posterior)
    measured = Measured(own.level[:, 0], variance, own.df[:, 0])
    kinds: list[tuple[Counted | Measured, Ints]] = [(measured, np.arange(len(arms.rows)))]
    if isinstance(likelihood, Events):
        is_contrast = network.is_contrast[arms.rows]
        counted = Counted(network, fit.design, likelihood)
        kinds = [(measured, np.flatnonzero(is_contrast)), (counted, np.flatnonzero(~is_contrast))]

    y, weight = arms.y.copy(), 1 / arms.variance
    fitted = fit.posterior.means.predictors.reshape(len(network.study), -1)[arms.rows, 0]
    for kind, places in kinds:
        chosen = places[~network.is_contrast[arms.rows[places]]]
        if len(chosen):
            expansion = kind.expanded(kind.data(arms.rows[chosen], np.zeros(len(chosen))), fitted[chosen])
            y[chosen] = fitted[chosen] + expansion.slope / expansion.weight
            weight[chosen] = expansion.weight
    arms = replace(arms, y=y, variance=1 / weight)

    taus, log_prior = _tau_grid(fit, arms, largest_bias)
    sizes = np.bincount(arms.study)[arms.study]
    groups = [
        (kind, places[sizes[places] == size].reshape(-1, size))
        for kind, places in kinds
        for size in np.unique(sizes[places])
    ]
    normal, estimates, log_likelihoods, moments = _Normal.of(fit, arms), [], [], []
    for tau in taus:
        solution = normal.solve(tau)
        estimates.append(solution.estimates(rows))
        log_likelihoods.append(solution.log_likelihood)
        moments.append([_moments(solution, places, solution.whitened(rows)) for _, places in groups])
    means, variances = np.stack(estimates, axis=1)
    mixture = Mixture(means, variances, log_prior + log_likelihoods)
    found = []
    for (kind, places), by_tau in zip(groups, zip(*moments, strict=True), strict=True):
        mean, covariance, crossed = (np.stack(part, axis=1) for part in zip(*by_tau, strict=True))
        found.append(
            Candidates(kind, mixture, arms.rows[places], (y[places], weight[places]), (mean, covariance, crossed))
        )
    return found
