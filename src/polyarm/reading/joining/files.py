"""Each of several files: what it holds, the options that apply to it, and its name in a message."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from polyarm.data.options import COLUMN_OPTIONS, ReadOptions
from polyarm.errors import DataError
from polyarm.files import Origin, origin_of
from polyarm.findings import Finding, listed
from polyarm.reading.cells import group
from polyarm.reading.columns.arm_columns import with_stem
from polyarm.reading.columns.filtering import can_judge
from polyarm.reading.columns.roles import Candidates, find_candidates, study_of_rows
from polyarm.reading.columns.survival import has_status
from polyarm.reading.formats.table import Table
from polyarm.reading.problems import note
from polyarm.reading.sources import load_table, source_name
from polyarm.reading.vocabulary import CLUSTER_ROLES, ROLES, arm_role, key

_NAMING_A_COLUMN = (*COLUMN_OPTIONS, "icc", "reverse_column")


@dataclass(frozen=True, eq=False)
class File:
    label: str  # in a message
    origin: Origin
    table: Table
    options: ReadOptions
    has_outcome: bool


@contextmanager
def in_file(label: str) -> Iterator[None]:
    """An error says which file it is about."""
    try:
        yield
    except DataError as error:
        error.args = (f"In {label}: {error}",)
        raise


def said_of(label: str, notes: Sequence[Finding]) -> list[Finding]:
    return [replace(item, message=f"In {label}: {item.message}") for item in notes]


def open_files(sources: Sequence[Any], options: ReadOptions) -> list[File]:
    names = [source_name(source) for source in sources]
    origins = [replace(origin_of(source), name=name) for source, name in zip(sources, names, strict=True)]
    labels = []
    for place, (name, origin) in enumerate(zip(names, origins, strict=True), 1):
        if origin.path and origin.path in (other.path for other in origins[: place - 1]):
            raise DataError(f"{name} is given twice. Give each file once.")
        labels.append(name if name and names.count(name) == 1 else f"{name or 'the data frame'} (source {place})")
    tables = []
    for label, source in zip(labels, sources, strict=True):
        with in_file(label):
            tables.append(load_table(source, options))
    _check_columns_exist(labels, tables, options)
    files = []
    for label, origin, table in zip(labels, origins, tables, strict=True):
        others = tuple(other for other in tables if other is not table)
        with in_file(label):
            own, has_outcome = _for_its_kind(table, _for_its_columns(table, options), options)
        files.append(File(label, origin, replace(table, beside=others), own, has_outcome))
    return files


def _has_column(table: Table, name: str, role: str) -> bool:
    """The column, each of a list of them, or one for each arm with that stem."""
    if all(map(table.named, table.headers_in(name))):
        return True
    by_arm = [column for column in table.columns if arm_role(key(column.header), {key(name): role})]
    return len(by_arm) > 1 or len(with_stem(key(name), table.columns, ROLES)) > 1


def _named_columns(options: ReadOptions) -> dict[str, str]:
    return {role: name for role in _NAMING_A_COLUMN if isinstance(name := getattr(options, role), str)}


def _check_columns_exist(labels: Sequence[str], tables: Sequence[Table], options: ReadOptions) -> None:
    named = list(_named_columns(options).items())
    named += [(role, name) for role in ("categories", "ignore") for name in getattr(options, role)]
    absent = [
        f"{options.flag(role)}: no file has a column '{name}'."
        for role, name in named
        if not any(_has_column(table, name, role) for table in tables)
    ]
    absent += [
        f"--where: no file has the column of '{condition}'."
        for condition in options.where
        if not any(can_judge(table, condition) for table in tables)
    ]
    if absent:
        listings = "".join(f"\n  {label}. {table.listing()}" for label, table in zip(labels, tables, strict=True))
        raise DataError(f"{absent[0]}{listings}")


def _for_its_columns(table: Table, options: ReadOptions) -> ReadOptions:
    """Without the options that name a column of other files."""
    changes: dict[str, Any] = {
        role: None for role, name in _named_columns(options).items() if not _has_column(table, name, role)
    }
    changes["ignore"] = tuple(filter(table.named, options.ignore))
    changes["where"] = tuple(condition for condition in options.where if can_judge(table, condition))
    if not any(map(table.named, options.categories)):
        changes["categories"] = ()
    return replace(options, **changes)


def _for_its_kind(table: Table, options: ReadOptions, asked: ReadOptions) -> tuple[ReadOptions, bool]:
    """Without the options for another kind of row; and whether it has an outcome."""
    found = find_candidates(table, options)
    if isinstance(options.icc, float) and not any(map(found.has, CLUSTER_ROLES)):
        options = replace(options, icc=None)
    is_survival = has_status(table, options) and not found.has("diff")
    if not is_survival:
        options = replace(options, status=None, censored=None, entry=None, event_value=None)
    if any(map(found.has, ("n", "sd", "se", "diff", "variance"))):
        options = replace(options, patient_rows=False)
        if options.outcome:
            options = replace(options, outcome=None, ignore=(*options.ignore, options.outcome))
            found = find_candidates(table, options)
    if is_survival or options.categories or any(map(found.has, ("events", "mean", "median", "y"))):
        return options, True
    if found.has("diff"):
        return replace(options, likelihood=None), True
    return options, found.has("outcome") and not asked.categories and _has_repeated_arms(found)


def _has_repeated_arms(found: Candidates) -> bool:
    """With one row an arm, a column such as `response` or `score` is a covariate."""
    treatments = [column.labels[0] for role in ("treatment", "arm", "group") for column in found.columns(role)]
    arm = group(study_of_rows(found.table, found.options), *treatments)
    return bool(2 * (arm.max() + 1) <= len(arm))


def unfiltered_notes(files: Sequence[File], options: ReadOptions) -> list[Finding]:
    """For a condition that some files of outcomes cannot judge, and no summaries judge for them."""
    notes = []
    for condition in options.where:
        if any(condition in file.options.where for file in files if not file.has_outcome):
            continue
        if whole := sorted(file.label for file in files if file.has_outcome and condition not in file.options.where):
            message = f"--where {condition} leaves out no row of {listed(whole)}, where there is no such column."
            notes.append(note("data.unfiltered_file", message, severity="caution"))
    return notes
