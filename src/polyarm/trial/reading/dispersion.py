"""Events that vary between the rows of an arm by more than the likelihood allows.

An arm whose counts do so gets a quasi-likelihood: its log likelihood is divided by its dispersion. Each arm is judged
on its own rows, since the dispersion of counts usually grows with their rate, and so that no arm can move another.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from polyarm.arrays import Floats, Ints
from polyarm.findings import Finding, listed
from polyarm.likelihoods.trials import of_events
from polyarm.trial.data import TrialData
from polyarm.trial.design import check_estimable
from polyarm.trial.maximum import maximise
from polyarm.trial.observations import observe_trial

_COUNTS_LEVEL = 0.1  # of the test; at 0.05, small arms' intervals cover too seldom
_GROUPS_LEVEL = 0.01
_ESTIMATED = 5.0  # a dispersion is raised by this over its degrees of freedom, much as a t interval is widened


@dataclass(frozen=True, eq=False)
class SourceRows:
    """The rows of the source, before those with the same arm and covariates are merged."""

    merged: Ints  # the row of `TrialData` that each became
    events: Floats
    size: Floats


def _scatter(data: TrialData, rows: SourceRows) -> tuple[Floats, Floats]:
    """Each arm's squared residuals over what the likelihood expects, and their degrees of freedom; 0 if it has none.

    The ratio of sums, unlike Pearson's sum of ratios, gives the variance of the arm's total however the variance of a
    count depends on its mean.
    """
    observations = observe_trial(data)
    check_estimable(data, observations)
    top = maximise(observations)
    arm = data.arm[rows.merged]

    def total(values: Floats) -> Floats:
        return np.bincount(arm, values).astype(float)

    rate = data.scale.function.inverse(observations.x @ top.estimate)[rows.merged]
    expected = rate * rows.size
    variance = of_events(data.traits).likelihood.variance(rows.size, rate)
    leverage = variance * ((observations.x @ top.covariance) * observations.x).sum(axis=1)[rows.merged]
    left = variance * np.clip(1 - leverage, 0.0, 1.0)
    known = (total(1 - leverage) > 0.5) & (total(left) > 1e-6)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = total((rows.events - expected) ** 2) / total(left)
        df = np.maximum(total(left) ** 2 / total(left**2) - total(leverage), 1.0)
    return np.where(known, ratio, 0.0), np.where(known, df, 1.0)


def _of_counts(data: TrialData, dispersion: Floats, rows: SourceRows) -> Iterator[Finding]:
    if widened := {name: value for name, value in zip(data.arms, dispersion, strict=True) if value > 1}:
        factors = listed([f"{value:.1f} in {name}" for name, value in widened.items()])
        message = (
            f"The counts vary more than a Poisson model allows, so their variance is multiplied by {factors}, and the "
            "intervals are wider to match. --dispersion none gives the Poisson model."
        )
        yield Finding("fit.dispersion_allowed_for", "note", tuple(widened), message)
    if len(rows.events) == len(data.arms):
        message = (
            "Totals cannot show whether some patients have more than their share of the events. If they do, the "
            "intervals are too narrow: give a row for each patient."
        )
        yield Finding("fit.totals_only", "note", (), message)


def allow_for_dispersion(data: TrialData, rows: SourceRows) -> TrialData:
    """Counts get their arms' dispersions."""
    ratio, df = _scatter(data, rows)
    shown = special.chdtrc(df, ratio * df) < _COUNTS_LEVEL
    dispersion = np.where(shown, ratio * (1 + _ESTIMATED / df), 1.0)
    return replace(data, dispersion=tuple(dispersion), notes=(*data.notes, *_of_counts(data, dispersion, rows)))


def check_dispersion(data: TrialData, rows: SourceRows) -> TrialData:
    """Where the likelihood is kept as it is, a finding says if the rows vary too much for it.

    Groups of binary outcomes may differ because they are strata, which does no harm, or because they are clusters.
    """
    ratio, df = _scatter(data, rows)
    df = np.where(ratio > 0, df, 0.0)
    if not df.any() or special.chdtrc(df.sum(), ratio @ df) >= _GROUPS_LEVEL:
        return data
    pooled = ratio @ df / df.sum()
    consequence = f"the intervals are too narrow, by a factor of about {np.sqrt(pooled):.1f}"
    message = of_events(data.traits).overdispersed.format(ratio=pooled, consequence=consequence)
    return replace(
        data, notes=(*data.notes, Finding("fit.overdispersed", "serious" if pooled > 2 else "caution", (), message))
    )
