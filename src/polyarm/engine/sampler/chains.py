"""Chains on threads: their warm-up, their draws, progress and interruption."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.engine.kernels.layout import Layout
from polyarm.engine.sampler import nuts
from polyarm.engine.simd.lanes import LANES, aligned_zeros
from polyarm.errors import ModelError

Progress: TypeAlias = Callable[[int, int], None]  # iterations done, and planned

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Tuning:
    """Warm-up runs through `windows`, and after each but the last it estimates a diagonal metric."""

    target_accept: float
    split: bool
    windows: tuple[int, ...]
    max_depth: int
    longest_step: float
    longest_path: float  # a trajectory stops doubling at this length, even if it has not turned


@dataclass(frozen=True, eq=False)
class Draws:
    """`values` is (chain, draw, value), and `Problem.places` says which value is which."""

    values: Floats
    diverged: Bools


def _beyond(estimate: Floats, noise: Floats | float) -> Floats:
    """James and Stein's shrinkage of an estimate towards zero."""
    return estimate * (1 - noise**2 / np.maximum(estimate**2, noise**2))


class _Chain:
    def __init__(self, layout: Layout, tuning: Tuning, seed: np.random.SeedSequence) -> None:
        self.layout, self.tuning, self.random = layout, tuning, np.random.default_rng(seed)
        self.memories = aligned_zeros(layout.work_size), aligned_zeros(nuts.memory_size(layout, tuning.max_depth))
        self.rows = self.memories[1][: 5 * layout.dimension * LANES].reshape(5, -1)
        self.rows[nuts.SCALE] = 1.0
        self.state = np.zeros(3, nuts.STATE)[1:2]  # with room around it, so that no two chains share a cache line
        self.state["step"], self.state["longest_step"] = 0.5 if tuning.split else 0.2, tuning.longest_step
        self.state["target_accept"], self.state["split"] = tuning.target_accept, tuning.split
        self.state["max_depth"], self.state["longest_path"] = tuning.max_depth, tuning.longest_path
        self.warm = False

    def run(self, warm_up: int, values: Floats, diverged: Bools) -> bool:
        layout = self.layout
        return nuts.run_chain(
            self.random,
            layout.arrays,
            self.memories,
            self.state,
            layout.free,
            layout.recorded,
            warm_up,
            values,
            diverged,
        )

    def _start(self, warm_up: int, values: Floats, diverged: Bools) -> None:
        """Start near the centre: from a unit normal, separated data can strand a chain far out."""
        for spread in (0.5, 0.1, 0.0):
            self.rows[nuts.POSITION, self.layout.free] = self.random.uniform(-spread, spread, len(self.layout.free))
            if self.run(warm_up, values, diverged):
                return
        raise ModelError("The data are impossible near the most probable parameters. Check the priors' ranges.")

    def _update_metric(self, count: int) -> None:
        """Take up the window's mean and SD, where they differ from the present metric's by more than noise."""
        rows, noise = self.rows, 3 / math.sqrt(count)
        mean = rows[nuts.SUM] / count
        sd = np.sqrt(np.maximum(rows[nuts.SQUARES] / count - mean**2, 0.01))
        shift, scale = _beyond(mean, noise * sd), np.exp(_beyond(np.log(sd), noise))
        rows[nuts.CENTRE] += rows[nuts.SCALE] * shift
        rows[nuts.POSITION] = (rows[nuts.POSITION] - shift) / scale
        rows[nuts.SCALE, self.layout.free] *= scale[self.layout.free]
        rows[nuts.SUM] = rows[nuts.SQUARES] = 0.0

    def fill(self, values: Floats, diverged: Bools) -> None:
        if self.warm:
            self.run(0, values, diverged)
            return
        self.warm, windows = True, self.tuning.windows
        for index, window in enumerate(windows):
            kept = len(values) if index == len(windows) - 1 else 0
            (self.run if index else self._start)(window, values[:kept], diverged[:kept])
            if not kept:
                self._update_metric(window)


class Sampler:
    """Seeded chains that can be asked for more draws. The draws do not depend on the number of threads."""

    def __init__(self, layout: Layout, tuning: Tuning, seed: np.random.SeedSequence, chains: int) -> None:
        self.tuning = tuning
        self._chains = [_Chain(layout, tuning, child) for child in seed.spawn(chains)]
        self._width = len(layout.recorded)
        self._planned = chains * sum(tuning.windows)
        # Any compilation happens here, on the thread that Ctrl-C reaches.
        self._chains[0].run(0, np.empty((0, self._width)), np.empty(0, bool))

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
