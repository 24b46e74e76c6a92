"""Things entered twice: arms shared between comparisons, whole studies, and names in two spellings."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from polyarm.arrays import Bools, Ints
from polyarm.data.cells import clean, first_rows, group
from polyarm.data.problems import Log, quoted
from polyarm.data.rows import Rows, same_arm
from polyarm.data.vocabulary import key
from polyarm.findings import listed

_SIGNIFICANT = re.compile(r"\d+(?:[.,]\d+)*|^-|-$|[^\s_.,'’`\u0300-\u036f-]")


def _firsts(codes: Ints) -> Bools:
    first = np.zeros(len(codes), dtype=bool)
    first[first_rows(codes)] = True
    return first


def _refuse_twice(rows: Rows, marked: Bools, advice: str, log: Log) -> None:
    for study in np.unique(rows.study[marked])[:200].tolist():
        own = np.flatnonzero(rows.study == study).tolist()
        listing = "".join(f"\n  {rows.show(row)}" for row in own[:20])
        name = rows.labels["study"].at(own[0])
        log.fault(int(rows.line[own[0]]), f"Study '{name}' seems to be entered twice. {advice}{listing}")


def count_shared_arms_once(rows: Rows, arms: Bools, log: Log) -> Bools:
    """With one comparison a row, a multi-arm study repeats arms. Returns the rows to keep."""
    same = group(rows.study, rows.treatment, *rows.values.values())
    line = group(rows.line)
    twin = np.bincount(line, _firsts(group(line, same)))[line] < np.bincount(line)[line]  # two like arms on one line
    repeated = arms & ~_firsts(same) & ~twin
    if not repeated.any():
        return ~repeated
    low, high = np.full(len(rows), len(rows)), np.zeros(len(rows), dtype=np.intp)
    np.minimum.at(low, line, same)
    np.maximum.at(high, line, same)
    pair = group(low[line], high[line])
    _refuse_twice(rows, arms & (line != line[first_rows(pair)][pair]), "Remove the repeated comparison.", log)
    names = list(dict.fromkeys(rows.name(row).replace(", ", ": ", 1) for row in np.flatnonzero(repeated).tolist()))
    log.note(f"An arm repeated in several comparisons is counted once: {listed(names)}.", rows.study_names(repeated))
    return ~repeated


def check_one_row_a_study(rows: Rows, log: Log) -> None:
    _refuse_twice(rows, rows.line != rows.line[first_rows(rows.study)][rows.study], "Give each study one row.", log)


def check_repeated_arms(rows: Rows, in_pairs: bool, allowed: bool, log: Log) -> None:
    """Dose arms may share a treatment. Identical arms, or two of every treatment, are a study entered twice."""
    arm = same_arm(rows)
    repeated = np.bincount(arm)[arm] > 1
    if not repeated.any():
        return
    identical = ~_firsts(group(arm, *rows.values.values()))
    doubled = (rows.in_study(~repeated) == 0) & (rows.in_study(_firsts(arm)) > 1)
    doubled &= rows.in_study(~np.isnan(rows["diff"])) == 0  # a contrast study entered twice has two baselines
    twice = (identical | doubled | (repeated & ("arm" in rows.labels))) & (not allowed)
    advice = (
        "Remove or rename one entry. If these are separate arms, label them in an `arm` column or give --repeated-arms."
    )
    _refuse_twice(rows, twice, advice, log)
    studies = rows.study_names(repeated)
    message = f"Several arms have the same treatment in {listed(studies)}. They are kept as separate arms."
    if in_pairs and not allowed:
        message += " If one arm is meant, give it the same numbers in each comparison."
    log.note(message, studies, "caution" if in_pairs and not allowed else "note")


def note_shared_names(rows: Rows, log: Log) -> None:
    """Two trials under one name would be analysed as one multi-arm trial."""
    blocks = np.bincount(rows.study[np.diff(rows.study, prepend=-1) != 0])
    apart = (blocks > 1)[rows.study] & ((blocks > 1).mean() <= 0.2)
    for name, values in rows.covariates.items():
        if key(name) == "year" and values.dtype != object:
            apart |= np.abs(values - values[first_rows(rows.study)][rows.study]) > 0
    if studies := rows.study_names(apart & (np.bincount(rows.study)[rows.study] > 3)):
        message = f"Rows of {listed(studies)} lie apart in the file, or differ in year, and are read as one trial."
        log.note(f"{message} If they are separate trials, give each its own name.", studies, "caution")


def note_shared_arms(rows: Rows, log: Log) -> None:
    """A multi-arm trial split into "Smith 2001a" and "Smith 2001b" counts its control arm twice."""
    names = rows.labels["study"].labels[1]
    stems = np.array([re.sub(r"(?<=(19|20)\d\d)\D.*", "", name) for name in names], dtype=object)
    arm = group(stems[rows.study], rows.treatment, *rows.values.values())
    shared = (np.bincount(arm, _firsts(group(arm, rows.study)))[arm] > 1) & np.isnan(rows["diff"])
    if studies := rows.study_names(shared & (rows.in_study(~shared) > 0)):
        message = f"{listed(studies)} have an identical arm. If they are one multi-arm trial, give them one name."
        log.note(message, studies, "caution")


def note_twin_studies(rows: Rows, log: Log) -> None:
    """The same numbers under two names may be one trial published twice. With few events it is often chance."""
    arm = group(rows.treatment, *rows.values.values())
    shared = np.bincount(arm)[arm] > 1
    telling = ~(np.bincount(rows.study, rows["events"])[rows.study] < 20)
    arms_of = defaultdict(list)
    for row in np.flatnonzero((rows.in_study(~shared) == 0) & telling).tolist():
        arms_of[rows.labels["study"].at(row)].append(arm[row])
    studies_with = defaultdict(list)
    for study, arms in arms_of.items():
        studies_with[tuple(sorted(arms))].append(study)
    if twins := [studies for studies in studies_with.values() if len(studies) > 1]:
        sets = listed([" = ".join(studies[:5]) for studies in twins])
        message = f"Studies have identical data: {sets}. If they are one trial, leave one out with --exclude."
        log.note(message, [study for studies in twins for study in studies], "caution")


def spellings(names: Sequence[str]) -> list[list[str]]:
    """Sets of names that differ only in case, accents, spaces, punctuation, or the order of the parts of A + B."""
    alike = defaultdict(list)
    for name in names:
        plain = re.sub("[\u2010-\u2015−]", "-", unicodedata.normalize("NFKD", name.casefold()))
        alike[tuple(sorted(" ".join(_SIGNIFICANT.findall(part)) for part in plain.split("+")))].append(name)
    return [found for found in alike.values() if len(found) > 1]


def check_spellings(rows: Rows, merge: Sequence[tuple[str, str]], log: Log) -> None:
    renamed = {clean(old): clean(new) for old, new in merge}
    treatments = dict.fromkeys(renamed.get(name, name) for name in rows.labels["treatment"].labels[1])
    for first, *others in spellings(list(treatments)):
        option = quoted(",".join(f"{other}={first}" for other in others))
        log.fault(
            0,
            f"Treatments {listed([repr(name) for name in (first, *others)])} differ only in spelling. If they are one, "
            f"give --merge {option}; if not, use --merge to rename one.",
        )
    for names in spellings(rows.labels["study"].labels[1]):
        marked = rows.labels["study"].marks(names.__contains__)
        lines = listed([str(line) for line in np.unique(rows.line[marked])])
        message = f"Studies {listed([repr(name) for name in names])} (rows {lines}) differ only in spelling."
        log.fault(int(rows.line[marked][0]), f"{message} Spell one study one way, and give two studies distinct names.")
