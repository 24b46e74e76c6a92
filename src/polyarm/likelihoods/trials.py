"""What is particular to a single trial under each likelihood that it can have.

An `outcome` is a number of events or a mean. A `size` is what events are counted in: patients, or exposure.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from polyarm.arrays import Floats, Ints
from polyarm.engine.problem import Kernel
from polyarm.likelihoods import binomial, normal, poisson
from polyarm.likelihoods.base import Likelihood
from polyarm.likelihoods.counts import Events

_SWEPT_COUNTS = 21
_MOST_EVENTS = 1e12  # in a simulated arm


class TrialTraits(ABC):
    likelihood: ClassVar[Likelihood]
    options: ClassVar[tuple[str, ...]]  # of those that mean nothing under some likelihood
    headers: ClassVar[Mapping[str, str]]  # for the arrays of `TrialData` that it uses, beside `patients`
    is_collapsible: ClassVar[bool]  # or else a term for each patient or small stratum inflates the effect
    combines_rows: ClassVar[bool]  # whether a patient's rows can become one

    @property
    def has_sd(self) -> bool:
        """Whether there is a residual SD. If not, it is an `EventTraits`."""
        return self.likelihood.is_continuous

    @property
    @abstractmethod
    def kernel(self) -> Kernel: ...

    @abstractmethod
    def pool(self, group: Ints, patients: Floats, outcome: Floats, squares: Floats) -> tuple[Floats, Floats]:
        """Each group's outcome and sum of squares, from those of its rows."""

    @abstractmethod
    def shows_dispersion(self, size: Floats) -> bool:
        """Whether rows of these sizes can vary by more than the likelihood allows."""

    @abstractmethod
    def swept(self, outcome: Floats, size: Floats, unit: float, arm: int) -> Floats:
        """The outcomes that the leak sweep gives one of the arms."""

    @abstractmethod
    def moved(self, outcome: Floats, size: Floats, observed: float, wanted: float) -> Floats:
        """The outcomes of one arm's rows, changed evenly so that they pool to `wanted`."""

    @abstractmethod
    def truth_range(self, size: Floats) -> tuple[float, float]:
        """The risks, rates or means that can be simulated, without the ends."""

    @abstractmethod
    def expected(self, truth: Floats, size: Floats) -> Floats:
        """The outcome, given the true risk, rate or mean."""

    @abstractmethod
    def simulate(self, truth: Floats, size: Floats, sds: Floats, count: int, random: Generator) -> list[Floats]:
        """The outcomes and the sums of squares of `count` trials, each as (trial, arm)."""


class _Normal(TrialTraits):
    likelihood = normal.LIKELIHOOD
    options = ("sd", "residual_sd")
    headers: ClassVar[Mapping[str, str]] = {"outcome": "mean", "squares": "sum of squares"}
    is_collapsible = True
    combines_rows = True

    @property
    def kernel(self) -> Kernel:
        return Kernel.NORMAL_SD

    def pool(self, group: Ints, patients: Floats, outcome: Floats, squares: Floats) -> tuple[Floats, Floats]:
        mean = np.bincount(group, patients * outcome) / np.bincount(group, patients)
        return mean, np.bincount(group, squares + patients * (outcome - mean[group]) ** 2).astype(float)

    def shows_dispersion(self, size: Floats) -> bool:
        return False

    def swept(self, outcome: Floats, size: Floats, unit: float, arm: int) -> Floats:
        """Within two pooled SDs."""
        return np.asarray(outcome[arm] + unit * np.arange(-5, 6) * 0.4)

    def moved(self, outcome: Floats, size: Floats, observed: float, wanted: float) -> Floats:
        return outcome + (wanted - observed)

    def truth_range(self, size: Floats) -> tuple[float, float]:
        return -math.inf, math.inf

    def expected(self, truth: Floats, size: Floats) -> Floats:
        return truth

    def simulate(self, truth: Floats, size: Floats, sds: Floats, count: int, random: Generator) -> list[Floats]:
        means = random.normal(truth, sds / np.sqrt(size), (count, len(truth)))
        return [means, sds**2 * random.gamma((size - 1) / 2, 2.0, means.shape)]


class EventTraits(TrialTraits):
    """`fields` are (..., 2), as the kernel takes them."""

    likelihood: ClassVar[Events]
    overdispersed: ClassVar[str]  # a finding, with the {ratio} of variances and its {consequence}

    @property
    def kernel(self) -> Kernel:
        return self.likelihood.usual_kernel

    def pool(self, group: Ints, patients: Floats, outcome: Floats, squares: Floats) -> tuple[Floats, Floats]:
        events = np.bincount(group, outcome).astype(float)
        return events, np.zeros(len(events))

    def swept(self, outcome: Floats, size: Floats, unit: float, arm: int) -> Floats:
        return np.unique(np.linspace(0, math.ceil(self._most_swept(outcome, size, arm)), _SWEPT_COUNTS).round())

    def moved(self, outcome: Floats, size: Floats, observed: float, wanted: float) -> Floats:
        if wanted < observed:
            return outcome * (wanted / observed)
        return self._with_more(outcome, size, wanted - observed) if wanted > observed else outcome

    def expected(self, truth: Floats, size: Floats) -> Floats:
        return truth * size

    def simulate(self, truth: Floats, size: Floats, sds: Floats, count: int, random: Generator) -> list[Floats]:
        events = self.likelihood.draw(random, size, truth, (count, len(truth))).astype(float)
        return [events, np.zeros(events.shape)]

    @abstractmethod
    def _most_swept(self, events: Floats, size: Floats, arm: int) -> float: ...

    @abstractmethod
    def _with_more(self, events: Floats, size: Floats, more: float) -> Floats: ...

    @abstractmethod
    def prior_centre(self, patients: float, size: float) -> float:
        """Of the default prior on a predictor. It must not depend on the events."""

    @abstractmethod
    def rough_predictor(self, events: Floats, size: Floats) -> Floats:
        """With half an event added, so that it is finite."""

    @abstractmethod
    def rough_variance(self, fields: Floats) -> float:
        """Of that predictor."""

    @abstractmethod
    def curvature(self, fields: Floats, eta: Floats) -> Floats:
        """Minus the second derivative of the log likelihood."""

    @abstractmethod
    def flat_posterior(self, events: Floats, size: Floats) -> tuple[Floats, Floats]:
        """The exact mean and variance of a predictor that has a flat prior."""


class _Binomial(EventTraits):
    likelihood = binomial.LIKELIHOOD
    options = ("event",)
    headers: ClassVar[Mapping[str, str]] = {"outcome": "events"}
    is_collapsible = False
    combines_rows = False
    overdispersed = (
        "The groups of an arm vary {ratio:.1f} times as much as a binomial model allows. If they are strata, add them "
        "to the formula. If whole groups were randomised, {consequence}: analyse each group's proportion as a "
        "continuous outcome."
    )

    def shows_dispersion(self, size: Floats) -> bool:
        return bool((size > 1).any())

    def truth_range(self, size: Floats) -> tuple[float, float]:
        return 0.0, 1.0

    def _most_swept(self, events: Floats, size: Floats, arm: int) -> float:
        return float(size[arm])

    def _with_more(self, events: Floats, size: Floats, more: float) -> Floats:
        without = size - events
        return np.asarray(size - without * ((without.sum() - more) / without.sum()))

    def prior_centre(self, patients: float, size: float) -> float:
        return 0.0

    def rough_predictor(self, events: Floats, size: Floats) -> Floats:
        return np.log((events + 0.5) / (size + 1 - (events + 0.5)))

    def rough_variance(self, fields: Floats) -> float:
        return float((1 / (fields + 0.5)).sum())

    def curvature(self, fields: Floats, eta: Floats) -> Floats:
        return np.asarray(fields.sum(axis=1) * special.expit(eta) * special.expit(-eta))

    def flat_posterior(self, events: Floats, size: Floats) -> tuple[Floats, Floats]:
        mean = special.digamma(events) - special.digamma(size - events)
        return mean, special.polygamma(1, events) + special.polygamma(1, size - events)


class _Poisson(EventTraits):
    likelihood = poisson.LIKELIHOOD
    options = ("exposure", "dispersion")
    headers: ClassVar[Mapping[str, str]] = {"outcome": "events", "size": "exposure"}
    is_collapsible = True
    combines_rows = True
    overdispersed = "The counts vary {ratio:.1f} times as much as a Poisson model allows, so {consequence}."

    def shows_dispersion(self, size: Floats) -> bool:
        return True

    def truth_range(self, size: Floats) -> tuple[float, float]:
        return 0.0, _MOST_EVENTS / size.max()

    def _most_swept(self, events: Floats, size: Floats, arm: int) -> float:
        """At twice the busiest arm's rate."""
        return float(max(2 * (events / size).max() * size[arm], 10))

    def _with_more(self, events: Floats, size: Floats, more: float) -> Floats:
        return np.asarray(events + more * size / size.sum())

    def prior_centre(self, patients: float, size: float) -> float:
        """About one event a patient, whatever the unit of time."""
        return math.log(patients / size)

    def rough_predictor(self, events: Floats, size: Floats) -> Floats:
        return np.log((events + 0.5) / size)

    def rough_variance(self, fields: Floats) -> float:
        return float(1 / (fields[0] + 0.5))

    def curvature(self, fields: Floats, eta: Floats) -> Floats:
        return np.asarray(fields[:, 1] * np.exp(eta))

    def flat_posterior(self, events: Floats, size: Floats) -> tuple[Floats, Floats]:
        return special.digamma(events) - np.log(size), special.polygamma(1, events)


TRIAL_TRAITS = {traits.likelihood.name: traits for traits in (_Binomial(), _Poisson(), _Normal())}


def of_events(traits: TrialTraits) -> EventTraits:
    """For code that is reached only where there is no residual SD."""
    assert isinstance(traits, EventTraits)
    return traits
