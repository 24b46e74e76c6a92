"""With few studies the prior on tau can set the intervals. Three short refits, made with any such fit, say if so."""

from collections.abc import Iterator
from dataclasses import dataclass

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check
from polyarm.checks.claims import Claim, Judgement
from polyarm.findings import Finding, counted, listed
from polyarm.model.priors.empirical import Lilienthal
from polyarm.model.scale import unit_is_from_estimates
from polyarm.refits.answers import Answer
from polyarm.refits.jobs import succeeded
from polyarm.rendering.numbers import figure
from polyarm.results.fitted import Fitted
from polyarm.results.pairwise import cochran_q, withholds_i_squared
from polyarm.results.wording import effect, pair


@dataclass(frozen=True)
class _Refits:
    halved: Answer
    doubled: Answer
    common: Answer

    def widening(self, claim: Claim) -> float:
        """Of the claim's interval, from the halved prior to the doubled one."""
        key = (claim.outcome, claim.treatment, claim.versus)
        narrow, wide = self.halved.claimed.get(key), self.doubled.claimed.get(key)
        return (
            (wide.upper - wide.lower) / (narrow.upper - narrow.lower) if narrow and wide and claim.is_bounded else 1.0
        )


def has_few_studies(auditee: Auditee) -> bool:
    return bool(auditee.fit.design.problem.taus) and auditee.spare_contrasts <= thresholds.FEW_CONTRASTS


def _refits(auditee: Auditee) -> _Refits | None:
    if not (has_few_studies(auditee) and auditee.claims):
        return None
    prior = next(use.prior for use in auditee.fit.design.priors if use.name == "tau")
    models = {
        "halved": auditee.model(prior_tau=prior.widened(1 / thresholds.WIDER_SPREAD)),
        "doubled": auditee.model(prior_tau=prior.widened(thresholds.WIDER_SPREAD)),
    }
    results = auditee.under_priors(models) | auditee.answers("prior", {"common": auditee.model(effects="common")})
    answers = succeeded(results)
    return _Refits(**answers) if len(answers) == len(results) else None


def is_scaled_from_estimates(fit: Fitted) -> bool:
    uses_default = any(use.default and use.name in ("effects", "tau") for use in fit.design.priors)
    return uses_default and fit.design.scale.in_outcome_units and unit_is_from_estimates(fit.network)


def advice(fit: Fitted) -> str:
    """It names only a prior that these data would accept."""
    step = "that prior from outside the data, and report common effects too."
    if fit.design.scale.measure in Lilienthal.scales and fit.model.priors.tau is None:
        return f"Choose {step} Use --prior-tau lilienthal, and --effects common."
    return f"Justify {step} Use --prior-tau, and --effects common."


def by_tau_prior(auditee: Auditee, claim: Claim) -> Judgement | None:
    """What few studies take from a claim that other priors leave standing. Common effects are the narrowest prior."""
    refits = _refits(auditee)
    if refits and not claim.is_decided and refits.widening(claim) >= thresholds.PRIOR_SETS_WIDTH:
        common = claim.under(refits.common)
        if common and common.slack < 0:
            evidence = f"the prior on tau sets the interval, and with common effects {common.told}"
            return Judgement(claim, "prior", "fails", evidence, is_material=not auditee.spare_contrasts)
    if has_few_studies(auditee) and is_scaled_from_estimates(auditee.fit):
        return Judgement(claim, "prior", "open", "the prior on tau was scaled from these few estimates themselves")
    return None


def _intervals(auditee: Auditee, refits: _Refits) -> Iterator[Finding]:
    scale = auditee.fit.design.scale
    set_by_it = [claim for claim in auditee.claims if refits.widening(claim) >= thresholds.PRIOR_SETS_WIDTH]
    if not set_by_it and auditee.spare_contrasts:
        return
    lost = [claim for claim in set_by_it if (under := claim.under(refits.common)) and under.slack < 0]
    keys = [(claim.outcome, claim.treatment, claim.versus) for claim in dict.fromkeys([*lost, *set_by_it])]
    if auditee.spare_contrasts:
        message = "With so few studies, the prior on tau sets the width of the intervals."
    else:
        message = "The data say nothing of tau, as no comparison is made twice, so its prior sets every interval."
    for key in keys[:1]:
        own, halved, doubled = (item.claimed[key] for item in (auditee.answer, refits.halved, refits.doubled))
        message += (
            f" The {scale.label} of {pair(own)} is {effect(own, scale)}, but {effect(halved, scale)} under a prior "
            f"half as wide and {effect(doubled, scale)} under one twice as wide."
        )
    if common := [
        f"{effect(refits.common.claimed[key], scale)} for {pair(refits.common.claimed[key])}" for key in keys
    ]:
        message += f" The common effect is {listed(common, 3)}."
    code = "prior.sets_intervals" if auditee.spare_contrasts else "unidentified.tau"
    yield Finding(code, "caution", tuple(dict.fromkeys(key[1] for key in keys)), f"{message} {advice(auditee.fit)}")


def _run(auditee: Auditee) -> Iterator[Finding]:
    if refits := _refits(auditee):
        yield from _intervals(auditee, refits)
    elif has_few_studies(auditee) and not auditee.spare_contrasts:
        yield Finding("unidentified.tau", "caution", (), f"The data say nothing of tau. {advice(auditee.fit)}")
    if withholds_i_squared(auditee.fit.estimates):
        q, df = cochran_q(auditee.fit.estimates)
        message = (
            f"I-squared is not given, as it would be only the prior's: the {df + 1} studies show no heterogeneity (Q = "
            f"{q:.1f} on {counted(df, 'degree')} of freedom), and are too few to rule it out."
        )
        yield Finding("heterogeneity.i_squared_withheld", "note", (), message)
    if is_scaled_from_estimates(auditee.fit):
        message = (
            f"The data give no SDs or sizes, so the default priors are scaled from the estimates themselves (a unit of "
            f"{figure(auditee.fit.design.scale.unit)}), and are no outside evidence. If these are log ratios, "
            "name them with --measure; otherwise give --prior-tau and --prior-effects."
        )
        yield Finding("prior.scaled_from_estimates", "caution" if has_few_studies(auditee) else "note", (), message)


_LINKS = {
    "unidentified.tau": ["prior", "heterogeneity"],
    "prior.scaled_from_estimates": ["priors"],
    "heterogeneity.i_squared_withheld": ["heterogeneity"],
}
CHECK = Check("prior", _run, links=_LINKS)
