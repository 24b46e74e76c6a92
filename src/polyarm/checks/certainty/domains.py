"""CINeMA's six domains, each judged by its rule (Nikolakopoulou et al. 2020, PLoS Med 17:e1003082).

The decision tables are those of the CINeMA program, version 2.0 (Papakonstantinou et al. 2020, Campbell Syst Rev
16:e1080). A level counts the concerns: 0 for none, 1 for some and 2 for major.
"""

import math
from typing import NamedTuple

import numpy as np

from polyarm import thresholds
from polyarm.arrays import Floats, Ints
from polyarm.checks.claims import Claim, Judgement
from polyarm.checks.evidence.designs import MOST_TERMS, Designs
from polyarm.checks.evidence.normal import Intervals
from polyarm.data.ratings import HIGH, LEVELS, LOW, UNKNOWN
from polyarm.findings import counted, listed
from polyarm.rendering.numbers import interval, p_text, percent
from polyarm.results.wording import Row, capitalised, effect, effect_form, point

_AVERAGE = "The studies' ratings, scored 1, 2 and 3, are averaged by their contributions and rounded."
RULES = {
    "within_study_bias": _AVERAGE,
    "reporting_bias": "CINeMA asks whether it is suspected. Here it is, with some concerns, if small studies report "
    "other effects than large ones. There are no concerns only if a conclusion survives a model of selective "
    "publication.",
    "indirectness": _AVERAGE,
    "imprecision": "No concerns if the interval lies on one side of the null value, or within the unimportant range. "
    "Some if it includes the null value, and major if it reaches an important effect in the opposite direction.",
    "heterogeneity": "The prediction interval is graded as for imprecision. No concerns if its grade is that of the "
    "interval, some if it is one worse, and major if it is two.",
    "incoherence": "With direct and indirect evidence: no concerns if their difference has p over 0.10; otherwise some "
    "if their intervals differ on one of three ranges (important benefit, unimportant, important harm) and major if on "
    "more. With one kind of evidence the test of the whole network decides: no concerns for p over 0.10, some over "
    "0.05, and major below that or if there is no test.",
}


class Judged(NamedTuple):
    """`level` is None where it is left to the author."""

    level: int | None
    reason: str


def by_contributions(shares: Floats | None, ratings: Ints | None, subject: str) -> Judged:
    """For the studies' risk of bias or indirectness. Unrated studies are allowed if no rating of them could matter."""
    if ratings is None:
        return Judged(None, f"The data do not rate the studies' {subject}.")
    if shares is None:
        return Judged(None, "The studies' contributions to this estimate are not known.")
    at_level = np.bincount(ratings, shares, len(LEVELS))
    parts = [f"{percent(share, 0)} {level}" for level, share in zip(LEVELS, at_level, strict=True) if share > 1e-6]
    reason = f"Of the evidence, by its {subject}: {listed(parts)}."
    least, most = (
        math.floor(shares @ np.where(ratings == UNKNOWN, assumed, ratings) + 0.5 + 1e-9) for assumed in (LOW, HIGH)
    )
    return Judged(least, reason) if least == most else Judged(None, f"{reason} It depends on the unrated studies.")


def reporting_bias(threat: Judgement, asymmetry_p: float | None) -> Judged:
    """From the claim's threat of publication bias, and the test of the funnel if there were enough studies for one."""
    told = f"{capitalised(threat.evidence)}."
    if threat.status == "fails":
        return Judged(1, f"Suspected. {told}")
    if asymmetry_p is not None and asymmetry_p < thresholds.SIGNIFICANT:
        return Judged(1, f"Suspected: small studies report other effects than large ones (p {p_text(asymmetry_p)}).")
    if threat.status == "holds" and threat.claim.is_decided:
        return Judged(0, f"{told} The conclusion would stand.")
    return Judged(None, f"{told} The numbers neither show it nor rule it out; judge it from the search and registries.")


def crossings(estimate: Intervals, centre: float, margin: float) -> int:
    """How many of the null value, and the important effect on the other side from `centre`, the interval passes."""
    lower, upper = float(estimate.lower[0]), float(estimate.upper[0])
    if -margin < lower and upper < margin:
        return 0
    nearest = lower if centre > 0 else -upper
    return int(nearest <= 0) + int(nearest <= -margin)


def _reach(claim: Claim, estimate: Intervals) -> tuple[int, str]:
    """Its crossings, and a clause for them."""
    scale, margin, centre = claim.fit.design.scale, claim.margin, float(claim.fitted.median[0])
    count = crossings(estimate, centre, margin)
    opposite = f"an important effect the other way ({point(-math.copysign(margin, centre), scale)})"
    null = 1 if scale.is_ratio else 0
    if count == 2:
        return count, f"reaches {opposite}"
    if count == 1:
        return count, f"includes {null} but not {opposite}"
    if estimate.lower[0] <= 0 <= estimate.upper[0]:
        return count, f"lies within the unimportant range, {point(-margin, scale)} to {point(margin, scale)}"
    return count, f"lies wholly {'above' if estimate.lower[0] > 0 else 'below'} {null}"


def imprecision(claim: Claim) -> Judged:
    count, clause = _reach(claim, claim.fitted)
    return Judged(count, f"The {claim.fit.design.scale.label} is {claim.shown}, which {clause}.")


def heterogeneity(claim: Claim, new_study: Intervals | None, spare_contrasts: int) -> Judged:
    if not spare_contrasts:
        return Judged(None, "No comparison was repeated, so nothing shows how studies vary.")
    if new_study is None:
        return Judged(None, "This model does not predict the effect in a new study.")
    count, clause = _reach(claim, new_study)
    level = max(count - _reach(claim, claim.fitted)[0], 0)
    shown = interval(new_study.median[0], new_study.lower[0], new_study.upper[0], effect_form(claim.fit.design.scale))
    model = "" if claim.fit.design.problem.taus else "with random effects "
    reason = f"In a new study {model}it is {shown}, which {clause}."
    if not level and count:
        reason += " So does the estimate itself, which counts under imprecision."
    if spare_contrasts <= thresholds.FEW_CONTRASTS:
        reason += f" That rests on {counted(spare_contrasts, 'repeated comparison')}, and so largely on the prior."
    return Judged(level, reason)


def _ranges(lower: float, upper: float, margin: float) -> tuple[bool, bool, bool]:
    """Whether an interval reaches below, into and above the range of unimportant effects."""
    return lower < -margin, lower < margin and upper > -margin, upper > margin


def by_split(claim: Claim, split: Row | None) -> Judged:
    """Incoherence, for a comparison with direct and indirect evidence. `split` is its row of the node splits."""
    if split is None or math.isnan(split.p_value):
        return Judged(None, "It has direct and indirect evidence, but no test sets them against each other here.")
    scale = claim.fit.design.scale
    reason = (
        f"{split.treatment} against {split.versus} is {effect(split, scale, 'direct_')} directly and "
        f"{effect(split, scale, 'indirect_')} indirectly (p {p_text(split.p_value, 0.001)})."
    )
    if split.p_value > thresholds.COHERENT:
        return Judged(0, reason)
    direct = _ranges(split.direct_lower, split.direct_upper, claim.margin)
    indirect = _ranges(split.indirect_lower, split.indirect_upper, claim.margin)
    differing = sum(one != other for one, other in zip(direct, indirect, strict=True))
    return Judged(min(differing, 2), f"{reason} They differ on {differing or 'none'} of the three ranges of effect.")


def by_designs(designs: Designs | None, *, is_direct: bool) -> Judged:
    """Incoherence, for a comparison with only direct or only indirect evidence."""
    if designs is None or len(designs.cells) > MOST_TERMS:
        return Judged(None, "The test of the whole network was not made.")
    if not designs.can_disagree:
        return Judged(0, "Every study compares the same treatments, so there is no indirect evidence to conflict.")
    kind = "It has no independent indirect evidence" if is_direct else "Its evidence is all indirect"
    if designs.test is None:
        return Judged(2, f"{kind}, and no loop in the network can test coherence.")
    p_value = designs.test.p_value
    level = int(p_value <= thresholds.COHERENT) + int(p_value <= thresholds.SIGNIFICANT)
    return Judged(level, f"{kind}, and the test of the whole network has p {p_text(p_value)}.")
