"""The parameters that a fit reports. Each has a kind for code to ask, and a name that is only for people and files."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from polyarm.arrays import Floats
from polyarm.engine.families import Density
from polyarm.model.priors.distributions import Prior

# The kind of a spread is also the field of `Priors` that sets its prior.
SdKind: TypeAlias = Literal["class_sd", "interaction_sd", "baseline_sd", "spline_sd"]
SpreadKind: TypeAlias = Literal["tau", "correlation"] | SdKind
CombinationKind: TypeAlias = Literal["class", "component", "slope", "prognostic", "difference"]


@dataclass(frozen=True, eq=False)
class Combination:
    """A reported coefficient: a weighted sum of the terms. A "difference" is that of a node split."""

    kind: CombinationKind
    name: str
    row: Floats  # the weight of each term
    evidence: Floats  # what the data must bound: the same, or for a class the mean of its members
    label: str | None = None  # the class, component or treatment whose own it is
    column: str | None = None  # of the regression, for a slope


@dataclass(frozen=True)
class SampledSd:
    """The SD of some coefficients or of the baselines, which is itself a parameter."""

    kind: SdKind
    prior: Prior
    density: Density


@dataclass(frozen=True)
class Spread:
    """A tau, a correlation or a sampled SD.

    `place` is its index in `Posterior.taus`, `correlations` or `coefficient_sds`, after the chain and the draw.
    """

    kind: SpreadKind
    name: str
    place: tuple[int, ...]
    prior: Prior
