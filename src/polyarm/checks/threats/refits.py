"""The threats that refits allow for: priors, the zero correction, single studies, and heterogeneity."""

from collections.abc import Mapping
from itertools import compress

import numpy as np

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.claims import Claim, Judgement, Status, worst_refit
from polyarm.checks.evidence.normal import Intervals
from polyarm.findings import listed
from polyarm.refits.answers import Answer


def by_variants(claim: Claim, check: str, answers: dict[str, Answer], *, is_complete: bool) -> Judgement:
    """`answers` are choices that another analyst might make, each under a phrase such as "with common effects"."""
    worst = worst_refit(claim, answers)
    if worst and worst[1].slack < 0:
        return Judgement(
            claim, check, "fails", f"{worst[0]} {worst[1].told}", worst[1].is_material and claim.is_decided
        )
    if not (worst and is_complete):
        return Judgement(claim, check, "open", "a refit that would test it could not be made")
    return Judgement(claim, check, "holds", f"at worst, {worst[0]}, {worst[1].told}")


def _sole_studies(claim: Claim, answers: dict[str, Answer], cuts: Mapping[str, tuple[str, ...]]) -> list[str]:
    """Those without which the claim's treatments are not connected, or their contrast is not bounded."""
    named, everything = {claim.treatment, *claim.rivals[:1]}, set(claim.fit.network.treatments)
    if claim.kind == "best":
        named = {claim.treatment, claim.fit.network.reference}
    sole = [study for study, lost in cuts.items() if 0 < len(named & set(lost)) < 2 or set(lost) == everything]
    unbounded = compress(answers, np.isinf(claim.under_each(list(answers.values()))[0]))
    return sole + [study for study in unbounded if study not in sole]


def by_studies(
    claim: Claim, answers: dict[str, Answer], cuts: Mapping[str, tuple[str, ...]], outliers: set[str], failed: list[str]
) -> Judgement:
    """`answers` are without each study. Less evidence always moves an estimate, so only an outlier's is material."""
    sole = _sole_studies(claim, answers, cuts)
    worst = worst_refit(claim, {study: answer for study, answer in answers.items() if study not in sole})
    if worst and worst[1].slack < 0:
        study, without = worst
        is_material = without.is_material and study in outliers and claim.is_decided
        status: Status = "fails" if claim.is_decided or study in outliers else "open"
        return Judgement(claim, "influence", status, f"without {study} {without.told}", is_material, (study,))
    if sole:
        evidence = f"there is no evidence without {'any one of ' if len(sole) > 1 else ''}{listed(sole, 3)}"
        return Judgement(claim, "influence", "open", evidence)
    if failed or worst is None:
        return Judgement(
            claim, "influence", "open", f"it could not be refitted without {listed(failed, 3) or 'a study'}"
        )
    return Judgement(claim, "influence", "holds", f"at worst, without {worst[0]}, {worst[1].told}")


def in_a_new_study(claim: Claim) -> Intervals | None:
    fit, index = claim.fit, claim.fit.network.treatments.index
    if not fit.is_consistent:
        return None
    draws = np.stack([fit.posterior.new_study(index(claim.treatment), index(rival)) for rival in claim.rivals])
    found = Intervals(*np.quantile(draws[..., claim.outcome_index], [0.5, 0.025, 0.975], axis=(1, 2)))
    return found if np.isfinite(found.median).all() else None


def by_heterogeneity(auditee: Auditee, claim: Claim, other: Answer | None, random_gain: float) -> Judgement:
    """`other` has the other kind of effects, common or random. Random ones lower the DIC by `random_gain`."""
    is_random, is_shown = bool(claim.fit.design.problem.taus), random_gain >= thresholds.DIC_CAUTION
    if not auditee.spare_contrasts:
        return Judgement(
            claim, "heterogeneity", "open", "no comparison was repeated, so nothing shows how studies vary"
        )
    if is_random and is_shown and not claim.is_decided:
        return Judgement(claim, "heterogeneity", "holds", "random effects allow for it, and common ones fit badly")
    answers = {f"with {'common' if is_random else 'random'} effects": other} if other else {}
    judged = by_variants(claim, "heterogeneity", answers, is_complete=True)
    if judged.status != "holds" or not (is_random and claim.is_decided):
        return judged
    new = in_a_new_study(claim)
    if new is None:
        return Judgement(claim, "heterogeneity", "open", "this model does not predict it in a new study")
    status: Status = "holds" if claim.survives(new) else "fails" if is_shown else "open"
    return Judgement(claim, "heterogeneity", status, f"in a new study {claim.told(new)}")
