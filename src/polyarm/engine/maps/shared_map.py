"""From z to the parameters that studies share: hyperparameters and coefficients.

Each `map_` function returns its log Jacobian. Its `pull_` partner carries slopes back, and adds the log Jacobian's.
"""

import math

from polyarm.engine.kernels.layout import KEPT_BETA, Posterior, Work
from polyarm.engine.kernels.priors import Record
from polyarm.engine.maps.constants import KNOTS
from polyarm.engine.maps.risk_map import map_baseline_risk, pull_baseline_risk
from polyarm.engine.simd.compiling import inlined, kernel
from polyarm.engine.simd.elementary import copy, log, one_minus_exp, softplus
from polyarm.engine.simd.lanes import LANES, Lanes, Tile, after, fma, lane, matrix, numbers, splat, sqrt, total, where

_KNOT_COUNT = len(KNOTS)
_REACH = float(KNOTS[-2])

_DERIVATIVE, _CURVE = 0, 1  # of a map at its argument: its derivative, and the slope of that derivative's log
_SPREAD, _MEAN, _NOISE, _RATIO, _RATIO_SLOPE = range(2, KEPT_BETA)


@inlined
def _spline(table: Tile, first: int, z: float) -> tuple[float, float, float]:
    """A uniform cubic B-spline, straight beyond its knots: its value and first two derivatives."""
    inside = z if abs(z) < _REACH else math.copysign(_REACH - 1e-12, z)
    knot = int(inside + _REACH)
    t, c = inside + _REACH - knot, numbers(table)
    c0, c1, c2, c3 = c[first + knot], c[first + knot + 1], c[first + knot + 2], c[first + knot + 3]
    linear, square, cube = (c2 - c0) * 0.5, (c0 + c2) * 0.5 - c1, (c3 - c0) * (1 / 6) + (c1 - c2) * 0.5
    first_derivative = linear + t * (2.0 * square + 3.0 * t * cube)
    value = (c0 + 4.0 * c1 + c2) * (1 / 6) + t * (linear + t * (square + t * cube)) + first_derivative * (z - inside)
    return value, first_derivative, 2.0 * square + 6.0 * t * cube if inside == z else 0.0


@inlined
def map_hypers(posterior: Posterior, work: Work, z: Tile, hyper: Tile) -> float:
    """A spline gives the log of each hyperparameter above its lower bound, or its logit between two bounds."""
    head, log_jacobian = posterior.head, 0.0
    for h in range(head.hypers):
        prior, splines = posterior.priors[h], after(posterior.constants, head.splines)
        y, first, second = _spline(splines, h * _KNOT_COUNT, numbers(z)[head.coefficients + h])
        height = derivative = math.exp(y)
        curve = 1.0
        if prior.upper < math.inf:
            rest = 1.0 / (1.0 + height)
            height *= (prior.upper - prior.lower) * rest
            derivative, curve = height * rest, 2.0 * rest - 1.0
        hyper[h] = prior.lower + height
        work.kept_hyper[h, _DERIVATIVE] = derivative * first
        work.kept_hyper[h, _CURVE] = curve * first + second / first
        log_jacobian += math.log(derivative * first)
    return log_jacobian


@inlined
def pull_hypers(head: Record, work: Work, gradient: Tile) -> None:
    for h in range(head.hypers):
        slope = fma(work.kept_hyper[h, _DERIVATIVE], total(work.hyper_slope[h]), work.kept_hyper[h, _CURVE])
        numbers(gradient)[head.coefficients + h] = lane(slope, 0)


@kernel
def confine(x: Lanes, lower: Lanes, upper: Lanes, width: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Press x inside its bounds, but leave it alone many widths from them: the value, derivative and curve."""
    under, past_lower = softplus((lower - x) / width)
    over, past_upper = softplus((x - upper) / width)
    derivative = (1.0 - past_lower) * (1.0 - past_upper) * one_minus_exp((lower - upper) / width)
    return x + width * (under - over), derivative, (past_lower - past_upper) / width


@inlined
def _product(a: Tile, row: int, x: Tile, count: int) -> Lanes:
    """Eight rows of a matrix times the first `count` numbers of x."""
    even, odd, plain = splat(0.0), splat(0.0), numbers(x)
    for j in range(0, count - 1, 2):
        even, odd = fma(a[row, j], plain[j], even), fma(a[row, j + 1], plain[j + 1], odd)
    return fma(a[row, count - 1], plain[count - 1], even) + odd if count % 2 else even + odd


@kernel
def _map_sampled_sds(posterior: Posterior, kept: Tile, spare: Tile, hyper: Tile, beta: Tile) -> Lanes:
    """Follow each sampled SD: a coefficient's conditional SD moves by a ratio r, and its mean by r^2."""
    head, constants, log_jacobian = posterior.head, posterior.constants, splat(0.0)
    packs = len(posterior.coefficient_packs)
    for i in range(packs):
        ratio, sd_index = splat(1.0), posterior.coefficient_packs[i].sampled_sd
        if sd_index >= 0:
            sd = hyper[sd_index]
            shrink = 1.0 / fma(sd * sd, constants[head.precision + i], 1.0)
            ratio = where(constants[head.live + i] > 0.0, sd * sqrt(shrink) / constants[head.norm + i], 1.0)
            kept[i, _RATIO_SLOPE] = constants[head.live + i] * shrink / sd
            log_jacobian += log(ratio)
        kept[i, _RATIO] = ratio
        spare[i] = ratio * fma(ratio, kept[i, _MEAN], kept[i, _NOISE])
    for i in range(packs):
        beta[i] = _product(matrix(constants, head.mixing, packs * LANES), i, spare, packs * LANES)
    return log_jacobian


@kernel
def _pull_sampled_sds(posterior: Posterior, kept: Tile, spare: Tile, slope: Tile, hyper_slope: Tile) -> None:
    head, constants, packs = posterior.head, posterior.constants, len(posterior.coefficient_packs)
    copy(spare, slope, packs)
    for i in range(packs):
        ratio, sd_index = kept[i, _RATIO], posterior.coefficient_packs[i].sampled_sd
        slope[i] = ratio * _product(matrix(constants, head.mixing_transposed, packs * LANES), i, spare, packs * LANES)
        if sd_index >= 0:
            stretch = fma(2.0 * ratio, kept[i, _MEAN], kept[i, _NOISE])
            hyper_slope[sd_index] += fma(slope[i], stretch, 1.0) * kept[i, _RATIO_SLOPE]


@inlined
def _share(tau: Lanes, pivot: Lanes) -> Lanes:
    return tau * tau / fma(tau, tau, pivot * pivot)


@inlined
def map_coefficients(posterior: Posterior, work: Work, z: Tile, hyper: Tile, beta: Tile, general: bool | None) -> Lanes:
    """See `CoefficientCoordinates`."""
    head, constants, kept, packs = posterior.head, posterior.constants, work.kept_beta, posterior.coefficient_packs
    spare, growth, log_jacobian = (
        after(work.beta_slope, len(packs)),
        matrix(constants, head.growth, head.taus),
        splat(0.0),
    )
    for i in range((head.coefficients + LANES - 1) // LANES):
        spread = splat(1.0)
        for h in range(head.taus):
            spread = fma(growth[i, h] * hyper[h], hyper[h], spread)
        if head.taus:
            spread = sqrt(spread)
            log_jacobian += log(spread)
        kept[i, _SPREAD], spare[i] = spread, spread * z[i]
    for i in range(len(packs)):
        kept[i, _NOISE] = _product(matrix(constants, head.root, head.coefficients), i, spare, head.coefficients)
        kept[i, _MEAN] = constants[head.centre + i]
        kept[i, _RATIO] = 1.0
    for h in range(head.taus):
        share = _share(hyper[h], constants[head.pivots + h])
        for i in range(len(packs)):
            kept[i, _MEAN] = fma(constants[head.drift + i * head.taus + h], share, kept[i, _MEAN])
    for i in range(len(packs)):
        beta[i] = kept[i, _MEAN] + kept[i, _NOISE]
    if general is not None and head.mixed:
        log_jacobian += _map_sampled_sds(posterior, kept, spare, hyper, beta)
    if general is not None and head.baseline_mean >= 0:
        log_jacobian += map_baseline_risk(posterior, work, hyper[head.hypers - 1], beta)
    for i in range(len(packs)):
        if packs[i].bounded:
            prior, width, live = posterior.priors[packs[i].prior], constants[head.width + i], constants[head.live + i]
            beta[i], derivative, curve = confine(beta[i], splat(prior.lower), splat(prior.upper), width)
            kept[i, _DERIVATIVE], kept[i, _CURVE] = derivative, live * curve
            log_jacobian += where(live > 0.0, log(derivative), 0.0)
    return log_jacobian


@inlined
def pull_coefficients(
    posterior: Posterior, work: Work, z: Tile, hyper: Tile, gradient: Tile, general: bool | None
) -> None:
    head, constants, kept, slope = posterior.head, posterior.constants, work.kept_beta, work.beta_slope
    packs = len(posterior.coefficient_packs)
    for i in range(packs):
        if posterior.coefficient_packs[i].bounded:
            slope[i] = fma(slope[i], kept[i, _DERIVATIVE], kept[i, _CURVE])
    if general is not None and head.baseline_mean >= 0:
        work.hyper_slope[head.hypers - 1] += pull_baseline_risk(posterior, work, hyper[head.hypers - 1], slope)
    if general is not None and head.mixed:
        _pull_sampled_sds(posterior, kept, after(slope, packs), slope, work.hyper_slope)
    for h in range(head.taus):
        share = _share(hyper[h], constants[head.pivots + h])
        share_slope = splat(0.0)
        for i in range(packs):
            share_slope = fma(constants[head.drift + i * head.taus + h], kept[i, _RATIO] * slope[i], share_slope)
        work.hyper_slope[h] += share_slope * 2.0 * share * (1.0 - share) / hyper[h]
    transposed, growth = (
        matrix(constants, head.root_transposed, packs * LANES),
        matrix(constants, head.growth, head.taus),
    )
    for i in range((head.coefficients + LANES - 1) // LANES):
        spread = kept[i, _SPREAD]
        gradient[i] = spread * _product(transposed, i, slope, packs * LANES)
        variance_slope = fma(gradient[i], z[i], 1.0) / (spread * spread)
        for h in range(head.taus):
            work.hyper_slope[h] += variance_slope * growth[i, h] * hyper[h]
