"""Comparisons of one study that share an arm, and those that share none."""

from dataclasses import replace

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.data.geometry import joined
from polyarm.data.options import ReadOptions
from polyarm.findings import listed
from polyarm.reading.cells import Column, first_rows, group, is_first
from polyarm.reading.columns.roles import is_count
from polyarm.reading.problems import Log, shown
from polyarm.reading.shapes.repeat_advice import advice_on_repeats, choice_of_rows, is_occasion, telling_column
from polyarm.reading.shapes.repeats import WHETHER_DIVIDED, comparison_numbers, on_a_later_line, refuse_twice
from polyarm.reading.shapes.rows import Rows, same_arm


def as_strata(rows: Rows, arms: Bools, log: Log) -> Rows:
    """Comparisons of two treatments in different patients of one study, each as a study with its own baseline.

    Under one baseline, a difference in risk between subgroups would pass for an effect or for heterogeneity.
    Comparisons that share an arm stay together.
    """
    two_treatments = rows.in_study(is_first(rows.treatment_in_study)) == 2
    same = rows.alike(rows.study, rows.treatment)
    unshared = ~arms | on_a_later_line(rows, comparison_numbers(rows, same))
    same = group(same, np.where(unshared, rows.line, 0))
    line = group(rows.line)
    part = joined(line, line[first_rows(same)][same], len(rows))[line]
    first_line = np.full(len(rows), rows.line.max())
    np.minimum.at(first_line, part, rows.line)
    stratum = first_line[part]
    split = two_treatments & (rows.in_study(is_first(group(rows.study, stratum))) > 1)
    if not split.any():
        return rows
    message = f"Comparisons in different patients count as separate studies in {listed(rows.study_names(split))}."
    log.note("data.separate_comparisons", message)
    study = rows.labels["study"]
    names = np.where(split, study.text + " (row " + stratum.astype(str).astype(object) + ")", study.text)
    return replace(rows, labels=rows.labels | {"study": Column.of(study.header, names)})


def with_shared_arms_once(
    rows: Rows, arms: Bools, custom_divides: bool, options: ReadOptions, log: Log
) -> tuple[Rows, Bools]:
    """With one comparison a row, a multi-arm study repeats an arm, or divides it. Also returns which rows are kept."""
    same = rows.alike(rows.study, rows.treatment)
    line = group(rows.line)
    twin = np.bincount(line, is_first(group(line, same)))[line] < np.bincount(line)[line]  # two like arms on one line
    repeated = arms & ~is_first(same) & ~twin
    if not repeated.any():
        return rows, ~repeated
    if (again := arms & on_a_later_line(rows, comparison_numbers(rows, same))).any():
        marked = rows.in_study(again) > 0
        refuse_twice(rows, again, advice_on_repeats(rows, marked, in_pairs=True), log)
        return rows.take(~repeated), ~repeated
    distinct = rows.in_study(~repeated)
    every_pair = rows.in_study(arms) == distinct * (distinct - 1)
    copies = np.bincount(same, arms & ~twin)[same]
    shared = (copies > 1) & ~every_pair
    if options.shared_control is None:
        _ask_whether_divided(rows, shared, custom_divides, log)
    divided = options.shared_control == "divided"
    _note_shared(rows, repeated & every_pair, divided=False, log=log)
    if options.shared_control:
        _note_shared(rows, repeated & ~every_pair, divided, log)
    elif (assumed := repeated & ~every_pair).any():
        message = f"An arm repeated in several comparisons is counted once: {_arm_names(rows, assumed)}. Its copies are"
        message += f" left out{rows.patients(assumed)}. If it was divided between them, give --shared-control divided."
        log.note("data.copies_assumed", message, rows.study_names(assumed), "caution")
    if divided:
        rows = _multiplied(rows, np.where(shared, copies, 1))
    return rows.take(~repeated), ~repeated


def with_identical_arms_once(rows: Rows, arms: Bools, divided: bool, log: Log) -> tuple[Rows, Bools]:
    """With one arm a row, a control may be typed again beside each treatment. Also returns which rows are kept."""
    same = rows.alike(same_arm(rows))
    repeated = arms & ~is_first(same)
    _note_shared(rows, repeated, divided, log)
    if divided:
        rows = _multiplied(rows, np.bincount(same, arms)[same].clip(1))
    return rows.take(~repeated), ~repeated


def _arm_names(rows: Rows, marked: Bools) -> str:
    return listed(list(dict.fromkeys(rows.name(row).replace(", ", ": ", 1) for row in np.flatnonzero(marked).tolist())))


def _note_shared(rows: Rows, copies: Bools, divided: bool, log: Log) -> None:
    if not copies.any():
        return
    done = "repeated in several comparisons is counted once"
    if divided:
        done = "divided between comparisons is put together"
    log.note("data.arm_copies", f"An arm {done}: {_arm_names(rows, copies)}.", rows.study_names(copies))


def _multiplied(rows: Rows, copies: Floats) -> Rows:
    """Each arm as the whole of which it is one of `copies` equal parts."""
    values = {role: given * copies for role, given in rows.values.items() if is_count(role) or role == "exposure"}
    if "se" in rows.values:
        values["se"] = rows["se"] / np.sqrt(copies)
    return rows.with_values(**values)


def _ask_whether_divided(rows: Rows, shared: Bools, custom_divides: bool, log: Log) -> None:
    """An arm is taken as repeated if it is about as large as the arms that it is compared with."""
    size = rows["exposure"] if "exposure" in rows.values else rows["n"]
    smallest_other = np.full(len(rows), np.inf)
    np.fmin.at(smallest_other, rows.study[~shared], size[~shared])
    in_doubt = shared & (custom_divides | (size < 0.7 * smallest_other[rows.study]))
    in_doubt &= np.isfinite(smallest_other[rows.study]) | custom_divides
    others = ~shared & (rows.in_study(shared) > 0)
    like_sized = group(rows.study, rows.treatment, size)
    recounted = rows.in_study(others & (np.bincount(like_sized)[like_sized] > 1)) > 0
    advice = WHETHER_DIVIDED
    if recounted.any() and (column := telling_column(rows, recounted)):
        if is_occasion(column, recounted):
            refuse_twice(rows, recounted, advice_on_repeats(rows, recounted, in_pairs=True), log)
            in_doubt &= ~recounted
        else:
            in_doubt |= shared & recounted
            advice += f" If all the rows hold the same patients: {choice_of_rows(rows, column, recounted)}."
    in_doubt &= is_first(group(rows.study, shared))
    rows.refuse(
        in_doubt, log, lambda row: f"this arm of {shown(size[row])} is the same in several comparisons. {advice}"
    )
