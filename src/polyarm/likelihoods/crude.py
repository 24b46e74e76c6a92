"""Each study's own estimates, with no model: what a forest plot shows."""

from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from polyarm.arrays import Bools, Floats
from polyarm.data.geometry import arm_pairs
from polyarm.data.network import Network
from polyarm.errors import DataError

Scale: TypeAlias = Literal["logit", "log", "probit", "cloglog", "log_rate", "md", "smd", "rom"]

_OF_MEASURE: dict[str | None, Scale] = {"rr": "log", "hr": "cloglog", "smd": "smd", "rom": "rom"}


def scales(network: Network) -> tuple[Scale, ...]:
    """The scales that suit the arm data. Contrasts are taken as given, on any scale."""
    if network.is_contrast.all():
        return get_args(Scale)
    if network.likelihood == "normal":
        return ("md", "smd", "rom")
    return ("log_rate",) if network.likelihood == "poisson" else ("logit", "log", "probit", "cloglog")


def usual_scale(network: Network) -> Scale:
    if (scale := _OF_MEASURE.get(network.measure)) in scales(network):
        return scale
    timed = network.likelihood == "binomial" and network.measure is None and not np.isnan(network.time).all()
    return "cloglog" if timed else scales(network)[0]


def outcome_names(network: Network) -> tuple[str, ...]:
    """The cumulative outcomes of category data, `a` and `a+b`; otherwise one outcome with no name."""
    return tuple("+".join(network.categories[:cut]) for cut in range(1, len(network.categories))) or ("",)


def outcome_events(network: Network) -> Floats:
    """(arm, outcome). NaN where a study did not report that cut-off."""
    if not network.categories:
        return network.events[:, None]
    return np.where(np.isnan(network.counts), np.nan, np.nancumsum(network.counts, axis=1))[:, :-1]


def crude_arms(network: Network, scale: Scale | None = None, *, correction: float = 0) -> tuple[Floats, Floats, Bools]:
    """Each arm's estimate, its variance and whether it has a zero cell, all (arm, outcome).

    A zero cell gives an infinite estimate and variance, unless `correction` is given. That is added to the events and
    non-events of every arm of a study with a zero cell in that outcome.
    """
    scale = scale or usual_scale(network)
    if scale not in scales(network):
        raise DataError(f"{network.likelihood} data have no scale '{scale}'. Choose from {', '.join(scales(network))}.")
    with np.errstate(divide="ignore", invalid="ignore"):
        if network.likelihood == "normal":
            estimate, variance = (values[:, None] for values in _of_means(network, scale))
            zero = np.zeros(estimate.shape, dtype=bool)
        else:
            estimate, variance, zero = _of_counts(network, scale, correction)
    given = network.is_contrast[:, None]
    estimate = np.where(given, network.diff[:, None], estimate)
    return estimate, np.where(given, network.variance[:, None], np.where(np.isinf(estimate), np.inf, variance)), zero


def crude_estimates(network: Network, scale: Scale | None = None, *, correction: float = 0) -> pd.DataFrame:
    """`treatment` minus `versus` for every two arms of a study that differ in treatment, and every outcome reported.

    `versus` is the earlier in `Network.treatments`; `arm` and `versus_arm` are rows of the network. Where `zero_cell`
    is true and there is no `correction` (see `crude_arms`), `estimate` may be infinite, or NaN if both arms are at
    the same extreme.
    """
    scale = scale or usual_scale(network)
    level, variance, zero = crude_arms(network, scale, correction=correction)
    earlier, later = arm_pairs(network)
    order = network.treatment[later] - network.treatment[earlier]
    arm, versus = np.where(order > 0, later, earlier)[order != 0], np.where(order > 0, earlier, later)[order != 0]
    pair, outcome = np.nonzero(~np.isnan(level[arm]) & ~np.isnan(level[versus]))
    arm, versus = arm[pair], versus[pair]
    with np.errstate(invalid="ignore"):
        estimate = level[arm, outcome] - level[versus, outcome]
    total = variance[arm, outcome] + variance[versus, outcome]
    if scale == "smd":  # the pooled SD is itself estimated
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


def pooled_sd(network: Network) -> Floats:
    """The within-arm SD of each study, pooled over all its arms. NaN without `n`."""
    sd = np.where(np.isnan(network.sd), network.se * np.sqrt(network.n), network.sd)
    with np.errstate(invalid="ignore"):
        squares = np.bincount(network.study, (network.n - 1) * sd**2) / np.bincount(network.study, network.n - 1)
    return np.asarray(np.sqrt(squares))


def _of_means(network: Network, scale: Scale) -> tuple[Floats, Floats]:
    mean, arm_data = network.mean, ~network.is_contrast
    sd = pooled_sd(network)[network.study]
    variance = sd**2 / network.n if network.from_patients else network.se**2
    if scale == "smd":
        _require(network, arm_data & ~(sd > 0), "A standardised mean difference needs n, and an SD above 0")
        freedom = np.bincount(network.study, network.n - 1)[network.study]
        return (1 - 3 / (4 * freedom - 1)) * mean / sd, 1 / network.n
    if scale == "rom":
        _require(network, arm_data & (mean <= 0), "A ratio of means needs means above 0")
        return np.log(mean), variance / mean**2
    return mean, variance


def _require(network: Network, lacking: Bools, need: str) -> None:
    if lacking.any():
        raise DataError(f"{need}. See {', '.join(network.studies[s] for s in np.unique(network.study[lacking]))}.")


def _of_counts(network: Network, scale: Scale, correction: float) -> tuple[Floats, Floats, Bools]:
    events, n = outcome_events(network), network.n[:, None]
    zero = (events == 0) | ((events == n) & (scale != "log_rate"))
    added = correction * np.logical_or.reduceat(zero, network.first_arm)[network.study]
    events, n = events + added, n + 2 * added
    if scale == "log_rate":
        return np.log(events / network.exposure[:, None]), 1 / events, zero
    risk = events / n
    if scale == "logit":
        estimate, slope = np.log(risk / (1 - risk)), risk * (1 - risk)
    elif scale == "log":
        estimate, slope = np.log(risk), risk
    elif scale == "cloglog":
        hazard = -np.log1p(-risk)
        estimate, slope = np.log(hazard / np.nan_to_num(network.time, nan=1)[:, None]), (1 - risk) * hazard
    else:
        from scipy.special import ndtri

        estimate = ndtri(risk)
        slope = np.exp(-(estimate**2) / 2) / np.sqrt(2 * np.pi)
    return estimate, risk * (1 - risk) / n / slope**2, zero
