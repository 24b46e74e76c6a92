"""Whether a table holds patients' survival, and which columns give each time and status."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.data.options import COLUMN_OPTIONS, ReadOptions
from polyarm.errors import DataError
from polyarm.findings import listed
from polyarm.likelihoods.registry import asks_for_event_times
from polyarm.likelihoods.survival import LIKELIHOOD as SURVIVAL
from polyarm.reading.cells import Column, group, is_first
from polyarm.reading.columns.roles import study_of_rows
from polyarm.reading.columns.statuses import as_status, is_of_censoring, names_censoring
from polyarm.reading.formats.table import Table
from polyarm.reading.numbers import Notation, numbers
from polyarm.reading.problems import columns_argument, rows_listed
from polyarm.reading.vocabulary import FALLBACK_ROLES, ROLES, key, may_identify

_TIMES = re.compile(
    r"time(days|weeks|months|years)?|futime|survtime|survivaltime|eventtime|timetoevent|aval"
    r"|t?stop|stoptime|exit|exittime"
)
_STATUSES = re.compile(r"status|fustat|(event|survival|vital)status|death|dead|died")
_ENTRIES = re.compile(r"entry|entrytime|timeofentry|delayedentry")
_STARTS = re.compile(r"t?start|starttime|t0")
_INTERVALS = re.compile(r"time2|(t|time)?(left|right)(time)?|[lr]time|time(lower|upper)|(lower|upper)time")
_OF_ARMS = ("n", "sd", "se", "diff", "variance", "exposure", "mean")  # roles that no survival row has
_OTHER_OUTCOMES = ("n", "exposure", "mean", "median", "diff", "outcome", "categories")


def with_survival_columns(table: Table, options: ReadOptions) -> tuple[Table, ReadOptions]:
    """If the rows are survival times: with a status of 0 and 1, and with options that name it as the events."""
    free = _free(table, options)
    is_asked = asks_for_event_times(options) or any(
        (options.status, options.censored, options.entry, options.event_value)
    )
    if not (is_asked or _looks_like_survival(table, free, options)):
        return table, options
    if options.likelihood and not asks_for_event_times(options):
        raise DataError(
            f"--status, --censored, --event-value and --entry are for survival, not --likelihood {options.likelihood}."
        )
    if others := [options.flag(name) for name in _OTHER_OUTCOMES if getattr(options, name)]:
        raise DataError(f"Survival rows have a time and a status, and no use for {listed(others)}.")
    _refuse_intervals(free)
    time = _one(_chosen(table, options, "time") or _matching(free, _TIMES), table, "time")
    source = _status_column(table, free, options)
    status = as_status(source, table, options)
    entry = _entry_column(table, free, time, options)
    if entry:
        _refuse_split_rows(table, entry, time, status, options)
    gone = [column for column in free if names_censoring(column.header) and column is not source]
    _check_agreement(status, gone, table)
    columns = tuple(status if column is source else column for column in table.columns if column not in gone)
    table = replace(table, columns=columns)
    if status.header != source.header:
        table = table.noted("data.censoring_column", f"'{source.header}' marks the patients who had no event.")
    return table, replace(
        options,
        likelihood=SURVIVAL.name,
        patient_rows=True,
        events=status.header,
        time=time.header,
        entry=entry.header if entry else None,
        status=None,
        censored=None,
    )


def has_status(table: Table, options: ReadOptions) -> bool:
    """Whether the table has a time, and a column that may be each patient's status."""
    free = _free(table, options)
    has_time = options.time or _matching(free, _TIMES) or _matching(free, _INTERVALS)
    named = options.status or options.censored or options.events
    return bool(has_time and (named or _in_role(free, "events") or _statuses(free)))


def _statuses(columns: Sequence[Column]) -> list[Column]:
    return [*_matching(columns, _STATUSES), *(column for column in columns if names_censoring(column.header))]


def _free(table: Table, options: ReadOptions) -> list[Column]:
    """The columns that no option names."""
    given = [name for role in COLUMN_OPTIONS if (name := getattr(options, role))]
    headers = [*options.ignore, *(header for name in given for header in table.headers_in(name))]
    taken = [column for header in headers for column in table.named(header)]
    return [column for column in table.columns if column not in taken and not column.is_empty]


def _matching(columns: Sequence[Column], pattern: re.Pattern[str]) -> list[Column]:
    return [column for column in columns if pattern.fullmatch(key(column.header))]


def _in_role(columns: Sequence[Column], *roles: str) -> list[Column]:
    vocabulary = FALLBACK_ROLES | ROLES
    return [column for column in columns if vocabulary.get(key(column.header)) in roles]


def _chosen(table: Table, options: ReadOptions, role: str) -> list[Column]:
    header = getattr(options, role)
    if header and not table.named(header):
        raise table.no_column(header, options.flag(role))
    return table.named(header) if header else []


def _one(found: Sequence[Column], table: Table, role: str) -> Column:
    if not found:
        raise DataError(f"No column is recognised as the survival {role}. Name it with --{role}. {table.listing()}")
    if len(found) > 1:
        headers = listed([repr(column.header) for column in found])
        raise DataError(f"Columns {headers} could each hold the survival {role}. Choose with --{role} COLUMN.")
    return found[0]


def _values(column: Column) -> Floats:
    return numbers(column, Notation().shown_by([column]))[0]


def _arms(table: Table, options: ReadOptions) -> Ints:
    """Number the arms, as far as they can be told before the table is read."""
    treatments = table.named(options.treatment) if options.treatment else _in_role(table.columns, "treatment", "group")
    labels = table.named(options.arm) if options.arm else _in_role(table.columns, "arm")
    return group(study_of_rows(table, options), *(column.labels[0] for column in (*treatments, *labels)))


def _looks_like_survival(table: Table, free: Sequence[Column], options: ReadOptions) -> bool:
    """Events with one time for each arm are a risk over that follow-up."""
    if options.likelihood or (options.measure and options.measure != SURVIVAL.usual_scale().measure):
        return False
    if any(getattr(options, name) for name in _OTHER_OUTCOMES) or _in_role(free, *_OF_ARMS):
        return False
    events = table.named(options.events) if options.events else _in_role(free, "events")
    statuses = _statuses(free)
    times = table.named(options.time) if options.time else _matching(free, _TIMES)
    if not times and not events and len(_matching(free, _INTERVALS)) > 1 and not _in_role(free, "outcome", "y"):
        _refuse_intervals(free)
    if not (times and (events or statuses)):
        return False
    rivals = [] if events else _in_role(free, "outcome", "y")
    if not (events or rivals):
        return True
    time = _values(times[0])
    arm = _arms(table, options)[~np.isnan(time)]
    varies = is_first(group(arm, time[~np.isnan(time)])).sum() > is_first(group(arm)).sum()
    if varies and rivals:
        status, rival = (columns_argument(columns[0].header) for columns in (statuses, rivals))
        raise DataError(
            f"The rows have both survival times and '{rivals[0].header}'. Give --likelihood survival to analyse "
            f"{status}, or --outcome {rival}."
        )
    return bool(varies)


def _refuse_intervals(free: Sequence[Column]) -> None:
    if headers := [column.header for column in _matching(free, _INTERVALS)]:
        raise DataError(
            f"{listed([repr(header) for header in headers])} may bound the time of an event, and polyarm does not "
            "fit interval or left censoring, only right censoring. For a time of delayed entry and a time of exit, "
            f"name them with --entry and --time. For something else, give --ignore {columns_argument(*headers)}."
        )


def _status_column(table: Table, free: Sequence[Column], options: ReadOptions) -> Column:
    named = [role for role in ("status", "events", "censored") if getattr(options, role)]
    if len(named) > 1:
        raise DataError(f"Give only one of {listed([options.flag(role) for role in named])}.")
    if named:
        return _one(_chosen(table, options, named[0]), table, "status")
    found = [*_in_role(free, "events"), *_matching(free, _STATUSES)]
    if all(np.array_equal(column.text, found[0].text) for column in found[1:]):
        found = found[:1]
    return _one(found or [column for column in free if names_censoring(column.header)], table, "status")


def _check_agreement(status: Column, others: Sequence[Column], table: Table) -> None:
    """A column of censoring beside the status must say the same."""
    for column in others:
        if is_of_censoring(column.header):
            censored = _values(as_status(column, table, ReadOptions()))
            if (differs := np.abs(censored - _values(status)) > 0).any():
                raise DataError(
                    f"'{column.header}' contradicts '{status.header}' in {rows_listed(table.line[differs])}. Mend "
                    "them, or set one aside with --ignore."
                )


def _entry_column(table: Table, free: Sequence[Column], time: Column, options: ReadOptions) -> Column | None:
    if found := _chosen(table, options, "entry") or _matching(free, _ENTRIES):
        return _one(found, table, "entry")
    starts = _matching(free, _STARTS)
    if starts and "stop" in key(time.header):
        return _one(starts, table, "entry")
    for column in starts:
        start = _values(column)
        if (start > 0).any() and (start < _values(time)).mean() > 0.9:
            name = columns_argument(column.header)
            raise DataError(f"Is '{column.header}' a time of delayed entry? Give --entry {name}, or --ignore {name}.")
    return None


def _refuse_split_rows(table: Table, entry: Column, time: Column, status: Column, options: ReadOptions) -> None:
    """A patient's follow-up may be cut into periods. Each later one then starts where a censored one ends."""
    start, stop, arm = _values(entry), _values(time), _arms(table, options)
    late = (start > 0) & (start < stop)
    ended = np.flatnonzero(_values(status) == 0)
    codes = group(np.r_[arm[ended], arm], np.r_[stop[ended], start])
    identifiers = [column for column in _free(table, options) if may_identify(column.header)]
    if identifiers:
        patient = group(arm, *(column.labels[0] for column in identifiers))
        split = late & (np.bincount(patient)[patient] > 1)
        is_split = split.any()
    else:
        ends, starts = (np.bincount(own, minlength=len(codes)) for own in np.split(codes, [len(ended)]))
        split = late & (starts <= ends)[codes[len(ended) :]]
        is_split = late.any() and split[late].all()
    if is_split:
        raise DataError(
            f"'{entry.header}' and '{time.header}' cut a patient's follow-up into several rows, as in "
            f"{rows_listed(table.line[split])}. polyarm does not fit covariates that change with time, or recurrent "
            "events. Give one row a patient or, if each row is one, add a column `patient` that numbers them."
        )
