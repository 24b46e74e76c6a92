"""`RowModel`: the kernels of a model of patients, and the predictors that each arm has beside its level."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.engine.coordinates.approximation import find_mode
from polyarm.engine.families import Family
from polyarm.engine.problem import Problem
from polyarm.engine.rows.kernel import RowKernel
from polyarm.likelihoods.base import RowData
from polyarm.likelihoods.registry import likelihood_of
from polyarm.model.effects.terms import Terms
from polyarm.model.patients.adjustment import Adjustment
from polyarm.model.patients.quadrature import Rule
from polyarm.model.survival.shapes import Shapes

_WIDE = 1e3  # the SD that stands for a flat prior, in the search for the slopes' direction


def column_slopes(adjustment: Adjustment, terms: Terms) -> Floats:
    """(treatment, column, term): the slope of the outcome itself under each treatment, on `all_columns`."""
    slopes = np.zeros((len(adjustment.all_columns), *terms.levels.shape))
    slopes[: len(terms.slopes)] = terms.slopes
    slopes[adjustment.varying] += terms.prognostic[:, None, :]
    return slopes.swapaxes(0, 1)


def slope_terms(adjustment: Adjustment, terms: Terms) -> Floats:
    """The same on the columns that vary within arms, in their `units`, as the kernels take them."""
    return np.asarray(column_slopes(adjustment, terms)[:, adjustment.varying] * adjustment.units[:, None])


@dataclass(frozen=True, eq=False)
class RowModel:
    """An arm's `further` predictors (arm, predictor, term) are any shape, then its slopes. Contrast studies have none.

    The arms that are averaged over made-up patients have one kernel, and the others another.
    """

    data: RowData  # of every arm, without covariates
    adjustment: Adjustment | None
    shapes: Shapes | None  # of survival curves
    further: Floats
    own: RowKernel | None = None
    averaged: RowKernel | None = None
    directions: Floats | None = None  # (arm, slope), about which the averaging is most exact
    refinement: int = 0

    @classmethod
    def of(
        cls, data: RowData, terms: Terms, adjustment: Adjustment | None, shapes: Shapes | None, refinement: int
    ) -> Self:
        further = [] if shapes is None else [shapes.of_arms(terms)]
        if adjustment is not None:
            further.append(slope_terms(adjustment, terms)[data.network.treatment])
        model = cls(data, adjustment, shapes, np.hstack(further), refinement=refinement)
        arms = model._arms(~model.is_averaged)
        covariates = None if adjustment is None else [adjustment.arm_covariates[arm] for arm in arms]
        own = model._kernel(replace(data, arms=arms, covariates=covariates), refinement)
        return replace(model, own=own, averaged=model.averaging_kernel(0))

    def _kernel(self, data: RowData, refinement: int) -> RowKernel:
        if self.shapes is not None:
            return self.shapes.curves.kernel(data, refinement)
        return likelihood_of(data.network).row_kernel(data)

    @cached_property
    def is_averaged(self) -> Bools:
        """For each arm."""
        network = self.data.network
        return ~network.is_contrast & (False if self.adjustment is None else ~self.adjustment.is_own)

    @property
    def slope_count(self) -> int:
        return 0 if self.adjustment is None else len(self.adjustment.varying)

    @property
    def integrates(self) -> bool:
        """Whether any average is approximate."""
        return bool(self.is_averaged.any()) and not self.data.scale.in_outcome_units

    def _arms(self, marked: Bools) -> Ints:
        return np.flatnonzero(marked & ~self.data.network.is_contrast)

    def kernel_of(self, arm: int) -> RowKernel:
        kernel = self.averaged if self.is_averaged[arm] else self.own
        assert kernel is not None
        return kernel

    @cached_property
    def places(self) -> Floats:
        """(arm, 1): each arm's `data`, which is its place in its kernel."""
        places = np.zeros((len(self.is_averaged), 1))
        for marked in (self.is_averaged, ~self.is_averaged):
            places[self._arms(marked), 0] = np.arange(len(self._arms(marked)))
        return places

    def averaging_kernel(self, refinement: int) -> RowKernel | None:
        arms = self._arms(self.is_averaged)
        if self.adjustment is None or not len(arms):
            return None
        made_up, points = self.adjustment.made_up_covariates(refinement), []
        for arm in arms:
            weights = np.full(len(made_up[arm]), 1 / len(made_up[arm]))
            if self.directions is None:
                rule = Rule.along(made_up[arm], weights, np.zeros(self.slope_count), 1)
            else:
                rule = Rule.of(made_up[arm], weights, self.directions[arm], refinement)
            points.append(rule.points())
        return self._kernel(replace(self.data, arms=arms, points=points), refinement)

    def aimed(self, problem: Problem) -> Self:
        """With its averages made exact about the slopes at the mode of `problem`, which has its present kernels."""
        coefficients = tuple(
            replace(group, prior=replace(group.prior, family=Family.NORMAL, scale=_WIDE))
            if group.prior.family == Family.FLAT
            else group
            for group in problem.coefficients
        )
        predictors = find_mode(replace(problem, coefficients=coefficients))[1].reshape(len(self.further), -1)
        aimed = replace(self, directions=predictors[:, -self.slope_count :])
        return replace(aimed, averaged=aimed.averaging_kernel(self.refinement))
