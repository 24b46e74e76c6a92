"""Fill a `Layout` from a problem and its coordinates."""

from typing import Any

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.engine.coordinates.exchangeable import folded
from polyarm.engine.coordinates.loadings import narrowed
from polyarm.engine.kernels.layout import (
    COEFFICIENT_PACK,
    FLOOR_SOURCES,
    HEAD,
    KEPT_BETA,
    KEPT_RISK,
    OWN_KERNEL,
    PACK,
    Layout,
    Shape,
    Work,
)
from polyarm.engine.kernels.likelihoods import traits_of
from polyarm.engine.kernels.pooling import pooling_table
from polyarm.engine.kernels.priors import DENSITY, as_record
from polyarm.engine.maps.constants import KNOTS, CoefficientCoordinates, Coordinates, RiskCoordinates, StudyCoordinates
from polyarm.engine.problem import OwnKernel, Pool, Problem, Studies
from polyarm.engine.simd.lanes import LANES, aligned_zeros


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


def _risk_blocks(coordinates: RiskCoordinates, places: Ints, packs: int) -> dict[str, Floats]:
    products = np.zeros((len(coordinates.products), LANES))
    products[:, :3] = places[coordinates.products[:, :3].astype(int)]
    products[:, 3:5] = coordinates.products[:, 3:]
    return {
        "middle": _spread(coordinates.middle, places, packs),
        "rise": _spread(coordinates.rise, places, packs),
        "fall": _spread(coordinates.fall, places, packs),
        "risk_norm": _spread(coordinates.norm, places, packs, 1.0),
        "products": products,
    }


def _floor_block(problem: Problem) -> Floats:
    """One entry for each floor: its tau's index, then each other tau's index and share."""
    block = np.zeros((len(problem.floors), LANES))
    for row, floor in zip(block, problem.floors, strict=True):
        assert len(floor.others) <= FLOOR_SOURCES
        row[: 1 + 2 * len(floor.others)] = [floor.tau, *np.column_stack([floor.others, floor.shares]).ravel()]
    return block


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
        "drift": _spread(coordinates.drift, places, packs),
        "pivots": np.repeat(coordinates.pivots, LANES),
        "splines": np.resize(splines, (_packs_for(splines.size), LANES)),
        "root": _spread(coordinates.root, places, packs),
        "root_transposed": _spread(
            _spread(coordinates.root, places, packs).swapaxes(0, 1).reshape(count, -1), *compact
        ),
        "mixing": _side_by_side(mixing),
        "mixing_transposed": _side_by_side(mixing.T),
    }


def _ending_in(values: Floats, length: int) -> Floats:
    return np.pad(values, ((0, 0), (length - values.shape[1], 0)))


def _study_blocks(group: Studies, coordinates: StudyCoordinates) -> dict[str, Floats]:
    pooling, x, nothing = group.pooling, group.x, group.x[:, :0]
    if group.lean is not None:
        x = x + group.z @ group.lean
    return {
        "live": np.ones((len(group.x), 1)),
        "data": group.kernel.addresses(group.data).astype(float) if isinstance(group.kernel, OwnKernel) else group.data,
        "offset": group.offset,
        "design": np.concatenate([x, coordinates.z, group.b], axis=2),
        "g": nothing if group.g is None else group.g,
        "pooling": nothing if pooling is None else pooling_table(pooling),
        "tau_shares": group.tau_shares,
        "loadings": nothing if group.loadings is None else group.loadings,
        "lean": nothing if group.lean is None else group.lean,
        "is_slope": nothing if group.lean is None else group.lean.any(axis=1).astype(float),
        "mean_weights": nothing if group.baseline_design is None else _ending_in(group.baseline_design, x.shape[2]),
        "pull": coordinates.pull,
        "pull_slope": coordinates.pull_slope,
        "precision": coordinates.precision,
        "baseline": coordinates.baseline,
        "baseline_slope": coordinates.baseline_slope,
        "baseline_root": coordinates.baseline_root,
        "baseline_width": np.sqrt((coordinates.baseline_root**2).sum(axis=2)),
        "bend": nothing if coordinates.bend is None else coordinates.bend,
    }


class _Builder:
    """Hands out places in the constants, in z and in the outputs, one group of studies after another."""

    def __init__(self, problem: Problem, coordinates: Coordinates) -> None:
        self.problem, self.head = problem, np.zeros(1, HEAD)
        self.priors, self.constants, self.constants_size = list(problem.hyperpriors), list[Floats](), 0
        self.packs, self.columns = list[Any](), list[Ints]()
        hypers = len(self.priors)
        self.coefficient_packs, self.places = self._place_coefficients()
        blocks = _coefficient_blocks(coordinates.coefficients, self.places, coordinates.splines)
        blocks["floors"] = _floor_block(problem)
        if coordinates.risk is not None:
            self.head["product_count"] = len(coordinates.risk.products)
            blocks |= _risk_blocks(coordinates.risk, self.places, len(self.coefficient_packs))
        for name, block in blocks.items():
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
        places = []
        first_sd = self.problem.places.among_hyperparameters(self.problem.places.coefficient_sds).start
        for group in self.problem.coefficients:
            places.append(len(packs) * LANES + np.arange(group.count))
            sampled_sd = -1 if group.sampled_sd is None else first_sd + group.sampled_sd
            packs += [(len(self.priors), sampled_sd, group.prior.bounded)] * _packs_for(group.count)
            self.priors.append(group.prior)
        return np.array(packs, COEFFICIENT_PACK), np.concatenate(places)

    def add(self, group: Studies, coordinates: StudyCoordinates) -> None:
        count, rows, _ = group.x.shape
        order, packs = np.arange(_packs_for(count)), np.zeros(_packs_for(count), PACK)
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
        packs["pool"] = group.pooling.kind if group.pooling else Pool.NONE
        packs["steepness"] = group.pooling.steepness if group.pooling else 1.0
        if isinstance(group.kernel, OwnKernel):
            packs["function"] = group.kernel.function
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
        capped = traits_of(group.kernel).is_capped
        bounded = capped or any(p.bounded for p in group.baseline_priors)
        shared = len(problem.taus) <= 1 and not problem.has_factor(group) and problem.student_df is None
        shape = Shape(
            likelihood=OWN_KERNEL if isinstance(group.kernel, OwnKernel) else group.kernel,
            observations=group.start.shape[1],
            width=group.start.shape[2],
            fields=group.data.shape[2],
            columns=group.x.shape[2],
            deviations=group.z.shape[2],
            baselines=group.b.shape[2],
            plain=shared and not bounded and not sloped,
        )
        kinds = {"factored": problem.has_factor(group), "led": group.lean is not None}
        return {**shape._asdict(), "bounded": bounded, "capped": capped, "sloped": sloped, **kinds}

    def finish(self, mixed: bool) -> Layout:
        problem, packs, taus = self.problem, np.concatenate(self.packs), len(self.problem.taus)
        deviations, baselines = int(packs["deviations"].max()), int(packs["baselines"].max())
        local, hypers = int(packs["columns"].max()) + deviations + baselines, len(problem.hyperpriors)
        rows = int((packs["observations"] * packs["width"]).max())
        square = int((packs["deviations"] * packs["factored"]).max()) ** 2
        beta = len(self.coefficient_packs)
        correlated = 0 if problem.lkj is None else taus
        sizes = Work(
            beta_slope=2 * beta,
            hyper_slope=hypers,
            local=local,
            local_slope=local,
            unit=deviations,
            unit_slope=deviations,
            noise=baselines,
            eta_slope=rows,
            kept_hyper=2 * hypers,
            kept_beta=KEPT_BETA * beta,
            kept_deviations=3 * (deviations + square),
            kept_baselines=5 * baselines,
            kept_risks=2 * rows,
            kept_slopes=local,
            kept_risk_map=KEPT_RISK * beta,
            kept_floors=len(problem.floors),
            factor=correlated**2,
            factor_slope=correlated**2,
            kept_loadings=(deviations + 1) * correlated,
            study_factor=square,
            study_factor_slope=square,
            unwanted_outputs=self.outputs,
            own_kernel=max((1 + kernel.work_size for kernel in problem.own_kernels), default=0),
        )
        values = {
            **dict(zip(Work._fields, np.cumsum(sizes) - sizes, strict=True)),
            "coefficients": len(self.places),
            "taus": taus,
            "hypers": hypers,
            "correlated": problem.lkj is not None,
            "mixed": mixed,
            "dimension": self.dimension,
            "outputs": self.outputs,
            "floor_count": len(problem.floors),
            "baseline_mean": self.places[-1] if problem.baseline_means else -1,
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
            np.concatenate(self.columns).astype(np.int64).ravel(),
            constants,
        )
        recorded = np.concatenate([self.recorded, self.predictors])
        free = np.concatenate(self.free)
        return Layout(
            arrays=arrays,
            free=free,
            hyperparameters=problem.places.hyperparameters,
            recorded=recorded,
            dimension=self.dimension,
            outputs=self.outputs,
            work_size=sum(sizes),
            kernels=problem.own_kernels,
        )


def _numbers(first_entry: Ints, count: int, entries: int) -> Ints:
    """(study, entry): where each is among a tile's numbers, given each pack's first entry."""
    study = np.arange(count)[:, None]
    return (first_entry[study // LANES] + np.arange(entries)) * LANES + study % LANES


def lay_out(problem: Problem, coordinates: Coordinates) -> Layout:
    assert coordinates.splines.shape == (len(problem.hyperpriors), len(KNOTS))
    problem = folded(narrowed(problem))
    builder = _Builder(problem, coordinates)
    for group, study_coordinates in zip(problem.studies, coordinates.studies, strict=True):
        builder.add(group, study_coordinates)
    return builder.finish(mixed=coordinates.coefficients.mixing is not None)
