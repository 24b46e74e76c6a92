"""Made-up patients who match the summaries of an aggregate arm, or of a target population."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from polyarm.arrays import Bools, Floats, Ints
from polyarm.errors import DataError, ModelError
from polyarm.findings import listed
from polyarm.model.options import Model
from polyarm.model.patients.copula import equal_correlations, latent_correlations, latent_ranks
from polyarm.model.patients.margins import SCORES, impossible, margin, observed_shape
from polyarm.model.patients.units import check_units

_YES = ("yes", "y", "true")
_ROUNDING = 0.02  # by which proportions may miss a sum of 1


@dataclass(frozen=True, eq=False)
class Summaries:
    """`columns` have an entry for each of the groups in `names`."""

    columns: Mapping[str, NDArray[Any]]
    names: Sequence[str]
    sizes: Floats  # NaN if unknown
    needs_sd: Bools  # False where only the means matter
    way_out: str

    def column(self, name: str) -> NDArray[Any] | None:
        folded = (values for header, values in self.columns.items() if header.casefold() == name.casefold())
        return self.columns[name] if name in self.columns else next(folded, None)

    def numbers(self, *names: str) -> Floats:
        """From the first of these columns in which each group has one."""
        found = np.full(len(self.names), np.nan)
        for name in names:
            if (values := self.column(name)) is not None:
                found = np.where(np.isnan(found), pd.to_numeric(pd.Series(values), errors="coerce"), found)
        return found

    def named(self, marked: Bools) -> str:
        return listed(list(dict.fromkeys(np.array(self.names)[marked])), 30)

    def require(self, lacking: Bools, what: str) -> None:
        if lacking.any():
            raise DataError(f"There is no number for {what} in {self.named(lacking)}. {self.way_out}")


def _label(level: float | str) -> str:
    return level if isinstance(level, str) else f"{level:g}"


def _check_proportions(name: str, shares: Floats, summaries: Summaries) -> None:
    outside = ((shares < 0) | (shares > 1 + 1e-9)).reshape(len(shares), -1)
    if outside.any():
        example = shares.reshape(outside.shape)[outside][0]
        advice = f" If it is a percentage, write {example / 100:g}." if 1 < example <= 100 else ""
        where = summaries.named(np.asarray(outside.any(axis=1)))
        raise DataError(f"{name} must be a proportion from 0 to 1, but is {example:g} in {where}.{advice}")


def _shares_of_two(name: str, levels: Sequence[Any], summaries: Summaries) -> Floats:
    """Of the higher of two numbers, from their mean."""
    mean = summaries.numbers(f"{name}_mean", name)
    summaries.require(np.isnan(mean), f"the proportion {name}")
    low, high = levels
    if (low, high) == (0, 1):
        _check_proportions(name, mean, summaries)
    elif (outside := (mean < low) | (mean > high)).any():
        raise DataError(
            f"The patients' {name} is {low:g} or {high:g}, but its mean is {mean[outside][0]:g} in "
            f"{summaries.named(outside)}. Code it as 0 and 1, and give proportions."
        )
    share = (mean - low) / (high - low)
    return np.column_stack([1 - share, share])


def _shares_of_levels(name: str, levels: Sequence[Any], summaries: Summaries) -> Floats:
    """(group, level). One level may be left out."""
    headers = [f"{name}_{_label(level)}" for level in levels]
    is_yes = [len(levels) == 2 and _label(level).casefold() in _YES for level in levels]
    shares = np.column_stack(
        [summaries.numbers(header, *([name] if yes else [])) for header, yes in zip(headers, is_yes, strict=True)]
    )
    if (values := summaries.column(name)) is not None and values.dtype == object:  # all are at one level
        at_level = values[:, None] == np.array(levels, object)
        shares = np.where(at_level.any(axis=1, keepdims=True), at_level, shares)
    summaries.require(np.isnan(shares).sum(axis=1) > 1, f"the proportions {listed(headers)} (one may be left out)")
    _check_proportions(f"Each of {listed(headers)}", shares, summaries)
    shares = np.where(np.isnan(shares), np.maximum(1 - np.nansum(shares, axis=1, keepdims=True), 0), shares)
    if (wrong := np.abs(shares.sum(axis=1) - 1) > _ROUNDING).any():
        raise DataError(f"The proportions {listed(headers)} do not sum to 1 in {summaries.named(wrong)}.")
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


class Patterns:
    """What the patient rows say of their covariates: each one's levels or shape, and their correlations."""

    def __init__(self, patients: pd.DataFrame, study: Ints, categorical: set[str], model: Model) -> None:
        self._patients = patients
        self._study = study
        self._categorical = categorical
        self._correlation = model.covariate_correlation
        self.levels: dict[str, list[Any]] = {}
        for name in map(str, patients):
            distinct = sorted(patients[name].unique()) if name in categorical else np.unique(patients[name]).tolist()
            if name not in categorical and set(distinct) <= {0, 1}:
                distinct = [0.0, 1.0]
            if name in categorical or len(distinct) == 2:
                self.levels[name] = distinct
        self.families = {str(name): "bernoulli" if name in self.levels else "observed" for name in patients}
        self._set_families(dict(model.margins))

    def _set_families(self, given: Mapping[str, str]) -> None:
        for name, family in given.items():
            if name not in self.families:
                raise ModelError(f"--margins: {name!r} is not among the patients' {listed(list(self.families))}.")
            if family != "observed" and (family == "bernoulli") != (name in self.levels):
                kind = "has levels, so its margin is their proportions" if name in self.levels else "is not binary"
                raise ModelError(f"--margins {name}={family}: {name} {kind}.")
            if name not in self.levels:
                self.families[name] = family

    @cached_property
    def correlations(self) -> Floats:
        if self._correlation is not None:
            return equal_correlations(self._patients.shape[1], self._correlation)
        coded = [
            pd.Categorical(values, self.levels[str(name)]).codes if name in self._categorical else values.to_numpy()
            for name, values in self._patients.items()
        ]
        return latent_correlations([np.asarray(values, float) for values in coded], self._study)

    @cached_property
    def _shapes(self) -> dict[str, Floats]:
        continuous = (name for name in self.families if name not in self.levels)
        return {name: observed_shape(self._patients[name].to_numpy(), self._study) for name in continuous}

    def _discrete(self, name: str, summaries: Summaries, size: int) -> NDArray[Any]:
        levels = self.levels[name]
        is_plain = name not in self._categorical
        shares = (_shares_of_two if is_plain else _shares_of_levels)(name, levels, summaries)
        places = (np.arange(size) + 0.5) / size
        chosen = (places[:, None] > np.cumsum(shares, axis=1)[:, None, :-1]).sum(axis=2)
        return np.asarray(np.array(levels, object if isinstance(levels[0], str) else float)[chosen])

    def _continuous(self, name: str, summaries: Summaries, size: int) -> Floats:
        own, family = self._patients[name].to_numpy(), self.families[name]
        means, sds = summaries.numbers(f"{name}_mean", name), summaries.numbers(f"{name}_sd")
        summaries.require(np.isnan(means), f"{name}_mean")
        summaries.require(~(sds >= 0) & summaries.needs_sd, f"{name}_sd")
        check_units(name, own, means, sds, summaries.sizes, summaries.named)
        sds = np.where(sds >= 0, sds, 0.0)
        top = 1.0 if own.max() <= 1 else 100.0
        scores = ndtri((np.arange(size) + 0.5) / size)
        values = np.empty((len(means), size))
        for k, (mean, sd) in enumerate(zip(means, sds, strict=True)):
            if need := impossible(family, mean, sd, top):
                raise DataError(
                    f"A {family} margin needs {need}, but {name} has mean {mean:g} and SD {sd:g} in "
                    f"{summaries.names[k]}."
                )
            grid = np.interp(scores, SCORES, margin(family, mean, sd, self._shapes[name], top))
            values[k] = _matched(grid, mean, sd)
        return values

    def check_patients(self, name: str, values: Floats, source: str) -> None:
        """Refuse other patients' numbers that are coded otherwise, or in another unit."""
        if levels := self.levels.get(name):
            if not np.isin(values, levels).all():
                raise DataError(f"The network's {name} is {levels[0]:g} or {levels[1]:g}, unlike that of {source}.")
            return
        mean, sd = np.array([[values.mean()], [values.std() or np.nan]])
        check_units(name, self._patients[name].to_numpy(), mean, sd, np.array([np.nan]), lambda _: source)

    def patients_like(self, summaries: Summaries, size: int, seed: int) -> pd.DataFrame:
        """`size` for each group, one group after another."""
        ranks, columns = latent_ranks(self.correlations, size, seed), {}
        for name, order in zip(self.families, ranks, strict=True):
            in_order = (self._discrete if name in self.levels else self._continuous)(name, summaries, size)
            columns[name] = pd.Series(in_order[:, order].ravel(), dtype=in_order.dtype)
        return pd.DataFrame(columns)


def _matched(values: Floats, mean: float, sd: float) -> Floats:
    """A grid lacks a little of the tails. Stretch it to the mean and SD, but not from above zero to below."""
    stretched = mean + (values - values.mean()) * (sd / values.std() if sd else 0.0)
    if values[0] >= 0 and stretched[0] <= 0 < mean:
        return np.asarray(values * mean / values.mean())
    return np.asarray(stretched)
