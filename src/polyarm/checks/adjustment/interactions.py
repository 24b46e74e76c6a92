"""The `interactions` check: slopes that differ within and between studies, or that a treatment only borrows."""

from collections.abc import Iterator, Sequence

import numpy as np

from polyarm import thresholds
from polyarm.checks.adjustment.sources import ENDS, Sources, figures
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Method, Output, Table, table_view
from polyarm.checks.claims import Claim, Judgement, modifiers
from polyarm.findings import Finding, Severity, counted, listed
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import Estimate, Label, PValue, labels
from polyarm.rendering.numbers import interval, p_text
from polyarm.rendering.sections import Section
from polyarm.results.wording import FEW_ROWS, Row, effect_form, frame, names_at, rows_of
from polyarm.thresholds import Z_95

_NAME = "interactions"
_WITHIN = "with slopes from within studies alone"


def _told(row: Row, prefix: str = "") -> str:
    return interval(*(getattr(row, prefix + end) for end in ENDS))


def _named(row: Row) -> str:
    return f"{row.covariate} for {row.of}" if row.of else str(row.covariate)


def _own_phrase(names: Sequence[str]) -> str:
    if len(names) == 1:
        return f"if {names[0]} had slopes of its own"
    return "if the treatments without patient rows had slopes of their own"


def _judged(found: Sources, claim: Claim) -> Judgement:
    others = {_WITHIN: found.from_within(claim)}
    for k, row in enumerate(rows_of(found.table)):
        if row.p_adjusted < thresholds.SHOWN:
            conflict = f"the slope on {_named(row)} differs within and between studies, and"
            both = {"that from between them": found.from_between(claim, k), "that from within": others[_WITHIN]}
            for which, other in both.items():
                if not claim.survives(other) and claim.shift(other) >= thresholds.SHIFT_CAUTION:
                    is_material = claim.is_decided and claim.shift(other) >= thresholds.SHIFT_SERIOUS
                    return Judgement(claim, _NAME, "fails", f"{conflict} with {which} {claim.told(other)}", is_material)
        if row.p_adjusted < thresholds.SIGNIFICANT:
            others[f"with the slope on {_named(row)} from between studies"] = found.from_between(claim, k)
    if found.borrowers.any():
        others[_own_phrase(found.borrowing(claim))] = found.with_own_slopes(claim)
    phrase, worst = min(others.items(), key=lambda item: claim.slack(item[1]).min())
    if claim.survives(worst):
        return Judgement(claim, _NAME, "holds", f"at worst, {phrase}, {claim.told(worst)}")
    return Judgement(claim, _NAME, "open", f"{phrase} {claim.told(worst)}")


def _conflicts(found: Sources) -> Iterator[Finding]:
    table = found.table
    places = np.flatnonzero(table["p_adjusted"] < thresholds.SIGNIFICANT)
    rows = rows_of(table.iloc[places].sort_values("p_value"))
    if not rows:
        return
    worst = rows[0]
    pull = abs(worst.median - worst.within_median) * 2 * Z_95 / max(worst.within_upper - worst.within_lower, 1e-300)
    is_shown = worst.p_adjusted < thresholds.SHOWN
    severity: Severity = "serious" if is_shown and pull >= thresholds.SHIFT_SERIOUS else "caution"
    lenders = " of other treatments" if worst.is_borrowed else ""
    tests = counted(int(table["p_value"].count()), "test")
    message = (
        f"The slope on {_named(worst)} {'differs' if is_shown else 'may differ'} within and between studies: it is "
        f"{_told(worst, 'within_')} among the patients{lenders} within them, but {_told(worst, 'between_')} from the "
        f"studies' means (p {p_text(worst.p_adjusted)}, allowing for {tests}). "
        f"The model takes the two as one, and gives {_told(worst)}. "
    )
    if rows[1:]:
        message += f"So may that on {listed(list(map(_named, rows[1:])), 4)}. "
    message += "The studies may differ in something else that modifies the effect. For a patient, trust the first."
    if not found.fit.design.problem.taus:
        message += " With --effects random the studies' means count for less."
    yield Finding("interactions.conflict", severity, found.treatments_of(places), message)


def _only_between(found: Sources) -> Iterator[Finding]:
    table = found.table
    places = np.flatnonzero(table["within_median"].isna() & ~table["is_borrowed"])
    if len(places):
        slopes = listed(list(map(_named, rows_of(table.iloc[places]))), 4)
        message = (
            f"No patient rows give the slope on {slopes}. It rests on differences between the studies' means, which "
            "anything else that differs between studies can bias."
        )
        yield Finding("interactions.only_between", "caution", found.treatments_of(places), message)


def _borrowed(found: Sources, claims: Sequence[Claim]) -> Iterator[Output]:
    if not found.borrowers.any():
        return
    treatments = found.fit.network.treatments
    names = names_at(treatments, np.flatnonzero(found.borrowers))
    lenders = names_at(treatments, np.flatnonzero(found.has_patients & found.sharing[found.borrowers].any(axis=0)))
    own = {claim: found.with_own_slopes(claim) for claim in claims if claim.versus and found.borrowing(claim)}
    lost = [claim for claim, other in own.items() if claim.is_decided and not claim.survives(other)]
    message = (
        f"There are no patient rows on {listed(names)}, so the way that covariates modify the effect "
        f"is borrowed from {listed(lenders)}."
    )
    for claim in lost[:2]:
        message += (
            f" The claim that {claim} needs that: {_own_phrase(found.borrowing(claim))} {claim.told(own[claim])}."
        )
    message += " Justify it from how the treatments act."
    yield Finding("interactions.borrowed", "caution" if lost else "note", names, message)
    records = [
        {"treatment": claim.treatment, "versus": claim.versus} | figures("", claim.fitted) | figures("own_", other)
        for claim, other in own.items()
    ]
    if records:
        yield Table("borrowed_interactions", frame(records))


def _sources(auditee: Auditee) -> Sources:
    assert auditee.fit.design.adjustment is not None
    return Sources(auditee.fit, auditee.fit.design.adjustment)


def _applies(auditee: Auditee) -> bool:
    return bool(len(modifiers(auditee.fit)) and _sources(auditee).listed)


def _run(auditee: Auditee) -> Iterator[Output]:
    found, claims = _sources(auditee), [claim for claim in auditee.claims if claim.is_bounded]
    yield from (*_conflicts(found), *_only_between(found), *_borrowed(found, claims))
    yield Table(_NAME, found.table)
    yield Method("separating the interactions within studies from those between them")
    if found.borrowers.any():
        yield Method("allowing treatments without patient rows interactions of their own")


def _judge(auditee: Auditee) -> Iterator[Judgement]:
    found = _sources(auditee)
    return (_judged(found, claim) for claim in auditee.claims if claim.is_bounded)


def _show(audit: Audited) -> Iterator[Section]:
    table = audit.tables[_NAME]
    table = table[~table["is_borrowed"] | table["p_value"].notna()].sort_values("p_value", kind="stable")
    above = (
        f"Each slope is the change in the {audit.fit.design.scale.link_label} for one unit of its covariate. The "
        "model takes that among a study's patients and that between the studies' means as one; a small p says that "
        "they differ. A blank is one that the data do not give."
    )
    columns = [
        *labels("covariate"),
        Label("of", "for"),
        Estimate(header="as fitted"),
        Estimate("within_", "within studies"),
        Estimate("between_", "between studies"),
        PValue("p_value", "p"),
    ]
    yield Section("Interactions within and between studies", [above], table, columns, most=FEW_ROWS)


def _show_borrowed(audit: Audited) -> Iterator[Section]:
    scale = audit.fit.design.scale
    above = (
        f"The {scale.label} in the population, if each treatment without patient rows could differ from the slopes "
        "that it borrows by about their own size and that of a strong interaction."
    )
    columns = [*labels("treatment", "versus"), Estimate("", "as fitted", effect_form(scale))]
    columns.append(Estimate("own_", "with its own slopes", effect_form(scale)))
    yield Section("Borrowed interactions", [above], audit.tables["borrowed_interactions"], columns, most=FEW_ROWS)


CHECK: Check[Auditee] = Check(
    _NAME,
    _run,
    [table_view(_NAME, _show), table_view("borrowed_interactions", _show_borrowed)],
    applies=_applies,
    can_be_serious=True,
    links={
        _NAME: [_NAME, "borrowed_interactions", "coefficients"],
        "interactions.borrowed": ["borrowed_interactions", "coefficients"],
    },
)
THREAT: Check[Auditee] = Check(_NAME, _judge, applies=_applies, refits=True)
