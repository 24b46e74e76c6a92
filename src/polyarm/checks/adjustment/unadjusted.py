"""The `adjustment` check: how far the adjustment moves each effect, and which claims exist only through it.

An unadjusted effect is a marginal one. Under most links that is nearer to no effect than a conditional one is, with no
bias in either, so the move is measured from marginal to marginal.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Method, Output, Table, table_view
from polyarm.checks.claims import Claim, Judgement
from polyarm.findings import Finding, listed
from polyarm.refits.answers import Answer
from polyarm.refits.jobs import Audited, refit_answer, succeeded
from polyarm.rendering.columns import Estimate, Fixed, labels
from polyarm.rendering.sections import Section
from polyarm.results.fitted import Fitted
from polyarm.results.wording import FEW_ROWS, Row, effect, effect_form, frame, pair, rows_of

_NAME, _WITHOUT = "adjustment", "without the adjustment"
_ENDS = ("median", "lower", "upper")
_COLUMNS = (
    *("treatment", "versus", "outcome"),
    *(f"{part}_{end}" for part in ("unadjusted", "marginal", "conditional") for end in _ENDS),
    "shift",
)


def _unadjusted(auditee: Auditee) -> Answer | None:
    """Of the same patients, so without any incomplete cases."""
    model = replace(auditee.model(), regression=None, prognostic=None, centre=(), at=(), population=None)
    job = partial(refit_answer, auditee.fit.design.network, model, auditee.sampling())
    return succeeded(auditee.run(_NAME, {_WITHOUT: job})).get(_WITHOUT)


def _marginal(fit: Fitted, claims: list[Claim]) -> list[Row]:
    """A population with no baseline takes that of the patient rows. Survival curves have no one marginal effect."""
    adjustment = fit.design.adjustment
    if fit.design.shapes or not fit.is_consistent or adjustment is None:
        return []
    if fit.posterior.population is None:
        fit = fit.reported(
            absolute_studies=tuple(fit.network.study_names(adjustment.is_own & ~fit.network.is_reversed))
        )
    index = fit.network.treatments.index
    first, second = np.array([(index(claim.treatment), index(claim.rivals[0])) for claim in claims]).T
    return rows_of(fit.estimates.marginal_effects(first, second)) if fit.posterior.population else []


def _ends(part: str, row: Row) -> dict[str, float]:
    return {f"{part}_{end}": getattr(row, end) for end in _ENDS} if row.bounded else {}


def _table(auditee: Auditee, claims: list[Claim], unadjusted: Answer) -> pd.DataFrame:
    """Ordered data have a marginal effect for each cut-off."""
    marginal, records = _marginal(auditee.fit, claims), []
    for claim in claims:
        key = claim.outcome, claim.treatment, claim.versus
        plain = unadjusted.claimed[key]
        record: dict[str, Any] = {"treatment": claim.treatment, "versus": claim.versus, "outcome": claim.outcome}
        record |= _ends("unadjusted", plain) | _ends("conditional", auditee.answer.claimed[key])
        own = [row for row in marginal if (row.treatment, row.versus) == key[1:] and row.bounded and plain.bounded]
        for row in own:
            shift = (row.median - plain.median) / row.sd
            records.append(record | _ends("marginal", row) | {"outcome": row.outcome, "shift": shift})
        if not own:
            records.append(record)
    return frame(records, _COLUMNS)


def _judged(claim: Claim, unadjusted: Answer) -> Judgement:
    """An adjustment is meant to change effects, so no claim fails by that alone."""
    own = claim.under(unadjusted)
    if own is None:
        return Judgement(claim, _NAME, "open", f"it cannot be estimated {_WITHOUT}")
    return Judgement(claim, _NAME, "holds" if own.slack >= 0 else "open", f"{_WITHOUT} {own.told}")


def _moves(fit: Fitted, table: pd.DataFrame) -> Iterator[Finding]:
    moved = rows_of(table.dropna(subset="shift").sort_values("shift", key=abs, ascending=False))
    if not moved:
        return
    most, scale = moved[0], fit.design.scale
    message = (
        f"The adjustment moves {pair(most)} most, by {abs(most.shift):.1f} posterior SDs: its {scale.label} is "
        f"{effect(most, scale, 'unadjusted_')} without it, and {effect(most, scale, 'marginal_')} on average over the "
        "population with it."
    )
    names = dict.fromkeys(row.treatment for row in moved if abs(row.shift) >= thresholds.SHIFT_SERIOUS)
    yield Finding("adjustment.moves", "note", tuple(names), message)


def _made(judgements: list[Judgement]) -> Iterator[Finding]:
    if made := [item for item in judgements if item.status == "open" and item.claim.is_decided]:
        told = [
            f"The claim that {item.claim} exists only through the adjustment: {item.evidence}." for item in made[:3]
        ]
        if made[3:]:
            told.append(f"So do claims about {listed(list(dict.fromkeys(item.claim.treatment for item in made[3:])))}.")
        names = dict.fromkeys(item.claim.treatment for item in made)
        message = " ".join([*told, "Say whether the covariates were chosen beforehand, and report both analyses."])
        yield Finding("adjustment.makes_claim", "caution", tuple(names), message)


def _run(auditee: Auditee) -> Iterator[Output]:
    claims = [claim for claim in auditee.claims if claim.is_bounded]
    unadjusted = _unadjusted(auditee) if claims else None
    if unadjusted is None:
        return
    judgements = [_judged(claim, unadjusted) for claim in claims]
    yield from judgements
    yield from _made(judgements)
    if effects := [claim for claim in claims if claim.versus]:
        table = _table(auditee, effects, unadjusted)
        yield from _moves(auditee.fit, table)
        yield Table(_NAME, table)
    yield Method("an unadjusted analysis of the same patients")


def _show(audit: Audited) -> Iterator[Section]:
    table, scale = audit.tables[_NAME], audit.fit.design.scale
    above = (
        f"Each {scale.label} without the covariates, and with them. The conditional one is for a patient with the "
        "population's means, and may be farther from no effect for that reason alone."
    )
    columns = [*labels("treatment", "versus", "outcome"), Estimate("unadjusted_", "unadjusted", effect_form(scale))]
    if table["shift"].notna().any():
        above += " The marginal one is averaged over the population; the shift is from the first to that."
        columns += [Estimate("marginal_", "marginal", effect_form(scale)), Fixed("shift", "shift (SDs)", signed=True)]
    columns.append(Estimate("conditional_", "conditional", effect_form(scale)))
    ordered = table.sort_values("shift", key=abs, ascending=False, kind="stable")
    yield Section("What the adjustment changes", [above], ordered, columns, most=FEW_ROWS)


CHECK: Check[Auditee] = Check(
    _NAME,
    _run,
    [table_view(_NAME, _show, place="main")],
    applies=lambda auditee: auditee.fit.design.adjustment,
    refits=True,
)
