"""The covariates of a meta-regression: their values in each arm, their centre, and their values anywhere else."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyarm.arrays import Floats
from polyarm.data.network import Network
from polyarm.errors import DataError, ModelError
from polyarm.findings import listed
from polyarm.likelihoods.base import Observations
from polyarm.model.effects.formulas import Covariates
from polyarm.model.options import Model

BASELINE_RISK = "baseline_risk"  # not a column: each study's fitted predictor for the reference


def _header(network: Network, name: str) -> str:
    header = network.covariate_header(name)
    if header is None:
        known = listed([*network.covariates, BASELINE_RISK], 30)
        raise DataError(f"The regression needs a column {name!r} with one value for each arm. It can use: {known}.")
    return header


def arm_column(network: Network, name: str) -> "pd.Series[float] | pd.Series[str]":
    values = pd.Series(network.covariates[_header(network, name)])
    missing = (values.isna() | (values == "")).to_numpy()
    if studies := network.study_names(missing):
        raise DataError(f"{name} is missing in {listed(studies, 30)}. Fill it in, or leave them out with --exclude.")
    check_numbers(name, values)
    return values


def check_numbers(name: str, values: "pd.Series[float] | pd.Series[str]") -> None:
    if values.dtype != float and 0.5 <= pd.to_numeric(values, errors="coerce").notna().mean() < 1:
        words = sorted(set(map(str, values[pd.to_numeric(values, errors="coerce").isna()])))
        raise DataError(f"{name} is mostly numbers, but also holds {listed([repr(word) for word in words])}.")


def widenings_of(standardised: Floats) -> Floats:
    """For each column, how much wider its default prior must be because the other columns nearly repeat it.

    A year and its square need large slopes that almost cancel. Up to a threefold inflation the prior allows that.
    """
    triangle = np.linalg.qr(standardised / np.sqrt(len(standardised)), "r")
    return np.asarray(np.maximum(np.linalg.norm(np.linalg.pinv(triangle, 1e-9), axis=1) / 3, 1.0))


class Prognostic(NamedTuple):
    """Columns that predict a patient's outcome. A default prior's SD is in proportion to their `widths`."""

    names: list[str]
    arm_means: Floats  # (arm, column), from the centre
    widths: Floats


class Regression:
    """`columns` name the slopes. `design` (arm, column) is measured from `centre`, where every column is zero.

    Baseline risk, if used, is the last column. Its place in `design` holds zeros, as the engine supplies its value.
    """

    def __init__(self, network: Network, model: Model, observations: Observations) -> None:
        self.formula = Covariates(model.regression or "")
        self.on_baseline_risk = BASELINE_RISK in self.formula.terms
        if self.on_baseline_risk:
            self.formula.drop(BASELINE_RISK)
        if BASELINE_RISK in self.formula.variables:
            raise ModelError(f"{BASELINE_RISK} can only be a term of its own in the formula.")
        if not self.on_baseline_risk and not self.formula.terms:
            raise ModelError(f"The regression {model.regression!r} has no covariate.")
        self.headers = {name: _header(network, name) for name in self.formula.variables}
        self.observed = pd.DataFrame({name: arm_column(network, name) for name in self.formula.variables})
        self.categorical = {
            name
            for name in self.formula.variables
            if self.observed[name].dtype != float or f"C({name})" in self.formula.text
        }
        weights = 1 / network.arm_count[network.study]
        self.centre: dict[str, float | str] = {name: self._typical(name, weights) for name in self.formula.variables}
        self.crude_risks = observations.start[(network.treatment == network.reference_index) & ~network.is_contrast, -1]
        if self.on_baseline_risk:
            self.centre[BASELINE_RISK] = float(self.crude_risks.mean()) if len(self.crude_risks) else 0.0
        self.centre = self.settle(dict(model.centre))
        matrix = self._matrix(self.observed)
        self.columns: list[str] = [*matrix.columns, *[BASELINE_RISK] * self.on_baseline_risk]
        self._origin = self._row(self.centre)
        self.design = np.zeros((len(network.study), len(self.columns)))
        self.design[:, : matrix.shape[1]] = matrix.to_numpy() - self._origin[: matrix.shape[1]] if matrix.size else 0.0
        self._check(network, matrix.shape[1])

    def _typical(self, name: str, weights: Floats) -> float | str:
        if name not in self.categorical:
            return float(np.average(self.observed[name], weights=weights))
        codes, levels = pd.factorize(self.observed[name])
        totals: dict[float | str, float] = dict(zip(levels.tolist(), np.bincount(codes, weights).round(6), strict=True))
        return min(totals, key=lambda level: (-totals[level], level))

    @property
    def modifiers(self) -> list[str]:
        """The covariates that act on the effects."""
        return [name for name in self.centre if name in self.formula.variables or name == BASELINE_RISK]

    def levels(self, name: str) -> list[float | str]:
        return sorted(self.observed[name].unique().tolist())

    def _check(self, network: Network, count: int) -> None:
        for name, values in zip(self.columns[:count], self.design.T, strict=False):
            if studies := network.study_names(~np.isfinite(values)):
                raise DataError(f"{name} cannot be computed for {listed(studies)}.")
            if np.ptp(values) == 0:
                raise DataError(f"{name} is the same in every arm, so it cannot modify the effects.")
        for name in self.categorical:
            if self.observed[name].nunique() < 2:
                raise DataError(f"{name} is the same in every arm, so it cannot modify the effects.")

    def settle(self, given: Mapping[str, float | str]) -> dict[str, float | str]:
        """A value for every covariate: those given, checked, and the centre for the rest."""
        values = dict(self.centre)
        for name, value in given.items():
            if name not in values:
                raise ModelError(f"{name!r} is not a covariate of the regression, which has {listed(list(values))}.")
            try:
                values[name] = value if name in self.categorical and isinstance(values[name], str) else float(value)
            except ValueError:
                raise ModelError(f"{name} takes a number, not {value!r}.") from None
            if name in self.categorical and values[name] not in self.levels(name):
                levels = [str(level) for level in self.levels(name)]
                raise ModelError(f"{name} has no level {value!r}; it has {listed(levels)}.")
        return values

    def _coded(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The centre is the base level of each categorical covariate."""
        coded = frame.copy()
        for name in self.categorical:
            levels = sorted(self.levels(name), key=lambda level: level != self.centre[name])
            coded[name] = pd.Categorical(frame[name], levels)
        return coded

    def _matrix(self, frame: pd.DataFrame) -> pd.DataFrame:
        return self.formula.matrix(self._coded(frame)) if self.formula.terms else pd.DataFrame()

    def _row(self, values: Mapping[str, float | str]) -> Floats:
        risk = [float(values[BASELINE_RISK])] if self.on_baseline_risk else []
        row = np.concatenate([self._matrix(pd.DataFrame([values])).to_numpy().ravel(), risk])
        if not np.isfinite(row).all():
            raise ModelError(f"The regression cannot be computed at {describe_values(values)}.")
        return row

    def distance(self, given: Mapping[str, float | str]) -> Floats:
        """The row of the design at other covariate values."""
        return self._row(self.settle(given)) - self._origin if given else np.zeros(len(self.columns))

    def reported_distance(self, model: Model) -> Floats:
        """The row of the design that effects are given at."""
        return self.distance(dict(model.at))

    def spreads(self, unit: float) -> Floats:
        """The SD of each column, and `unit` for baseline risk, whose slope has no unit."""
        return np.where(np.array(self.columns) == BASELINE_RISK, unit, self.design.std(axis=0))

    def widenings(self) -> Floats:
        used = self.design.std(axis=0) > 0
        widenings = np.ones(len(self.columns))
        if used.sum() > 1:
            scaled = (self.design[:, used] - self.design[:, used].mean(axis=0)) / self.design[:, used].std(axis=0)
            widenings[used] = widenings_of(scaled)
        return widenings

    def observed_range(self, name: str) -> tuple[float, float]:
        values = self.crude_risks if name == BASELINE_RISK else self.observed[name].to_numpy()
        return float(values.min()), float(values.max())


def describe_values(values: Mapping[str, float | str]) -> str:
    return ", ".join(
        f"{name} = {value if isinstance(value, str) else f'{value:.4g}'}" for name, value in values.items()
    )
