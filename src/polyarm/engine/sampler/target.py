"""What the sampler explores: the log density in z, which is the model's plus the log Jacobian of the map.

It is compiled in two forms. Where `general` is None, Numba leaves out the maps that most models do not need.
"""

import math

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.kernels.density import shared_priors, student_scale_prior, study_density
from polyarm.engine.kernels.layout import Layout, Posterior, Shape, Work, directory, open_directory
from polyarm.engine.kernels.priors import Record
from polyarm.engine.maps.correlated_map import map_correlated, pull_correlated
from polyarm.engine.maps.factor_map import deviation_sd, map_study_factor, pull_deviation_sd, pull_study_factor
from polyarm.engine.maps.floor_map import map_floors, pull_floors
from polyarm.engine.maps.lkj_map import map_factor, pull_factor
from polyarm.engine.maps.shared_map import map_coefficients, map_hypers, pull_coefficients, pull_hypers
from polyarm.engine.maps.study_map import map_baselines, map_deviations, pull_baselines, pull_deviations
from polyarm.engine.problem import Kernel
from polyarm.engine.simd.compiling import Callback, inlined, kernel
from polyarm.engine.simd.elementary import exp
from polyarm.engine.simd.lanes import (
    LANES,
    Lanes,
    Tile,
    after,
    aligned_zeros,
    gather,
    numbers,
    splat,
    tile_at,
    total,
    where,
)

_TWO_ARMS = Shape(int(Kernel.BINOMIAL_LOGIT), 2, 1, 2, 2, 1, 1, True)
_ONE_CONTRAST = Shape(int(Kernel.NORMAL), 1, 1, 2, 2, 1, 0, True)
_TWO_CONTRASTS = Shape(int(Kernel.NORMAL), 1, 2, 6, 3, 2, 0, True)


@inlined
def _is_shaped(shape: Shape, plain: Shape) -> bool:
    """Its other sizes follow from these."""
    same_data = shape.likelihood == plain.likelihood and shape.observations == plain.observations
    same_sizes = shape.width == plain.width and shape.columns == plain.columns and shape.deviations == plain.deviations
    return shape.plain and same_data and same_sizes and shape.baselines == plain.baselines


@inlined
def _student_step(df: float) -> float:
    """About the prior SD of the log of a study's Student t scale."""
    return 1.0 / math.sqrt(2.0 * df)


@kernel
def _student_scale(df: float, z: Tile) -> Lanes:
    return exp(_student_step(df) * z[0]) if df else splat(1.0)


@kernel
def _pull_student_scale(df: float, z: Tile, log_slope: Lanes, gradient: Tile) -> Lanes:
    """Carry back the slope in the scale's log. Returns its log prior."""
    step = _student_step(df)
    value, slope = student_scale_prior(df, step * z[0])
    gradient[0] = step * (slope + log_slope)
    return value


@inlined
def _pack(
    posterior: Posterior,
    work: Work,
    pack: Record,
    shape: Shape,
    z: Tile,
    gradient: Tile,
    outputs: Tile,
    general: bool | None,
) -> Lanes:
    """Eight studies: map their z to parameters, take the density there, and carry its gradient back."""
    head, constants, hyper = posterior.head, posterior.constants, after(outputs, len(posterior.coefficient_packs))
    live = constants[pack.live] > 0.0
    shares = after(constants, pack.tau_shares)
    entries = shape.deviations + shape.baselines
    factored = not shape.plain and pack.factored
    student = not shape.plain and head.student_df > 0
    for j in range(shape.columns):
        work.local[j] = gather(outputs, posterior.columns, pack.first_column + j)
    sd, scale = hyper[0], splat(1.0)
    if not shape.plain:
        sd, scale = deviation_sd(head.taus, shares, hyper), _student_scale(head.student_df, after(z, entries))

    if general is not None and factored:
        map_study_factor(posterior, work, pack, hyper, scale)
        value = map_correlated(constants, work, pack, shape, z)
    else:
        value = map_deviations(constants, work, pack, shape, sd * scale, z)
    value += map_baselines(constants, posterior.priors, work, pack, shape, after(z, shape.deviations))
    value += study_density(posterior, work, pack, shape, after(outputs, pack.first_eta))
    pull_baselines(constants, work, pack, shape, after(gradient, shape.deviations))
    log_scale_slope = splat(0.0)
    if general is not None and factored:
        pull_correlated(constants, work, pack, shape, z, gradient)
        log_scale_slope = pull_study_factor(posterior, work, pack, hyper, scale)
    elif shape.deviations:
        slope = where(live, pull_deviations(constants, work, pack, shape, sd * scale, z, gradient), 0.0)
        if shape.plain:
            work.hyper_slope[0] += slope
        else:
            pull_deviation_sd(head.taus, shares, hyper, sd, slope * scale, work.hyper_slope)
            log_scale_slope = slope * sd * scale
    if student:
        value += _pull_student_scale(head.student_df, after(z, entries), log_scale_slope, after(gradient, entries))

    for j in range(entries + student):
        gradient[j] = where(live, gradient[j], 0.0)
    beta_slope, local_slope = numbers(work.beta_slope), numbers(work.local_slope)
    for k in range(pack.studies):
        for j in range(shape.columns):
            beta_slope[posterior.columns[(pack.first_column + j) * LANES + k]] += local_slope[j * LANES + k]
    return where(live, value, 0.0)


@inlined
def _log_density(addresses: int, z_address: int, outputs_address: int, general: bool | None) -> float:
    """Writes the gradient just after z, and to the outputs the parameters and predictors there.

    With no address for the outputs, only the gradient may be used.
    """
    posterior, work = open_directory(addresses)
    z = tile_at(z_address)
    gradient = after(z, posterior.head.dimension)
    wants_value = outputs_address != 0
    outputs = tile_at(outputs_address) if wants_value else work.unwanted_outputs
    head, hyper = posterior.head, after(outputs, len(posterior.coefficient_packs))
    log_jacobian = map_hypers(posterior, work, z, hyper)
    if general is not None and head.floor_count:
        log_jacobian += map_floors(posterior, work, hyper)
    value = map_coefficients(posterior, work, z, hyper, outputs, general)
    value += shared_priors(posterior, work, outputs, hyper)
    if general is not None and head.correlated:
        map_factor(head.taus, hyper, work.factor, work.factor_slope)
    for i in range(len(posterior.packs)):
        p = posterior.packs[i]
        shape = Shape(
            p.likelihood, p.observations, p.width, p.fields, p.columns, p.deviations, p.baselines, p.plain > 0
        )
        own_z, own_gradient = after(z, p.first_z), after(gradient, p.first_z)
        # The commonest packs get copies of the code with their sizes fixed, and so with no loops.
        # A copy whose value is not used is compiled without its logarithms.
        if _is_shaped(shape, _TWO_ARMS) and wants_value:
            value += _pack(posterior, work, p, _TWO_ARMS, own_z, own_gradient, outputs, general)
        elif _is_shaped(shape, _TWO_ARMS):
            _pack(posterior, work, p, _TWO_ARMS, own_z, own_gradient, outputs, general)
        elif _is_shaped(shape, _ONE_CONTRAST):
            value += _pack(posterior, work, p, _ONE_CONTRAST, own_z, own_gradient, outputs, general)
        elif _is_shaped(shape, _TWO_CONTRASTS):
            value += _pack(posterior, work, p, _TWO_CONTRASTS, own_z, own_gradient, outputs, general)
        else:
            value += _pack(posterior, work, p, shape, own_z, own_gradient, outputs, general)
    if general is not None and head.correlated:
        pull_factor(head.taus, hyper, work.factor, work.factor_slope, work.hyper_slope)
    pull_coefficients(posterior, work, z, hyper, gradient, general)
    if general is not None and head.floor_count:
        pull_floors(posterior, work, hyper)
    pull_hypers(head, work, gradient)
    return float(total(value) + log_jacobian)


def _usual_density(addresses: int, z: int, outputs: int) -> float:
    return _log_density(addresses, z, outputs, None)


def _general_density(addresses: int, z: int, outputs: int) -> float:
    return _log_density(addresses, z, outputs, True)


_USUAL = Callback("usual_density", _usual_density)
_GENERAL = Callback("general_density", _general_density)


def density_of(layout: Layout) -> Callback:
    """The samplers call it by its address, so that neither compiles it again."""
    head, packs = layout.arrays[0][0], layout.arrays[1]
    if packs["factored"].any() or head["floor_count"] or head["mixed"] or head["baseline_mean"] >= 0:
        return _GENERAL
    return _USUAL


def evaluate(layout: Layout, position: Floats) -> tuple[float, Floats, Floats]:
    """The log density at the free numbers of z, its gradient, and the draw there. For checking the engine."""
    z, gradient = aligned_zeros(2 * layout.dimension).reshape(2, -1)
    outputs = aligned_zeros(layout.outputs)
    work = aligned_zeros(layout.work_size)
    addresses = directory(layout, work)
    z[layout.free] = position
    value = density_of(layout)(addresses.ctypes.data, z.ctypes.data, outputs.ctypes.data)
    return value, np.take(gradient, layout.free), np.take(outputs, layout.recorded)
