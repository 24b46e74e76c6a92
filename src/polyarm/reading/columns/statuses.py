"""A survival status as people type it, as 1 for an event and 0 for censoring."""

import re
from dataclasses import replace

import numpy as np

from polyarm.data.options import ReadOptions
from polyarm.errors import DataError
from polyarm.findings import listed
from polyarm.reading.cells import Column, clean, is_missing
from polyarm.reading.formats.table import Table
from polyarm.reading.problems import columns_argument, rows_listed
from polyarm.reading.vocabulary import key

_YES = ("1", "yes", "y", "true", "t")
_NO = ("0", "no", "n", "false", "f")
_EVENT = re.compile(
    r"(1:)?(event|dead|death|died|deceased|fail(ed|ure)|progress(ed|ion)|relapsed?|recurred|uncensored)"
)
_CENSORED = re.compile(r"(0:)?((right[ -]?)?censor(ed)?|alive|living|no event|event[ -]free)")
_OTHER_CENSORING = re.compile(r"(left|interval)([ _-]?censor(ed)?)?")


def names_censoring(header: str) -> bool:
    return re.search(r"(?<!un)(?<!not)censor|cnsr|^cens|cens$", key(header)) is not None and "census" not in key(header)


def is_of_censoring(header: str) -> bool:
    """Whether a yes can only mean censored. Under `cens` or `censor`, many data sets mark the events."""
    return key(header) in ("censored", "iscensored", "rightcensored", "cnsr")


def _word(text: str) -> str:
    """With 1.0 and 1,00 as 1."""
    return re.sub(r"^(\d+)[.,]0*$", r"\1", text.casefold())


def as_status(column: Column, table: Table, options: ReadOptions) -> Column:
    """A column of censoring gets another header, as it says the reverse."""
    words = {_word(text) for text in column.labels[1] if not is_missing(text)}
    if other := sorted(filter(_OTHER_CENSORING.fullmatch, words)):
        raise DataError(
            f"'{column.header}' holds {listed(other)}. polyarm does not fit interval or left censoring, only right "
            "censoring."
        )
    meanings = {word: 1.0 for word in words if _EVENT.fullmatch(word)}
    meanings |= {word: 0.0 for word in words if _CENSORED.fullmatch(word)}
    header = column.header
    if options.censored or names_censoring(header):
        if words - meanings.keys() or options.event_value:
            _check_marks_censoring(column, options)
        meanings |= dict.fromkeys(_YES, 0.0) | dict.fromkeys(_NO, 1.0)
        if key(header) == "cnsr":  # CDISC numbers the reasons for censoring
            meanings |= {word: 0.0 for word in words if word.isdecimal() and word != "0"}
        header = f"not {header}"
    elif options.event_value:
        meanings = _by_event_value(column, words, _word(clean(options.event_value)))
    else:
        meanings |= dict.fromkeys(_YES, 1.0) | dict.fromkeys(_NO, 0.0)
    if unknown := words - meanings.keys():
        raise _unreadable(column, table, words, unknown)
    return replace(column.rewritten(lambda cell: meanings.get(_word(clean(cell)), np.nan)), header=header)


def _check_marks_censoring(column: Column, options: ReadOptions) -> None:
    is_named_as_events = options.status or options.events or options.event_value
    if is_named_as_events or not (options.censored or is_of_censoring(column.header)):
        raise DataError(
            f"'{column.header}' is named for censoring, so it is not read as events. If 1 marks a censored time, give "
            f"--censored {columns_argument(column.header)}. If 1 marks an event, rename the column `status`."
        )


def _by_event_value(column: Column, words: set[str], event: str) -> dict[str, float]:
    if event not in words:
        raise DataError(f"--event-value: '{column.header}' is never '{event}'. It holds {listed(sorted(words))}.")
    return {word: float(word == event) for word in words}


def _unreadable(column: Column, table: Table, words: set[str], unknown: set[str]) -> DataError:
    if words == {"1", "2"}:
        return DataError(
            f"'{column.header}' is 1 or 2, and a survival status is 0 or 1. If 2 marks an event, as in R, give "
            "--event-value 2."
        )
    rows = rows_listed(table.line[column.marks(lambda text: _word(text) in unknown)])
    values = listed([repr(word[:30]) for word in sorted(unknown)])
    return DataError(
        f"'{column.header}' is {values} in {rows}. A survival status is 1 for an event and 0 for right censoring; "
        "polyarm does not fit interval or left censoring. To count one value as the event and censor the rest, give "
        "--event-value VALUE. For counts of events over time, name the time with --exposure."
    )
