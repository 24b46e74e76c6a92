"""How the coefficients follow the SD of exchangeable baselines; see `RiskCoordinates`."""

from typing import NamedTuple

from polyarm.engine.kernels.layout import KEPT_RISK, Posterior, Work
from polyarm.engine.simd.compiling import inlined, kernel
from polyarm.engine.simd.elementary import clear, log
from polyarm.engine.simd.lanes import Lanes, Tile, after, fma, matrix, numbers, splat, sqrt

_RATIO, _MOVE, _UNSHEARED, _FITTED, _FITTED_SLOPE = range(KEPT_RISK)


class _Product(NamedTuple):
    """A row of `RiskCoordinates.products`."""

    effect: int
    slope: int
    mean: int
    weight: float
    lag: float


@inlined
def _product(table: Tile, p: int) -> _Product:
    row = numbers(after(table, p))
    return _Product(int(row[0]), int(row[1]), int(row[2]), row[3], row[4])


@kernel
def map_baseline_risk(posterior: Posterior, work: Work, sd: Lanes, beta: Tile) -> Lanes:
    """Returns the log Jacobian."""
    head, constants, packs = posterior.head, posterior.constants, len(posterior.coefficient_packs)
    kept, table, plain = matrix(work.kept_risk_map, 0, packs), after(constants, head.products), numbers(beta)
    for p in range(head.product_count):
        product = _product(table, p)
        plain[product.effect] -= product.lag * (
            plain[product.mean] - numbers(after(constants, head.middle))[product.mean]
        )
    log_jacobian = splat(0.0)
    for i in range(packs):
        middle = constants[head.middle + i]
        above = fma(constants[head.rise + i] * sd, sd, 1.0)
        below = fma(constants[head.fall + i] * sd, sd, 1.0)
        ratio = kept[_RATIO, i] = constants[head.risk_norm + i] * sqrt(above / below)
        move = kept[_MOVE, i] = ratio * (beta[i] - middle)
        beta[i] = kept[_UNSHEARED, i] = middle + move
        kept[_FITTED, i] = middle + move / above
        log_jacobian += log(ratio)
    fitted = numbers(after(kept, _FITTED * packs))
    fitted[head.baseline_mean] -= head.baseline_centre
    for p in range(head.product_count):
        product = _product(table, p)
        plain[product.effect] -= product.weight * plain[product.slope] * fitted[product.mean]
    return log_jacobian


@kernel
def pull_baseline_risk(posterior: Posterior, work: Work, sd: Lanes, gradient: Tile) -> Lanes:
    """Returns the slope in the baselines' SD."""
    head, constants, packs = posterior.head, posterior.constants, len(posterior.coefficient_packs)
    kept, table, plain = matrix(work.kept_risk_map, 0, packs), after(constants, head.products), numbers(gradient)
    unsheared, fitted = numbers(after(kept, _UNSHEARED * packs)), numbers(after(kept, _FITTED * packs))
    fitted_slope = after(kept, _FITTED_SLOPE * packs)
    clear(fitted_slope, packs)
    for p in range(head.product_count):
        product = _product(table, p)
        weighted = product.weight * plain[product.effect]
        plain[product.slope] -= weighted * fitted[product.mean]
        numbers(fitted_slope)[product.mean] -= weighted * unsheared[product.slope]
    sd_slope = splat(0.0)
    for i in range(packs):
        rise, fall, move = constants[head.rise + i], constants[head.fall + i], kept[_MOVE, i]
        shrink = 1.0 / fma(rise * sd, sd, 1.0)
        move_slope = fma(fitted_slope[i], shrink, gradient[i])
        sd_slope += fma(move_slope, move, 1.0) * sd * (rise * shrink - fall / fma(fall * sd, sd, 1.0))
        sd_slope -= 2.0 * fitted_slope[i] * move * rise * sd * shrink * shrink
        gradient[i] = move_slope * kept[_RATIO, i]
    for p in range(head.product_count):
        product = _product(table, p)
        plain[product.mean] -= product.lag * plain[product.effect]
    return sd_slope
