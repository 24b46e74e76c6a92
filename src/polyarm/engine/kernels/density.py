"""The model's log density in its own parameters. Each function also writes or adds the gradient of its part."""

from polyarm.engine.kernels.layout import OWN_KERNEL, Posterior, Shape, Work
from polyarm.engine.kernels.likelihoods import log_likelihood
from polyarm.engine.kernels.pooling import (
    POOLING_COLUMNS,
    category_entropy_prior,
    entropy_prior,
    keep_fitted_risks,
    keep_risks,
    pooled_prior,
)
from polyarm.engine.kernels.priors import Record, log_prior
from polyarm.engine.problem import Kernel, Pool
from polyarm.engine.simd.compiling import inlined, kernel
from polyarm.engine.simd.elementary import clear, dot_column, dot_row, exp, log
from polyarm.engine.simd.lanes import (
    LANES,
    Lanes,
    Tile,
    address_of,
    after,
    call_at,
    fma,
    lane,
    matrix,
    numbers,
    splat,
    total,
    where,
)


@inlined
def shared_priors(posterior: Posterior, work: Work, beta: Tile, hyper: Tile) -> Lanes:
    """The priors of the hyperparameters and coefficients. Starts their slopes."""
    value = splat(0.0)
    for h in range(posterior.head.hypers):
        term, slope = log_prior(posterior.priors[h], hyper[h])
        value += term * (1 / LANES)  # every lane holds the same term
        work.hyper_slope[h] = slope * (1 / LANES)
    for i in range(len(posterior.coefficient_packs)):
        pack, live = posterior.coefficient_packs[i], posterior.constants[posterior.head.live + i] > 0.0
        if pack.sampled_sd < 0:
            term, slope = log_prior(posterior.priors[pack.prior], beta[i])
        else:
            sd = hyper[pack.sampled_sd]
            score = beta[i] / sd
            term, slope = -0.5 * score * score - log(sd), -score / sd
            work.hyper_slope[pack.sampled_sd] += where(live, (score * score - 1.0) / sd, 0.0)
        value += where(live, term, 0.0)
        work.beta_slope[i] = where(live, slope, 0.0)
    return value


@inlined
def student_scale_prior(df: float, log_scale: Lanes) -> tuple[Lanes, Lanes]:
    """A normal times this scale is Student t: scale^-2 is gamma(df / 2, df / 2)."""
    precision = exp(-2.0 * log_scale)
    return -df * (log_scale + 0.5 * precision), df * (precision - 1.0)


@kernel
def _add_risk_term(g: Tile, local: Tile, rows: int, columns: int, risk: Lanes, eta: Tile) -> None:
    for r in range(rows):
        eta[r] = fma(dot_row(splat(0.0), g, r, local, columns), risk, eta[r])


@kernel
def _risk_term_slope(g: Tile, local: Tile, rows: int, columns: int, risk: Lanes, eta_slope: Tile, slope: Tile) -> Lanes:
    risk_slope = splat(0.0)
    for j in range(columns):
        weight = dot_column(splat(0.0), g, j, eta_slope, rows)
        slope[j] = fma(weight, risk, slope[j])
        risk_slope = fma(weight, local[j], risk_slope)
    return risk_slope


@kernel
def _own_likelihood(pack: Record, memories: Lanes, eta: Tile, slope: Tile, values: Tile) -> Lanes:
    """Of one arm of each study in turn, given the address of its rows. `rows.arms.Arm` says what the kernel gets."""
    width, work = pack.width, after(values, 1)
    values[0] = 0.0
    clear(slope, width)
    for k in range(pack.studies):
        for j in range(width):
            work[j] = lane(eta[j], k)
        numbers(values)[k] = call_at(pack.function, int(lane(memories, k)), address_of(work), 0)
        for j in range(width):
            numbers(slope)[j * LANES + k] = total(work[width + j])
    return values[0]


@inlined
def _baseline_priors(posterior: Posterior, work: Work, pack: Record, shape: Shape, eta: Tile) -> Lanes:
    """Writes their slopes in the baselines, and adds those in the predictors."""
    rows, first = shape.observations * shape.width, shape.columns + shape.deviations
    table, kept = matrix(posterior.constants, pack.pooling, POOLING_COLUMNS), work.kept_risks
    if pack.pool != Pool.NONE and shape.likelihood == Kernel.BINOMIAL_LOGIT:
        keep_fitted_risks(matrix(posterior.constants, pack.data, shape.fields), rows, work.eta_slope, kept)
    elif pack.pool != Pool.NONE and shape.likelihood != Kernel.MULTINOMIAL:
        keep_risks(pack.steepness, table, rows, eta, kept)
    if pack.pool == Pool.RISK:
        return pooled_prior(posterior.priors[pack.first_prior], pack.steepness, table, rows, eta, work.eta_slope, kept)
    value = splat(0.0)
    for i in range(shape.baselines):
        term, work.local_slope[first + i] = log_prior(posterior.priors[pack.first_prior + i], work.local[first + i])
        value += term
    if pack.pool == Pool.NONE:
        return value
    if shape.likelihood == Kernel.MULTINOMIAL:
        return value + category_entropy_prior(table, shape.observations, shape.width, eta, work.eta_slope, kept)
    return value + entropy_prior(pack.steepness, table, rows, eta, work.eta_slope, kept)


@inlined
def study_density(posterior: Posterior, work: Work, pack: Record, shape: Shape, eta: Tile) -> Lanes:
    """The likelihood of eight studies, with the priors of their baselines and unit deviations."""
    constants, local, slope = posterior.constants, work.local, work.local_slope
    rows, first_baseline = shape.observations * shape.width, shape.columns + shape.deviations
    size = first_baseline + shape.baselines
    design, offset = matrix(constants, pack.design, size), after(constants, pack.offset)
    sloped, g = not shape.plain and pack.sloped, matrix(constants, pack.g, shape.columns)
    risk = local[first_baseline] - posterior.head.baseline_centre if sloped else splat(0.0)

    for r in range(rows):
        eta[r] = dot_row(offset[r], design, r, local, size)
    if sloped:
        _add_risk_term(g, local, rows, shape.columns, risk, eta)
    value = splat(0.0)
    for k in range(shape.observations):
        data, row = after(constants, pack.data + k * shape.fields), k * shape.width
        own_eta, own_slope = after(eta, row), after(work.eta_slope, row)
        if shape.likelihood == OWN_KERNEL:
            value += _own_likelihood(pack, data[0], own_eta, own_slope, work.own_kernel)
        else:
            value += log_likelihood(shape.likelihood, shape.width, data, own_eta, own_slope)

    clear(slope, size)
    value += _baseline_priors(posterior, work, pack, shape, eta)
    for j in range(size):
        slope[j] = dot_column(slope[j], design, j, work.eta_slope, rows)
    if sloped:
        slope[first_baseline] += _risk_term_slope(g, local, rows, shape.columns, risk, work.eta_slope, slope)
    for j in range(shape.deviations):
        value -= 0.5 * work.unit[j] * work.unit[j]
        work.unit_slope[j] = -work.unit[j]
    return value
