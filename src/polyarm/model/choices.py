"""Which prior each quantity gets: the user's or the default, checked and recorded for printing."""

import math
from dataclasses import dataclass, replace

import numpy as np

from polyarm.engine.families import Density, Family
from polyarm.engine.links import LINKS
from polyarm.errors import ModelError
from polyarm.model.options import Priors
from polyarm.model.parameters import SampledSd, SdKind
from polyarm.model.priors.distributions import Flat, Prior
from polyarm.model.priors.empirical import EmpiricalPrior


@dataclass(frozen=True)
class PriorUse:
    """`name` is the field of `Priors` that sets it."""

    name: str
    prior: Prior
    sits_on: str
    default: bool


class Choices:
    """Hands out priors, and remembers each."""

    def __init__(self, priors: Priors) -> None:
        self.priors, self.uses = priors, list[PriorUse]()

    def prior(self, name: str, default: Prior, sits_on: str) -> Prior:
        given: Prior | None = getattr(self.priors, name)
        if isinstance(given, EmpiricalPrior) and name != "tau":
            raise ModelError(f"{given.name} priors are for tau, not {Priors.flag(name)}.")
        self.uses.append(PriorUse(name, given or default, sits_on, given is None))
        return given or default

    def positive(self, name: str, default: Prior, sits_on: str) -> Density:
        """For an SD or a gap."""
        prior = self.prior(name, default, sits_on)
        if isinstance(prior, Flat):
            return Density(Family.FLAT, lower=0.0)
        if prior.density.lower < 0:
            raise ModelError(
                f"{Priors.flag(name)} {prior} allows negative values. Use one that does not, such as half_normal(1), "
                "truncated_normal(0.3, 0.1) or uniform(0, 5)."
            )
        return prior.density

    def sampled_sd(self, kind: SdKind, default: Prior, sits_on: str) -> SampledSd:
        density = self.positive(kind, default, sits_on)
        return SampledSd(kind, getattr(self.priors, kind) or default, density)


def centred_normal(prior: Prior) -> bool:
    return prior.density == Density(Family.NORMAL, 0.0, prior.density.scale)


def on_natural_scale(density: Density, link_name: str) -> Density:
    """The prior that a density for a risk, rate or SD implies for its link."""
    link = LINKS[link_name]
    least, most = link.lowest, link.highest
    if density.lower < least or density.lower >= most or most < density.upper < math.inf:
        raise ModelError(
            f"A prior on the natural scale must lie between {least:g} and {most:g} under the {link_name} link."
        )
    with np.errstate(divide="ignore"):
        lower, upper = link.of(np.array([density.lower, min(density.upper, most)]))
    return replace(density, lower=float(lower), upper=float(upper), inverse=link.code)
