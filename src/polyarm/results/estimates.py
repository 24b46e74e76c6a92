"""Tables of estimates. Each row has its summaries, its Monte Carlo diagnostics and its contraction."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from itertools import product
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from polyarm.arrays import Floats, Ints
from polyarm.engine.diagnostics.summaries import Differences, Summary, mcse, summarise
from polyarm.engine.simulation import draw_prior
from polyarm.jobs.threads import on_threads, stretches
from polyarm.model.design import Design
from polyarm.model.parameters import Spread
from polyarm.model.priors.distributions import LKJ, Prior
from polyarm.results.posterior import Posterior
from polyarm.results.support import Support, rows_bounded

_PRIOR_DRAWS, _PRIOR_NUMBERS = 10_000, 2_000_000
_NUMBERS_AT_ONCE = 500_000

PAIR = ("treatment", "versus", "outcome")
SUMMARIES = (*Summary._fields, "contraction")

Maker = TypeVar("Maker", bound=Callable[..., Any])


def made_once(make: Maker) -> Maker:
    """Of a table or array that checks, views and figures all ask for, from `Estimates` and any arrays of indices.

    Each caller gets a copy of its own.
    """

    @wraps(make)
    def remembered(estimates: "Estimates", *indices: Ints) -> Any:
        key = (make.__qualname__, *(tuple(own.tolist()) for own in indices))
        if key not in estimates.made:
            estimates.made[key] = make(estimates, *indices)
        return estimates.made[key].copy()

    return cast(Maker, remembered)


def no_rows(*columns: str) -> pd.DataFrame:
    """A table that the model does not have."""
    return pd.DataFrame(columns=list(columns))


def summary_table(labels: Mapping[str, Sequence[Any]], summary: Summary, prior_sd: Any, **more: Any) -> pd.DataFrame:
    """Contraction is 1 - posterior SD / prior SD, and missing where the prior SD is infinite or zero."""
    known = np.where(np.isfinite(prior_sd) & (prior_sd > 0), prior_sd, np.nan)
    named = {name: pd.Series(list(values), dtype=object) for name, values in labels.items()}
    return pd.DataFrame({**named, **summary._asdict(), "contraction": 1 - summary.sd / np.ravel(known), **more})


def _mean_square(prior: Prior) -> float:
    mean, sd = prior.moments
    return mean**2 + sd**2 if math.isfinite(sd) else math.inf


def _spread_prior_sd(design: Design, spread: Spread) -> float:
    if isinstance(spread.prior, LKJ):
        return float((2 * spread.prior.eta + len(design.problem.taus) - 1) ** -0.5)
    return spread.prior.moments[1]


def prior_sds(design: Design, rows: Floats) -> Floats:
    """(row, effect width): of combinations of the terms."""
    variances = []
    sds = list(design.terms.sds.values())
    by_density = {use.prior.density: use.prior for use in design.priors if use.name in ("effects", "coefficients")}
    for group in design.terms.groups:
        if group.sampled_sd is not None:
            variance = _mean_square(sds[group.sampled_sd].prior)
        else:  # a density that no prior matches is the normal of a level
            variance = (by_density[group.prior].moments[1] if group.prior in by_density else group.prior.scale) ** 2
        variances += [variance] * group.count
    is_finite = np.isfinite(variances)
    total = np.einsum("...t,...t,t->...", rows, rows, np.where(is_finite, variances, 0.0))
    total[rows[..., ~is_finite].any(axis=-1)] = np.inf
    return np.repeat(np.sqrt(total)[:, None], design.effect_width, axis=1)


@dataclass(frozen=True, eq=False)
class Estimates:
    posterior: Posterior
    made: dict[object, Any] = field(default_factory=dict, init=False, repr=False)  # see `made_once`

    @property
    def design(self) -> Design:
        return self.posterior.design

    @cached_property
    def support(self) -> Support:
        return Support.of(self.design, self.posterior.model)

    @cached_property
    def prior(self) -> Posterior:
        """Draws from the prior, through which every derived quantity has a prior too."""
        posterior = self.posterior
        count = min(_PRIOR_DRAWS, max(_PRIOR_NUMBERS // self.design.problem.places.width, 500))
        values = draw_prior(self.design.problem, np.random.default_rng([posterior.seed, 1003]), count)
        return Posterior(self.design, posterior.model, values[None], posterior.seed, posterior.threads)

    def _pairs(self, first: Ints, second: Ints, outcomes: Sequence[str | None]) -> dict[str, list[Any]]:
        names = self.design.network.treatments
        rows = list(product(zip(first.tolist(), second.tolist(), strict=True), outcomes))
        return {
            "treatment": [names[pair[0]] for pair, _ in rows],
            "versus": [names[pair[1]] for pair, _ in rows],
            "outcome": [outcome for _, outcome in rows],
        }

    def _same_cluster(self, first: Ints, second: Ints, outcomes: Sequence[str | None]) -> Any:
        return np.repeat(self.support.cluster[first] == self.support.cluster[second], len(outcomes))

    def _effect_prior_sds(self, first: Ints, second: Ints) -> Floats:
        levels = self.design.levels(self.posterior.model)
        exact = np.empty((len(first), self.design.effect_width))
        for some in stretches(len(first), levels.shape[1], _NUMBERS_AT_ONCE):
            exact[some] = prior_sds(self.design, levels[first[some]] - levels[second[some]])
        if self.design.effect_width == 1 or not np.isfinite(exact).any():
            return exact
        with np.errstate(invalid="ignore"):
            scores = self.prior.scores[0]
        simulated = np.empty_like(exact)
        for some in stretches(len(first), scores[:, 0].size, _NUMBERS_AT_ONCE):
            simulated[some] = (scores[:, first[some]] - scores[:, second[some]]).std(axis=0)
        return np.where(np.isfinite(exact), simulated, np.inf)

    @made_once
    def effects(self, first: Ints, second: Ints) -> pd.DataFrame:
        """Each of `first` minus its partner in `second`."""
        scores, outcomes = self.posterior.scores, self.posterior.effect_outcomes
        pairs = np.column_stack([first, second])[:, None] * len(outcomes) + np.arange(len(outcomes))[:, None]
        summary = Differences(scores.reshape(*scores.shape[:2], -1), pairs, self.posterior.threads).summary()
        prior_sd = self._effect_prior_sds(first, second)
        bounded = self._same_cluster(first, second, outcomes)
        return summary_table(self._pairs(first, second, outcomes), summary, prior_sd, bounded=bounded)

    def combinations(
        self, labels: Mapping[str, Sequence[Any]], rows: Floats, evidence: Floats | None = None
    ) -> pd.DataFrame:
        """Of the terms. For multinomial data each has a row for every `category`, as log odds against the first."""
        design = self.design
        width = self.design.effect_width
        rows = rows.reshape(-1, len(design.terms.names))
        labels = {name: [value for value in values for _ in range(width)] for name, values in labels.items()}
        if categories := design.likelihood.effect_categories(design.network):
            labels["category"] = list(categories) * len(rows)
        bounded = np.repeat(rows_bounded(design, rows if evidence is None else evidence.reshape(rows.shape)), width)
        return summary_table(labels, summarise(self.posterior.combine(rows)), prior_sds(design, rows), bounded=bounded)

    def cutpoints(self) -> pd.DataFrame:
        design = self.design
        count = self.design.gap_count
        rows = np.hstack([np.zeros((count, len(design.terms.names))), np.tri(count).T])
        prior_sd = design.prior_of("cutpoints").moments[1] * np.sqrt(np.arange(count, 0, -1)) if count else np.zeros(0)
        labels = {"outcome": self.posterior.rate_outcomes[:count]}
        bounded = design.recession.bounds(rows) if count else np.zeros(0, bool)
        return summary_table(labels, summarise(self.posterior.cutpoints[:, :, :-1]), prior_sd, bounded=bounded)

    @made_once
    def spreads(self) -> pd.DataFrame:
        spreads = self.design.spreads
        prior_sd = np.array([_spread_prior_sd(self.design, spread) for spread in spreads])
        labels = {"parameter": [spread.name for spread in spreads]}
        return summary_table(labels, summarise(self.posterior.spreads()), prior_sd)

    def residual_sds(self) -> pd.DataFrame:
        network = self.design.network
        if not any(use.name == "residual_sd" for use in self.design.priors):
            return no_rows("study", *SUMMARIES)
        shown = self.design.adjustment.is_own if self.design.adjustment else ~network.is_contrast
        studies = np.flatnonzero(shown[network.first_arm])
        draws = np.exp(self.posterior.predictors[:, :, network.first_arm[studies], 1])
        prior_sd = np.full(len(studies), self.design.prior_of("residual_sd").moments[1])
        return summary_table({"study": [network.studies[s] for s in studies]}, summarise(draws), prior_sd)

    @made_once
    def predictions(self, first: Ints, second: Ints) -> pd.DataFrame:
        design = self.design
        outcomes = self.posterior.effect_outcomes
        if not design.problem.taus or design.terms.comparisons:
            return no_rows(*PAIR, *SUMMARIES, "p_above_zero", "bounded")
        known = (design.heterogeneity.tau_of_pair[first, second] >= 0) | (design.problem.lkj is not None)
        first, second = first[known], second[known]
        draws = np.empty((*self.posterior.shape, len(first), len(outcomes)))
        for k, pair in enumerate(zip(first.tolist(), second.tolist(), strict=True)):
            draws[:, :, k] = self.posterior.new_study(*pair)
        df = design.problem.student_df
        reference = design.network.reference_index
        spread = _mean_square(design.prior_of("tau")) * (1 if not df else df / (df - 2) if df > 2 else math.inf)
        taus = 1 + ((first != reference) & (second != reference) & (design.problem.lkj is not None))
        prior_sd = np.sqrt(self._effect_prior_sds(first, second) ** 2 + spread * taus[:, None])
        more = {
            "p_above_zero": (draws > 0).mean(axis=(0, 1)).ravel(),
            "bounded": self._same_cluster(first, second, outcomes),
        }
        return summary_table(
            self._pairs(first, second, outcomes), summarise(draws, self.posterior.threads), prior_sd, **more
        )

    def exceedance(self, first: Ints, second: Ints, threshold: float) -> pd.DataFrame:
        scores, outcomes = self.posterior.scores, self.posterior.effect_outcomes
        above = scores[:, :, first] - scores[:, :, second] > threshold
        numbers = {"threshold": threshold, "probability": above.mean(axis=(0, 1)).ravel(), "mcse": mcse(above).ravel()}
        bounded = self._same_cluster(first, second, outcomes)
        return pd.DataFrame({**self._pairs(first, second, outcomes), **numbers, "bounded": bounded})

    @cached_property
    def _prior_rates(self) -> Floats:
        """No contraction is given for a separate baseline model, which has no part in the prior, or for patients."""
        if self.posterior.model.absolute_from.startswith("random") or self.design.rows:
            return np.full((1, *self.posterior.rates.shape[2:]), np.nan)
        with np.errstate(all="ignore"):
            return np.asarray(self.prior.rates[0])

    @made_once
    def rates(self) -> pd.DataFrame:
        if self.design.terms.comparisons:
            return no_rows("treatment", "outcome", *SUMMARIES, "bounded", "lowest_study", "highest_study")
        rates, population, outcomes = self.posterior.rates, self.posterior.population, self.posterior.rate_outcomes
        assert population is not None
        everyone = np.arange(rates.shape[2])
        baseline = np.full_like(everyone, population.treatment)
        labels = {
            name: values for name, values in self._pairs(everyone, baseline, outcomes).items() if name != "versus"
        }
        bounded = self._same_cluster(everyone, baseline, outcomes) & population.bounded
        table = summary_table(
            labels, summarise(rates, self.posterior.threads), self._prior_rates.std(axis=0), bounded=bounded
        )
        if extremes := self.posterior.rate_range:
            return table.assign(lowest_study=extremes[0].ravel(), highest_study=extremes[1].ravel())
        return table

    def _rates_bounded(self, first: Ints, second: Ints) -> Any:
        population, outcomes = self.posterior.population, self.posterior.rate_outcomes
        assert population is not None
        based = self._same_cluster(first, np.full_like(first, population.treatment), outcomes) & population.bounded
        return self._same_cluster(first, second, outcomes) & based

    @made_once
    def marginal_effects(self, first: Ints, second: Ints) -> pd.DataFrame:
        if self.design.terms.comparisons or self.design.adjustment is None:
            return no_rows(*PAIR, *SUMMARIES, "bounded")
        scores = self.posterior.marginal_scores
        labels = self._pairs(first, second, self.posterior.rate_outcomes)
        summary = summarise(scores[:, :, first] - scores[:, :, second])
        return summary_table(labels, summary, np.nan, bounded=self._rates_bounded(first, second))

    @made_once
    def rate_contrasts(self, first: Ints, second: Ints) -> pd.DataFrame:
        if self.design.terms.comparisons:
            return no_rows(*PAIR, "measure", *SUMMARIES, "bounded")
        rates = self.posterior.rates
        prior = self._prior_rates
        outcomes = self.posterior.rate_outcomes
        labels = self._pairs(first, second, outcomes)
        bounded = self._rates_bounded(first, second)

        def table(measure: str, compare: Any) -> pd.DataFrame:
            with np.errstate(all="ignore"):
                summary = summarise(compare(rates[:, :, first], rates[:, :, second]), self.posterior.threads)
                prior_sd = compare(prior[:, first], prior[:, second]).std(axis=0)
            return summary_table({**labels, "measure": [measure] * len(bounded)}, summary, prior_sd, bounded=bounded)

        tables = [table("difference", np.subtract)]
        if self.design.scale.is_positive:
            tables.append(table("ratio", np.divide))
        if self.design.scale.gives_risks:  # the inverse has quantiles, but no mean
            inverse = 1 / tables[0][["upper", "median", "lower"]].set_axis(["lower", "median", "upper"], axis=1)
            tables.append(pd.concat([tables[0][[*labels, "bounded"]].assign(measure="nnt"), inverse], axis=1))
        return pd.concat(tables, ignore_index=True)

    def study_effects(self) -> pd.DataFrame:
        design = self.design
        network = self.design.network
        later = np.setdiff1d(np.arange(len(network.study)), network.first_arm)
        base = network.first_arm[network.study[later]]
        flip = network.treatment[later] == network.reference_index
        later, base = np.where(flip, base, later), np.where(flip, later, base)
        outcomes = self.posterior.effect_outcomes

        balance = design.arms_at_study_means - design.terms.arms

        def summary(some: slice) -> Summary:
            first, second = (self.posterior.arm_scores(arms[some]) for arms in (later, base))
            if design.adjustment:  # as if the arms' patients had the same covariates
                return summarise(first - second + self.posterior.combine(balance[later[some]] - balance[base[some]]))
            return summarise(first - second)

        parts = stretches(len(later), self.posterior.count, _NUMBERS_AT_ONCE)
        labels = {"study": [network.studies[s] for s in network.study[later] for _ in outcomes]}
        first, second = network.treatment[later], network.treatment[base]
        table = summary_table(
            {**labels, **self._pairs(first, second, outcomes)},
            Summary(*np.hstack(on_threads(summary, parts, self.posterior.threads))),
            np.nan,
        )
        bounded = np.repeat(
            rows_bounded(design, design.arms_at_study_means[later] - design.arms_at_study_means[base]), len(outcomes)
        )
        return table.drop(columns="contraction").assign(bounded=bounded)
