"""Rows that are patients: each arm's totals, and the patients themselves."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.options import ReadOptions
from polyarm.data.patients import PatientRows, is_missing
from polyarm.errors import DataError
from polyarm.findings import counted, listed
from polyarm.likelihoods.base import Likelihood
from polyarm.likelihoods.registry import likelihood_named
from polyarm.reading.cells import first_rows, group
from polyarm.reading.problems import Log, as_argument, columns_argument, shown
from polyarm.reading.shapes.repeats import on_a_later_line
from polyarm.reading.shapes.rows import Rows, same_arm
from polyarm.reading.shapes.validating import check_arms, check_values
from polyarm.reading.vocabulary import IDENTIFIERS, key, may_identify

ARM = "arm"  # in `Rows.carried`: the number by which an arm's patients know it
_MOST_LEVELS = 50  # of text that is another in nearly every row, and is still no identifier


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
        return bool(np.median(rows_per_arm) > 3 or any(key(name) in IDENTIFIERS for name in rows.covariates))
    return bool(np.median(rows_per_arm) > 1)


def to_arms(rows: Rows, likelihood: Likelihood | None, log: Log) -> tuple[Rows, PatientRows, Likelihood]:
    """The patients are in the order of the file, until `in_order_of` the arms that are kept."""
    if extra := [rows.headers[role] for role in ("n", "sd", "se", "diff") if role in rows.values]:
        raise DataError(f"Patient rows have no use for {listed(extra)}. Give --ignore {as_argument(extra)}.")
    rows, likelihood = _with_outcome(rows, likelihood)
    _check(rows, likelihood, log)
    log.stop_on_faults()
    rows = _with_known_outcome(rows, likelihood, log)
    arm = same_arm(rows)
    if rows.categories:
        rows = _with_blank_categories_read(rows, arm, log)
    arms = rows.take(first_rows(arm))
    n = np.bincount(arm).astype(float)
    if n.max() == 1:
        raise DataError("Read as patient rows, every arm has one patient. Are the rows arms, with --mean or --events?")
    values = {role: np.bincount(arm, values).astype(float) for role, values in rows.values.items()} | {"n": n}
    values = likelihood.summarise_patients(rows, arm, values)
    if "time" in likelihood.patient_columns and not likelihood.has_event_times:
        _note_unused_times(rows, log)
    if "time" in values:
        values["time"] = _one_time(rows, arms["time"], arm)
    log.note("data.patient_rows", f"{counted(len(rows), 'row')} are read as patients, in {counted(len(arms), 'arm')}.")
    of_arms, own = _covariates(rows, arm, log)
    arms = replace(arms, values=values, covariates=of_arms).carrying(**{ARM: np.arange(len(arms))})
    if rows.categories:
        check_arms(arms, likelihood, np.ones(len(arms), dtype=bool), log)
        log.stop_on_faults()
    outcome = np.nanargmax(rows.counts, axis=1).astype(float) if rows.categories else rows[likelihood.outcome]
    return (
        arms,
        PatientRows(arm, outcome, likelihood.patient_times(rows), np.nan_to_num(rows["entry"]), own),
        likelihood,
    )


def in_order_of(arms: Rows, patients: PatientRows) -> PatientRows:
    """Those of `arms`, which have been sorted or thinned since `to_arms`."""
    place = np.full(int(patients.arm.max()) + 1, -1)
    place[arms.carried[ARM]] = np.arange(len(arms))
    arm = place[patients.arm]
    order = np.argsort(arm, kind="stable")
    return replace(patients, arm=arm).take(order[arm[order] >= 0])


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
    name = next((name for name in rows.covariates if key(name) in IDENTIFIERS), None)
    if name and not likelihood.patient_rows_add_up:
        patient = group(same_arm(rows), labels := rows.covariates[name])
        advice = f"'{name}' repeats an earlier row's. Give one row a patient, or choose a visit with --where."
        rows.refuse(~is_missing(labels) & on_a_later_line(rows, patient), log, advice)
    for fault in likelihood.patient_faults(rows):
        rows.refuse_fault(fault, ~rows.unreadable, log)
    if "entry" in rows.values:
        blank = np.isnan(rows["entry"]) & ~np.isnan(rows["time"]) & ~rows.unreadable
        advice = "no time of entry, though others in the study have one. Write 0 if there was no delay."
        rows.refuse(blank & (rows.in_study(~np.isnan(rows["entry"])) > 0), log, advice)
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


def _with_blank_categories_read(rows: Rows, arm: Ints, log: Log) -> Rows:
    """A category that is blank for a whole arm was not reported, unless the file leaves every 0 blank."""
    counts = rows.counts
    blank = np.isnan(counts)
    if not blank.any():
        return rows
    if not (counts == 0).any():
        return rows.with_values(**{role: np.nan_to_num(rows[role]) for role in rows.categories})
    unreported = np.column_stack([np.bincount(arm, ~column) == 0 for column in blank.T])[arm]
    unclear = ((blank & ~unreported)[:, :-1] & (counts[:, 1:] == 1)).any(axis=1)
    advice = "a category is blank, but not for the arm's other patients. Write 0 if the patient is not in it."
    rows.refuse(unclear, log, advice)
    log.stop_on_faults()
    filled = np.where(blank & ~unreported, 0.0, counts)
    return rows.with_values(**dict(zip(rows.categories, filled.T, strict=True)))


def _note_unused_times(rows: Rows, log: Log) -> None:
    if any(key(name) == "time" for name in rows.covariates):
        message = "Events are counted out of patients. Their times, and any censoring, are not used."
        message += f" For survival curves, give --status {columns_argument(rows.headers['events'])}."
        log.note("data.event_times_unused", message, severity="caution")


def _one_time(rows: Rows, time: Floats, arm: Ints) -> Floats:
    if not np.array_equal(rows["time"], time[arm], equal_nan=True):
        column = columns_argument(rows.headers["time"])
        raise DataError(
            f"'{rows.headers['time']}' differs between the patients of an arm. For survival curves give --likelihood "
            f"survival; for a constant hazard give --exposure {column} --patient-rows; to count events alone give "
            f"--ignore {column}."
        )
    return time


def is_identifier(name: str, values: NDArray[Any]) -> bool:
    """By its name, or as text that is another for nearly every patient, and is not mistyped numbers."""
    if may_identify(name):
        return True
    if values.dtype != object:
        return False
    known = values[values != ""]
    distinct = pd.unique(known)
    if len(distinct) <= max(_MOST_LEVELS, len(known) / 10):
        return False
    return bool(pd.isna(pd.to_numeric(distinct[:200], errors="coerce")).mean() > 0.5)


def _arm_means(values: Floats, arm: Ints) -> Floats:
    """Of the known values. NaN for an arm that has none."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.bincount(arm, np.where(known, values, 0)) / np.bincount(arm, known)


def _covariates(rows: Rows, arm: Ints, log: Log) -> tuple[dict[str, NDArray[Any]], dict[str, NDArray[Any]]]:
    """Each arm's value or mean, and each patient's own value of those that differ within an arm."""
    first = first_rows(arm)
    of_arms, own, identifiers = {}, {}, []
    for name, values in rows.covariates.items():
        usual = values[first][arm]
        if ((values == usual) | (is_missing(values) & is_missing(usual))).all():
            of_arms[name] = values[first]
        elif is_identifier(name, values):
            identifiers.append(name)
        else:
            own[name] = values
            if values.dtype != object:
                of_arms[name] = _arm_means(values, arm)
    if unexpected := [name for name in identifiers if key(name) not in (*IDENTIFIERS, "id")]:
        log.note("data.identifiers", f"Not kept, as they may identify patients: {listed(unexpected)}.")
    return of_arms, own
