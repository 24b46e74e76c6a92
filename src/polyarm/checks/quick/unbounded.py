"""The `unidentified` check: effects and coefficients that the data do not bound, whatever the priors."""

from collections.abc import Iterator, Sequence

import numpy as np

from polyarm.arrays import Ints
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check
from polyarm.data.geometry import connected_parts
from polyarm.findings import Finding, listed
from polyarm.model.effects.components import is_additive
from polyarm.model.observations import has_zero_cell
from polyarm.rendering.numbers import percent
from polyarm.results.fitted import Fitted
from polyarm.results.ranking import rank_draws
from polyarm.results.support import rows_bounded
from polyarm.results.wording import names_at, on


def _why_unbounded(fit: Fitted, loose: Ints) -> str:
    design, network, model = fit.design, fit.design.network, fit.model
    own = np.bincount(network.study, np.isin(network.treatment, loose)) > 0
    zero = names_at(network.studies, np.flatnonzero(own & has_zero_cell(network)))
    reasons = [f"a zero cell in {listed(zero)}"] if zero else []
    if is_additive(network, model) and len(connected_parts(network)) > 1:
        reasons.append("components that do not reconnect the network")
    if design.regression:
        reasons.append("covariate values that do not separate an effect from its slope")
    if model.split:
        reasons.append("no indirect evidence apart from the comparison that was split")
    return f" ({' or '.join(reasons)})" if reasons else ""


def on_unbounded_outcomes(fit: Fitted, names: Sequence[str]) -> str:
    """Such as " on complete", if some other outcome bounds them all by itself."""
    outcomes = [name for name in fit.posterior.effect_outcomes if name]
    remaining = [outcome for outcome in outcomes if not set(names) <= set(fit.bounded_alone.get(outcome, ()))]
    return on(listed(remaining)) if len(remaining) < len(outcomes) else ""


def _unbounded_treatments(fit: Fitted) -> Iterator[Finding]:
    network, support = fit.design.network, fit.estimates.support
    loose = np.flatnonzero(~support.bounded)
    if not len(loose):
        return
    names = names_at(network.treatments, loose)
    against = "the other treatments" if support.bounded.any() else "one another"
    message = (
        f"The data do not bound {listed(names)} against {against}{on_unbounded_outcomes(fit, names)}"
        f"{_why_unbounded(fit, loose)}. On at least one "
        "side only the prior limits these effects, however well the sampling went, so their estimates, intervals "
        "and ranks are the prior's."
    )
    if fit.bounded_alone:
        message += " This model carries that into every outcome."
    if network.better and support.bounded.sum() > 1:
        shares = (rank_draws(fit.posterior, np.arange(len(support.bounded)))[:, :, loose] == 1).mean(axis=(0, 1))
        pairs = zip(shares.sum(axis=0), fit.posterior.effect_outcomes, strict=True)
        taken = listed([percent(share) + on(outcome) for share, outcome in pairs])
        message += f" Their share of the probability of being best is {taken}."
    advice = " Report them as not estimable" + (
        ", and use the ranks without them." if support.bounded.sum() > 1 else "."
    )
    if network.reference in names and support.bounded.sum() > 1:
        advice += f" As {network.reference} is the reference, choose another to see the effects that are bounded."
    yield Finding("unidentified.treatments", "serious", names, message + advice)


def _unbounded_coefficients(fit: Fitted) -> Iterator[Finding]:
    design, terms = fit.design, fit.design.terms
    pairs = [pair for pair, row in terms.comparisons.items() if not rows_bounded(design, row[None])[0]]
    combinations = [item for item in terms.combinations if not rows_bounded(design, item.evidence[None])[0]]
    loose = [f"{treatment} against {versus}" for treatment, versus in pairs] + [item.name for item in combinations]
    if design.gap_count:
        loose += [f"the cut-point of {outcome}" for outcome in fit.cutpoints().query("not bounded")["outcome"]]
    if loose:
        subjects = tuple(t for t in design.network.treatments if any(item.label == t for item in combinations))
        only_components = sum(item.kind == "component" for item in combinations) == len(loose)
        message = (
            f"The data do not bound {listed(loose)}, which the prior alone limits. Do not report these as estimates."
        )
        yield Finding("unidentified.coefficients", "caution" if only_components else "serious", subjects, message)


def _alone(auditee: Auditee) -> Iterator[Finding]:
    for outcome in auditee.alone:
        if claims := auditee.claims_alone(outcome):
            names = auditee.fit.bounded_alone[outcome]
            told = [f"{claim.shown} for {claim.treatment} against {claim.versus}" for claim in claims]
            message = (
                f"On {outcome} the data do bound {listed(names)}: fitted by itself, that outcome has an odds ratio of "
                f"{listed(told, 4)}. Report these in place of the figures from all the categories together."
            )
            yield Finding("unidentified.bounded_alone", "note", names, message)


def _run(auditee: Auditee) -> Iterator[Finding]:
    if auditee.fit.is_consistent:
        yield from _unbounded_treatments(auditee.fit)
    yield from _alone(auditee)
    yield from _unbounded_coefficients(auditee.fit)


_LINKS = {"unidentified": ["relative_effects"], "unidentified.coefficients": ["coefficients", "relative_effects"]}
CHECK = Check("unidentified", _run, can_be_serious=True, links=_LINKS)
