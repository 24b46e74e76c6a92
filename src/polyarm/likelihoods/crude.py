"""Each study's own estimates, with no model: what a forest plot shows."""

import numpy as np
import pandas as pd

from polyarm.arrays import Bools, Floats
from polyarm.data.geometry import arm_pairs
from polyarm.data.network import Network
from polyarm.data.outcomes import extreme_outcomes, outcome_names
from polyarm.errors import DataError
from polyarm.likelihoods.measures import Scale
from polyarm.likelihoods.registry import REGISTRY, likelihood_of


def _chosen(network: Network, scale: Scale | str | None) -> Scale:
    """By name, one that suits the arm data. Contrasts are taken as given, on any scale."""
    if isinstance(scale, Scale):
        return scale
    likelihood = likelihood_of(network)
    scales = dict(likelihood.crude_scales)
    if not scale:
        usual = likelihood.usual_scale(timed=network.is_timed)
        return next((own for own in scales.values() if own.measure == network.measure), usual)
    if network.is_contrast.all():
        scales = {name: own for other in REGISTRY.values() for name, own in other.crude_scales.items()}
    if scale not in scales:
        raise DataError(f"{network.likelihood} data have no scale '{scale}'. Choose from {', '.join(scales)}.")
    return scales[scale]


def crude_arms(
    network: Network, scale: Scale | str | None = None, *, correction: float = 0
) -> tuple[Floats, Floats, Bools]:
    """Each arm's estimate, its variance and whether it has a zero cell, all (arm, outcome).

    A zero cell gives an infinite estimate and variance, unless `correction` is given. That is added to the events and
    non-events of every arm of a study with a zero cell in that outcome.
    """
    zero = extreme_outcomes(network)
    added = correction * np.logical_or.reduceat(zero, network.first_arm)[network.study]
    with np.errstate(divide="ignore", invalid="ignore"):
        estimate, variance = likelihood_of(network).crude(network, _chosen(network, scale), added)
    given = network.is_contrast[:, None]
    estimate = np.where(given, network.diff[:, None], estimate)
    return estimate, np.where(given, network.variance[:, None], np.where(np.isinf(estimate), np.inf, variance)), zero


def crude_estimates(network: Network, scale: Scale | str | None = None, *, correction: float = 0) -> pd.DataFrame:
    """`treatment` minus `versus` for every two arms of a study that differ in treatment, and every outcome reported.

    `versus` is the earlier in `Network.treatments`; `arm` and `versus_arm` are rows of the network. Where `zero_cell`
    is true and there is no `correction`, `estimate` may be infinite, or NaN if both arms are at the same extreme.

    Parameters
    ----------
    network
        From `polyarm.read`.
    scale
        logit, log, probit or cloglog for risks, log_rate for counts over time, and md, smd or rom for means. The
        default is that of the network's measure. Contrasts are taken as given.
    correction
        Added to the events and non-events of every arm of a study with a zero cell in that outcome; often 0.5.
    """
    scale = _chosen(network, scale)
    level, variance, zero = crude_arms(network, scale, correction=correction)
    earlier, later = arm_pairs(network)
    order = network.treatment[later] - network.treatment[earlier]
    arm, versus = np.where(order > 0, later, earlier)[order != 0], np.where(order > 0, earlier, later)[order != 0]
    pair, outcome = np.nonzero(~np.isnan(level[arm]) & ~np.isnan(level[versus]))
    arm, versus = arm[pair], versus[pair]
    with np.errstate(invalid="ignore"):
        estimate = level[arm, outcome] - level[versus, outcome]
    total = variance[arm, outcome] + variance[versus, outcome]
    if scale.is_standardised:  # the pooled SD is itself estimated
        patients = np.bincount(network.study, network.n)[network.study[arm]]
        total += np.where(network.is_contrast[arm], 0, estimate**2 / (2 * patients))
    treatments = np.array(network.treatments, dtype=object)[network.treatment]
    return pd.DataFrame(
        {
            "study": np.array(network.studies, dtype=object)[network.study[arm]],
            "treatment": treatments[arm],
            "versus": treatments[versus],
            "outcome": np.array(outcome_names(network), dtype=object)[outcome],
            "estimate": estimate,
            "se": np.sqrt(total),
            "zero_cell": zero[arm, outcome] | zero[versus, outcome],
            "arm": arm,
            "versus_arm": versus,
        }
    )
