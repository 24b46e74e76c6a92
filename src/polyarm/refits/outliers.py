"""How surprising a study's result is to the other studies: a cross-validated predictive p."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtr

from polyarm.arrays import Floats, Ints
from polyarm.data.geometry import arm_pairs
from polyarm.likelihoods.base import Crude
from polyarm.refits.reweighting import variance_mixture
from polyarm.results.arm_estimates import CRUDE_CORRECTION, arm_estimates
from polyarm.results.fitted import Fitted
from polyarm.results.posterior import Posterior


def _below(gap: Floats, within: Floats, between: Floats, df: float) -> Floats:
    """The chance of a lower `gap`. The variance `within` has `df`, and the sum has those of Satterthwaite."""
    total = within + between
    if math.isinf(df):
        return np.asarray(ndtr(gap / np.sqrt(total)))
    return np.asarray(stdtr(df * (total / within) ** 2, gap / np.sqrt(total)))


@dataclass(frozen=True, eq=False)
class Observed:
    """One study's pairs of arms as (pair, 2), with their crude differences and variances as (pair, outcome)."""

    arms: Ints
    estimate: Floats
    variance: Floats
    df: Floats  # for each pair, the fewer of its arms'

    def p_value(self, others: Posterior, weights: Floats | None = None) -> float:
        """Two-sided, for the most surprising pair and outcome, allowing for their number.

        `others` lacks the study, or does so under these `weights` of its draws.
        """
        design, tails = others.design, []
        if design.regression and design.regression.on_baseline_risk:  # its effect depends on its own baseline
            return math.nan
        multiples, log_weights = variance_mixture(design.problem.student_df)
        for (first, second), estimate, variance, df in zip(
            self.arms, self.estimate, self.variance, self.df, strict=True
        ):
            mean = others.combine((design.terms.arms[first] - design.terms.arms[second])[None])[:, :, 0, :, None]
            tau = np.nan_to_num(others.pair_tau(*design.network.treatment[[first, second]].tolist()))[:, :, None, None]
            below = _below(estimate[:, None] - mean, variance[:, None], multiples * tau**2, df)
            share = np.average(below.reshape(-1, *below.shape[2:]), 0, weights) @ np.exp(log_weights)
            tails += [2 * min(value, 1 - value) for value in share[np.isfinite(share)].tolist()]
        return min(max(min(tails), 0.0) * len(tails), 1.0) if tails else math.nan


def observed(fit: Fitted) -> list[Observed]:
    """For each study, on the scale of the model's coefficients."""
    network = fit.network
    estimates = arm_estimates(network, fit.posterior)
    crude = Crude(estimates.level, estimates.variance)
    if fit.design.adjustment:  # at the arms' own covariates, so that the other studies' slopes must predict them
        moves = (fit.design.arms_in_population(fit.model) - fit.design.terms.arms) @ fit.posterior.terms.mean(axis=0)
        crude = Crude(estimates.level - moves[:, None], estimates.variance)
    level, variance = fit.design.likelihood.crude_effects(network, crude, CRUDE_CORRECTION)
    pairs = np.column_stack(arm_pairs(network))
    return [
        Observed(own, level[own[:, 0]] - level[own[:, 1]], variance[own].sum(axis=1), estimates.df[own, 0].min(axis=1))
        for own in np.split(pairs, np.cumsum(np.bincount(network.study[pairs[:, 0]]))[:-1])
    ]
