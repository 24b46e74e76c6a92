"""The grid of claims against threats as people see it, and the evidence behind each of its cells."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from polyarm.checks.check import table_view
from polyarm.checks.claims import THREATS
from polyarm.findings import listed
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import Label, Prose, Status
from polyarm.rendering.sections import Section
from polyarm.results.ranking import best_first
from polyarm.results.wording import Row, frame, on, rows_of
from polyarm.views.arranging import evidence_key

_MOST_AT_FIRST = 8
_KEY = (
    "Holds: the claim survives an analysis that allows for the threat. Open: it does not, or none can be made, but "
    "nothing shows that the threat is real. Fails: the threat is shown, or is a choice that another analyst might "
    "make, and the claim does not survive it."
)
_QUESTIONS = {
    "prior": "Would other reasonable priors change the claim?",
    "correction": "Would another zero correction, or none, change the claim?",
    "influence": "Does the claim survive leaving out any one study?",
    "heterogeneity": "Does the claim survive both common and random effects, and hold in a new study?",
    "inconsistency": "Does the claim survive if direct and indirect evidence are allowed to disagree?",
    "small_study": "Does the claim survive if studies that found nothing went unpublished?",
    "risk_of_bias": "Does the claim survive without the studies at high risk of bias?",
}
_RELATIONS = {"best": "is the best", "undecided": "undecided against", "equivalent": "equivalent to"}


def _predicate(row: Row) -> str:
    """What follows the treatment's name."""
    relation = _RELATIONS.get(row.claim, f"{row.claim} than")
    return f"{relation} {row.versus or ''}".rstrip() + on(row.outcome)


def _cells(audit: Audited) -> pd.DataFrame:
    """The claims' table in the order of reading. Cells that share their evidence share its `anchor`."""
    fit, table = audit.fit, audit.tables["claims"].copy()
    table["predicate"] = list(map(_predicate, rows_of(table)))
    table["statement"] = table["treatment"] + " " + table["predicate"]
    is_decided, fails = table["claim"] != "undecided", table["status"] == "fails"
    table["is_unmet"] = fails | (is_decided & (table["status"] == "open"))
    table["is_minor"] = ~(is_decided | fails.groupby(table["statement"]).transform("any"))
    order = best_first(fit.estimates) if fit.is_consistent else range(len(fit.network.treatments))
    table = table.assign(
        is_undecided=~is_decided,
        outcome_place=table.groupby("outcome", dropna=False, sort=False).ngroup(),
        place=table["treatment"].map({fit.network.treatments[t]: k for k, t in enumerate(order)}),
    ).sort_values(["is_undecided", "is_minor", "outcome_place", "place"], kind="stable")
    shared = table.groupby(["check", "status", "evidence", "is_unmet"], sort=False).ngroup()
    return table.assign(anchor=[f"cell-{number}" for number in shared])


def _grid(title: str, cells: pd.DataFrame) -> Section:
    records: dict[str, dict[str, str]] = {}
    for row in rows_of(cells):
        record = records.setdefault(row.statement, {"claim": row.statement})
        record |= {row.check: row.status, f"{row.check}_link": row.anchor}
    columns = [
        Label("claim"),
        *(Status(check, THREATS[check].removeprefix("the ")) for check in cells["check"].unique()),
    ]
    return Section(title, (), frame(list(records.values())), columns)


def _claims_together(rows: list[Row]) -> str:
    """As in "A and B better than C; D undecided against C"."""
    treatments: dict[str, list[str]] = {}
    for row in rows:
        treatments.setdefault(row.predicate, []).append(row.treatment)
    return "; ".join(f"{listed(names, len(names))} {predicate}" for predicate, names in treatments.items())


def _evidence(check: str, cells: pd.DataFrame, *, is_unmet: bool) -> Section:
    groups: dict[str, list[Row]] = {}
    for row in sorted(rows_of(cells), key=lambda row: ("fails", "open", "holds").index(row.status)):
        groups.setdefault(row.anchor, []).append(row)
    records = [
        {"anchor": anchor, "claim": _claims_together(rows), "answer": rows[0].status, "evidence": rows[0].evidence}
        for anchor, rows in groups.items()
    ]
    return Section(
        f"{'Doubts over' if is_unmet else 'Other answers on'} {THREATS[check]}",
        [_QUESTIONS.get(check, f"Does the claim survive {THREATS[check]}?")],
        frame(records),
        [Label("claim"), Status("answer"), Prose("evidence")],
        most=len(records),
        subjects=list(cells["treatment"][cells["status"] == "fails"]),
        key=evidence_key(check),
        place="main" if is_unmet else "appendix",
        threat=check,
    )


def _show(audit: Audited) -> Iterator[Section]:
    cells = _cells(audit)
    statements = cells["statement"].unique()
    is_first = cells["statement"].isin(statements[:_MOST_AT_FIRST])
    below = [_KEY]
    if len(statements) > _MOST_AT_FIRST:
        below.insert(
            0,
            f"These are {_MOST_AT_FIRST} of {len(statements):,} claims, the decided first. The rest are further down.",
        )
    yield replace(_grid("Claims against threats", cells[is_first]), below=below, place="first")
    if len(more := cells[~is_first & ~cells["is_minor"]]):
        yield replace(_grid("More claims against threats", more), place="main", most=len(more))
    if len(minor := cells[~is_first & cells["is_minor"]]):
        yield replace(_grid("Other undecided claims against threats", minor), place="appendix", most=len(minor))
    for is_unmet in (True, False):
        for check in THREATS:
            if len(own := cells[(cells["check"] == check) & (cells["is_unmet"] == is_unmet)]):
                yield _evidence(check, own, is_unmet=is_unmet)


GRID = table_view("claims", _show)
