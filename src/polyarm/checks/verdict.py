"""The few sentences that open an audit: the effects, each with its caveat; then ranks; then what else to read."""

from collections.abc import Sequence

from polyarm.checks.claims import THREATS, Claim, Judgement
from polyarm.checks.grid import Grid
from polyarm.findings import Finding, counted, listed, sentences
from polyarm.results.description import describe_condition
from polyarm.results.fitted import Fitted
from polyarm.results.wording import capitalised, on
from polyarm.views.plain_words import SERIOUS

_MOST_SERIOUS, _MOST_EFFECTS = 4, 3
UNRELIABLE = "Sampling failed, so do not use these results. Ask for more draws, or use narrower priors."


def first_sentence(finding: Finding) -> str:
    """Each message opens with its claim. A full stop within a name does not end it."""
    return sentences(finding.message, finding.subjects)[0]


def _caveat(judgements: Sequence[Judgement]) -> str:
    """To end a sentence: the evidence of the gravest threat, and the names of the others that remain."""
    unmet = [item for item in judgements if item.status == "fails" or (item.status == "open" and item.claim.is_decided)]
    if not unmet:
        return ", and this holds against each threat that was examined" if judgements[0].claim.is_decided else ""
    first, *others = sorted(unmet, key=lambda item: (item.status != "fails", not item.is_material))
    told = f", but {first.evidence}"
    if failed := [THREATS[item.check] for item in others if item.status == "fails"]:
        told += f"; it also fails against {listed(failed)}"
    if still_open := [THREATS[item.check] for item in others if item.status == "open"]:
        told += f"{', and is' if failed else '; it is also'} open to {listed(still_open)}"
    return told


def _effect(claim: Claim, judgements: Sequence[Judgement], proviso: str) -> str:
    if not claim.is_bounded:
        return f"The data do not bound {claim.treatment} against {claim.versus}{on(claim.outcome)}."
    condition = describe_condition(claim.fit) + (", fitted by itself" if claim.is_alone else "")
    statement = str(claim) if claim.is_decided else capitalised(str(claim))
    return f"{statement}{condition}: {claim.fit.design.scale.label} {claim.shown}{_caveat(judgements)}{proviso}."


def _tally(rest: Grid) -> str:
    """Of the effects that get no sentence of their own."""
    statuses = [{item.status for item in own} for claim, own in rest.items() if claim.is_decided]
    counts = {
        "clear against every threat": statuses.count({"holds"}),
        "clear but open to a threat": sum("open" in own and "fails" not in own for own in statuses),
        "clear but failing against one": sum("fails" in own for own in statuses),
        "undecided": sum(claim.is_bounded and not claim.is_decided for claim in rest),
        "not bounded by the data": sum(not claim.is_bounded for claim in rest),
    }
    told = [f"{count:,} {'is' if count == 1 else 'are'} {words}" for words, count in counts.items() if count]
    return f"Of the other {len(rest):,} effects, {listed(told)}."


def _effects(grid: Grid, findings: Sequence[Finding]) -> list[str]:
    """The largest first, of those that are decided. A serious finding that no threat covers qualifies them all."""

    def size(claim: Claim) -> tuple[bool, bool, int, float]:
        gain = claim.fitted.median[0] * (-1 if claim.fit.design.better == "lower" else 1)
        return not claim.is_bounded, not claim.is_decided, len(claim.outcome or ""), -gain

    claims = sorted((claim for claim in grid if claim.kind != "best"), key=size)
    shown = claims if len(claims) <= _MOST_EFFECTS + 1 else claims[:_MOST_EFFECTS]
    told = []
    for claim in shown:
        named = set() if claim.is_alone else {claim.treatment, claim.versus}
        others = [item for item in findings if item.severity == "serious" and item.check not in THREATS]
        is_touched = any(
            named & set(item.subjects) or not set(item.subjects) & set(claim.fit.network.treatments) for item in others
        )
        told.append(_effect(claim, grid[claim], "; a serious finding below bears on it too" if is_touched else ""))
    if rest := {claim: grid[claim] for claim in claims[len(shown) :]}:
        told.append(_tally(rest))
    return told


def what_to_read(findings: Sequence[Finding]) -> list[str]:
    serious = [item for item in findings if item.severity == "serious"]
    told = [SERIOUS + first_sentence(item) for item in serious[:_MOST_SERIOUS]]
    counts = {"serious finding": len(serious), "caution": sum(item.severity == "caution" for item in findings)}
    if kinds := [counted(count, kind) for kind, count in counts.items() if count]:
        told.append(f"To read: {listed(kinds)}.")
    return told


def verdict(fit: Fitted, grid: Grid, findings: Sequence[Finding], headlines: Sequence[str]) -> tuple[str, ...]:
    if not fit.reliable:
        return (UNRELIABLE,)
    leaders = [
        f"{claim}{describe_condition(fit)}{_caveat(own)}." for claim, own in grid.items() if claim.kind == "best"
    ]
    return (*_effects(grid, findings), *leaders, *headlines, *what_to_read(findings))
