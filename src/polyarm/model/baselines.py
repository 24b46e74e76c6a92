"""The prior of each study's baseline, and the quantity that it sits on."""

import math
from dataclasses import dataclass

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.data.network import Network
from polyarm.engine.families import Density
from polyarm.engine.problem import Likelihood, Pool, Pooling
from polyarm.errors import ModelError
from polyarm.model.choices import Choices, centred_normal, on_natural_scale
from polyarm.model.effects.terms import Terms
from polyarm.model.exchangeable import Exchangeable
from polyarm.model.observations import Observations
from polyarm.model.options import Model
from polyarm.model.priors.distributions import HalfStudentT, Normal
from polyarm.model.scale import Scale

_PREDICTORS = {"logit": "log odds", "probit": "probit", "cloglog": "log hazard", "identity": "mean"}
_NATURAL = {"binomial": "risk", "ordered": "risk", "poisson": "rate", "normal": "mean"}

# For each link, the steepness and offset of a logistic curve whose log information has about the same curvature, which
# is what sets the bias. Far down its tail the logistic curve is the exponential, so the log link's is exact.
_LOGISTIC = {"logit": (1.0, 0.0), "log": (1.0, -100.0), "probit": (1.3, 0.0), "cloglog": (1.6, -1.7)}


@dataclass(frozen=True)
class Baselines:
    placement: str  # pooled, mean, first or reference
    priors: tuple[Density, ...]  # for each baseline of a study with arm data
    link: str
    exchangeable: Exchangeable | None = None  # then `priors` are only for studies that lack the reference

    @property
    def on_all_arms(self) -> bool:
        return self.placement in ("pooled", "mean")

    def arm_shares(self, network: Network) -> Floats:
        """Each arm's share in its study's baseline, where that is of all the arms."""
        sizes = network.exposure if network.likelihood == "poisson" else network.n
        if self.placement == "mean":
            sizes = np.ones(len(sizes))
        known = np.isfinite(np.bincount(network.study, sizes))[network.study]
        sizes = np.where(known, sizes, network.se**-2)
        return np.asarray(sizes / np.bincount(network.study, sizes)[network.study])

    def pooling(self, network: Network, observations: Observations, arms: Ints) -> Pooling | None:
        """For studies of one shape, given as (study, arm). A prior with bounds stays on the baseline itself."""
        if self.placement != "pooled" or network.likelihood == "normal" or self.priors[0].bounded:
            return None
        kind = Pool.RISK if arms.shape[1] == 2 and network.likelihood != "multinomial" else Pool.ENTROPY
        if kind == Pool.ENTROPY and self.link == "log":  # the Jacobian that it stands for is 1
            return None
        shares = np.repeat(self.arm_shares(network)[arms][:, :, None], observations.width, axis=2)
        if observations.cut is not None:  # an arm's share is split among the cut-offs that it reported
            reported = observations.cut[arms] >= 0
            shares *= reported / reported.sum(axis=2, keepdims=True)
        steepness, offset = _LOGISTIC[self.link]
        offsets = np.full(shares.shape, offset)
        if observations.likelihood == Likelihood.BINOMIAL_CLOGLOG:
            offsets += steepness * np.log(observations.data[arms, 2:])
        return Pooling(kind, steepness, shares.reshape(len(arms), -1), offsets.reshape(len(arms), -1))


def build_baselines(
    network: Network,
    scale: Scale,
    observations: Observations,
    choices: Choices,
    on_baseline_risk: bool,
    model: Model,
    terms: Terms,
) -> Baselines:
    placement = choices.priors.baseline_on or ("reference" if on_baseline_risk else "pooled")
    if on_baseline_risk and placement != "reference":
        raise ModelError("A regression on baseline risk needs --baseline-prior-on reference, which is its default.")
    if network.is_contrast.all():
        return Baselines(placement, (), scale.link)
    natural = choices.priors.baseline_scale == "natural"
    if natural and (choices.priors.baseline is None or network.likelihood == "multinomial"):
        raise ModelError(
            "--baseline-prior-scale natural needs a --prior-baseline for a risk or rate, such as uniform(0, 1)."
        )
    quantity = _PREDICTORS.get(scale.link) or f"log {_NATURAL[network.likelihood]}"
    where = {
        "pooled": "each study's arms, pooled",
        "mean": "the mean of each study's arms",
        "first": "each study's first arm",
    }
    sits_on = f"{_NATURAL[network.likelihood] if natural else quantity} of " + where.get(
        placement, f"{network.reference} in each study"
    )
    exchangeable = on_baseline_risk and model.baselines == "exchangeable"
    if exchangeable:
        sits_on = f"{sits_on.removesuffix(' in each study')}: the mean over studies"
    centre = float(np.mean(observations.start[~network.is_contrast, 0])) if network.likelihood == "normal" else 0.0
    vague = Normal(centre, 10 * scale.unit)
    prior = choices.prior("baseline", vague, sits_on)
    density = on_natural_scale(prior.density, scale.link) if natural else prior.density
    if observations.likelihood == Likelihood.BINOMIAL_LOG and math.isfinite(density.lower):
        raise ModelError(
            f"Under the log link the baseline prior may not have a lower bound above a risk of 0, as {prior} has."
        )
    if observations.likelihood == Likelihood.MULTINOMIAL:
        if placement in ("pooled", "mean") and not centred_normal(prior):
            raise ModelError(
                f"Only a normal prior with mean 0 treats the categories alike. For {prior}, add "
                "--baseline-prior-on first."
            )
        return Baselines(placement, (density,) * observations.width, scale.link)
    if observations.likelihood == Likelihood.NORMAL_SD:
        spread = choices.positive("residual_sd", HalfStudentT(3, 2.5 * scale.unit), "SD of the patients in each study")
        return Baselines(placement, (density, on_natural_scale(spread, "log")), scale.link)
    if exchangeable:
        sd = choices.positive("baseline_sd", HalfStudentT(3, 2.5 * scale.unit), f"between-study SD of the {quantity}")
        return Baselines(
            placement, (vague.density,), scale.link, Exchangeable.of(network, terms, density, sd, scale.unit)
        )
    return Baselines(placement, (density,), scale.link)
