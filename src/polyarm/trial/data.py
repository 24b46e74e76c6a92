"""`TrialData`: one trial, with a row for each distinct combination of arm and covariates."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.files import Origin
from polyarm.findings import Finding
from polyarm.likelihoods.measures import Scale
from polyarm.likelihoods.trials import TRIAL_TRAITS, TrialTraits
from polyarm.reading.cells import clean
from polyarm.reading.problems import unknown_names
from polyarm.reading.revising import named_like_control
from polyarm.trial.options import ResidualSd, TrialLikelihood


def _name_order(name: str) -> tuple[float, list[str | int], str]:
    """Numbers by value, and "5 mg" before "10 mg"."""
    value = float(name) if re.fullmatch(r"-?\d+(\.\d+)?", name) else np.inf
    pieces = re.split(r"(\d{1,18})", name.casefold())
    return value, [int(piece) if k % 2 else piece for k, piece in enumerate(pieces)], name


def order_arms(names: Iterable[str], reference: str | None) -> tuple[str, ...]:
    """The reference, then the others by name, so that the order of the rows does not matter."""
    ordered = sorted(names, key=_name_order)
    first = clean(reference) if reference else named_like_control(ordered) or ordered[0]
    unknown_names("--reference", "arm", [first], ordered)
    return first, *(name for name in ordered if name != first)


@dataclass(frozen=True, eq=False)
class TrialData:
    """Every array's first axis is the row. The first of `arms` is the reference."""

    likelihood: TrialLikelihood
    arms: tuple[str, ...]
    arm: Ints
    patients: Floats  # for counts without --n, the rows of the source
    outcome: Floats  # events, or the mean
    size: Floats  # what events are counted in: patients, or exposure
    squares: Floats  # about the mean of a continuous outcome
    covariates: Floats  # (row, covariate), about the mean of all patients
    covariate_names: tuple[str, ...] = ()
    by_arm: tuple[bool, ...] = ()  # for each covariate, whether each arm has a slope of its own
    formula: str = ""
    source: str = ""
    source_path: str = ""  # where it was read, so that no output replaces it; never shown or saved
    source_hash: str = ""
    residual_sd: ResidualSd = "by_arm"
    dispersion: tuple[float, ...] = ()  # for counts, what each arm's variance is multiplied by
    notes: tuple[Finding, ...] = ()

    @property
    def reference(self) -> str:
        return self.arms[0]

    @property
    def traits(self) -> TrialTraits:
        return TRIAL_TRAITS[self.likelihood]

    @property
    def origin(self) -> Origin:
        return Origin(self.source, self.source_path, self.source_hash)

    @property
    def scale(self) -> Scale:
        return self.traits.likelihood.usual_scale()

    @property
    def natural(self) -> str:
        """The word for an arm's outcome: risk, rate or mean."""
        return self.scale.natural

    def index(self, arm: str, flag: str = "arm") -> int:
        unknown_names(flag, "arm", [clean(arm)], self.arms)
        return self.arms.index(clean(arm))

    def total(self, values: Floats) -> Floats:
        """Over each arm's rows."""
        return np.bincount(self.arm, values, len(self.arms)).astype(float)

    @cached_property
    def observed(self) -> Floats:
        """Each arm's events, or its mean."""
        return self.traits.pool(self.arm, self.patients, self.outcome, self.squares)[0]

    @cached_property
    def arm_squares(self) -> Floats:
        """Each arm's sum of squares about its mean."""
        return self.traits.pool(self.arm, self.patients, self.outcome, self.squares)[1]

    @property
    def unit(self) -> float:
        """What default priors are multiples of: the pooled SD within arms, for a continuous outcome."""
        if not self.traits.has_sd:
            return 1.0
        return float(np.sqrt(self.arm_squares.sum() / max(self.patients.sum() - len(self.arms), 1)))

    @cached_property
    def arm_sds(self) -> Floats:
        """The observed SD of a continuous outcome in each arm; the pooled one, if they share it."""
        if self.residual_sd == "shared":
            return np.full(len(self.arms), self.unit)
        return np.asarray(np.sqrt(self.arm_squares / np.maximum(self.total(self.patients) - 1, 1)))

    @property
    def sd_names(self) -> list[str]:
        if not self.traits.has_sd:
            return []
        return ["residual_sd"] if self.residual_sd == "shared" else [f"residual_sd[{arm}]" for arm in self.arms]

    @cached_property
    def slopes(self) -> list[tuple[int, int | None]]:
        """For each slope, its covariate and its arm; None if the arms share it."""
        every = range(len(self.arms))
        return [(column, arm) for column, own in enumerate(self.by_arm) for arm in (every if own else [None])]

    @property
    def slope_names(self) -> list[str]:
        names = self.covariate_names
        return [names[column] + ("" if arm is None else f" in {self.arms[arm]}") for column, arm in self.slopes]

    @property
    def adjusted_for(self) -> list[str]:
        """The covariates without their levels, for a sentence."""
        return list(dict.fromkeys(re.sub(r"\[.*?\]", "", name) for name in self.covariate_names))

    def outcome_range(self, arm: int) -> tuple[float, float]:
        """The least and the most that an arm's events, or its mean, could be."""
        size = self.total(self.size)[arm]
        return self.scale.function.lowest * size, self.scale.function.highest * size

    def matrix(self, arm: Ints, covariates: Floats) -> Floats:
        """(row, parameter): the parameters are each arm's predictor at the mean covariates, then the slopes."""
        matrix = np.zeros((len(arm), len(self.arms) + len(self.slopes)))
        matrix[np.arange(len(arm)), arm] = 1.0
        for place, (column, own) in enumerate(self.slopes, len(self.arms)):
            matrix[:, place] = covariates[:, column] * (own is None or arm == own)
        return matrix

    def with_outcome(self, arm: int, value: float) -> "TrialData":
        """With one arm's events, or its mean, changed. Events are added or taken away evenly over its patients."""
        rows: Bools = self.arm == arm
        outcome = self.outcome.copy()
        outcome[rows] = self.traits.moved(outcome[rows], self.size[rows], self.observed[arm], value)
        return replace(self, outcome=outcome)
