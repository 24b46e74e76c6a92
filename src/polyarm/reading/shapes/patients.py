"""Rows that are patients, summarised as arms."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError
from polyarm.findings import counted, listed
from polyarm.likelihoods.base import Likelihood
from polyarm.likelihoods.registry import likelihood_named
from polyarm.reading.cells import first_rows, group
from polyarm.reading.problems import Log, as_argument, columns_argument, shown
from polyarm.reading.shapes.repeats import on_a_later_line
from polyarm.reading.shapes.rows import Rows, same_arm
from polyarm.reading.shapes.validating import check_values
from polyarm.reading.vocabulary import key

_IDENTIFIERS = ("patient", "patientid", "subject", "subjectid", "subjid", "usubjid", "participant", "participantid")


def are_patients(rows: Rows, options: ReadOptions) -> bool:
    """Rows with no size or precision of their own are patients, if an arm has several."""
    if options.patient_rows or options.outcome:
        return True
    if rows.values.keys() & {"n", "sd", "se", "diff", "variance", "lower", "non_events", "median"}:
        return False
    rows_per_arm = np.bincount(same_arm(rows))
    if rows.categories:
        return bool(rows_per_arm.max() > 1 and np.nansum(rows.counts, axis=1).max() == 1)
    if "exposure" in rows.values or key(rows.headers.get("mean", "")) == "mean":  # two or three may be dose arms
        return bool(np.median(rows_per_arm) > 3 or any(key(name) in _IDENTIFIERS for name in rows.covariates))
    return bool(np.median(rows_per_arm) > 1)


def to_arms(rows: Rows, likelihood: Likelihood | None, log: Log) -> tuple[Rows, Likelihood]:
    if extra := [rows.headers[role] for role in ("n", "sd", "se", "diff") if role in rows.values]:
        raise DataError(f"Patient rows have no use for {listed(extra)}. Give --ignore {as_argument(extra)}.")
    rows, likelihood = _with_outcome(rows, likelihood)
    _check(rows, likelihood, log)
    log.stop_on_faults()
    rows = _with_known_outcome(rows, likelihood, log)
    arm = same_arm(rows)
    arms = rows.take(first_rows(arm))
    n = np.bincount(arm).astype(float)
    if n.max() == 1:
        raise DataError("Read as patient rows, every arm has one patient. Are the rows arms, with --mean or --events?")
    values = {role: np.bincount(arm, values).astype(float) for role, values in rows.values.items()} | {"n": n}
    values = likelihood.summarise_patients(rows, arm, values)
    if "time" in likelihood.patient_columns and any(key(name) == "time" for name in rows.covariates):
        message = "Events are counted out of patients. Their times, and any censoring, are not used."
        log.note("data.event_times_unused", message, severity="caution")
    if "time" in values:
        values["time"] = _one_time(rows, arms["time"], arm)
    log.note("data.patient_rows", f"{counted(len(rows), 'row')} are read as patients, in {counted(len(arms), 'arm')}.")
    return replace(arms, values=values, covariates=_arm_covariates(rows, arm, log)), likelihood


def _with_outcome(rows: Rows, likelihood: Likelihood | None) -> tuple[Rows, Likelihood]:
    """Give a column such as `outcome` or `y` the role that its values, or the likelihood, imply."""
    vague = next((role for role in ("outcome", "y") if role in rows.values), None)
    if vague is None:
        return rows, likelihood or likelihood_named("normal")
    likelihood = likelihood or likelihood_named(_suggested(rows, vague))
    role = likelihood.outcome
    values = {role: rows[vague]} | {other: rows[other] for other in likelihood.patient_columns if other in rows.values}
    headers = {role if name == vague else name: header for name, header in rows.headers.items()}
    return replace(rows, values=values, headers=headers), likelihood


def _suggested(rows: Rows, role: str) -> str:
    """The name of the likelihood that the values of an outcome suggest."""
    if "exposure" in rows.values:
        return "poisson"
    distinct = np.unique(rows[role][~np.isnan(rows[role])])
    if np.isin(distinct, (0, 1)).all():
        return "binomial"
    if len(distinct) == 2:
        raise DataError(
            f"'{rows.headers[role]}' is always {shown(distinct[0])} or {shown(distinct[1])}. Code an event as 1 "
            "and no event as 0, or give --likelihood normal."
        )
    return "normal"


def _check(rows: Rows, likelihood: Likelihood, log: Log) -> None:
    check_values(rows, log)
    name = next((name for name in rows.covariates if key(name) in _IDENTIFIERS), None)
    if name and not likelihood.patient_rows_add_up:
        patient = group(same_arm(rows), labels := rows.covariates[name])
        known = labels != "" if labels.dtype == object else ~np.isnan(labels)
        advice = f"'{name}' repeats an earlier row's. Give one row a patient, or choose a visit with --where."
        rows.refuse(known & on_a_later_line(rows, patient), log, advice)
    for fault in likelihood.patient_faults(rows):
        rows.refuse_fault(fault, np.True_, log)
    if "exposure" in rows.values:
        rows.refuse(np.isnan(rows["exposure"]) & ~np.isnan(rows["events"]) & ~rows.unreadable, log, "no exposure.")


def _with_known_outcome(rows: Rows, likelihood: Likelihood, log: Log) -> Rows:
    unknown: Bools = np.isnan(rows[likelihood.outcome])
    if rows.categories:
        unknown = np.nansum(rows.counts, axis=1) == 0
    if unknown.all():
        raise DataError("No patient has an outcome.")
    if not unknown.any():
        return rows
    studies = rows.study_names(unknown)
    message = f"Left out {counted(int(unknown.sum()), 'patient')} with no outcome, in {listed(studies)}."
    log.note("data.missing_outcomes", message, studies, "caution")
    return rows.take(~unknown)


def _one_time(rows: Rows, time: Floats, arm: Ints) -> Floats:
    if not np.array_equal(rows["time"], time[arm], equal_nan=True):
        column = columns_argument(rows.headers["time"])
        raise DataError(
            f"'{rows.headers['time']}' differs between the patients of an arm, and polyarm does not fit survival "
            f"curves. For a constant hazard give --exposure {column} --patient-rows; "
            f"to count events alone give --ignore {column}."
        )
    return time


def _arm_covariates(rows: Rows, arm: Ints, log: Log) -> dict[str, NDArray[Any]]:
    first = first_rows(arm)
    covariates, averaged, dropped = {}, [], []
    for name, values in rows.covariates.items():
        own = values[first][arm]
        if ((values == own) | ((values != values) & (own != own))).all():
            covariates[name] = values[first]
        elif key(name) in (*_IDENTIFIERS, "id"):
            continue
        elif values.dtype == object:
            dropped.append(name)
        else:
            known = ~np.isnan(values)
            with np.errstate(invalid="ignore"):
                covariates[name] = np.bincount(arm, np.where(known, values, 0)) / np.bincount(arm, known)
            averaged.append(name)
    if averaged:
        message = f"Each arm has the mean of its patients' known values of {listed(averaged)}."
        log.note("data.averaged_covariates", message)
    if dropped:
        log.note("data.varying_text", f"Text that differs within an arm cannot be a covariate: {listed(dropped)}.")
    return covariates
