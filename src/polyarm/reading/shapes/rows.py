"""`Rows`: arms or patients with their numbers parsed, and the place in the file that each came from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.options import ReadOptions
from polyarm.likelihoods.base import Fault
from polyarm.likelihoods.registry import asks_for_event_times
from polyarm.reading.cells import NOT_REPORTED, Column, first_rows, group
from polyarm.reading.columns.layouts import Long
from polyarm.reading.columns.roles import LABELS, is_count
from polyarm.reading.formats.table import Table
from polyarm.reading.numbers import answers_as_numbers, notation_of, numbers, numbers_or_text
from polyarm.reading.problems import MOST_LISTED, Log, columns_argument, shown, with_patients
from polyarm.reading.vocabulary import CLUSTER_ROLES

_HINTS = {
    "time": " If this is not follow-up time for a cloglog link, give --ignore {}.",
    "exposure": " If this is not person-time, give --likelihood binomial.",
    **dict.fromkeys(
        (*CLUSTER_ROLES, "study_clusters"), " If this does not describe a cluster trial's design, give --ignore {}."
    ),
}
_SURVIVAL_HINTS = {
    "time": " A survival time is a plain number, not a date, and its censoring is in the status.",
    "entry": " If this is not a time of delayed entry, give --ignore {}.",
}


@dataclass(frozen=True)
class Rows:
    line: Ints
    labels: dict[str, Column]
    values: dict[str, Floats]
    headers: dict[str, str]
    covariates: dict[str, NDArray[Any]]
    unreadable: Bools  # a cell of the row has been reported already
    unreported: Bools  # the outcome is marked NR or the like, rather than left blank
    carried: dict[str, NDArray[Any]] = field(default_factory=dict)  # for `reading/conversions/`, and never compared

    def __len__(self) -> int:
        return len(self.line)

    def __getitem__(self, role: str) -> Floats:
        """The numbers of a role; NaN if no column has it."""
        return self.values[role] if role in self.values else np.full(len(self), np.nan)

    @property
    def study(self) -> Ints:
        return self.labels["study"].labels[0]

    @property
    def treatment(self) -> Ints:
        return self.labels["treatment"].labels[0]

    @property
    def treatment_in_study(self) -> Ints:
        """Number the distinct pairs of a study and a treatment."""
        return group(self.study, self.treatment)

    @property
    def sd(self) -> Floats:
        """As given, or else as the se of the mean implies it."""
        return np.where(np.isnan(self["sd"]), self["se"] * np.sqrt(self["n"].clip(0)), self["sd"])

    @property
    def categories(self) -> list[str]:
        return [role for role in self.values if role.startswith("category ")]

    @property
    def counts(self) -> Floats:
        return np.column_stack([self[role] for role in self.categories] or [np.empty((len(self), 0))])

    def take(self, rows: Ints | Bools) -> Self:
        return replace(
            self,
            line=self.line[rows],
            labels={role: column.take(rows) for role, column in self.labels.items()},
            values={role: values[rows] for role, values in self.values.items()},
            covariates={name: values[rows] for name, values in self.covariates.items()},
            unreadable=self.unreadable[rows],
            unreported=self.unreported[rows],
            carried={name: values[rows] for name, values in self.carried.items()},
        )

    def with_values(self, **values: Floats) -> Self:
        return replace(self, values=self.values | values)

    def carrying(self, **carried: NDArray[Any]) -> Self:
        return replace(self, carried=self.carried | carried)

    def marked(self, name: str) -> Bools:
        """The rows that carry this mark."""
        return self.carried.get(name, np.zeros(len(self), dtype=bool))

    def in_study(self, marked: Bools) -> Ints:
        """For each row, how many rows of its study are marked."""
        return np.bincount(self.study[marked], minlength=len(self))[self.study]

    def at_first_row(self, values: NDArray[Any]) -> NDArray[Any]:
        """For each row, the value in the first row of its study."""
        return values[first_rows(self.study)][self.study]

    def alike(self, *keys: NDArray[Any]) -> Ints:
        """Number the sets of rows that agree in `keys` and in every number."""
        return group(*keys, *self.values.values())

    def study_names(self, marked: Bools) -> list[str]:
        names = self.labels["study"].labels[1]
        return [names[study] for study in np.unique(self.study[marked])]

    def patients(self, marked: Bools) -> str:
        """How many patients the marked arms have, for a message that they are left out."""
        return with_patients(self["n"][marked])

    def name(self, row: int) -> str:
        return f"{self.labels['study'].at(row)}, {self.labels['treatment'].at(row)}"

    def where(self, row: int) -> str:
        return f"Row {self.line[row]} ({self.name(row)})"

    def show(self, row: int) -> str:
        """A row with its numbers, for a message."""
        given = [
            f"{role.removeprefix('category ')} {shown(v[row])}" for role, v in self.values.items() if v[row] == v[row]
        ]
        return f"{self.where(row)}: {', '.join(given) or 'no values'}"

    def refuse(self, marked: Bools, log: Log, why: str | Callable[[int], str]) -> None:
        """Report a fault in each marked row. `why` is the reason, or gives it for a row."""
        faulty = np.flatnonzero(marked).tolist()
        log.unlisted += max(0, len(faulty) - MOST_LISTED)
        for row in faulty[:MOST_LISTED]:
            log.fault(int(self.line[row]), f"{self.where(row)}: {why if isinstance(why, str) else why(row)}")

    def refuse_fault(self, fault: Fault, among: Bools | np.bool_, log: Log) -> None:
        def why(row: int) -> str:
            return fault.why.format_map({name: shown(values[row]) for name, values in fault.numbers.items()})

        self.refuse(fault.rows & among, log, why)


def parse(long: Long, table: Table, options: ReadOptions, log: Log) -> Rows:
    """Read the numbers, and report every cell that is not one."""
    numeric = {role: column for role, column in long.roles.items() if role not in LABELS}
    for role in ("events", "outcome") if "n" not in numeric else ():
        if role in numeric:
            numeric[role] = answers_as_numbers(numeric[role])
    counts = [column for role, column in numeric.items() if is_count(role)]
    notation = notation_of(options, table.point_usual, numeric.values(), counts)
    rows = Rows(
        line=long.line,
        labels={role: column for role, column in long.roles.items() if role in LABELS},
        values={},
        headers={role: column.header for role, column in long.roles.items() if column.header},
        covariates={},
        unreadable=np.zeros(len(long.line), dtype=bool),
        unreported=np.zeros(len(long.line), dtype=bool),
    )
    for role, column in numeric.items():
        rows.values[role], faults = numbers(column, notation, whole=is_count(role))
        _report_cells(rows, role, column, faults, options, log)
        if is_count(role) and role != "n" and np.isnan(rows[role]).any():
            rows.unreported[column.marks(lambda text: text.casefold() in NOT_REPORTED)] = True
            rows.unreported[column.blank] |= table.blank_is_na
    if "non_events" in rows.values and "n" not in rows.values:
        rows.values["n"] = rows["events"] + rows["non_events"]
    for column in long.others:
        name = column.header
        while name in rows.covariates:
            name += "_"
        rows.covariates[name] = numbers_or_text(column, notation)
        if not table.blank_is_na:
            rows.covariates[name] = _filled_down(rows.covariates[name], column.blank, rows.study)
    if "time" in rows.values and not asks_for_event_times(options):
        rows.values["time"] = _filled_down(rows["time"], numeric["time"].missing, rows.study)
    return rows


def _report_cells(
    rows: Rows, role: str, column: Column, faults: dict[int, str], options: ReadOptions, log: Log
) -> None:
    if not faults:
        return
    faulty = np.isin(column.codes, list(faults))
    if role in ("diff", "lower", "upper"):
        faulty &= ~column.marks(lambda text: text.casefold().rstrip(".") in ("ref", "reference", "baseline"))
    rows.unreadable[faulty] = True
    hints = _SURVIVAL_HINTS if asks_for_event_times(options) else _HINTS
    hint = hints.get(role, "").format(columns_argument(column.header))
    header = column.header if ", " not in column.header else role.removeprefix("category ")
    rows.refuse(faulty, log, lambda row: f"{header} '{column.at(row)[:60]}' {faults[column.codes[row]]}.{hint}")


def _filled_down(values: NDArray[Any], blank: Bools, study: Ints) -> NDArray[Any]:
    """Where only a study's first row is filled in, its value is the study's, unless elsewhere arms have their own."""
    if not blank.any():
        return values
    first = first_rows(study)
    stated = values != "" if values.dtype == object else ~np.isnan(values)
    if (stated & (values != values[first][study])).any():
        return values
    return np.where((np.bincount(study, ~blank) == 1)[study], values[first][study], values)


def same_arm(rows: Rows) -> Ints:
    """Number the distinct arms: by study, treatment and, if there is one, the arm's label."""
    return group(rows.study, rows.treatment, *([rows.labels["arm"].labels[0]] if "arm" in rows.labels else []))
