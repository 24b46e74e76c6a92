"""All that is known of a kernel beside its compiled log likelihood. `likelihoods.TRAITS` gives each kernel one.

`data` is (..., field) and `eta` is (..., width), as `problem.Kernel` lays them out.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import gammaln, xlogy

from polyarm.arrays import Bools, Floats
from polyarm.engine.links import LINKS, Link, softmax
from polyarm.engine.problem import NEVER

# Of any data, at the draws of the predictors that are being simulated from.
LogLikelihood: TypeAlias = Callable[[Floats], Floats]


class Limits(NamedTuple):
    """Rows r with r . eta >= 0, shared or each observation's own; which apply to each, and which are equalities."""

    rows: Floats
    apply: Bools
    tight: Bools

    @classmethod
    def of_each_predictor(cls, no_fall: Bools, no_rise: Bools) -> "Limits":
        each = np.eye(no_fall.shape[2])
        return cls(np.vstack([each, -each]), np.dstack([no_fall, no_rise]), np.tile(no_fall & no_rise, 2))


class Traits(ABC):
    """The methods that are not abstract are right for a concave log likelihood of unconstrained predictors."""

    is_capped = False  # every predictor must stay below zero
    is_bent = True  # its baselines' posteriors can be skewed enough for `skew.py` to straighten
    curved = slice(None)  # the predictors on which its curvature depends

    def __init__(self, compiled: Callable[..., Any]) -> None:
        self.compiled = compiled

    @abstractmethod
    def limits(self, data: Floats, width: int) -> Limits:
        """On the directions in which the likelihood never falls, for `data` (study, observation, field)."""

    @abstractmethod
    def saturated(self, data: Floats, width: int) -> Floats:
        """The kernel's value at a perfect fit."""

    @abstractmethod
    def constant(self, data: Floats, width: int) -> Floats:
        """What the kernel leaves out of the log likelihood."""

    @abstractmethod
    def at_mean_fitted(self, data: Floats, eta: Floats) -> Floats:
        """The predictors that give the mean, over the draws on the first axis, of the fitted values."""

    @abstractmethod
    def simulate(self, data: Floats, eta: Floats, random: np.random.Generator, value_of: LogLikelihood) -> Floats:
        """See `likelihoods.predictive_statistics`."""

    def deviance(self, data: Floats, eta: Floats, value: Floats) -> Floats:
        """The residual deviance, given the kernel's `value` at `eta`."""
        return 2 * (self.saturated(data, eta.shape[-1]) - value)

    def gain_at_mean_fitted(self, data: Floats, eta: Floats) -> Floats:
        """What the log likelihood at `at_mean_fitted` lacks, where no predictors give the mean fitted values."""
        return np.zeros(data.shape[:2])

    def data_points(self, data: Floats, start: Floats) -> Floats:
        """What an observation's deviance should be near."""
        return np.asarray((start > NEVER / 2).sum(axis=-1))

    def residual_sign(self, slope: Floats) -> Floats:
        """Whether the data lie above the fit or below it, given the kernel's gradient there."""
        return np.where(slope.sum(axis=-1) < 0, -1, 1)

    def softened(self, data: Floats) -> Floats:
        """The data from which to search for the mode."""
        return data

    def curvature(self, data: Floats, eta: Floats, differenced: Floats) -> Floats:
        """(study, observation, width, width), for Newton's method, given that by differences of the gradient."""
        return differenced

    def allowed_move(self, eta: Floats, move: Floats) -> Floats:
        """As much of a Newton step as keeps the predictors possible."""
        return move


def _mean_through(link: Link, eta: Floats, shift: Floats | float = 0.0) -> Floats:
    fitted = link.inside(link.inverse(eta + shift).mean(axis=0))
    return np.where(eta[0] < NEVER / 2, eta[0], link.of(fitted) - shift)


def _count_statistics(real: Floats, expected: Floats, simulated: Floats) -> Floats:
    found, axes = np.zeros((2, 2, len(expected))), (-3, -2, -1)
    for k, counts in enumerate((real, simulated.astype(float))):
        terms = xlogy(counts, counts / np.maximum(expected, 1e-300)) - counts + expected
        found[0, k] = 2 * terms.sum(axis=axes)
        found[1, k] = (counts == 0).sum(axis=axes)
    return found


class Poisson(Traits):
    def limits(self, data: Floats, width: int) -> Limits:
        seen = data[:, :, :1] > 0
        return Limits.of_each_predictor(seen, np.ones_like(seen))

    def saturated(self, data: Floats, width: int) -> Floats:
        events, exposure = data[..., 0], data[..., 1]
        return np.asarray(xlogy(events, events / exposure) - events)

    def constant(self, data: Floats, width: int) -> Floats:
        events, exposure = data[..., 0], data[..., 1]
        return np.asarray(events * np.log(exposure) - gammaln(events + 1))

    def at_mean_fitted(self, data: Floats, eta: Floats) -> Floats:
        return _mean_through(LINKS["log"], eta)

    def simulate(self, data: Floats, eta: Floats, random: np.random.Generator, value_of: LogLikelihood) -> Floats:
        expected = data[..., 1:] * np.exp(eta)
        return _count_statistics(data[..., :1], expected, np.asarray(random.poisson(expected)))


class _Cells(Traits):
    """The data begin with the patients in each of `width` + 1 cells."""

    def saturated(self, data: Floats, width: int) -> Floats:
        counts = data[..., : width + 1]
        return np.asarray(xlogy(counts, counts / counts.sum(axis=-1)[..., None]).sum(axis=-1), float)

    def constant(self, data: Floats, width: int) -> Floats:
        counts = data[..., : width + 1]
        return np.asarray(gammaln(counts.sum(axis=-1) + 1) - gammaln(counts + 1).sum(axis=-1))

    def simulate(self, data: Floats, eta: Floats, random: np.random.Generator, value_of: LogLikelihood) -> Floats:
        cells = eta.shape[3] + 1
        one_patient, chances = data.copy(), []
        for cell in np.eye(cells):  # the likelihood of one patient in a cell is that cell's probability
            one_patient[..., :cells] = cell
            chances.append(np.nan_to_num(np.exp(value_of(one_patient))))
        shares = np.stack(chances, axis=-1)
        shares /= shares.sum(axis=-1, keepdims=True)
        patients = data[..., :cells].sum(axis=-1)
        simulated = np.asarray(random.multinomial(np.rint(patients).astype(int), shares), float)
        return _count_statistics(data[..., :cells], patients[..., None] * shares, simulated)


class Multinomial(_Cells):
    def limits(self, data: Floats, width: int) -> Limits:
        """A category that was seen may not fall behind any other."""
        seen = data > 0
        first, second = np.nonzero(~np.eye(width + 1, dtype=bool))
        logits = np.eye(width + 1, width, -1)
        return Limits(logits[first] - logits[second], seen[:, :, first], seen[:, :, first] & seen[:, :, second])

    def at_mean_fitted(self, data: Floats, eta: Floats) -> Floats:
        logs = np.log(np.maximum(np.exp(softmax(eta)).mean(axis=0), 1e-300))
        return np.asarray(logs[..., 1:] - logs[..., :1])

    def residual_sign(self, slope: Floats) -> Floats:
        return -super().residual_sign(slope)  # the predictors rise as the best category falls


class Binomial(_Cells):
    def __init__(self, compiled: Callable[..., Any], link: Link) -> None:
        super().__init__(compiled)
        self.link = link

    def limits(self, data: Floats, width: int) -> Limits:
        return Limits.of_each_predictor(data[:, :, :width] > 0, data[:, :, 1 : width + 1] > 0)

    def at_mean_fitted(self, data: Floats, eta: Floats) -> Floats:
        return _mean_through(self.link, eta)


class TimedBinomial(Binomial):
    def at_mean_fitted(self, data: Floats, eta: Floats) -> Floats:
        return _mean_through(self.link, eta, np.log(data[..., 2:]))


class LogBinomial(Binomial):
    is_capped = True
    is_bent = False

    def limits(self, data: Floats, width: int) -> Limits:
        return super().limits(self.softened(data), width)

    def softened(self, data: Floats) -> Floats:
        """Half a non-event keeps the mode off the boundary."""
        return np.maximum(data, [0.0, 0.5])

    def allowed_move(self, eta: Floats, move: Floats) -> Floats:
        return np.minimum(move, -0.75 * eta)


def ordered_move(cuts: Floats, move: Floats) -> Floats:
    """As much of a move as keeps in order the `cuts`, which are the first predictors."""
    closing = -np.diff(move[:, :, : cuts.shape[2]], axis=2) / np.diff(cuts, axis=2)
    return np.asarray(move / np.maximum(closing.max(axis=2, initial=0.0, keepdims=True) / 0.75, 1.0))


class Ordered(Binomial):
    def allowed_move(self, eta: Floats, move: Floats) -> Floats:
        return ordered_move(eta, move)


class Continuous(Traits):
    """An observation that bounds its predictors on both sides, and whose kernel is zero at a perfect fit."""

    is_bent = False

    def limits(self, data: Floats, width: int) -> Limits:
        always = np.ones((*data.shape[:2], width), dtype=bool)
        return Limits.of_each_predictor(always, always)

    def saturated(self, data: Floats, width: int) -> Floats:
        return np.zeros(data.shape[:-1])

    def at_mean_fitted(self, data: Floats, eta: Floats) -> Floats:
        return np.asarray(eta.mean(axis=0))

    def data_points(self, data: Floats, start: Floats) -> Floats:
        """Any value may be real here, however far below `NEVER`."""
        return np.full(start.shape[:-1], start.shape[-1])

    @abstractmethod
    def simulated_deviance(self, data: Floats, eta: Floats, random: np.random.Generator) -> Floats:
        """For each draw, in all, of new data."""

    def simulate(self, data: Floats, eta: Floats, random: np.random.Generator, value_of: LogLikelihood) -> Floats:
        found = np.zeros((2, 2, len(eta)))
        found[0, 0] = self.deviance(data, eta, value_of(data)).sum(axis=(1, 2))
        found[0, 1] = self.simulated_deviance(data, eta, random)
        return found


class Normal(Continuous):
    curved = slice(0)

    def constant(self, data: Floats, width: int) -> Floats:
        diagonal = data[..., width :: width + 1]
        return np.asarray(np.log(diagonal / np.sqrt(2 * np.pi)).sum(axis=-1))

    def simulated_deviance(self, data: Floats, eta: Floats, random: np.random.Generator) -> Floats:
        return random.chisquare(eta[0].size, len(eta))


class Student(Continuous):
    curved = slice(0)

    def constant(self, data: Floats, width: int) -> Floats:
        df = data[..., 2]
        return np.asarray(gammaln((df + 1) / 2) - gammaln(df / 2) + np.log(data[..., 1] / np.sqrt(df * np.pi)))

    def simulated_deviance(self, data: Floats, eta: Floats, random: np.random.Generator) -> Floats:
        df = data[..., 2]
        return np.asarray(((df + 1) * np.log1p(random.standard_t(df, eta.shape[:3]) ** 2 / df)).sum(axis=(1, 2)))

    def curvature(self, data: Floats, eta: Floats, differenced: Floats) -> Floats:
        """Not concave, so the expected curvature, and for a large residual that of reweighted least squares."""
        estimate, root, df = np.moveaxis(data, 2, 0)
        squares = np.maximum(((estimate - eta[:, :, 0]) * root) ** 2, 3.0)
        return np.asarray((root**2 * (df + 1) / (df + squares))[:, :, None, None])


class NormalSd(Continuous):
    """Its deviance is that of the arm's mean, as the spread about it is what the SD was fitted to."""

    curved = slice(1, None)

    def constant(self, data: Floats, width: int) -> Floats:
        return np.asarray((np.log(data[..., 3] / data[..., 1]) - data[..., 1] * np.log(2 * np.pi)) / 2)

    def deviance(self, data: Floats, eta: Floats, value: Floats) -> Floats:
        return np.asarray(data[..., 3] * (data[..., 0] - eta[..., 0]) ** 2 * np.exp(-2 * eta[..., 1]))

    def simulated_deviance(self, data: Floats, eta: Floats, random: np.random.Generator) -> Floats:
        return random.chisquare(eta[0, ..., 0].size, len(eta))

    def data_points(self, data: Floats, start: Floats) -> Floats:
        return np.ones(start.shape[:-1])

    def residual_sign(self, slope: Floats) -> Floats:
        return super().residual_sign(slope[..., :1])

    def curvature(self, data: Floats, eta: Floats, differenced: Floats) -> Floats:
        """Not concave, so the expected curvature."""
        weights = differenced * np.diag([1.0, 0.0])
        weights[:, :, 1, 1] = 2 * data[:, :, 1]
        return weights
