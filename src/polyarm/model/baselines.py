"""The prior of each study's baseline, and the quantity that it sits on."""

import math
from dataclasses import dataclass

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.data.network import Network
from polyarm.engine.families import Density
from polyarm.engine.problem import Pooling
from polyarm.errors import ModelError
from polyarm.likelihoods.base import Observations
from polyarm.likelihoods.measures import Scale
from polyarm.likelihoods.registry import likelihood_of
from polyarm.model.choices import Choices, centred_normal, on_natural_scale
from polyarm.model.effects.terms import Terms
from polyarm.model.exchangeable import Exchangeable
from polyarm.model.options import Model
from polyarm.model.priors.distributions import HalfStudentT, Normal


@dataclass(frozen=True)
class Baselines:
    placement: str  # pooled, mean, first or reference
    priors: tuple[Density, ...]  # for each baseline of a study with arm data
    scale: Scale
    exchangeable: Exchangeable | None = None  # then `priors` are only for studies that lack the reference

    @property
    def on_all_arms(self) -> bool:
        return self.placement in ("pooled", "mean")

    def arm_shares(self, network: Network) -> Floats:
        """Each arm's share in its study's baseline, where that is of all the arms."""
        sizes = likelihood_of(network).sizes(network)
        if self.placement == "mean":
            sizes = np.ones(len(sizes))
        known = np.isfinite(np.bincount(network.study, sizes))[network.study]
        sizes = np.where(known, sizes, network.se**-2)
        return np.asarray(sizes / np.bincount(network.study, sizes)[network.study])

    @property
    def is_pooled(self) -> bool:
        """A prior with bounds stays on the baseline itself."""
        return self.placement == "pooled" and not self.priors[0].bounded

    def pooled_shares(self, network: Network) -> Floats:
        return self.arm_shares(network) if self.is_pooled else np.zeros(len(network.study))

    def pooling(self, network: Network, observations: Observations, arms: Ints) -> Pooling | None:
        """For studies of one shape, given as (study, arm)."""
        if not self.is_pooled:
            return None
        return likelihood_of(network).pooling(observations, self.scale, arms, self.arm_shares(network)[arms])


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
        return Baselines(placement, (), scale)
    likelihood = likelihood_of(network)
    natural = choices.priors.baseline_scale == "natural"
    if natural and (choices.priors.baseline is None or likelihood.effect_per_category):
        raise ModelError(
            "--baseline-prior-scale natural needs a --prior-baseline for a risk or rate, such as uniform(0, 1)."
        )
    where = {
        "pooled": "each study's arms, pooled",
        "mean": "the mean of each study's arms",
        "first": "each study's first arm",
        "reference": f"{network.reference} in each study",
    }
    sits_on = f"{scale.natural if natural else scale.predictor} of {where[placement]}"
    exchangeable = on_baseline_risk and model.baselines == "exchangeable"
    if exchangeable:
        sits_on = f"{sits_on.removesuffix(' in each study')}: the mean over studies"
    centre = likelihood.baseline_centre(observations.start[~network.is_contrast, 0])
    vague = Normal(centre, 10 * scale.unit)
    prior = choices.prior("baseline", vague, sits_on)
    density = on_natural_scale(prior.density, scale.link) if natural else prior.density
    if scale.can_pass_one and math.isfinite(density.lower):
        raise ModelError(
            f"Under the log link the baseline prior may not have a lower bound above a risk of 0, as {prior} has."
        )
    if likelihood.effect_per_category:
        if placement in ("pooled", "mean") and not centred_normal(prior):
            raise ModelError(
                f"Only a normal prior with mean 0 treats the categories alike. For {prior}, add "
                "--baseline-prior-on first."
            )
        return Baselines(placement, (density,) * observations.width, scale)
    if observations.has_residual_sd:
        spread = choices.positive("residual_sd", HalfStudentT(3, 2.5 * scale.unit), "SD of the patients in each study")
        return Baselines(placement, (density, on_natural_scale(spread, "log")), scale)
    if exchangeable:
        sd = choices.sampled_sd(
            "baseline_sd", HalfStudentT(3, 2.5 * scale.unit), f"between-study SD of the {scale.predictor}"
        )
        return Baselines(placement, (vague.density,), scale, Exchangeable.of(network, terms, density, sd, scale.unit))
    return Baselines(placement, (density,), scale)
