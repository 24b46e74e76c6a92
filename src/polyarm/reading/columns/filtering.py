"""`--where`: the rows of a table that meet some conditions."""

import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError, NoRowsError
from polyarm.findings import counted, listed
from polyarm.options import COMPARISON
from polyarm.reading.cells import Column, clean, filled_above, first_rows, is_unnamed
from polyarm.reading.columns.roles import study_columns, study_of_rows
from polyarm.reading.columns.tidying import names_a_total
from polyarm.reading.formats.table import Table
from polyarm.reading.numbers import Notation, notation_of, numbers
from polyarm.reading.problems import rows_listed

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def filtered(table: Table, options: ReadOptions) -> Table:
    """A row that a condition cannot judge stops the reading, unless another condition leaves it out."""
    if not options.where:
        return table
    study = study_of_rows(table, options)
    keep = np.ones(len(table.line), dtype=bool)
    undecided = []
    for condition in options.where:
        column, sign, value = _parts(table, condition)
        notation = notation_of(options, table.point_usual, [column])
        if sign in _ORDERS:
            values = numbers(column, notation)[0]
            unknown = np.isnan(values)
            met = _ORDERS[sign](values, _limit(value, condition))
        else:
            unknown = column.blank
            if table.blank_is_na:  # unless the study's value may stand on another of its rows
                unknown = unknown & (np.bincount(study, ~unknown) > 0)[study]
            elsewhere = [own for other in table.beside for own in other.named(column.header)]
            met = _equals(column, value, notation, elsewhere) == (sign == "=")
        keep &= met | unknown
        undecided.append((column, unknown))
    of_studies = keep & ~_headings_and_totals(table, study, options)
    for column, unknown in undecided:
        if (faulty := of_studies & unknown).any():
            fault = "is blank" if column.blank[faulty].all() else "is not a number"
            rows = rows_listed(table.line[faulty])
            raise DataError(f"--where: '{column.header}' {fault} in {rows}. Fill it in on every row.")
    said = listed([clean(condition) for condition in options.where])
    if not keep.any():
        raise NoRowsError(f"--where: no row has {said}.")
    table = _with_names_passed_on(table, keep, study, options)
    message = f"Left out {counted(int((~keep).sum()), 'row')} by --where {said}."
    return table.take(keep).noted("data.filtered_rows", message)


def _headings_and_totals(table: Table, study: Ints, options: ReadOptions) -> Bools:
    """Rows with nothing but a name, or a total's name. They need no value, as reading passes them over."""
    if not (names := study_columns(table, options)):
        return np.zeros(len(study), dtype=bool)
    bare = np.all([column.blank for column in table.columns if column is not names[0]], axis=0)
    total = names[0].marks(lambda text: names_a_total(text) and not text.isupper())
    return np.asarray(bare | total[first_rows(study)][study])


def _with_names_passed_on(table: Table, keep: Bools, study: Ints, options: ReadOptions) -> Table:
    """A name that stands once moves to the first row kept, which would otherwise join the study above."""
    columns = list(table.columns)
    kept = np.flatnonzero(keep)
    starts = np.diff(study, prepend=-1) != 0
    for column in dict.fromkeys([*study_columns(table, options), *table.named("year")]):
        named, heirs = np.unique(filled_above(is_unnamed(column) & ~starts)[kept], return_index=True)
        source = np.arange(len(keep))
        source[kept[heirs]] = named
        columns[columns.index(column)] = column.take(source)
    return replace(table, columns=tuple(columns))


def _parts(table: Table, condition: str) -> tuple[Column, str, str]:
    """The column, the sign and the value. A header or a value may itself hold a sign, as in `age>65=yes`."""
    readings = [
        (clean(condition[: sign.start()]), sign[0], clean(condition[sign.end() :]))
        for sign in COMPARISON.finditer(condition)
    ]
    headers = {column.header for column in table.columns}
    header, sign, value = next((reading for reading in reversed(readings) if reading[0] in headers), readings[0])
    if header not in headers and not (header[-1:].isalnum() or header.endswith((")", "]"))):
        raise DataError(f"--where: '{clean(condition)}' does not compare with =, !=, <, <=, > or >=.")
    if len(found := table.named(header)) != 1:
        raise table.no_column(header, "--where")
    return found[0], sign, value


def can_judge(table: Table, condition: str) -> bool:
    """Whether the table has the condition's column."""
    return any(table.named(condition[: sign.start()]) for sign in COMPARISON.finditer(condition))


def _as_numbers(texts: Sequence[str]) -> Floats:
    return numbers(Column.of("", np.array(texts, dtype=object)), Notation("."))[0]


def _limit(value: str, condition: str) -> float:
    if np.isnan(limit := float(_as_numbers([value])[0])):
        raise DataError(f"--where: '{clean(condition)}' needs one number after <, <=, > or >=.")
    return limit


def _having(column: Column, wanted: str, number: float, notation: Notation) -> Bools:
    return np.asarray(column.text == wanted if wanted in column.labels[1] else numbers(column, notation)[0] == number)


def _equals(column: Column, value: str, notation: Notation, elsewhere: Sequence[Column]) -> Bools:
    """The rows that have one of the alternatives, as text or else as a number. One that no file has is a mistake."""
    present = list(dict.fromkeys(text for own in (column, *elsewhere) for text in own.labels[1]))
    alternatives = [value] if value in present else [clean(part) for part in value.split("|")]
    met = np.zeros(len(column.codes), dtype=bool)
    for wanted, number in zip(alternatives, _as_numbers(alternatives).tolist(), strict=True):
        found = _having(column, wanted, number, notation)
        if not (found.any() or any(_having(other, wanted, number, notation).any() for other in elsewhere)):
            raise DataError(
                f"--where: '{column.header}' is never '{wanted}'. It holds {listed([text[:60] for text in present])}."
            )
        met |= found
    return met
