"""Chains on threads: their warm-up, their draws, progress and interruption."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.engine.kernels.layout import Layout, directory
from polyarm.engine.sampler import moving, nuts, turns
from polyarm.engine.sampler.target import density_of
from polyarm.engine.simd.lanes import LANES, aligned_zeros
from polyarm.errors import ModelError

Progress: TypeAlias = Callable[[int, int], None]  # iterations done, and planned

_POLL_SECONDS = 0.1
_FIRST_STEP = 0.2  # of NUTS
# The steps in which a turn may be made, and its length in quarter turns. A posterior that needs many steps also has
# directions that are wider than the standard normal's, in which it turns more slowly.
_LADDER = ((1, 1.0), (2, 1.1), (3, 1.2), (4, 1.3), (6, 1.4), (8, 1.4), (12, 1.4), (16, 1.4))
_FIRST_RUNG = 2
_TRIAL = 25  # iterations by which a number of steps is judged


@dataclass(frozen=True)
class Tuning:
    """Warm-up runs through `windows`, and after each but the last it estimates a diagonal metric.

    With a `max_depth` the sampler is NUTS. Without one it makes quarter turns, each in as few steps as are accepted
    at the target rate.
    """

    target_accept: float
    windows: tuple[int, ...]
    max_depth: int = 0

    @property
    def is_nuts(self) -> bool:
        return self.max_depth > 0


@dataclass(frozen=True, eq=False)
class Draws:
    """`values` is (chain, draw, value), and `Problem.places` says which value is which."""

    values: Floats
    diverged: Bools


def _beyond(estimate: Floats, noise: Floats | float) -> Floats:
    """James and Stein's shrinkage of an estimate towards zero."""
    return estimate * (1 - noise**2 / np.maximum(estimate**2, noise**2))


def _marginal_metric(mean: Floats, sd: Floats, count: int) -> tuple[Floats, Floats]:
    """The mean and SD of `count` draws, where they differ from the standard normal's by more than noise."""
    noise = 3 / math.sqrt(count)
    return _beyond(mean, noise * sd), np.exp(_beyond(np.log(sd), noise))


class _Chain(ABC):
    def __init__(self, layout: Layout, tuning: Tuning, seed: np.random.SeedSequence) -> None:
        self.layout = layout
        self.tuning = tuning
        self.random = np.random.Generator(np.random.SFC64(seed))
        self.is_warm = False
        size = layout.dimension
        self.memory = aligned_zeros(moving.SHARED_ROWS * size + self._own_size(size, 2 * size + layout.outputs))
        self.rows = self.memory[: moving.SHARED_ROWS * size * LANES].reshape(moving.SHARED_ROWS, -1)
        self.rows[moving.SCALE] = 1.0
        self.work = aligned_zeros(layout.work_size)
        self.directory = directory(layout, self.work)
        self.state = np.zeros(3, moving.STATE)[1:2]  # with room around it, so that no two chains share a cache line
        self.state["density"] = density_of(layout).address
        self.state["directory"] = self.directory.ctypes.data
        self.state["size"] = size
        self.state["outputs"] = layout.outputs
        self.state["step"] = _FIRST_STEP
        self.state["target_accept"] = tuning.target_accept
        self.state["max_depth"] = tuning.max_depth

    @abstractmethod
    def _own_size(self, size: int, point_size: int) -> int:
        """The entries of memory that its sampler needs beside the shared rows."""

    @abstractmethod
    def _run(self, *arguments: Any) -> bool:
        """Its sampler's `run_chain`."""

    @abstractmethod
    def _tune(self, window: int) -> None:
        """Make so many iterations, and choose the step from them."""

    @abstractmethod
    def _metric(self, means: Floats, sds: Floats, count: int) -> tuple[Floats, Floats]:
        """A centre and scale for y, given the means and SDs over `count` iterations of y and of the gradient."""

    def run(self, warm_up: int, draws: Draws | None = None) -> bool:
        """False if the chain is at an impossible point."""
        free, recorded = self.layout.free, self.layout.recorded
        draws = draws or Draws(np.empty((0, len(recorded))), np.empty(0, bool))
        return self._run(self.random, self.state, self.memory, free, recorded, warm_up, draws.values, draws.diverged)

    def _start(self) -> None:
        """Start near the centre: from a unit normal, separated data can strand a chain far out."""
        for spread in (0.5, 0.1, 0.0):
            self.rows[moving.POSITION, self.layout.free] = self.random.uniform(-spread, spread, len(self.layout.free))
            if self.run(0):
                return
        raise ModelError("The data are impossible near the most probable parameters. Check the priors' ranges.")

    def _update_metric(self, count: int) -> None:
        rows, free = self.rows, self.layout.free
        means = rows[moving.SUMS : moving.SUMS + 2, free] / count
        variances = rows[moving.SQUARES : moving.SQUARES + 2, free] / count - means**2
        shift, scale = self._metric(means, np.sqrt(np.maximum(variances, 0.01)), count)
        rows[moving.CENTRE, free] += rows[moving.SCALE, free] * shift
        rows[moving.POSITION, free] = (rows[moving.POSITION, free] - shift) / scale
        rows[moving.SCALE, free] *= scale
        rows[moving.SUMS :] = 0.0

    def fill(self, values: Floats, diverged: Bools) -> None:
        if not self.is_warm:
            self.is_warm = True
            self._start()
            for window in self.tuning.windows[:-1]:
                self._tune(window)
                self._update_metric(window)
            self._tune(self.tuning.windows[-1])
        self.run(0, Draws(values, diverged))


class _NutsChain(_Chain):
    def _own_size(self, size: int, point_size: int) -> int:
        return nuts.own_size(size, point_size, self.tuning.max_depth)

    def _run(self, *arguments: Any) -> bool:
        return nuts.run_chain(*arguments)

    def _tune(self, window: int) -> None:
        self.run(window)

    def _metric(self, means: Floats, sds: Floats, count: int) -> tuple[Floats, Floats]:
        return _marginal_metric(means[0], sds[0], count)


class _TurningChain(_Chain):
    _rung = _FIRST_RUNG

    def _own_size(self, size: int, point_size: int) -> int:
        return turns.own_size(size, point_size)

    def _run(self, *arguments: Any) -> bool:
        steps, length = _LADDER[self._rung]
        self.state["step"] = length * turns.QUARTER_TURN / steps
        return turns.run_chain(turns.schedule(steps, length * turns.QUARTER_TURN), *arguments)

    def _tune(self, window: int) -> None:
        """Go down the ladder after each trial that meets the target, and up after each that does not.

        The last trial never leads down, since nothing would try that rung.
        """
        accepted = np.zeros(len(_LADDER))
        tried = np.zeros(len(_LADDER))
        for trials_left in reversed(range(window // _TRIAL)):
            self.run(_TRIAL)
            accepted[self._rung] += self.state["accepted"][0]
            tried[self._rung] += _TRIAL
            falls_short = accepted < self.tuning.target_accept * tried
            if falls_short[self._rung]:
                self._rung = min(self._rung + 1, len(_LADDER) - 1)
            elif trials_left and self._rung and not falls_short[self._rung - 1]:
                self._rung -= 1

    def _metric(self, means: Floats, sds: Floats, count: int) -> tuple[Floats, Floats]:
        """The normal whose gradient is nearest to the posterior's, so that the kicks are least.

        The nearer the posterior is to a normal, the less noise this has. But a hyperparameter keeps at least its
        marginal SD: others can narrow its conditional, and on that scale it would mix slowly.
        """
        variance = sds[0] / sds[1]
        scale, hypers = np.sqrt(variance), self.layout.hyperparameters
        scale[hypers] = np.maximum(scale, _marginal_metric(means[0], sds[0], count)[1])[hypers]
        return means[0] + variance * means[1], scale


class Sampler:
    """Seeded chains that can be asked for more draws. The draws do not depend on the number of threads."""

    def __init__(self, layout: Layout, tuning: Tuning, seed: np.random.SeedSequence, chains: int) -> None:
        self.tuning = tuning
        kind = _NutsChain if tuning.is_nuts else _TurningChain
        self._chains = [kind(layout, tuning, child) for child in seed.spawn(chains)]
        self._width = len(layout.recorded)
        self._planned = chains * sum(tuning.windows)
        # Any compilation happens here, on the thread that Ctrl-C reaches.
        self._chains[0].run(0)

    def _total(self, name: str) -> int:
        return sum(int(chain.state[name][0]) for chain in self._chains)

    @property
    def gradients(self) -> int:
        return self._total("gradients")

    @property
    def step(self) -> float:
        return math.prod(float(chain.state["step"][0]) for chain in self._chains) ** (1 / len(self._chains))

    def draw(self, count: int, threads: int, progress: Progress | None = None) -> Draws:
        """`count` more draws from each chain. The calling thread only waits, so that Ctrl-C reaches it at once."""
        shape = len(self._chains), count
        draws = Draws(np.empty((*shape, self._width)), np.zeros(shape, bool))
        self._planned += math.prod(shape)
        with ThreadPoolExecutor(min(threads, len(self._chains))) as pool:
            try:
                running = list(map(pool.submit, [chain.fill for chain in self._chains], draws.values, draws.diverged))
                while wait(running, _POLL_SECONDS).not_done:
                    if progress:
                        progress(self._total("iterations"), self._planned)
            except BaseException:
                for chain in self._chains:
                    chain.state["stop"] = True
                raise
        for future in running:
            future.result()
        return draws
