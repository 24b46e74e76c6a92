"""Draws of every quantity that a model defines. All arrays begin (chain, draw)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.data.outcomes import outcome_names
from polyarm.engine.simulation import correlation_factor
from polyarm.errors import ModelError
from polyarm.likelihoods.multinomial import category_mixing
from polyarm.model.design import Design
from polyarm.model.effects.regression import BASELINE_RISK
from polyarm.model.options import Model
from polyarm.model.parameters import Spread
from polyarm.results.absolute.adjusted import AdjustedPopulation, Parameters
from polyarm.results.absolute.alike import moved
from polyarm.results.absolute.averaging import Averaging
from polyarm.results.absolute.baseline import NO_BASELINE, Population
from polyarm.results.absolute.reporting import population_of

UNRELATED = "Unrelated mean effects say nothing of comparisons that no study made, so they give no such table."


def _one_chain(draws: Floats) -> Floats:
    return draws.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:])


class Means(NamedTuple):
    """The posterior mean of each part of a draw."""

    coefficients: Floats
    taus: Floats
    coefficient_sds: Floats
    predictors: Floats  # as `Studies.predictors` counts them


@dataclass(frozen=True, eq=False)
class Posterior:
    """`values` are the engine's draws, which only this class takes apart.

    `model` says at which covariate values and baseline to report them.
    """

    design: Design
    model: Model
    values: Floats
    seed: int
    threads: int = 1  # that its larger tables may use; no result depends on them

    @property
    def shape(self) -> tuple[int, int]:
        """The number of chains, and of draws in each."""
        return self.values.shape[0], self.values.shape[1]

    @property
    def count(self) -> int:
        """The number of draws in all."""
        return self.shape[0] * self.shape[1]

    def first(self, draws: int) -> Self:
        """The first so many of each chain."""
        return replace(self, values=self.values[:, :draws])

    def every(self, stride: int) -> Self:
        return replace(self, values=self.values[:, ::stride])

    def thinned(self, most: int) -> Self:
        """Evenly, to about `most` draws in all or fewer."""
        return self.every(-(-self.count // most))

    def without_predictors(self) -> Self:
        """Much smaller, and enough for whatever rests on no study's own parameters."""
        return replace(self, values=self.values[:, :, self.design.problem.places.shared])

    def compact(self) -> Self:
        """With its own copy of the draws that it keeps, side by side in memory."""
        return replace(self, values=self.values.copy())

    @property
    def coefficients(self) -> Floats:
        return self.values[:, :, self.design.problem.places.coefficients]

    @property
    def hyperparameters(self) -> Floats:
        return self.values[:, :, self.design.problem.places.hyperparameters]

    @property
    def taus(self) -> Floats:
        return self.values[:, :, self.design.problem.places.taus]

    @property
    def coefficient_sds(self) -> Floats:
        return self.values[:, :, self.design.problem.places.coefficient_sds]

    @property
    def baseline_sd(self) -> Floats:
        """Of exchangeable baselines."""
        return self.spread(next(item for item in self.design.spreads if item.kind == "baseline_sd"))

    @property
    def flat_predictors(self) -> Floats:
        """(..., predictor of any arm), as `Studies.predictors` counts them."""
        return self.values[:, :, self.design.problem.places.predictors]

    @property
    def predictors(self) -> Floats:
        """(..., arm, predictor), as the likelihood takes them. Contrasts are differences from the first arm."""
        return self.flat_predictors.reshape(*self.shape, len(self.design.network.study), -1)

    @cached_property
    def means(self) -> Means:
        means = self.values.mean(axis=(0, 1))
        places = self.design.problem.places
        return Means(
            means[places.coefficients], means[places.taus], means[places.coefficient_sds], means[places.predictors]
        )

    @property
    def cutpoints(self) -> Floats:
        """(..., outcome), the last being zero. A single zero unless the data are ordered."""
        gaps = self.coefficients[:, :, self.design.gap_columns]
        return np.cumsum(np.dstack([np.zeros((*gaps.shape[:2], 1)), gaps[:, :, ::-1]]), axis=2)[:, :, ::-1]

    def arm_predictors(self, arms: Ints) -> Floats:
        """(..., arm, effect width): each arm's linear predictor; for ordered data, that of the loosest cut-off."""
        design = self.design
        chosen = self.predictors[:, :, arms]
        if design.observations.cut is None:
            return chosen[..., : design.effect_width]
        loosest = np.where(design.network.is_contrast[arms], -1, design.observations.cut[arms, -1])
        return chosen[..., design.gap_count, None] + self.cutpoints[:, :, loosest, None]

    def arm_scores(self, arms: Ints) -> Floats:
        """(..., arm, effect outcome). Within a study, one arm's score minus another's is that study's own effect."""
        return self.design.likelihood.scores(self.arm_predictors(arms))

    def combine(self, rows: Floats) -> Floats:
        """(..., row, effect width): combinations of the design's terms, given as (row, term).

        Rows are sparse, so each step adds one term of every row. A dense product would spread the NaN of a flat
        prior's draws, and would wake BLAS threads that then spin on the chains' cores.
        """
        lifted = self.design.lift(rows)
        flat = lifted.reshape(-1, lifted.shape[2])
        coefficients = self.coefficients
        columns = np.argsort(flat == 0, axis=1, kind="stable")[:, : np.count_nonzero(flat, axis=1).max(initial=0)]
        total = np.zeros((*self.shape, len(flat)))
        for column, weight in zip(columns.T, np.take_along_axis(flat, columns, axis=1).T, strict=True):
            np.add(total, coefficients[:, :, column] * weight, out=total, where=weight != 0)
        return total.reshape(*self.shape, *lifted.shape[:2])

    @cached_property
    def levels(self) -> Floats:
        """(..., treatment, effect width), against the reference."""
        rows = self.design.levels(self.model)
        return self.combine(rows - rows[self.design.network.reference_index])

    @cached_property
    def nearest_population(self) -> Population | None:
        """What multinomial effects rest on, even where it is too unlike the covariate values for absolute rates."""
        return population_of(self.design, self.model)

    @property
    def no_baseline(self) -> str:
        """Why there are no absolute rates, and how to get them; nothing if there are some."""
        if self.design.terms.comparisons:
            return UNRELATED
        if self.design.shapes:
            return "The absolute and marginal figures of a survival model are its curves, medians and restricted means."
        return self.nearest_population.lack if self.nearest_population else NO_BASELINE

    @property
    def population(self) -> Population | None:
        """The one that absolute rates are for."""
        return None if self.no_baseline else self.nearest_population

    def _baseline_risk(self) -> tuple[Floats, float] | None:
        """The slopes (..., treatment, 1) on baseline risk, and the baseline at which the `levels` hold."""
        regression = self.design.regression
        if regression is None or not regression.on_baseline_risk:
            return None
        return self.combine(self.design.terms.baseline_risk_slopes), float(
            regression.settle(dict(self.model.at))[BASELINE_RISK]
        )

    @cached_property
    def absolute_predictors(self) -> Floats:
        """(..., treatment, predictor): each treatment at one baseline, which for many studies is their mean rate."""
        population = self.nearest_population
        if population is None:
            raise ModelError(self.no_baseline)
        baseline = population.draws(self.arm_predictors(population.arms), self.cutpoints, self.seed)[:, :, None, :]
        levels = self.levels
        if risk := self._baseline_risk():  # the effects are those at this very baseline
            slopes, origin = risk
            levels = levels + (baseline - origin) * slopes
        return np.asarray(baseline + levels - levels[:, :, [population.treatment]])

    def _averaging(self, population: Population, random: np.random.Generator) -> Averaging:
        baselines = _one_chain(self.arm_predictors(population.arms))
        if population.distances is not None:
            baselines = moved(baselines, population.distances, population.weights, random)
        if self.design.gap_count:
            baselines = baselines - _one_chain(self.cutpoints)[:, None]
        effects = self.levels - self.levels[:, :, [population.treatment]]
        if risk := self._baseline_risk():
            slopes, origin = risk
            return Averaging(population, baselines, _one_chain(effects - slopes * origin), _one_chain(slopes))
        return Averaging(population, baselines, _one_chain(effects))

    @property
    def terms(self) -> Floats:
        """(draw, term), with the chains laid end to end. Not for an effect of several numbers."""
        return _one_chain(self.coefficients[:, :, : len(self.design.terms.names)])

    def _parameters(self, population: AdjustedPopulation) -> Parameters:
        levels = _one_chain(self.arm_predictors(population.arms)[..., 0])
        return population.parameters(self.terms, levels, _one_chain(self.cutpoints), self.seed)

    @property
    def effect_outcomes(self) -> tuple[str | None, ...]:
        return self.rate_outcomes if self.design.likelihood.effect_per_category else (None,)

    @property
    def rate_outcomes(self) -> tuple[str | None, ...]:
        return tuple(name or None for name in outcome_names(self.design.network))

    @cached_property
    def scores(self) -> Floats:
        """(..., treatment, effect outcome). One treatment's score minus another's is their relative effect."""
        if self.design.likelihood.effect_per_category:
            return self.design.likelihood.scores(self.absolute_predictors)
        return self.levels

    @cached_property
    def rates(self) -> Floats:
        """(..., treatment, rate outcome): risks, rates or means. Under the log link a risk can pass 1."""
        population = self.population
        if population is None:
            raise ModelError(self.no_baseline)
        if isinstance(population, AdjustedPopulation):
            rates = population.rates(self._parameters(population))
        elif population.is_averaged:
            random = np.random.default_rng([self.seed, 1004])
            rates = self._averaging(population, random).rates(random, self.threads)
        else:
            return population.rates_of(self.absolute_predictors)
        return rates.reshape(*self.shape, *rates.shape[1:])

    @property
    def marginal_scores(self) -> Floats:
        """The `rates` on the link scale. One treatment's minus another's is their marginal effect."""
        link = self.design.scale.function
        return link.of(link.inside(self.rates))

    @cached_property
    def rate_range(self) -> tuple[Floats, Floats] | None:
        """(treatment, rate outcome): the lowest and highest over the studies' baselines, if rates average those."""
        if isinstance(self.population, AdjustedPopulation):
            return self.population.extremes(self._parameters(self.population))
        if self.population is None or not self.population.is_averaged:
            return None
        return self._averaging(self.population, np.random.default_rng([self.seed, 1004])).extremes()

    @cached_property
    def correlations(self) -> Floats:
        """(..., tau, tau), under LKJ."""
        problem = self.design.problem
        factor = correlation_factor(self.values[:, :, problem.places.partial_correlations], len(problem.taus))
        return factor @ factor.swapaxes(2, 3)

    def spread(self, spread: Spread) -> Floats:
        if spread.kind == "correlation":
            row, column = spread.place
            return self.correlations[:, :, row, column]
        (index,) = spread.place
        return (self.taus if spread.kind == "tau" else self.coefficient_sds)[:, :, index]

    def spreads(self) -> Floats:
        """(..., spread): each of `Design.spreads`."""
        draws = np.empty((*self.shape, len(self.design.spreads)))
        for k, spread in enumerate(self.design.spreads):
            draws[:, :, k] = self.spread(spread)
        return draws

    def pair_tau(self, treatment: int, versus: int) -> Floats:
        """The between-study SD (the scale, if Student t) of one comparison; NaN if the model has none for it."""
        heterogeneity = self.design.heterogeneity
        if heterogeneity.lkj is None:
            index = heterogeneity.tau_of_pair[treatment, versus]
            return self.taus[:, :, index] if index >= 0 else np.full(self.shape, np.nan)
        signs = np.array([int(t == treatment) - int(t == versus) for t in heterogeneity.active])
        weights = self.taus * signs
        return np.asarray(np.sqrt(np.einsum("cdi,cdij,cdj->cd", weights, self.correlations, weights)))

    def new_study(self, treatment: int, versus: int) -> Floats:
        """(..., effect outcome): the true effect in a new study."""
        width = self.design.effect_width
        df = self.design.problem.student_df
        random = np.random.default_rng([self.seed, 1002, *sorted((treatment, versus))])
        unit = random.standard_normal((*self.shape, width)) @ category_mixing(width, True).T
        if df:
            unit /= np.sqrt(random.chisquare(df, (*unit.shape[:2], 1)) / df)
        deviation = self.pair_tau(treatment, versus)[:, :, None] * unit * (1 if treatment > versus else -1)
        if self.design.likelihood.effect_per_category:
            return (
                self.design.likelihood.scores(self.absolute_predictors[:, :, treatment] + deviation)
                - self.scores[:, :, versus]
            )
        return self.levels[:, :, treatment] - self.levels[:, :, versus] + deviation

    def watched(self) -> Floats:
        """What must converge: the effects, the other reported coefficients, and the spreads."""
        terms = self.design.terms
        parts = [self.spreads(), self.cutpoints[:, :, :-1]]
        rows = [*terms.comparisons.values(), *terms.reported.values()]
        if rows:
            parts.append(self.combine(np.array(rows)))
        if not terms.comparisons:
            effects = self.scores - self.scores[:, :, [self.design.network.reference_index]]
            parts.append(np.delete(effects, self.design.network.reference_index, axis=2))
        return np.dstack([part.reshape(*part.shape[:2], -1) for part in parts])
