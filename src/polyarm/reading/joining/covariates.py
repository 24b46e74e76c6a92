"""Covariates under one name in every file, and arms' summaries of them under the names that the model knows.

Where patients have `x`, an arm's summaries are `x_mean` with `x_sd`, a proportion `x` or, for text, the proportion
`x_LEVEL` with each level.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from polyarm.arrays import Floats
from polyarm.data.network import Network
from polyarm.data.patients import is_binary, is_missing
from polyarm.errors import DataError
from polyarm.findings import Finding, listed
from polyarm.reading.cells import Column
from polyarm.reading.numbers import Notation, numbers
from polyarm.reading.problems import note
from polyarm.reading.shapes.spellings import spellings
from polyarm.reading.vocabulary import key

Columns: TypeAlias = dict[str, NDArray[Any]]

_MEAN = ("mean", "avg", "average", "m")
_SD = ("sd", "stddev", "stdev", "std", "standarddeviation")
_SHARE = ("", "prop", "proportion", "p", "percent", "pct", "perc", "percentage")
_SPREAD = re.compile(r"([^(±]+?)\s*(?:\(|±|\+/-)\s*([^)]+?)\s*\)?")
_MOST_LEVELS = 50
_MOST_CODES = 10


def one_spelling(headers: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """For each header, the known one that it is but for case and punctuation, or else itself."""
    by_key = {key(name): name for name in reversed(known)}
    keys = [key(header) for header in dict.fromkeys(headers)]
    return {
        header: header if header in known or keys.count(key(header)) > 1 else by_key.get(key(header), header)
        for header in headers
    }


def _as_text(values: NDArray[Any]) -> NDArray[Any]:
    return values if values.dtype == object else Column.of("", values).text


def end_to_end(tables: Sequence[Mapping[str, NDArray[Any]]], sizes: Sequence[int]) -> Columns:
    """Missing where a table lacks the column, and text if it is text in any."""
    joined = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        pieces = [table.get(name, np.full(size, np.nan)) for table, size in zip(tables, sizes, strict=True)]
        is_text = any(piece.dtype == object for piece in pieces)
        joined[name] = np.concatenate(list(map(_as_text, pieces)) if is_text else pieces)
    return joined


def _beside(name: str, words: Sequence[str]) -> set[str]:
    """The keys that have one of these words before or after the name."""
    return {form for word in words for form in (key(name) + word, word + key(name))}


def _spellings(name: str, values: NDArray[Any]) -> dict[str, set[str]]:
    """The keys by which people write each summary of a patients' covariate."""
    if values.dtype == object:
        levels = [level for level in pd.unique(values).tolist() if level]
        if len(levels) > _MOST_LEVELS or len(set(map(key, levels))) < len(levels):
            return {}
        return {f"{name}_{level}": _beside(name + level, _SHARE) | _of_level(level) for level in levels}
    if is_binary(values):
        return {name: _beside(name, (*_SHARE, *_MEAN))}
    spelled = {f"{name}_mean": _beside(name, _MEAN), f"{name}_sd": _beside(name, _SD)}
    codes = np.unique(values[~np.isnan(values)])
    if len(codes) <= _MOST_CODES and np.isin(codes, range(100)).all():  # a formula may take them as levels
        spelled |= {f"{name}_{code:g}": _beside(f"{name}{code:g}", _SHARE) for code in codes}
    return spelled


def _of_level(level: str) -> set[str]:
    """A word such as male may stand by itself. A letter, a number or a yes may not."""
    return (
        _beside(level, _SHARE) if len(level) > 3 and level.isalpha() and key(level) not in ("true", "false") else set()
    )


def _numbers_in(cells: NDArray[Any]) -> Floats | None:
    column = Column.of("", cells)
    values, faults = numbers(column, Notation().shown_by([column]))
    return None if faults else values


def _with_spreads_apart(columns: Columns, name: str) -> Columns:
    """Cells such as 45.2 (13.1), under a header that says that they are a mean and an SD."""
    says_so = _beside(name, ("meansd", "sd")) | {f"mean{key(name)}sd"}
    for header, values in columns.items():
        if key(header) not in says_so or values.dtype != object:
            continue
        matches = [_SPREAD.fullmatch(cell) for cell in values.tolist()]
        mean = _numbers_in(np.array([m[1] if m else cell for m, cell in zip(matches, values, strict=True)], object))
        sd = _numbers_in(np.array([m[2] if m else "" for m in matches], object))
        if mean is not None and sd is not None:
            rest = {other: own for other, own in columns.items() if other != header}
            return rest | {f"mean {name}": mean, f"sd {name}": sd}
    return columns


def _merged(name: str, pieces: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
    """Several files may each spell a summary in their own way."""
    if len(pieces) == 1:
        return next(iter(pieces.values()))
    first = next(iter(pieces.values()))
    rows = end_to_end([{name: piece} for piece in pieces.values()], [len(first)] * len(pieces))[name]
    merged, *later = np.split(rows, len(pieces))
    for piece in later:
        if (~is_missing(merged) & ~is_missing(piece) & (merged != piece)).any():
            raise DataError(f"Columns {' and '.join(map(repr, pieces))} could each hold {name}, and differ. Keep one.")
        merged = np.where(is_missing(merged), piece, merged)
    return merged


def usual_names(columns: Mapping[str, NDArray[Any]], patients: Mapping[str, NDArray[Any]]) -> Columns:
    """`columns`, with those that summarise a covariate of `patients` renamed. Values stay as they are."""
    renamed = dict(columns)
    for name, values in patients.items():
        renamed = _with_spreads_apart(renamed, name)
        for usual, keys in ({name: {key(name)}} | _spellings(name, values)).items():
            pieces = {
                header: own
                for header, own in renamed.items()
                if key(header) in keys and (header == name or header not in patients)
            }
            if pieces and list(pieces) != [usual]:
                renamed = {header: own for header, own in renamed.items() if header not in pieces}
                renamed[usual] = _merged(usual, pieces)
    return renamed


def with_usual_summaries(network: Network) -> Network:
    """Each arm's `x` is the mean of its patients, or else the mean that it reports."""
    rows = network.patient_rows
    if rows is None or not rows.covariates:
        return network
    own = {name: _without_summaries(network, name) for name in rows.covariates}
    covariates = usual_names(network.covariates, own)
    for name, values in own.items():
        if values.dtype == object or is_binary(values):
            continue
        unknown = np.full(len(network.study), np.nan)
        plain, mean = covariates.get(name, unknown), covariates.get(f"{name}_mean", unknown)
        if object in (plain.dtype, mean.dtype):
            continue
        reports = np.bincount(rows.arm, ~np.isnan(values), len(plain)) == 0
        if (reports & ~np.isnan(plain)).any():
            covariates[f"{name}_mean"] = np.where(reports & np.isnan(mean), plain, mean)
        covariates[name] = np.where(reports & ~np.isnan(mean), mean, plain)
    notes = [item for name, values in own.items() if values.dtype == object for item in _doubtful_levels(name, values)]
    rows = replace(rows, covariates=own)
    return replace(network, covariates=covariates, patient_rows=rows, notes=(*network.notes, *notes))


def _doubtful_levels(name: str, values: NDArray[Any]) -> list[Finding]:
    """One level in two spellings, or in words in one place and as a code in another, would count as two."""
    levels = [level for level in pd.unique(values).tolist() if level]
    if len(levels) > _MOST_LEVELS:
        return []
    doubtful = [level for alike in spellings(levels) for level in alike]
    if {"0", "1"} < set(levels) and not any(level[0].isdecimal() for level in set(levels) - {"0", "1"}):
        doubtful = levels
    if not doubtful:
        return []
    message = f"The patients' {name} is {listed([repr(level) for level in doubtful])}, which count as separate levels."
    return [note("data.doubtful_levels", f"{message} Write each level one way in every file.", severity="caution")]


def _without_summaries(network: Network, name: str) -> NDArray[Any]:
    """Reconstructed patients may each carry their arm's summary: a proportion, or a mean beside an SD."""
    rows = network.patient_rows
    assert rows is not None
    values = rows.covariates[name]
    if values.dtype == object:
        return values
    first = np.searchsorted(rows.arm, rows.arm)
    study = network.study[rows.arm]
    varies = (np.bincount(study, ~np.isnan(values) & (values != values[first])) > 0)[study]
    if varies.any() and is_binary(values[varies]):
        is_summary = (values % 1 != 0) | (values > _MOST_CODES)
    else:
        is_summary = np.zeros(len(values), dtype=bool)
        for header, spread in network.covariates.items():
            if key(header) in _beside(name, _SD) and header not in rows.covariates:
                is_summary |= ~is_missing(spread)[rows.arm]
    return np.where(is_summary & ~varies, np.nan, values)
