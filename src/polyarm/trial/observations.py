"""A trial's rows as the engine's observations, and their log likelihood."""

from dataclasses import dataclass, replace

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.engine.kernels import likelihoods
from polyarm.engine.problem import Studies
from polyarm.engine.simd.lanes import LANES
from polyarm.likelihoods.trials import TrialTraits, of_events
from polyarm.trial.data import TrialData

_BLOCK = 64  # observations
_NUMBERS_AT_ONCE = 500_000


@dataclass(frozen=True, eq=False)
class TrialObservations:
    """Every array's first axis is the observation. `x` multiplies the arms' predictors and the slopes."""

    traits: TrialTraits
    arm: Ints
    x: Floats
    data: Floats
    start: Floats  # (observation, width)
    sd_count: int = 0  # the logs of this many residual SDs follow those parameters: none, one, or one for each arm

    @property
    def has_sd(self) -> bool:
        return self.sd_count > 0

    @property
    def sd_index(self) -> Ints:
        """Which residual SD each observation has."""
        return self.arm if self.sd_count > 1 else np.zeros_like(self.arm)

    def take(self, rows: Bools) -> "TrialObservations":
        return replace(self, arm=self.arm[rows], x=self.x[rows], data=self.data[rows], start=self.start[rows])

    def log_likelihood(self, parameters: Floats) -> Floats:
        """At parameters shaped (..., parameter)."""
        flat, values = parameters.reshape(-1, parameters.shape[-1]), []
        for some in np.array_split(flat, min(1 + len(flat) * len(self.x) // _NUMBERS_AT_ONCE, len(flat))):
            eta = np.empty((len(some), *self.start.shape))
            eta[:, :, 0] = some[:, : self.x.shape[1]] @ self.x.T
            if self.has_sd:
                eta[:, :, 1] = some[:, self.x.shape[1] + self.sd_index]
            values.append(likelihoods.evaluate(self.traits.kernel, self.data, eta)[0].sum(axis=1))
        return np.concatenate(values).reshape(parameters.shape[:-1])

    def as_studies(self, to_parameters: Floats) -> Studies:
        """Dealt into equal blocks, which the engine runs side by side. Observations of nobody fill the last."""
        count, width = self.start.shape
        blocks = LANES * -(-count // (LANES * _BLOCK))
        rows = blocks * -(-count // blocks)
        x, data = np.zeros((rows, width, len(to_parameters))), np.zeros((rows, self.data.shape[1]))
        x[:count, 0], data[:count] = self.x @ to_parameters[: self.x.shape[1]], self.data
        start = np.zeros((rows, width))
        start[:count] = self.start
        if self.has_sd:
            x[:count, 1] = to_parameters[self.x.shape[1] + self.sd_index]
        shape = blocks, rows // blocks * width
        return Studies(
            kernel=self.traits.kernel,
            data=data.reshape(blocks, rows // blocks, -1),
            start=start.reshape(blocks, -1, width),
            offset=np.zeros(shape),
            columns=np.tile(np.arange(len(to_parameters)), (blocks, 1)),
            x=x.reshape(*shape, -1),
            z=np.zeros((*shape, 0)),
            b=np.zeros((*shape, 0)),
            baseline_priors=(),
            tau_shares=np.zeros((blocks, 1, 0)),
            predictors=np.full(shape, -1),
        )


def _rotated(x: Floats, data: Floats) -> tuple[Floats, Floats]:
    """One arm's normal observations as no more rows than it has parameters, plus one, with the same likelihood."""
    used = np.flatnonzero(x.any(axis=0))
    if len(x) <= len(used) + 1:
        return x, data
    triangle = np.linalg.qr(np.column_stack([x[:, used], data[:, 0]]) * np.sqrt(data[:, 1:2]), mode="r")
    shares = np.tile(data.sum(axis=0) / len(triangle), (len(triangle), 1))
    triangle /= np.sqrt(shares[:, 1:2])
    short = np.zeros((len(triangle), x.shape[1]))
    short[:, used], shares[:, 0] = triangle[:, :-1], triangle[:, -1]
    return short, shares


def observe_trial(trial: TrialData) -> TrialObservations:
    x = trial.matrix(trial.arm, trial.covariates)
    if trial.traits.has_sd:
        data = np.column_stack([trial.outcome, trial.patients, trial.squares])
        parts = [_rotated(x[trial.arm == arm], data[trial.arm == arm]) for arm in range(len(trial.arms))]
        x, data = map(np.vstack, zip(*parts, strict=True))
        data = np.column_stack([data, data[:, 1]])  # a mean weighs as its patients do
        arm = np.repeat(np.arange(len(parts)), [len(part[0]) for part in parts])
        start = np.column_stack([data[:, 0], np.log(np.where(trial.arm_sds > 0, trial.arm_sds, 1.0))[arm]])
        return TrialObservations(trial.traits, arm, x, data, start, len(trial.sd_names))
    traits = of_events(trial.traits)
    start = traits.rough_predictor(trial.observed, trial.total(trial.size))
    data = traits.likelihood.kernel_data(trial.outcome, trial.size)
    if trial.dispersion:  # the log likelihood is proportional to both columns
        data /= np.array(trial.dispersion)[trial.arm, None]
    return TrialObservations(traits, trial.arm, x, data, start[trial.arm, None])
