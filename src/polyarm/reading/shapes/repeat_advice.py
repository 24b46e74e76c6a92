"""What to tell the user about a study that has the same arms in several rows."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyarm.arrays import Bools
from polyarm.findings import listed
from polyarm.reading.cells import Column, first_rows, group
from polyarm.reading.problems import as_argument, where_flag
from polyarm.reading.shapes.rows import Rows

_UNITS = r"hours?|hrs?|days?|weeks?|wks?|months?|mos?|years?|yrs?"
TIME_POINT = re.compile(rf"\b(\d+(\.\d+)?[ -]?({_UNITS}|[hdwmy])|(hour|day|week|month|year|visit) ?\d+)\b", re.I)
_OCCASION = re.compile(r"hour|day|week|month|visit|time|follow|outcome|endpoint|^fu\b", re.IGNORECASE)
_DOSING = re.compile(r"dos(e|ing|age)|regimen|schedule|(/|per)[ _.]?(hour|day|week|month)|(?<![a-z])mg", re.IGNORECASE)
_GROUPING = re.compile("subgroup|strat|^year$", re.IGNORECASE)


def telling_column(rows: Rows, repeated: Bools) -> Column | None:
    """The column that tells apart most of the repeated arms. Numbers do so by chance, unless their header is apt."""
    candidates: dict[str, NDArray[Any]] = {name: values for name, values in rows.covariates.items() if name}
    if "time" in rows.values and ", " not in rows.headers["time"]:
        candidates[rows.headers["time"]] = rows["time"]
    arm = rows.treatment_in_study[repeated]
    best, best_merit = None, (False, 0)
    for header, values in candidates.items():
        column = Column.of(header, values)
        apt = bool(_OCCASION.search(header) or _GROUPING.search(header))
        if column.blank.any() or _DOSING.search(header) or not (apt or values.dtype == object):
            continue
        within = group(rows.study, values)
        alone = np.bincount(within)[within][repeated] < 2
        if alone.all() or (alone.any() and not _OCCASION.search(header)):
            continue  # it describes single arms, as a dose does
        told_apart = len(first_rows(group(arm, values[repeated]))) - len(np.unique(arm))
        if told_apart and (apt, told_apart) > best_merit:
            best, best_merit = column, (apt, told_apart)
    return best


def is_occasion(column: Column, rows: Bools) -> bool:
    """Whether the column names the times or outcomes at which the same patients are counted."""
    return bool(_OCCASION.search(column.header) or column.marks(TIME_POINT.search)[rows].all())


def _same_patients(rows: Rows, repeated: Bools, column: Column) -> bool:
    """Whether some study's repeated arms have the same sizes, or at several times nearly the same."""
    arm = rows.treatment_in_study
    if np.isnan(rows["n"]).all():
        return bool(_OCCASION.search(column.header))
    most = np.zeros(len(rows))
    np.fmax.at(most, arm, rows["n"])
    alike = rows["n"] >= most[arm] * (0.75 if is_occasion(column, repeated) else 1)
    halved = rows["n"] < 0.7 * np.bincount(rows.study, rows["n"])[rows.study] / np.bincount(rows.study)[rows.study]
    differs = ~alike | (halved & (not is_occasion(column, repeated)))
    return bool((repeated & (rows.in_study(repeated & differs) == 0)).any()) and column.header.casefold() != "year"


def choice_of_rows(rows: Rows, column: Column, repeated: Bools) -> str:
    """The flag that reads one of the column's values: of those in the repeated rows, the commonest in the file."""
    codes, values = column.labels
    present = np.unique(codes[repeated])
    commonest = present[np.bincount(codes)[present].argmax()]
    holds = listed([values[code] for code in present])
    flag = where_flag(f"{column.header}={values[commonest]}")
    if lost := rows.study_names(rows.in_study(codes == commonest) == 0):
        flag += f", which leaves out {listed(lost)}"
    return f"'{column.header}' tells the rows apart ({holds}). To read one, give {flag}"


def advice_on_repeats(rows: Rows, repeated: Bools, *, in_pairs: bool) -> str:
    column = telling_column(rows, repeated)
    if column is None:
        arms = "" if in_pairs else ", or label them in an `arm` column"
        advice = f"If the rows hold different patients, give --repeated-arms{arms}."
        return f"{advice} If not, remove one entry, or leave the study out with --exclude."
    choice = choice_of_rows(rows, column, repeated)
    if _same_patients(rows, repeated, column):
        if (rows.in_study(~repeated)[repeated] > 0).all():
            return f"{choice}. If instead the rows are separate arms, give --repeated-arms."
        return f"The same patients must not count twice. {choice}."
    if in_pairs and len(np.unique(rows.treatment[repeated])) == 2:
        separate = "--repeated-arms"
    else:
        separate = f"--study {as_argument([rows.headers['study'].split(', ')[0], column.header])}"
    return f"{choice}. If instead the rows hold different patients, give {separate}."
