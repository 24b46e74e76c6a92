"""What both samplers are made of: a chain's memory, a fresh momentum, the force at a point, and keeping a draw.

A chain moves in y = (z - centre) / scale. A point is y, then the log density's gradient in y, then the outputs there.
"""

from typing import Any, NamedTuple

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.engine.kernels.priors import Record
from polyarm.engine.simd.compiling import inlined, kernel, pasted
from polyarm.engine.simd.elementary import circle, clear, copy, log
from polyarm.engine.simd.lanes import (
    LANES,
    Tile,
    address_of,
    after,
    call_at,
    fma,
    matrix,
    numbers,
    splat,
    sqrt,
    tile,
    total,
)

DIVERGENCE = 1000.0  # an error in the energy above this ends a trajectory and is reported

STATE = np.dtype(
    [(name, "f8") for name in ("step", "target_accept", "accepted")]
    + [(name, "i8") for name in ("density", "directory", "size", "outputs")]
    + [(name, "i8") for name in ("max_depth", "iterations", "gradients", "stop")]
)

# The first rows of a chain's memory. The sums over warm-up take two rows each: one of y, and one of the gradient.
CENTRE, SCALE, POSITION, _Z, _GRADIENT, SUMS, SQUARES, SHARED_ROWS = 0, 1, 2, 3, 4, 5, 7, 9


class Chain(NamedTuple):
    state: Record
    size: int  # the entries of y
    point_size: int
    rows: Tile
    own: Tile  # the rest of the memory, which each sampler lays out for itself


@pasted
def open_chain(states: Any, memory: Floats) -> Chain:
    state = states[0]
    rows = matrix(tile(memory), 0, state.size)
    return Chain(state, state.size, 2 * state.size + state.outputs, rows, after(rows, SHARED_ROWS * state.size))


@kernel
def complete(chain: Chain, point: Tile, may_be_kept: bool) -> float:
    """Given a point's y, write its gradient. Only if it `may_be_kept`, write its outputs and return its log density."""
    size, rows, state = chain.size, chain.rows, chain.state
    for i in range(size):
        rows[_Z, i] = fma(rows[SCALE, i], point[i], rows[CENTRE, i])
    outputs = address_of(after(point, 2 * size)) if may_be_kept else 0
    value: float = call_at(state.density, state.directory, address_of(after(rows, _Z * size)), outputs)
    for i in range(size):
        point[size + i] = rows[SCALE, i] * rows[_GRADIENT, i]
    return value


@inlined
def resume(chain: Chain, point: Tile) -> float:
    """Make the point at which the chain was left. Returns the log density there."""
    copy(point, after(chain.rows, POSITION * chain.size), chain.size)
    return complete(chain, point, True)


@inlined
def pause(chain: Chain, point: Tile) -> None:
    copy(after(chain.rows, POSITION * chain.size), point, chain.size)


@inlined
def kinetic_energy(size: int, momentum: Tile) -> float:
    squares = splat(0.0)
    for i in range(size):
        squares = fma(momentum[i], momentum[i], squares)
    return float(0.5 * total(squares))


@kernel
def draw_momentum(random: Any, chain: Chain, free: Ints, momentum: Tile) -> None:
    """By Box and Muller's method, which in lanes takes half the time of the generator's own normals."""
    drawn, pairs = after(chain.rows, _Z * chain.size), (len(free) + 2 * LANES - 1) // (2 * LANES)
    for k in range(2 * pairs * LANES):
        numbers(drawn)[k] = random.random()
    for i in range(0, 2 * pairs, 2):
        radius = sqrt(-2.0 * log(1.0 - drawn[i]))
        cosine, sine = circle(drawn[i + 1] - 0.5)
        drawn[i] = radius * cosine
        drawn[i + 1] = radius * sine
    clear(momentum, chain.size)  # a diverging step may have left NaN in the spare lanes
    for k in range(len(free)):
        numbers(momentum)[free[k]] = numbers(drawn)[k]
    clear(drawn, 2 * chain.size)  # the density leaves some spare lanes of the gradient as it finds them


@inlined
def tally(chain: Chain, point: Tile) -> None:
    """Add a point of the warm-up to the sums from which the metric is estimated."""
    for i in range(2 * chain.size):
        chain.rows[SUMS, i] += point[i]
        chain.rows[SQUARES, i] += point[i] * point[i]


@inlined
def keep(chain: Chain, point: Tile, recorded: Ints, draws: Floats, row: int) -> None:
    outputs = numbers(after(point, 2 * chain.size))
    for k in range(len(recorded)):
        draws[row, k] = outputs[recorded[k]]
