"""Decide what each column holds. Two candidates for one role are refused, never chosen between."""

import re
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from polyarm.arrays import Ints
from polyarm.data.options import COLUMN_OPTIONS, ReadOptions
from polyarm.errors import DataError
from polyarm.findings import listed
from polyarm.likelihoods.registry import asked_for
from polyarm.reading.cells import Column, clean, filled_above, is_unnamed
from polyarm.reading.columns.arm_columns import arms_of, same_tags, with_stem
from polyarm.reading.formats.table import Table
from polyarm.reading.vocabulary import (
    AUXILIARY,
    CONTROL,
    FALLBACK_ROLES,
    PER_ARM,
    QUANTILES,
    ROLES,
    TREATED,
    arm_role,
    key,
)

LABELS = ("study", "treatment", "versus", "arm", "treatment_class")
OUTCOMES = ("events", "mean", "diff", "y", "category")

_NAMED_OUTCOMES = frozenset(("events", "mean", "median", "outcome"))
_ZERO = re.compile(r"0([.,]0*)?")

_ByRole: TypeAlias = dict[str, list[Column]]
_ByArm: TypeAlias = dict[int, _ByRole]


@dataclass
class Candidates:
    """For each role, the columns that could fill it: for the whole row, and for each arm that the row holds."""

    table: Table
    options: ReadOptions
    row: _ByRole
    arms: _ByArm
    arm_names: dict[int, str] = field(default_factory=dict)  # of the arms that the options pick out

    def pick(self, role: str, arm: int | None = None) -> Column | None:
        """The one column for a role. Asked only of the roles in use, so that unused columns cannot clash."""
        found = (self.row if arm is None else self.arms[arm]).get(role, [])
        if len(found) > 1 and not all(_says_the_same(role, found[0], other) for other in found[1:]):
            headers = [f"'{column.header}'" for column in found]
            way_out = f"Choose with {ReadOptions.flag(role)} COLUMN." if role in COLUMN_OPTIONS else ""
            if len(set(headers)) == 1 or arm is not None or not way_out:
                way_out = "Rename all but one, or give --ignore COLUMN."
            raise DataError(f"Columns {listed(headers)} could each hold the {role.replace('_', ' ')}. {way_out}")
        if len(found) > 1:  # names say more than the numbers that code them
            return max(found, key=lambda column: any(map(str.isalpha, column.at(0))))
        return found[0] if found else None

    def columns(self, role: str) -> list[Column]:
        """All candidates. Where a row holds several arms, a column of `events` or `mean` alone is none of theirs."""
        own = [column for roles in self.arms.values() for column in roles.get(role, [])]
        return own + ([] if self.arms and role in ("events", "mean", "n", "exposure") else self.row.get(role, []))

    def has(self, role: str) -> bool:
        return bool(self.columns(role))

    def is_filler(self, *roles: str) -> bool:
        """Whether these roles' columns hold nothing but zeros, and the user has named none of them."""
        if any(getattr(self.options, role, None) for role in roles):
            return False
        columns = [column for role in roles for column in self.columns(role)]
        return all((column.marks(_ZERO.fullmatch) | column.missing).all() for column in columns)


def _says_the_same(role: str, one: Column, other: Column) -> bool:
    return np.array_equal(one.labels[0], other.labels[0]) if role in LABELS else np.array_equal(one.text, other.text)


def category_role(name: str) -> str:
    return f"category {clean(name)}"


def is_count(role: str) -> bool:
    return role in ("events", "non_events", "n") or role.startswith("category ")


def _given(options: ReadOptions) -> dict[str, str]:
    """The header that the user named for each role."""
    given = {role: header for role in COLUMN_OPTIONS if (header := getattr(options, role))}
    if isinstance(options.icc, str):
        given["icc"] = options.icc
    if options.categories and len(set(options.categories)) < max(2, len(options.categories)):
        raise DataError("--categories: give at least two different columns, best response first.")
    given |= {category_role(name): name for name in options.categories}
    for role, header in given.items():
        if is_count(role) and "percent" in key(header):
            raise DataError(f"'{clean(header)}' holds percentages. Give the counts themselves.")
    return given


def _ruled_out(table: Table, given: dict[str, str], options: ReadOptions) -> set[str]:
    """The roles that no column takes by its name alone, as the user has named a column for them or for a rival."""
    ruled_out = set(given)
    if given.keys() & _NAMED_OUTCOMES or options.categories or _gives_every_study(table, options):
        ruled_out |= {"events", "non_events", "mean", "y", "outcome"}
    if "median" in given and "mean" not in given:
        ruled_out |= {"sd", "se"}
    if given.keys() & {"cluster_size", "clusters"}:
        ruled_out |= {"cluster_size", "clusters"}
    if given.keys() >= {"events", "n"} and "rate" not in asked_for(options):
        ruled_out.add("exposure")
    if given.keys() & {"se", "variance"}:
        ruled_out |= {"se", "variance", "lower", "upper", "interval"}
    has_contrasts = options.diff or any(ROLES.get(key(column.header)) == "diff" for column in table.columns)
    if given.keys() & {"lower", "upper"} or ("sd" in given and not has_contrasts):
        ruled_out |= {"se", "variance"}
    if "events" in given:
        ruled_out.remove("non_events")
    return ruled_out


def study_columns(table: Table, options: ReadOptions) -> list[Column]:
    """The column that will name the studies, if there is one, and then those that add to their names."""
    if options.study:
        return [column for header in table.headers_in(options.study) for column in table.named(header)]
    for vocabulary in (ROLES, FALLBACK_ROLES):
        if found := [column for column in table.columns if vocabulary.get(key(column.header)) == "study"]:
            return found
    return []


def study_of_rows(table: Table, options: ReadOptions) -> Ints:
    """Number the studies before the table is read. A row with no name belongs to the study above it."""
    if not (columns := study_columns(table, options)):
        return np.arange(len(table.line))
    return columns[0].take(filled_above(is_unnamed(columns[0])).clip(0)).labels[0]


def _gives_every_study(table: Table, options: ReadOptions) -> bool:
    """Whether the column named with --diff leaves no study to be read from arm data."""
    if not (options.diff and (diff := table.named(options.diff))):
        return False
    return bool(np.bincount(study_of_rows(table, options), ~diff[0].missing).all())


def _named_columns(table: Table, given: dict[str, str], options: ReadOptions) -> tuple[_ByRole, _ByRole]:
    """The columns that the options name for the whole row, and those that they list arm by arm."""
    row, lists = {}, {}
    for role, name in given.items():
        headers = table.headers_in(name) if role in (*COLUMN_OPTIONS, "icc") else [name]
        if len(headers) > 1 and (absent := [header for header in headers if len(table.named(header)) != 1]):
            raise table.no_column(absent[0], options.flag(role))
        if len(headers) == 1 or role == "study":
            row[role] = table.named(headers[0])
        elif role in PER_ARM:
            lists[role] = [table.named(header)[0] for header in headers]
        else:
            raise DataError(f"{options.flag(role)} takes one column.")
    return {role: found for role, found in row.items() if found}, lists


def find_candidates(table: Table, options: ReadOptions) -> Candidates:
    given = _given(options)
    row, lists = _named_columns(table, given, options)
    taken = [column for found in (*row.values(), *lists.values()) for column in found]
    if len(set(taken)) < len(taken):
        raise DataError(f"One column is named for two purposes. Give each option its own. {table.listing()}")
    for header in options.ignore:
        if not table.named(header):
            raise table.no_column(header, "--ignore")
        taken += table.named(header)
    free = [column for column in table.columns if column not in taken and not column.is_empty]
    ruled_out = _ruled_out(table, given, options)
    stems = {key(header): role for role, header in given.items() if role not in row and role not in lists}
    names = {name: role for name, role in ROLES.items() if role not in ruled_out} | stems
    arms = _arm_candidates(free, names, ruled_out - set(stems.values()), options)
    ordered = bool(lists)
    lists = lists or _by_stem(stems, free, names, arms)
    arm_names: dict[int, str] = {}
    if lists:
        in_lists = [column for columns in lists.values() for column in columns]
        rest = [column for column in table.columns if column not in (*taken, *in_lists)]
        arms, arm_names = _listed_arms(lists, row, rest, names, ordered)
        in_arms = [column for roles in arms.values() for columns in roles.values() for column in columns]
        free = [column for column in free if column not in in_arms]
        ruled_out.add("arm_count")
    for vocabulary in (ROLES, FALLBACK_ROLES):
        filled = ruled_out | set(row)
        for column in free:
            if (role := vocabulary.get(key(column.header), "")) and role not in filled:
                row.setdefault(role, []).append(column)
    if not lists:
        arms = {} if (row.keys() & given.keys() & _NAMED_OUTCOMES) else _in_use(arms, row)
    for role, header in given.items():
        if role not in row and not any(role in roles for roles in arms.values()):
            raise table.no_column(header, "--categories" if role.startswith("category ") else options.flag(role))
    return Candidates(table, options, row, arms, arm_names)


def _listed_arms(
    lists: _ByRole, row: _ByRole, rest: list[Column], names: dict[str, str], ordered: bool
) -> tuple[_ByArm, dict[int, str]]:
    """The arms' columns and names. Those named with --treatment and --versus go with the arms that have their tags."""
    names = {name: role for name, role in FALLBACK_ROLES.items() if role == "treatment"} | names
    sides = [*row.get("treatment", []), *row.get("versus", [])]
    tagged = len(sides) == 2 and any(same_tags(sides, columns) for columns in lists.values())
    arms = arms_of(lists | {"treatment": sides} if tagged else lists, rest, names, ordered=ordered)
    if tagged:
        by_side = {TREATED if arm.columns["treatment"][0] is sides[0] else CONTROL: arm for arm in arms.values()}
        arms = {side: by_side[side] for side in (CONTROL, TREATED)}
    return {place: arm.columns for place, arm in arms.items()}, {place: arm.name for place, arm in arms.items()}


def _by_stem(stems: dict[str, str], free: list[Column], names: dict[str, str], usual: _ByArm) -> _ByRole:
    """An outcome's columns, if its stem shows more arms than numbers and the usual words for the two sides do."""
    for stem, role in stems.items():
        columns = with_stem(stem, free, names) if role in ("events", "mean", "median") else []
        numbered = [arm for arm, roles in usual.items() if role in roles and arm >= 0]
        sided = [arm for arm, roles in usual.items() if role in roles and arm < 0]
        if len(columns) > max(len(numbered), len(sided), 1):
            return {role: columns}
    return {}


def _arm_candidates(columns: list[Column], names: dict[str, str], ruled_out: set[str], options: ReadOptions) -> _ByArm:
    arms: _ByArm = {}
    keys = {key(column.header) for column in columns}
    for column in columns:
        name = key(column.header)
        of_row = name in ROLES and ROLES[name] not in QUANTILES  # q1 may be the first arm's q
        found = _category_of_arm(column.header, options) or (None if of_row else arm_role(name, names))
        if found and found[0] not in ruled_out and (name != "ci" or "ai" in keys):
            arms.setdefault(found[1], {}).setdefault(found[0], []).append(column)
    return arms


def _category_of_arm(header: str, options: ReadOptions) -> tuple[str, int] | None:
    """WinBUGS writes category counts as r[,arm,category]."""
    indices = header.replace(" ", "").removeprefix("r[,").removesuffix("]").split(",")
    if not (header.startswith("r[") and len(indices) == 2 and all(index.isdecimal() for index in indices)):
        return None
    arm, category = map(int, indices)
    if not 1 <= category <= len(options.categories):
        raise DataError(f"'{header}' counts a category. Name them all with --categories, best response first.")
    if options.first_category is None:
        raise DataError(
            f"The data number their categories, and nothing says from which end. If r[,{arm},1] counts "
            f"'{clean(options.categories[0])}', the best response, give --first-category best. If it counts the "
            "worst, give --first-category worst."
        )
    return category_role(options.categories[category - 1 if options.first_category == "best" else -category]), arm


def _having(arms: _ByArm, *wanted: str) -> _ByArm:
    return {arm: roles for arm, roles in arms.items() if any(role.split()[0] in wanted for role in roles)}


def _in_use(arms: _ByArm, row: _ByRole) -> _ByArm:
    """The arms that a row holds, in order; none if it is one arm, whose table merely has a column such as `t1`."""
    numbered = {arm: arms[arm] for arm in sorted(arms) if arm >= 0}
    sided = {arm: arms[arm] for arm in (CONTROL, TREATED) if arm in arms}
    # Beside any other outcome, medians may be those of age or of survival.
    medians = () if _having(arms, *OUTCOMES) or _having({0: row}, *OUTCOMES) else ("median",)
    outcomes = (*OUTCOMES, *medians)
    one_arm = "treatment" in row and bool(_having({0: row}, "events", "mean", "category", *medians))
    if one_arm and ("n" in row or not _having(arms, *outcomes)):
        return {}
    if len(_having(sided, *outcomes)) == 2:
        if len(_having(numbered, *outcomes)) > 1:
            raise DataError("There are outcome columns both by arm number and by treated and control. Use --ignore.")
        return {side: numbered.get(arm, {}) | sided[side] for side, arm in ((CONTROL, 2), (TREATED, 1))}
    named = [arm_role(key(row[role][0].header), ROLES) for role in ("versus", "treatment") if role in row]
    if len(named) == 2 and named[0] and named[1]:  # --treatment t2 --versus t1
        return {CONTROL: arms.get(named[0][1], {}), TREATED: arms.get(named[1][1], {})}
    if len(_having(numbered, "treatment")) > 1 or (len(_having(numbered, *outcomes)) > 1 and "treatment" not in row):
        return _having(numbered, "treatment", *outcomes)
    sides = [roles for roles in sided.values() if roles.keys() - set(AUXILIARY)]
    return sided if "diff" in row and len(sides) == 2 else {}
