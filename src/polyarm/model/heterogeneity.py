"""How studies' effects vary: the taus, their priors, and which studies each applies to."""

from dataclasses import dataclass, replace

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.data.network import Network
from polyarm.engine.families import Density
from polyarm.engine.problem import Floor
from polyarm.errors import ModelError
from polyarm.likelihoods.measures import Scale
from polyarm.likelihoods.registry import likelihood_of
from polyarm.model.choices import Choices
from polyarm.model.class_taus import class_deviations, class_floors, class_taus, helmert
from polyarm.model.options import Model
from polyarm.model.priors.distributions import LKJ, HalfNormal
from polyarm.model.priors.empirical import EmpiricalPrior, Lilienthal

MOST_CORRELATED = 20


@dataclass(frozen=True, eq=False)
class Heterogeneity:
    """No taus at all under common effects."""

    names: tuple[str, ...]
    priors: tuple[Density, ...]
    tau_of_pair: Ints  # (treatment, treatment): the tau of that comparison, or -1 if it has none to itself
    lkj: float | None = None
    active: tuple[int, ...] = ()  # under LKJ, the treatment of each tau
    classes: Ints | None = None  # each treatment's, if there is a tau for each pair of them
    floors: tuple[Floor, ...] = ()

    @property
    def is_shared(self) -> bool:
        """Whether the model is that of one tau for all comparisons."""
        return bool(self.names) and self.lkj is None and self.classes is None

    def deviations(self, treatment: Ints) -> tuple[Floats, Floats]:
        """Z (study, arm, deviation) and the engine's `tau_shares`, for studies given as their arms' treatments."""
        count, arms = treatment.shape
        if self.lkj is not None:
            return np.asarray(treatment[:, :, None] == np.array(self.active), float), np.zeros((count, 1, 0))
        if not self.names:
            return np.zeros((count, arms, 0)), np.zeros((count, 1, 0))
        if self.classes is None:
            return np.broadcast_to(helmert(arms), (count, arms, arms - 1)), np.ones((count, 1, 1))
        return class_deviations(
            self.classes[treatment], self.tau_of_pair[treatment[:, :, None], treatment[:, None, :]], len(self.names)
        )


def _tau_prior(scale: Scale, choices: Choices, sits_on: str) -> Density:
    prior = choices.priors.tau
    has_lilienthal = scale.measure in Lilienthal.scales
    if isinstance(prior, Lilienthal):
        if not has_lilienthal:
            raise ModelError(
                "The lilienthal priors were made for hazard, risk and odds ratios and standardised mean differences, "
                f"and this model's effect is a {scale.link_label}. Give a prior in its units, such as half_normal(SD)."
            )
        choices.priors = replace(choices.priors, tau=prior.for_measure(scale.measure))
        sits_on += ", after Lilienthal et al. 2024"
    if isinstance(prior, EmpiricalPrior) and prior.measure != scale.measure:
        instead = " --prior-tau lilienthal has one for it." if has_lilienthal else ""
        made_for = Scale.of(prior.measure).link_label
        raise ModelError(
            f"The {prior.name} priors were made for {made_for}s (--measure {prior.measure}), "
            f"and this model's effect is a {scale.link_label}.{instead}"
        )
    return choices.positive("tau", HalfNormal(scale.unit), sits_on)


def build_heterogeneity(network: Network, model: Model, scale: Scale, choices: Choices) -> Heterogeneity:
    none = np.full((len(network.treatments),) * 2, -1)
    if model.effects == "common":
        return Heterogeneity((), (), none)
    if model.heterogeneity == "shared":
        prior = _tau_prior(scale, choices, "between-study SD (correlation 0.5 within a study)")
        return Heterogeneity(("tau",), (prior,), none + 1)
    if model.heterogeneity == "by_class":
        names, classes, tau_of_pair = class_taus(network)
        prior = _tau_prior(scale, choices, "between-study SD of each class of comparison")
        floors = class_floors(network, classes, tau_of_pair)
        return Heterogeneity(tuple(names), (prior,) * len(names), tau_of_pair, classes=classes, floors=floors)

    active = tuple(t for t in range(len(network.treatments)) if t != network.reference_index)
    if likelihood_of(network).effect_per_category or model.student_df or len(active) > MOST_CORRELATED:
        raise ModelError(
            f"The LKJ model takes normal effects, one outcome and at most {MOST_CORRELATED} active treatments. "
            "Use --heterogeneity shared."
        )
    prior = _tau_prior(scale, choices, f"between-study SD of each treatment against {network.reference}")
    correlation = choices.prior("correlation", LKJ(1), "correlations of a study's deviations")
    if not isinstance(correlation, LKJ):
        raise ModelError(f"--prior-correlation takes lkj(eta), not {correlation}.")
    names = [f"tau[{network.treatments[t]}]" for t in active]
    return Heterogeneity(tuple(names), (prior,) * len(active), none, correlation.eta, active)
