"""A network's arms as the engine's observations, after any zero correction."""

from dataclasses import dataclass, replace

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.network import Network
from polyarm.engine.links import LINKS
from polyarm.engine.problem import Likelihood
from polyarm.errors import DataError, ModelError
from polyarm.findings import listed
from polyarm.likelihoods import continuous
from polyarm.likelihoods.crude import pooled_sd
from polyarm.model.options import ArmSD
from polyarm.model.scale import Scale

NEVER = -1e4  # the predictor of a cut-off that an arm did not report, so that nobody passes it

_BINOMIAL = {
    "logit": Likelihood.BINOMIAL_LOGIT,
    "probit": Likelihood.ORDERED_PROBIT,
    "log": Likelihood.BINOMIAL_LOG,
    "cloglog": Likelihood.BINOMIAL_CLOGLOG,
}


def cells(network: Network) -> Floats:
    """(arm, cell): the counts that can be zero. NaN where there is none."""
    if network.likelihood == "binomial":
        return np.column_stack([network.events, network.n - network.events])
    return network.events[:, None] if network.likelihood == "poisson" else network.counts


def has_zero_cell(network: Network) -> Bools:
    """For each study."""
    return np.bincount(network.study, (cells(network) == 0).any(axis=1)) > 0


def correct_zeros(network: Network, correction: float) -> Network:
    """Add `correction` to every cell of every arm of each study that has a zero cell."""
    added = correction * has_zero_cell(network)[network.study]
    if not added.any():
        return network
    patients = network.n + added * np.isfinite(cells(network)).sum(axis=1) * (network.likelihood != "poisson")
    return replace(network, events=network.events + added, counts=network.counts + added[:, None], n=patients)


@dataclass(frozen=True, eq=False)
class Observations:
    """One row for each arm; those of contrast studies are not used.

    For ordered data, `cut` says which cut-off each predictor is for, or -1 if for none; unreported ones come first.
    """

    likelihood: Likelihood
    data: Floats
    start: Floats
    cut: Ints | None = None

    @property
    def width(self) -> int:
        return int(self.start.shape[1])


def _refuse(network: Network, faulty: Bools, need: str) -> None:
    studies = [network.studies[s] for s in np.unique(network.study[faulty & ~network.is_contrast])]
    if studies:
        raise DataError(f"{need}, unlike {listed(studies)}.")


def _binomial(network: Network, link: str) -> Observations:
    data, start = cells(network), LINKS[link].of((network.events + 0.5) / (network.n + 1))
    if link == "cloglog":
        time = network.time if np.isfinite(network.time).any() else np.ones_like(start)
        _refuse(network, ~(time > 0), "Under the cloglog link every arm needs a follow-up time")
        data, start = np.column_stack([data, time]), start - np.log(time)
    return Observations(_BINOMIAL[link], data, start[:, None])


def _with_residual_sd(network: Network, *, is_shared: bool) -> Observations:
    squares = np.where(network.n > 1, (network.n - 1) * network.sd**2, 0.0)
    variance = (np.bincount(network.study, squares) / np.bincount(network.study, network.n))[network.study]
    _refuse(network, ~(variance > 0), "To estimate a residual SD, a study needs n and an SD above 0")
    weights = network.n if is_shared else continuous.mean_weights(network, pooled_sd(network)[network.study] ** 2)
    start = np.column_stack([network.mean, np.log(variance) / 2])
    return Observations(Likelihood.NORMAL_SD, np.column_stack([network.mean, network.n, squares, weights]), start)


def _normal(network: Network, measure: str, arm_sd: ArmSD) -> Observations:
    if measure == "md" and (arm_sd == "shared" or (network.from_patients and arm_sd == "estimated")):
        return _with_residual_sd(network, is_shared=arm_sd == "shared")
    if arm_sd == "shared":
        raise ModelError("--arm-sd shared is for mean differences.")
    _refuse(network, ~(network.se > 0), "This measure needs a positive standard error in every arm")
    if measure == "smd":
        df = np.bincount(network.study, network.n - 1)[network.study]
        lacking = ~(df >= 2) | ~(pooled_sd(network)[network.study] > 0)
        _refuse(network, lacking, "A standardised mean difference needs each arm's n, and its SD or SE")
        mean, se = continuous.standardised(network, sd_is_known=arm_sd == "known")
        return Observations(Likelihood.NORMAL, np.column_stack([mean, 1 / se]), mean[:, None])
    if measure == "rom":
        _refuse(network, ~(network.mean > 0), "A ratio of means needs positive means")
    likelihood, data = continuous.of_summaries(network, logged=measure == "rom", sd_is_known=arm_sd == "known")
    return Observations(likelihood, data, data[:, :1])


def _ordered(network: Network, link: str) -> Observations:
    reported = np.isfinite(network.counts)
    order = np.argsort(reported, axis=1, kind="stable")
    counts, reported = (
        np.take_along_axis(values, order, axis=1) for values in (np.nan_to_num(network.counts), reported)
    )
    smoothed = np.cumsum(counts + 0.5 * reported, axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        start = LINKS[link].of(smoothed[:, :-1] / smoothed[:, -1:])
    known = reported[:, :-1]
    start = np.where(known, start, NEVER + np.arange(known.shape[1]))
    likelihood = Likelihood.ORDERED_PROBIT if link == "probit" else Likelihood.ORDERED_LOGIT
    return Observations(likelihood, counts, start, np.where(known, order[:, :-1], -1))


def observe(network: Network, scale: Scale, arm_sd: ArmSD) -> Observations:
    if network.likelihood == "binomial":
        return _binomial(network, scale.link)
    if network.likelihood == "poisson":
        start = np.log((network.events + 0.5) / network.exposure)
        return Observations(Likelihood.POISSON, np.column_stack([network.events, network.exposure]), start[:, None])
    if network.likelihood == "normal":
        return _normal(network, scale.measure, arm_sd)
    if network.likelihood == "ordered":
        return _ordered(network, scale.link)
    if network.is_contrast.any():
        raise ModelError("Contrasts cannot be mixed with multinomial counts, which have an effect for each category.")
    logs = np.log(network.counts + 0.5)
    return Observations(Likelihood.MULTINOMIAL, network.counts, logs[:, 1:] - logs[:, :1])


def observe_contrasts(network: Network, arms: Ints) -> tuple[Floats, Floats]:
    """The data and starting predictors of contrast studies, given as (study, arm). Each study is one observation."""
    differences, variance = network.diff[arms[:, 1:]], network.variance[arms]
    covariance = variance[:, :1, None] + variance[:, 1:, None] * np.eye(arms.shape[1] - 1)
    root = np.linalg.inv(np.linalg.cholesky(covariance))
    return np.hstack([differences, root.reshape(len(arms), -1)])[:, None, :], differences[:, None, :]
