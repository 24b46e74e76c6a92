"""Exchangeable baselines: normal about a mean that may differ with whatever the effects differ with.

The slope on baseline risk comes from studies that are alike in their treatments and covariates. If unlike studies had
one mean, their differences would pass for variation among the like ones, whose errors would then be shrunk too little.
That would bring back the regression to the mean that exchangeable baselines are there to remove.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polyarm.arrays import Floats
from polyarm.data.network import Network
from polyarm.engine.families import Density, Family
from polyarm.engine.problem import Coefficients
from polyarm.model.effects.terms import Terms
from polyarm.model.parameters import SampledSd

_SHIFT_SD = 2.5  # in units: the prior SD of each direction in which the mean baseline may differ between kinds of study


def _orthonormal(columns: Floats) -> Floats:
    """By Gram and Schmidt, which unlike an SVD gives the same basis on every machine, as a saved fit needs."""
    basis = np.zeros((len(columns), 0))
    for column in columns.T:
        rest = column - basis @ (column @ basis)
        if np.linalg.norm(rest) > 1e-6:
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
    return basis


@dataclass(frozen=True, eq=False)
class Exchangeable:
    mean: Density
    sd: SampledSd
    shift: Density
    design: Floats  # (study, column): the directions, then an intercept

    @classmethod
    def of(cls, network: Network, terms: Terms, mean: Density, sd: SampledSd, unit: float) -> "Exchangeable":
        """The directions span each study's mean row of terms. Their prior is the same in any orthogonal basis."""
        is_active = network.treatment != network.reference_index
        rows = np.add.reduceat(
            (terms.arms - terms.levels[network.reference_index]) * is_active[:, None], network.first_arm
        )
        rows /= np.maximum(np.bincount(network.study, is_active), 1)[:, None]
        held = ~network.lacks_reference
        sizes = np.maximum(np.abs(rows[held]).max(axis=0), 1e-300)
        basis = _orthonormal((rows[held] - rows[held].mean(axis=0)) / sizes)
        design = np.ones((len(rows), basis.shape[1] + 1))
        design[held, :-1] = basis * np.sqrt(held.sum())
        return cls(mean, sd, Density(Family.NORMAL, scale=_SHIFT_SD * unit), design)

    def added_to(self, terms: Terms) -> Terms:
        """The mean's coefficients come last, and no effect holds them. The SD is the last sampled one."""
        count = self.design.shape[1]

        def wider(matrix: Any) -> Any:
            return np.pad(matrix, [(0, 0)] * (matrix.ndim - 1) + [(0, count)])

        shifts = [Coefficients(count - 1, self.shift)] if count > 1 else []
        return replace(
            terms,
            names=(*terms.names, *(f"baseline_shift[{k}]" for k in range(1, count)), "baseline_mean"),
            groups=(*terms.groups, *shifts, Coefficients(1, self.mean)),
            sds=terms.sds | {"baseline_sd": self.sd},
            arms=wider(terms.arms),
            levels=wider(terms.levels),
            slopes=wider(terms.slopes),
            combinations=tuple(
                replace(item, row=wider(item.row), evidence=wider(item.evidence)) for item in terms.combinations
            ),
            pooled=np.append(terms.pooled, np.ones(count, bool)),
        )
