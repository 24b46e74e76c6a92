"""The grid of claims against threats as people see it, and the evidence behind each of its cells."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from polyarm.checks.check import table_view
from polyarm.checks.claims import THREATS
from polyarm.findings import listed
from polyarm.refits.claiming import relation_of
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import Label, Prose, Status
from polyarm.rendering.sections import Section
from polyarm.results.ranking import best_first
from polyarm.results.wording import Row, capitalised, frame, on, rows_of
from polyarm.views.arranging import OTHER_ANSWERS, evidence_key

_MOST_AT_FIRST = 8
_MOST_APART = 2  # rows of evidence for one answer to one threat, if it gives no concern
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
    "adjustment": "Does the claim stand without the adjustment too?",
    "overlap": "Do the patient rows cover the populations that the claim's evidence is carried between?",
    "interactions": "Does the claim survive slopes from within studies alone, and a borrowed slope being wrong?",
    "margins": "Would other shapes or correlations for the summarised covariates change the claim?",
    "hazards": "Does the claim survive as a gain in restricted mean, and at each time, if hazards are free to vary?",
    "extrapolation": "Does the claim survive as a gain in restricted mean under each model that fits well?",
}


def _relation(row: Row) -> str:
    """What follows the treatment's name."""
    return f"{relation_of(row.claim)} {row.versus or ''}".rstrip()


def _cells(audit: Audited) -> pd.DataFrame:
    """The claims' table in the order of reading. Cells that share a row of evidence share its `anchor`."""
    fit, table = audit.fit, audit.tables["claims"].copy()
    table["statement"] = [f"{row.treatment} {_relation(row)}{on(row.outcome)}" for row in rows_of(table)]
    is_decided, fails = table["claim"] != "undecided", table["status"] == "fails"
    table["is_unmet"] = fails | (is_decided & (table["status"] == "open"))
    table["is_minor"] = ~(is_decided | fails.groupby(table["statement"]).transform("any"))
    order = best_first(fit.estimates) if fit.is_consistent else range(len(fit.network.treatments))
    table = table.assign(
        is_undecided=~is_decided,
        outcome_place=table.groupby("outcome", dropna=False, sort=False).ngroup(),
        place=table["treatment"].map({fit.network.treatments[t]: k for k, t in enumerate(order)}),
    ).sort_values(["is_undecided", "is_minor", "outcome_place", "place"], kind="stable")
    answer = ["check", "status", "is_unmet"]
    is_apart = table["is_unmet"] | (table.groupby(answer)["evidence"].transform("nunique") <= _MOST_APART)
    shared = table.assign(row=table["evidence"].where(is_apart, "")).groupby([*answer, "row"], sort=False).ngroup()
    return table.assign(anchor=[f"cell-{number}" for number in shared])


def _threat(check: str) -> str:
    return THREATS[check].removeprefix("the ")


def _grid(title: str, cells: pd.DataFrame) -> Section:
    records: dict[str, dict[str, str]] = {}
    for row in rows_of(cells):
        record = records.setdefault(row.statement, {"claim": row.statement})
        record |= {row.check: row.status, f"{row.check}_link": row.anchor}
    columns = [Label("claim"), *(Status(check, _threat(check)) for check in cells["check"].unique())]
    return Section(title, (), frame(list(records.values())), columns)


def _claims_together(rows: list[Row]) -> str:
    """As in "A and B better than C on pain and sleep; D undecided against C on pain"."""
    outcomes: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        outcomes.setdefault((row.treatment, _relation(row)), []).append(row.outcome or "")
    treatments: dict[str, list[str]] = {}
    for (treatment, relation), own in outcomes.items():
        treatments.setdefault(relation + on(listed(own, len(own))), []).append(treatment)
    return "; ".join(f"{listed(names, len(names))} {predicate}" for predicate, names in treatments.items())


def _evidence(cells: pd.DataFrame) -> pd.DataFrame:
    """A row for each anchor, by threat and then the gravest first. Of several pieces of evidence it gives the first."""

    def place(row: Row) -> tuple[int, int]:
        return list(THREATS).index(row.check), ("fails", "open", "holds").index(row.status)

    groups: dict[str, list[Row]] = {}
    for row in sorted(rows_of(cells), key=place):
        groups.setdefault(row.anchor, []).append(row)
    records = []
    for anchor, rows in groups.items():
        first = rows[0]
        evidence = first.evidence
        if any(row.evidence != evidence for row in rows):
            evidence = f"For example, {first.statement}. {evidence}"
        records.append(
            {
                "anchor": anchor,
                "check": first.check,
                "threat": capitalised(_threat(first.check)),
                "claim": _claims_together(rows),
                "answer": first.status,
                "evidence": evidence,
            }
        )
    return frame(records)


def _doubts(check: str, cells: pd.DataFrame) -> Section:
    table = _evidence(cells)
    return Section(
        f"Doubts over {THREATS[check]}",
        [_QUESTIONS.get(check, f"Does the claim survive {THREATS[check]}?")],
        table,
        [Label("claim"), Status("answer"), Prose("evidence")],
        most=len(table),
        subjects=list(cells["treatment"][cells["status"] == "fails"]),
        key=evidence_key(check),
        place="main",
        threat=check,
    )


def _other_answers(cells: pd.DataFrame) -> Section:
    table = _evidence(cells)
    return Section(
        "Evidence on the other answers",
        ["The claims that hold, and the undecided ones that are open. The workbook has the evidence on each."],
        table,
        [Label("threat"), Status("answer"), Label("claim", "claims"), Prose("evidence")],
        most=len(table),
        key=evidence_key(OTHER_ANSWERS),
        place="appendix",
        threat=OTHER_ANSWERS,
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
    is_doubted = cells["is_unmet"].groupby(cells["statement"]).transform("any")
    if len(more := cells[~is_first & is_doubted]):
        yield replace(_grid("More claims in doubt", more), place="main", most=len(more))
    if len(rest := cells[~is_first & ~is_doubted]):
        yield replace(_grid("The other claims against threats", rest), place="appendix", most=len(rest))
    for check in THREATS:
        if len(own := cells[(cells["check"] == check) & cells["is_unmet"]]):
            yield _doubts(check, own)
    if len(others := cells[~cells["is_unmet"]]):
        yield _other_answers(others)


GRID = table_view("claims", _show)
