"""Seeded networks in which some studies give patient rows, and the others only summaries of their covariates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.simulated import Design

ARM = ["study", "treatment"]


class Tables(NamedTuple):
    patients: pd.DataFrame
    arms: pd.DataFrame | None = None  # summaries of covariates and, but for survival, outcomes
    reconstructed: pd.DataFrame | None = None  # survival times without covariates

    def given(self) -> dict[str, pd.DataFrame]:
        return {name: table for name, table in self._asdict().items() if table is not None}


class Trials(NamedTuple):
    design: Design
    sizes: Sequence[int]  # of each study
    with_rows: int  # the first so many studies give patient rows
    covariates: tuple[str, ...]
    tau: float = 0.0
    seed: int = 0


MARGINS = {"age": "normal", "duration": "gamma", "weight": "gamma", "male": "bernoulli", "treated": "bernoulli"}
_TYPICAL = {"age": (55, 10), "duration": (8, 5), "weight": (80, 16), "male": (0.5, 0.5), "treated": (0.4, 0.5)}


def _covariates(names: Sequence[str], size: int, random: np.random.Generator) -> pd.DataFrame:
    """One study's, which are mildly correlated and centred away from the other studies'."""
    shared = random.normal(size=size)
    columns = {}
    for name in names:
        mean, sd = _TYPICAL[name]
        score = 0.4 * shared + np.sqrt(1 - 0.4**2) * random.normal(size=size)
        shift = random.normal(0, 0.4)
        if MARGINS[name] == "bernoulli":
            columns[name] = (score + shift + 2.5 * (mean - 0.5) > 0).astype(int)
        elif MARGINS[name] == "gamma":  # by the cube of Wilson and Hilferty
            spread = sd / mean / 3
            columns[name] = (mean + shift * sd) * (1 - spread**2 + spread * score) ** 3
        else:
            columns[name] = mean + sd * (shift + score)
    return pd.DataFrame(columns).round(2)


def _patients(trials: Trials, random: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Each patient's arm and covariates, and true predictor. The active treatments share their interactions."""
    names = list(trials.covariates)
    means, sds = np.transpose([_TYPICAL[name] for name in names])
    effects = np.r_[0, random.normal(-0.5, 0.3, np.concatenate(trials.design).max())]
    slopes = random.normal(0, 0.3, len(names))
    interactions = random.normal(0, 0.15, len(names))
    tables, predictors = [], []
    for study, (treatments, size) in enumerate(zip(trials.design, trials.sizes, strict=True)):
        covariates = _covariates(names, size, random)
        scores = (covariates.to_numpy() - means) / sds
        arm = np.sort(random.integers(len(treatments), size=size))
        treatment = np.array(treatments)[arm]
        levels = random.normal(0, 0.4) + effects[treatments] + random.normal(0, trials.tau / 2**0.5, len(treatments))
        predictors.append(levels[arm] + scores @ slopes + np.where(treatment > 0, scores @ interactions, 0))
        labels = pd.DataFrame({"study": f"S{study:02}", "treatment": np.char.mod("T%03d", treatment)})
        tables.append(labels.join(covariates))
    return pd.concat(tables, ignore_index=True), np.concatenate(predictors)


def _published(trials: Trials, patients: pd.DataFrame, **outcomes: tuple[str, str]) -> Tables:
    """`outcomes` are the columns of an aggregate arm, as pandas' named aggregations."""
    has_rows = pd.factorize(patients["study"])[0] < trials.with_rows
    if has_rows.all():
        return Tables(patients)
    summaries = {}
    for name in trials.covariates:
        if MARGINS[name] == "bernoulli":
            summaries[name] = (name, "mean")
        else:
            summaries |= {f"{name}_mean": (name, "mean"), f"{name}_sd": (name, "std")}
    arms = patients[~has_rows].groupby(ARM, as_index=False).agg(**outcomes, **summaries).round(3)
    reconstructed = patients.loc[~has_rows, [*ARM, "time", "status"]] if "status" in patients else None
    return Tables(patients[has_rows], arms, reconstructed)


def binary(trials: Trials) -> Tables:
    random = np.random.default_rng(trials.seed)
    patients, predictor = _patients(trials, random)
    patients["events"] = random.binomial(1, expit(predictor - 0.3))
    return _published(trials, patients, events=("events", "sum"), n=("events", "size"))


def counts(trials: Trials) -> Tables:
    random = np.random.default_rng(trials.seed)
    patients, predictor = _patients(trials, random)
    patients["exposure"] = random.uniform(0.25, 2, len(patients)).round(2)
    patients["events"] = random.poisson(patients["exposure"] * np.exp(predictor))
    return _published(trials, patients, events=("events", "sum"), exposure=("exposure", "sum"), n=("events", "size"))


def continuous(trials: Trials) -> Tables:
    random = np.random.default_rng(trials.seed)
    patients, predictor = _patients(trials, random)
    patients["outcome"] = random.normal(predictor, 1.5).round(3)
    return _published(trials, patients, mean=("outcome", "mean"), sd=("outcome", "std"), n=("outcome", "size"))


def survival(trials: Trials) -> Tables:
    """Weibull proportional hazards with a shape for each study, and uniform censoring."""
    random = np.random.default_rng(trials.seed)
    patients, predictor = _patients(trials, random)
    shape = np.repeat(random.uniform(0.8, 1.5, len(trials.sizes)), trials.sizes)
    event = 2 * (random.exponential(size=len(patients)) / np.exp(predictor)) ** (1 / shape)
    censoring = random.uniform(2, 6, len(patients))
    patients["time"] = np.minimum(event, censoring)
    patients["status"] = (event <= censoring).astype(int)
    return _published(trials, patients, n=("status", "size"))
