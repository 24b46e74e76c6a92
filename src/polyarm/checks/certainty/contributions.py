"""The tables of what each comparison and each study contributes to each estimate."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from polyarm import thresholds
from polyarm.arrays import Floats
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Output, Table, table_view
from polyarm.checks.evidence.contributions import Shares
from polyarm.checks.evidence.normal import NEGLIGIBLE
from polyarm.refits.claiming import contrast_rows
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import Label, labels
from polyarm.rendering.numbers import percent
from polyarm.rendering.sections import Section
from polyarm.results.direct import comparison_order
from polyarm.results.wording import FEW_ROWS, Row, frame, rows_of
from polyarm.views.network.effects import arranged

Key = tuple[str, str, str | None]  # treatment, versus and outcome


_KEYS = ["treatment", "versus", "outcome"]
_MOST_SOURCES = 3


def _pairs(auditee: Auditee, outcome: str | None) -> list[tuple[str, str]]:
    """Those of the claims, and in a small network every other that the data bound."""
    fit = auditee.fit
    pairs = [(claim.treatment, claim.versus) for claim in auditee.claims_on(outcome) if claim.versus]
    if fit.is_consistent and len(fit.network.treatments) <= thresholds.EVERY_PAIR_TREATMENTS:
        cluster = dict(zip(fit.network.treatments, fit.estimates.support.cluster, strict=True))
        claimed = {frozenset(pair) for pair in pairs}
        for earlier, later in combinations(comparison_order(fit.network, fit.model), 2):
            if cluster[earlier] == cluster[later] and frozenset((earlier, later)) not in claimed:
                pairs.append((later, earlier))
    return pairs


def _shares(auditee: Auditee) -> Iterator[tuple[Key, Shares]]:
    for outcome, contributions in auditee.contributions.items():
        for treatment, versus in _pairs(auditee, outcome):
            if shares := contributions.of(treatment, versus, contrast_rows(auditee.fit, treatment, [versus])[0]):
                yield (treatment, versus, outcome), shares


def _table(keys: list[Key], sources: pd.DataFrame, shares: list[Floats]) -> pd.DataFrame:
    """A row for each estimate and each source that has a share in it."""
    matrix = np.array(shares)
    estimate, source = np.nonzero(matrix > NEGLIGIBLE)
    labels = pd.DataFrame(keys, columns=_KEYS, dtype=object)
    parts = [labels.iloc[estimate].reset_index(drop=True), sources.iloc[source].reset_index(drop=True)]
    return pd.concat(parts, axis=1).assign(share=matrix[estimate, source])


def _run(auditee: Auditee) -> Iterator[Output]:
    network = auditee.fit.network
    order = np.array([network.treatments.index(name) for name in comparison_order(network, auditee.fit.model)])
    earlier, later = (order[places] for places in np.triu_indices(len(order)))
    keys, by_comparison, by_study = [], [], []
    for key, shares in _shares(auditee):
        keys.append(key)
        by_comparison.append(shares.comparisons[later, earlier])
        by_study.append(shares.studies)
    if not keys:
        return
    names = np.array(network.treatments, dtype=object)
    comparisons = pd.DataFrame({"from_treatment": names[later], "from_versus": names[earlier]}, dtype=object)
    yield Table("contributions", _table(keys, comparisons, by_comparison))
    yield Table("study_contributions", _table(keys, pd.DataFrame({"study": network.studies}, dtype=object), by_study))


def _percent(share: float) -> str:
    """Unlike a probability, a share can be none or all."""
    return f"{share:.0%}" if min(share, 1 - share) < 1e-6 else percent(share, 0)


def _largest(shares: Mapping[str, float]) -> str:
    names = sorted(shares, key=shares.__getitem__, reverse=True)[:_MOST_SOURCES]
    return "; ".join(f"{name} ({_percent(shares[name])})" for name in names)


def _by_estimate(audit: Audited, key: str) -> dict[Key, list[Row]]:
    """The rows for the claims' estimates."""
    found: dict[Key, list[Row]] = {}
    for row in rows_of(audit.tables["claims"][_KEYS].drop_duplicates().merge(audit.tables[key])):
        found.setdefault((row.treatment, row.versus, row.outcome), []).append(row)
    return found


def _show(audit: Audited) -> Iterator[Section]:
    studies, records = _by_estimate(audit, "study_contributions"), []
    for key, rows in _by_estimate(audit, "contributions").items():
        direct = sum(row.share for row in rows if {row.from_treatment, row.from_versus} == {row.treatment, row.versus})
        shares = {
            "direct": _percent(direct),
            "comparisons": _largest({f"{row.from_treatment} against {row.from_versus}": row.share for row in rows}),
            "studies": _largest({row.study: row.share for row in studies[key]}),
        }
        records.append(dict(zip(_KEYS, key, strict=True)) | shares)
    columns = labels("outcome", "treatment", "versus")
    if len(audit.fit.network.treatments) > 2:
        columns += [Label("direct", "direct share"), Label("comparisons", "largest comparisons")]
    columns.append(Label("studies", "largest studies"))
    above = "The comparisons and studies that have the largest shares in each estimate."
    if records:
        yield Section(
            "What each estimate rests on", [above], arranged(audit.fit, frame(records)), columns, most=FEW_ROWS
        )


CHECK: Check[Auditee] = Check(
    "contributions",
    _run,
    [table_view("contributions", _show, place="appendix"), table_view("study_contributions")],
    applies=lambda auditee: auditee.fit.reliable,
    refits=True,
)
