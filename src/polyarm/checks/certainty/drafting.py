"""A draft of the certainty of each claim's estimate, and of the summary of findings. It follows the other checks."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import pandas as pd

from polyarm.checks.auditee import Auditee
from polyarm.checks.certainty import domains
from polyarm.checks.certainty.domains import RULES, Judged
from polyarm.checks.certainty.summary import (
    ABSOLUTE_COLUMNS,
    DRAFT,
    NOT_JUDGED,
    absolute_figures,
    show_certainty,
    show_summary,
)
from polyarm.checks.check import Check, Output, Table, table_view
from polyarm.checks.claims import THREATS, Claim
from polyarm.checks.grid import Grid
from polyarm.checks.threats.refits import in_a_new_study
from polyarm.data.geometry import Comparison, comparisons
from polyarm.data.overrides import CERTAINTIES, CONCERNS, DOMAINS, OVERALL, Override
from polyarm.errors import InputError
from polyarm.findings import listed
from polyarm.refits.jobs import refit, succeeded
from polyarm.results.fitted import Fitted, indirectness, risk_of_bias
from polyarm.results.wording import frame, rows_of

_PAIR = ("treatment", "versus", "outcome")
_CERTAINTY = (*_PAIR, "domain", "judgement", "reason", "by", "drafted", "rule", "status")
_SUMMARY = (
    *(*_PAIR, "studies", "patients", "measure", "median", "lower", "upper", "bounded", "corrected"),
    *(*ABSOLUTE_COLUMNS, "certainty", "reason", "by", "drafted", "status"),
)


def _pair(item: Any) -> frozenset[str]:
    return frozenset((item.treatment, item.versus))


def _is_for(override: Override, claim: Claim) -> bool:
    """A comparison's certainty is the same whichever way round it is named."""
    return _pair(override) == _pair(claim) and override.outcome in (None, claim.outcome, claim.fit.model.outcome_name)


def check_overrides(auditee: Auditee) -> None:
    """Refuse a judgement that matches nothing. One for another named outcome of a review is passed over."""
    model, claims = auditee.fit.model, [claim for claim in auditee.claims if claim.versus]
    outcomes = [name for name in (*auditee.fit.posterior.effect_outcomes, model.outcome_name) if name]
    for override in model.judgement if claims else ():
        if override.outcome and override.outcome not in outcomes:
            if model.outcome_name:
                continue
            known = f"They are {listed(outcomes)}." if outcomes else "Leave it out, or name it with --outcome-name."
            raise InputError(f"--judgement: {override} is for {override.outcome!r}, which is no outcome. {known}")
        if model.important is None:
            raise InputError(f"--judgement: {override} overrides nothing, since only --important drafts the certainty.")
        if not any(_is_for(override, claim) for claim in claims):
            pairs = list(dict.fromkeys(f"{claim.treatment} against {claim.versus}" for claim in claims))
            raise InputError(
                f"--judgement: {override} matches no comparison. They are {listed(pairs, 20)}; --focus chooses others."
            )


@dataclass(frozen=True, eq=False)
class Examined:
    """A fit after its checks: how each claim met each threat, and the tables."""

    auditee: Auditee
    grid: Grid
    tables: Mapping[str, pd.DataFrame]

    def home(self, claim: Claim) -> tuple[Auditee, Claim]:
        """The fit that a claim comes from, and the claim as that fit has it."""
        if claim.is_alone and claim.outcome:
            return self.auditee.alone[claim.outcome], replace(claim, outcome=None)
        return self.auditee, claim

    @cached_property
    def direct(self) -> dict[frozenset[str], Comparison]:
        return {_pair(item): item for item in comparisons(self.auditee.fit.network)}

    @cached_property
    def _with_random_effects(self) -> Fitted | None:
        auditee = self.auditee
        job = partial(refit, auditee.fit.network, auditee.model(effects="random"), auditee.sampling())
        return succeeded(auditee.run("certainty", {"random effects": job})).get("random effects")

    def _heterogeneity(self, auditee: Auditee, claim: Claim) -> Judged:
        random: Fitted | None = auditee.fit
        if auditee.spare_contrasts and not auditee.fit.design.problem.taus:
            random = self._with_random_effects if auditee is self.auditee else None
        new_study = in_a_new_study(replace(claim, fit=random)) if random and auditee.spare_contrasts else None
        return domains.heterogeneity(claim, new_study, auditee.spare_contrasts)

    @cached_property
    def _splits(self) -> dict[tuple[frozenset[str], str | None], Any]:
        """Those of categories are of no cumulative outcome, so that no claim finds one."""
        return {(_pair(row), row.outcome): row for row in rows_of(self.tables.get("node_splits", pd.DataFrame()))}

    def judged(self, claim: Claim) -> dict[str, Judged]:
        auditee, own = self.home(claim)
        network, model, pair = auditee.fit.network, auditee.fit.model, _pair(claim)
        contributions = auditee.study_contributions(own)
        shares = None if contributions is None else contributions[0]
        threats = {item.check: item for item in self.grid[claim]}
        asymmetry = auditee.asymmetries.get(own.outcome)
        if pair in map(frozenset, auditee.splits):
            incoherence = domains.by_split(claim, self._splits.get((pair, claim.outcome)))
        else:
            incoherence = domains.by_designs(auditee.designs.get(own.outcome), is_direct=pair in self.direct)
        if incoherence.level == 0 and threats["inconsistency"].status != "holds":
            incoherence = Judged(0, f"{incoherence.reason} However, {threats['inconsistency'].evidence}.")
        return {
            "within_study_bias": domains.by_contributions(shares, risk_of_bias(network, model), "risk of bias"),
            "reporting_bias": domains.reporting_bias(threats["small_study"], asymmetry.p_value if asymmetry else None),
            "indirectness": domains.by_contributions(shares, indirectness(network, model), "indirectness"),
            "imprecision": domains.imprecision(claim),
            "heterogeneity": self._heterogeneity(auditee, own),
            "incoherence": incoherence,
        }


def _decided(claim: Claim, domain: str, drafted: str, reason: str) -> dict[str, Any]:
    """The draft, or in its place the author's judgement: that for this outcome before that for all."""
    own = [item for item in claim.fit.model.judgement if item.domain == domain and _is_for(item, claim)]
    if own:
        chosen = max(own, key=lambda item: (item.outcome is not None, item.outcome == claim.outcome))
        return {"judgement": chosen.judgement, "reason": chosen.reason, "by": "author", "drafted": drafted}
    return {"judgement": drafted, "reason": reason, "by": None if drafted == NOT_JUDGED else "rule", "drafted": drafted}


def overall(judgements: Mapping[str, str], by_author: Collection[str] = ()) -> tuple[str, str]:
    """The certainty that follows from each domain's judgement, and its reason."""
    levels = sum(CONCERNS.index(item) for item in judgements.values() if item != NOT_JUDGED)
    certainty = CERTAINTIES[min(levels, len(CERTAINTIES) - 1)]
    words = {
        domain: f"{name} (the author's judgement)" if domain in by_author else name for domain, name in DOMAINS.items()
    }
    sentences = []
    for judgement, lead in (
        (CONCERNS[2], "Major concerns"),
        (CONCERNS[1], "Some concerns"),
        (NOT_JUDGED, "Still to be judged"),
    ):
        if names := [words[domain] for domain, item in judgements.items() if item == judgement]:
            sentences.append(f"{lead}: {listed(names)}.")
    if cleared := [words[domain] for domain in by_author if judgements[domain] == CONCERNS[0]]:
        sentences.append(f"No concerns: {listed(cleared)}.")
    bound = "at most " if NOT_JUDGED in judgements.values() else ""
    return bound + certainty, " ".join(sentences) or "No domain gives concern."


def _is_corrected(claim: Claim) -> bool:
    return not _pair(claim).isdisjoint(claim.fit.made_by_correction)


def _relative(examined: Examined, claim: Claim) -> dict[str, Any]:
    direct = examined.direct.get(_pair(claim))
    ends = {end: float(values[0]) if claim.is_bounded else math.nan for end, values in claim.fitted._asdict().items()}
    return {
        "studies": len(direct.studies) if direct else 0,
        "patients": direct.patients if direct else 0.0,
        "measure": claim.fit.design.scale.link_label,
        **ends,
        "bounded": claim.is_bounded,
        "corrected": _is_corrected(claim),
    }


def _run(examined: Examined) -> Iterator[Output]:
    claims = [claim for claim in examined.grid if claim.versus]
    absolute: dict[Claim, dict[str | None, dict[str, Any]]] = {}
    for fit in dict.fromkeys(claim.fit for claim in claims):
        absolute |= absolute_figures(fit, [claim for claim in claims if claim.fit is fit])
    by_domain, summary = [], []
    for claim in claims:
        labels = {"treatment": claim.treatment, "versus": claim.versus, "outcome": claim.outcome, "status": DRAFT}
        rating: dict[str, Any] = dict.fromkeys(("judgement", "by", "drafted"))
        rating["reason"] = "The data do not bound the effect, so there is no estimate to rate."
        if claim.is_bounded and not _is_corrected(claim):
            rows = {
                domain: _decided(claim, domain, NOT_JUDGED if level is None else CONCERNS[level], reason)
                for domain, (level, reason) in examined.judged(claim).items()
            }
            by_domain += [labels | {"domain": domain, "rule": RULES[domain]} | row for domain, row in rows.items()]
            judgements = {domain: row["judgement"] for domain, row in rows.items()}
            by_author = [domain for domain, row in rows.items() if row["by"] == "author"]
            certainty, reason = overall(judgements, by_author)
            if failed := [THREATS[item.check] for item in examined.grid[claim] if item.status == "fails"]:
                reason += f" The audit also finds that the conclusion depends on {listed(failed)}."
            rating = _decided(claim, OVERALL, certainty, reason)
        row = labels | _relative(examined, claim) | rating | {"certainty": rating["judgement"]}
        for outcome, figures in absolute.get(claim, {claim.outcome: {"baseline": None}}).items():
            summary.append(row | {"outcome": outcome} | figures)
    yield Table("summary_of_findings", frame(summary, _SUMMARY))
    if by_domain:
        yield Table("certainty", frame(by_domain, _CERTAINTY))


CHECK: Check[Examined] = Check(
    "certainty",
    _run,
    [
        table_view("summary_of_findings", show_summary, place="main"),
        table_view("certainty", show_certainty, place="appendix"),
    ],
    applies=lambda examined: examined.auditee.fit.model.important is not None and examined.grid,
    refits=True,
)
