"""Where each prior sits, and the posterior that follows.

A trial's *parameters* are the same under every placement: each arm's predictor at the mean covariates, the slopes, and
for a continuous outcome the log of each residual SD. The engine's coefficients are the quantities that carry the
independent priors, `carriers @ parameters`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.engine.families import Density, Family
from polyarm.engine.kernels import priors as engine_priors
from polyarm.engine.problem import Coefficients, Problem
from polyarm.engine.recession import Recession, improper_directions, is_improper, unbounded_directions
from polyarm.errors import DataError, ModelError
from polyarm.findings import listed
from polyarm.likelihoods.measures import Scale
from polyarm.likelihoods.trials import of_events
from polyarm.model.choices import PriorUse, on_natural_scale
from polyarm.model.priors.distributions import Flat, HalfStudentT, Normal, Prior, StudentT
from polyarm.model.priors.empirical import EmpiricalPrior
from polyarm.trial.data import TrialData
from polyarm.trial.least_squares import fits_exactly
from polyarm.trial.observations import TrialObservations, observe_trial
from polyarm.trial.options import TrialPriors
from polyarm.trial.strata import Strata, find_strata, strata_sd

Link: TypeAlias = Literal["prior", "design", "none"]


def _intercept_default(data: TrialData, arms: Ints, placement: str) -> Prior:
    """From the data of the arms that it describes, and no others."""
    patients = data.total(data.patients)[arms]
    if not data.traits.has_sd:
        return StudentT(3, of_events(data.traits).prior_centre(patients.sum(), data.total(data.size)[arms].sum()), 2.5)
    if placement == "arms":
        return Flat()
    mean = np.average(data.observed[arms], weights=patients)
    squares = data.arm_squares[arms].sum() + patients @ (data.observed[arms] - mean) ** 2
    return StudentT(3, mean, 2.5 * (math.sqrt(squares / max(patients.sum() - 1, 1)) or data.unit))


def _defaults(data: TrialData, placement: str) -> Iterator[tuple[str, Prior, str]]:
    """For each coefficient: the option that sets its prior, the default, and what it sits on."""
    every = np.arange(len(data.arms))
    at = ", at the mean covariates" if data.slopes else ""
    if placement == "centred":
        sits_on = f"{data.scale.predictor}, averaged over the patients of all arms"
        yield "intercept", _intercept_default(data, every, placement), sits_on
    for arm, name in enumerate(data.arms):
        if placement == "arms" or (placement == "intercept" and not arm):
            yield (
                "intercept",
                _intercept_default(data, every[[arm]], placement),
                f"{data.scale.predictor} of {name}{at}",
            )
        elif arm:
            yield "effects", Flat(), f"{data.scale.link_label} of {name} against {data.reference}"
    sds = np.sqrt(data.patients @ data.covariates**2 / data.patients.sum())
    for (column, own), name in zip(data.slopes, data.slope_names, strict=True):
        unit = data.arm_sds[own] if own is not None and data.traits.has_sd else data.unit
        default = StudentT(3, 0, 2.5 * unit / sds[column]) if placement == "arms" else Flat()
        yield "coefficients", default, f"slope on {name}"
    if len(data.sd_names) == 1:
        yield "residual_sd", HalfStudentT(3, 2.5 * data.unit), "SD of the patients, shared by the arms"
    elif data.sd_names:
        for name, sd in zip(data.arms, data.arm_sds, strict=True):
            yield "residual_sd", HalfStudentT(3, 2.5 * sd), f"SD of the patients of {name}"


def _choose_priors(data: TrialData, priors: TrialPriors) -> list[PriorUse]:
    uses = [
        PriorUse(name, getattr(priors, name) or default, sits_on, getattr(priors, name) is None)
        for name, default, sits_on in _defaults(data, priors.on)
    ]
    for name, prior in priors.changed().items():
        if name != "on" and name not in {use.name for use in uses}:
            raise ModelError(f"This model has nothing for {priors.flag(name)} to sit on.")
        if isinstance(prior, EmpiricalPrior):
            raise ModelError(f"{prior.name} priors are for the tau of a network, not {priors.flag(name)}.")
    return uses


def _density(use: PriorUse) -> Density:
    if use.name != "residual_sd":
        return use.prior.density
    density = Density(Family.FLAT, lower=0.0) if isinstance(use.prior, Flat) else use.prior.density
    if density.lower < 0:
        raise ModelError(f"--prior-residual-sd {use.prior} allows negative values. Use one such as half_normal(10).")
    return on_natural_scale(density, "log")


def prior_density(density: Density, values: Floats) -> Floats:
    """The log density of an array of any shape; minus infinity outside the prior's bounds."""
    logs = engine_priors.evaluate(density, values.ravel()).reshape(values.shape)
    return np.where((values > density.lower) & (values < density.upper), logs, -np.inf) if density.bounded else logs


@dataclass(frozen=True, eq=False)
class TrialDesign:
    data: TrialData
    placement: str
    observations: TrialObservations
    priors: tuple[PriorUse, ...]  # one for each coefficient
    strata: tuple[Strata, ...] = ()  # covariates whose levels are exchangeable, with priors on contrasts of them

    @cached_property
    def densities(self) -> list[Density]:
        return [_density(use) for use in self.priors]

    @cached_property
    def carriers(self) -> Floats:
        """(coefficient, parameter)"""
        arms, carriers = len(self.data.arms), np.eye(len(self.priors))
        if self.placement != "arms":
            carriers[1:arms, 0] = -1.0
        if self.placement == "centred":
            carriers[0, :arms] = self.data.total(self.data.patients) / self.data.patients.sum()
        for strata in self.strata:
            carriers[np.ix_(strata.places, strata.places)] = strata.contrasts
        return carriers

    @cached_property
    def to_parameters(self) -> Floats:
        """(parameter, coefficient)"""
        return np.linalg.inv(self.carriers).astype(float)

    @cached_property
    def problem(self) -> Problem:
        coefficients = tuple(Coefficients(1, density) for density in self.densities)
        return Problem((self.observations.as_studies(self.to_parameters),), coefficients)

    @cached_property
    def recession(self) -> Recession:
        return unbounded_directions(self.problem)

    @property
    def leaves_unbounded(self) -> bool:
        return bool(self.recession.directions.size)

    def contrasts(self, first: Ints, second: Ints) -> Floats:
        """(pair, parameter): each of `first` minus its partner in `second`."""
        identity = np.eye(len(self.priors))
        return identity[first] - identity[second]

    @property
    def scale(self) -> Scale:
        return self.data.scale

    def bounds(self, rows: Floats) -> Bools:
        """Whether the data bound each combination of the parameters."""
        return self.recession.bounds(np.round(rows @ self.to_parameters, 12))

    def prior_sds(self, rows: Floats) -> Floats:
        """Of each combination of the parameters."""
        weights = np.round(rows @ self.to_parameters, 12)
        variances = np.where(weights != 0, [use.prior.moments[1] ** 2 for use in self.priors], 0.0)
        return np.asarray(np.sqrt((weights**2 * variances).sum(axis=-1)))

    def log_prior(self, parameters: Floats) -> Floats:
        """At parameters shaped (..., parameter)."""
        total = np.zeros(parameters.shape[:-1])
        for density, row in zip(self.densities, self.carriers, strict=True):
            if density != Density(Family.FLAT):
                total += prior_density(density, parameters @ row)
        return total

    @cached_property
    def prior_groups(self) -> Ints:
        """A label for each arm. Arms have the same one if a chain of priors ties them together."""
        from scipy.sparse.csgraph import connected_components

        informative = [density != Density(Family.FLAT) for density in self.densities]
        tied = self.carriers[informative, : len(self.data.arms)] != 0
        return np.asarray(connected_components(tied.T @ tied)[1])

    def link(self, other: int, *pair: int) -> Link:
        """What ties an arm to a pair: a prior; only a shared residual SD or slope; or nothing."""
        groups = self.prior_groups
        return "prior" if groups[other] in groups[list(pair)] else "design" if self.shared else "none"

    @property
    def shared(self) -> list[str]:
        """What the arms have in common by design, whatever the priors."""
        names = [name for name, own in zip(self.data.covariate_names, self.data.by_arm, strict=True) if not own]
        slopes = [f"the slope{'s' * (len(names) > 1)} on {listed(names, 4)}"] if names else []
        return ["the residual SD", *slopes] if self.observations.sd_count == 1 else slopes

    @cached_property
    def impropriety(self) -> str | None:
        """Why the posterior is improper, and the way out; None if it is proper."""
        if self.observations.has_sd:  # least squares bound every mean and slope
            spare = self.data.patients.sum() - sum(map(is_improper, self.densities[:-1]))
            if self.observations.sd_count > 1:
                spare = self.data.total(self.data.patients).min() - 1 - len(self.data.covariate_names)
            too_few = is_improper(self.densities[-1]) and spare <= 1
            return "There are too few patients for a flat --prior-residual-sd. Leave it out." if too_few else None
        found = improper_directions(self.problem)
        if found is None:
            return None
        data, arms = self.data, len(self.data.arms)
        moving = ~found.bounds(np.round(self.to_parameters, 12))
        slopes = [f"the slope on {name}" for name, free in zip(data.slope_names, moving[arms:], strict=True) if free]
        named = [f"arm {data.arms[arm]}{zero_cell(data, arm)}" for arm in np.flatnonzero(moving[:arms]).tolist()]
        named = [name for name in named if name.endswith(")") or not slopes]
        flat = np.abs(found.directions).max(axis=1) > 1e-6
        flags = dict.fromkeys(TrialPriors.flag(use.name) for use, free in zip(self.priors, flat, strict=True) if free)
        default = "Use --prior-on arms, the default, or give" if self.placement != "arms" else "Give"
        return (
            f"The posterior is improper: the likelihood never falls along a direction that moves "
            f"{listed(named + slopes)}, and every prior is flat along it. {default} a proper prior with "
            f'{" or ".join(flags)}, such as "normal(0, 2.5)".'
        )


def zero_cell(data: TrialData, arm: int) -> str:
    """Why the data leave an arm unbounded, in brackets; nothing if it has both events and non-events."""
    least, most = data.outcome_range(arm)
    return {least: " (no events)", most: " (an event in every patient)"}.get(data.observed[arm], "")


def check_estimable(data: TrialData, observations: TrialObservations) -> None:
    if data.slopes:
        gram = observations.x.T @ observations.x
        lengths = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1.0))
        values, vectors = np.linalg.eigh(gram / np.outer(lengths, lengths))
        lost = np.abs(vectors[len(data.arms) :, values < 1e-11]).max(axis=1, initial=0.0) > 1e-4
        if lost.any():
            raise ModelError(
                f"The data cannot tell the slope on {listed(np.array(data.slope_names)[lost].tolist())} from the arms "
                "and the other terms. Leave a covariate out of the formula."
            )
    if not observations.has_sd:
        return
    if data.patients.sum() <= observations.x.shape[1] or fits_exactly(observations):
        raise DataError(
            "The model fits every outcome exactly, so there is no residual SD to estimate. If the rows are means "
            "of groups, give --n and --sd."
        )
    if observations.sd_count > 1:
        own = {name: observations.take(observations.arm == arm) for arm, name in enumerate(data.arms)}
        if exact := [name for name, rows in own.items() if fits_exactly(rows)]:
            raise DataError(
                f"The model can fit every outcome of {listed(exact)} exactly, so there is no residual SD to estimate "
                "there. Give --residual-sd shared, for one SD in all the arms."
            )


def build_trial_design(data: TrialData, priors: TrialPriors) -> TrialDesign:
    observations = observe_trial(data)
    check_estimable(data, observations)
    uses = _choose_priors(data, priors)
    exchangeable = find_strata(data) if priors.on == "arms" and priors.coefficients is None else []
    for strata in exchangeable:
        prior = Normal(0, strata_sd(strata, observations))
        for count, place in enumerate(strata.places, 1):
            sits_on = f"contrast {count} of the levels of {strata.name}, whose SD is estimated"
            uses[place] = PriorUse("coefficients", prior, sits_on, True)
    return TrialDesign(data, priors.on, observations, tuple(uses), tuple(exchangeable))
