"""The covariates of each study's patients and of the population, as summaries. No patient's own value is given."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from polyarm.arrays import Bools, Floats, Ints
from polyarm.errors import ModelError
from polyarm.model.patients.adjustment import Adjustment
from polyarm.model.patients.population import Cohort
from polyarm.results.fitted import Fitted
from polyarm.results.wording import frame, rows_of

ROWS, SUMMARIES, POPULATION = "patient rows", "summaries", "population"
_NO_SPREAD = 1e-9


def adjustment_of(fit: Fitted) -> Adjustment:
    if fit.design.adjustment is None:
        raise ModelError("This needs patient rows, and a --regression or --prognostic on their own covariates.")
    return fit.design.adjustment


def level_label(level: float | str) -> str:
    return level if isinstance(level, str) else f"{level:g}"


def _moments(values: Floats, weights: Floats, group: Ints) -> tuple[Floats, Floats]:
    """Each group's mean and SD. The SD is zero where it is only rounding."""
    totals = np.bincount(group, weights)
    means = np.bincount(group, weights * values) / totals
    sds = np.sqrt(np.bincount(group, weights * (values - means[group]) ** 2) / totals)
    return means, np.where(sds > _NO_SPREAD * np.abs(means), sds, 0.0)


def _lacks_sd(adjustment: Adjustment, name: str) -> Bools:
    """For each study, whether some arm gave only the mean of a covariate in which patients differ."""
    everyone = adjustment.everyone
    sds = _moments(everyone.frame[name].to_numpy(float), everyone.weights, adjustment.arm)[1]
    lacking = (sds == 0) & ~adjustment.is_own & (name in adjustment.patterns.families)
    return np.asarray(np.bincount(adjustment.network.study, lacking) > 0)


def _summaries(adjustment: Adjustment, cohort: Cohort, group: Ints) -> Iterator[tuple[dict[str, Any], Floats, Floats]]:
    """For each covariate, or each of its levels: its labels, and every group's mean and SD. A proportion has no SD."""
    for name in adjustment.centre:
        column = cohort.frame[name]
        if name in adjustment.categorical:
            codes, present = pd.factorize(column)
            for level in adjustment.levels(name):
                shares = _moments((present == level)[codes].astype(float), cohort.weights, group)[0]
                yield {"covariate": name, "level": level_label(level), "is_proportion": True}, shares, shares * np.nan
            continue
        means, sds = _moments(column.to_numpy(float), cohort.weights, group)
        is_proportion = adjustment.patterns.levels.get(name) == [0, 1]
        is_unknown = (sds == 0) | is_proportion
        if cohort.study is not None:
            is_unknown |= np.bincount(group, _lacks_sd(adjustment, name)[cohort.study]) > 0
        labels = {"covariate": name, "level": None, "is_proportion": is_proportion}
        yield labels, means, np.where(is_unknown, np.nan, sds)


def _of_population(fit: Fitted) -> list[dict[str, Any]]:
    adjustment = adjustment_of(fit)
    cohort = adjustment.cohort(fit.model)
    about = {"study": None, "source": POPULATION, "patients": math.nan, "left_out": math.nan}
    return [
        about | labels | {"mean": means[0], "sd": sds[0]}
        for labels, means, sds in _summaries(adjustment, cohort, np.zeros(len(cohort.weights), np.intp))
    ]


def covariate_table(fit: Fitted) -> pd.DataFrame:
    """A row for the population and for each study, and for each covariate or level. SDs are of all their patients."""
    adjustment = adjustment_of(fit)
    network, everyone = adjustment.network, adjustment.everyone
    summaries = list(_summaries(adjustment, everyone, network.study[adjustment.arm]))
    patients = np.bincount(network.study, network.patients)
    records = _of_population(fit)
    for s, study in enumerate(network.studies):
        is_own = adjustment.is_own[network.first_arm[s]]
        about = {"study": study, "source": ROWS if is_own else SUMMARIES}
        sizes = {"patients": patients[s], "left_out": adjustment.left_out[s]}
        to_sample_sd = math.sqrt(patients[s] / (patients[s] - 1)) if is_own else 1.0
        records += [
            about | sizes | labels | {"mean": means[s], "sd": to_sample_sd * sds[s]} for labels, means, sds in summaries
        ]
    return frame(records)


def population_means(fit: Fitted) -> dict[str, Any]:
    """Each covariate's mean, or for one with levels a mapping to the proportion at each."""
    means: dict[str, Any] = {}
    for row in _of_population(fit):
        if row["level"] is None:
            means[row["covariate"]] = float(row["mean"])
        else:
            means.setdefault(row["covariate"], {})[row["level"]] = float(row["mean"])
    return means


def typical_patient(fit: Fitted) -> dict[str, float | str]:
    """With the population's mean of each covariate, or its commonest level."""
    adjustment = adjustment_of(fit)
    values = {}
    for name, mean in population_means(fit).items():
        if name in adjustment.categorical:
            values[name] = adjustment.levels(name)[int(np.argmax(list(mean.values())))]
        else:
            values[name] = mean
    return values


def by_covariate(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The parts of a `covariate_table`, under their titles. Of two levels, the second says it all."""
    parts = {}
    for name, own in table.groupby("covariate", sort=False):
        levels = list(dict.fromkeys(row.level for row in rows_of(own)))
        for level in levels[1:] if len(levels) == 2 else levels:
            if level is None:
                parts[str(name)] = own
            else:
                parts[f"{name}: {level}"] = own[own["level"] == level]
    return parts
