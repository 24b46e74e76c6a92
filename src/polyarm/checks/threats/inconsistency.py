"""How inconsistency bears on a claim, whatever the order of the treatments.

A claim holds if it survives freeing any one design-by-treatment term or split. Failing that, it holds if it survives
random terms for all designs and the terms that it needs agree with the rest of the network.
"""

from collections.abc import Iterator

import numpy as np

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.claims import Claim, Judgement, Status, spans
from polyarm.checks.evidence.designs import MOST_TERMS, Designs, Term
from polyarm.checks.evidence.normal import Freed, Intervals
from polyarm.findings import listed

_REACHES = 1e-6  # the least pull of a term on a contrast
_SUSPECT = 1.645  # standard errors of a term, from which a claim may not rest on it
_STANDS_OUT = 2.5  # standard errors of a term, from which a conflict that is shown lies there


def describe_term(term: Term, names: tuple[str, ...]) -> str:
    others = listed([names[t] for t in sorted(term.among - {term.treatment}, key=names.__getitem__)], 4)
    return f"the trials of {names[term.treatment]} against {others}"


def _takes_on_trust(claim: Claim, terms: list[Term], freed: Freed) -> bool:
    """Whether a contrast passes through a design that no loop tests and that does not hold both its treatments."""
    index = claim.fit.network.treatments.index
    for rival, pull in zip(claim.rivals, freed.pull, strict=True):
        pair = {index(claim.treatment), index(rival)}
        untested = np.flatnonzero((np.abs(pull) > _REACHES) & ~freed.testable)
        if any(terms[k].is_design and not pair <= terms[k].among for k in untested):
            return True
    return False


def _judged(
    claim: Claim, designs: Designs, terms: list[Term], freed: Freed, random: Intervals, is_shown: bool
) -> Judgement:
    def judgement(status: Status, evidence: str, shift: float = 0.0) -> Judgement:
        return Judgement(
            claim, "inconsistency", status, evidence, shift >= thresholds.SHIFT_SERIOUS and claim.is_decided
        )

    reaching = np.flatnonzero(freed.testable & (np.abs(freed.pull) > _REACHES).any(axis=0))
    plain = Intervals.of_normals(*designs.solution.estimates(claim.rows))
    each = claim.fitted.moved(plain, designs.solution.with_each(freed, claim.rows))
    slack = claim.slack(each).min(axis=1)[reaching]
    z = np.abs(freed.estimate[reaching]) / np.sqrt(freed.variance[reaching])

    def without(place: int) -> tuple[str, float]:
        k = reaching[place]
        own = Intervals(each.median[k], each.lower[k], each.upper[k])
        return f"setting aside {describe_term(terms[k], claim.fit.network.treatments)} {claim.told(own)}", claim.shift(
            own
        )

    # An undecided claim is no summary of evidence that contradicts itself, however wide its interval.
    moves = (np.abs(each.median - claim.fitted.median) / claim.sd).max(axis=1)[reaching]
    lost = slack < 0 if claim.is_decided else (slack < 0) | (moves > thresholds.SHIFT_CAUTION)
    if is_shown and (guilty := lost & (z > _STANDS_OUT)).any():
        told, shift = without(int(np.where(guilty, moves, -1.0).argmax()))
        return judgement("fails", f"the evidence conflicts, and {told}", shift)
    if _takes_on_trust(claim, terms, freed):
        return judgement("open", "it rests on an indirect comparison that no loop can test")
    if not len(reaching):
        return judgement("holds", "all its evidence is from one design, which compares them directly")
    if (suspect := lost & (z > _SUSPECT)).any():
        return judgement("open", without(int(np.where(suspect, z, 0.0).argmax()))[0])
    if (slack >= 0).all():
        return judgement("holds", f"at worst, {without(int(slack.argmin()))[0]}")
    allowed = claim.fitted.moved(plain, random)
    return judgement(
        "holds" if claim.survives(allowed) else "open", f"allowing designs to disagree {claim.told(allowed)}"
    )


def judge_inconsistency(auditee: Auditee, *, splits_conflict: bool) -> Iterator[Judgement]:
    for outcome, designs in auditee.designs.items():
        claims = auditee.claims_on(outcome)
        if not claims or len(designs.cells) > MOST_TERMS:
            continue
        rows = np.vstack([claim.rows for claim in claims])
        terms, columns = designs.terms()
        freed, random = designs.solution.freed(columns, rows), designs.with_random_terms(rows)
        is_shown = splits_conflict or (designs.test is not None and designs.test.is_shown)
        for claim, own in zip(claims, spans(claims), strict=True):
            yield _judged(claim, designs, terms, freed._replace(pull=freed.pull[own]), random.some(own), is_shown)
