"""Things entered twice: arms, time points and whole studies."""

import re
from collections import defaultdict

import numpy as np

from polyarm.arrays import Bools, Ints
from polyarm.findings import listed
from polyarm.reading.cells import first_rows, group, is_first
from polyarm.reading.problems import Log, as_argument
from polyarm.reading.shapes.repeat_advice import TIME_POINT, advice_on_repeats, is_occasion, telling_column
from polyarm.reading.shapes.rows import Rows, same_arm
from polyarm.reading.vocabulary import key

WHETHER_DIVIDED = (
    "Give --shared-control divided if the group was divided between the comparisons, or --shared-control repeated if "
    "each row has all of it."
)


def refuse_twice(rows: Rows, marked: Bools, advice: str, log: Log) -> None:
    for study in np.unique(rows.study[marked])[:200].tolist():
        own = np.flatnonzero(rows.study == study).tolist()
        listing = "".join(f"\n  {rows.show(row)}" for row in own[:20])
        name = rows.labels["study"].at(own[0])
        log.fault(int(rows.line[own[0]]), f"Study '{name}' seems to be entered twice. {advice}{listing}")


def comparison_numbers(rows: Rows, arm: Ints) -> Ints:
    """With one comparison a row, number the distinct pairs of `arm`, in either order."""
    line = group(rows.line)
    low, high = np.full(len(rows), len(rows)), np.zeros(len(rows), dtype=np.intp)
    np.minimum.at(low, line, arm)
    np.maximum.at(high, line, arm)
    return group(low[line], high[line])


def on_a_later_line(rows: Rows, codes: Ints) -> Bools:
    return np.asarray(rows.line != rows.line[first_rows(codes)][codes])


def check_one_row_a_study(rows: Rows, log: Log) -> None:
    if (again := on_a_later_line(rows, rows.study)).any():
        column = telling_column(rows, marked := rows.in_study(again) > 0)
        advice = advice_on_repeats(rows, marked, in_pairs=False) if column else "Give each study one row."
        refuse_twice(rows, again, advice, log)


def check_repeated_arms(rows: Rows, in_pairs: bool, allowed: bool, log: Log) -> None:
    """Dose arms may share a treatment. Identical arms, or two of every treatment, are a study entered twice."""
    arm = same_arm(rows)
    repeated = np.bincount(arm)[arm] > 1
    if not repeated.any():
        return
    identical = ~is_first(rows.alike(arm))
    doubled = (rows.in_study(~repeated) == 0) & (rows.in_study(is_first(arm)) > 1)
    baselines = rows.in_study(np.isnan(rows["diff"]))
    doubled &= (baselines > 1) | (rows.in_study(~np.isnan(rows["diff"])) == 0)
    twice = identical | doubled | (repeated & ("arm" in rows.labels))
    if (column := telling_column(rows, repeated)) and is_occasion(column, repeated):
        twice |= repeated & is_first(group(arm, column.codes)) & ~is_first(arm)
    if twice.any() and not allowed:
        marked = repeated & (rows.in_study(twice) > 0)
        advice = advice_on_repeats(rows, marked, in_pairs=in_pairs)
        if not (in_pairs or doubled.any()) and identical.any():
            advice = f"One arm is in several rows. {WHETHER_DIVIDED} For arms alike by chance, give --repeated-arms."
        refuse_twice(rows, twice, advice, log)
    studies = rows.study_names(repeated)
    message = f"Several arms have the same treatment in {listed(studies)}. They are kept as separate arms."
    controls_differ = in_pairs and not allowed and (repeated & (rows.in_study(is_first(arm)) > 2)).any()
    if controls_differ:
        message += " If one arm is meant, give it the same numbers in each comparison."
    log.note("data.repeated_treatment", message, studies, "caution" if controls_differ else "note")


def check_repeated_contrasts(rows: Rows, log: Log) -> None:
    """With one contrast a row."""
    if not len(rows):
        return
    if (again := on_a_later_line(rows, comparison_numbers(rows, rows.treatment_in_study))).any():
        marked = rows.in_study(again) > 0
        advice = "Remove one entry, or give separate arms their own treatment names."
        if telling_column(rows, marked) or len(np.unique(rows.treatment[marked])) == 2:
            advice = advice_on_repeats(rows, marked, in_pairs=True)
        refuse_twice(rows, again, advice, log)


def note_time_points_in_names(rows: Rows, log: Log) -> None:
    """As in "Ames 2001 (6 months)" and "Ames 2001 (1 year)"."""
    trials = defaultdict(list)
    for name in rows.labels["study"].labels[1]:
        if trial := key(TIME_POINT.sub("", name)):
            trials[trial].append(name)
    repeats = [names for names in trials.values() if len(names) > 1 and any(map(TIME_POINT.search, names))]
    if later := [name for names in repeats for name in names[1:]]:
        studies = [name for names in repeats for name in names]
        patients = rows.patients(rows.labels["study"].marks(set(later).__contains__))
        message = f"{listed(studies)} look like trials at several time points, whose patients then count again"
        message += f"{patients}. If so, give --exclude {as_argument(later)}."
        log.note("data.repeated_time_points", message, studies, "caution")


def note_shared_names(rows: Rows, log: Log) -> None:
    """Two trials under one name would be analysed as one multi-arm trial."""
    blocks = np.bincount(rows.study[np.diff(rows.study, prepend=-1) != 0])
    apart = (blocks > 1)[rows.study] & ((blocks > 1).mean() <= 0.2)
    apart &= rows.in_study(~np.isnan(rows["diff"])) == 0  # contrasts must fit together, which two trials' would not
    for name, values in rows.covariates.items():
        if key(name) == "year" and values.dtype != object:
            apart |= np.abs(values - rows.at_first_row(values)) > 0
    if studies := rows.study_names(apart & (np.bincount(rows.study)[rows.study] > 3)):
        message = f"Rows of {listed(studies)} lie apart in the file, or differ in year, and are read as one trial."
        message += " If they are separate trials, give each its own name."
        log.note("data.shared_study_name", message, studies, "caution")


def note_shared_arms(rows: Rows, log: Log) -> None:
    """A multi-arm trial split into "Smith 2001a" and "Smith 2001b" counts its control arm twice."""
    names = rows.labels["study"].labels[1]
    stems = np.array([re.sub(r"(?<=(19|20)\d\d)\D.*", "", name) for name in names], dtype=object)
    arm = rows.alike(stems[rows.study], rows.treatment)
    shared = (np.bincount(arm, is_first(group(arm, rows.study)))[arm] > 1) & np.isnan(rows["diff"])
    if studies := rows.study_names(shared & (rows.in_study(~shared) > 0)):
        message = f"{listed(studies)} have an identical arm. If they are one multi-arm trial, give them one name."
        log.note("data.identical_arms", message, studies, "caution")


def note_twin_studies(rows: Rows, log: Log) -> None:
    """The same numbers under two names may be one trial published twice. With few events it is often chance."""
    arm = rows.alike(rows.treatment)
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
        log.note("data.identical_studies", message, [study for studies in twins for study in studies], "caution")
