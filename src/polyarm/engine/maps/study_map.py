"""From z to a study's own parameters: its baselines, and its deviations where they share one scale.

Each `map_` function returns its log Jacobian. Its `pull_` partner carries slopes back, and adds the log Jacobian's.
"""

from polyarm.engine.kernels.layout import Shape, Work
from polyarm.engine.kernels.priors import Record
from polyarm.engine.maps.shared_map import confine
from polyarm.engine.simd.compiling import inlined, kernel
from polyarm.engine.simd.elementary import dot_column, dot_row, log
from polyarm.engine.simd.lanes import Lanes, Tile, after, fma, matrix, splat, sqrt, where

_PULL, _SHRINK = 0, 1
_DERIVATIVE, _CURVE, _HIGHEST_ROW, _BEND_DERIVATIVE, _BEND_CURVE = range(5)


@inlined
def pull_on_deviation(constants: Tile, pack: Record, shape: Shape, local: Tile, j: int) -> Lanes:
    """The slope of the approximate log likelihood in deviation j at zero, given the coefficients."""
    return dot_row(constants[pack.pull + j], matrix(constants, pack.pull_slope, shape.columns), j, local, shape.columns)


@inlined
def add_pull_slope(constants: Tile, pack: Record, shape: Shape, local_slope: Tile, j: int, slope: Lanes) -> None:
    for c in range(shape.columns):
        local_slope[c] = fma(constants[pack.pull_slope + j * shape.columns + c], slope, local_slope[c])


@inlined
def map_deviations(constants: Tile, work: Work, pack: Record, shape: Shape, tau: Lanes, z: Tile) -> Lanes:
    """u = tau w, where w = tau b / (1 + tau^2 lambda) + z / sqrt(1 + tau^2 lambda) for pull b and precision lambda.

    That is w's approximate conditional posterior. It is centred where a study is precise, and non-centred where not.
    """
    log_jacobian = splat(0.0)
    for j in range(shape.deviations):
        pull = pull_on_deviation(constants, pack, shape, work.local, j)
        shrink = 1.0 / sqrt(fma(tau * tau, constants[pack.precision + j], 1.0))
        unit = shrink * fma(tau * shrink, pull, z[j])
        work.kept_deviations[j, _PULL], work.kept_deviations[j, _SHRINK] = pull, shrink
        work.unit[j], work.local[shape.columns + j] = unit, tau * unit
        log_jacobian += log(shrink)
    return log_jacobian


@inlined
def pull_deviations(
    constants: Tile, work: Work, pack: Record, shape: Shape, tau: Lanes, z: Tile, gradient: Tile
) -> Lanes:
    """Returns the slope in tau."""
    tau_slope = splat(0.0)
    for j in range(shape.deviations):
        pull, shrink = work.kept_deviations[j, _PULL], work.kept_deviations[j, _SHRINK]
        deviation_slope = work.local_slope[shape.columns + j]
        z_slope = gradient[j] = shrink * fma(tau, deviation_slope, work.unit_slope[j])
        add_pull_slope(constants, pack, shape, work.local_slope, j, z_slope * tau * shrink)
        log_shrink_slope = fma(z_slope, fma(2.0 * tau * shrink, pull, z[j]), 1.0)
        tau_slope += fma(deviation_slope, work.unit[j], z_slope * shrink * pull)
        tau_slope -= log_shrink_slope * tau * constants[pack.precision + j] * shrink * shrink
    return tau_slope


@kernel
def _bound_baselines(constants: Tile, priors: Record, pack: Record, local: Tile, kept: Tile) -> Lanes:
    """Keep baselines inside their priors' bounds and, under the log link, every arm's log risk below zero."""
    first, log_jacobian = pack.columns + pack.deviations, splat(0.0)
    for i in range(pack.baselines):
        prior = priors[pack.first_prior + i]
        upper, highest_row = splat(prior.upper), splat(-1.0)
        for r in range(pack.observations if pack.capped else 0):
            room = -dot_row(constants[pack.offset + r], matrix(constants, pack.design, first + 1), r, local, first)
            upper, highest_row = where(room < upper, room, upper), where(room < upper, r, highest_row)
        width = constants[pack.baseline_width + i]
        local[first + i], derivative, kept[i, _CURVE] = confine(local[first + i], splat(prior.lower), upper, width)
        kept[i, _DERIVATIVE], kept[i, _HIGHEST_ROW] = derivative, highest_row
        log_jacobian += log(derivative)
    return log_jacobian


@kernel
def _pull_bounds(constants: Tile, pack: Record, slope: Tile, kept: Tile) -> None:
    first = pack.columns + pack.deviations
    for i in range(pack.baselines):
        inner = fma(slope[first + i], kept[i, _DERIVATIVE], kept[i, _CURVE])
        upper_slope, slope[first + i] = slope[first + i] - inner, inner  # moving x and the bound together moves both
        for r in range(pack.observations if pack.capped else 0):
            weight = where(abs(kept[i, _HIGHEST_ROW] - r) < 0.5, upper_slope, 0.0)
            for j in range(first):
                slope[j] -= weight * constants[pack.design + r * (first + 1) + j]


@inlined
def map_baselines(constants: Tile, priors: Record, work: Work, pack: Record, shape: Shape, z: Tile) -> Lanes:
    """The baselines' approximate conditional posterior, given the coefficients and deviations."""
    first, log_jacobian, kept = shape.columns + shape.deviations, splat(0.0), work.kept_baselines
    for i in range(shape.baselines):
        work.noise[i] = z[i]
        if pack.bent:
            bend, inverse = after(constants, pack.bend + 3 * i), 1.0 / sqrt(fma(z[i], z[i], 4.0))
            derivative = fma(bend[2] * z[i], inverse, bend[1])
            work.noise[i] = fma(bend[2] * inverse, fma(z[i], z[i], 4.0), fma(bend[1], z[i], bend[0]))
            kept[i, _BEND_DERIVATIVE] = derivative
            kept[i, _BEND_CURVE] = 4.0 * bend[2] * inverse * inverse * inverse / derivative
            log_jacobian += log(derivative)
        mean = dot_row(
            constants[pack.baseline + i], matrix(constants, pack.baseline_slope, first), i, work.local, first
        )
        work.local[first + i] = dot_row(
            mean, matrix(constants, pack.baseline_root, shape.baselines), i, work.noise, i + 1
        )
    if not shape.plain and pack.bounded:
        log_jacobian += _bound_baselines(constants, priors, pack, work.local, kept)
    return log_jacobian


@inlined
def pull_baselines(constants: Tile, work: Work, pack: Record, shape: Shape, gradient: Tile) -> None:
    first, count, slope = shape.columns + shape.deviations, shape.baselines, work.local_slope
    if not shape.plain and pack.bounded:
        _pull_bounds(constants, pack, slope, work.kept_baselines)
    for i in range(count):
        gradient[i] = dot_column(
            splat(0.0), matrix(constants, pack.baseline_root, count), i, after(slope, first), count
        )
        if pack.bent:
            gradient[i] = fma(
                gradient[i], work.kept_baselines[i, _BEND_DERIVATIVE], work.kept_baselines[i, _BEND_CURVE]
            )
    for j in range(first):
        slope[j] = dot_column(slope[j], matrix(constants, pack.baseline_slope, first), j, after(slope, first), count)
