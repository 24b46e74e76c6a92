"""The prior of each study's baseline, and the quantity that it sits on."""

import math
from dataclasses import dataclass

import numpy as np

from polyarm.data.network import Network
from polyarm.engine.families import Density
from polyarm.engine.problem import Likelihood
from polyarm.errors import ModelError
from polyarm.model.choices import Choices, centred_normal, on_natural_scale
from polyarm.model.observations import Observations
from polyarm.model.priors import HalfStudentT, Normal
from polyarm.model.scale import Scale

_PREDICTORS = {"logit": "log odds", "probit": "probit", "cloglog": "log hazard", "identity": "mean"}
_NATURAL = {"binomial": "risk", "ordered": "risk", "poisson": "rate", "normal": "mean"}


@dataclass(frozen=True)
class Baselines:
    placement: str  # mean, first or reference
    priors: tuple[Density, ...]  # for each baseline of a study with arm data


def build_baselines(
    network: Network, scale: Scale, observations: Observations, choices: Choices, on_baseline_risk: bool
) -> Baselines:
    placement = choices.priors.baseline_on or ("reference" if on_baseline_risk else "mean")
    if on_baseline_risk and placement != "reference":
        raise ModelError("A regression on baseline risk needs --baseline-prior-on reference, which is its default.")
    if network.is_contrast.all():
        return Baselines(placement, ())
    natural = choices.priors.baseline_scale == "natural"
    if natural and (choices.priors.baseline is None or network.likelihood == "multinomial"):
        raise ModelError(
            "--baseline-prior-scale natural needs a --prior-baseline for a risk or rate, such as uniform(0, 1)."
        )
    quantity = _PREDICTORS.get(scale.link) or f"log {_NATURAL[network.likelihood]}"
    where = {"mean": "the mean of each study's arms", "first": "each study's first arm"}
    sits_on = f"{_NATURAL[network.likelihood] if natural else quantity} of " + where.get(
        placement, f"{network.reference} in each study"
    )
    centre = float(np.mean(observations.start[~network.is_contrast, 0])) if network.likelihood == "normal" else 0.0
    prior = choices.prior("baseline", Normal(centre, 10 * scale.unit), sits_on)
    density = on_natural_scale(prior.density, scale.link) if natural else prior.density
    if observations.likelihood == Likelihood.BINOMIAL_LOG and math.isfinite(density.lower):
        raise ModelError(
            f"Under the log link the baseline prior may not have a lower bound above a risk of 0, as {prior} has."
        )
    if observations.likelihood == Likelihood.MULTINOMIAL:
        if placement == "mean" and not centred_normal(prior):
            raise ModelError(
                f"Only a normal prior with mean 0 treats the categories alike. For {prior}, add "
                "--baseline-prior-on first."
            )
        return Baselines(placement, (density,) * observations.width)
    if observations.likelihood == Likelihood.NORMAL_SD:
        spread = choices.positive("residual_sd", HalfStudentT(3, 2.5 * scale.unit), "SD of the patients in each study")
        return Baselines(placement, (density, on_natural_scale(spread, "log")))
    return Baselines(placement, (density,))
