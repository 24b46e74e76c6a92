"""The `small_study` check: whether small studies report other effects than large ones of the same comparison."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from polyarm import plots, thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Method, Output, Table, table_view
from polyarm.findings import Finding, listed
from polyarm.refits.jobs import Audited
from polyarm.rendering.numbers import figure, p_text
from polyarm.rendering.sections import Drawing, Section
from polyarm.results.direct import study_contrasts, with_names
from polyarm.results.fitted import Fitted
from polyarm.results.wording import frame, on, rows_of

_COMPARISON = ["outcome", "treatment", "versus"]


def _centred(table: pd.DataFrame, column: str) -> "pd.Series[float]":
    sums = table.assign(weighted=table[column] * table["weight"]).groupby(_COMPARISON)[["weighted", "weight"]]
    totals = sums.transform("sum")
    return table[column] - totals["weighted"] / totals["weight"]


def _tests(auditee: Auditee) -> pd.DataFrame:
    records = []
    for outcome, designs in auditee.designs.items():
        record = {"outcome": outcome, "studies": designs.arms.repeated_studies}
        records.append(record | (test._asdict() if (test := auditee.asymmetries.get(outcome)) else {}))
    return frame(records, ("outcome", "studies", "slope", "se", "p_value", "tau"))


def _findings(fit: Fitted, tests: pd.DataFrame) -> Iterator[Output]:
    tested = rows_of(tests.dropna(subset="p_value").sort_values("p_value"))
    if not tested:
        count = tests["studies"].max()
        if count < thresholds.FUNNEL_STUDIES:
            why = (
                f"that takes {thresholds.FUNNEL_STUDIES} studies among the comparisons made more than once, and these "
                f"have {count} in all"
            )
        else:
            why = "the studies of each comparison are all of one size"
        yield Finding("small_study.not_assessable", "note", (), f"Small-study effects are not assessable: {why}.")
        return
    yield Method("a test of funnel asymmetry")
    worst = tested[0]
    if worst.p_value * len(tested) >= thresholds.SIGNIFICANT:
        return
    message = (
        f"Smaller studies report a {'higher' if worst.slope > 0 else 'lower'} "
        f"{fit.design.scale.label}{on(worst.outcome)} against {fit.network.reference}, or against the more studied "
        f"treatment, than larger ones do (funnel slope {figure(worst.slope, 2)} on {worst.studies} studies, p "
        f"{p_text(worst.p_value)}). Publication bias is one cause. Search for unpublished trials, and refit with the "
        "large studies alone."
    )
    yield Finding("small_study.asymmetry", "caution", (), message)


def _run(auditee: Auditee) -> Iterator[Output]:
    fit = auditee.fit
    table = study_contrasts(fit)
    table = table[table["from_base"]].reset_index(drop=True)
    table["centred"] = _centred(table, "estimate")
    tests = _tests(auditee)
    funnel = with_names(fit, table[["study", "treatment", "versus", "outcome", "estimate", "se", "centred"]])
    yield from _findings(fit, tests)
    yield Table("funnel", funnel)
    yield Table("small_study", tests)


def _figures(audit: Audited) -> Iterator[Drawing]:
    if audit.tables["small_study"]["studies"].iloc[0] >= thresholds.FUNNEL_STUDIES:
        yield Drawing("funnel", "Funnel plot", partial(plots.funnel, audit))


def _show(audit: Audited) -> Iterator[Section]:
    if tested := rows_of(audit.tables["small_study"].dropna(subset="p_value")):
        told = listed([f"p {p_text(row.p_value)}{on(row.outcome)}" for row in tested])
        names = audit.fit.network.treatments
        subject = f"the studies of {listed(names)}" if len(names) == 2 else "all comparisons together"
        above = (
            f"A lopsided funnel suggests missing studies, though an even one does not rule them out. For {subject}, "
            f"the test of asymmetry gives {told}."
        )
        yield Section("Small studies against large ones", [above])


_VIEWS = [
    table_view("funnel", _show, figures=_figures, figure_names=["funnel"]),
    table_view("small_study"),
]
CHECK = Check(
    "small_study",
    _run,
    _VIEWS,
    lambda auditee: len(auditee.fit.network.studies) >= thresholds.FUNNEL_STUDIES and auditee.designs,
    links={"small_study": ["funnel"]},
)
