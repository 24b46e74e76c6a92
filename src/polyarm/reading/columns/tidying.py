"""Undo what makes a table easy on the eye: names given once, padding, headings, totals and two values in a cell."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError
from polyarm.findings import listed
from polyarm.reading.cells import Column, filled_above, first_rows, group, is_unnamed
from polyarm.reading.columns.layouts import Long
from polyarm.reading.columns.roles import LABELS
from polyarm.reading.numbers import Notation, numbers
from polyarm.reading.problems import Log, as_argument, rows_listed, where_flag, with_patients
from polyarm.reading.vocabulary import CLUSTER_ROLES, key

_TOTAL = re.compile(
    r"((sub|grand ?)?totals?|sum|overall|all (studies|trials)|pooled( estimate| effect)?"
    r"|(fixed|common|random)[- ]effects?( model)?|[rfe]e model)( ?\(.*\))?:?",
    re.IGNORECASE,
)
_SUMMARY = re.compile(r"(combined|summary|overall)( estimate| effect)?( ?\(.*\))?:?", re.IGNORECASE)
_NUMBER = r"\s*([-−–+]?\d+(?:[.,·]\d+)?)\s*"
_FRACTION = re.compile(r"\s*(\d[\d,.]*) */ *(\d[\d,.]*)\s*(?:\([\d., ]+%?\))?\s*")
_LIMITS = rf"{_NUMBER}(?:to|[;–—-]|,\s){_NUMBER}"
_INTERVAL = re.compile(rf"\s*[(\[]?{_LIMITS}[)\]]?\s*")
_ESTIMATE = re.compile(rf"{_NUMBER}[(\[]{_LIMITS}[)\]]\s*")
_SPREAD = re.compile(rf"{_NUMBER}(?:\(|±|\+/-){_NUMBER}\)?\s*")
_QUARTILES = re.compile(rf"(){_INTERVAL.pattern}")  # with nothing left for a width
# Cells whose parts only the header can explain.
_UNDER_HEADERS = (
    (("mean", "sd"), _SPREAD, "meansd"),
    (("mean", "se"), _SPREAD, "meanse"),
    (("mean", "mean_lower", "mean_upper"), _ESTIMATE, r"mean\d*ci"),
    (("median", "q1", "q3"), _ESTIMATE, "median(iqr|q1q3)"),
    (("median", "iqr"), _SPREAD, "medianiqr"),
    (("median", "min", "max"), _ESTIMATE, "median(range|minmax)"),
)
_OF_STUDY = ("arm_count", "time", "study_clusters", *CLUSTER_ROLES)


def tidy(long: Long, study_parts: Sequence[str], options: ReadOptions, log: Log) -> Long:
    """`study_parts` are the headers of further columns that belong to a study's name."""
    long = _with_year(_split_cells(long))
    long = _without_comments(_fill_studies(_without_totals(long, log), log), log)
    long = _without_empty_rows(long, log)
    for header in study_parts:
        long = _with_study_part(long, header)
    if not len(long.line):
        log.stop_on_faults()
        raise DataError("No row has a treatment and an outcome.")
    _check_one_analysis(long, options, log)
    return long


def _split_cells(long: Long) -> Long:
    """Cells such as 12/100, 0.8 (0.6 to 1.1) or, under "Mean (SD)", 5.1 (2.0), unless the parts have columns."""
    roles = dict(long.roles)
    for whole, first in (("interval", "lower"), ("mean_interval", "mean_lower")):
        if interval := roles.pop(whole, None):
            roles.setdefault(first, interval)
    splits = [(("events", "n"), _FRACTION), (("lower", "upper"), _INTERVAL), (("diff", "lower", "upper"), _ESTIMATE)]
    splits += [
        (("mean_lower", "mean_upper"), _INTERVAL),
        (("iqr", "q1", "q3"), _QUARTILES),
        (("min", "max"), _INTERVAL),
    ]
    splits += [(parts, pattern) for parts, pattern, says in _UNDER_HEADERS if _headers_say(roles.get(parts[0]), says)]
    for parts, pattern in splits:
        column = roles.get(parts[0])
        if column is None or column.cells.dtype != object or parts[1] in roles:
            continue
        matches = [pattern.fullmatch(cell) if isinstance(cell, str) else None for cell in column.cells]
        for place, part in enumerate(parts if any(matches) else (), 1):
            rest = column.cells if place == 1 else [""] * len(matches)
            cells = [match[place] if match else cell for match, cell in zip(matches, rest, strict=True)]
            roles[part] = replace(column, cells=np.array(cells, dtype=object))
    return replace(long, roles=roles)


def _headers_say(column: Column | None, words: str) -> bool:
    """Whether the header, or each of those that are stacked, has these words but for spaces and punctuation."""
    headers = re.split(r", (?![^(]*\))", column.header.casefold()) if column else [""]
    return all(re.search(words, re.sub(r"[\W_]", "", header)) for header in headers)


def names_a_total(text: str) -> bool:
    """A treatment may be called "Combined", so these further words count only in the place of a study's name."""
    return bool(_TOTAL.fullmatch(text) or _SUMMARY.fullmatch(text))


def _with_year(long: Long) -> Long:
    """An author may have several studies, so a year beside the name is part of it."""
    study = long.roles["study"]
    year = next((column for column in long.others if key(column.header) == "year"), None)
    if year is None or key(study.header) not in ("author", "authors", "firstauthor"):
        return long
    if (year.blank & ~study.blank).any():
        return long
    names = np.where(study.blank, "", study.text + " " + year.text)
    return replace(long, roles=long.roles | {"study": Column.of(f"{study.header}, {year.header}", names)})


def _with_study_part(long: Long, header: str) -> Long:
    """Like the study's name, the part may stand on a first row only."""
    study = long.roles["study"]
    part = next((column for column in long.others if column.header == header), None)
    if part is None:
        raise DataError(f"--study: '{header}' is in use for something else. Give --ignore {as_argument([header])}.")
    starts = ~part.blank | (np.diff(study.labels[0], prepend=-1) != 0)
    part = part.take(filled_above(~starts))
    names = np.where(part.blank, study.text, study.text + " (" + part.text + ")")
    return replace(long, roles=long.roles | {"study": Column.of(f"{study.header}, {header}", names)})


def _sizes(long: Long) -> Floats:
    """Each row's patients, as far as they can be read at this stage."""
    if "n" not in long.roles:
        return np.full(len(long.line), np.nan)
    return numbers(long.roles["n"], Notation(), whole=True)[0]


def _rows_and_patients(long: Long, marked: Bools) -> str:
    return f"{rows_listed(long.line[marked])}{with_patients(_sizes(long)[marked])}"


def _without_totals(long: Long, log: Log) -> Long:
    """A trial may be called TOTAL, but then its name is in capitals and its arms have treatments."""
    study, treatment = long.roles["study"], long.roles["treatment"]
    total = study.marks(names_a_total) & (treatment.blank | ~study.marks(str.isupper))
    above = filled_above(study.blank)
    total |= (above >= 0) & total[above] & ~treatment.blank[above]  # the further arms of a total that is named once
    total |= treatment.marks(_TOTAL.fullmatch)
    if total.any():
        message = f"Left out as totals: {_rows_and_patients(long, total)}."
        log.note("data.total_rows", message, severity="note" if treatment.blank[total].all() else "caution")
    return long.take(~total)


def _without_comments(long: Long, log: Log) -> Long:
    """Studies may all be numbered #1, #2. Otherwise a row that starts with # was commented out."""
    marked = long.roles["study"].marks(lambda text: text.startswith("#"))
    if marked.all() or not marked.any():
        return long
    message = f"Left out as comments: {_rows_and_patients(long, marked)}."
    log.note("data.comment_rows", message, severity="caution" if _has_values(long)[marked].any() else "note")
    return long.take(~marked)


def _fill_studies(long: Long, log: Log) -> Long:
    """Fill a study's name down, unless the file otherwise repeats it: then a blank may be another study's arm."""
    study = long.roles["study"]
    blank = is_unnamed(study)
    if not blank.any():
        return long
    codes = study.labels[0]
    repeats = ((codes[1:] == codes[:-1]) & ~blank[1:] & (long.line[1:] != long.line[:-1])).any()
    above = filled_above(blank)
    unnamed = blank & ((above < 0) | repeats | (long.layout == "wide"))
    for line in np.unique(long.line[unnamed & _has_values(long)]).tolist():
        log.fault(line, f"Row {line} has no study. Name the study on every row, or on its first row alone.")
    if not unnamed.any():
        log.note("data.study_names_filled", "Rows with no study name belong to the study named above them.")
    filled = replace(long, roles=long.roles | {"study": study.take(np.maximum(above, 0))})
    return filled.take(~unnamed)


def _has_values(long: Long, *, sizes: bool = True) -> Bools:
    has = np.zeros(len(long.line), dtype=bool)
    for role, column in long.roles.items():
        if role not in (*LABELS, *_OF_STUDY) and (sizes or role not in ("n", "exposure", "se", "sd")):
            has |= ~column.missing
    return has


def _without_empty_rows(long: Long, log: Log) -> Long:
    """Drop headings, footnotes and the padding of wide rows, whose arm sizes WinBUGS users often set to 1."""
    study, treatment = long.roles["study"], long.roles["treatment"]
    wide = long.layout != "long"
    unnamed = treatment.missing if wide else treatment.blank
    if unnamed.any():
        has_values = _has_values(long, sizes=not wide)
        padding = unnamed & ~has_values
        # NA is a treatment's name only where it has data, and neither pads other rows nor stands among numbers.
        if (padding & ~treatment.blank).any() or (treatment.marks(str.isdecimal) | unnamed).all():
            empty = unnamed
        else:
            empty = padding | treatment.blank
        for row in np.flatnonzero(empty & has_values).tolist():
            log.fault(int(long.line[row]), f"Row {long.line[row]} ({study.at(row)}) has an arm with no treatment.")
        if (sized := empty & ~has_values & (_sizes(long) > 1)).any():
            message = f"Left out, having a size but no treatment or outcome: arms in {_rows_and_patients(long, sized)}."
            log.note("data.arms_with_only_size", message, severity="caution")
        codes, names = study.labels
        if gone := [names[code] for code in np.setdiff1d(codes[empty], codes[~empty])]:
            log.note("data.empty_studies", f"Left out, having no arms: {listed([repr(name[:60]) for name in gone])}.")
        long = long.take(~empty)
    if "arm_count" in long.roles and len(long.line):
        _check_arm_counts(long, log)
    return replace(long, roles={role: column for role, column in long.roles.items() if role != "arm_count"})


def _check_arm_counts(long: Long, log: Log) -> None:
    lines, stated = group(long.line), long.roles["arm_count"]
    for row, arms in zip(first_rows(lines).tolist(), np.bincount(lines).tolist(), strict=True):
        if stated.at(row) not in (str(arms), f"{arms}.0", ""):
            where = f"Row {long.line[row]} ({long.roles['study'].at(row)})"
            log.fault(
                int(long.line[row]), f"{where}: '{stated.header}' is {stated.at(row)}, but {arms} arms are given."
            )


def _check_one_analysis(long: Long, options: ReadOptions, log: Log) -> None:
    """A table may hold several analyses, and they must not be pooled."""
    ignored = {key(header) for header in options.ignore}
    for column in long.others:
        name = key(column.header)
        if name not in {"analysisgroup", "analysisnumber", "analysisname", "outcome", "endpoint"} - ignored:
            continue
        if len(values := [value for value in column.labels[1] if value]) > 1:
            choice = where_flag(f"{column.header}={values[0]}")
            message = f"'{column.header}' holds {listed(values)}. To read one of them, give {choice}."
            if name.startswith("analysis") and not any(header.startswith("analysis") for header in ignored):
                raise DataError(f"{message} To pool them, give --ignore {as_argument([column.header])}.")
            log.note("data.pooled_analyses", f"Rows are pooled although {message}", severity="caution")
