"""`TrialFit`: one trial's data, options and posterior draws, with every table that follows from them."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from polyarm.arrays import Bools, Ints
from polyarm.errors import InputError
from polyarm.model.options import Sampling
from polyarm.options import Options, as_keywords, share_out
from polyarm.results.estimates import summary_table
from polyarm.results.sampled import Sampled, every_pair
from polyarm.trial.data import TrialData
from polyarm.trial.design import TrialDesign
from polyarm.trial.leak.sweep import Leak, sweep_leak
from polyarm.trial.maximum import likelihood_table
from polyarm.trial.options import TRIAL_GROUPS, SuccessRule, TrialMethod, TrialPriors, TrialReading
from polyarm.trial.posterior import TrialPosterior, check_rule, decide, summarise_long


@dataclass(frozen=True)
class TrialOptions:
    reading: TrialReading
    priors: TrialPriors
    rule: SuccessRule
    method: TrialMethod
    sampling: Sampling

    @classmethod
    def of(cls, **keywords: Any) -> "TrialOptions":
        return cls(*share_out(keywords, *TRIAL_GROUPS.values()))

    @property
    def groups(self) -> tuple[Options, ...]:
        """Without the threads, on which no result depends."""
        return self.reading, self.priors, self.rule, self.method, replace(self.sampling, threads=None)

    def to_dict(self) -> dict[str, Any]:
        """The keywords of `fit_trial` that differ from their defaults, and always the seed."""
        return as_keywords(*self.groups) | {"seed": self.sampling.seed}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedTrial(Sampled):
    """The tables of a trial's fit. `polyarm.TrialFit` adds its findings, printing and saving."""

    options: TrialOptions
    design: TrialDesign

    @property
    def data(self) -> TrialData:
        return self.design.data

    @cached_property
    def posterior(self) -> TrialPosterior:
        return TrialPosterior(self.design, self.values)

    @property
    def leaves_unbounded(self) -> bool:
        return self.design.leaves_unbounded

    def _pairs(self, treatment: str | None = None, versus: str | None = None) -> tuple[Ints, Ints]:
        second = 0 if versus is None else self.data.index(versus, "versus")
        others = np.delete(np.arange(len(self.data.arms)), second)
        first = others if treatment is None else np.array([self.data.index(treatment, "treatment")])
        if second in first:
            raise InputError(f"A contrast needs two different arms, not {self.data.arms[second]} twice.")
        return first, np.full_like(first, second)

    @property
    def _every_pair(self) -> tuple[Ints, Ints]:
        return every_pair(len(self.data.arms))

    def _labels(self, first: Ints, second: Ints) -> dict[str, list[Any]]:
        return {"treatment": [self.data.arms[k] for k in first], "versus": [self.data.arms[k] for k in second]}

    def _bounded(self, first: Ints, second: Ints, measure: str) -> Bools:
        """A difference of risks or rates is bounded even at no events; their ratio is not."""
        if measure == "link":
            return self.design.bounds(self.design.contrasts(first, second))
        events = self.data.observed > 0
        return np.asarray((events[first] & events[second]) | (measure == "difference"))

    def _effects(self, first: Ints, second: Ints) -> pd.DataFrame:
        labels = {**self._labels(first, second), "outcome": [None] * len(first)}
        prior_sd = self.design.prior_sds(self.design.contrasts(first, second))
        estimates = self.posterior.summarise_effects(first, second)
        return summary_table(labels, estimates, prior_sd, bounded=self._bounded(first, second, "link"))

    @cached_property
    def _contrasts(self) -> pd.DataFrame:
        return self._effects(*self._every_pair)

    def contrasts(self) -> pd.DataFrame:
        """Every pair once, the later arm minus the earlier. With interactions, at the mean covariates."""
        return self._contrasts.copy()

    def relative_effects(self, versus: str | None = None) -> pd.DataFrame:
        """Each arm against the reference, or `versus`."""
        if versus is None:
            return self._contrasts.iloc[: len(self.data.arms) - 1].copy()
        return self._effects(*self._pairs(None, versus))

    def contrast(self, treatment: str, versus: str) -> pd.DataFrame:
        """The first minus the second."""
        return self._effects(*self._pairs(treatment, versus))

    def absolute(self) -> pd.DataFrame:
        """Each arm's `patients` and `observed` events or mean, and its standardised risk, rate or mean."""
        data = self.data
        labels = {"treatment": data.arms, "outcome": [None] * len(data.arms)}
        seen = {"patients": data.total(data.patients).astype(int), "observed": data.observed}
        if header := data.traits.headers.get("size"):
            seen[header] = data.total(data.size)
        return summary_table(labels, summarise_long(self.posterior.rates), np.nan, **seen).drop(columns="contraction")

    def absolute_effects(self) -> pd.DataFrame:
        """For every pair, by `measure`: the difference of the standardised risks, rates or means, and their ratio."""
        pairs = self._every_pair
        tables = [
            summary_table(
                {**self._labels(*pairs), "measure": [measure] * len(pairs[0])},
                self.posterior.summarise_effects(*pairs, measure),
                np.nan,
                bounded=self._bounded(*pairs, measure),
            )
            for measure in (["difference", "ratio"] if self.data.scale.is_positive else ["difference"])
        ]
        return pd.concat(tables, ignore_index=True).drop(columns="contraction")

    def coefficients(self) -> pd.DataFrame:
        """The slopes, for one unit of each covariate, and each `residual_sd` of a continuous outcome."""
        names = [*self.data.slope_names, *self.data.sd_names]
        draws = np.dstack([self.posterior.slopes, self.posterior.residual_sds])
        rows = np.eye(len(self.design.priors))[len(self.data.arms) :]
        prior_sd, bounded = self.design.prior_sds(rows), self.design.bounds(rows)
        return summary_table({"parameter": names}, summarise_long(draws), prior_sd, bounded=bounded)

    def _decisions(self, first: Ints, second: Ints, rule: SuccessRule) -> pd.DataFrame:
        check_rule(rule, self.data.scale)
        draws = self.posterior.effects(first, second, rule.threshold_on)
        labels = pd.DataFrame({**self._labels(first, second), "threshold": rule.limit})
        decisions = pd.DataFrame([asdict(decide(draws[:, :, k], rule)) for k in range(len(first))])
        return labels.join(decisions).assign(bounded=self._bounded(first, second, rule.threshold_on))

    def probability_above(
        self, threshold: float, treatment: str | None = None, versus: str | None = None, *, threshold_on: Any = "link"
    ) -> pd.DataFrame:
        """That `treatment` (default: each) against `versus` (the reference) exceeds `threshold`."""
        table = self._decisions(*self._pairs(treatment, versus), SuccessRule("higher", threshold, threshold_on))
        return table.drop(columns=["bound", "bound_mcse", "success", "settled"])

    def success(self, treatment: str | None = None, versus: str | None = None, **rule: Any) -> pd.DataFrame:
        """The success rule, for `treatment` (default: each) against `versus` (the reference).

        Keywords replace the fit's `better`, `threshold`, `threshold_on` and `level`. `probability` is that of the
        better side of the threshold, `bound` is the end of the interval that must pass it, and `settled` is false if
        Monte Carlo error could change `success`.
        """
        (chosen,) = share_out(self.options.rule.changed() | rule, SuccessRule)
        chosen.require_better()
        return self._decisions(*self._pairs(treatment, versus), chosen)

    @cached_property
    def _maximum_likelihood(self) -> pd.DataFrame:
        return likelihood_table(self.design, *self._every_pair)

    def maximum_likelihood(self) -> pd.DataFrame:
        """For every pair: the `estimate`, its `se`, the 95% profile-likelihood interval and the Wald `p_value`.

        A continuous outcome gets Welch's t interval and test, or Student's if the arms share their SD.
        Under separation `bounded` is false, the estimate is
        infinite or missing, and there is no p-value; a finite end of the interval still holds.
        """
        return self._maximum_likelihood.copy()

    def leak(
        self,
        treatment: str | None = None,
        versus: str | None = None,
        other: str | None = None,
        *,
        values: Sequence[float] | None = None,
        executor: Executor | None = None,
    ) -> Leak:
        """Sweep the outcome of `other` over its range, or over `values`, and follow `treatment` against `versus`.

        Arms that are not named are taken in order: `versus` first, so the reference, then `treatment`, then `other`.
        """
        if len(self.data.arms) < 3:
            raise InputError("A leak needs a third arm, and this trial has two.")
        named = [None if arm is None else self.data.index(arm, "--leak") for arm in (versus, treatment, other)]
        spare = (arm for arm in range(len(self.data.arms)) if arm not in named)
        second, first, swept = (next(spare) if arm is None else arm for arm in named)
        if len({first, second, swept}) < 3:
            raise InputError("A leak needs three different arms: two to compare, and one whose outcome is swept.")
        return sweep_leak(self.design, self.options.priors, self.options.rule, (first, second, swept), values, executor)
