"""The grid of claims against threats, and the findings for the claims that fail."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import pandas as pd

from polyarm.checks.claims import THREATS, Claim, Judgement, threats_to
from polyarm.findings import Finding, Severity, listed
from polyarm.results.wording import capitalised, frame

Grid: TypeAlias = dict[Claim, list[Judgement]]
COLUMNS = ("treatment", "versus", "outcome", "claim", "check", "status", "evidence")
_MOST_TOLD = 3
_ADVICE = {
    "prior": "Justify the prior from outside the data, or report the results under both.",
    "correction": "Report the results with and without the correction.",
    "influence": "Check the data, and report both analyses.",
    "heterogeneity": "Report both, and look for what modifies the effect.",
    "inconsistency": "Check the data and the patients of those trials, and report the direct evidence by itself.",
    "small_study": "Search for unpublished trials, and report the large trials by themselves.",
    "risk_of_bias": "Report both analyses, and prefer the one without the studies at high risk.",
    "assumed_values": "Ask the studies' authors for the real values, or report the results over this range.",
    "adjustment": "Say whether the covariates were chosen beforehand, and report both analyses.",
    "overlap": "Let the interactions curve, and report a population that the patients cover too.",
    "interactions": "Look for what else differs between the studies, and report the effects in their own populations.",
    "margins": "Ask the studies' authors for more than the means and SDs, or report both.",
    "hazards": "Report the curves and their restricted means, from a model that lets hazards vary.",
    "extrapolation": "Report the gain within follow-up, and its range over the models that fit.",
}


def _unbounded(claim: Claim, check: str) -> Judgement:
    return Judgement(
        claim, check, "fails" if check == "prior" else "open", "the data do not bound it, so any figure is the prior's"
    )


def completed(claims: Sequence[Claim], judgements: Sequence[Judgement]) -> Grid:
    """Each claim against every threat. A check that was skipped or broke down leaves its threat open."""
    made = {(item.claim, item.check): item for item in judgements}
    grid: Grid = {claim: [] for claim in claims}
    for claim in claims:
        for check, threat in threats_to(claim.fit).items():
            missing = Judgement(claim, check, "open", f"the check of {threat} was not made")
            grid[claim].append(made.get((claim, check), missing) if claim.is_bounded else _unbounded(claim, check))
    return grid


def with_outcome_alone(grid: Grid, outcome: str, alone: Grid) -> Grid:
    """With the claims from a fit of that outcome `alone` in place of those on the same contrasts."""
    others: dict[tuple[str | None, ...], Claim] = {(outcome, claim.treatment, claim.versus): claim for claim in alone}
    merged: Grid = {}
    for claim, judgements in grid.items():
        if other := others.get((claim.outcome, claim.treatment, claim.versus)):
            named = replace(other, outcome=outcome, is_alone=True)
            merged[named] = [replace(item, claim=named) for item in alone[other]]
        else:
            merged[claim] = judgements
    return merged


def grid_table(grid: Grid) -> pd.DataFrame:
    records = []
    for claim, judgements in grid.items():
        own = {"treatment": claim.treatment, "versus": claim.versus, "outcome": claim.outcome, "claim": claim.kind}
        for item in judgements:
            records.append(
                own | {"check": item.check, "status": item.status, "evidence": f"{capitalised(item.evidence)}."}
            )
    return frame(records, COLUMNS)


def _told(item: Judgement) -> str:
    claim = item.claim
    if claim.is_decided:
        return f"The claim that {claim} fails: {item.evidence}."
    return f"That {claim} depends on {THREATS[item.check]}: {item.evidence}."


def _is_told(item: Judgement, severity: Severity, findings: Sequence[Finding]) -> bool:
    """Whether a finding of that check, at least as grave, already names the claim's treatment."""
    grave = {"serious", severity}
    return any(
        other.check == item.check and other.severity in grave and item.claim.treatment in other.subjects
        for other in findings
    )


def failures(grid: Grid, findings: Sequence[Finding]) -> Iterator[Finding]:
    """One for each threat and severity. Effects that the data do not bound have a finding of their own."""
    groups: dict[tuple[str, Severity], list[Judgement]] = {}
    for claim in sorted(grid, key=lambda claim: not claim.is_decided):
        for item in grid[claim]:
            severity: Severity = "serious" if item.is_material else "caution"
            if item.status == "fails" and claim.is_bounded and not _is_told(item, severity, findings):
                groups.setdefault((item.check, severity), []).append(item)
    for (check, severity), items in groups.items():
        told = [_told(item) for item in items[:_MOST_TOLD]]
        if others := list(dict.fromkeys(item.claim.treatment for item in items[_MOST_TOLD:])):
            told.append(f"So do claims about {listed(others)}.")
        subjects = dict.fromkeys(name for item in items for name in (*item.studies, item.claim.treatment))
        yield Finding(f"{check}.claim_fails", severity, tuple(subjects), " ".join([*told, _ADVICE[check]]))
