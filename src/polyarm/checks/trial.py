"""The checks of a single trial. All come with its fit."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from polyarm.checks.check import Check
from polyarm.checks.verdict import UNRELIABLE, what_to_read
from polyarm.findings import Finding, listed
from polyarm.rendering.columns import UNBOUNDED
from polyarm.results.sampled import every_pair
from polyarm.results.wording import effect, rows_of
from polyarm.thresholds import CONTRACTION
from polyarm.trial.design import zero_cell
from polyarm.trial.fitted import FittedTrial
from polyarm.trial.leak.sweep import Leak
from polyarm.trial.maximum import maximise
from polyarm.trial.strata import are_many

_CHEAP_ROWS, _CHEAP_SWEEPS = 30, 6
_PULLED = 0.5  # standard errors between the posterior median and maximum likelihood


def _pair_names(table: pd.DataFrame) -> tuple[list[str], tuple[str, ...]]:
    pairs = list(zip(table["treatment"], table["versus"], strict=True))
    return [f"{a} against {b}" for a, b in pairs], tuple(dict.fromkeys(arm for pair in pairs for arm in pair))


def _unbounded(fit: FittedTrial) -> Iterator[Finding]:
    data, design, contrasts = fit.data, fit.design, fit.contrasts()
    pairs, subjects = _pair_names(contrasts[~contrasts["bounded"]])
    if pairs:
        empty = {name: zero_cell(data, arm) for arm, name in enumerate(data.arms) if zero_cell(data, arm)}
        cause = listed([name + why for name, why in empty.items()]) or "the covariates"
        yield Finding(
            "unidentified.separation",
            "serious",
            tuple(empty) or subjects,
            f"There is separation in {cause}, so the data do not bound the {data.scale.label} of {listed(pairs)}: "
            f"maximum likelihood has no finite estimate, and the prior sets the posterior's. Report the "
            f"{data.natural} difference, or one end of the profile-likelihood interval. For that, use --method ml.",
        )
    bounded = design.bounds(np.eye(len(design.priors))[len(data.arms) :])
    for strata in design.strata:  # the other levels hold each in place
        bounded[strata.places - len(data.arms)] = True
    if slopes := [name for name, known in zip(data.slope_names, bounded, strict=False) if not known]:
        message = (
            f"There is separation: the data do not bound the slope on {listed(slopes)}, which the prior alone limits."
        )
        yield Finding("unidentified.slope_separation", "caution", (), message)


def _prior_led(fit: FittedTrial) -> Iterator[Finding]:
    contrasts = fit.contrasts()
    pairs, subjects = _pair_names(contrasts[contrasts["bounded"] & (contrasts["contraction"] < CONTRACTION)])
    if pairs:
        message = f"The data do not halve the prior SD of {listed(pairs)}, so the prior shapes the estimate."
        yield Finding("contraction.effect", "caution", subjects, message)
    estimate, se = maximise(fit.design.observations).of(fit.design.contrasts(*every_pair(len(fit.data.arms))))
    pulled = contrasts["bounded"] & ((contrasts["median"] - estimate).abs() > _PULLED * se)
    pairs, subjects = _pair_names(contrasts[pulled])
    if pairs:
        message = f"The posterior of {listed(pairs)} is more than half a standard error from maximum likelihood."
        yield Finding("prior.pulls", "caution", subjects, f"{message} Check the priors. Use --method ml to see both.")


def _overfitted(fit: FittedTrial) -> Iterator[Finding]:
    design = fit.design
    free = len(design.data.slopes) - sum(len(strata.places) for strata in design.strata)
    if are_many(free, design.data):
        message = (
            f"{free} slopes are many for {design.data.patients.sum():,.0f} patients, and can push the odds ratios away "
            "from 1. Use fewer covariates or narrow priors on them, or report the risk difference."
        )
        yield Finding("fit.many_slopes", "caution", (), message)


def _undecided(fit: FittedTrial) -> Iterator[Finding]:
    if fit.options.rule.better:
        table = fit.success()
        pairs, subjects = _pair_names(table[~table["settled"]])
        if pairs:
            message = (
                f"Whether {listed(pairs)} meets the success rule is within Monte Carlo error. Ask for more --draws."
            )
            yield Finding("sampling.rule_unsettled", "caution", subjects, message)


def _leaks(fit: FittedTrial) -> Iterator[Finding]:
    """Where a prior ties the arms, sweep each other arm against each bounded effect, and report the worst."""
    design, arms = fit.design, fit.data.arms
    if len(set(design.prior_groups)) == len(arms) or len(arms) == 2:
        if design.shared and len(arms) > 2:
            message = (
                f"No prior links the arms. They share {listed(design.shared)}, so each arm's outcomes bear on the "
                "contrasts of the others. That is by design and no fault: maximum likelihood does the same."
            )
            yield Finding("leak.by_design", "note", (), message)
        return
    effects = fit.relative_effects()
    bounded = list(effects["treatment"][effects["bounded"]])
    sweeps = [(treatment, other) for treatment in bounded for other in arms[1:] if other != treatment]
    if not sweeps or len(sweeps) > _CHEAP_SWEEPS or len(design.observations.x) > _CHEAP_ROWS:
        message = (
            "These priors tie the arms together, so each arm's outcomes leak into "
            "the contrasts of the others. Use --leak to measure how much; --prior-on arms removes the leak."
        )
        yield Finding("leak.through_prior", "caution", arms, message)
        return
    for treatment in bounded:
        leaks = [fit.leak(treatment, other=other) for name, other in sweeps if name == treatment]
        if finding := max(leaks, key=lambda leak: (bool(leak.flips), leak.movement)).finding:
            yield finding


TRIAL_CHECKS: list[Check[FittedTrial]] = [
    Check("sampling", lambda fit: fit.sampling_findings, links={"sampling": ["convergence"]}),
    Check(
        "unidentified",
        _unbounded,
        links={"unidentified": ["absolute"], "unidentified.slope_separation": ["coefficients"]},
    ),
    Check("leak", _leaks, links={"leak": ["leak", "contrasts"]}),
    Check("prior", _prior_led, links={"contraction": ["contrasts"], "prior": ["maximum_likelihood", "contrasts"]}),
    Check("fit", _overfitted, links={"fit": ["absolute"], "fit.many_slopes": ["coefficients"]}),
    Check("success", _undecided, links={"sampling.rule_unsettled": ["success"]}),
    Check("reading", lambda fit: fit.data.notes, links={"data": ["arms"]}),
]


def trial_verdict(trial: FittedTrial, findings: Sequence[Finding], leak: Leak | None) -> list[str]:
    data, said = trial.data, []
    if not trial.reliable:
        return [UNRELIABLE]
    effects = [f"{effect(row, data.scale)} for {row.treatment}" for row in rows_of(trial.relative_effects())]
    said.append(f"Against {data.reference}, the {data.scale.label} (95% interval) is {listed(effects, 4)}.")
    if trial.options.rule.better:
        decisions = rows_of(trial.success())
        met = [row.treatment if row.bounded else f"{row.treatment} ({UNBOUNDED})" for row in decisions if row.success]
        said.append(f"The success rule is met by {listed(met) or 'no arm'}.")
        if close := [row.treatment for row in decisions if not row.settled]:
            said.append(f"For {listed(close)} that is within Monte Carlo error.")
    if leak and leak.matters:
        said.append(f"{leak.other} leaks into {leak.treatment} against {leak.versus} through a prior.")
    return [*said, *what_to_read(findings)]
