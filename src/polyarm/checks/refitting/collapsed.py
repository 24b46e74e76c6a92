"""The `contraction` check by refits: categories can seem to identify an effect that its own outcome does not.

They borrow through the prior, so each cumulative outcome is also fitted alone.
"""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Output, Table, table_view
from polyarm.data.network import Network
from polyarm.data.outcomes import collapsed, outcome_names
from polyarm.model.options import Model, Sampling
from polyarm.refits.jobs import Audited, refit, succeeded
from polyarm.rendering.columns import (
    Datum,
    Fixed,
    labels,
)
from polyarm.rendering.sections import Section
from polyarm.results.wording import frame, rows_of


def _effects(network: Network, model: Model, sampling: Sampling) -> pd.DataFrame:
    return refit(network, model, sampling).relative_effects()


def _applies(auditee: Auditee) -> bool:
    return auditee.fit.design.likelihood.effect_per_category and auditee.fit.is_consistent


def _run(auditee: Auditee) -> Iterator[Output]:
    fit = auditee.fit
    model, outcomes = auditee.model(absolute_rate=()), enumerate(outcome_names(fit.network))
    jobs = {name: partial(_effects, collapsed(fit.network, k), model, auditee.sampling()) for k, name in outcomes}
    alone = {
        (outcome, row.treatment): {"binomial_contraction": row.contraction, "binomial_bounded": row.bounded}
        for outcome, table in succeeded(auditee.run("contraction", jobs)).items()
        for row in rows_of(table)
    }
    records = [
        {name: getattr(row, name) for name in ("outcome", "treatment", "contraction", "bounded")} | alone[key]
        for row in rows_of(fit.relative_effects())
        if (key := (row.outcome, row.treatment)) in alone
    ]
    yield Table("collapsed_contraction", frame(records))


def _show(audit: Audited) -> Iterator[Section]:
    table = audit.tables["collapsed_contraction"].sort_values("binomial_contraction")
    above = ["The lowest: from this fit, and from a binomial fit of that outcome alone under the same settings."]
    columns = [
        *labels("outcome", "treatment"),
        Fixed("contraction", "multinomial", 2),
        Datum("bounded"),
        Fixed("binomial_contraction", "binomial", 2),
        Datum("binomial_bounded", "bounded"),
    ]
    if table["contraction"].notna().any():
        yield Section("Contraction of categories and of single outcomes", above, table, columns, most=8)


CHECK = Check("contraction", _run, [table_view("collapsed_contraction", _show, place="aside")], _applies, refits=True)
