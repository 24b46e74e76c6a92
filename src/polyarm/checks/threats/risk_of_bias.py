"""How the studies' risk of bias bears on a claim: it is refitted without those at high risk.

A study with no rating may be at high risk too, so a claim holds only if it survives without those as well.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from polyarm import thresholds
from polyarm.arrays import Bools, Ints
from polyarm.checks.auditee import Auditee
from polyarm.checks.claims import Claim, Judgement, Status
from polyarm.checks.evidence.normal import NEGLIGIBLE
from polyarm.data.geometry import connected_parts
from polyarm.data.network import Network
from polyarm.data.ratings import HIGH, UNKNOWN
from polyarm.findings import counted, listed
from polyarm.jobs.parallel import Failure
from polyarm.model.effects.components import is_additive
from polyarm.refits.answers import Answer
from polyarm.refits.jobs import refit_answer
from polyarm.refits.populations import loses_patients

CHECK_NAME = "risk_of_bias"
_NEGLIGIBLE_SHARE = 1e3 * NEGLIGIBLE


@dataclass(frozen=True, eq=False)
class _Without:
    """The refits without the studies `left_out`, one for each part of the network that holds a claim."""

    left_out: Bools
    phrase: str
    parts: dict[frozenset[str], Answer | Failure]

    def answer(self, claim: Claim) -> Answer | Failure | None:
        """None if no study links its treatment to a rival."""
        return next((own for part, own in self.parts.items() if _lies_in(claim, part)), None)


def _lies_in(claim: Claim, part: frozenset[str]) -> bool:
    return claim.treatment in part and not part.isdisjoint(claim.rivals)


def _parts(auditee: Auditee, left_out: Bools) -> list[Network]:
    """Components may join what no study does, so under them the rest stays whole."""
    network = auditee.fit.network
    if left_out.all():
        return []
    rest = network.select(~left_out[network.study])
    if is_additive(network, auditee.fit.model):
        return [rest]
    return [rest.select(np.isin(rest.treatments, part)[rest.treatment]) for part in connected_parts(rest)]


def _refitted(auditee: Auditee, left_out: Bools, risk: str, claims: Sequence[Claim]) -> _Without:
    phrase = f"without the {counted(int(left_out.sum()), 'study', 'studies')} at {risk} risk of bias"
    fit, sampling = auditee.fit, auditee.sampling(thresholds.CAREFUL_DRAWS)
    parts: dict[frozenset[str], Answer | Failure] = {}
    for part in _parts(auditee, left_out):
        names = frozenset(part.treatments)
        has_slopes_anchor = fit.design.regression is None or fit.network.reference in names
        has_slopes = has_slopes_anchor and not loses_patients(fit.network, part, fit.model)
        if has_slopes and any(_lies_in(claim, names) for claim in claims):
            job = partial(refit_answer, part, auditee.model_for(part), sampling)
            parts[names] = auditee.run(CHECK_NAME, {phrase: job})[phrase]
    return _Without(left_out, phrase, parts)


def _can_reach(auditee: Auditee, claim: Claim, studies: Bools) -> bool:
    """Contributions do not count what exchangeable terms, patients' slopes or one on baseline risk borrow."""
    if not studies.any():
        return False
    design, shares = auditee.fit.design, auditee.study_contributions(claim)
    if shares is None or design.terms.sds or design.rows or (design.regression and design.regression.on_baseline_risk):
        return True
    return bool(shares[:, studies].max() > _NEGLIGIBLE_SHARE)


def _rivals_in(claim: Claim, answer: Answer) -> Bools:
    """Those that a refit which says something of the claim still compares its treatment with."""
    if claim.kind != "best":
        return np.ones(1, bool)
    return np.isfinite([answer.p_best(rival, claim.outcome) for rival in claim.rivals])


def _moved_beyond_chance(auditee: Auditee, claim: Claim, left_out: Bools, answer: Answer) -> bool:
    """Less evidence always moves an estimate: by chance, with the variance that it gains (Hausman's test).

    Bias looks like heterogeneity, so the test takes tau from the refit if that is the smaller.
    """
    if claim.outcome not in auditee.designs:
        return False
    arms = auditee.designs[claim.outcome].arms
    kept = ~left_out[auditee.fit.network.study[arms.rows]]
    if not kept.any():
        return False
    tau = float(np.nan_to_num(np.fmin(auditee.answer.tau[0], answer.tau[0])))
    rows = claim.rows[_rivals_in(claim, answer)]
    mean, variance = arms.solve(tau).estimates(rows)
    other_mean, other_variance = arms.select(kept).solve(tau).estimates(rows)
    gained = np.maximum(other_variance - variance, NEGLIGIBLE * variance)
    z = np.abs(other_mean - mean) / np.sqrt(gained)
    return bool(2 * ndtr(-z.max()) * len(rows) < thresholds.SHOWN)


def _judged(auditee: Auditee, claim: Claim, without: _Without) -> Judgement:
    answer = without.answer(claim)
    if isinstance(answer, Failure):
        return Judgement(claim, CHECK_NAME, "open", f"it could not be refitted {without.phrase}")
    own = None if answer is None else claim.under(answer)
    if answer is None or own is None:
        return Judgement(claim, CHECK_NAME, "open", f"it cannot be estimated {without.phrase}")
    if np.isinf(own.slack):
        return Judgement(claim, CHECK_NAME, "open", f"{without.phrase} {own.told}")
    evidence = f"{without.phrase} {own.told}"
    is_moved = own.is_material and _moved_beyond_chance(auditee, claim, without.left_out, answer)
    if own.slack < 0:  # a claim of no decision does not fail by a move that chance explains
        status: Status = "fails" if claim.is_decided or is_moved else "open"
        return Judgement(claim, CHECK_NAME, status, evidence, is_moved and claim.is_decided)
    if gone := [rival for rival, is_in in zip(claim.rivals, _rivals_in(claim, answer), strict=True) if not is_in]:
        evidence = f"{without.phrase} it cannot be compared with {listed(gone, 3)}"
        return Judgement(claim, CHECK_NAME, "open", evidence)
    return Judgement(claim, CHECK_NAME, "holds", evidence, is_moved)


def _without_each(auditee: Auditee, claims: Sequence[Claim], left_out: Bools, risk: str) -> list[Judgement]:
    if not claims:
        return []
    without = _refitted(auditee, left_out, risk, claims)
    return [_judged(auditee, claim, without) for claim in claims]


def by_ratings(auditee: Auditee, ratings: Ints) -> Iterator[Judgement]:
    """One for each claim that the data bound. One that holds `is_material` if its estimate moves all the same."""
    high, unknown = ratings == HIGH, ratings == UNKNOWN
    claims = [claim for claim in auditee.claims if claim.is_bounded]
    unreached = "none of its evidence is from a study at high or unknown risk of bias"
    judged = {claim: Judgement(claim, CHECK_NAME, "holds", unreached) for claim in claims}

    reached = [claim for claim in claims if _can_reach(auditee, claim, high)]
    judged |= {item.claim: item for item in _without_each(auditee, reached, high, "high")}

    # Without the studies at high risk, an estimate may come to rest on unrated ones that did not feed it before.
    held = [claim for claim in claims if judged[claim].status == "holds"]
    doubted = [claim for claim in held if unknown.any() and _can_reach(auditee, claim, high | unknown)]
    risk = "high or unknown" if high.any() else "unknown"
    for item in _without_each(auditee, doubted, high | unknown, risk):
        earlier = judged[item.claim]
        if item.status != "holds":  # a missing rating does not show that the threat is real
            judged[item.claim] = Judgement(item.claim, CHECK_NAME, "open", item.evidence)
        elif item.claim in reached:
            judged[item.claim] = replace(earlier, evidence=f"{earlier.evidence}, and {item.evidence}")
        else:
            judged[item.claim] = replace(earlier, evidence=item.evidence)
    yield from judged.values()
