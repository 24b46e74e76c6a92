"""Several rows of one patient, which a trial's model would count as several patients."""

import re
from typing import Any

import numpy as np
import pandas as pd

from polyarm.errors import DataError
from polyarm.findings import counted, listed
from polyarm.likelihoods.trials import TrialTraits
from polyarm.reading.cells import clean
from polyarm.reading.problems import Log
from polyarm.reading.vocabulary import key
from polyarm.trial.options import TrialReading
from polyarm.trial.reading.formula import is_missing

_NUMBER = "(id|no|nr|num|number|code)"
_IDENTIFIERS = (  # the surest first
    re.compile("usubjid"),
    re.compile(f"(patient|subject|subj|participant|person){_NUMBER}?|(pat|pt|p){_NUMBER}|id(patient|subject)"),
    re.compile("(record)?id"),
)


def _identifier(table: pd.DataFrame) -> str | None:
    return next((name for like in _IDENTIFIERS for name in table.columns if like.fullmatch(key(name))), None)


def _is_crossover(ids: "pd.Series[Any]", frame: pd.DataFrame, traits: TrialTraits) -> bool:
    """Whether a term for each patient can compare the arms within patients. For odds it would double the effect."""
    return traits.is_collapsible and not frame.assign(id=ids).duplicated(["id", "arm"]).any()


def _visit(table: pd.DataFrame, name: str) -> str:
    """An example of --where, from the column of fewest values that tells each patient's rows apart."""
    telling = [other for other in table if other != name and not table.duplicated([name, other]).any()]
    if not telling or table[visit := min(telling, key=lambda other: table[other].nunique())].nunique() > len(table) / 2:
        return "--where COLUMN=VALUE"
    return f'--where "{visit}={clean(table[visit].tolist()[-1])}"'


def _refusal(table: pd.DataFrame, frame: pd.DataFrame, name: str, traits: TrialTraits) -> DataError:
    ids = table[name]
    repeated = [clean(value) for value in ids[ids.duplicated()].unique().tolist()]
    if frame["arm"].groupby(ids).nunique().max() == 1:
        ways = [f"Choose one visit with {_visit(table, name)}."]
        if traits.combines_rows:
            ways.append("To analyse each patient's mean, or total count, give --repeated-patients combine.")
    else:
        ways = ["Some are in several arms."]
        if _is_crossover(ids, frame, traits):
            shared = " and give --residual-sd shared" if traits.has_sd else ""
            ways.append(f"For a crossover trial, add C({name}) to the formula{shared}.")
    return DataError(
        f"'{name}' has {counted(ids.nunique(), 'value')} in {counted(len(ids), 'row')}, and repeats "
        f"{listed(repeated, 3)}. Each row would count as another patient. {' '.join(ways)} If the same label is used "
        "for different patients, give --repeated-patients separate."
    )


def _combined(
    frame: pd.DataFrame, covariates: pd.DataFrame, ids: "pd.Series[Any]", traits: TrialTraits
) -> pd.DataFrame:
    if not traits.combines_rows:
        raise DataError("--repeated-patients combine is for means and counts. Choose one visit with --where.")
    patient = np.where(is_missing(ids), -1 - np.arange(len(ids)), pd.factorize(ids)[0])
    fixed = {"the arm": frame["arm"], **dict(covariates.items())}
    if changing := [str(name) for name, values in fixed.items() if values.groupby(patient).nunique().max() > 1]:
        raise DataError(
            f"--repeated-patients combine: the rows of one patient differ in {listed(changing)}, so they cannot be "
            "combined. Choose one visit with --where."
        )
    if "exposure" in traits.options:
        frame = frame.assign(exposure=frame.get("exposure", 1.0))
    values = (
        frame.drop(columns="arm").groupby(patient).transform("sum" if traits.likelihood.patient_rows_add_up else "mean")
    )
    return values.assign(arm=frame["arm"])[~pd.Index(patient).duplicated()]


def one_row_each(
    table: pd.DataFrame, frame: pd.DataFrame, variables: list[str], traits: TrialTraits, options: TrialReading, log: Log
) -> pd.DataFrame:
    """`frame`, with no patient in it twice. `table` has the same rows, with all the columns of the source."""
    name = _identifier(table)
    if name is None and options.repeated_patients == "combine":
        raise DataError("--repeated-patients combine needs a column named like patient, subject or id.")
    if name is None or "n" in frame or options.repeated_patients == "separate":
        return frame
    named = ~is_missing(table[name])
    if not table[name][named].duplicated().any():
        return frame
    if options.repeated_patients == "combine":
        combined = _combined(frame, table[variables], table[name], traits)
        log.note(
            "data.combined_rows",
            f"{counted(len(frame), 'row')} are combined into {counted(len(combined), 'patient')}, by '{name}'.",
        )
        return combined
    if name in variables and _is_crossover(table[name][named], frame[named], traits):
        return frame
    raise _refusal(table[named], frame[named], name, traits)
