"""The factor L of a study's deviations, u = L w, where they do not share one scale.

Under LKJ it comes from `lkj_map.py`. Under a tau for each class it is diagonal. An exchangeable baseline is a
further, first deviation, which the others follow by their slopes on baseline risk; see `exchangeable.py`.
"""

from polyarm.engine.kernels.layout import Posterior, Work
from polyarm.engine.kernels.priors import Record
from polyarm.engine.maps.lkj_map import map_loadings, pull_loadings
from polyarm.engine.simd.compiling import inlined, kernel
from polyarm.engine.simd.elementary import clear, dot_row
from polyarm.engine.simd.lanes import Lanes, Tile, after, fma, matrix, splat, sqrt, where


@inlined
def deviation_sd(taus: int, shares: Tile, hyper: Tile) -> Lanes:
    variance = splat(0.0)
    for h in range(taus):
        variance = fma(shares[h], hyper[h] * hyper[h], variance)
    return sqrt(where(variance > 0.0, variance, 0.0))


@inlined
def pull_deviation_sd(taus: int, shares: Tile, hyper: Tile, sd: Lanes, slope: Lanes, hyper_slope: Tile) -> None:
    for h in range(taus):
        hyper_slope[h] += where(sd > 0.0, slope * shares[h] * hyper[h] / sd, 0.0)


@inlined
def _map_lead(posterior: Posterior, work: Work, pack: Record, sd: Lanes, factor: Tile) -> None:
    """Write L's first column, and multiply each slope by the mean baseline's distance from the centre."""
    constants, local = posterior.constants, work.local
    lean, is_slope = matrix(constants, pack.lean, pack.columns), after(constants, pack.is_slope)
    factor[0, 0] = sd
    for i in range(1, pack.deviations):
        factor[i, 0] = sd * dot_row(splat(0.0), lean, i, local, pack.columns)
    weights = matrix(constants, pack.mean_weights, pack.columns)
    distance = dot_row(splat(-posterior.head.baseline_centre), weights, 0, local, pack.columns)
    work.kept_slopes[pack.columns] = distance
    for c in range(pack.columns):
        work.kept_slopes[c] = is_slope[c] * local[c]
        local[c] = where(is_slope[c] > 0.0, local[c] * distance, local[c])


@inlined
def _pull_lead(posterior: Posterior, work: Work, pack: Record, sd: Lanes, factor: Tile, slope: Tile) -> Lanes:
    """Returns the slope in the baselines' SD."""
    constants, local_slope = posterior.constants, work.local_slope
    lean, is_slope = matrix(constants, pack.lean, pack.columns), after(constants, pack.is_slope)
    distance = work.kept_slopes[pack.columns]
    distance_slope = dot_row(splat(0.0), work.kept_slopes, 0, local_slope, pack.columns)
    for c in range(pack.columns):
        own = where(is_slope[c] > 0.0, local_slope[c] * distance, local_slope[c])
        local_slope[c] = fma(constants[pack.mean_weights + c], distance_slope, own)
    sd_slope = slope[0, 0]
    for i in range(1, pack.deviations):
        sd_slope += slope[i, 0] * factor[i, 0] / sd
        for c in range(pack.columns):
            local_slope[c] = fma(slope[i, 0] * sd, lean[i, c], local_slope[c])
    return sd_slope


@kernel
def map_study_factor(posterior: Posterior, work: Work, pack: Record, hyper: Tile, scale: Lanes) -> None:
    """`scale` is the study's Student t scale, or 1."""
    head, size, first = posterior.head, pack.deviations, pack.led
    factor, shares = matrix(work.study_factor, 0, size), matrix(posterior.constants, pack.tau_shares, head.taus)
    clear(factor, size * size)
    if head.correlated:
        loadings = matrix(posterior.constants, pack.loadings, head.taus)
        map_loadings(size - first, head.taus, loadings, work, after(factor, first * (size + 1)))
    else:
        for i in range(size - first):
            factor[first + i, first + i] = scale * deviation_sd(head.taus, after(shares, i * head.taus), hyper)
    if pack.led:
        _map_lead(posterior, work, pack, hyper[head.hypers - 1], factor)


@kernel
def pull_study_factor(posterior: Posterior, work: Work, pack: Record, hyper: Tile, scale: Lanes) -> Lanes:
    """Returns the slope in the log of `scale`."""
    head, size, first = posterior.head, pack.deviations, pack.led
    factor, slope = matrix(work.study_factor, 0, size), matrix(work.study_factor_slope, 0, size)
    log_scale_slope = splat(0.0)
    if head.correlated:
        loadings, corner = matrix(posterior.constants, pack.loadings, head.taus), first * (size + 1)
        pull_loadings(size - first, head.taus, loadings, work, after(factor, corner), after(slope, corner))
    else:
        for i in range(size - first):
            shares = after(posterior.constants, pack.tau_shares + i * head.taus)
            sd, sd_slope = factor[first + i, first + i], slope[first + i, first + i]
            pull_deviation_sd(head.taus, shares, hyper, sd / scale, sd_slope * scale, work.hyper_slope)
            log_scale_slope = fma(sd_slope, sd, log_scale_slope)
    if pack.led:
        work.hyper_slope[head.hypers - 1] += _pull_lead(posterior, work, pack, hyper[head.hypers - 1], factor, slope)
    return log_scale_slope
