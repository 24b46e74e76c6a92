"""A few weighted points that stand for many patients' covariates.

Covariates act only through slopes . covariates, and the data fix the slopes roughly. Along their `direction` a Gauss
rule of the patients' own distribution is exact to a high degree. Across it, where a draw's slopes differ only by their
posterior error, each node keeps the patients' mean and covariance. Finer rules first split the patients into groups.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.engine.gauss import gauss_rule

_NEGLIGIBLE = 1e-10
_ENOUGH = 1000  # patients, to choose how to split a group
_NODES, _FURTHER_NODES = 6, 2  # along the direction; and how many more at each refinement


def _roots(covariances: Floats) -> Floats:
    """Without any negative variance. The largest direction is the last."""
    values, vectors = np.linalg.eigh(covariances)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :])


def _power(covariance: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(covariance)
    kept = values > _NEGLIGIBLE
    return np.asarray((vectors[:, kept] * values[kept] ** exponent) @ vectors[:, kept].T)


@dataclass(frozen=True, eq=False)
class Rule:
    """Nodes, each with a mean (node, covariate) and a root of its covariance (node, covariate, direction)."""

    weights: Floats
    means: Floats
    roots: Floats

    @classmethod
    def along(cls, covariates: Floats, weights: Floats, direction: Floats, count: int) -> Self:
        """`covariates` (patient, covariate) are in units of about their SDs."""
        columns, shares = np.ascontiguousarray(covariates.T), weights / weights.sum()
        along = direction @ columns
        lagrange = gauss_rule(along, weights, count)[1] * weights
        totals = lagrange.sum(axis=1)
        means = lagrange @ columns.T / totals[:, None]
        # What a line along the direction leaves of each covariate.
        rest = columns - (columns @ shares)[:, None]
        if len(totals) > 1:
            along = along - along @ shares
            rest -= (rest @ (shares * along) / (shares @ along**2))[:, None] * along
        rest_means = lagrange @ rest.T / totals[:, None]
        squares = np.stack([lagrange @ (rest * own).T for own in rest], axis=1) / totals[:, None, None]
        within = squares - rest_means[:, :, None] * rest_means[:, None, :]
        roots = _roots(within)[:, :, int(len(totals) > 1) :]
        # A node's covariance can have negative parts. Make up for dropping them, so that the whole is exact.
        wanted, reached = (
            np.tensordot(totals / totals.sum(), own, 1) for own in (within, roots @ roots.swapaxes(1, 2))
        )
        return cls(totals, means, _power(wanted, 0.5) @ _power(reached, -0.5) @ roots)

    @classmethod
    def of(cls, covariates: Floats, weights: Floats, direction: Floats, refinement: int = 0) -> Self:
        """Each refinement has four times the groups, and more nodes in each."""
        groups = [np.arange(len(weights))]
        for _ in range(2 * refinement):
            groups = [
                half
                for group in groups
                for half in _halves(covariates.take(group, axis=0), direction, group)
                if len(half)
            ]
        count = _NODES + _FURTHER_NODES * min(refinement, 1)
        return cls.joined(
            [cls.along(covariates.take(group, axis=0), weights[group], direction, count) for group in groups]
        )

    @classmethod
    def exact(cls, covariates: Floats, weights: Floats) -> Self:
        """A node for every patient."""
        return cls(weights, covariates, np.zeros((*covariates.shape, 0)))

    @classmethod
    def joined(cls, rules: Sequence["Rule"]) -> Self:
        most = max(rule.roots.shape[2] for rule in rules)
        roots = [np.pad(rule.roots, ((0, 0), (0, 0), (0, most - rule.roots.shape[2]))) for rule in rules]
        weights = np.concatenate([rule.weights for rule in rules])
        return cls(weights, np.vstack([rule.means for rule in rules]), np.vstack(roots))

    def points(self) -> Floats:
        """(point, weight or covariate): for each node, a pair of points along each direction of its covariance."""
        count = self.roots.shape[2]
        if not count:
            return np.column_stack([self.weights, self.means])
        steps = np.sqrt(count) * self.roots.swapaxes(1, 2)
        places = self.means[:, None, :] + np.hstack([steps, -steps])
        return np.column_stack([np.repeat(self.weights / (2 * count), 2 * count), np.vstack(list(places))])

    def parts(self, slopes: Floats) -> tuple[Floats, Floats]:
        """Values of slopes . covariates (draw, value) and their weights, for `slopes` (draw, covariate)."""
        centres = slopes @ self.means.T
        if not self.roots.shape[2]:
            return centres, self.weights
        across = slopes @ np.hstack(list(self.roots))
        sds = np.sqrt((across**2).reshape(*centres.shape, -1).sum(axis=2))
        return np.hstack([centres + sds, centres - sds]), np.tile(self.weights / 2, 2)


def _halves(covariates: Floats, direction: Floats, group: Ints) -> list[Ints]:
    """Either side of the mean, along the widest spread that is not the direction's."""
    some = covariates[:: len(covariates) // _ENOUGH + 1]
    centre = some.mean(axis=0)
    covariance, across = (some - centre).T @ (some - centre), np.eye(len(centre))
    if len(centre) > 1 and direction @ covariance @ direction > _NEGLIGIBLE:
        across -= np.outer(direction, direction @ covariance / (direction @ covariance @ direction))
    widest = across @ np.linalg.eigh(across.T @ covariance @ across)[1][:, -1]
    is_above = covariates @ widest > centre @ widest
    return [group[is_above], group[~is_above]]
