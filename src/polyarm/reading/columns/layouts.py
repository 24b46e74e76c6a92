"""Bring every layout to one arm (or one patient) a row, with a column for each role that the analysis uses."""

import re
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from polyarm.arrays import Bools, Ints
from polyarm.errors import DataError
from polyarm.findings import listed
from polyarm.likelihoods.base import Likelihood
from polyarm.likelihoods.registry import REGISTRY, asked_for, likelihood_named
from polyarm.reading.cells import Column, clean
from polyarm.reading.columns.arm_columns import SIDE_NAMES, check_no_arm_is_left
from polyarm.reading.columns.roles import Candidates, category_role
from polyarm.reading.problems import Log, as_argument, quoted
from polyarm.reading.vocabulary import CLUSTER_ROLES, CONTROL, PER_ARM, ROLES, TREATED, arm_role, key

CONTRAST = ("diff", "se", "variance", "lower", "upper", "interval")
_NO_CONTRAST = re.compile(r"\D*|[01]([.,]0*)?")  # how a baseline arm's cell is typed


@dataclass(frozen=True)
class Long:
    """In the layout "pairs", rows come in twos from one line, and a contrast stands on the row of its treatment."""

    layout: Literal["long", "wide", "pairs"]
    roles: dict[str, Column]
    others: tuple[Column, ...]
    line: Ints
    control: str | None = None  # the one treatment, if there is one, in the columns of the control side

    def take(self, rows: Bools) -> Self:
        if rows.all():
            return self
        return replace(
            self,
            roles={role: column.take(rows) for role, column in self.roles.items()},
            others=tuple(column.take(rows) for column in self.others),
            line=self.line[rows],
        )


def choose_likelihood(found: Candidates, log: Log) -> Likelihood | None:
    """The likelihood of the arm data. None where there are only contrasts, or a patient's outcome must show it."""
    options = found.options
    name = options.likelihood or ("multinomial" if options.categories else None)
    if name is None:
        name = None if options.outcome else _suggested(found, log)
        return likelihood_named(name) if name else None
    likelihood = likelihood_named(name)
    if options.categories and not likelihood.has_categories:
        choices = " or ".join(other.name for other in REGISTRY.values() if other.has_categories)
        raise DataError(f"--categories goes with --likelihood {choices}, not {name}.")
    if likelihood.has_categories and not options.categories:
        raise DataError(f"--likelihood {name} needs --categories. {found.table.listing()}")
    return likelihood


def _suggested(found: Candidates, log: Log) -> str | None:
    """The name of the likelihood that the columns suggest."""
    options, asked = found.options, asked_for(found.options)
    counts, means = found.has("events"), found.has("mean") or (found.has("y") and any(map(found.has, ("sd", "se"))))
    means |= found.has("median")
    if counts and means and found.is_filler("events") != found.is_filler("mean", "y", "sd", "median"):
        counts, means = not found.is_filler("events"), found.is_filler("events")
    if counts and means:
        counts = bool(options.events) or bool(asked - {"mean"}) or not found.has("mean")
        means = bool(options.mean) or "mean" in asked
        if counts == means:
            raise DataError("The data have both events and means. Choose with --likelihood binomial|poisson|normal.")
    if counts and found.arms and not any(map(found.has, ("n", "non_events", "exposure"))) and found.has("time"):
        message = "With no numbers of patients, the time of each arm is read as its person-time."
        log.note("data.time_as_exposure", message)
        for roles in found.arms.values():
            roles["exposure"] = roles.pop("time", [])
    if counts and found.has("exposure") and "risk" not in asked:
        if found.has("n"):
            message = "Events are read as counts over their exposure. For events out of n, give --likelihood binomial."
            log.note("data.counts_over_exposure", message)
        return "poisson"
    unused = [column for column in found.table.columns if ROLES.get(key(column.header)) == "exposure"]
    if counts and options.n and unused and not options.time:
        message = f"Events are read as out of n. For counts over time, give --exposure {quoted(unused[0].header)}."
        log.note("data.exposure_unused", message)
    return "binomial" if counts else "normal" if means else None


def to_long(found: Candidates, likelihood: Likelihood | None, log: Log) -> Long:
    wanted = [*_wanted(found, likelihood, log), *CLUSTER_ROLES]
    used = {role for role in wanted if role in found.row}
    named = "versus" not in found.row and ("treatment" in found.row or "arm" in found.row)
    if found.arms or (used & {"diff", "y"} and not used & {"events", "mean", "median"} and not named):
        return _stacked(found, wanted, log)
    roles = _picked(found, ["study", "treatment", "arm", "treatment_class", *wanted])
    if "treatment" not in roles and (column := roles.pop("arm", None) or found.pick("group")):
        _check_names_treatments(column, _others(found, [column, *roles.values()]), "study" in roles)
        roles["treatment"] = column
    alone = len(roles) == len(found.table.columns) and "treatment" in roles
    if "study" not in roles and alone and len(roles["treatment"].labels[1]) == len(found.table.line):
        log.note("data.one_trial", "There is no study column, so the rows are the arms of one trial.")
        roles["study"] = Column.constant("Trial", len(found.table.line))
    others = _others(found, list(roles.values()))
    _check_unused(found, [roles], others, log)
    return Long("long", roles, others, found.table.line)


def _unexplained(found: Candidates, others: tuple[Column, ...]) -> list[Column]:
    """Of the unused columns, those that hold something and that the user has not set aside."""
    ignored = [column for header in found.options.ignore for column in found.table.named(header)]
    return [column for column in others if column not in ignored and not column.is_empty]


def _check_unused(found: Candidates, arms: list[dict[str, Column]], others: tuple[Column, ...], log: Log) -> None:
    roles = [role for role in arms[0] if role in PER_ARM and all(role in arm and arm[role].header for arm in arms)]
    used = {role: [arm[role] for arm in arms] for role in roles}
    check_no_arm_is_left(used, _unexplained(found, others), log, named=bool(found.arm_names))


def _check_names_treatments(column: Column, others: tuple[Column, ...], in_studies: bool) -> None:
    """`arm` or `group` stands for the treatment, unless it merely numbers arms or another column could name them."""
    if (in_studies and column.at(0).isdecimal()) or any(re.search(r"[^\W\d]", other.at(0)) for other in others):
        raise DataError(
            f"No column is recognised as the treatment. Give --treatment {quoted(column.header)} if that names the "
            "same treatment in every study, or else the column that does."
        )


def _wanted(found: Candidates, likelihood: Likelihood | None, log: Log) -> list[str]:
    """The roles that the analysis uses. A column with any other stays a covariate, and is never checked."""
    options = found.options
    wanted = [*(likelihood.columns if likelihood else ("n",)), *map(category_role, options.categories)]
    if found.has("mean") and "y" in wanted:
        wanted.remove("y")
    if options.events and not options.time and any(_is_text(column) for column in found.columns("time")):
        wanted = [role for role in wanted if role != "time"]
    if options.categories:
        return wanted
    if options.outcome:
        return ["outcome", "exposure"]
    outcomes = [
        column for role in ("events", "mean", "median", "y") if role in wanted for column in found.columns(role)
    ]
    precise = any(map(found.has, CONTRAST[1:])) or any(
        "(" in column.at(-1) + column.at(0) for column in found.columns("diff")
    )
    if not outcomes and found.has("diff") and (precise or options.diff or not found.has("outcome")):
        return ["n", *CONTRAST]
    if not outcomes:
        return ["n", "outcome", "exposure"] if found.has("outcome") else ["n", "outcome", "exposure", "y", "variance"]
    if not options.diff and not any(column.missing.any() for column in outcomes if found.has("diff")):
        # With means in the long layout, `se` may belong to the differences; that is settled study by study.
        shares_se = found.has("diff") and "se" in wanted and "se" in found.row and not found.arms
        shares_se &= not (options.mean and options.se)
        if found.has("diff") and precise and not shares_se:
            header = found.columns("diff")[0].header
            message = f"The arms' own data are used, not '{header}'. To use that instead, name it with --diff."
            log.note("data.estimate_unused", message)
        return list(dict.fromkeys([*wanted, *(CONTRAST if shares_se else ("variance",) if "y" in wanted else ())]))
    return list(dict.fromkeys([*wanted, *(CONTRAST if precise else ())]))


def _is_text(column: Column) -> bool:
    return bool((column.marks(re.compile(r"[^\W\d]").search) & ~column.missing).any())


def _picked(found: Candidates, roles: list[str], arm: int | None = None) -> dict[str, Column]:
    return {role: column for role in roles if (column := found.pick(role, arm))}


def _others(found: Candidates, used: list[Column]) -> tuple[Column, ...]:
    return tuple(column for column in found.table.columns if column not in used)


def _stacked(found: Candidates, wanted: list[str], log: Log) -> Long:
    """Several arms a row, as one arm a row."""
    rows = len(found.table.line)
    arms = {arm: _picked(found, ["treatment", *wanted], arm) for arm in found.arms} or {CONTROL: {}, TREATED: {}}
    first, *later = arms.values()
    against_first = any("diff" in roles or ("y" in roles and "y" not in first) for roles in later)
    shared = _picked(found, ["study", *(["time"] if "time" in wanted else [])])
    for role, column in _picked(found, [role for role in CLUSTER_ROLES if role not in first]).items():
        shared["study_clusters" if role == "clusters" else role] = column
    if CONTROL not in arms:
        shared |= _picked(found, ["arm_count"])
    used = [*shared.values(), *_name_arms(found, arms, log), *_place_contrast(found, arms, wanted, log)]
    used += [column for roles in arms.values() for column in roles.values()]
    _check_unused(found, list(arms.values()), _others(found, used), log)
    _check_one_baseline(arms)
    blank = Column.constant("", rows)
    roles = {
        role: Column.interleaved([roles.get(role, blank) for roles in arms.values()])
        for role in dict.fromkeys(["treatment", *wanted, "diff", "diff_se"])
        if any(role in roles for roles in arms.values())
    }
    # A padded column of codes is saved as 3.0 beside another's 3.
    roles["treatment"] = roles["treatment"].rewritten(
        lambda cell: re.sub(r"^(\d+)\.0+([Ee]\+0+)?$", r"\1", clean(cell))
    )
    in_pairs = "diff_se" in roles or (len(arms) == 2 and "arm_count" not in shared and not against_first)
    if "study" not in shared:
        shared["study"] = Column.of("", np.arange(1.0, rows + 1))
        log.note(
            "data.rows_as_studies",
            "There is no study column, so each row is a study. If rows share a trial, name the column with --study.",
            severity="caution" if in_pairs and len(roles["treatment"].labels[1]) > 2 else "note",
        )
    repeat = np.repeat(np.arange(rows), len(arms))
    roles = {role: column.take(repeat) for role, column in shared.items()} | roles
    others = tuple(column.take(repeat) for column in _others(found, used))
    return Long("pairs" if in_pairs else "wide", roles, others, found.table.line[repeat], _control(arms))


def _control(arms: dict[int, dict[str, Column]]) -> str | None:
    """Of two groups with no names, the second is the control, unless the first is numbered 0 or is WinBUGS's."""
    side = CONTROL
    if list(arms) == [0, 1] and not arms[0]["treatment"].header:
        side = 0
    if list(arms) == [1, 2] and not arms[2]["treatment"].header:
        side = 1 if any("[" in column.header for column in arms[1].values()) else 2
    treatments = arms[side]["treatment"].labels[1] if side in arms else ()
    return treatments[0] if len(treatments) == 1 else None


def _check_one_baseline(arms: dict[int, dict[str, Column]]) -> None:
    """Numbered contrasts with no baseline left blank are several outcomes, or else each arm's own estimate."""
    first, *later = arms.values()
    if "diff" not in first or len(later) != 1 or "diff" not in later[0]:
        return
    if first["diff"].marks(_NO_CONTRAST.fullmatch).any() or later[0]["diff"].marks(_NO_CONTRAST.fullmatch).any():
        return
    roles = [role for role in CONTRAST[:-1] if role in first and role in later[0]]
    one, other = (" ".join(f"--{role} {quoted(arm[role].header)}" for role in roles) for arm in (first, later[0]))
    message = f"'{first['diff'].header}' and '{later[0]['diff'].header}' are both filled in. If each compares the "
    message += f"row's two treatments on one outcome, give {one} or {other}."
    if "se" in roles:
        mean, se = (as_argument(arm[role].header for arm in arms.values()) for role in ("diff", "se"))
        message += f" If each describes one arm, give --mean {mean} --se {se}."
    raise DataError(message)


def _name_arms(found: Candidates, arms: dict[int, dict[str, Column]], log: Log) -> list[Column]:
    """Give every arm its treatment, and return the columns used."""
    used = []
    for side, role in ((TREATED, "treatment"), (CONTROL, "versus")):
        if side in arms and "treatment" not in arms[side] and (column := found.pick(role)):
            arms[side]["treatment"] = column
            used.append(column)
    unnamed = [arm for arm, roles in arms.items() if "treatment" not in roles]
    if unnamed and found.arm_names:
        _check_no_treatment_is_left(found, arms)
    if unnamed and len(arms) > 2 and (len(unnamed) < len(arms) or not found.arm_names):
        raise DataError(f"Arm {unnamed[0]} has no treatment column, such as t{unnamed[0]}. {found.table.listing()}")
    names = []
    for arm in unnamed:
        name = found.arm_names.get(arm) or SIDE_NAMES.get(arm, f"Group {arm}")
        columns = list(arms[arm].values())
        names.append(f"{name} ('{columns[0].header}')" if columns else name)
        absent = np.zeros(len(found.table.line), dtype=np.intp)
        if len(arms) > 2:
            absent += np.all([column.missing for column in columns], axis=0)
        arms[arm]["treatment"] = Column("", np.array([name, ""], dtype=object), absent)
    if names:
        log.note("data.unnamed_arms", f"Arms that no column names are called {listed(names)}, the same in every study.")
    return used


def _check_no_treatment_is_left(found: Candidates, arms: dict[int, dict[str, Column]]) -> None:
    """Arms named after their columns would pool the different treatments that other columns give them."""
    used = [column for roles in arms.values() for column in roles.values()]
    left = _unexplained(found, _others(found, used))
    headers = [column.header for column in left if (arm_role(key(column.header), ROLES) or ("",))[0] == "treatment"]
    if len(headers) < 2:
        headers = [column.header for column in found.row.get("treatment", []) if column in left and len(arms) > 2]
    if headers:
        example = as_argument(headers if len(headers) == len(arms) else ["COLUMN"] * len(arms))
        raise DataError(
            f"Name each arm's treatment column, in the order in which the arms are listed: --treatment {example}. If "
            f"no column names treatments, give --ignore {as_argument(headers)}."
        )


def _place_contrast(found: Candidates, arms: dict[int, dict[str, Column]], wanted: list[str], log: Log) -> list[Column]:
    """Put a row's one contrast on the arm that it describes, and return the columns used."""
    estimate = next((column for role in ("diff", "y") if role in wanted and (column := found.pick(role))), None)
    if estimate is None:
        baseline = found.pick("variance") if "variance" in wanted else None  # V in WinBUGS contrast data
        if baseline:
            next(iter(arms.values())).setdefault("variance", baseline)
        return [baseline] if baseline else []
    if len(arms) != 2:
        raise DataError(f"'{estimate.header}' is one contrast, but a row has {len(arms)} arms. Number it by arm.")
    treated, control = (arms[TREATED], arms[CONTROL]) if TREATED in arms else arms.values()
    first, second = treated["treatment"].header, control["treatment"].header
    if TREATED not in arms and first and key(estimate.header) != "te" and key(first) != "treat1":
        raise DataError(
            f"Is '{estimate.header}' {first} against {second}, or the reverse? Tools differ. Give --treatment "
            f"{quoted(first)} --versus {quoted(second)} for the first, or swap them."
        )
    if first and second:
        log.note("data.contrast_direction", f"'{estimate.header}' is read as '{first}' against '{second}'.")
    precision = _picked(found, list(CONTRAST[1:]))
    treated |= {"diff": estimate, "diff_se": Column.constant("", len(found.table.line))}
    treated |= {"diff_se" if role == "se" else role: column for role, column in precision.items()}
    return [estimate, *precision.values()]
