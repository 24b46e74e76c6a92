"""Hamiltonian Monte Carlo by turns of about a quarter, for a posterior that is close to a standard normal.

The standard normal's exact flow is a rotation of position and momentum, and a quarter turn gives an independent draw.
What the posterior adds to the normal's gradient is applied in kicks on the way (Shahbaba, Lan, Johnson and Neal 2014),
and a Metropolis test at the end makes the draw exact.

The error in the energy is that of a quadrature along the turn, with the kicks as its nodes. So they have the weights of
Gregory's rule, which is more precise than leapfrog's trapezium.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.engine.sampler import moving
from polyarm.engine.sampler.moving import Chain
from polyarm.engine.simd.compiling import entry, inlined, kernel
from polyarm.engine.simd.lanes import Tile, after, fma

QUARTER_TURN = math.pi / 2
_ANGLE, _KICK = 0, 1


def own_size(size: int, point_size: int) -> int:
    """A momentum and two points."""
    return size + 2 * point_size


@cache
def schedule(steps: int, angle: float) -> Floats:
    """A row for each kick: the angle turned since the last, and its weight. It reads the same backwards."""
    weights = np.ones(steps + 1)
    weights[[0, -1]] = 5 / 12
    weights[1] += 1 / 12
    weights[-2] += 1 / 12
    return np.asarray(np.column_stack([np.arange(steps + 1) > 0, weights]) * (angle / steps))


@inlined
def _kick(size: int, point: Tile, momentum: Tile, weight: float) -> None:
    for i in range(size):
        momentum[i] = fma(point[size + i] + point[i], weight, momentum[i])


@kernel
def _turn(chain: Chain, steps: Floats, stretch: float, start: Tile, end: Tile, momentum: Tile) -> float:
    """Returns the log density at the end."""
    size, point, value = chain.size, start, 0.0
    _kick(size, point, momentum, stretch * steps[0, _KICK])
    for k in range(1, len(steps)):
        cosine, sine = math.cos(stretch * steps[k, _ANGLE]), math.sin(stretch * steps[k, _ANGLE])
        for i in range(size):
            y = point[i]
            end[i] = fma(momentum[i], sine, y * cosine)
            momentum[i] = fma(y, -sine, momentum[i] * cosine)
        point = end
        value = moving.complete(chain, point, k == len(steps) - 1)
        chain.state.gradients += 1
        _kick(size, point, momentum, stretch * steps[k, _KICK])
    return value


@entry
def run_chain(
    steps: Floats,
    random: Any,
    states: Any,
    memory: Floats,
    free: Ints,
    recorded: Ints,
    warm_up: int,
    draws: Floats,
    diverged: Any,
) -> bool:
    """Make `warm_up` iterations, then fill `draws`, by the `schedule` of `steps`. False for an impossible start."""
    chain = moving.open_chain(states, memory)
    state, size, momentum = chain.state, chain.size, chain.own
    point = after(momentum, size)
    proposal = after(point, chain.point_size)
    value = moving.resume(chain, point)
    if not math.isfinite(value):
        return False
    state.accepted = 0.0
    for iteration in range(warm_up + len(draws)):
        if state.stop:
            break
        moving.draw_momentum(random, chain, free, momentum)
        energy = moving.kinetic_energy(size, momentum) - value
        stretch = 0.9 + 0.2 * random.random()  # so that no period of the flow is hit every time
        reached = _turn(chain, steps, stretch, point, proposal, momentum)
        error = moving.kinetic_energy(size, momentum) - reached - energy
        is_sound = -math.inf < error < moving.DIVERGENCE
        chance = 0.0
        if is_sound:
            chance = math.exp(-error) if error > 0.0 else 1.0
        if random.random() < chance:
            point, proposal = proposal, point
            value = reached
        state.accepted += chance
        state.iterations += 1
        if iteration < warm_up:
            moving.tally(chain, point)
        else:
            moving.keep(chain, point, recorded, draws, iteration - warm_up)
            diverged[iteration - warm_up] = not is_sound
    moving.pause(chain, point)
    return True
