"""From z to a study's deviations that do not share one scale: u = L w for a full lower triangular factor L.

With pull b and precision P, w is approximately normal with precision I + L'PL = RR', so w = R'^-1 (R^-1 L'b + z).
"""

from typing import NamedTuple

from polyarm.engine.kernels.layout import Shape, Work
from polyarm.engine.kernels.priors import Record
from polyarm.engine.maps.study_map import add_pull_slope, pull_on_deviation
from polyarm.engine.simd.compiling import inlined, kernel
from polyarm.engine.simd.elementary import dot_column, dot_row, log
from polyarm.engine.simd.lanes import Lanes, Mask, Tile, after, fma, matrix, splat, sqrt, where


class _Kept(NamedTuple):
    pull: Tile  # b
    mean: Tile  # t = R^-1 L'b
    adjoint: Tile  # the slope in L'b
    weighted: Tile  # PL
    root: Tile  # R, with its diagonal inverted
    curvature: Tile  # the slope in I + L'PL, plus its transpose


@inlined
def _open(memory: Tile, size: int) -> _Kept:
    squares = 3 * size
    return _Kept(
        matrix(memory, 0, 1),
        matrix(memory, size, 1),
        matrix(memory, 2 * size, 1),
        matrix(memory, squares, size),
        matrix(memory, squares + size * size, size),
        matrix(memory, squares + 2 * size * size, size),
    )


@kernel
def _solve(root: Tile, size: int, x: Tile) -> None:
    """x <- R^-1 x"""
    for i in range(size):
        x[i] = -dot_row(-x[i], root, i, x, i) * root[i, i]


@kernel
def _solve_transposed(root: Tile, size: int, x: Tile) -> None:
    """x <- R'^-1 x"""
    for i in range(size - 1, -1, -1):
        x[i] *= root[i, i]
        for k in range(i):
            x[k] -= root[i, k] * x[i]


@kernel
def _factorise(precision: Tile, factor: Tile, size: int, weighted: Tile, root: Tile) -> Lanes:
    """Write PL and R. Returns -log det R."""
    log_jacobian = splat(0.0)
    for i in range(size):
        for j in range(size):
            weighted[i, j] = dot_column(splat(0.0), factor, j, after(precision, i * size), size)
    for i in range(size):
        for j in range(i + 1):
            value = splat(1.0 if i == j else 0.0)
            for k in range(i, size):
                value = fma(factor[k, i], weighted[k, j], value)
            value = -dot_row(-value, root, j, after(root, i * size), j)
            root[i, j] = 1.0 / sqrt(value) if i == j else value * root[j, j]
        log_jacobian += log(root[i, i])
    return log_jacobian


@kernel
def map_correlated(constants: Tile, work: Work, pack: Record, shape: Shape, z: Tile) -> Lanes:
    size, kept = shape.deviations, _open(work.kept_deviations, shape.deviations)
    factor = matrix(work.study_factor, 0, size)
    log_jacobian = _factorise(after(constants, pack.precision), factor, size, kept.weighted, kept.root)
    for j in range(size):
        kept.pull[j] = pull_on_deviation(constants, pack, shape, work.local, j)
    for j in range(size):
        kept.mean[j] = dot_column(splat(0.0), factor, j, kept.pull, size)
    _solve(kept.root, size, kept.mean)
    for j in range(size):
        work.unit[j] = kept.mean[j] + z[j]
    _solve_transposed(kept.root, size, work.unit)
    for j in range(size):
        work.local[shape.columns + j] = dot_row(splat(0.0), factor, j, work.unit, j + 1)
    return log_jacobian


@kernel
def _pull_root(kept: _Kept, size: int, z: Tile, z_slope: Tile) -> None:
    """Through the Cholesky factorisation: R'^-1 M R^-1, with M symmetric and, on and below its diagonal,
    M = -(t + z) s' - s t' - I for s the slope in z."""
    curvature = kept.curvature
    for i in range(size):
        for j in range(i + 1):
            value = fma(kept.mean[i] + z[i], z_slope[j], fma(z_slope[i], kept.mean[j], 1.0 if i == j else 0.0))
            curvature[i, j] = curvature[j, i] = -value
    for _ in range(2):
        for i in range(size):
            _solve_transposed(kept.root, size, after(curvature, i * size))
        for i in range(size):
            for j in range(i):
                curvature[i, j], curvature[j, i] = curvature[j, i], curvature[i, j]


@kernel
def pull_correlated(constants: Tile, work: Work, pack: Record, shape: Shape, z: Tile, gradient: Tile) -> None:
    size, kept = shape.deviations, _open(work.kept_deviations, shape.deviations)
    factor, factor_slope = matrix(work.study_factor, 0, size), matrix(work.study_factor_slope, 0, size)
    deviation_slope = after(work.local_slope, shape.columns)
    live: Mask = constants[pack.live] > 0.0
    for j in range(size):
        gradient[j] = dot_column(work.unit_slope[j], factor, j, deviation_slope, size)
    _solve(kept.root, size, gradient)
    for j in range(size):
        kept.adjoint[j] = gradient[j]
    _solve_transposed(kept.root, size, kept.adjoint)
    _pull_root(kept, size, z, gradient)
    for i in range(size):
        add_pull_slope(constants, pack, shape, work.local_slope, i, dot_row(splat(0.0), factor, i, kept.adjoint, i + 1))
        for j in range(i + 1):
            direct = fma(deviation_slope[i], work.unit[j], kept.pull[i] * kept.adjoint[j])
            slope = dot_row(direct, kept.weighted, i, after(kept.curvature, j * size), size)
            factor_slope[i, j] = where(live, slope, 0.0)
