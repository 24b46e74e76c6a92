"""The multinomial No-U-Turn sampler (Hoffman and Gelman 2014; Betancourt 2017), with checks across subtrees.

It takes leapfrog steps and assumes nothing of the posterior's shape. Its memory holds the two ends of a trajectory,
each a momentum and a point, then two more points, then the spans.
"""

import math
from typing import Any, NamedTuple

from polyarm.arrays import Floats, Ints
from polyarm.engine.sampler import moving
from polyarm.engine.sampler.moving import Chain
from polyarm.engine.simd.compiling import entry, inlined, kernel
from polyarm.engine.simd.elementary import copy
from polyarm.engine.simd.lanes import Tile, after, fma, matrix, splat, total

_LONGEST_STEP = 1.5


def own_size(size: int, point_size: int, max_depth: int) -> int:
    return (2 + 3 * (max_depth + 2)) * size + 4 * point_size


@inlined
def _end(chain: Chain, is_forward: bool) -> Tile:
    return after(chain.own, chain.size + chain.point_size if is_forward else 0)


@inlined
def _span(chain: Chain, level: int) -> Tile:
    """A stretch of trajectory, as three rows: its first momentum, its last, and the sum of all."""
    return matrix(chain.own, (2 + 3 * level) * chain.size + 4 * chain.point_size, chain.size)


@inlined
def _start_span(size: int, span: Tile, momentum: Tile) -> None:
    for i in range(size):
        span[0, i] = span[1, i] = span[2, i] = momentum[i]


@kernel
def _leapfrog(chain: Chain, end: Tile, step: float) -> float:
    """Half a kick, a drift, half a kick. Returns the log density."""
    size, point = chain.size, after(end, chain.size)
    for i in range(size):
        end[i] = fma(point[size + i], 0.5 * step, end[i])
        point[i] = fma(end[i], step, point[i])
    value = moving.complete(chain, point, True)
    for i in range(size):
        end[i] = fma(point[size + i], 0.5 * step, end[i])
    return value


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
def _launch(random: Any, chain: Chain, free: Ints, point: Tile) -> float:
    """Put both ends at the point, with a fresh momentum. Returns its kinetic energy."""
    size, forward = chain.size, _end(chain, True)
    moving.draw_momentum(random, chain, free, forward)
    copy(after(forward, size), point, 2 * size)
    copy(chain.own, forward, 3 * size)
    _start_span(size, _span(chain, 0), forward)
    return moving.kinetic_energy(size, forward)


class _Draw(NamedTuple):
    point: Tile
    spare: Tile
    log_density: float
    acceptance: float
    diverged: bool


@kernel
def _transition(random: Any, chain: Chain, free: Ints, last: _Draw) -> _Draw:
    state, point, spare, value = chain.state, last.point, last.spare, last.log_density
    energy = _launch(random, chain, free, point) - value
    step = state.step * (0.9 + 0.2 * random.random())  # so that no period of the flow is hit every time
    weight, accepted, steps = 1.0, 0.0, 0
    faces_forward, diverged, turned = True, False, False
    for depth in range(state.max_depth):
        is_forward = random.random() < 0.5
        if is_forward != faces_forward:
            faces_forward, whole = is_forward, _span(chain, 0)
            for i in range(chain.size):
                whole[0, i], whole[1, i] = whole[1, i], whole[0, i]
        end = _end(chain, is_forward)
        level, new_weight, new_value = 0, 0.0, 0.0
        for leaf in range(1 << depth):
            level += 1
            steps += 1
            reached = _leapfrog(chain, end, step if is_forward else -step)
            _start_span(chain.size, _span(chain, level), end)
            error = moving.kinetic_energy(chain.size, end) - reached - energy
            diverged = not -math.inf < error < moving.DIVERGENCE
            if diverged:
                break
            leaf_weight = math.exp(min(-error, 600.0))
            accepted += min(leaf_weight, 1.0)
            new_weight += leaf_weight
            if leaf == 0 or random.random() * new_weight < leaf_weight:
                copy(spare, after(end, chain.size), chain.point_size)
                new_value = reached
            pairs = leaf  # each trailing one in binary closes a subtree
            while pairs & 1 and not turned:
                level -= 1
                pairs >>= 1
                turned = _join(chain.size, _span(chain, level), _span(chain, level + 1))
            if turned:
                break
        if diverged or turned:
            break
        if new_weight >= weight or random.random() * weight < new_weight:
            point, spare = spare, point
            value = new_value
        weight += new_weight
        if _join(chain.size, _span(chain, 0), _span(chain, 1)):
            break
    state.gradients += steps
    return _Draw(point, spare, value, accepted / steps, diverged)


@entry
def run_chain(
    random: Any, states: Any, memory: Floats, free: Ints, recorded: Ints, warm_up: int, draws: Floats, diverged: Any
) -> bool:
    """Tune the step for `warm_up` iterations by dual averaging, then fill `draws`. False for an impossible start."""
    chain = moving.open_chain(states, memory)
    state, point = chain.state, after(chain.own, 2 * (chain.size + chain.point_size))
    draw = _Draw(point, after(point, chain.point_size), moving.resume(chain, point), 0.0, False)
    if not math.isfinite(draw.log_density):
        return False
    anchor = math.log(2.0 * state.step)
    shortfall = average = 0.0
    for iteration in range(warm_up + len(draws)):
        if state.stop:
            break
        draw = _transition(random, chain, free, draw)
        state.iterations += 1
        if iteration >= warm_up:
            moving.keep(chain, draw.point, recorded, draws, iteration - warm_up)
            diverged[iteration - warm_up] = draw.diverged
            continue
        count = iteration + 1.0
        shortfall += (state.target_accept - draw.acceptance - shortfall) / (count + 10.0)
        log_step = min(anchor - shortfall * math.sqrt(count) / 0.1, math.log(_LONGEST_STEP))
        average += (log_step - average) * count**-0.75
        state.step = math.exp(average if count == warm_up else log_step)
        moving.tally(chain, draw.point)
    moving.pause(chain, draw.point)
    return True
