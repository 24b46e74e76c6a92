"""Simulated patients with covariates, and the rows, arms or contrasts that a study would publish of them.

Nothing here comes from polyarm. Age is normal, duration is skewed and severity is binary, and all three are correlated.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy import special

from polyarm.arrays import Floats
from validation.truths.reports import CATEGORIES

COVARIATES = ("age", "duration", "severe")
FORMULA = "~ " + " + ".join(COVARIATES)
CENTRE = np.array([55.0, 8.0, 0.4])
_ROOT = np.linalg.cholesky([[1.0, 0.5, 0.3], [0.5, 1.0, 0.4], [0.3, 0.4, 1.0]])

Columns = dict[str, Any]


def draw_covariates(random: np.random.Generator, size: int, shift: float) -> Floats:
    """(patient, covariate). A `shift` of 1 makes them older, longer ill and more often severe, by about half an SD."""
    age, duration, severity = _ROOT @ random.standard_normal((3, size)) + 0.5 * shift
    return np.column_stack([55 + 10 * age, 6.3 * np.exp(0.7 * duration), severity > 0.25])


def summarise_covariates(covariates: Floats) -> Columns:
    (age, duration, severe), (age_sd, duration_sd, _) = covariates.mean(axis=0), covariates.std(axis=0, ddof=1)
    return {"age_mean": age, "age_sd": age_sd, "duration_mean": duration, "duration_sd": duration_sd, "severe": severe}


class Outcome(Protocol):
    @property
    def options(self) -> Columns:
        """What polyarm must be told."""

    def mean(self, predictors: Floats) -> Floats:
        """Each patient's risk, rate or mean; for categories, the risk of any but the last."""

    def link(self, mean: float) -> float: ...

    def draw(self, random: np.random.Generator, predictors: Floats, treatment: str) -> Columns: ...

    def total(self, patients: Columns) -> Columns:
        """An arm's row."""


@dataclass(frozen=True)
class Binary:
    options: Columns = field(default_factory=dict)
    mean: Callable[[Floats], Floats] = special.expit
    link: Callable[[float], float] = special.logit

    def draw(self, random: np.random.Generator, predictors: Floats, treatment: str) -> Columns:
        return {"events": 1 * (random.random(len(predictors)) < self.mean(predictors))}

    def total(self, patients: Columns) -> Columns:
        return {"events": patients["events"].sum(), "n": len(patients["events"])}


@dataclass(frozen=True)
class Ordered(Binary):
    options: Columns = field(default_factory=lambda: {"likelihood": "ordered", "categories": CATEGORIES})
    gap: float = 1.0

    def draw(self, random: np.random.Generator, predictors: Floats, treatment: str) -> Columns:
        missed = random.random((len(predictors), 1)) > self.mean(predictors[:, None] - [self.gap, 0.0])
        return {name: 1 * (missed.sum(axis=1) == k) for k, name in enumerate(CATEGORIES)}

    def total(self, patients: Columns) -> Columns:
        return {name: patients[name].sum() for name in CATEGORIES}


@dataclass(frozen=True)
class Count(Binary):
    mean: Callable[[Floats], Floats] = np.exp
    link: Callable[[float], float] = np.log

    def draw(self, random: np.random.Generator, predictors: Floats, treatment: str) -> Columns:
        exposure = random.uniform(0.5, 1.5, len(predictors))
        return {"events": random.poisson(exposure * self.mean(predictors)), "exposure": exposure}

    def total(self, patients: Columns) -> Columns:
        return {name: values.sum() for name, values in patients.items()}


@dataclass(frozen=True)
class Continuous(Binary):
    """The residual SD is `sd`, times any of the `factors` of the treatments."""

    mean: Callable[[Floats], Floats] = np.asarray
    link: Callable[[float], float] = float
    sd: float = 1.0
    factors: Mapping[str, float] = field(default_factory=dict)

    def draw(self, random: np.random.Generator, predictors: Floats, treatment: str) -> Columns:
        return {"y": random.normal(predictors, self.sd * self.factors.get(treatment, 1.0))}

    def total(self, patients: Columns) -> Columns:
        return {"mean": patients["y"].mean(), "sd": patients["y"].std(ddof=1), "n": len(patients["y"])}


class Arm(NamedTuple):
    treatment: str
    covariates: Floats
    outcomes: Columns


class Study(NamedTuple):
    name: str
    gives: Literal["patients", "arms", "contrasts"]  # contrasts are crude, of two arms
    arms: Sequence[Arm]


def _crude(total: Columns) -> tuple[float, float]:
    """An arm's mean or log odds, and the variance of that."""
    if "mean" in total:
        return total["mean"], total["sd"] ** 2 / total["n"]
    events, others = total["events"], total["n"] - total["events"]
    return np.log(events / others), 1 / events + 1 / others


def _published(study: Study, outcome: Outcome) -> list[Columns]:
    rows = [outcome.total(arm.outcomes) for arm in study.arms]
    if study.gives == "contrasts":
        (first, first_variance), (second, second_variance) = map(_crude, rows)
        rows = [{}, {"diff": second - first, "se": np.sqrt(first_variance + second_variance)}]
    return [
        {"study": study.name, "treatment": arm.treatment, "n": len(arm.covariates), **row}
        | summarise_covariates(arm.covariates)
        for arm, row in zip(study.arms, rows, strict=True)
    ]


def arm_table(studies: Sequence[Study], outcome: Outcome) -> pd.DataFrame:
    return pd.DataFrame([row for study in studies for row in _published(study, outcome)])


def patient_table(studies: Sequence[Study]) -> pd.DataFrame:
    arms = [arm for study in studies for arm in study.arms]
    sizes = [len(arm.covariates) for arm in arms]
    labels = {
        "study": np.repeat([study.name for study in studies for _ in study.arms], sizes),
        "treatment": np.repeat([arm.treatment for arm in arms], sizes),
    }
    outcomes = {name: np.concatenate([arm.outcomes[name] for arm in arms]) for name in arms[0].outcomes}
    covariates = dict(zip(COVARIATES, np.vstack([arm.covariates for arm in arms]).T, strict=True))
    return pd.DataFrame(labels | outcomes | covariates)


def tables_of(studies: Sequence[Study], outcome: Outcome) -> list[pd.DataFrame]:
    """The patient rows, then any other studies."""
    others = [study for study in studies if study.gives != "patients"]
    patients = patient_table([study for study in studies if study.gives == "patients"])
    return [patients, arm_table(others, outcome)] if others else [patients]
