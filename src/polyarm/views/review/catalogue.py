"""The results of a review that belong to no one outcome."""

from collections.abc import Iterator, Mapping

import pandas as pd

from polyarm.findings import listed
from polyarm.refits.outcomes import Outcomes
from polyarm.rendering.columns import Column, Datum, Estimate, Label, MixedEstimate
from polyarm.rendering.sections import Section
from polyarm.results.description import STAR_NOTE, describe_each, marginal_whom
from polyarm.results.wording import Row, frame, on, rows_of
from polyarm.views.catalogue import View
from polyarm.views.network.population import with_estimands
from polyarm.views.plain_words import TOPICS

_MOST_ROWS = 200
_STANDINGS: Mapping[str | None, str] = {"open": "open to", "fails": "fails against"}


def _claim(row: Row) -> str:
    """An undecided claim that is only open needs no caveat."""
    if row.status is None or (row.claim == "undecided" and row.status != "fails"):
        return str(row.claim)
    if row.status == "holds":
        return f"{row.claim}; holds"
    return f"{row.claim}; {_STANDINGS[row.status]} {listed([TOPICS.get(name, name) for name in row.threats], 2)}"


def _show_benefits(outcomes: Outcomes) -> Iterator[Section]:
    table = outcomes.for_people()
    table = table.assign(
        comparison=[f"{row.treatment} against {row.versus}" for row in rows_of(table)],
        outcome_name=[f"{row.outcome_name}{on(row.outcome)}" for row in rows_of(table)],
        claim=list(map(_claim, rows_of(table))),
    )
    columns: list[Column] = [
        Label("comparison"),
        Label("outcome_name", "outcome"),
        Label("scale", "measure"),
        MixedEstimate(starred="is_made"),
    ]
    above = "Each comparison on every outcome. “Better” and “worse” are for the patient, whichever way an outcome runs."
    above += describe_each(outcomes.fits)
    if table["per_1000_median"].notna().any():
        columns.append(Estimate("per_1000_", "difference per 1,000", decimals=0))
        above += " A difference per 1,000 patients is at the baseline risk that the outcome's own results give."
        if whom := list(dict.fromkeys(filter(None, map(marginal_whom, outcomes.fits.values())))):
            above += f" With patients' covariates it is marginal, averaged over {listed(whom, 30)}."
    below = [STAR_NOTE] if table["is_made"].any() else []
    yield Section("Benefits and harms", [above], table, [*columns, Label("claim")], below, most=_MOST_ROWS)


def _benefits_sheet(outcomes: Outcomes) -> pd.DataFrame:
    table = outcomes.benefits_and_harms
    return with_estimands(table, [outcomes.fits[name] for name in table["outcome_name"]])


def _show_reporting(outcomes: Outcomes) -> Iterator[Section]:
    keys = {name: f"outcome_{k}" for k, name in enumerate(outcomes.fits)}
    records: dict[str, dict[str, str | float]] = {study: {"study": study} for study in outcomes.studies}
    for row in rows_of(outcomes.reporting):
        present = row.patients if row.patients > 0 else "yes"
        records[row.study][keys[row.outcome_name]] = present if row.analysed else "–"
    counts = [f"{name} {len(fit.network.studies):,}" for name, fit in outcomes.fits.items()]
    above = (
        f"Of the {len(records):,} studies, those analysed are: {listed(counts, 30)}. The table gives their patients. "
        "A dash means that the study has no result, or was left out."
    )
    columns = [Label("study"), *(Datum(key, name) for name, key in keys.items())]
    yield Section("Which studies report which outcome", [above], frame(list(records.values())), columns)


REVIEW_VIEWS: list[View[Outcomes]] = [
    View(
        "benefits_and_harms",
        lambda own: own.benefits_and_harms,
        _show_benefits,
        lambda own: len(own.benefits_and_harms),
        _benefits_sheet,
    ),
    View("reporting", lambda own: own.reporting, _show_reporting, place="appendix"),
]
