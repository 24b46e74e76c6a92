"""Decide what each column holds. Two candidates for one role are refused, never chosen between."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from polyarm.data.cells import Column
from polyarm.data.options import ReadOptions
from polyarm.data.table import Table
from polyarm.data.vocabulary import CONTROL, FALLBACK_ROLES, PER_ARM, ROLES, TREATED, arm_role, key
from polyarm.errors import DataError
from polyarm.findings import listed

COLUMN_OPTIONS = (
    *("study", "treatment", "versus", "arm", "treatment_class", "outcome", "events", "n", "exposure", "time"),
    *("mean", "sd", "se", "diff", "variance", "lower", "upper"),
)
LABELS = ("study", "treatment", "versus", "arm", "treatment_class")
OUTCOMES = ("events", "mean", "diff", "y")


@dataclass
class Candidates:
    """For each role, the columns that could fill it: for the whole row, and for each arm that the row holds."""

    table: Table
    options: ReadOptions
    row: dict[str, list[Column]]
    arms: dict[int, dict[str, list[Column]]]

    def pick(self, role: str, arm: int | None = None) -> Column | None:
        """The one column for a role. Asked only of the roles in use, so that unused columns cannot clash."""
        found = (self.row if arm is None else self.arms[arm]).get(role, [])
        found = [column for column in found if not column.blank.all()] or found[:1]
        if len(found) > 1 and not all(_says_the_same(role, found[0], other) for other in found[1:]):
            headers = [f"'{column.header}'" for column in found]
            way_out = f"Choose with {ReadOptions.flag(role)} COLUMN." if role in COLUMN_OPTIONS else ""
            if len(set(headers)) == 1 or arm is not None or not way_out:
                way_out = "Rename all but one, or give --ignore COLUMN."
            raise DataError(f"Columns {listed(headers)} could each hold the {role.replace('_', ' ')}. {way_out}")
        if len(found) > 1:  # names say more than the numbers that code them
            return max(found, key=lambda column: any(map(str.isalpha, column.at(0))))
        return found[0] if found else None

    def has(self, role: str) -> bool:
        return role in self.row or any(role in roles for roles in self.arms.values())


def _says_the_same(role: str, one: Column, other: Column) -> bool:
    return np.array_equal(one.labels[0], other.labels[0]) if role in LABELS else np.array_equal(one.text, other.text)


def category_role(name: str) -> str:
    return f"category {name}"


def find_candidates(table: Table, options: ReadOptions) -> Candidates:
    given = {role: header for role in COLUMN_OPTIONS if (header := getattr(options, role))}
    given |= {category_role(name): name for name in options.categories}
    if len({key(header) for header in given.values()}) < len(given) and len(set(given.values())) < len(given):
        raise DataError("One column is named for two purposes. Give each option its own column.")
    if len(set(options.categories)) < max(2, len(options.categories)) and options.categories:
        raise DataError("--categories: give at least two different columns, best response first.")
    row = {role: found for role, header in given.items() if (found := table.named(header))}
    taken = [column for found in row.values() for column in found]
    for header in options.ignore:
        if not table.named(header):
            raise table.no_column(header, "--ignore")
        taken += table.named(header)
    free = [column for column in table.columns if column not in taken]
    names = {name: role for name, role in ROLES.items() if role not in given}
    stems = {key(header): role for role, header in given.items() if role not in row}
    arms = _arm_candidates([column for column in free if key(column.header) not in ROLES], names | stems, options)
    for role, header in given.items():
        if role not in row and not any(role in roles for roles in arms.values()):
            raise table.no_column(header, "--categories" if role.startswith("category ") else options.flag(role))
    for vocabulary in (names, FALLBACK_ROLES):
        filled = set(row) | set(given)
        for column in free:
            if (role := vocabulary.get(key(column.header), "")) and role not in filled:
                row.setdefault(role, []).append(column)
    if any(role in row for role in given if role in (*OUTCOMES, "outcome")) and not stems.keys() & names.keys():
        arms = arms if "diff" in given or stems else {}
    return Candidates(table, options, row, _in_use(arms, row))


def _arm_candidates(
    columns: list[Column], names: dict[str, str], options: ReadOptions
) -> dict[int, dict[str, list[Column]]]:
    arms: dict[int, dict[str, list[Column]]] = defaultdict(lambda: defaultdict(list))
    keys = {key(column.header) for column in columns}
    for column in columns:
        name = key(column.header)
        found = _category_of_arm(column.header, options) or arm_role(name, names)
        if found and (name != "ci" or "ai" in keys):
            arms[found[1]][found[0]].append(column)
    return {arm: dict(roles) for arm, roles in arms.items()}


def _category_of_arm(header: str, options: ReadOptions) -> tuple[str, int] | None:
    """WinBUGS writes category counts as r[,arm,category]."""
    indices = header.replace(" ", "").removeprefix("r[,").removesuffix("]").split(",")
    if not (header.startswith("r[") and len(indices) == 2 and all(index.isdecimal() for index in indices)):
        return None
    arm, category = map(int, indices)
    if not 1 <= category <= len(options.categories):
        raise DataError(f"'{header}' counts a category. Name them all with --categories, in order, best first.")
    return category_role(options.categories[category - 1]), arm


def _in_use(
    arms: dict[int, dict[str, list[Column]]], row: dict[str, list[Column]]
) -> dict[int, dict[str, list[Column]]]:
    """The arms that a row holds, in order; none if it is one arm, whose table merely has a column such as `t1`."""
    numbered = {arm: arms[arm] for arm in sorted(arms) if arm >= 0}
    sided = {arm: arms[arm] for arm in (CONTROL, TREATED) if arm in arms}

    def with_role(found: dict[int, dict[str, list[Column]]], *wanted: str) -> int:
        return sum(any(role.split()[0] in wanted for role in roles) for roles in found.values())

    outcomes = (*OUTCOMES, "category")
    if "treatment" in row and any(role.split()[0] in ("events", "category") for role in row) and "n" in row:
        return {}
    if with_role(sided, *outcomes) == 2:
        if with_role(numbered, *outcomes) > 1:
            raise DataError("There are outcome columns both by arm number and by treated and control. Use --ignore.")
        for side, arm in ((TREATED, 1), (CONTROL, 2)):
            sided[side] = numbered.get(arm, {}) | sided[side]
        return sided
    if with_role(numbered, "treatment") > 1 or (with_role(numbered, *outcomes) > 1 and "treatment" not in row):
        return {
            arm: roles
            for arm, roles in numbered.items()
            if roles.keys() & {"treatment", *OUTCOMES} or with_role({arm: roles}, "category")
        }
    if "diff" in row and len(sided) == 2 and with_role(sided, *PER_ARM) == 2:
        return sided
    return {}
