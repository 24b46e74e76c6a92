"""A file with no outcome, whose rows describe the arms or the studies of other files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyarm.arrays import Bools, Ints
from polyarm.data.network import Network
from polyarm.data.patients import is_missing
from polyarm.errors import DataError, NoRowsError
from polyarm.findings import listed
from polyarm.reading.cells import Column, clean
from polyarm.reading.choosing import studies_of
from polyarm.reading.columns.filtering import can_judge, filtered
from polyarm.reading.columns.layouts import Long
from polyarm.reading.columns.roles import find_candidates, study_columns
from polyarm.reading.joining.covariates import end_to_end, one_spelling
from polyarm.reading.joining.files import File, said_of
from polyarm.reading.joining.stacking import with_classes
from polyarm.reading.parts import Part, tidied
from polyarm.reading.problems import Log, rows_listed
from polyarm.reading.revising import with_compared_arms
from polyarm.reading.shapes.rows import Rows, parse
from polyarm.reading.shapes.spellings import spellings

_WHOLE_STUDY = "(every arm)"


def with_summaries(network: Network, file: File, parts: Sequence[Part]) -> Network:
    log = Log()
    rows = _rows(file, log)
    _check_studies(rows, file, parts, log)
    row = _row_of_each_arm(rows, network, log)
    log.stop_on_faults()
    known = [*network.covariates, *(network.patient_rows.covariates if network.patient_rows else ())]
    covariates = dict(network.covariates)
    for header, name in one_spelling(list(rows.covariates), known).items():
        values = rows.covariates[header]
        covariates[name] = _filled(
            network, name, np.where(row < 0, "" if values.dtype == object else np.nan, values[row])
        )
    network = replace(network, covariates=covariates, notes=(*network.notes, *said_of(file.label, log.notes)))
    if (classes := rows.labels.get("treatment_class")) and not network.classes:
        names = np.array(network.treatments, dtype=object)[network.treatment]
        given = [{name: classes.at(own)} for name, own in zip(names, row, strict=True) if own >= 0]
        network = with_classes(network, given)
    return _meeting_conditions(network, file, rows, row)


def _rows(file: File, log: Log) -> Rows:
    table, found = file.table, find_candidates(file.table, file.options)
    roles = {role: column for role in ("study", "treatment", "treatment_class") if (column := found.pick(role))}
    if "study" not in roles:
        raise DataError(f"No column is recognised as the study or as an outcome. {table.listing()}")
    if "treatment" not in roles and (column := found.pick("arm") or found.pick("group")):
        roles["treatment"] = column
    roles.setdefault("treatment", Column.constant(_WHOLE_STUDY, len(table.line)))
    others = tuple(column for column in table.columns if column not in (*roles.values(), *found.columns("n")))
    long = Long("long", roles, others, table.line)
    if not roles["treatment"].header:
        return parse(tidied(long, table, file.options, log), table, file.options, log)
    whole = roles["treatment"].rewritten(lambda cell: clean(cell) or _WHOLE_STUDY)
    return parse(
        tidied(replace(long, roles=roles | {"treatment": whole}), table, file.options, log), table, file.options, log
    )


def _check_studies(rows: Rows, file: File, parts: Sequence[Part], log: Log) -> None:
    """A study that has no outcome here may have others, unless its name is only another spelling."""
    known = set(studies_of(parts))
    known |= {
        name
        for table in file.table.beside
        for column in study_columns(table, file.options)
        for name in column.labels[1]
    }
    studies = rows.labels["study"].labels[1]
    unknown = [study for study in studies if study not in known]
    for alike in spellings([*studies_of(parts), *unknown]):
        if set(alike) & set(unknown):
            log.fault(0, f"Studies {listed([repr(name) for name in alike])} differ only in spelling. Use one.")
    log.stop_on_faults()
    if len(unknown) == len(studies):
        raise DataError(
            "No column is recognised as an outcome, so its rows are read as summaries of covariates, but no other file "
            f"has its studies: {listed(unknown)}. Name its outcome with --events, --mean, --diff, --outcome or "
            f"--status, or spell the studies as the other files do. {file.table.listing()}"
        )
    if unknown:
        message = f"No file has an outcome for {listed(unknown)}, so those rows are not used. Check the study names."
        log.note("data.summaries_unused", message, unknown, "caution")


def _row_of_each_arm(rows: Rows, network: Network, log: Log) -> Ints:
    """The row for its study and treatment, or else for its study; -1 if there is none."""
    renamed = {clean(old): clean(new) for old, new in network.options.merge}
    by_study: dict[str, list[int]] = {}
    for row, study in enumerate(rows.labels["study"].text.tolist()):
        by_study.setdefault(study, []).append(row)
    names = rows.labels["treatment"].text
    chosen = np.full(len(network.study), -1)
    for study, first, count in zip(network.studies, network.first_arm, network.arm_count, strict=True):
        own = by_study.get(study, [])
        treatments = [network.treatments[t] for t in network.treatment[first : first + count]]
        for place, treatment in enumerate(treatments):
            found = _rows_for(treatment, {row: names[row] for row in own}, renamed)
            if len(found) > 1 and len(found) != treatments.count(treatment):
                where = f"{study}, {treatment} is in {rows_listed(rows.line[found])}"
                log.fault(
                    int(rows.line[found[0]]), f"{where}. With no outcome, a file has one row for each arm or study."
                )
            elif found:
                chosen[first + place] = found[treatments[:place].count(treatment) % len(found)]
        taken = chosen[first : first + count]
        unused = [row for row in own if row not in taken]
        if unused and (taken < 0).any():
            arms = listed([repr(name) for name in treatments])
            log.fault(int(rows.line[unused[0]]), f"{rows.where(unused[0])}: no such arm. The study has {arms}.")
    return chosen


def _rows_for(treatment: str, names: Mapping[int, str], renamed: Mapping[str, str]) -> list[int]:
    merged = renamed.get(treatment, treatment)
    exact = [row for row, name in names.items() if name == treatment]
    alike = [row for row, name in names.items() if renamed.get(name, name) == merged]
    return exact or alike or [row for row, name in names.items() if name == _WHOLE_STUDY]


def _filled(network: Network, name: str, given: NDArray[Any]) -> NDArray[Any]:
    """The mean of an arm's own patients stands. Otherwise two files must agree."""
    if name not in network.covariates:
        return given
    sizes = [len(given)] * 2
    held, given = np.split(end_to_end([{name: network.covariates[name]}, {name: given}], sizes)[name], 2)
    differs = ~is_missing(held) & ~is_missing(given) & (held != given)
    if network.patient_rows and name in network.patient_rows.covariates:
        differs &= ~network.has_rows
    if studies := network.study_names(differs):
        raise DataError(f"'{name}' has other values for {listed(studies)} in another file. Give each value once.")
    return np.where(is_missing(held), given, held)


def _meeting_conditions(network: Network, file: File, rows: Rows, row: Ints) -> Network:
    """A row that --where leaves out takes its arms with it. Conditions that all other files judged are met."""
    others = file.table.beside
    where = tuple(item for item in file.options.where if not all(can_judge(table, item) for table in others))
    if not where:
        return network
    try:
        lines = filtered(file.table, replace(file.options, where=where)).line
    except NoRowsError:
        lines = rows.line[:0]
    keep: Bools = (row < 0) | np.isin(rows.line[row], lines)
    log = Log()
    if studies := network.study_names(row < 0):
        message = f"It has no row for {listed(studies)}, so --where {listed(where)} leaves none of those out by it."
        log.note("data.unfiltered_file", message, studies, "caution")
    network = replace(network, notes=(*network.notes, *said_of(file.label, log.notes)))
    return with_compared_arms(network, keep, f"--where {listed(where)}")
