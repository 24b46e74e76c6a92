"""Absolute rates under a model of patients: each patient's own, averaged over a population."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polyarm import thresholds
from polyarm.arrays import Floats, Ints
from polyarm.errors import ModelError
from polyarm.findings import listed
from polyarm.jobs.threads import stretches
from polyarm.model.design import Design
from polyarm.model.effects.regression import describe_values
from polyarm.model.effects.terms import find_treatment
from polyarm.model.options import Model
from polyarm.model.patients.adjustment import Adjustment
from polyarm.model.patients.population import Cohort
from polyarm.model.patients.quadrature import Rule
from polyarm.model.patients.rows import column_slopes
from polyarm.results.absolute.baseline import Population, check_one_baseline

_CHECKED_DRAWS = 10
_NEWTON_STEPS, _NUDGE, _SETTLED = 30, 1e-4, 1e-4  # the error after a step is about its square
_NUMBERS_AT_ONCE = 200_000


class Parameters(NamedTuple):
    """The draws that rates rest on, each (draw, ...)."""

    terms: Floats
    baselines: Floats  # (draw, baseline, outcome): the predictor where every term is zero
    stated: Floats | None  # (draw, outcome): the link of a population's mean rate, which the baseline must give

    def some(self, draws: slice) -> "Parameters":
        return Parameters(self.terms[draws], self.baselines[draws], None if self.stated is None else self.stated[draws])


class Part(NamedTuple):
    """Patients who share one baseline, with `covariates` (patient, column) in SDs from the centre."""

    covariates: Floats
    weights: Floats  # shares of the whole population


def anchor_arms(design: Design, treatment: int, studies: Sequence[int]) -> Ints:
    """Those of each study that are on the treatment, or all its arms if none is."""
    network = design.network
    on_treatment = network.treatment == treatment
    is_anchor = on_treatment | (np.bincount(network.study, on_treatment) == 0)[network.study]
    return np.flatnonzero(is_anchor & np.isin(network.study, studies))


@dataclass(frozen=True, eq=False)
class AdjustedPopulation(Population):
    """Each of `studies` gives a baseline: for its own patients, or under `absolute_studies` for the whole cohort.

    `arms` are those that it is taken from: the arms on `treatment`, or all of a study that has none.
    """

    studies: tuple[int, ...] = ()

    @classmethod
    def of(cls, design: Design, model: Model) -> "AdjustedPopulation":
        network, adjustment = design.network, design.adjustment
        assert adjustment is not None
        check_one_baseline(model)
        if model.absolute_from != "studies":
            raise ModelError(
                "With the patients' own covariates, a baseline is a study's own or one that you give. Leave out "
                "--absolute-from."
            )
        treatment = find_treatment(network, model.absolute_treatment or network.reference, "--absolute-treatment")
        cohort = adjustment.cohort(model)
        usable = np.unique(network.study[~network.is_contrast & ~network.is_reversed])
        known = {network.studies[s]: s for s in usable}
        if unknown := [name for name in model.absolute_studies if name not in known]:
            raise ModelError(
                f"--absolute-studies: {listed(unknown)} gives no baseline. Choose from {listed(list(known), 30)}."
            )
        is_given = bool(model.absolute_baseline or model.absolute_rate)
        studies = np.unique([known[name] for name in model.absolute_studies]).astype(np.intp)
        if not (is_given or len(studies)) and cohort.study is not None:
            studies = np.intersect1d(usable, cohort.study)
        arms = anchor_arms(design, treatment, studies.tolist())
        lack = ""
        if not (is_given or len(studies)):
            lack = (
                f"Marginal effects and absolute rates for {cohort.name} need a baseline. Give one with --absolute-rate "
                "or --absolute-baseline, or take a study's with --absolute-studies."
            )
        population = cls(design, model, treatment, arms, lack=lack, studies=tuple(studies.tolist()))
        if not lack:
            population._check()
        return population

    @property
    def adjustment(self) -> Adjustment:
        assert self.design.adjustment is not None
        return self.design.adjustment

    @cached_property
    def cohort(self) -> Cohort:
        return self.adjustment.cohort(self.model)

    @property
    def is_averaged(self) -> bool:
        return False

    @property
    def _has_own_baselines(self) -> bool:
        return bool(self.studies) and not self.model.absolute_studies

    @property
    def whom(self) -> str:
        """The patients that are averaged over."""
        cohort = self.cohort
        if self._has_own_baselines and cohort.study is not None and len(np.unique(cohort.study)) > len(self.studies):
            return f"{cohort.name} in studies with arm data"
        return cohort.name

    def __str__(self) -> str:
        model = self.model
        if self._has_own_baselines:
            source = f"each study's own, averaged over {self.whom}" if len(self.studies) > 1 else f"that of {self.whom}"
            return f"{source}{self._when}"
        if model.absolute_studies:
            return f"that of {listed(model.absolute_studies)}, averaged over {self.whom}{self._when}"
        if self.is_mean_rate:
            return f"{super().__str__()}, on average over {self.whom}"
        centre = describe_values(self.adjustment.centre)
        return f"{super().__str__()} for a patient with {centre}, averaged over {self.whom}"

    @cached_property
    def parts(self) -> list[Part]:
        """One for each baseline."""
        cohort = self.cohort
        network = self.design.network
        covariates = cohort.matrix / self.adjustment.all_spreads
        if self._has_own_baselines:
            parts = [Part(covariates[cohort.study == s], cohort.weights[cohort.study == s]) for s in self.studies]
        else:
            sizes = np.nan_to_num(np.bincount(network.study, network.n), nan=1.0)[list(self.studies)]
            parts = [Part(covariates, size * cohort.weights) for size in (sizes if self.studies else [1.0])]
        total = sum(part.weights.sum() for part in parts)
        return [Part(part.covariates, part.weights / total) for part in parts]

    @cached_property
    def slopes(self) -> Floats:
        """(treatment, column, term): of the outcome, for one SD of each column."""
        return np.asarray(column_slopes(self.adjustment, self.design.terms) * self.adjustment.all_spreads[:, None])

    def rules(self, terms: Floats, refinement: int) -> list[list[Rule]]:
        """For each part and treatment, about the mean of `terms` (draw, term)."""
        directions, kind = np.unique(self.slopes @ terms.mean(axis=0), axis=0, return_inverse=True)
        distinct = [[Rule.of(*part, direction, refinement) for direction in directions] for part in self.parts]
        return [[own[k] for k in kind] for own in distinct]

    def exact_rules(self) -> list[list[Rule]]:
        return [[Rule.exact(*part)] * len(self.slopes) for part in self.parts]

    def own_baselines(self, terms: Floats, levels: Floats) -> Floats:
        """(draw, study): the predictor where every term is zero, from the `levels` (draw, arm) of its `arms`."""
        study: Ints = self.design.network.study[self.arms]
        rest = levels - terms @ self.design.terms.arms[self.arms].T
        return np.column_stack([rest[:, study == s].mean(axis=1) for s in self.studies])

    def parameters(self, terms: Floats, levels: Floats, cutpoints: Floats, seed: int) -> Parameters:
        if self.studies:
            return Parameters(terms, self.own_baselines(terms, levels)[:, :, None] - cutpoints[:, None], None)
        given = self.draws(levels[None, :, :, None], cutpoints[None], seed)[0]
        at_zero = (given - (terms @ self.design.terms.levels[self.treatment])[:, None])[:, None]
        if self.model.absolute_rate or not self.is_mean_rate:
            return Parameters(terms, at_zero, given if self.model.absolute_rate else None)
        return Parameters(terms, at_zero, given[:, -1:])  # the loosest outcome's, and the cut-points give the rest

    def _mean_rate(self, rule: Rule, treatment: int, terms: Floats) -> Callable[[Floats], Floats]:
        """From baselines (draw, outcome) to the part's share of the mean rate."""
        values, weights = rule.parts(terms @ self.slopes[treatment].T)
        values += (terms @ self.design.terms.levels[treatment])[:, None]
        return lambda baselines: self.rates_of(baselines[:, :, None] + values[:, None, :]) @ weights

    def _solved(self, rule: Rule, given: Parameters) -> Floats:
        """The one baseline under which the mean rate is that stated, by Newton's method on the link scale."""
        assert given.stated is not None
        mean_rate = self._mean_rate(rule, self.treatment, given.terms)
        link = self.design.scale.function
        baselines = given.baselines[:, 0]
        matched = slice(-given.stated.shape[1], None)
        for _ in range(_NEWTON_STEPS):
            here, above = (link.of(link.inside(mean_rate(baselines[:, matched] + step))) for step in (0.0, _NUDGE))
            step = (given.stated + self._log_time - here) * _NUDGE / np.maximum(above - here, 0.05 * _NUDGE)
            baselines = baselines + step
            if np.abs(step).max() < _SETTLED:
                break
        return baselines[:, None]

    def _part_rates(self, rules: Sequence[Sequence[Rule]], given: Parameters) -> Floats:
        """(part, draw, treatment, outcome): shares of the mean rates."""
        baselines = given.baselines if given.stated is None else self._solved(rules[0][self.treatment], given)
        return np.array(
            [
                np.stack([self._mean_rate(rule, t, given.terms)(baselines[:, k]) for t, rule in enumerate(own)], axis=1)
                for k, own in enumerate(rules)
            ]
        )

    def _rates(self, rules: Sequence[Sequence[Rule]], given: Parameters) -> Floats:
        points = max(len(rule.weights) * (1 + rule.roots.shape[2]) for own in rules for rule in own)
        parts = map(given.some, stretches(len(given.terms), points, _NUMBERS_AT_ONCE))
        rates = np.concatenate([self._part_rates(rules, some).sum(axis=0) for some in parts])
        if given.stated is not None:  # exactly, or what Newton's method leaves would pass for uncertainty
            rates[:, self.treatment, -given.stated.shape[1] :] = self.rates_of(given.stated)
        return rates

    def _figures(self, rates: Floats) -> Floats:
        """The rates and the marginal effects, on the link scale."""
        link = self.design.scale.function
        scores = link.of(link.inside(rates))
        return np.hstack([scores, scores - scores[:, [self.treatment]]])

    def rates(self, given: Parameters) -> Floats:
        """(draw, treatment, outcome), with as many points as it takes to agree with the whole cohort in a few draws."""
        checked = slice(None, None, -(-len(given.terms) // _CHECKED_DRAWS))
        exact = self._figures(self._rates(self.exact_rules(), given.some(checked)))
        for refinement in range(thresholds.MOST_REFINEMENTS + 1):
            rates = self._rates(self.rules(given.terms, refinement), given)
            figures = self._figures(rates)
            errors = np.sqrt(((figures[checked] - exact) ** 2).mean(axis=0))
            if (errors <= thresholds.INTEGRATION_ERROR * figures.std(axis=0) + 1e-6).all():
                break
        return rates

    def extremes(self, given: Parameters) -> tuple[Floats, Floats] | None:
        """(treatment, outcome): the lowest and the highest of several studies' rates, at the mean of the draws."""
        if len(self.studies) < 2:
            return None
        mean = Parameters(given.terms.mean(axis=0)[None], given.baselines.mean(axis=0)[None], None)
        shares = np.array([part.weights.sum() for part in self.parts])
        rates = self._part_rates(self.exact_rules(), mean)[:, 0] / shares[:, None, None]
        return rates.min(axis=0), rates.max(axis=0)
