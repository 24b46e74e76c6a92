"""`Adjustment`: a regression on the patients' own covariates, in which aggregate arms have made-up patients."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from polyarm.arrays import Floats, Ints
from polyarm.data.network import Network
from polyarm.data.targets import Target
from polyarm.errors import DataError, ModelError
from polyarm.findings import listed
from polyarm.model.effects.formulas import Covariates
from polyarm.model.effects.regression import (
    BASELINE_RISK,
    Prognostic,
    Regression,
    arm_column,
    check_numbers,
    describe_values,
    widenings_of,
)
from polyarm.model.options import Model
from polyarm.model.patients.cases import complete, has_own_covariates, patient_header
from polyarm.model.patients.population import EVERYONE, Cohort, find_population, target_patients
from polyarm.model.patients.summaries import Patterns, Summaries
from polyarm.reading.targets import named_as_in

_MADE_UP = 4096  # patients for an arm, at first
_FEWEST_MADE_UP = 512
_MOST_MADE_UP = 4_000_000  # in all the arms
_MOST_LEVELS = 30


def patient_variables(network: Network, model: Model) -> dict[str, str]:
    """The header of each variable of the formulas that differs between the patients of an arm."""
    if network.patient_rows is None:
        names = []
    else:
        names = [name for text in (model.regression, model.prognostic) if text for name in Covariates(text).variables]
    found = {name: header for name in names if (header := patient_header(network, name))}
    if model.prognostic and not found:
        raise ModelError(
            "--prognostic needs patient rows, with covariates that differ between the patients of an arm. Whatever "
            "a study's patients share is already in its baseline."
        )
    return found


class Adjustment(Regression):
    """`columns` are those that modify the effects. They come first among `all_columns`.

    Each column that is `varying` within arms also has a prognostic slope. `network` lacks any incomplete cases.
    """

    def __init__(self, network: Network, model: Model, variables: dict[str, str], *, is_linear: bool) -> None:
        """If the outcome `is_linear` in the predictor, an aggregate arm may need only its covariates' means."""
        self.formula = Covariates(model.regression or "1")
        self.prognostic = Covariates(model.prognostic or "1")
        self.on_baseline_risk = False
        names = list(dict.fromkeys([*self.formula.variables, *self.prognostic.variables]))
        if BASELINE_RISK in names:
            raise ModelError(f"{BASELINE_RISK} cannot be combined with the patients' own covariates.")
        self.network = complete(network, list(variables.values()), may_drop=model.complete_cases)
        self.left_out = np.bincount(network.study, np.nan_to_num(network.n - self.network.n)).astype(np.intp)
        self.is_own = has_own_covariates(self.network, list(variables.values()))
        if not self.is_own.any():
            raise DataError(f"No patient has a value of {listed(list(variables))}.")
        self._of_arms = {name: arm_column(network, name) for name in names if name not in variables}
        self.headers = {name: variables.get(name) or str(network.covariate_header(name)) for name in names}
        self._is_plain = all([term] == own for term, own in (self.formula.terms | self.prognostic.terms).items())
        self._is_linear = is_linear and self._is_plain

        patients, patient_arms = self._own_patients(variables)
        text = f"{self.formula.text} {self.prognostic.text}"
        types = {str(name): values.dtype for name, values in (*patients.items(), *self._of_arms.items())}
        self.categorical = {name for name in names if types[name].kind != "f" or f"C({name})" in text}
        self.patterns = Patterns(patients, network.study[patient_arms], self.categorical, model)
        for name, levels in self.patterns.levels.items():
            if len(levels) > _MOST_LEVELS:
                raise DataError(f"{name} has {len(levels):,} levels, and a covariate may have {_MOST_LEVELS}.")
        made_up, made_up_arms = self._made_up(0)
        self.arm = np.concatenate([patient_arms, made_up_arms])
        self.observed = pd.concat([self._with_arm_values(patients, patient_arms), made_up], ignore_index=True)
        sizes = np.where(np.isnan(self.network.n), np.nanmedian(self.network.n), self.network.n)
        weights = (sizes / np.bincount(self.arm))[self.arm]
        self.centre = {name: self._typical(name, weights) for name in names}
        self.centre = self.settle(dict(model.centre))
        self._lay_out(weights)
        self._cohorts: dict[object, Cohort] = {}

    def _own_patients(self, variables: dict[str, str]) -> tuple[pd.DataFrame, Ints]:
        rows = self.network.patient_rows
        assert rows is not None
        own = self.is_own[rows.arm]
        columns = {name: rows.covariates[header][own] for name, header in variables.items()}
        patients = pd.DataFrame({name: pd.Series(values, dtype=values.dtype) for name, values in columns.items()})
        for name in variables:
            check_numbers(name, patients[name])
        return patients, rows.arm[own]

    def _with_arm_values(self, patients: pd.DataFrame, arms: Ints) -> pd.DataFrame:
        return patients.assign(**{name: values.to_numpy()[arms] for name, values in self._of_arms.items()})

    def _made_up(self, refinement: int) -> tuple[pd.DataFrame, Ints]:
        """Patients for every arm without its own, and the arm of each."""
        network, arms = self.network, np.flatnonzero(~self.is_own)
        if not len(arms):
            return pd.DataFrame(), arms
        size = _MADE_UP * 4 ** min(refinement, 2)
        while size > _FEWEST_MADE_UP and (size * len(arms) > _MOST_MADE_UP or self._is_linear):
            size //= 2
        columns = {name: values[arms] for name, values in network.covariates.items()}
        for name, header in self.headers.items():  # a formula may spell a name in another case
            columns |= {name + own[len(header) :]: values for own, values in columns.items() if own.startswith(header)}
        summaries = Summaries(
            columns,
            [network.studies[s] for s in network.study[arms]],
            network.n[arms],
            needs_sd=~(self._is_linear | (self._is_plain & network.is_contrast[arms])),
            way_out="An arm without its patients' own values needs it. Fill it in, or --exclude the study.",
        )
        each = np.repeat(arms, size)
        return self._with_arm_values(self.patterns.patients_like(summaries, size, refinement), each), each

    def _matrix(self, frame: pd.DataFrame) -> pd.DataFrame:
        coded = self._coded(frame)
        parts = [formula.matrix(coded) for formula in (self.formula, self.prognostic) if formula.terms]
        joined = pd.concat(parts, axis=1)
        return joined.loc[:, ~joined.columns.duplicated()]

    def _lay_out(self, weights: Floats) -> None:
        network, table = self.network, self._matrix(self.observed)
        self.all_columns = list(map(str, table.columns))
        self.columns = self.formula.column_names
        self._origin = self._row(self.centre)
        matrix = np.ascontiguousarray(table.to_numpy() - self._origin)
        for name, values in zip(self.all_columns, matrix.T, strict=True):
            if studies := network.study_names(np.bincount(self.arm, ~np.isfinite(values)) > 0):
                raise DataError(
                    f"{name} cannot be computed for some patients of {listed(studies)}. For aggregate arms, --margins "
                    "can keep a covariate above 0."
                )
            if np.ptp(values) == 0:
                raise DataError(f"{name} is the same for every patient, so it has no slope.")
        self.everyone = Cohort(EVERYONE, self.observed, matrix, weights, network.study[self.arm])
        self.arm_means = _means_by(self.arm, matrix, weights)
        within = np.sqrt(weights @ (matrix - self.arm_means[self.arm]) ** 2 / weights.sum())
        self.varying = np.flatnonzero(within > 1e-9 * np.abs(matrix).max(axis=0))
        if idle := [self.all_columns[k] for k in range(len(self.columns), len(within)) if k not in self.varying]:
            raise ModelError(f"--prognostic: the patients of an arm do not differ in {listed(idle)}. Leave it out.")
        self.units = within[self.varying]
        self.study_means = _means_by(network.study[self.arm], matrix, weights)
        # A contrast may be adjusted for chance differences between its arms.
        contrasts = np.flatnonzero(network.is_contrast)[:, None], self.varying
        self.arm_means[contrasts] = self.study_means[network.study][contrasts]
        self.design = self.arm_means[:, : len(self.columns)]

    @property
    def prognostic_columns(self) -> Prognostic:
        widths = self.all_widenings / self.all_spreads
        names = [self.all_columns[k] for k in self.varying]
        return Prognostic(names, self.arm_means[:, self.varying], widths[self.varying])

    def _about_arm_means(self, matrix: Floats, arm: Ints) -> dict[int, Floats]:
        scaled = (matrix[:, self.varying] - self.arm_means[:, self.varying][arm]) / self.units
        firsts = np.flatnonzero(np.diff(arm, prepend=-1))
        return dict(zip(arm[firsts].tolist(), np.split(scaled, firsts[1:]), strict=True))

    @cached_property
    def arm_covariates(self) -> dict[int, Floats]:
        """For each arm, (patient, varying column): from the arm's mean, in `units`."""
        return self._about_arm_means(self.everyone.matrix, self.arm)

    def made_up_covariates(self, refinement: int) -> dict[int, Floats]:
        """The same for the aggregate arms. Each refinement makes up other patients, and more."""
        if not refinement:
            return self.arm_covariates
        frame, arm = self._made_up(refinement)
        return self._about_arm_means(self._matrix(frame).to_numpy() - self._origin, arm)

    @cached_property
    def _deviations(self) -> Floats:
        """Whose plain mean squares are the weighted variances of `all_columns`."""
        everyone = self.everyone
        scales = np.sqrt(everyone.weights / everyone.weights.mean())
        return np.asarray((everyone.matrix - everyone.means) * scales[:, None])

    @cached_property
    def all_spreads(self) -> Floats:
        return np.asarray(np.sqrt((self._deviations**2).mean(axis=0)))

    @cached_property
    def all_widenings(self) -> Floats:
        return widenings_of(self._deviations / self.all_spreads)

    def spreads(self, unit: float) -> Floats:
        return self.all_spreads[: len(self.columns)]

    def widenings(self) -> Floats:
        return self.all_widenings[: len(self.columns)]

    def distance(self, given: Mapping[str, float | str]) -> Floats:
        return (self._row(self.settle(given)) - self._origin)[: len(self.columns)]

    def reported_distance(self, model: Model) -> Floats:
        return self.cohort(model).means[: len(self.columns)]

    def cohort(self, model: Model) -> Cohort:
        """The model's population, in which any covariate that it is reported `at` has that value."""
        key = model.population, model.at
        if key not in self._cohorts:
            self._cohorts[key] = self._population(model) if not model.at else self._at(model)
        return self._cohorts[key]

    def _at(self, model: Model) -> Cohort:
        whole, values = self.cohort(replace(model, at=())), self.settle(dict(model.at))
        given = {name: values[name] for name, _ in model.at}
        frame = whole.frame.assign(**given)
        name = f"{whole.name}, with {describe_values(given)}"
        return Cohort(name, frame, self._matrix_for(frame, name), whole.weights, whole.study)

    def _population(self, model: Model) -> Cohort:
        population, studies = model.population, self.network.studies
        if population is None:
            return self.everyone
        if isinstance(population, Target):
            population = named_as_in(self.network, population)
            frame = target_patients(population, self, self.patterns, needs_sd=not self._is_linear)
            weights = np.ones(len(frame)) if population.weights is None else population.weights
            return Cohort(population.name, frame, self._matrix_for(frame, population.name), weights, None)
        rows = np.flatnonzero(self.everyone.study == find_population(studies, population))
        return self.everyone.take(rows, f"the patients of {population}")

    def _matrix_for(self, frame: pd.DataFrame, name: str) -> Floats:
        for covariate in self.categorical:
            if unknown := [repr(level) for level in frame[covariate].unique() if level not in self.levels(covariate)]:
                raise DataError(f"In {name}, {covariate} is {listed(unknown)}, as in no study.")
        matrix = np.asarray(self._matrix(frame).to_numpy() - self._origin)
        if failed := [self.all_columns[k] for k in np.flatnonzero(~np.isfinite(matrix).all(axis=0))]:
            raise DataError(f"{listed(failed)} cannot be computed for some patients of {name}.")
        return matrix

    def pinned(self, model: Model) -> Target:
        """The model's population as patients, so that it stays the same in a fit of other studies."""
        return self.cohort(replace(model, at=())).as_target()


def _means_by(group: Ints, matrix: Floats, weights: Floats) -> Floats:
    sums = np.column_stack([np.bincount(group, weights * values) for values in matrix.T])
    return np.asarray(sums / np.bincount(group, weights)[:, None])
