"""What a fit's scenarios and subgroups say of its claims."""

from collections.abc import Iterator, Sequence

from polyarm import thresholds
from polyarm.checks.check import Headline, Output
from polyarm.checks.verdict import first_sentence
from polyarm.findings import Finding, counted, listed
from polyarm.refits.variations import Variation, Variations, key_of
from polyarm.rendering.numbers import p_text
from polyarm.results.wording import Row, capitalised, effect, on, pair, rows_of

_MOST_TOLD = 3


def _check(item: Variation) -> str:
    return "subgroup" if item.column else "scenario"


def _of_its_own(item: Variation, base: Sequence[Finding]) -> Iterator[Finding]:
    """That it failed, was cut, or has a serious finding that the base case has not."""
    if item.fit is None:
        message = f"{capitalised(item.phrase)} could not be analysed. {item.failure}"
        yield Finding(f"{_check(item)}.failed", "caution", (), message)
    known = {(other.code, other.subjects) for other in base}
    for own in item.findings:
        if (own.code, own.subjects) in known:
            continue
        if own.code == "data.cut_off":
            message = f"{capitalised(item.phrase)} falls apart. {own.message}"
            yield Finding(f"{_check(item)}.cut_off", "caution", own.subjects, message)
        elif own.severity == "serious":
            message = f"{capitalised(item.phrase)} has a serious finding of its own. {first_sentence(own)}"
            yield Finding(f"{_check(item)}.own_finding", "caution", own.subjects, message)


def _lost_treatments(variations: Variations, item: Variation) -> Iterator[Finding]:
    assert item.fit is not None
    told = {name for own in item.findings if own.code == "data.cut_off" for name in own.subjects}
    kept = {*item.fit.network.treatments, *told, *dict(item.fit.network.options.merge)}
    if lost := [name for name in variations.fit.network.treatments if name not in kept]:
        message = f"{capitalised(item.phrase)} has no study of {listed(lost, 30)}."
        yield Finding(f"{_check(item)}.lost_treatments", "note", tuple(lost), message)


def _change(variations: Variations, item: Variation, row: Row) -> str:
    assert item.fit is not None
    was, now = variations.fit.design.scale, item.fit.design.scale
    measure = "" if now.label == was.label else f"{now.label} "
    return (
        f"{pair(row)} goes from {row.base_claim} to {row.claim} ({was.label} "
        f"{effect(variations.base_effect(row), was)}, and then {measure}{effect(row, now)})"
    )


def _lost_leads(variations: Variations, item: Variation) -> Iterator[tuple[str, str]]:
    """Each clear leader of three or more that the scenario leaves under one half, and a clause for it."""
    for outcome, lead in variations.answers[variations.base].leads.items():
        share = variations.answers[item].p_best(lead.leader, outcome)
        if len(variations.fit.network.treatments) > 2 and lead.p_best >= thresholds.CLEAR_LEAD and share < 0.5:
            yield lead.leader, f"{lead.leader} is no longer likely to be the best{on(outcome)}"


def _scenarios(variations: Variations) -> Iterator[Output]:
    changing = []
    for item in variations.scenarios:
        if item.fit is None:
            continue
        changed = [row for row in rows_of(variations.effects[item]) if row.changed]
        leads = dict(_lost_leads(variations, item))
        if changed or leads:
            changing.append(f"“{item.name}”")
            told = [*(_change(variations, item, row) for row in changed[:_MOST_TOLD]), *leads.values()]
            message = f"In {item.phrase}, {'; '.join(told)}."
            if others := changed[_MOST_TOLD:]:
                message += f" So do the claims on {listed([pair(row) for row in others])}."
            subjects = dict.fromkeys([*(row.treatment for row in changed), *leads])
            yield Finding("scenario.claim_changes", "caution", tuple(subjects), message)
    if changing:
        yield Headline(f"A claim changes in the {'scenarios' if len(changing) > 1 else 'scenario'} {listed(changing)}.")


def _in_each_level(variations: Variations, test: Row) -> str:
    told = []
    for item in variations.subgroups:
        if item.fit and item.column == test.column:
            own = [row for row in rows_of(variations.effects[item]) if key_of(row) == key_of(test)]
            told += [f"{effect(row, item.fit.design.scale)} for {item.name}" for row in own]
    return listed(told, 12)


def _subgroups(variations: Variations, column: str) -> Iterator[Output]:
    own = [item for item in variations.subgroups if item.column == column]
    tests = sorted(
        (row for row in rows_of(variations.interactions) if row.column == column), key=lambda row: row.p_value
    )
    if blank := variations.without_level(column):
        message = f"{listed(blank)} {'has' if len(blank) == 1 else 'have'} no {column}, and so no subgroup."
        yield Finding("subgroup.no_level", "note", tuple(blank), message)
    if not tests:
        why = "no effect is estimated in two of them" if len(own) > 1 else "the studies do not differ in it"
        yield Finding("subgroup.no_test", "note", (), f"The subgroups by {column} cannot be compared: {why}.")
    elif found := [row for row in tests if row.p_adjusted < thresholds.SIGNIFICANT]:
        message = (
            f"The effect of {pair(found[0])} differs by {column}: the {variations.fit.design.scale.label} is "
            f"{_in_each_level(variations, found[0])} (p {p_text(found[0].p_adjusted)}, allowing for "
            f"{counted(len(variations.interactions), 'test')}). "
        )
        if found[1:]:
            message += f"So does that of {listed([pair(row) for row in found[1:]])}. "
        message += "Studies were not randomised to subgroups, so something else may be the cause."
        yield Finding("subgroup.interaction", "caution", tuple(dict.fromkeys(row.treatment for row in found)), message)
        yield Headline(f"The effects differ by {column}.")
    else:
        message = (
            f"No effect is shown to differ by {column}. The smallest p is for {pair(tests[0])} (p "
            f"{p_text(tests[0].p_value)}). That does not show that they are alike: such tests miss all but large "
            "differences."
        )
        yield Finding("subgroup.no_interaction_found", "note", (), message)


def of_variations(variations: Variations, base: Sequence[Finding]) -> Iterator[Output]:
    """`base` are the findings of the base case. After its sampling failed there is nothing to compare with."""
    if not (variations and variations.fit.reliable):
        return
    yield from _scenarios(variations)
    for column in variations.fit.model.by:
        yield from _subgroups(variations, column)
    for item in variations:
        yield from _of_its_own(item, base)
        if item.fit:
            yield from _lost_treatments(variations, item)
