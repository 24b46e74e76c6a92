"""Each curve with its own numbers at risk and total of events."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from polyarm.data.options import ReadOptions
from polyarm.errors import DataError, InputError
from polyarm.findings import listed
from polyarm.reading.cells import clean
from polyarm.reading.problems import Log, unknown_names
from polyarm.reconstruction.arms import PLAINLY_PERCENT, Arm
from polyarm.reconstruction.options import ReconstructOptions
from polyarm.reconstruction.tables import LABELS, read_at_risk, read_points

_Key = tuple[str, str]
_CURVE, _TABLE = "the curve", "the table of numbers at risk"


def _read(read: Callable[..., pd.DataFrame], what: str, source: Any, options: ReadOptions, log: Log) -> pd.DataFrame:
    try:
        return read(source, options, log)
    except DataError as error:
        raise DataError(f"In {what}: {error}") from None


def _name(role: str, given: str | None, frames: dict[str, pd.DataFrame], log: Log) -> None:
    """Give a frame that lacks this label the option's name, or else the one name in the other frame."""
    if given and role in frames[_CURVE]:
        raise InputError(f"--{role} names a curve that has no such column, and this one has. Leave it out.")
    names = [clean(given)] if given else [name for own in frames.values() if role in own for name in own[role].unique()]
    for what, frame in frames.items():
        if role in frame:
            continue
        if len(names) > 1:
            raise DataError(f"There is no column `{role}` in {what}, so it could be of {listed(names)}. Add one.")
        if not names:
            names = [f"{role.capitalize()} 1"]
            log.note("reconstruction.unnamed", f"The {role} is called {names[0]}. Name it with --{role}.")
        frame[role] = names[0]


def _by_arm(frame: pd.DataFrame) -> dict[_Key, pd.DataFrame]:
    return {(str(study), str(treatment)): own for (study, treatment), own in frame.groupby(list(LABELS), sort=False)}


def _check_same_arms(curves: dict[_Key, pd.DataFrame], tables: dict[_Key, pd.DataFrame]) -> None:
    faults = []
    for lacking, own, other in (("numbers at risk", curves, tables), ("curve", tables, curves)):
        if alone := [f"'{study}, {treatment}'" for study, treatment in own if (study, treatment) not in other]:
            faults.append(f"No {lacking} for {listed(alone)}.")
    if faults:
        raise DataError(f"{' '.join(faults)} Give each arm in both files, spelt alike.")


def _check_one_scale(curves: dict[_Key, pd.DataFrame]) -> None:
    percent = [", ".join(arm) for arm, own in curves.items() if own["survival"].max() > PLAINLY_PERCENT]
    if others := percent and [", ".join(arm) for arm in curves if ", ".join(arm) not in percent]:
        raise DataError(f"Survival is in percent for '{percent[0]}' and a proportion for '{others[0]}'. Use one scale.")


def _given_totals(events: tuple[tuple[str, int], ...], arms: list[_Key]) -> list[tuple[_Key, int]]:
    totals = []
    for name, total in events:
        matches = [arm for arm in arms if clean(name) in ("", arm[1], "/".join(arm))]
        if not matches:
            unknown_names("--events", "arm", [name], list(dict.fromkeys(treatment for _, treatment in arms)))
        if len(matches) > 1:
            example = "/".join(matches[0]) if name else matches[0][1]
            raise InputError(f"--events: {total} could be of {len(matches)} arms. Name each, as in {example}=N.")
        totals.append((matches[0], total))
    return totals


def _arm(names: _Key, curve: pd.DataFrame, table: pd.DataFrame, given: list[int]) -> Arm:
    totals = sorted({int(total) for total in (*given, *curve["events"].dropna().unique(), *table["events"].dropna())})
    if len(totals) > 1:
        raise DataError(
            f"{', '.join(names)}: `events` is the arm's total, but it is given as {listed(list(map(str, totals)))}. "
            "Give one total."
        )
    table = table.dropna(subset="at_risk").drop_duplicates(["time", "at_risk", "censored"]).sort_values("time")
    return Arm(
        *names,
        time=np.array(curve["time"], float),
        survival=np.array(curve["survival"], float),
        table_time=np.array(table["time"], float),
        at_risk=np.array(table["at_risk"], float),
        censored=np.array(table["censored"], float),
        events=totals[0] if totals else None,
    )


def read_arms(curve: Any, at_risk: Any, options: ReconstructOptions, reading: ReadOptions, log: Log) -> list[Arm]:
    """In the order of the curves. `at_risk` may be a number: the patients at the start of a single curve."""
    if isinstance(at_risk, int | float | np.number):
        at_risk = pd.DataFrame({"time": [0], "at_risk": [at_risk]})
    frames = {
        _CURVE: _read(read_points, _CURVE, curve, reading, log),
        _TABLE: _read(read_at_risk, _TABLE, at_risk, reading, log),
    }
    _name("study", options.study, frames, log)
    _name("treatment", options.treatment, frames, log)
    curves = _by_arm(frames[_CURVE])
    tables = _by_arm(frames[_TABLE])
    _check_same_arms(curves, tables)
    _check_one_scale(curves)
    totals = _given_totals(options.events, list(curves))
    return [_arm(arm, own, tables[arm], [n for whose, n in totals if whose == arm]) for arm, own in curves.items()]
