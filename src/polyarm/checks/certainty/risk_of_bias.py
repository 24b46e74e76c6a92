"""The `risk_of_bias` check: how much of each estimate's evidence is at each level, and what each claim owes to it."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from polyarm import plots, thresholds
from polyarm.arrays import Floats, Ints
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Method, Output, Table, table_view
from polyarm.checks.claims import Judgement
from polyarm.checks.threats.risk_of_bias import CHECK_NAME, by_ratings
from polyarm.data.ratings import HIGH, LEVELS, SHARE_COLUMNS, UNKNOWN
from polyarm.findings import Finding, counted, listed
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import Share, labels
from polyarm.rendering.numbers import percent
from polyarm.rendering.sections import Drawing, Section
from polyarm.results.fitted import risk_of_bias
from polyarm.results.wording import MOST_ROWS, frame, names_at, on, pair, rows_of


def level_shares(study_shares: Floats, ratings: Ints) -> Floats:
    """The share of one estimate's evidence at each of the `LEVELS`."""
    return np.asarray(np.bincount(ratings, study_shares, len(LEVELS)), float)


def _table(auditee: Auditee, ratings: Ints) -> pd.DataFrame:
    records = []
    for claim in auditee.claims:
        if claim.versus and (shares := auditee.study_contributions(claim)) is not None:
            own = {"treatment": claim.treatment, "versus": claim.versus, "outcome": claim.outcome}
            records.append(own | dict(zip(SHARE_COLUMNS, level_shares(shares[0], ratings), strict=True)))
    return frame(records, ("treatment", "versus", "outcome", *SHARE_COLUMNS))


def _mostly_high(table: pd.DataFrame) -> Iterator[Finding]:
    chosen = table[table["high"] > thresholds.MOSTLY_HIGH_RISK]
    if found := rows_of(chosen.sort_values("high", ascending=False)):
        told = listed([f"{pair(row)} ({percent(row.high, 0)})" for row in found], 4)
        message = f"Most of the evidence is from studies at high risk of bias for {told}. Say so beside each estimate."
        subjects = tuple(dict.fromkeys(row.treatment for row in found))
        yield Finding("risk_of_bias.mostly_high", "caution", subjects, message)


def _moved(judgements: Sequence[Judgement]) -> Iterator[Finding]:
    if found := [item for item in judgements if item.status == "holds" and item.is_material and item.claim.versus]:
        first = found[0]
        subjects = tuple(dict.fromkeys(item.claim.treatment for item in found))
        message = (
            f"The studies at high risk of bias change the size of the effect of {listed(subjects)} by more than "
            f"chance explains, though no claim on that is lost. {first.claim.treatment} against {first.claim.versus}"
            f"{on(first.claim.outcome)} is {first.claim.shown}, but {first.evidence}. Report both analyses."
        )
        yield Finding("risk_of_bias.moves_estimate", "caution", subjects, message)


def _unrated(auditee: Auditee, ratings: Ints) -> Iterator[Finding]:
    if studies := names_at(auditee.fit.network.studies, np.flatnonzero(ratings == UNKNOWN)):
        message = (
            f"The risk of bias is not given for {counted(len(studies), 'study', 'studies')}: {listed(studies)}. It "
            "counts as unknown, never as low."
        )
        yield Finding("risk_of_bias.unrated", "note", studies, message)


def _run(auditee: Auditee) -> Iterator[Output]:
    ratings = risk_of_bias(auditee.fit.network, auditee.fit.model)
    if ratings is None or not auditee.claims:
        return
    table = _table(auditee, ratings)
    yield Table("risk_of_bias", table)
    judgements = list(by_ratings(auditee, ratings))
    yield from judgements
    failing = {item.claim.treatment for item in judgements if item.status == "fails"}  # which the grid tells of
    yield from _moved([item for item in judgements if item.claim.treatment not in failing])
    yield from _mostly_high(table[~table["treatment"].isin(failing)])
    yield from _unrated(auditee, ratings)
    if (ratings == HIGH).any():
        yield Method("leaving out the studies at high risk of bias")


def _show(audit: Audited) -> Iterator[Section]:
    above = "The share of each estimate's evidence at each risk of bias, with studies weighted by their contributions."
    shares = [Share(name, level, 0) for name, level in zip(SHARE_COLUMNS, LEVELS, strict=True)]
    columns = [*labels("outcome", "treatment", "versus"), *shares]
    yield Section("Risk of bias", [above], audit.tables["risk_of_bias"], columns, most=MOST_ROWS)


def _figures(audit: Audited) -> Iterator[Drawing]:
    yield Drawing("risk_of_bias", "The risk of bias behind each estimate", partial(plots.risk_of_bias, audit))


_VIEW = table_view("risk_of_bias", _show, figures=_figures, figure_names=["risk_of_bias"], place="main")
CHECK = Check(CHECK_NAME, _run, [_VIEW], refits=True, links={CHECK_NAME: ["risk_of_bias"]})
