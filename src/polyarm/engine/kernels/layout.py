"""The form in which the kernels take a problem and its coordinates: packs of eight studies or coefficients.

A position `z` holds the coefficients and hyperparameters as plain numbers, then each pack's deviations, baselines and
Student t scale. Spare lanes repeat a real study, stay at zero in `z`, and are masked out of every sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.engine.kernels.priors import DENSITY, Record
from polyarm.engine.simd.compiling import inlined, pasted
from polyarm.engine.simd.lanes import Tile, array_at, matrix, tile_at

OWN_KERNEL = -1  # in place of a `Kernel`, for a pack whose `function` is called
KEPT_BETA, KEPT_RISK = 7, 5  # values for each coefficient, in `shared_map.py` and in `risk_map.py`
FLOOR_SOURCES = 2  # the most taus that one floor rests on


class Shape(NamedTuple):
    """What the studies of a pack have in common."""

    likelihood: int
    observations: int
    width: int
    fields: int
    columns: int
    deviations: int
    baselines: int
    plain: bool  # normal deviations with one tau, unbounded baselines, and no slope on baseline risk


class Posterior(NamedTuple):
    """What kernels read and never change."""

    head: Record
    packs: Any
    coefficient_packs: Any
    priors: Any  # the hyperpriors first
    columns: Any  # for each column of each pack, eight places among the coefficients
    constants: Tile


class Work(NamedTuple):
    """What one evaluation writes on the way. A `slope` is the gradient of the log density."""

    beta_slope: Tile  # followed by as many spare entries
    hyper_slope: Tile  # a hyperparameter's slope is the total of its lanes
    local: Tile  # the coefficients, deviations and baselines of one pack
    local_slope: Tile
    unit: Tile  # its deviations on the standard normal scale
    unit_slope: Tile
    noise: Tile  # its baselines' z, bent
    eta_slope: Tile
    kept_hyper: Tile  # `kept` tiles carry values from a change of variables to its gradient
    kept_beta: Tile
    kept_deviations: Tile
    kept_baselines: Tile
    kept_risks: Tile
    kept_slopes: Tile  # a pack's slopes on baseline risk, then its mean baselines less the centre
    kept_risk_map: Tile
    kept_floors: Tile
    factor: Tile  # under LKJ, diag(tau) times the Cholesky factor of the correlations
    factor_slope: Tile
    kept_loadings: Tile
    study_factor: Tile  # the factor of one pack's deviations
    study_factor_slope: Tile
    unwanted_outputs: Tile
    own_kernel: Tile  # its values, then the memory that it works in


def _record(integers: Sequence[str], floats: Sequence[str] = ()) -> np.dtype[Any]:
    return np.dtype([(name, "i8") for name in integers] + [(name, "f8") for name in floats])


# The names of blocks are also fields, which hold where each block starts in `Posterior.constants`.
_STUDY_BLOCKS = ("live", "data", "offset", "design", "g", "pooling")
_DEVIATION_BLOCKS = ("tau_shares", "loadings", "lean", "is_slope", "mean_weights", "pull", "pull_slope", "precision")
_BASELINE_BLOCKS = ("baseline", "baseline_slope", "baseline_root", "baseline_width", "bend")
_COEFFICIENT_BLOCKS = ("live", "centre", "width", "precision", "norm", "growth", "drift", "pivots", "splines")
_MATRIX_BLOCKS = ("root", "root_transposed", "mixing", "mixing_transposed")
_RISK_BLOCKS = ("middle", "rise", "fall", "risk_norm", "products")
_PACK_KINDS = ("bounded", "capped", "sloped", "bent", "pool", "factored", "led")
_PACK_PLACES = ("studies", "first_column", "first_prior", "first_z", "first_eta", "function")
PACK = _record(
    Shape._fields + _PACK_KINDS + _PACK_PLACES + _STUDY_BLOCKS + _DEVIATION_BLOCKS + _BASELINE_BLOCKS, ("steepness",)
)
COEFFICIENT_PACK = _record(("prior", "sampled_sd", "bounded"))
_SIZES = (
    "coefficients",
    "taus",
    "hypers",
    "correlated",
    "mixed",
    "dimension",
    "outputs",
    "floor_count",
    "product_count",
    "baseline_mean",
)
HEAD = _record(
    _SIZES + _COEFFICIENT_BLOCKS + _MATRIX_BLOCKS + _RISK_BLOCKS + ("floors",) + Work._fields,
    ("student_df", "baseline_centre"),
)


@dataclass(frozen=True, eq=False)
class Layout:
    """An evaluation's outputs are beta, the hyperparameters (one in all lanes of each entry), then the predictors."""

    arrays: tuple[Any, ...]  # the fields of `Posterior`
    free: Ints  # the numbers of z that are not padding
    hyperparameters: slice  # of those
    recorded: Ints  # the numbers of the outputs that make up a draw
    dimension: int  # the entries of z
    outputs: int
    work_size: int
    kernels: tuple[Any, ...]  # kept alive, since `arrays` hold the addresses of their memory


def directory(layout: Layout, work: Floats) -> Ints:
    """The address and length of each of a layout's arrays, then of the memory to work in. The caller keeps both."""
    return np.array([(array.ctypes.data, len(array)) for array in (*layout.arrays, work)], np.int64)


@pasted
def open_directory(address: int) -> tuple[Posterior, Work]:
    at = array_at(address, 14, np.int64)
    posterior = Posterior(
        head=array_at(at[0], at[1], HEAD)[0],
        packs=array_at(at[2], at[3], PACK),
        coefficient_packs=array_at(at[4], at[5], COEFFICIENT_PACK),
        priors=array_at(at[6], at[7], DENSITY),
        columns=array_at(at[8], at[9], np.int64),
        constants=tile_at(at[10]),
    )
    return posterior, _open_work(posterior.head, tile_at(at[12]))


@inlined
def _open_work(head: Record, scratch: Tile) -> Work:
    return Work(
        beta_slope=matrix(scratch, head.beta_slope, 1),
        hyper_slope=matrix(scratch, head.hyper_slope, 1),
        local=matrix(scratch, head.local, 1),
        local_slope=matrix(scratch, head.local_slope, 1),
        unit=matrix(scratch, head.unit, 1),
        unit_slope=matrix(scratch, head.unit_slope, 1),
        noise=matrix(scratch, head.noise, 1),
        eta_slope=matrix(scratch, head.eta_slope, 1),
        kept_hyper=matrix(scratch, head.kept_hyper, 2),
        kept_beta=matrix(scratch, head.kept_beta, KEPT_BETA),
        kept_deviations=matrix(scratch, head.kept_deviations, 2),
        kept_baselines=matrix(scratch, head.kept_baselines, 5),
        kept_risks=matrix(scratch, head.kept_risks, 2),
        kept_slopes=matrix(scratch, head.kept_slopes, 1),
        kept_risk_map=matrix(scratch, head.kept_risk_map, 1),
        kept_floors=matrix(scratch, head.kept_floors, 1),
        factor=matrix(scratch, head.factor, head.taus),
        factor_slope=matrix(scratch, head.factor_slope, head.taus),
        kept_loadings=matrix(scratch, head.kept_loadings, head.taus),
        study_factor=matrix(scratch, head.study_factor, 1),
        study_factor_slope=matrix(scratch, head.study_factor_slope, 1),
        unwanted_outputs=matrix(scratch, head.unwanted_outputs, 1),
        own_kernel=matrix(scratch, head.own_kernel, 1),
    )
