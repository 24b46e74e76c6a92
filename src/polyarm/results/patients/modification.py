"""Conditional effects along one covariate, and where each study's own estimate lies beside them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from polyarm.arrays import Floats, Ints
from polyarm.data.outcomes import outcome_names
from polyarm.results.arm_estimates import arm_estimates
from polyarm.results.fitted import Fitted
from polyarm.results.patients.covariates import adjustment_of, typical_patient
from polyarm.results.support import rows_bounded

_CENTRAL = (0.025, 0.975)


def effects_along(fit: Fitted, name: str, values: Sequence[float | str], treatments: Ints) -> Floats:
    """(value, quantile, treatment): against the reference, for the typical patient but for this covariate.

    The quantiles are the median and the 95% bounds, and NaN where the data do not bound the effect.
    """
    adjustment = adjustment_of(fit)
    terms = fit.design.terms
    typical = typical_patient(fit)
    found = []
    for value in values:
        levels = terms.levels + np.tensordot(adjustment.distance(typical | {name: value}), terms.slopes, 1)
        rows = levels[treatments] - levels[fit.network.reference_index]
        quantiles = np.quantile(fit.posterior.combine(rows)[..., 0], [0.5, *_CENTRAL], axis=(0, 1))
        found.append(np.where(rows_bounded(fit.design, rows), quantiles, np.nan))
    return np.array(found)


def arm_values(fit: Fitted, name: str) -> "pd.Series[float] | pd.Series[str]":
    """For each arm: the mean of its study's patients or, if the covariate is the arm's and not theirs, its value."""
    adjustment = adjustment_of(fit)
    everyone = adjustment.everyone
    study = adjustment.network.study
    if name not in adjustment.patterns.families:
        return everyone.frame[name].iloc[np.searchsorted(adjustment.arm, np.arange(len(study)))]
    each = study[adjustment.arm]
    totals = np.bincount(each, everyone.weights * everyone.frame[name].to_numpy(float))
    return pd.Series((totals / np.bincount(each, everyone.weights))[study])


def usual_range(fit: Fitted, name: str) -> tuple[float, float]:
    """That of 95% of the patients, widened to every study's mean. The extremes would be single patients' values."""
    observed = adjustment_of(fit).everyone.frame[name]
    means = arm_values(fit, name)
    if observed.nunique() == 2:
        return float(observed.min()), float(observed.max())
    low, high = np.quantile(observed, _CENTRAL)
    return min(float(low), float(means.min())), max(float(high), float(means.max()))


def departures(fit: Fitted, arms: Ints, versus: Ints, outcome: str | None) -> tuple[Floats, Floats]:
    """How far each pair of arms' own adjusted estimate lies from the network's for them, and its standard error."""
    design = fit.design
    own = arm_estimates(fit.network, fit.posterior)
    k = outcome_names(fit.network).index(outcome) if outcome else -1
    terms = fit.posterior.means.coefficients[: len(design.terms.names)]
    if fit.model.split:
        terms = terms * (design.terms.split_difference == 0)
    gaps = own.level[:, k] - design.arms_in_population(fit.model) @ terms
    return gaps[arms] - gaps[versus], np.sqrt(own.variance[arms, k] + own.variance[versus, k])
