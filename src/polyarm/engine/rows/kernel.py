"""`RowKernel`: a compiled row kernel with the arms that it is for. An arm's `data` are just its place among them."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import xlogy

from polyarm.arrays import Floats, Ints
from polyarm.engine.kernels.traits import Limits, LogLikelihood, Traits
from polyarm.engine.problem import OwnKernel
from polyarm.engine.rows.arms import WEIGHT, ArmRows, in_whole_packs
from polyarm.engine.rows.limits import ArmLimits
from polyarm.engine.simd.compiling import Callback, entry
from polyarm.engine.simd.lanes import LANES, address_of, aligned_zeros, call_at, tile, total

_NUDGE = 1e-4
LONGEST_SLOPE_MOVE = 0.4  # in one Newton step, on the link scale for an SD of the covariate


@entry
def _evaluate(function: int, memories: Any, eta: Floats, values: Floats, slopes: Floats, work: Floats) -> None:
    memory, width = tile(work), eta.shape[1]
    for i in range(len(eta)):
        for j in range(width):
            memory[j] = eta[i, j]
        values[i] = call_at(function, memories[i % len(memories)], address_of(memory), 0)
        for j in range(width):
            slopes[i, j] = total(memory[width + j])


@entry
def _each_row(function: int, arm: int, eta: Floats, values: Floats, work: Floats) -> None:
    memory = tile(work)
    for i in range(len(eta)):
        for j in range(eta.shape[1]):
            memory[j] = eta[i, j]
        call_at(function, arm, address_of(memory), address_of(tile(values[i])))


def within(move: Floats, part: Floats, longest: Floats | float) -> Floats:
    """Each arm's move, shortened until no entry of its `part` passes `longest`."""
    return np.asarray(move / np.maximum(np.abs(part).max(axis=2, keepdims=True, initial=0.0) / longest, 1.0))


def places(data: Floats) -> Ints:
    return data[..., 0].astype(np.intp)


class RowKernel(Traits, OwnKernel):
    """A subclass makes its `arms`, and says for each what `Traits` asks. `own` and `covariates` are as in `Arm`."""

    def __init__(self, callback: Callback, arms: Sequence[ArmRows], own: int, covariates: int, scratch: int) -> None:
        """`scratch` is the number of entries that the kernel needs in `Arm.work`."""
        self.callback = callback
        self.arms = arms
        self.own = own
        self.covariates = covariates
        self.work_size = 2 * self.width + scratch
        parts = [arm.memory(own, covariates) for arm in arms]
        sizes = np.array([len(part) for part in parts])
        self._starts = np.cumsum(sizes) - sizes
        self._memory = np.concatenate(parts, axis=None, out=aligned_zeros(int(sizes.sum())))

    @property
    def width(self) -> int:
        return self.own + self.covariates

    @property
    def is_of_patients(self) -> bool:
        """Or else each arm is one observation."""
        return bool(len(self.arms[0].rows))

    @property
    def level(self) -> Floats:
        """How the predictors move with the arm's level."""
        return np.asarray(np.arange(self.width) == 0, float)

    @abstractmethod
    def arm_limits(self, place: int) -> ArmLimits:
        """Of the arm at this place."""

    @abstractmethod
    def arm_saturated(self, place: int) -> float:
        """The kernel's value at a perfect fit."""

    @abstractmethod
    def arm_constant(self, place: int) -> float:
        """What the kernel leaves out of the log likelihood."""

    @abstractmethod
    def arm_data_points(self, place: int) -> int:
        """How many free numbers the arm holds."""

    def prior_part(self, data: Floats, eta: Floats) -> Floats:
        """Whatever in the kernel's value belongs to the baseline's prior, and not to the likelihood."""
        return np.zeros(eta.shape[:-1])

    def deviance(self, data: Floats, eta: Floats, value: Floats) -> Floats:
        return super().deviance(data, eta, value - self.prior_part(data, eta))

    @property
    def function(self) -> int:
        return self.callback.address

    def addresses(self, data: Floats) -> Ints:
        return np.asarray(self._memory.ctypes.data + self._memory.itemsize * LANES * self._starts[places(data)])

    def evaluate(self, data: Floats, eta: Floats) -> tuple[Floats, Floats]:
        flat = np.array(eta, dtype=float, order="C").reshape(-1, self.width)
        values, slopes = np.empty(len(flat)), np.empty_like(flat)
        memories = self.addresses(data).ravel()
        _evaluate(self.function, memories, flat, values, slopes, aligned_zeros(self.work_size))
        return values.reshape(eta.shape[:-1]), slopes.reshape(eta.shape)

    def each_patient(self, place: int, eta: Floats) -> Floats:
        """(draw, patient): log likelihoods less their constants."""
        return self.each_row(place, eta)

    def each_row(self, place: int, eta: Floats) -> Floats:
        """(draw, row): unweighted log likelihoods, without the rows that only fill a pack."""
        real = in_whole_packs(self.arms[place].rows[:, :1])[:, WEIGHT] != 0
        values, memory = np.empty((len(eta), len(real))), int(self.addresses(np.array([place], float)))
        _each_row(self.function, memory, np.array(eta, float, order="C"), values, aligned_zeros(self.work_size))
        return values[:, real]

    def along_level(self, data: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """The slope of each arm's log likelihood in its level, and the information there."""
        slope, moved = (self.evaluate(data, eta + step * self.level)[1] @ self.level for step in (0.0, _NUDGE))
        return slope, np.maximum((slope - moved) / _NUDGE, 1e-12)

    def misfit(self, data: Floats, eta: Floats) -> Floats:
        """About twice the log likelihood that each arm would gain from a level of its own, so near chi-squared on 1.

        It is the Poisson deviance of a count with this slope and information, as Pearson's is too large for few events.
        """
        slope, information = self.along_level(data, eta)
        count = information + np.abs(slope)
        return np.asarray(2 * (xlogy(count, count / information) - np.abs(slope)))

    @cached_property
    def _limits(self) -> list[ArmLimits]:
        return [self.arm_limits(place) for place in range(len(self.arms))]

    def limits(self, data: Floats, width: int) -> Limits:
        chosen = [self._limits[place] for place in places(data).ravel()]
        rows = np.zeros((len(chosen), max(len(own.tight) + len(own.slack) for own in chosen), width))
        tight = np.ones(rows.shape[:2], bool)
        for k, own in enumerate(chosen):
            rows[k, : len(own.slack) + len(own.tight)] = np.vstack([own.slack, own.tight])
            tight[k, : len(own.slack)] = False
        tight = tight.reshape(*data.shape[:2], -1)
        return Limits(rows.reshape(*tight.shape, width), np.ones_like(tight), tight)

    def saturated(self, data: Floats, width: int) -> Floats:
        return np.asarray(np.vectorize(self.arm_saturated, otypes=[float])(places(data)))

    def constant(self, data: Floats, width: int) -> Floats:
        return np.asarray(np.vectorize(self.arm_constant, otypes=[float])(places(data)))

    def data_points(self, data: Floats, start: Floats) -> Floats:
        return np.asarray(np.vectorize(self.arm_data_points, otypes=[float])(places(data)))

    def at_mean_fitted(self, data: Floats, eta: Floats) -> Floats:
        return np.asarray(eta.mean(axis=0))

    def residual_sign(self, slope: Floats) -> Floats:
        return np.where(slope @ self.level < 0, -1, 1)

    def simulate(self, data: Floats, eta: Floats, random: np.random.Generator, value_of: LogLikelihood) -> Floats:
        """The arms' `misfit` stands for the deviance, which for single patients says nothing of fit."""
        found = np.zeros((2, 2, len(eta)))
        found[0, 0] = self.misfit(data, eta).sum(axis=(1, 2))
        found[0, 1] = random.chisquare(data.size, len(eta))
        return found

    def allowed_move(self, eta: Floats, move: Floats) -> Floats:
        """An averaged likelihood is nearly flat in its slopes while they are zero, so a whole step can go astray."""
        return within(move, move[:, :, self.own :], LONGEST_SLOPE_MOVE)

    def curvature(self, data: Floats, eta: Floats, differenced: Floats) -> Floats:
        """An averaged likelihood is not concave, so without any negative curvature."""
        values, vectors = np.linalg.eigh(np.nan_to_num(differenced + differenced.swapaxes(2, 3)) / 2)
        return np.asarray((vectors * np.maximum(values, 0.0)[:, :, None, :]) @ vectors.swapaxes(2, 3))
