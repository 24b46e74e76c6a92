"""The `ranking` check: how strong the leader's claim is, and whether the order holds from one outcome to another."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Headline, Output, Table, table_view
from polyarm.checks.verdict import first_sentence
from polyarm.findings import Finding, counted, listed
from polyarm.refits.answers import Lead, ranked
from polyarm.rendering.numbers import percent
from polyarm.results.ranking import HOW_TO_RANK
from polyarm.results.wording import frame, on, rows_of


def _table(auditee: Auditee) -> pd.DataFrame:
    """Bounded treatments by P(best), with the probability that the leader is better than each."""
    fit, records = auditee.fit, list[dict[str, Any]]()
    names, among = fit.network.treatments, ranked(fit)
    for k, (outcome, lead) in enumerate(auditee.answer.leads.items()):
        scores = fit.posterior.scores[:, :, :, k] * (1 if fit.design.better == "higher" else -1)
        beaten = (scores[:, :, [names.index(lead.leader)]] > scores).mean(axis=(0, 1))
        own = [(auditee.answer.by_key[outcome, names[t], fit.network.reference], beaten[t]) for t in among]
        held = 0.0
        for row, share in sorted(own, key=lambda item: (item[0].treatment != lead.leader, -item[0].p_best_bounded)):
            numbers = {"p_best": row.p_best_bounded, "sucra": row.sucra_bounded, "p_leader_better": share}
            in_set, held = held < thresholds.CREDIBLE_SET, held + row.p_best_bounded
            records.append({"outcome": outcome, "treatment": row.treatment, **numbers, "in_credible_set": in_set})
    return frame(records)


def _claim(auditee: Auditee, outcome: str | None, lead: Lead, table: pd.DataFrame) -> Finding:
    fit, chosen = auditee.fit, table[table["in_credible_set"]]
    alike = list(table["treatment"][1:][table["p_leader_better"][1:] < thresholds.CLEAR])
    first, second = percent(lead.p_best), percent(lead.runner_up_p_best)
    claim = (
        f"{lead.leader} leads{on(outcome)}: its probability of being best is {first}, against {second} for "
        f"{lead.runner_up}"
    )
    if lead.is_tie:
        claim = (
            f"{lead.leader} and {lead.runner_up} are tied{on(outcome)}, with probabilities of being best of {first} "
            f"and {second}"
        )
    parts = [
        claim + (f", leaving out {listed(fit.unbounded, 4)}, which the data do not bound" if fit.unbounded else "")
    ]
    if lead.leader in fit.made_by_correction:
        parts[0] += ", but only through the zero correction"
    if 1 < len(chosen) < len(table):
        parts.append(
            f"It takes {len(chosen)} treatments to hold {thresholds.CREDIBLE_SET:.0%} of that probability: "
            f"{listed(list(chosen['treatment']))} hold {percent(chosen['p_best'].sum(), 0)}"
        )
    if alike:
        parts.append(f"The 95% interval does not separate {lead.leader} from {listed(alike)}")
        parts.append("Present them as a group, not as a winner and runners-up" if len(chosen) > 1 else "Say so")
    weak = lead.is_tie or lead.p_best < thresholds.WEAK_LEAD or lead.leader in fit.made_by_correction
    subjects = tuple(dict.fromkeys([lead.leader, *[lead.runner_up] * weak, *chosen["treatment"]]))
    return Finding(
        "ranking.weak_lead" if weak else "ranking.lead", "caution" if weak else "note", subjects, ". ".join(parts) + "."
    )


def _between_outcomes(table: pd.DataFrame) -> Iterator[Finding]:
    moves = []
    for _, own in table.groupby("treatment", sort=False):
        ends = rows_of(own.iloc[sorted({int(np.argmin(own["sucra"])), int(np.argmax(own["sucra"]))})])
        if abs(change := ends[-1].sucra - ends[0].sucra) >= thresholds.SUCRA_CHANGE:
            moves.append((abs(change), ends[0], ends[-1]))
    if moves:
        moves.sort(key=lambda move: -move[0])
        told = [
            f"{one.treatment} has a SUCRA of {percent(one.sucra, 0)}{on(one.outcome)} but "
            f"{percent(other.sucra, 0)}{on(other.outcome)}"
            for _, one, other in moves[:4]
        ]
        more = f", and {counted(len(moves) - 4, 'other moves', 'others move')} too" * (len(moves) > 4)
        message = f"The order depends on the outcome: {'; '.join(told)}{more}. Name the outcome with any rank."
        yield Finding("ranking.depends_on_outcome", "caution", tuple(one.treatment for _, one, _ in moves), message)


def _run(auditee: Auditee) -> Iterator[Output]:
    fit, leads = auditee.fit, auditee.answer.leads
    if len(fit.network.treatments) == 2:  # the effect says it all
        return
    if not fit.network.better:
        yield Finding("ranking.no_direction", "note", (), HOW_TO_RANK)
    if not leads:
        return
    table = _table(auditee)
    yield Table("ranking", table)
    size = len(table) // len(leads)
    for k, (outcome, lead) in enumerate(leads.items()):
        claim = _claim(auditee, outcome, lead, table[k * size : (k + 1) * size])
        yield claim
        if k < 2 and not any(own.kind == "best" and own.outcome == outcome for own in auditee.claims):
            yield Headline(first_sentence(claim))
    if len(leads) > 1:
        yield from _between_outcomes(table)


CHECK = Check("ranking", _run, [table_view("ranking")], links={"ranking": ["ranks", "no_ranks"]})
