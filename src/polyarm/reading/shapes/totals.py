"""Totals and subtotals that stand among the studies, found by their numbers whatever they are called."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from polyarm.arrays import Bools, Floats, Ints
from polyarm.findings import listed
from polyarm.reading.cells import group
from polyarm.reading.problems import Log, as_argument
from polyarm.reading.shapes.rows import Rows
from polyarm.reading.shapes.sums import adds_up, note_sums, outcome_is_telling, sizes_of

_YEAR = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)")


@dataclass(frozen=True)
class _Entries:
    """The table as studies and totals, numbered in order. A name that has the same side again starts another."""

    rows: Rows
    side: Ints

    @cached_property
    def number(self) -> Ints:
        arm = group(self.rows.study, self.side)
        return group(self.rows.study, pd.Series(arm).groupby(arm).cumcount().to_numpy())

    @cached_property
    def arms(self) -> list[Ints]:
        return np.split(np.argsort(self.number, kind="stable"), np.cumsum(np.bincount(self.number))[:-1])

    @cached_property
    def size(self) -> list[float]:
        return list(np.bincount(self.number, np.nan_to_num(sizes_of(self.rows))).tolist())

    def name(self, entry: int) -> str:
        return self.rows.labels["study"].at(self.arms[entry][0])

    def is_sum(self, entry: int, parts: Sequence[int]) -> bool:
        if len(self.arms[entry]) < 2 or not self.size[entry] > 0:
            return False
        return adds_up(self.rows, self.arms[entry], np.concatenate([self.arms[part] for part in parts]), self.side)


def without_totals(rows: Rows, in_pairs: bool, log: Log) -> Rows:
    """Leave out a sum that chance cannot well explain, and point out the others."""
    total, doubtful = find_totals(rows, in_pairs)
    if studies := rows.study_names(doubtful):
        message = f"The numbers of {listed(studies)} are the sums of other studies'{rows.patients(doubtful)}."
        message += f" If those are totals, give --exclude {as_argument(studies)}."
        log.note("data.maybe_totals", message, studies, "caution")
    note_sums(rows, total, "sums of other rows", log)
    return rows.take(~total)


def find_totals(rows: Rows, in_pairs: bool) -> tuple[Bools, Bools]:
    """The rows that are totals, and those that may be.

    Four signs tell a total from a study that is a sum by chance, and any three settle it: the sums account for every
    study, the sizes are not planned ones, the outcome could easily have differed, and the name is unlike a study's.
    """
    entries = _Entries(rows, np.arange(len(rows)) % 2 if in_pairs else rows.treatment)
    sums = _sums(entries)
    complete = len(set(sums).union(*sums.values())) == len(entries.arms)
    total = np.zeros(len(rows), dtype=bool)
    doubtful = np.zeros(len(rows), dtype=bool)
    for entry, parts in sums.items():
        arms = entries.arms[entry]
        unplanned = _sizes_are_telling(sizes_of(rows)[arms])
        telling = outcome_is_telling(rows, arms)
        unlike = not _named_alike(entries.name(entry), [entries.name(part) for part in parts])
        signs = sum([complete, unplanned, telling, unlike])
        if signs >= 3 and (complete or len(parts) > 1):
            total[arms] = True
        elif len(parts) > 1 and (telling or (complete and signs == 2)):
            doubtful[arms] = True
    return total, doubtful


def _sizes_are_telling(size: Floats) -> bool:
    """Small sizes often add up by chance, as do planned ones, which are round or the same in every arm."""
    return bool(size.sum() >= 100 and (size % 5).any() and np.ptp(size) > 0)


def _named_alike(name: str, others: Sequence[str]) -> bool:
    """Whether the name has a year, as some of the others do, or differs from one of them only in its number."""
    if name in others:  # it has none of its own
        return False
    if _YEAR.search(name):
        return any(map(_YEAR.search, others))
    return any(re.sub(r"\d+", "0", other) == re.sub(r"\d+", "0", name) for other in others)


def _sums(entries: _Entries) -> dict[int, list[int]]:
    """The entries that are sums, each with its parts."""
    every = range(len(entries.arms))
    below = _sums_of_earlier(entries, every)
    sums = below | _sums_of_earlier(entries, [entry for entry in reversed(every) if entry not in below])
    if sums:  # a subgroup of one study has its subtotal too
        summed = set(sums).union(*sums.values())
        for part, entry in pairwise(every if below else reversed(every)):
            if {part, entry} - summed and not {part, entry} & sums.keys() and entries.is_sum(entry, [part]):
                sums[entry] = [part]
                summed |= {part, entry}
    rest = [entry for entry in every if entry not in sums]
    half = sum(entries.size[entry] for entry in rest) / 2
    for entry in rest:  # sorting a table may put its total anywhere
        if len(rest) > 2 and abs(entries.size[entry] - half) < 1e-6:
            others = [other for other in rest if other != entry]
            if entries.is_sum(entry, others):
                sums[entry] = others
    return sums


def _sums_of_earlier(entries: _Entries, order: Sequence[int]) -> dict[int, list[int]]:
    """A sum follows its studies at once or, where the subtotals stand together, takes up where the last left off."""
    sums = {}
    studies: list[int] = []
    running = [0.0]  # the size of the first so many studies
    how_many = {0.0: 0}
    summed = 0
    for entry in order:
        size = entries.size[entry]
        just_before = (how_many.get(round(running[-1] - size, 6), len(studies)), len(studies))
        next_in_turn = (summed, how_many.get(round(running[summed] + size, 6), 0))
        for start, end in (just_before, next_in_turn):
            if end - start > 1 and entries.is_sum(entry, studies[start:end]):
                sums[entry] = studies[start:end]
                summed = end
                break
        else:
            studies.append(entry)
            running.append(running[-1] + size)
            how_many[round(running[-1], 6)] = len(studies)
    return sums
