"""Checks of what the model took for granted: correlations, covariate values, and options that it has no use for."""

from collections.abc import Iterator
from dataclasses import fields
from itertools import combinations

import numpy as np
import pandas as pd

from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check
from polyarm.data.geometry import designs
from polyarm.findings import Finding, counted, listed
from polyarm.model.control_rate import splits_control
from polyarm.model.effects.components import is_additive
from polyarm.model.effects.regression import BASELINE_RISK, Regression
from polyarm.model.options import Priors
from polyarm.model.priors.distributions import Prior
from polyarm.model.priors.empirical import EmpiricalPrior
from polyarm.results.fitted import Fitted
from polyarm.results.wording import in_words, names_at

_FEW_MULTI_ARM = 5
_MANY_CORRELATED = 4


def _correlations(fit: Fitted) -> Iterator[Finding]:
    network, active = fit.design.network, fit.design.heterogeneity.active
    if len(active) < 2:
        return
    together = [held - {network.reference_index} for held in designs(network)]
    multi_arm = sum(len(held) > 1 for held in together)
    apart = [pair for pair in combinations(active, 2) if not any(held >= set(pair) for held in together)]
    reasons = []
    if multi_arm < _FEW_MULTI_ARM:
        reasons.append(f"only {counted(multi_arm, 'study has', 'studies have')} two active treatments or more")
    if apart:
        pairs = [listed(names_at(network.treatments, np.array(pair))) for pair in apart[:6]]
        reasons.append(f"no study has both {'; '.join(pairs)}{'; and others' if len(apart) > 6 else ''}")
    if reasons:
        subjects = names_at(network.treatments, np.array(apart, int).ravel())
        message = (
            f"The LKJ correlations are still mostly their prior: {', and '.join(reasons)}. Do not "
            "interpret those correlations."
        )
        yield Finding("heterogeneity.correlations_from_prior", "caution", subjects, message)
    if len(active) > _MANY_CORRELATED:
        message = (
            f"With {len(active)} active treatments the LKJ model has {len(active) * (len(active) + 1) // 2} "
            "taus and correlations to estimate."
        )
        yield Finding("heterogeneity.many_correlations", "caution", (), f"{message} Consider --heterogeneity shared.")


def _of_arms(fit: Fitted) -> pd.DataFrame:
    """The covariates of a regression that have one value in each arm. The `overlap` check is for the patients' own."""
    regression, adjustment = fit.design.regression, fit.design.adjustment
    if adjustment:
        return adjustment.observed.drop(columns=list(adjustment.patterns.families)).groupby(adjustment.arm).first()
    return regression.observed if regression else pd.DataFrame()


def _reported_at(fit: Fitted, regression: Regression) -> dict[str, float | str]:
    if fit.design.adjustment is None:
        return regression.settle(dict(fit.model.at))
    cohort = fit.design.adjustment.cohort(fit.model)
    numbers = [str(name) for name in _of_arms(fit) if name not in regression.categorical]
    means = {name: np.average(cohort.frame[name], weights=cohort.weights) for name in numbers}
    return {name: float(np.clip(mean, *cohort.frame[name].agg(["min", "max"]))) for name, mean in means.items()}


def _extrapolation(fit: Fitted) -> Iterator[Finding]:
    regression, network = fit.design.regression, fit.design.network
    if regression is None:
        return
    for name, value in _reported_at(fit, regression).items():
        if name not in regression.categorical:
            low, high = regression.observed_range(name)
            if not low <= float(value) <= high:
                message = (
                    f"The effects are given at {in_words(name)} = {value:g}, outside the studies' range of "
                    f"{low:.4g} to {high:.4g}."
                )
                yield Finding(
                    "data.extrapolated",
                    "caution",
                    (),
                    f"{message} That is an extrapolation along a straight line, which the data cannot check.",
                )
    if regression.on_baseline_risk:
        without = np.flatnonzero(network.lacks_reference)
        if len(without):
            studies = names_at(network.studies, without)
            message = (
                f"There is no {network.reference} arm in {listed(studies)}. The slope on baseline risk cancels "
                "there, so they inform the effects only."
            )
            yield Finding("data.no_reference_arm", "note", studies, message)


def _split_controls(fit: Fitted) -> Iterator[Finding]:
    """An honest covariate does this now and then by chance, so it is no ground for a refusal."""
    for name, values in _of_arms(fit).items():
        if splits_control(fit.design.network, values.to_numpy()):
            message = (
                f"{name} divides the control arms' observed outcomes exactly into high and low. If it was made from "
                f'them, its slope is regression to the mean. Use --regression "~ {BASELINE_RISK}" instead.'
            )
            yield Finding("data.splits_controls", "serious", (), message)


def _choices(fit: Fitted) -> Iterator[Finding]:
    design, model = fit.design, fit.model
    for use in design.priors:
        if isinstance(use.prior, EmpiricalPrior) and use.prior.row.get("note"):
            message = f"{use.prior} is used as published, but its cell is in doubt ({use.prior.row['note']})."
            yield Finding(
                "prior.doubtful_cell",
                "caution",
                (),
                f"{message} Check the answer with the other value. Give it to --prior-tau as a log_student_t.",
            )
    used = {use.name for use in design.priors}
    given = [field.name for field in fields(Priors) if isinstance(getattr(model.priors, field.name), Prior)]
    idle = [Priors.flag(name) for name in given if name not in used]
    needs = {
        "heterogeneity": model.effects == "random",
        "student_df": model.effects == "random",
        "interactions": model.regression,
        "centre": design.regression,
        "complete_cases": design.adjustment,
        "margins": design.adjustment,
        "covariate_correlation": design.adjustment,
        "baselines": design.regression and design.regression.on_baseline_risk,
        "arm_sd": design.likelihood.uses_arm_sd and not design.network.is_contrast.all(),
        "class_sd": model.class_effects == "exchangeable",
        "component_interactions": is_additive(design.network, model),
        "inactive": is_additive(design.network, model),
        "follow_up": design.scale.is_timed,
    }
    based = ("absolute_studies", "absolute_treatment", "absolute_baseline", "absolute_rate")
    needs |= dict.fromkeys(based, fit.posterior.nearest_population is not None)
    idle += [model.flag(name) for name in model.changed() if not needs.get(name, True)]
    if idle:
        yield Finding("prior.unused_option", "note", (), f"This model has no use for {listed(idle)}.")
    if np.isfinite(design.network.time).any() and not design.scale.is_timed:
        yield Finding(
            "data.time_unused", "note", (), "Follow-up time is not used: only the cloglog link allows for it."
        )


def _run(auditee: Auditee) -> Iterator[Finding]:
    for find in (_correlations, _extrapolation, _split_controls, _choices):
        yield from find(auditee.fit)


_LINKS = {
    "heterogeneity.correlations_from_prior": ["heterogeneity"],
    "heterogeneity.many_correlations": ["heterogeneity"],
    "data.extrapolated": ["coefficients"],
    "prior.doubtful_cell": ["priors"],
    "prior.unused_option": ["priors"],
}
CHECK = Check("assumptions", _run, can_be_serious=True, links=_LINKS)
