"""`read`: from a file or a data frame to a validated `Network`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from polyarm.data.limits import check_limit
from polyarm.data.network import ARM_COLUMNS, Network
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError, InputError
from polyarm.files import file_hash, place_of
from polyarm.findings import listed
from polyarm.options import declared_options, keywords_of
from polyarm.reading.cells import clean
from polyarm.reading.columns.exports import rows_to_read
from polyarm.reading.columns.layouts import Long, choose_likelihood, to_long
from polyarm.reading.columns.roles import OUTCOMES, find_candidates, study_columns
from polyarm.reading.columns.summaries import settle_summaries
from polyarm.reading.columns.survival import with_survival_columns
from polyarm.reading.columns.tidying import tidy
from polyarm.reading.conversions.converting import converted, prepared
from polyarm.reading.formats.table import Table
from polyarm.reading.problems import Log, unknown_names
from polyarm.reading.revising import completed, default_reference, exclusion_note, with_changes
from polyarm.reading.shapes.arms import to_checked_arms
from polyarm.reading.shapes.rows import Rows, parse
from polyarm.reading.shapes.sums import note_sums
from polyarm.reading.shapes.totals import find_totals
from polyarm.reading.sources import load_table, source_name, with_hidden_rows_noted


@keywords_of(ReadOptions)
def read(source: Any, **options: Any) -> Network:
    """Read a network from a file, or from a pandas or polars data frame.

    The format, the layout and the usual column names are recognised; options name the rest.
    `Network.columns` says how each column was read, and `Network.notes` what was left out, derived or assumed.
    Faulty or ambiguous data raise one `DataError` that lists the rows at fault.

    Parameters
    ----------
    source
        A path, or a data frame. A row may be an arm, a study, a comparison or a patient.
    """
    known = [declared.name for declared in declared_options(ReadOptions)]
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"There is no option {listed(unknown)}. The options are {', '.join(known)}.")
    return read_with(source, ReadOptions(**options))


def read_with(source: Any, options: ReadOptions) -> Network:
    """`read`, with its options as one value."""
    asked = options
    whole = load_table(source, asked)
    table, options = rows_to_read(whole, asked)
    table, options = with_survival_columns(with_hidden_rows_noted(table), options)
    log = Log(list(table.notes))
    candidates = find_candidates(table, options)
    settle_summaries(candidates)
    likelihood = choose_likelihood(candidates, log)
    long = to_long(candidates, likelihood, log)
    _check_columns(long, table)
    study_parts = [table.named(header)[0].header for header in table.headers_in(options.study or "")[1:]]
    long = tidy(long, study_parts, options, log)
    present = long.roles["treatment"].labels[1]
    excluded = _as_in_the_data(options.exclude, long.roles["study"].labels[1])
    to_reverse = _to_reverse(long, whole, options)
    if excluded and not options.keep_sums:
        long = _without_totals_of(excluded, long, table, options, log)
    long = _without_excluded(long, excluded, log)
    check_limit("studies", len(long.roles["study"].labels[1]))
    check_limit("treatments", len(long.roles["treatment"].labels[1]))
    parsed = prepared(parse(long, table, options, log), long.layout, to_reverse, options, log)
    arms = to_checked_arms(parsed, long.layout, likelihood, table.divides_controls, options, log)
    rows = arms.rows
    (study, studies), (treatment, treatments) = rows.labels["study"].labels, rows.labels["treatment"].labels
    check_limit("arms in one study", int(np.bincount(study).max()))
    numbers: dict[str, Any] = {name: rows.counts if name == "counts" else rows[name] for name in ARM_COLUMNS}
    network = Network(
        studies=studies,
        treatments=treatments,
        study=study,
        treatment=treatment,
        likelihood=arms.likelihood.name,
        reference=treatments[0],
        categories=tuple(map(clean, options.categories)),
        measure=arms.measure,
        better=options.better or ("higher" if options.categories else None),
        from_patients=arms.patients is not None and arms.likelihood.uses_arm_sd,
        patient_rows=arms.patients,
        classes=_classes(rows, options, log),
        covariates=rows.covariates,
        columns=rows.headers,
        notes=tuple(log.notes),
        options=replace(asked, merge=(), reference=None, exclude=excluded, exclude_treatments=()),
        source=source_name(source),
        source_path=place_of(source),
        source_hash=file_hash(place_of(source)),
        **numbers,
    )
    network = converted(network, rows)
    # A merge or exclusion of a treatment that has left the network changes nothing, but stays on record.
    gone = set(present) - set(treatments)
    merges = {clean(old): clean(new) for old, new in options.merge}
    idle = replace(
        network.options,
        merge=tuple((old, new) for old, new in merges.items() if old in gone),
        exclude_treatments=tuple(name for name in map(clean, options.exclude_treatments) if name in gone),
    )
    network = with_changes(replace(network, options=idle), replace(options, exclude=(), better=None))
    if options.reference:
        return completed(network)
    control = long.control or ("1" if all(map(str.isdecimal, present)) else "")  # WinBUGS codes its reference as 1
    return completed(replace(network, reference=default_reference(network, merges.get(control, control))))


def _check_columns(long: Long, table: Table) -> None:
    missing = [f"the {role} (name it with --{role})" for role in ("study", "treatment") if role not in long.roles]
    if not any(role.split()[0] in (*OUTCOMES, "median", "outcome") for role in long.roles):
        missing.append("the outcome (name it with --events, --mean, --median, --diff, --categories or --outcome)")
    if missing:
        by_arm = ""
        if "treatment" not in long.roles:
            by_arm = (
                " If a row holds several arms, name a column for each, the control last, as in --events A,B --n C,D. "
                "Or name the stem that they share, as in --mean m for mA and mB."
            )
        raise DataError(f"No column is recognised as {', or as '.join(missing)}.{by_arm} {table.listing()}")


def _as_in_the_data(names: Sequence[str], studies: Sequence[str]) -> tuple[str, ...]:
    """Study 3 may have been saved as 3.0."""
    spelled = {name.removesuffix(".0"): name for name in studies if name.removesuffix(".0").isdecimal()}
    known = set(studies)
    return tuple(name if name in known else spelled.get(name.removesuffix(".0"), name) for name in map(clean, names))


def _to_reverse(long: Long, whole: Table, options: ReadOptions) -> tuple[str, ...]:
    """The studies that --reverse names. One whose rows are not read, as under --where, is passed over."""
    if not options.reverse:
        return ()
    studies = long.roles["study"].labels[1]
    names = _as_in_the_data(options.reverse, studies)
    unread = ~np.isin(whole.line, long.line)
    gone = {name for column in study_columns(whole, options)[:1] for name in column.text[unread]} - set(studies)
    # A study's name may be its cell with a year or another column added.
    others = [name for name in names if not any(f"{name} ".startswith(f"{cell} ") for cell in gone)]
    unknown_names("--reverse", "study", others, studies)
    return names


def _without_totals_of(excluded: Sequence[str], long: Long, table: Table, options: ReadOptions, log: Log) -> Long:
    """A total does not add up once one of its studies is left out, so it is looked for first."""
    rows = parse(long, table, options, Log())
    total = find_totals(rows, long.layout == "pairs")[0] & ~rows.labels["study"].marks(set(excluded).__contains__)
    note_sums(rows, total, "sums of other rows", log)
    return long.take(~total)


def _without_excluded(long: Long, excluded: Sequence[str], log: Log) -> Long:
    """Studies are left out before their rows are checked, so that a faulty one can be set aside."""
    if not excluded:
        return long
    log.notes.append(exclusion_note(list(dict.fromkeys(excluded)), long.roles["study"].labels[1]))
    return long.take(~long.roles["study"].marks(set(excluded).__contains__))


def _classes(rows: Rows, options: ReadOptions, log: Log) -> tuple[str, ...]:
    """Each treatment's class. A column that gives no such thing is a covariate, unless the user named it."""
    if (column := rows.labels.get("treatment_class")) is None:
        return ()
    text = np.where(column.missing, "", column.text)
    treatments = rows.labels["treatment"].labels[1]
    found = [set(text[rows.treatment == treatment]) - {""} for treatment in range(len(treatments))]
    unclear = [name for name, classes in zip(treatments, found, strict=True) if len(classes) != 1]
    if not unclear:
        return tuple(classes.pop() for classes in found)
    message = f"'{column.header}' does not give exactly one class for {listed(unclear)}"
    if options.treatment_class:
        raise DataError(f"{message}.")
    log.note("data.unclear_classes", f"{message}, so it is kept as a covariate.", unclear)
    rows.covariates[rows.headers.pop("treatment_class")] = text
    return ()
