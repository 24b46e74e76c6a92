"""The patients whom results are for: all the network's, one study's, or those of a `Target`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from polyarm.arrays import Floats, Ints
from polyarm.data.patients import is_missing
from polyarm.data.targets import Target
from polyarm.errors import DataError, ModelError
from polyarm.findings import counted, listed
from polyarm.model.effects.regression import Regression
from polyarm.model.patients.summaries import Patterns, Summaries

EVERYONE = "all the network's patients"
_MADE_UP = 16_384


@dataclass(frozen=True, eq=False)
class Cohort:
    """Weighted patients, real or made up. `matrix` has every column of the formulas, measured from the centre."""

    name: str
    frame: pd.DataFrame
    matrix: Floats
    weights: Floats
    study: Ints | None  # each one's, if they are the network's

    @cached_property
    def means(self) -> Floats:
        return np.asarray(self.weights @ self.matrix / self.weights.sum())

    def take(self, rows: Ints, name: str) -> "Cohort":
        study = None if self.study is None else self.study[rows]
        return Cohort(name, self.frame.iloc[rows], self.matrix[rows], self.weights[rows], study)

    def as_target(self) -> Target:
        columns = {
            str(name): values.to_numpy(float if values.dtype == float else object)
            for name, values in self.frame.items()
        }
        return Target(self.name, columns, self.weights)


def find_population(studies: tuple[str, ...], name: str) -> int:
    if name not in studies:
        raise ModelError(
            f"--population: there is no study {name!r}. Name one of {listed(studies, 30)}, or a .csv or .xlsx file."
        )
    return studies.index(name)


def target_patients(target: Target, regression: Regression, patterns: Patterns, *, needs_sd: bool) -> pd.DataFrame:
    """The target's own patients or, for one row of summaries, made-up ones."""
    way_out = "A population needs it. For effects at some values alone, use --at."
    summaries = Summaries(target.columns, [target.name], np.array([np.nan]), np.array([needs_sd]), way_out)
    if len(target) > 1:
        return pd.DataFrame({name: _own(name, target, summaries, regression, patterns) for name in regression.headers})
    frame = patterns.patients_like(summaries, _MADE_UP, 0)
    for name in regression.headers:
        if name not in patterns.families:  # all of an arm's patients share it
            values = summaries.column(name)
            if values is None or is_missing(values).any():
                raise DataError(f"{target.name} needs a value of {name}.")
            frame[name] = regression.settle({name: values[0]})[name]
    return frame


def _own(
    name: str, target: Target, summaries: Summaries, regression: Regression, patterns: Patterns
) -> "pd.Series[float] | pd.Series[str]":
    values = summaries.column(name)
    if values is None:
        raise DataError(
            f"{target.name} has {counted(len(target), 'row')}, so they are taken as patients, and need a column "
            f"{name}. Summaries go in one row, as {name}_mean and {name}_sd or as a proportion."
        )
    if lacking := int(is_missing(values).sum()):
        raise DataError(f"{name} is missing for {lacking:,} of the {len(target):,} patients of {target.name}.")
    if name not in regression.categorical:
        if values.dtype == object:
            raise DataError(f"{name} is numbers in the network, but holds text in {target.name}.")
        if name in patterns.families and target.weights is None:
            patterns.check_patients(name, values, target.name)
    return pd.Series(values, dtype=values.dtype)
