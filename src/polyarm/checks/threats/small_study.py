"""How publication bias bears on a claim.

A claim must survive the selection model. Where the funnel leans, it must also survive at the size of the largest study.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Method, Output
from polyarm.checks.claims import Claim, Judgement, Status, spans
from polyarm.checks.evidence.normal import Arms, Freed, Intervals
from polyarm.checks.evidence.selection import Asymmetry, under_selection
from polyarm.rendering.numbers import p_text

_SELECTED = f"if significant results were at least {thresholds.SELECTION[0]:g} times likelier to be published"


def _sides(claim: Claim) -> list[int]:
    """The directions in which selection could have made it. Equivalence could hide an effect of either sign."""
    if claim.kind == "equivalent":
        return [1, -1]
    return [claim.sign or (1 if claim.fitted.median[0] > 0 else -1)]


def _selected(claims: list[Claim], arms: Arms, *, is_random: bool) -> dict[Claim, Intervals]:
    """Each claim's estimates under the selection that it comes off worst from."""
    sided = [(claim, side) for claim in claims for side in _sides(claim)]
    plain, selected = under_selection(
        arms, np.vstack([side * claim.rows for claim, side in sided]), is_random=is_random
    )
    found: dict[Claim, list[Intervals]] = {claim: [] for claim in claims}
    for (claim, side), own in zip(sided, spans([claim for claim, _ in sided]), strict=True):
        found[claim].append(claim.fitted.moved(plain.some(own).signed(side), selected.some(own).signed(side)))
    return {claim: min(each, key=lambda other: claim.slack(other).min()) for claim, each in found.items()}


def _in_the_largest(claim: Claim, arms: Arms, test: Asymmetry, tau: float) -> Intervals:
    solution = arms.solve(test.tau)
    pull = solution.whitened(claim.rows) @ solution.crossed(sparse.csr_array(test.excess[:, None]))[0].T
    freed = Freed(np.array([test.slope]), np.array([test.se**2]), np.ones(1, bool), pull)
    adjusted = solution.with_each(freed, claim.rows)
    plain = Intervals.of_normals(*arms.solve(tau).estimates(claim.rows))
    return claim.fitted.moved(plain, Intervals(*(part[0] for part in adjusted)))


def _judged(claim: Claim, selected: Intervals, largest: Intervals | None, p_value: float) -> Judgement:
    if largest is not None:
        leaning = f"small studies report other effects than large ones (p {p_text(p_value)}), and"
        is_against = claim.slack(largest).min() < claim.slack(claim.fitted).min()
        status: Status = "fails" if p_value < thresholds.SHOWN and is_against else "open"
        for other, how in ((largest, "at the size of the largest"), (selected, _SELECTED)):
            if not claim.survives(other):
                is_material = claim.is_decided and claim.shift(other) >= thresholds.SHIFT_SERIOUS
                return Judgement(claim, "small_study", status, f"{leaning} {how} {claim.told(other)}", is_material)
    status = "holds" if claim.survives(selected) else "open"
    return Judgement(claim, "small_study", status, f"{_SELECTED} {claim.told(selected)}")


def _run(auditee: Auditee) -> Iterator[Output]:
    is_random = bool(auditee.fit.design.problem.taus)
    tau = auditee.answer.tau[0] if is_random else 0.0
    for outcome, designs in auditee.designs.items():
        if not (claims := auditee.claims_on(outcome)):
            continue
        test = auditee.asymmetries.get(outcome)
        p_value = test.p_value if test else 1.0
        for claim, selected in _selected(claims, designs.arms, is_random=is_random).items():
            leans = test and p_value < thresholds.SIGNIFICANT
            yield _judged(
                claim, selected, _in_the_largest(claim, designs.arms, test, tau) if test and leans else None, p_value
            )
    yield Method("a selection model for publication bias")


CHECK = Check("small_study", _run, refits=True)
