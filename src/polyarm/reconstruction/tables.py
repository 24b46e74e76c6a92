"""The file of points and the file of numbers at risk, each as a frame with standard columns."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from polyarm.arrays import Floats
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError
from polyarm.findings import listed
from polyarm.reading.cells import Column, clean, is_unnamed
from polyarm.reading.formats.table import Table
from polyarm.reading.numbers import notation_of, numbers
from polyarm.reading.problems import Log, rows_listed
from polyarm.reading.sources import load_table, with_hidden_rows_noted
from polyarm.reading.vocabulary import ROLES, key

LABELS = ("study", "treatment")
_NAMES = {
    "time": "time t x times days weeks months years day week month year timedays timeweeks timemonths timeyears",
    "treatment": "arm group curve strata",
    "events": "events totalevents",
    "survival": "survival surv s y survivalpercent percentsurvival survivalprobability probability",
    "at_risk": "atrisk nrisk natrisk numberatrisk noatrisk numbersatrisk risk n",
    "censored": "censored numbercensored",
}
_ROLES = {name: role for name, role in ROLES.items() if role in LABELS} | {
    name: role for role, names in _NAMES.items() for name in names.split()
}
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?%?")
_TIME_HEADER = re.compile(
    r"(?:(?:x|t|time|day|week|month|year)[ _]?)?(\d+(?:[.,]\d+)?) ?(?:d|w|m|mo|y|days?|weeks?|months?|years?)?", re.I
)
_BRACKETS = re.compile(r"(.*?) ?[(\[](.*)[)\]]")


def _load(source: Any, options: ReadOptions, log: Log) -> Table:
    table = with_hidden_rows_noted(load_table(source, options))
    log.notes += table.notes
    return table


def _is_bare(table: Table) -> bool:
    """Whether it is two columns whose first row of numbers was taken for a header."""
    return len(table.columns) == 2 and all(_NUMBER.fullmatch(column.header) for column in table.columns)


def _with_header_as_row(table: Table) -> Table:
    columns = [
        Column.of(f"column {k}", np.array([column.header, *column.cells[column.codes]], dtype=object))
        for k, column in enumerate(table.columns, 1)
    ]
    return replace(table, columns=tuple(columns), line=np.append(table.line[0] - 1, table.line))


def _by_role(table: Table, roles: tuple[str, ...]) -> tuple[dict[str, Column], list[Column]]:
    """The columns that have one of the roles, and the others. A role's own name comes before its other spellings."""
    found = {}
    for role in roles:
        matches = [column for column in table.columns if _ROLES.get(key(column.header)) == role]
        matches = [column for column in matches if key(column.header) == key(role)] or matches
        if len(matches) > 1:
            raise DataError(f"{listed([column.header for column in matches])} could each be `{role}`. Keep one.")
        if matches:
            found[role] = matches[0]
    return found, [column for column in table.columns if column not in found.values()]


def _long_columns(table: Table, value: str, further: tuple[str, ...], log: Log) -> dict[str, Column]:
    """Two columns with other names are the time and the `value`, in that order."""
    found, others = _by_role(table, (*LABELS, "time", value, *further))
    missing = [role for role in ("time", value) if role not in found]
    if missing and len(table.columns) == 2 and len(others) == len(missing):
        for role, column in zip(missing, others, strict=True):
            found[role] = column
            log.note("reconstruction.columns", f"'{column.header}' is read as `{role}`.")
    elif missing:
        raise DataError(
            f"There is no column `{missing[0]}`. Name the columns study, treatment, time and {value}. {table.listing()}"
        )
    else:
        _note_unused(others, log)
    return found


def _note_unused(columns: list[Column], log: Log) -> None:
    if columns:
        log.note("reconstruction.unused_columns", f"Columns not used: {listed([item.header for item in columns])}.")


def _numbers(column: Column, table: Table, options: ReadOptions, *, whole: bool = False) -> Floats:
    values, faults = numbers(column, notation_of(options, table.point_usual, table.columns), whole=whole)
    for cell, fault in faults.items():
        row = int(np.argmax(column.codes == cell))
        raise DataError(f"Row {table.line[row]}, {column.header}: {column.at(row)!r} {fault}.")
    if whole and (wrong := (values < 0) | (values % 1 > 0)).any():
        row = int(wrong.argmax())
        raise DataError(f"Row {table.line[row]}, {column.header}: {column.at(row)} is not a count of patients.")
    return values


def _frame(found: dict[str, Column], table: Table, options: ReadOptions) -> pd.DataFrame:
    """With the labels and the totals of events, which any layout may have."""
    frame = pd.DataFrame({"events": np.nan}, index=table.line)
    for role in LABELS:
        if role in found:
            if (unnamed := is_unnamed(found[role])).any():
                raise DataError(f"No {role} is named in {rows_listed(table.line[unnamed])}. Name it in every row.")
            frame[role] = found[role].text
    if "events" in found:
        frame["events"] = _numbers(found["events"], table, options, whole=True)
    return frame


def _counts(column: Column, table: Table, options: ReadOptions) -> dict[str, Floats]:
    """From cells such as 120, or 120 (3)."""

    def part(cell: Any, place: int) -> Any:
        match = _BRACKETS.fullmatch(clean(cell))
        parts = match.groups() if match else (cell, "")
        return "" if parts[place] in ("..", "··") else parts[place]

    at_risk = column.rewritten(lambda cell: part(cell, 0))
    censored = column.rewritten(lambda cell: part(cell, 1))
    return {
        "at_risk": _numbers(at_risk, table, options, whole=True),
        "censored": _numbers(censored, table, options, whole=True),
    }


def read_points(source: Any, options: ReadOptions, log: Log) -> pd.DataFrame:
    """`time`, `survival`, `events` and any labels."""
    table = _load(source, options, log)
    if _is_bare(table) and not _has_default_headers(source):
        table = _with_header_as_row(table)
    found = _long_columns(table, "survival", ("events",), log)
    frame = _frame(found, table, options)
    frame["time"] = _numbers(found["time"], table, options)
    survival = found["survival"].rewritten(lambda cell: cell.removesuffix("%") if isinstance(cell, str) else cell)
    frame["survival"] = _numbers(survival, table, options)
    if (blank := frame[["time", "survival"]].isna().any(axis=1)).any():
        raise DataError(f"The time or the survival is missing in {rows_listed(frame.index[blank])}. Give both.")
    return frame


def _has_default_headers(source: Any) -> bool:
    """pandas numbers the columns of a frame that has no names for them."""
    return isinstance(source, pd.DataFrame) and source.columns.equals(pd.RangeIndex(2))


def _wide(table: Table, options: ReadOptions, log: Log) -> pd.DataFrame:
    found, others = _by_role(table, (*LABELS, "events"))
    times = {column: match[1] for column in others if (match := _TIME_HEADER.fullmatch(column.header))}
    others = [column for column in others if column not in times]
    if "treatment" not in found and len(others) == 1:
        found["treatment"] = others.pop()
    _note_unused(others, log)
    labels = _frame(found, table, options)
    headers = Column.of("the header", np.array(list(times.values()), dtype=object))
    header_row = replace(table, line=np.full(len(times), table.line[0] - 1))
    return pd.concat(
        labels.assign(time=time, **_counts(column, table, options))
        for column, time in zip(times, _numbers(headers, header_row, options), strict=True)
    )


def _long(table: Table, options: ReadOptions, log: Log) -> pd.DataFrame:
    found = _long_columns(table, "at_risk", ("events", "censored"), log)
    frame = _frame(found, table, options).assign(**_counts(found["at_risk"], table, options))
    frame["time"] = _numbers(found["time"], table, options)
    if "censored" in found:
        if frame["censored"].notna().any():
            raise DataError("The censored are counted both in brackets and in a column. Keep one.")
        frame["censored"] = _numbers(found["censored"], table, options, whole=True)
    if (blank := frame["time"].isna()).any():
        raise DataError(f"The time is missing in {rows_listed(frame.index[blank])}.")
    return frame


def read_at_risk(source: Any, options: ReadOptions, log: Log) -> pd.DataFrame:
    """`time`, `at_risk`, `censored`, `events` and any labels, from a long table or one with times as its headers."""
    table = _load(source, options, log)
    if _is_bare(table) and len(table.line) > 1:
        return _long(table if _has_default_headers(source) else _with_header_as_row(table), options, log)
    has_counts = "at_risk" in _by_role(table, ("at_risk",))[0] and "time" in _by_role(table, ("time",))[0]
    if not has_counts and any(_TIME_HEADER.fullmatch(column.header) for column in table.columns):
        return _wide(table, options, log)
    return _long(table, options, log)
