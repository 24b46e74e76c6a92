"""Arms side by side in a row, under names of the user's own: `Ee Ne Ec Nc`, or `dA nA dB nB dC nC`.

A header is a stem, which says what the column holds, and a tag, which says whose it is.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from polyarm.data.options import COLUMN_OPTIONS, ReadOptions
from polyarm.errors import DataError
from polyarm.findings import listed
from polyarm.reading.cells import Column
from polyarm.reading.numbers import Notation, numbers
from polyarm.reading.problems import Log, as_argument, with_patients
from polyarm.reading.vocabulary import CONTROL, CONTROL_NAMES, PER_ARM, ROLES, SIDES, TREATED, arm_role, key

SIDE_NAMES = {TREATED: "Treatment", CONTROL: "Control"}
_LETTERS = {"e": TREATED, "t": TREATED, "i": TREATED, "c": CONTROL}
_OUTCOMES = ("events", "mean", "median")
_SIZES = ("n", "exposure", "sd", "se")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][a-z]*|\d+")
_ARM_TAG = re.compile(rf"(arm|group|{'|'.join(SIDES)}|[a-z])?\d{{0,2}}")


@dataclass(frozen=True)
class Arm:
    name: str  # the treatment, where no column gives it
    columns: dict[str, list[Column]]


def _words(header: str) -> list[str]:
    return _WORD.findall(header)


def _stem_and_tags(columns: Sequence[Column]) -> tuple[str, list[str]]:
    """What the headers share at their start or else their end, in whole words if possible; and the rest of each."""
    words = [_words(column.header) for column in columns]
    for parts, between in ((words, " "), ([list("".join(own)) for own in words], "")):
        for step in (1, -1):
            places = zip(*([part.casefold() for part in own[::step]] for own in parts), strict=False)
            shared = [alike[0] for alike in takewhile(lambda place: len(set(place)) == 1, places)]
            if shared:
                tags = [between.join(own[::step][len(shared) :][::step]) for own in parts]
                return "".join(shared[::step]), tags
    return "", [column.header for column in columns]


def _tag(header: str, stem: str) -> str | None:
    """The key of the header without `stem`, if it starts or ends with that."""
    name = key(header)
    return next((rest for rest in (name.removeprefix(stem), name.removesuffix(stem)) if rest != name), None)


def _sides(tags: Sequence[str]) -> list[int | None]:
    """Treated or control, where a tag says so. `c` means control beside `e`, `t` or `i`, and not beside `a` and `b`."""
    words = [key(tag).rstrip("0123456789") for tag in tags]
    known = SIDES | _LETTERS if all(word in SIDES or word in _LETTERS for word in words) else SIDES
    return [known.get(word) for word in words]


def with_stem(stem: str, columns: Sequence[Column], names: Mapping[str, str]) -> list[Column]:
    """The columns with this stem whose tag is also that of a size or spread."""
    sizes = [name for name, role in names.items() if role in _SIZES]
    tags = {_tag(column.header, size) for column in columns for size in sizes} - {None, ""}
    return [column for column in columns if _tag(column.header, stem) in tags]


def arms_of(
    lists: Mapping[str, list[Column]], free: Sequence[Column], names: Mapping[str, str], *, ordered: bool
) -> dict[int, Arm]:
    """The arms for which `lists` has a column each, with the `free` columns whose stems are in `names`.

    Two arms that are `ordered` are the treated and the control, unless their tags say the reverse.
    """
    if len({len(columns) for columns in lists.values()}) > 1:
        counts = listed([f"{ReadOptions.flag(role)} names {len(columns)}" for role, columns in lists.items()])
        raise DataError(f"Name one column for each arm: {counts}.")
    leading = next((lists[role] for role in _OUTCOMES if role in lists), next(iter(lists.values())))
    tags = _stem_and_tags(leading)[1]
    found = _companions(leading, tags, free, names)
    for role, columns in lists.items():
        for own, column in zip(found, _in_order(columns, tags), strict=True):
            own[role] = [column]
    sides = _sides(tags)
    if len(tags) == 2 and "treatment" not in found[0] and (ordered or all(sides)):
        treated, control = found[::-1] if _control_is_first(tags, sides) else found
        return {CONTROL: Arm(SIDE_NAMES[CONTROL], control), TREATED: Arm(SIDE_NAMES[TREATED], treated)}
    return {place: Arm(_name(*arm[:2]), arm[2]) for place, arm in enumerate(zip(tags, sides, found, strict=True), 1)}


def _control_is_first(tags: Sequence[str], sides: Sequence[int | None]) -> bool:
    if any(sides):
        return sides[0] == CONTROL or sides[1] == TREATED
    first, second = (tag == "0" or any(like.fullmatch(tag.casefold()) for like in CONTROL_NAMES) for tag in tags)
    return first and not second


def _name(tag: str, side: int | None) -> str:
    if side and _words(tag)[0].casefold() in _LETTERS:
        return " ".join([SIDE_NAMES[side], *_words(tag)[1:]])
    return f"Group {tag or 1}" if tag.isdecimal() or not tag else tag


def same_tags(one: Sequence[Column], other: Sequence[Column]) -> bool:
    return sorted(map(key, _stem_and_tags(one)[1])) == sorted(map(key, _stem_and_tags(other)[1]))


def _in_order(columns: list[Column], tags: Sequence[str]) -> list[Column]:
    """As listed, unless they have the same tags in another order."""
    by_tag = dict(zip(map(key, _stem_and_tags(columns)[1]), columns, strict=True))
    return [by_tag[key(tag)] for tag in tags] if sorted(by_tag) == sorted(map(key, tags)) else columns


def _companions(
    leading: Sequence[Column], tags: Sequence[str], free: Sequence[Column], names: Mapping[str, str]
) -> list[dict[str, list[Column]]]:
    """For each arm, the other columns that have its tag, in the roles that every arm has."""
    found: list[dict[str, list[Column]]] = []
    for column, tag, side in zip(leading, map(key, tags), _sides(tags), strict=True):
        usual = arm_role(key(column.header), ROLES)
        arm = usual[1] if usual else int(tag) if tag.isdecimal() else None
        if side and tag.isalpha():
            arm = side
        own: dict[str, list[Column]] = {}
        for other in free:
            role = names.get(_tag(other.header, tag) or "") if tag else names.get(key(other.header))
            if not role and (known := arm_role(key(other.header), names)) and known[1] == arm:
                role = known[0]
            if role and (role in PER_ARM or role.startswith("category ")):
                own.setdefault(role, []).append(other)
        found.append(own)
    return [{role: columns for role, columns in own.items() if all(role in arm for arm in found)} for own in found]


def check_no_arm_is_left(used: Mapping[str, list[Column]], unused: Sequence[Column], log: Log, *, named: bool) -> None:
    """Unused columns that share a tag, and have the stems of an outcome and its size, may be another arm's.

    `used` has each role's columns, in the order of the arms. If the user `named` them, or the tag is unlike an arm's,
    the reading goes on with a caution.
    """
    stems = {role: _stem_and_tags(columns)[0] for role, columns in used.items() if role in COLUMN_OPTIONS}
    left: dict[str, dict[str, Column]] = {}
    for role, stem in stems.items():
        for column in unused:
            if (tag := _tag(column.header, stem)) and tag not in ("total", "all", "overall"):
                left.setdefault(tag, {})[role] = column
    needed = {next((role for role in roles if role in stems), "") for roles in (_OUTCOMES, _SIZES)}
    if all(len(columns) == 1 for columns in used.values()):
        needed.add("treatment")
    arms = {tag: arm for tag, arm in left.items() if needed <= arm.keys()}
    if not arms:
        sizes = [arm["n"].header for tag, arm in left.items() if "n" in arm and re.fullmatch(r"[3-9]i?", tag)]
        if sizes and "treatment" not in needed:
            message = f"{listed(sizes)} may count the patients of a further arm, which is left out."
            message += " To read it, name a column for each arm: --events A,B,C --n D,E,F."
            log.note("data.unread_arm_sizes", message, severity="caution")
        return
    headers = [column.header for arm in arms.values() for column in arm.values()]
    flags = []
    for role in stems:
        if all(role in arm for arm in arms.values()):
            columns = used[role] + [arm[role] for arm in arms.values()]
            flags.append(f"{ReadOptions.flag(role)} {as_argument(column.header for column in columns)}")
    message = f"Columns {listed(headers)} look like another arm's. If they are, give {' '.join(flags)}."
    message += f" If not, give --ignore {as_argument(headers)}."
    if not named and any(map(_ARM_TAG.fullmatch, arms)):
        raise DataError(message)
    patients = [numbers(arm["n"], Notation(), whole=True)[0] for arm in arms.values() if "n" in arm]
    message += f" They are left out{with_patients(np.array(patients))}."
    log.note("data.unread_arm_columns", message, severity="caution")
