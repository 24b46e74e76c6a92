"""The multinomial No-U-Turn sampler (Hoffman and Gelman 2014; Betancourt 2017), with checks across subtrees.

The chain moves in y = (z - centre) / scale. With `split` set, a step follows the standard normal's exact flow, a
rotation, and kicks only with what remains of the gradient (Shahbaba, Lan, Johnson and Neal 2014). Where the change of
variables is good little remains, so steps are long in any dimension. Without it, a step is the plain leapfrog.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.engine.kernels.layout import Layout, Posterior, Work, open_work
from polyarm.engine.kernels.priors import Record
from polyarm.engine.sampler.target import log_density
from polyarm.engine.simd.compiling import entry, inlined, kernel, pasted
from polyarm.engine.simd.elementary import copy
from polyarm.engine.simd.lanes import Tile, after, fma, matrix, numbers, splat, tile, total

DIVERGENCE = 1000.0  # an error in the energy above this ends a trajectory and is reported

STATE = np.dtype(
    [(name, "f8") for name in ("step", "longest_step", "longest_path", "target_accept", "split")]
    + [(name, "i8") for name in ("max_depth", "iterations", "gradients", "stop")]
)

CENTRE, SCALE, SUM, SQUARES, POSITION = range(5)  # the first rows of a chain's memory; sums are over warm-up
_Z, _GRADIENT, _SPANS = 5, 6, 7


class _Chain(NamedTuple):
    """A point is y, then the force on it, then the outputs there. A trajectory's end is a momentum and a point."""

    state: Record
    size: int
    point_size: int
    rows: Tile
    backward_end: Tile
    forward_end: Tile


def memory_size(layout: Layout, max_depth: int) -> int:
    return (_SPANS + 3 * (max_depth + 2) + 2) * layout.dimension + 4 * (2 * layout.dimension + layout.outputs)


@pasted
def _advance(
    posterior: Posterior, work: Work, chain: _Chain, end: Tile, motion: Any, span: Tile
) -> tuple[float, float]:
    """Half a kick, a drift or rotation, half a kick. Starts a span; returns the log density and kinetic energy."""
    kick, cosine, sine = motion
    size, rows, split = chain.size, chain.rows, chain.state.split
    y, force = after(end, size), after(end, 2 * size)
    for i in range(size):
        momentum = fma(force[i], kick, end[i])
        end[i] = fma(y[i], -split * sine, momentum * cosine)
        y[i] = fma(momentum, sine, y[i] * cosine)
        rows[_Z, i] = fma(rows[SCALE, i], y[i], rows[CENTRE, i])
    value = log_density(posterior, work, after(rows, _Z * size), after(rows, _GRADIENT * size), after(end, 3 * size))
    squares = splat(0.0)
    for i in range(size):
        force[i] = fma(rows[SCALE, i], rows[_GRADIENT, i], y[i] * split)
        momentum = fma(force[i], kick, end[i])
        end[i] = span[0, i] = span[1, i] = span[2, i] = momentum
        squares = fma(momentum, momentum, squares)
    return value, 0.5 * total(squares)


@inlined
def _span(chain: _Chain, level: int) -> Tile:
    """A stretch of trajectory, as three rows: its first momentum, its last, and the sum of all."""
    return matrix(chain.rows, (_SPANS + 3 * level) * chain.size, chain.size)


@kernel
def _join(size: int, old: Tile, new: Tile) -> bool:
    """Extend `old` by `new`. True if the whole turns back, or either half with the nearest point of the other."""
    a = b = c = d = e = f = splat(0.0)
    for i in range(size):
        whole, old_on, new_back = old[2, i] + new[2, i], old[2, i] + new[0, i], new[2, i] + old[1, i]
        a, b = fma(whole, old[0, i], a), fma(whole, new[1, i], b)
        c, d = fma(old_on, old[0, i], c), fma(old_on, new[0, i], d)
        e, f = fma(new_back, old[1, i], e), fma(new_back, new[1, i], f)
        old[1, i], old[2, i] = new[1, i], whole
    return bool(min(total(a), total(b), total(c), total(d), total(e), total(f)) <= 0.0)


@inlined
def _launch(random: Any, chain: _Chain, free: Ints, point: Tile) -> float:
    """Put both ends at the point, with a fresh momentum. Returns its kinetic energy."""
    span, squares, drawn = _span(chain, 0), splat(0.0), numbers(chain.forward_end)
    for k in range(len(free)):
        drawn[free[k]] = random.standard_normal()
    for i in range(chain.size):
        momentum = chain.backward_end[i] = span[0, i] = span[1, i] = span[2, i] = chain.forward_end[i]
        squares = fma(momentum, momentum, squares)
    copy(after(chain.forward_end, chain.size), point, 2 * chain.size)
    copy(after(chain.backward_end, chain.size), point, 2 * chain.size)
    return float(0.5 * total(squares))


class _Draw(NamedTuple):
    point: Tile
    spare: Tile
    log_density: float
    acceptance: float
    diverged: bool


@pasted
def _transition(random: Any, posterior: Posterior, work: Work, chain: _Chain, free: Ints, last: _Draw) -> _Draw:
    state, point, spare, value = chain.state, last.point, last.spare, last.log_density
    energy = _launch(random, chain, free, point) - value
    step = state.step * (0.9 + 0.2 * random.random())  # so that no period of the flow is hit every time
    cosine, sine = (math.cos(step), math.sin(step)) if state.split else (1.0, step)
    weight, accepted, steps, facing, diverged, turned = 1.0, 0.0, 0, 1.0, False, False
    for depth in range(state.max_depth):
        direction = 1.0 if random.random() < 0.5 else -1.0
        if direction != facing:
            facing, whole = direction, _span(chain, 0)
            for i in range(chain.size):
                whole[0, i], whole[1, i] = whole[1, i], whole[0, i]
        end = chain.forward_end if direction > 0 else chain.backward_end
        motion, level, new_weight, new_value = (0.5 * step * direction, cosine, sine * direction), 0, 0.0, 0.0
        for leaf in range(1 << depth):
            level, steps = level + 1, steps + 1
            reached, kinetic = _advance(posterior, work, chain, end, motion, _span(chain, level))
            error = kinetic - reached - energy
            diverged = not -math.inf < error < DIVERGENCE
            if diverged:
                break
            leaf_weight = math.exp(min(-error, 600.0))
            accepted, new_weight = accepted + min(leaf_weight, 1.0), new_weight + leaf_weight
            if leaf == 0 or random.random() * new_weight < leaf_weight:
                copy(spare, after(end, chain.size), chain.point_size)
                new_value = reached
            pairs = leaf  # each trailing one in binary closes a subtree
            while pairs & 1 and not turned:
                level, pairs = level - 1, pairs >> 1
                turned = _join(chain.size, _span(chain, level), _span(chain, level + 1))
            if turned:
                break
        if diverged or turned:
            break
        if new_weight >= weight or random.random() * weight < new_weight:
            point, spare, value = spare, point, new_value
        weight += new_weight
        if steps * state.step >= state.longest_path or _join(chain.size, _span(chain, 0), _span(chain, 1)):
            break
    state.gradients += steps
    return _Draw(point, spare, value, accepted / steps, diverged)


@pasted
def _begin(posterior: Posterior, work: Work, chain: _Chain) -> _Draw:
    """The point at the chain's position, by a step of no length."""
    size, end = chain.size, chain.forward_end
    for i in range(size):
        end[i], end[size + i], end[2 * size + i] = 0.0, chain.rows[POSITION, i], 0.0
    value = _advance(posterior, work, chain, end, (0.0, 1.0, 0.0), _span(chain, 0))[0]
    point = after(end, size + chain.point_size)
    copy(point, after(end, size), chain.point_size)
    return _Draw(point, after(point, chain.point_size), value, 0.0, False)


@inlined
def _clear_padding(chain: _Chain) -> None:
    """A diverging step may leave NaN in the momentum's spare lanes, which are never drawn."""
    for i in range(chain.size):
        chain.forward_end[i] = 0.0


@entry
def run_chain(
    random: Any,
    arrays: tuple[Any, ...],
    memories: tuple[Floats, Floats],
    states: Any,
    free: Ints,
    recorded: Ints,
    warm_up: int,
    draws: Floats,
    diverged: Any,
) -> bool:
    """Tune the step for `warm_up` iterations by dual averaging, then fill `draws`. False for an impossible start."""
    posterior = Posterior(arrays[0][0], arrays[1], arrays[2], arrays[3], arrays[4], tile(arrays[5]))
    work = open_work(posterior.head, tile(memories[0]))
    state, size = states[0], posterior.head.dimension
    point_size, rows = 2 * size + posterior.head.outputs, matrix(tile(memories[1]), 0, size)
    ends = after(rows, (_SPANS + 3 * (state.max_depth + 2)) * size)
    chain = _Chain(state, size, point_size, rows, ends, after(ends, size + point_size))
    draw = _begin(posterior, work, chain)
    if not math.isfinite(draw.log_density):
        return False
    anchor, longest, shortfall, average = math.log(2.0 * state.step), math.log(state.longest_step), 0.0, 0.0
    for iteration in range(warm_up + len(draws)):
        if state.stop:
            break
        draw = _transition(random, posterior, work, chain, free, draw)
        if draw.diverged:
            _clear_padding(chain)
        state.iterations += 1
        if iteration >= warm_up:
            outputs, row = numbers(after(draw.point, 2 * size)), iteration - warm_up
            for k in range(len(recorded)):
                draws[row, k] = outputs[recorded[k]]
            diverged[row] = draw.diverged
            continue
        count = iteration + 1.0
        shortfall += (state.target_accept - draw.acceptance - shortfall) / (count + 10.0)
        log_step = min(anchor - shortfall * math.sqrt(count) / 0.1, longest)
        average += (log_step - average) * count**-0.75
        state.step = math.exp(average if count == warm_up else log_step)
        for i in range(size):
            rows[SUM, i] += draw.point[i]
            rows[SQUARES, i] += draw.point[i] * draw.point[i]
    copy(after(rows, POSITION * size), draw.point, size)
    return True
