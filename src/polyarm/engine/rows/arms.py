"""An arm's rows in memory, and how a row kernel is given them. Here the lanes run across the rows of one arm.

An arm's predictors are its `own` (its level at its mean covariates, then any cut-points, SD or shape), followed by a
slope on each covariate. So a patient's predictor is the level plus slopes . covariates, with the covariates measured
from the arm's mean, and neither the draws nor the algebra on them grow with the patients.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.simd.compiling import Callback, inlined
from polyarm.engine.simd.elementary import clear
from polyarm.engine.simd.lanes import (
    LANES,
    Lanes,
    Tile,
    after,
    fma,
    matrix,
    numbers,
    splat,
    tile_at,
    total,
)

WEIGHT = 0  # the first field of every row and point; zero in spare lanes


class _Header(NamedTuple):
    """The numbers of an arm's first entry. The last two count entries from there."""

    own: int
    covariates: int
    fields: int
    row_packs: int
    point_packs: int
    first_row: int
    first_point: int


def in_whole_packs(rows: Floats) -> Floats:
    """Followed by enough copies of the last, with no weight."""
    padded = rows[np.minimum(np.arange(len(rows) + -len(rows) % LANES), len(rows) - 1)]
    padded[len(rows) :, WEIGHT] = 0.0
    return padded


def _entries(rows: Floats) -> Floats:
    """(row, field) -> (entry, lane), pack after pack."""
    packs = in_whole_packs(rows).reshape(-(-len(rows) // LANES), LANES, rows.shape[1])
    return packs.swapaxes(1, 2).reshape(-1, LANES)


def _none() -> Floats:
    return np.zeros((0, 1))


@dataclass(frozen=True, eq=False)
class ArmRows:
    """A row is a weight, the kernel's fields, then the patient's covariates unless the arm has `points`.

    A point is a weight and covariates. `facts` are any numbers that the kernel needs of the whole arm.
    """

    facts: Sequence[float] | Floats
    rows: Floats = field(default_factory=_none)
    points: Floats = field(default_factory=_none)

    def memory(self, own: int, covariates: int) -> Floats:
        """(entry, lane): the header, the facts, the rows and the points."""
        facts = np.pad(np.asarray(self.facts, float), (0, -len(self.facts) % LANES)).reshape(-1, LANES)
        rows = _entries(self.rows)
        header = _Header(
            own=own,
            covariates=covariates,
            fields=self.rows.shape[1],
            row_packs=-(-len(self.rows) // LANES),
            point_packs=-(-len(self.points) // LANES),
            first_row=1 + len(facts),
            first_point=1 + len(facts) + len(rows),
        )
        return np.vstack([[*header, 0], facts, rows, _entries(self.points)])


class Arm(NamedTuple):
    """What a row kernel is given. It returns lanes whose total is the log likelihood."""

    own: int
    covariates: int
    facts: Any  # plain numbers
    rows: Tile  # (pack, field)
    fields: int
    row_packs: int
    points: Tile  # (pack, weight or covariate)
    point_packs: int
    eta: Tile  # the same in every lane
    slope: Tile  # zero at first; the kernel adds lanes whose totals are the gradient
    work: Tile
    keeps_each: bool  # whether to write each pack's log likelihoods, unweighted, to `each`
    each: Tile


@inlined
def _count(memory: Tile, place: int) -> int:
    return int(numbers(memory)[place])


def row_kernel(name: str, log_likelihood: Callable[[Arm], Lanes]) -> Callback:
    """Compiled on first use, apart from the sampler, which calls it by its address."""

    def call(memory_address: int, work_address: int, each_address: int) -> float:
        memory, work = tile_at(memory_address), tile_at(work_address)
        header = _Header(
            _count(memory, 0),
            _count(memory, 1),
            _count(memory, 2),
            _count(memory, 3),
            _count(memory, 4),
            _count(memory, 5),
            _count(memory, 6),
        )
        width = header.own + header.covariates
        arm = Arm(
            own=header.own,
            covariates=header.covariates,
            facts=numbers(after(memory, 1)),
            rows=matrix(memory, header.first_row, header.fields),
            fields=header.fields,
            row_packs=header.row_packs,
            points=matrix(memory, header.first_point, 1 + header.covariates),
            point_packs=header.point_packs,
            eta=work,
            slope=after(work, width),
            work=after(work, 2 * width),
            keeps_each=each_address != 0,
            each=tile_at(each_address),
        )
        clear(arm.slope, width)
        return float(total(log_likelihood(arm)))

    return Callback(name, call)


@inlined
def covariate_part(arm: Arm, table: Tile, pack: int, first: int) -> Lanes:
    """slopes . covariates, for a pack of rows or points whose covariates begin at the field `first`."""
    part = splat(0.0)
    for k in range(arm.covariates):
        part = fma(table[pack, first + k], arm.eta[arm.own + k], part)
    return part


@inlined
def pull_covariates(arm: Arm, table: Tile, pack: int, first: int, slope: Lanes) -> None:
    """Carry back a weighted slope in `covariate_part`."""
    for k in range(arm.covariates):
        arm.slope[arm.own + k] = fma(table[pack, first + k], slope, arm.slope[arm.own + k])
