"""A problem and its coordinates, laid out for the kernels in packs of eight studies or coefficients.

A position `z` holds the coefficients and hyperparameters as plain numbers, then each pack's deviations, baselines and
Student t scale. Spare lanes repeat a real study, stay at zero in `z`, and are masked out of every sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.engine.compiling import inlined
from polyarm.engine.coordinates import KNOTS, CoefficientCoordinates, Coordinates, StudyCoordinates
from polyarm.engine.lanes import LANES, Tile, aligned_zeros, matrix
from polyarm.engine.priors import DENSITY, Record, as_record
from polyarm.engine.problem import Problem, Studies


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
    columns: Any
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
    factor: Tile  # under LKJ, diag(tau) times the Cholesky factor of the correlations
    factor_slope: Tile


def _record(integers: Sequence[str], floats: Sequence[str] = ()) -> np.dtype[Any]:
    return np.dtype([(name, "i8") for name in integers] + [(name, "f8") for name in floats])


# The names of blocks are also fields, which hold where each block starts in `Posterior.constants`.
_STUDY_BLOCKS = ("live", "data", "offset", "design", "g", "tau_shares", "pull", "pull_slope", "precision")
_BASELINE_BLOCKS = ("baseline", "baseline_slope", "baseline_root", "baseline_width", "bend")
_COEFFICIENT_BLOCKS = ("live", "centre", "width", "precision", "norm", "growth", "splines")
_MATRIX_BLOCKS = ("root", "root_transposed", "mixing", "mixing_transposed")
_PACK_PLACES = ("studies", "bounded", "sloped", "bent", "first_column", "first_prior", "first_z", "first_eta")
_PACK = _record(Shape._fields + _PACK_PLACES + _STUDY_BLOCKS + _BASELINE_BLOCKS)
_COEFFICIENT_PACK = _record(("prior", "sampled_sd", "bounded"))
_SIZES = ("coefficients", "taus", "hypers", "correlated", "mixed", "dimension", "outputs")
_HEAD = _record(_SIZES + _COEFFICIENT_BLOCKS + _MATRIX_BLOCKS + Work._fields, ("student_df", "baseline_centre"))


@dataclass(frozen=True, eq=False)
class Layout:
    """An evaluation's outputs are beta, the hyperparameters (one in all lanes of each entry), then the predictors."""

    arrays: tuple[Any, ...]  # the fields of `Posterior`
    free: Ints  # the numbers of z that are not padding
    recorded: Ints  # the numbers of the outputs that make up a draw
    dimension: int  # the entries of z
    outputs: int
    work_size: int


@inlined
def open_work(head: Record, scratch: Tile) -> Work:
    return Work(
        matrix(scratch, head.beta_slope, 1),
        matrix(scratch, head.hyper_slope, 1),
        matrix(scratch, head.local, 1),
        matrix(scratch, head.local_slope, 1),
        matrix(scratch, head.unit, 1),
        matrix(scratch, head.unit_slope, 1),
        matrix(scratch, head.noise, 1),
        matrix(scratch, head.eta_slope, 1),
        matrix(scratch, head.kept_hyper, 2),
        matrix(scratch, head.kept_beta, 6),
        matrix(scratch, head.kept_deviations, 2),
        matrix(scratch, head.kept_baselines, 5),
        matrix(scratch, head.factor, head.taus),
        matrix(scratch, head.factor_slope, head.taus),
    )


def _packs_for(count: int) -> int:
    return -(-count // LANES)


def _side_by_side(values: Any) -> Any:
    """(item, entry) -> (pack, entry, lane), with the last item repeated in spare lanes."""
    packs = _packs_for(len(values))
    padded = values[np.minimum(np.arange(packs * LANES), len(values) - 1)]
    return padded.reshape(packs, LANES, values.shape[1]).transpose(0, 2, 1)


def _spread(values: Floats, places: Ints, packs: int, fill: float = 0.0) -> Floats:
    """(item, entry) -> (pack, entry, lane), with item i at `places[i]`."""
    padded = np.full((packs * LANES, *values.shape[1:]), fill)
    padded[places] = values
    return padded.reshape(packs, LANES, values[0].size).transpose(0, 2, 1)


def _coefficient_blocks(coordinates: CoefficientCoordinates, places: Ints, splines: Floats) -> dict[str, Floats]:
    count, packs = len(places), int(places[-1]) // LANES + 1
    compact = np.arange(count), _packs_for(count)
    mixing = np.zeros((packs * LANES, packs * LANES if coordinates.mixing is not None else 0))
    if coordinates.mixing is not None:
        mixing[np.ix_(places, places)] = coordinates.mixing
    return {
        "live": _spread(np.ones(count), places, packs),
        "centre": _spread(coordinates.centre, places, packs),
        "width": _spread(coordinates.width, places, packs, 1.0),
        "precision": _spread(coordinates.precision, places, packs),
        "norm": _spread(coordinates.norm, places, packs, 1.0),
        "growth": _spread(coordinates.growth, *compact),
        "splines": np.resize(splines, (_packs_for(splines.size), LANES)),
        "root": _spread(coordinates.root, places, packs),
        "root_transposed": _spread(
            _spread(coordinates.root, places, packs).swapaxes(0, 1).reshape(count, -1), *compact
        ),
        "mixing": _side_by_side(mixing),
        "mixing_transposed": _side_by_side(mixing.T),
    }


def _study_blocks(group: Studies, coordinates: StudyCoordinates) -> dict[str, Floats]:
    return {
        "live": np.ones((len(group.x), 1)),
        "data": group.data,
        "offset": group.offset,
        "design": np.concatenate([group.x, coordinates.z, group.b], axis=2),
        "g": group.x[:, :0] if group.g is None else group.g,
        "tau_shares": group.tau_shares,
        "pull": coordinates.pull,
        "pull_slope": coordinates.pull_slope,
        "precision": coordinates.precision,
        "baseline": coordinates.baseline,
        "baseline_slope": coordinates.baseline_slope,
        "baseline_root": coordinates.baseline_root,
        "baseline_width": np.sqrt((coordinates.baseline_root**2).sum(axis=2)),
        "bend": group.x[:, :0] if coordinates.bend is None else coordinates.bend,
    }


class _Builder:
    """Hands out places in the constants, in z and in the outputs, one group of studies after another."""

    def __init__(self, problem: Problem, coordinates: Coordinates) -> None:
        self.problem, self.head = problem, np.zeros(1, _HEAD)
        self.priors, self.constants, self.constants_size = list(problem.hyperpriors), list[Floats](), 0
        self.packs, self.columns = list[Any](), list[Ints]()
        hypers = len(self.priors)
        self.coefficient_packs, self.places = self._place_coefficients()
        for name, block in _coefficient_blocks(coordinates.coefficients, self.places, coordinates.splines).items():
            self.head[name] = self._store(block)
        self.free = [np.arange(len(self.places) + hypers)]
        self.dimension, self.outputs = _packs_for(len(self.free[0])), len(self.coefficient_packs) + hypers
        self.recorded = np.concatenate([self.places, LANES * np.arange(len(self.coefficient_packs), self.outputs)])
        self.predictors = np.full(problem.predictor_count, LANES * self.outputs)  # an entry that stays zero
        self.outputs += 1

    def _store(self, block: Floats) -> int:
        self.constants.append(block.ravel())
        self.constants_size += block.size // LANES
        return self.constants_size - block.size // LANES

    def _place_coefficients(self) -> tuple[Any, Ints]:
        packs: list[tuple[int, int, bool]] = []
        places, first_sd = [], len(self.problem.hyperpriors) - len(self.problem.coefficient_sds)
        for group in self.problem.coefficients:
            places.append(len(packs) * LANES + np.arange(group.count))
            sampled_sd = -1 if group.sampled_sd is None else first_sd + group.sampled_sd
            packs += [(len(self.priors), sampled_sd, group.prior.bounded)] * _packs_for(group.count)
            self.priors.append(group.prior)
        return np.array(packs, _COEFFICIENT_PACK), np.concatenate(places)

    def add(self, group: Studies, coordinates: StudyCoordinates) -> None:
        count, rows, _ = group.x.shape
        order, packs = np.arange(_packs_for(count)), np.zeros(_packs_for(count), _PACK)
        blocks = {name: block.reshape(count, -1) for name, block in _study_blocks(group, coordinates).items()}
        constants = _side_by_side(np.concatenate(list(blocks.values()), axis=1))
        constants[-1, 0, count - order[-1] * LANES :] = 0.0
        start = self._store(constants) + order * constants.shape[1]
        for name, block in blocks.items():
            packs[name], start = start, start + block.shape[1]
        for name, value in self._shape(group).items():
            packs[name] = value
        packs["studies"] = np.minimum(count - order * LANES, LANES)
        packs["bent"] = coordinates.bend is not None
        packs["first_prior"] = len(self.priors)
        self.priors += group.baseline_priors
        packs["first_column"] = sum(map(len, self.columns)) + order * group.x.shape[2]
        self.columns.append(_side_by_side(self.places[group.columns]).reshape(-1, LANES))

        entries = group.z.shape[2] + group.b.shape[2] + (self.problem.student_df is not None)
        packs["first_z"] = self.dimension + order * entries
        self.free.append(_numbers(packs["first_z"], count, entries).ravel())
        self.dimension += len(packs) * entries

        kept = group.predictors >= 0
        packs["first_eta"] = self.outputs + order * rows * kept.any()
        self.predictors[group.predictors[kept]] = _numbers(packs["first_eta"], count, rows)[kept]
        self.outputs = int(packs["first_eta"][-1]) + rows
        self.packs.append(packs)

    def _shape(self, group: Studies) -> dict[str, int]:
        problem, sloped = self.problem, group.g is not None
        bounded = group.likelihood == group.likelihood.BINOMIAL_LOG or any(p.bounded for p in group.baseline_priors)
        shared = len(problem.taus) <= 1 and problem.lkj is None and problem.student_df is None
        sizes = (*group.start.shape[1:], group.data.shape[2], group.x.shape[2], group.z.shape[2], group.b.shape[2])
        shape = Shape(group.likelihood, *sizes, shared and not bounded and not sloped)  # type: ignore[call-arg]
        return {**shape._asdict(), "bounded": bounded, "sloped": sloped}

    def finish(self, mixed: bool) -> Layout:
        problem, packs, taus = self.problem, np.concatenate(self.packs), len(self.problem.taus)
        deviations, baselines = int(packs["deviations"].max()), int(packs["baselines"].max())
        local, hypers = int(packs["columns"].max()) + deviations + baselines, len(problem.hyperpriors)
        rows, square = int((packs["observations"] * packs["width"]).max()), taus**2 * (problem.lkj is not None)
        beta = len(self.coefficient_packs)
        kept = (2 * hypers, 6 * beta, 3 * (deviations + square), 5 * baselines)
        sizes = (2 * beta, hypers, local, local, deviations, deviations, baselines, rows, *kept, square, square)
        values = {
            **dict(zip(Work._fields, np.cumsum(sizes) - sizes, strict=True)),
            "coefficients": len(self.places),
            "taus": taus,
            "hypers": hypers,
            "correlated": problem.lkj is not None,
            "mixed": mixed,
            "dimension": self.dimension,
            "outputs": self.outputs,
            "student_df": problem.student_df or 0.0,
            "baseline_centre": problem.baseline_centre,
        }
        for name, value in values.items():
            self.head[name] = value
        constants = np.concatenate(self.constants, out=aligned_zeros(self.constants_size))
        priors = np.array([as_record(prior) for prior in self.priors], DENSITY)
        arrays = (
            self.head,
            packs,
            self.coefficient_packs,
            priors,
            np.concatenate(self.columns).copy(order="C"),
            constants,
        )
        recorded = np.concatenate([self.recorded, self.predictors])
        return Layout(arrays, np.concatenate(self.free), recorded, self.dimension, self.outputs, sum(sizes))


def _numbers(first_entry: Ints, count: int, entries: int) -> Ints:
    """(study, entry): where each is among a tile's numbers, given each pack's first entry."""
    study = np.arange(count)[:, None]
    return (first_entry[study // LANES] + np.arange(entries)) * LANES + study % LANES


def lay_out(problem: Problem, coordinates: Coordinates) -> Layout:
    assert coordinates.splines.shape == (len(problem.hyperpriors), len(KNOTS))
    builder = _Builder(problem, coordinates)
    for group, study_coordinates in zip(problem.studies, coordinates.studies, strict=True):
        builder.add(group, study_coordinates)
    return builder.finish(mixed=coordinates.coefficients.mixing is not None)
