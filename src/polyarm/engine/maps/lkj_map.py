"""Under LKJ: the factor L of all treatments' random effects, and from it the factor F of one study's deviations.

A study's deviations are its loadings A times those effects. So A L = F Q, where Q has orthonormal rows.
"""

import math

from polyarm.engine.kernels.layout import Work
from polyarm.engine.simd.compiling import kernel
from polyarm.engine.simd.elementary import clear, dot_row
from polyarm.engine.simd.lanes import LANES, Tile, after, fma, lane, splat, sqrt, total


@kernel
def map_factor(size: int, hyper: Tile, factor: Tile, factor_slope: Tile) -> None:
    """L[i, j] = tau[i] c[i, j] prod(sqrt(1 - c[i, k]^2) for k < j), for partial correlations c with c[i, i] = 1."""
    h = size
    for i in range(size):
        length = hyper[i]
        for j in range(i):
            factor[i, j], factor[j, i] = length * hyper[h], 0.0
            length *= sqrt((1.0 - hyper[h]) * (1.0 + hyper[h]))
            h += 1
        factor[i, i] = length
    clear(factor_slope, size * size)


@kernel
def pull_factor(size: int, hyper: Tile, factor: Tile, factor_slope: Tile, hyper_slope: Tile) -> None:
    for i in range(size):
        length = lane(factor[i, i], 0)
        later = total(factor_slope[i, i]) * length  # the slope in the log of the row's length from column j on
        for j in range(i - 1, -1, -1):
            h, slope = size + i * (i - 1) // 2 + j, total(factor_slope[i, j])
            partial = lane(hyper[h], 0)
            room = (1.0 - partial) * (1.0 + partial)
            length /= math.sqrt(room)
            hyper_slope[h] += (slope * length - later * partial / room) / LANES
            later += slope * length * partial
        hyper_slope[i] += later / (hyper[i] * LANES)


@kernel
def map_loadings(size: int, taus: int, loadings: Tile, work: Work, own: Tile) -> None:
    """Write F to `own`, by Gram and Schmidt's method, and keep Q."""
    for i in range(size):
        row = after(work.kept_loadings, i * taus)
        clear(row, taus)
        for t in range(taus):
            for j in range(t + 1):
                row[j] = fma(loadings[i, t], work.factor[t, j], row[j])
        for k in range(i):
            own[i, k] = dot_row(splat(0.0), work.kept_loadings, k, row, taus)
            for j in range(taus):
                row[j] -= own[i, k] * work.kept_loadings[k, j]
        own[i, i] = sqrt(dot_row(splat(0.0), row, 0, row, taus))
        inverse = 1.0 / own[i, i]
        for j in range(taus):
            row[j] *= inverse


@kernel
def pull_loadings(size: int, taus: int, loadings: Tile, work: Work, own: Tile, slope: Tile) -> None:
    """Given the `slope` G in F, that in A L is F'^-1 S Q, where S is symmetric with the lower triangle of F'G."""
    for i in range(size):
        for j in range(i + 1):
            value = splat(0.0)
            for k in range(i, size):
                value = fma(own[k, i], slope[k, j], value)
            slope[i, j] = slope[j, i] = value
    row = after(work.kept_loadings, size * taus)
    for i in range(size - 1, -1, -1):
        for j in range(size):
            for k in range(i + 1, size):
                slope[i, j] -= own[k, i] * slope[k, j]
            slope[i, j] /= own[i, i]
        for j in range(taus):
            row[j] = splat(0.0)
            for k in range(size):
                row[j] = fma(slope[i, k], work.kept_loadings[k, j], row[j])
        for t in range(taus):
            for j in range(t + 1):
                work.factor_slope[t, j] = fma(loadings[i, t], row[j], work.factor_slope[t, j])
