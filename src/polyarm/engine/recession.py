"""Directions in which the likelihood never falls. Along them only the prior stops the posterior.

Each observation limits a direction by linear inequalities: with an event its log odds may not fall, with a non-event
they may not rise. The directions that meet them all form a cone. A linear programme finds the inequalities that hold
with equality throughout the cone, and the null space of those is the cone's span. For binomial arms this is the same
as asking which treatments are strongly connected by arrows from an event to a non-event.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.engine.coordinates.expansion import Point, linear_design
from polyarm.engine.families import Density, Family, Inverse
from polyarm.engine.kernels.likelihoods import traits_of
from polyarm.engine.problem import Problem, Studies

_NEGLIGIBLE = 1e-9


@dataclass(frozen=True, eq=False)
class Recession:
    """`directions` (coefficient, direction) spans what the data leave free, in coefficients divided by `units`."""

    directions: Floats
    units: Floats
    loose_baselines: tuple[Bools, ...]  # for each group, the studies with a baseline that is free on its own

    def drift(self, combinations: Floats) -> Floats:
        """How linear combinations of the coefficients, (..., coefficient), move along each direction."""
        return (combinations * self.units) @ self.directions

    def bounds(self, combinations: Floats) -> Bools:
        """Whether the data bound each combination on both sides."""
        size = np.abs(combinations * self.units).max(axis=-1, initial=0.0)
        bounded: Bools = np.abs(self.drift(combinations)).max(axis=-1, initial=0.0) <= 1e-6 * size
        return bounded


@dataclass(eq=False)
class _Limits:
    """A group's inequalities as (study, row, column), over its coefficients and then its free baselines."""

    group: Studies
    rows: Floats
    tight: Bools

    @classmethod
    def of(cls, group: Studies, x: Floats, b: Floats) -> "_Limits":
        signs, applies, tight = traits_of(group.kernel).limits(group.data, group.start.shape[2])
        design = np.dstack([x, b]).reshape(*group.start.shape, -1)
        rows = ((signs @ design) * applies[..., None]).reshape(len(x), -1, design.shape[3])
        return cls(group, rows, tight.reshape(len(x), -1) | ~rows.any(axis=2))

    def gram(self, chosen: Bools, count: int) -> tuple[Floats, Bools]:
        """Of the chosen rows, with the baselines eliminated; and the studies in which those rows leave one free."""
        rows, columns = self.rows * chosen[:, :, None], self.group.columns
        gram, split = rows.swapaxes(1, 2) @ rows, columns.shape[1]
        values, vectors = np.linalg.eigh(gram[:, split:, split:])
        cross = gram[:, :split, split:] @ vectors / np.sqrt(np.where(values > _NEGLIGIBLE, values, np.inf))[:, None, :]
        reduced = gram[:, :split, :split] - cross @ cross.swapaxes(1, 2)
        cells = (columns[:, :, None] * count + columns[:, None, :]).ravel()
        total = np.bincount(cells, reduced.ravel(), count**2).reshape(count, count)
        return np.asarray(total, float), np.asarray((values <= _NEGLIGIBLE).any(axis=1))


def _null_space(limits: list[_Limits], held: Bools, only_tight: bool) -> tuple[Floats, tuple[Bools, ...]]:
    grams, loose = zip(*(part.gram(part.tight | (not only_tight), len(held)) for part in limits), strict=True)
    values, vectors = np.linalg.eigh(sum(grams) + np.diag(held))
    return vectors[:, values < _NEGLIGIBLE], loose


def _tighten(limits: list[_Limits], signs: Floats, held: Bools) -> Bools:
    """Mark the inequalities that no direction can leave slack. Returns the one-signed coefficients that cannot move."""
    from scipy import sparse
    from scipy.optimize import linprog

    count, variables, blocks = len(held), len(held), []
    for part in limits:
        studies, rows, size = part.rows.shape
        own = size - part.group.columns.shape[1]
        columns = np.hstack([part.group.columns, variables + np.arange(studies * own).reshape(studies, own)])
        blocks.append(
            (part.rows.ravel(), np.repeat(columns, rows, axis=0).ravel(), np.arange(studies * rows + 1) * size)
        )
        variables += studies * own
    signed = np.flatnonzero(signs)
    blocks.append((signs[signed], signed, np.arange(len(signed) + 1)))
    matrix = sparse.vstack([sparse.csr_array(block, shape=(len(block[2]) - 1, variables)) for block in blocks])
    tight = np.concatenate([*(part.tight.ravel() for part in limits), np.zeros(len(signed), bool)])
    slack = sparse.eye_array(len(tight), format="csc")[:, np.flatnonzero(~tight)]
    bounds = np.tile([-np.inf, np.inf], (variables + slack.shape[1], 1))
    bounds[:count][held], bounds[variables:] = 0.0, (0.0, 1.0)
    gain = np.concatenate([np.zeros(variables), np.ones(slack.shape[1])])
    constraints: Any = sparse.hstack([-matrix, slack])
    solution = linprog(-gain, A_ub=constraints, b_ub=np.zeros(len(tight)), bounds=bounds.tolist())
    assert solution.x is not None, solution.message  # zero is feasible and the gain is bounded
    tight[~tight] = solution.x[variables:] < 0.5
    *pieces, stuck = np.split(tight, np.cumsum([part.tight.size for part in limits]))
    for part, piece in zip(limits, pieces, strict=True):
        part.tight = piece.reshape(part.tight.shape)
    return np.isin(np.arange(count), signed[stuck])


def is_improper(prior: Density) -> bool:
    if prior.family != Family.FLAT or prior.inverse not in (Inverse.IDENTITY, Inverse.EXP):
        return False
    return math.isinf(prior.upper) or (math.isinf(prior.lower) and prior.inverse == Inverse.IDENTITY)


def _recession(problem: Problem, held: Bools, signs: Floats, flat_only: bool) -> Recession:
    designs = [linear_design(group, Point.first(group), problem.baseline_centre)[1:] for group in problem.studies]
    sizes = np.zeros(len(held))
    for group, (x, _) in zip(problem.studies, designs, strict=True):
        np.maximum.at(sizes, group.columns, np.abs(x).max(axis=1))
    units, limits = 1 / np.where(sizes > 0, sizes, 1.0), []
    for group, (x, b) in zip(problem.studies, designs, strict=True):
        free = np.array([not flat_only or is_improper(prior) for prior in group.baseline_priors], bool)
        limits.append(_Limits.of(group, x * units[group.columns][:, None, :], b[:, :, free]))

    directions, loose = _null_space(limits, held, only_tight=True)
    if not all(part.tight.all() for part in limits):
        unavoidable = _null_space(limits, held, only_tight=False)[0]
        if directions.shape[1] > unavoidable.shape[1] or (flat_only and any(map(np.any, loose))):
            directions, loose = _null_space(limits, held | _tighten(limits, signs, held), only_tight=True)
    return Recession(directions, units, loose)


def unbounded_directions(problem: Problem, held: Bools | None = None, positive: Bools | None = None) -> Recession:
    """Whatever the priors. Coefficients that are `held` do not move; `positive` ones are so by their meaning."""
    none = np.zeros(problem.coefficient_count, bool)
    return _recession(
        problem, none if held is None else held, (none if positive is None else positive).astype(float), False
    )


def improper_directions(problem: Problem) -> Recession | None:
    """Those in which every prior is flat as well; None if there is none, and so the posterior is proper given tau."""
    counts = [group.count for group in problem.coefficients]
    flat = np.repeat([is_improper(group.prior) and group.sampled_sd is None for group in problem.coefficients], counts)
    flat[problem.mean_columns] = False  # the baselines hold them
    if not flat.any() and not any(is_improper(prior) for group in problem.studies for prior in group.baseline_priors):
        return None
    signs = np.repeat([float(math.isfinite(group.prior.lower)) for group in problem.coefficients], counts)
    found = _recession(problem, ~flat, signs * flat, True)
    return found if found.directions.shape[1] or any(map(np.any, found.loose_baselines)) else None
