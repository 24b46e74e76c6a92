"""A trial's draws, as the quantities that are reported. Arrays are (chain, draw, ...)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.engine.diagnostics.summaries import Summary, mcse, summarise
from polyarm.engine.sampler.converging import JUDGED_DRAWS
from polyarm.errors import ModelError
from polyarm.likelihoods.measures import Scale
from polyarm.trial.design import TrialDesign
from polyarm.trial.options import SuccessRule

_MOST_PATTERNS = 2000  # of covariates, over which risks are averaged one by one
_NUMBERS_AT_ONCE = 2_000_000
_SETTLED = 3.0  # Monte Carlo errors between a probability and what the rule asks of it


def summarise_long(draws: Floats) -> Summary:
    """`summarise`, of (chain, draw, quantity). The estimates use every draw, however many there are."""
    summary, longer = summarise(draws[:, :JUDGED_DRAWS]), draws.shape[1] / JUDGED_DRAWS
    if longer <= 1 or not draws.shape[2]:
        return summary
    with np.errstate(over="ignore", invalid="ignore"):
        ordered = (np.sort(draws[:, :, k], axis=None) for k in range(draws.shape[2]))
        places = np.rint(np.array([0.025, 0.5, 0.975]) * (draws[:, :, 0].size - 1)).astype(int)
        mean, sd, lower, median, upper = np.array([[x.mean(), x.std(ddof=1), *x[places]] for x in ordered]).T
    scaled = summary.mcse / math.sqrt(longer), summary.ess_bulk * longer, summary.ess_tail * longer
    return Summary(mean, sd, lower, median, upper, *scaled, summary.rhat)


@dataclass(frozen=True)
class Decision:
    """`probability` is that of passing the threshold, and `bound` the end of the interval that must pass it."""

    probability: float
    mcse: float
    bound: float
    bound_mcse: float
    success: bool
    settled: bool  # whether further draws are unlikely to change `success`


def _share_error(marks: Floats) -> float:
    return float(mcse(marks[:, :JUDGED_DRAWS]) / math.sqrt(max(marks.shape[1] / JUDGED_DRAWS, 1.0)))


def decide(draws: Floats, rule: SuccessRule) -> Decision:
    """From the draws (chain, draw) of one effect, on the scale of the rule."""
    ordered, passed = np.sort(draws, axis=None), rule.passes(draws)

    def quantile(level: float) -> float:
        return float(ordered[min(max(round(level * (len(ordered) - 1)), 0), len(ordered) - 1)])

    bound, probability = quantile(rule.quantile), float(passed.mean())
    error = _share_error(draws <= bound if rule.better != "lower" else draws >= bound)  # type: ignore[arg-type]
    bound_mcse = (quantile(rule.quantile + 2 * error) - quantile(rule.quantile - 2 * error)) / 4
    settled = abs(probability - (1 - rule.tail)) > _SETTLED * error
    return Decision(probability, _share_error(passed), bound, bound_mcse, bool(rule.passes(bound)), settled)


def check_rule(rule: SuccessRule, scale: Scale) -> None:
    if not scale.is_positive and rule.threshold_on == "ratio":
        raise ModelError("--threshold-on ratio is for risks and rates. For a ratio of means, analyse log(outcome).")
    if scale.gives_risks and rule.threshold_on == "difference" and abs(rule.limit) >= 1:
        raise ModelError(f"A risk difference lies between -1 and 1. For {rule.limit:g}% give {rule.limit / 100:g}.")


@dataclass(frozen=True, eq=False)
class TrialPosterior:
    design: TrialDesign
    coefficients: Floats  # as the engine gives them

    @cached_property
    def parameters(self) -> Floats:
        """Each arm's predictor at the mean covariates, the slopes, and any log residual SDs."""
        if self.design.placement == "arms" and not self.design.strata:
            return self.coefficients
        return self.coefficients @ self.design.to_parameters.T

    @property
    def slopes(self) -> Floats:
        return self.parameters[:, :, len(self.design.data.arms) : self.design.observations.x.shape[1]]

    @property
    def residual_sds(self) -> Floats:
        return np.exp(self.parameters[:, :, self.design.observations.x.shape[1] :])

    def _population(self, arm: int) -> tuple[Floats, Floats]:
        """Every patient's row of the design had they been in this arm, and its share of the patients.

        Beyond `_MOST_PATTERNS`, patients with nearly the same fitted predictor are represented by their mean.
        """
        data = self.design.data
        x, shares = data.matrix(np.full(len(data.arm), arm), data.covariates), data.patients / data.patients.sum()
        fitted = x @ self.parameters.mean(axis=(0, 1))
        distinct, bins = np.unique(fitted, return_inverse=True)
        if len(distinct) > _MOST_PATTERNS:
            bins = bins * _MOST_PATTERNS // len(distinct)
        totals = np.bincount(bins, shares).astype(float)
        return np.column_stack([np.bincount(bins, shares * column) for column in x.T]) / totals[:, None], totals

    @cached_property
    def rates(self) -> Floats:
        """Each arm's risk, rate or mean, standardised to the covariates of all the trial's patients."""
        data = self.design.data
        inverse = data.scale.function.inverse
        if not data.slopes or data.traits.has_sd:  # a mean is linear in the covariates
            return inverse(self.parameters[:, :, : len(data.arms)])
        flat, rates = self.parameters.reshape(-1, self.parameters.shape[2]), []
        for x, shares in map(self._population, range(len(data.arms))):
            stretches = np.array_split(flat, 1 + len(flat) * len(x) // _NUMBERS_AT_ONCE)
            rates.append(np.concatenate([inverse(some @ x.T) @ shares for some in stretches]))
        return np.column_stack(rates).reshape(*self.parameters.shape[:2], -1)

    def effects(self, first: Ints, second: Ints, measure: str = "link") -> Floats:
        """Each of `first` against its partner in `second`: on the link scale, or as a difference or ratio of rates."""
        arms = self.parameters if measure == "link" else self.rates
        compare = np.divide if measure == "ratio" else np.subtract
        with np.errstate(all="ignore"):
            return np.stack([compare(arms[:, :, a], arms[:, :, b]) for a, b in zip(first, second, strict=True)], axis=2)

    def against_reference(self, measure: str = "link") -> Floats:
        others = np.arange(1, len(self.design.data.arms))
        return self.effects(others, np.zeros_like(others), measure)

    def summarise_effects(self, first: Ints, second: Ints, measure: str = "link") -> Summary:
        stretches = min(1 + len(first) * self.coefficients[:, :, 0].size // _NUMBERS_AT_ONCE, len(first))
        some = np.array_split(np.arange(len(first)), stretches)
        return Summary(*np.hstack([summarise_long(self.effects(first[k], second[k], measure)) for k in some]))

    def watched(self) -> Floats:
        """What must converge: the parameters, and each arm against the reference."""
        return np.dstack([self.parameters, self.against_reference()])
