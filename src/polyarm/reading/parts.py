"""One table as a network, which may be only a part of the whole: it is not yet revised, or known to be connected."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyarm.data.limits import check_limit
from polyarm.data.network import ARM_COLUMNS, Network
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError
from polyarm.findings import Finding, listed
from polyarm.likelihoods.base import Likelihood
from polyarm.reading.cells import clean
from polyarm.reading.columns.exports import rows_to_read
from polyarm.reading.columns.layouts import Long, choose_likelihood, to_long
from polyarm.reading.columns.roles import OUTCOMES, find_candidates, study_columns
from polyarm.reading.columns.summaries import settle_summaries
from polyarm.reading.columns.survival import with_survival_columns
from polyarm.reading.columns.tidying import tidy
from polyarm.reading.conversions.converting import converted, prepared
from polyarm.reading.formats.table import Table
from polyarm.reading.problems import Log
from polyarm.reading.shapes.arms import to_checked_arms
from polyarm.reading.shapes.patients import are_patients
from polyarm.reading.shapes.rows import Rows, parse
from polyarm.reading.shapes.scales import ArmsBeside
from polyarm.reading.shapes.sums import note_sums
from polyarm.reading.shapes.totals import find_totals
from polyarm.reading.sources import with_hidden_rows_noted


@dataclass(frozen=True)
class Part:
    """A table with a role for each column, and one arm or patient a row. No number has been read."""

    whole: Table
    table: Table  # the rows that are to be read
    long: Long
    likelihood: Likelihood | None
    options: ReadOptions  # with those that the table implies
    log: Log

    @property
    def studies(self) -> tuple[str, ...]:
        return self.long.roles["study"].labels[1]

    @property
    def treatments(self) -> tuple[str, ...]:
        return self.long.roles["treatment"].labels[1]

    @property
    def has_only_contrasts(self) -> bool:
        return self.likelihood is None and "outcome" not in self.long.roles and "diff" in self.long.roles

    def unread_studies(self) -> set[str]:
        """The cells of the study's column in rows that are not read, as under --where."""
        unread = ~np.isin(self.whole.line, self.long.line)
        return {name for column in study_columns(self.whole, self.options)[:1] for name in column.text[unread]}


def laid_out(whole: Table, asked: ReadOptions) -> Part:
    table, options = rows_to_read(whole, asked)
    table, options = with_survival_columns(with_hidden_rows_noted(table), options)
    log = Log(list(table.notes))
    candidates = find_candidates(table, options)
    settle_summaries(candidates)
    likelihood = choose_likelihood(candidates, log)
    long = to_long(candidates, likelihood, log)
    _check_columns(long, table)
    return Part(whole, table, tidied(long, table, options, log), likelihood, options, log)


def tidied(long: Long, table: Table, options: ReadOptions, log: Log) -> Long:
    study_parts = [table.named(header)[0].header for header in table.headers_in(options.study or "")[1:]]
    return tidy(long, study_parts, options, log)


def to_network(
    part: Part,
    excluded: Collection[str],
    to_reverse: Sequence[str],
    notes: Sequence[Finding] = (),
    beside: ArmsBeside | None = None,
) -> Network:
    """Studies are `excluded` before their rows are checked, so that a faulty one can be set aside."""
    long, table, options, log = part.long, part.table, part.options, part.log
    if excluded and not options.keep_sums:
        long = _without_totals_of(excluded, long, table, options, log)
    log.notes += notes
    long = long.take(~long.roles["study"].marks(set(excluded).__contains__))
    check_limit("studies", len(long.roles["study"].labels[1]))
    check_limit("treatments", len(long.roles["treatment"].labels[1]))
    parsed = prepared(parse(long, table, options, log), long.layout, to_reverse, options, log)
    arms = to_checked_arms(parsed, long.layout, part.likelihood, table.divides_controls, options, log, beside)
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
        options=options,
        **numbers,
    )
    return converted(network, rows)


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


def _without_totals_of(excluded: Collection[str], long: Long, table: Table, options: ReadOptions, log: Log) -> Long:
    """A total does not add up once one of its studies is left out, so it is looked for first."""
    rows = parse(long, table, options, Log())
    if long.layout == "long" and are_patients(rows, options):
        return long
    total = find_totals(rows, long.layout == "pairs")[0] & ~rows.labels["study"].marks(set(excluded).__contains__)
    note_sums(rows, total, "sums of other rows", log)
    return long.take(~total)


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
