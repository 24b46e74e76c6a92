"""How well the patient rows cover a population: the weights that match its means, and its share beyond their range."""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from polyarm import thresholds
from polyarm.arrays import Floats
from polyarm.model.patients.adjustment import Adjustment

_MOST_STEPS, _MATCHED = 50, 1e-3  # of Newton's method; and in SDs
_MOST_HALVINGS = 60


class Overlap(IntEnum):
    GOOD = 0
    THIN = 1
    POOR = 2


class Balance(NamedTuple):
    """`covariate` is that whose mean is farthest from the patients', by `distance` of their SDs."""

    patients: int
    effective: float
    outside: float  # the share of the population with a covariate beyond the patients' range
    covariate: str
    distance: float
    overlap: Overlap


def effective_size(gaps: Floats) -> float:
    """Of the weights exp(gaps @ a) under which the `gaps` (patient, covariate) have mean zero; 0 if there are none.

    It is the method of moments of Signorovitch et al. (2010, Pharmacoeconomics 28:935-45): a minimises the log of the
    weights' sum. That minimum is their entropy, so a value below zero shows that no weights will do.
    """
    logs = np.zeros(len(gaps))
    total = math.log(len(gaps))
    for _ in range(_MOST_STEPS):
        weights = np.exp(logs - total)
        means = weights @ gaps
        if np.abs(means).max() < _MATCHED:
            return float(1 / (weights @ weights))
        covariance = (gaps.T * weights) @ gaps - np.outer(means, means)
        step = gaps @ np.linalg.solve(covariance + 1e-9 * np.eye(len(means)), means)
        for _ in range(_MOST_HALVINGS):
            if (lower := float(logsumexp(logs - step))) < total:
                break
            step /= 2
        logs = logs - step
        total = lower
        if total < 0:
            break
    return 0.0


def scores(adjustment: Adjustment, patients: pd.DataFrame) -> pd.DataFrame:
    """The covariates that differ between the patients of an arm, with a column of 0 and 1 for each level of a text."""
    columns: dict[str, Any] = {}
    for name in adjustment.patterns.families:
        if name in adjustment.categorical:
            columns |= {f"{name} {level}": patients[name] == level for level in adjustment.levels(name)}
        else:
            columns[name] = patients[name]
    return pd.DataFrame(columns, dtype=float)


def balance(patients: pd.DataFrame, population: pd.DataFrame, weights: Floats) -> Balance:
    """Both are `scores`, and the `weights` are the population's."""
    own, theirs, count = patients.to_numpy(), population.to_numpy(), len(patients)
    shares, sds = weights / weights.sum(), own.std(axis=0)
    gaps = (own - shares @ theirs) / np.where(sds > 0, sds, 1.0)
    effective, distances = effective_size(gaps), -gaps.mean(axis=0)
    outside = float(shares @ ((theirs < own.min(axis=0)) | (theirs > own.max(axis=0))).any(axis=1))
    beyond_chance = outside - 2 * own.shape[1] / (count + 1)
    overlap = Overlap.GOOD
    if effective < thresholds.THIN_OVERLAP * count or beyond_chance > thresholds.SOME_OUTSIDE:
        overlap = Overlap.THIN
    if (
        effective < min(thresholds.POOR_OVERLAP * count, thresholds.ENOUGH_PATIENTS)
        or beyond_chance > thresholds.MANY_OUTSIDE
    ):
        overlap = Overlap.POOR
    farthest = int(np.abs(distances).argmax())
    return Balance(count, effective, outside, str(patients.columns[farthest]), float(distances[farthest]), overlap)
