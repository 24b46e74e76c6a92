"""Rows that are the sum of others in their study: its whole beside its subgroups, and arms pooled from other arms."""

import re
from itertools import combinations

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.findings import listed
from polyarm.reading.numbers import rounding
from polyarm.reading.problems import Log, rows_listed
from polyarm.reading.shapes.rows import Rows

_POOLED = re.compile(r"\b(all|any|both|combined|pooled|overall|total|merged)\b", re.IGNORECASE)
_COMBINATION = re.compile(r"(both|combined)(?! (dos|arms|groups))", re.IGNORECASE)  # may be a treatment of its own
_MOST_ARMS = 8  # in a study whose every set of arms is tried


def sizes_of(rows: Rows) -> Floats:
    return rows["exposure"] if np.isnan(rows["n"]).all() else rows["n"]


def note_sums(rows: Rows, marked: Bools, what: str, log: Log) -> None:
    if studies := rows.study_names(marked):
        message = f"Left out as {what}: {listed(studies)}, {rows_listed(rows.line[marked])}{rows.patients(marked)}."
        log.note("data.sums_left_out", f"{message} If they add up by chance, give --keep-sums.", studies, "caution")


def adds_up(rows: Rows, whole: Ints, parts: Ints, side: Ints) -> bool:
    """Whether, side by side, the rows `whole` have the summed sizes and counts of `parts`, and a pooled estimate."""
    sides = int(side[np.r_[whole, parts]].max()) + 1
    size = sizes_of(rows)

    def summed(values: Floats, chosen: Ints) -> Floats:
        return np.bincount(side[chosen], np.nan_to_num(values[chosen]), sides).astype(float)

    def has(role: str) -> bool:
        return role in rows.values and not np.isnan(rows[role][whole]).all()

    for values in (size, *(rows[role] for role in ("events", *rows.categories) if has(role))):
        if (np.abs(summed(values, whole) - summed(values, parts)) > 1e-6).any():
            return False
    if has("diff"):
        pooled = np.nanmax(rows["diff"][whole])
        if not np.fmin.reduce(rows["diff"][parts]) <= pooled <= np.fmax.reduce(rows["diff"][parts]):
            return False
    if not has("mean"):
        return True
    error = np.abs(summed(size * rows["mean"], whole) - summed(size * rows["mean"], parts))
    slack = rounding(rows["mean"][whole]).min() + rounding(rows["mean"][parts]).min()
    both = np.r_[whole, parts]
    if rows.marked("mean_estimated")[both].any():  # medians do not add up
        slack += np.nan_to_num(rows.sd[both]).max() / 4
    return bool((error <= slack * summed(size, whole)).all())


def outcome_is_telling(rows: Rows, whole: Ints) -> bool:
    return bool(np.nansum(rows["events"][whole]) >= 5 or rows.categories or not np.isnan(rows["mean"][whole]).all())


def without_parts(rows: Rows, log: Log) -> Rows:
    """Leave out the subgroups of a study that, for every treatment, also has a row for all of them together."""
    size = sizes_of(rows)
    arm = rows.treatment_in_study
    whole = (2 * size == np.bincount(arm, size)[arm]) & (np.bincount(arm)[arm] > 2)
    parts = np.zeros(len(rows), dtype=bool)
    lacking = rows.in_study(np.bincount(arm, whole)[arm] != 1)
    for study in np.unique(rows.study[lacking == 0]).tolist():
        own = rows.study == study
        if adds_up(rows, np.flatnonzero(own & whole), np.flatnonzero(own & ~whole), rows.treatment):
            parts |= own & ~whole
    note_sums(rows, parts, "parts of a row for the whole study", log)
    return rows.take(~parts)


def _arms_that_are_sums(rows: Rows, size: Floats, among: Bools) -> Ints:
    """The arms that add up from two or more others of their study."""
    order = np.flatnonzero(among)[np.argsort(rows.study[among], kind="stable")]
    arm_count = np.bincount(rows.study[order])[rows.study[order]]
    one_side = np.zeros(len(rows), dtype=np.intp)
    found = []
    for count in np.unique(arm_count[(arm_count > 2) & (arm_count <= _MOST_ARMS)]).tolist():
        arms = order[arm_count == count].reshape(-1, count)
        for parts in (list(parts) for taken in range(2, count) for parts in combinations(range(count), taken)):
            studies, places = np.nonzero(size[arms] == size[arms[:, parts]].sum(axis=1, keepdims=True))
            for study, place in zip(studies.tolist(), places.tolist(), strict=True):
                if adds_up(rows, arms[study, [place]], arms[study, parts], one_side):
                    found.append(arms[study, place])
    return np.unique(np.array(found, dtype=np.intp))


def _is_pooled(rows: Rows, row: int) -> bool:
    """Allocation of 2:1:1 makes sums by chance, so a pooled arm must be named as one, or as its parts are."""
    name = rows.labels["treatment"].at(row)
    size = sizes_of(rows)[row]
    if _POOLED.search(name) and size % 10:
        return True
    arms_so_named = ((rows.study == rows.study[row]) & (rows.treatment == rows.treatment[row])).sum()
    says_so = (_POOLED.search(name) and not _COMBINATION.match(name)) or (arms_so_named > 2 and size >= 40)
    return bool(says_so) and outcome_is_telling(rows, np.array([row]))


def _may_be_pooled(rows: Rows, row: int) -> bool:
    """Whether an arm that is a sum has a size that nobody planned, or a name that fits or starts like another arm's."""
    treatment = rows.labels["treatment"]
    first_words = [treatment.at(arm).split()[0] for arm in np.flatnonzero(rows.study == rows.study[row]).tolist()]
    related = first_words.count(treatment.at(row).split()[0]) > 1 or _POOLED.search(treatment.at(row))
    return outcome_is_telling(rows, np.array([row])) and bool(related or sizes_of(rows)[row] % 10)


def without_pooled_arms(rows: Rows, log: Log) -> Rows:
    pooled = np.zeros(len(rows), dtype=bool)
    doubtful = np.zeros(len(rows), dtype=bool)
    for row in _arms_that_are_sums(rows, sizes_of(rows), np.isnan(rows["diff"])).tolist():
        pooled[row] = _is_pooled(rows, row)
        doubtful[row] = not pooled[row] and _may_be_pooled(rows, row)
    if studies := rows.study_names(doubtful):
        arms = listed([rows.where(row) for row in np.flatnonzero(doubtful).tolist()])
        message = f"The numbers in {arms} are the sums of other arms of the study{rows.patients(doubtful)}."
        message += " If they are those arms together, remove them or their parts."
        log.note("data.maybe_pooled_arms", message, studies, "caution")
    note_sums(rows, pooled, "sums of other arms", log)
    return rows.take(~pooled)
