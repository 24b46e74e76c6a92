"""What a review says before any one outcome: a sentence for each, and the findings that concern them all."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from polyarm import thresholds
from polyarm.findings import Finding, counted, listed
from polyarm.refits.claiming import relation_of
from polyarm.refits.outcomes import Outcomes
from polyarm.results.description import describe_condition
from polyarm.results.fitted import Fitted
from polyarm.results.wording import Row, capitalised, on, rows_of

_STANDINGS = {
    "holds": ("holds against every threat", "hold against every threat"),
    "open": ("is open to a threat", "are open to a threat"),
    "fails": ("fails against a threat", "fail against a threat"),
}


def _claims(rows: Sequence[Row]) -> str:
    """As in "A and B are better than C; D is undecided against C"."""
    groups: dict[tuple[str, str, str | None], list[Row]] = {}
    has_focus = len(rows) > 1 and len({row.treatment for row in rows}) == 1
    for row in sorted(rows, key=lambda row: row.claim == "undecided"):
        groups.setdefault((row.claim, "" if has_focus else row.versus, row.outcome), []).append(row)
    told = []
    for (claim, _, outcome), own in groups.items():
        treatments, rivals = (
            list(dict.fromkeys(getattr(row, name) for row in own)) for name in ("treatment", "versus")
        )
        verb = "is" if len(treatments) == 1 else "are"
        told.append(f"{listed(treatments, 4)} {verb} {relation_of(claim)} {listed(rivals, 4)}{on(outcome)}")
    return "; ".join(told)


def _standing(rows: Sequence[Row]) -> str:
    statuses = [row.status for row in rows if row.claim != "undecided"]
    if len(set(statuses)) == 1:
        return f" {'The' if len(statuses) == 1 else 'Each'} decided claim {_STANDINGS[statuses[0]][0]}."
    told = [f"{count} {words[count > 1]}" for name, words in _STANDINGS.items() if (count := statuses.count(name))]
    return f" Of the {len(statuses)} decided claims, {listed(told)}." if told else ""


def _remarks(findings: Sequence[Finding]) -> str:
    codes = {item.code for item in findings}
    told = []
    if serious := sum(item.severity == "serious" for item in findings):
        told.append(f"{counted(serious, 'finding is', 'findings are')} serious")
    if "scenario.claim_changes" in codes:
        told.append("a scenario changes a claim")
    if "subgroup.interaction" in codes:
        told.append("subgroups differ")
    if "data.cut_off" in codes:
        told.append("part of the network is cut off")
    return f" {capitalised(listed(told))}." if told else ""


def review_verdict(
    outcomes: Outcomes, findings: Mapping[str, Sequence[Finding]], failures: Mapping[str, str]
) -> tuple[str, ...]:
    """`findings` are each outcome's."""
    sentences = []
    for name, fit in outcomes.fits.items():
        if not fit.reliable:
            sentences.append(f"{name}: sampling failed, so do not use its results.")
            continue
        rows = [row for row in rows_of(outcomes.benefits_and_harms) if row.outcome_name == name]
        studies = counted(len(fit.network.studies), "study", "studies")
        claims = f"{name} ({studies}): {_claims(rows)}{describe_condition(fit)}."
        sentences.append(claims + _standing(rows) + _remarks(findings[name]))
    if any(_is_repeat(*pair) for pair in combinations(outcomes.fits.values(), 2)):
        sentences.append("Some outcomes were read from the same numbers, so check their columns.")
    return (*sentences, *(f"{name} could not be analysed." for name in failures))


def _is_repeat(fit: Fitted, other: Fitted) -> bool:
    """Whether only their names, and what is claimed of them, tell two outcomes apart."""
    one, two = fit.network, other.network
    is_same_rows = one.source_hash == two.source_hash and one.columns == two.columns
    is_read_alike = replace(one.options, better=None) == replace(two.options, better=None)
    claims = {name: getattr(fit.model, name) for name in ("outcome_name", "important", "judgement")}
    return is_same_rows and is_read_alike and replace(other.model, **claims) == fit.model


def review_findings(outcomes: Outcomes, failures: Mapping[str, str]) -> Iterator[Finding]:
    for name, why in failures.items():
        yield Finding("review.outcome_failed", "serious", (), f"{name} could not be analysed. {why}")
    for (name, fit), (later, other) in combinations(outcomes.fits.items(), 2):
        if _is_repeat(fit, other):
            message = (
                f"{name} and {later} are one analysis of the same numbers. Give each block its own columns, sheet or "
                "where: an outcome's name does not choose them."
            )
            yield Finding("review.same_data", "serious", (), message)
    total = len(outcomes.studies)
    for name, fit in outcomes.fits.items():
        lacking = tuple(study for study in outcomes.studies if study not in fit.network.studies)
        if len(lacking) > thresholds.UNREPORTED * total:
            message = (
                f"{name} has no result from {len(lacking)} of the {total} studies. If some measured it and did not "
                "report it for what it showed, its estimates are biased. Check their protocols."
            )
            yield Finding("review.unreported", "caution", lacking, message)
