"""What an arm's patients say of the directions in which its likelihood never falls; see `recession.py`."""

from typing import NamedTuple

import numpy as np

from polyarm.arrays import Floats

_STEPS = 12
_MOST_ROWS = 200


class ArmLimits(NamedTuple):
    """Rows r over an arm's predictors: r . eta = 0 for the `tight` ones, and r . eta >= 0 for the `slack` ones."""

    tight: Floats
    slack: Floats


def span(gram: Floats) -> Floats:
    """Orthonormal rows that span the same space as those whose products with each other sum to `gram`."""
    values, vectors = np.linalg.eigh(gram)
    return np.asarray(vectors[:, values > 1e-11 * values.max(initial=0.0)].T)


def _balance(rows: Floats) -> bool:
    """Whether positive weights make the rows sum to zero, so that no direction leaves any slack (Stiemke's lemma).

    A Newton step s for the least sum of w = exp(-r . x) gives the weights w (1 - r . s).
    """
    weights = np.ones(len(rows))
    for _ in range(_STEPS):
        moves = rows @ np.linalg.solve((rows.T * weights) @ rows, weights @ rows)
        if moves.max() < 0.9:
            return True
        weights = weights * np.exp(-np.clip(moves, -2.0, 2.0))
    return False


def _outermost(rows: Floats) -> Floats:
    """Few enough for a linear programme. Leaving a row out can only make an effect seem unbounded."""
    rows = np.unique(rows, axis=0)
    if len(rows) <= _MOST_ROWS:
        return rows
    directions = np.random.default_rng(0).standard_normal((_MOST_ROWS, rows.shape[1]))
    return np.asarray(rows[np.unique([(rows @ direction).argmax() for direction in directions])])


def limits_of(rows: Floats) -> ArmLimits:
    """Of any number of inequalities. Unless the covariates separate the outcomes, they come to a few equalities."""
    basis = span(rows.T @ rows)
    if not len(basis) or _balance(rows @ basis.T):
        return ArmLimits(basis, rows[:0])
    return ArmLimits(rows[:0], _outermost(rows))
