"""Keep each tau above the floor that other taus set for it; see `Floor`.

The spline gives h between the bounds of the prior. Then tau^2 = floor + stretch (h^2 - lower^2), where the floor is at
least lower^2, and `stretch` keeps tau below the upper bound.
"""

from typing import NamedTuple

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.kernels.layout import FLOOR_SOURCES, Posterior, Work
from polyarm.engine.problem import Problem
from polyarm.engine.simd.compiling import inlined, kernel
from polyarm.engine.simd.elementary import log
from polyarm.engine.simd.lanes import LANES, Lanes, Tile, after, lane, numbers, splat, sqrt, where


class _Room(NamedTuple):
    tau: int
    lowest: float  # the square of the prior's lower bound
    narrowing: float  # 1 / (upper^2 - lower^2)
    floor: Lanes
    stretch: Lanes


@inlined
def _room(posterior: Posterior, row: Tile, hyper: Tile) -> _Room:
    """`row` holds the tau's index, then each other tau's index and share."""
    entries = numbers(row)
    prior = posterior.priors[int(entries[0])]
    lowest = prior.lower * prior.lower
    narrowing = 1.0 / (prior.upper * prior.upper - lowest)
    floor = splat(0.0)
    for k in range(FLOOR_SOURCES):
        other = hyper[int(entries[1 + 2 * k])]
        floor += entries[2 + 2 * k] * other * other
    floor = where(floor > lowest, floor, lowest)
    return _Room(int(entries[0]), lowest, narrowing, floor, 1.0 - (floor - lowest) * narrowing)


@kernel
def map_floors(posterior: Posterior, work: Work, hyper: Tile) -> float:
    """Returns the log Jacobian."""
    log_jacobian = splat(0.0)
    for f in range(posterior.head.floor_count):
        room = _room(posterior, after(posterior.constants, posterior.head.floors + f), hyper)
        free = work.kept_floors[f] = hyper[room.tau]
        hyper[room.tau] = sqrt(room.floor + room.stretch * (free * free - room.lowest))
        log_jacobian += log(room.stretch * free / hyper[room.tau])
    return float(lane(log_jacobian, 0))


@kernel
def pull_floors(posterior: Posterior, work: Work, hyper: Tile) -> None:
    """A hyperparameter's slope is the total of its lanes, so each lane takes its part of the Jacobian's."""
    for f in range(posterior.head.floor_count):
        row = after(posterior.constants, posterior.head.floors + f)
        room = _room(posterior, row, hyper)
        free, tau = work.kept_floors[f], hyper[room.tau]
        square_slope = (work.hyper_slope[room.tau] - 1.0 / (LANES * tau)) / (2.0 * tau)
        work.hyper_slope[room.tau] = square_slope * 2.0 * room.stretch * free + 1.0 / (LANES * free)
        floor_slope = square_slope * (1.0 - (free * free - room.lowest) * room.narrowing)
        floor_slope = where(room.floor > room.lowest, floor_slope - room.narrowing / (LANES * room.stretch), 0.0)
        for k in range(FLOOR_SOURCES):
            other = int(numbers(row)[1 + 2 * k])
            work.hyper_slope[other] += floor_slope * 2.0 * numbers(row)[2 + 2 * k] * hyper[other]


def floored(problem: Problem, free: Floats) -> Floats:
    """The taus (..., tau) that the splines' values stand for, the priors' bounds apart."""
    taus = free.copy()
    for floor in problem.floors:
        taus[..., floor.tau] = np.sqrt(free[..., floor.tau] ** 2 + free[..., floor.others] ** 2 @ floor.shares)
    return taus
