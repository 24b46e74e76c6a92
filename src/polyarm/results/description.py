"""The model that was fitted, in sentences."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from polyarm.data.network import Network
from polyarm.findings import counted, listed
from polyarm.model.effects.components import is_additive
from polyarm.model.effects.regression import BASELINE_RISK, describe_values
from polyarm.model.patients.adjustment import Adjustment
from polyarm.rendering.columns import labels
from polyarm.rendering.sections import Section
from polyarm.results.absolute.adjusted import AdjustedPopulation
from polyarm.results.fitted import Fitted
from polyarm.results.sampled import AnyDesign, Sampled
from polyarm.results.survival.wording import better_words, describe_curves, describe_effects, describe_effects_briefly
from polyarm.results.wording import capitalised, in_words

_HETEROGENEITY = {
    "shared": "random effects with one between-study SD, tau",
    "lkj": "random effects with a tau for each active treatment and LKJ correlations",
    "by_class": "random effects with a tau for each class of comparison",
}


def _star_note(constant: str = "", ending: str = ", not by the real counts") -> str:
    return f"* Bounded only by the zero correction{constant}{ending}."


STAR_NOTE = _star_note()  # for a table of several fits, whose corrections may differ


def analysed_network(fit: Fitted) -> Network:
    """The real counts, less any incomplete cases."""
    return fit.design.network if fit.design.adjustment else fit.network


def patients_left_out(fit: Fitted) -> int:
    """For lack of a covariate."""
    return int(fit.design.adjustment.left_out.sum()) if fit.design.adjustment else 0


def describe_data(fit: Fitted) -> str:
    network = analysed_network(fit)
    sizes = [counted(len(network.studies), "study", "studies"), counted(len(network.treatments), "treatment")]
    sizes += [counted(round(network.patients.sum()), "patient")] if np.isfinite(network.n).all() else []
    better = f"; {better_words(fit.design)}" if network.better else ""
    incomplete = f", leaving out {count:,} with a missing covariate" if (count := patients_left_out(fit)) else ""
    return f"{listed(sizes)}{incomplete}. The reference is {network.reference}{better}."


def _describe_adjustment(fit: Fitted, adjustment: Adjustment) -> list[str]:
    network = adjustment.network
    own, count = len(network.study_names(adjustment.is_own)), len(network.studies)
    if own == count:
        parts = ["one-stage regression on the patients' own covariates"]
    else:
        parts = [f"multilevel network meta-regression, with patient rows from {own:,} of the {count:,} studies"]
    if adjustment.columns:
        slopes = "slopes by class" if fit.model.interactions == "class" else f"{fit.model.interactions} slopes"
        parts.append(f"effects modified by {listed(adjustment.columns)}, with {slopes}")
    prognostic = [adjustment.all_columns[k] for k in adjustment.varying]
    if prognostic == adjustment.columns:
        return [*parts, "a prognostic slope on each" if len(prognostic) > 1 else "a prognostic slope too"]
    return [*parts, f"{'prognostic slopes' if len(prognostic) > 1 else 'a prognostic slope'} on {listed(prognostic)}"]


def describe_model(fit: Fitted) -> str:
    network = fit.network
    model = fit.model
    scale = fit.design.scale
    likelihoods = []
    if fit.design.shapes:
        likelihoods.append(describe_curves(fit.design))
    elif not network.is_contrast.all():
        likelihoods.append(fit.design.likelihood.describe(fit.design.observations, scale))
    if network.is_contrast.any():
        likelihoods.append("normal likelihood for contrasts")
    parts = [*likelihoods, "common effects" if model.effects == "common" else _HETEROGENEITY[model.heterogeneity]]
    if fit.design.problem.student_df:
        parts[-1] += f" (the scale of a Student t on {model.student_df:g} degrees of freedom)"
    if model.class_effects:
        parts.append(f"{model.class_effects} effects within each class")
    if not fit.is_consistent:
        parts.append("unrelated mean effects")
    elif is_additive(network, model):
        parts.append("additive components")
    if model.split:
        parts.append(f"{model.split[0]} against {model.split[1]} split, so that its effect here is the indirect one")
    if fit.design.adjustment:
        parts += _describe_adjustment(fit, fit.design.adjustment)
    elif regression := fit.design.regression:
        how = "by class" if model.interactions == "class" else model.interactions
        parts.append(
            f"regression on {listed(regression.columns)} with slopes {how}, centred at "
            f"{describe_values(regression.centre)}"
        )
    if model.zero_correction:
        parts.append(f"zero correction {model.zero_correction:g}")
    return capitalised(in_words("; ".join(parts))) + "."


def _reported_values(fit: Fitted) -> dict[str, float | str]:
    regression = fit.design.regression
    return regression.settle(dict(fit.model.at) if fit.is_consistent else {}) if regression else {}


def _at(values: dict[str, float | str]) -> str:
    return f" At {in_words(describe_values(values))}." if values else ""


def conditional_whom(fit: Fitted) -> str:
    """Whom a model of patients gives its conditional effects for; nothing for another model."""
    adjustment = fit.design.adjustment
    if adjustment is None:
        return ""
    if not adjustment.columns:
        return "any patient"
    if not fit.is_consistent:
        centre = {name: adjustment.centre[name] for name in adjustment.modifiers}
        return f"a patient with {describe_values(centre)}"
    return adjustment.cohort(fit.model).name


def marginal_whom(fit: Fitted) -> str:
    """Whom its marginal effects and absolute rates are averaged over; nothing if it has none."""
    population = fit.posterior.population
    return population.whom if isinstance(population, AdjustedPopulation) else ""


def describe_conditional(fit: Fitted) -> str:
    """For a model of patients, a clause that starts with "conditional"."""
    assert fit.design.adjustment is not None
    if fit.design.adjustment.columns and fit.is_consistent:
        return f"conditional, at the mean covariates of {conditional_whom(fit)}"
    return f"conditional, for {conditional_whom(fit)}"


def describe_marginal(fit: Fitted) -> str:
    """Of a model of patients that has a baseline."""
    population = fit.posterior.population
    natural = fit.design.scale.natural
    told = f"Effects are marginal: they compare {natural}s averaged over {marginal_whom(fit)}."
    if fit.model.absolute_studies or fit.model.absolute_rate or fit.model.absolute_baseline:
        return f"{told} Baseline: {population}."
    return told


def describe_at(fit: Fitted) -> str:
    """Where a regression's effects hold, and what a survival model's compare; nothing for another model."""
    if fit.design.adjustment:
        return f" Effects are {describe_conditional(fit)}.{describe_effects(fit.design)}"
    return _at(_reported_values(fit)) + describe_effects(fit.design)


def describe_condition(fit: Fitted) -> str:
    """Likewise, within a sentence."""
    compared = describe_effects_briefly(fit.design)
    if fit.design.adjustment:
        return f"{compared} ({describe_conditional(fit)})"
    values = _reported_values(fit)
    return f"{compared} at {in_words(describe_values(values))}" if values else compared


def describe_each(fits: Mapping[str, Fitted]) -> str:
    """`describe_at` for a table of several fits, with their names unless it is the same for all."""
    holders: dict[str, list[str]] = {}
    for name, fit in fits.items():
        holders.setdefault(describe_at(fit), []).append(name)
    if len(holders) == 1:
        return next(iter(holders))
    unadjusted = " Not adjusted for covariates."
    return "".join(f" {listed(names, 30)}:{_lowered(told or unadjusted)}" for told, names in holders.items())


def _lowered(sentence: str) -> str:
    """Of one that follows a space."""
    return sentence[:2].lower() + sentence[2:]


def describe_own_estimates(fit: Fitted) -> str:
    """What the covariates have done to studies' own estimates, and so to the direct ones, in a model of patients."""
    adjustment = fit.design.adjustment
    assert adjustment is not None
    told = "Studies' own estimates are conditional too, so they differ from those of their totals."
    if any(k < len(adjustment.columns) for k in adjustment.varying):
        told += f" The fitted slopes, taken as known, move them to the mean of {adjustment.cohort(fit.model).name}."
    if others := [name for k, name in enumerate(adjustment.columns) if k not in adjustment.varying]:
        told += f" They ignore {listed(others)}."
    return told


def describe_baseline(fit: Fitted) -> str:
    """What absolute rates are for. They take the effect at their own baseline risk, whatever the centre."""
    if fit.design.adjustment:
        return f"{fit.design.scale.natural.capitalize()}s are marginal. Baseline: {fit.posterior.population}."
    values = {name: value for name, value in _reported_values(fit).items() if name != BASELINE_RISK}
    return f"Baseline: {fit.posterior.population}.{_at(values)}"


def describe_effect_baseline(fit: Fitted) -> str:
    """The one baseline that multinomial effects on cumulative outcomes are taken at."""
    population = fit.posterior.nearest_population
    if population is not None and population.lack:
        return f"the mean of {population.name} over the studies that are nearest in their covariates"
    return str(population)


def describe_run(fit: Sampled) -> str:
    run = fit.run
    return (
        f"{counted(run.chains, 'chain')} of {run.draws:,} draws after {run.warm_up} of warm-up, seed "
        f"{fit.sampling.seed}. "
        f"Largest R-hat {run.rhat:.3f}, smallest effective sample size {run.ess:,.0f}, "
        f"{counted(run.divergences, 'divergence')}."
    )


def priors_section(design: AnyDesign, chooser: str = "you") -> Section:
    names = ["of", "prior", "sits on", "chosen by"]
    rows = [
        (use.name.replace("_", " "), use.prior.text(), use.sits_on, "default" if use.default else chooser)
        for use in design.priors
    ]
    return Section("Priors", (), pd.DataFrame(rows, columns=names), labels(*names))


def correction_marks(fit: Fitted) -> tuple[dict[str, str], list[str]]:
    """Each treatment's label, with a star where only the zero correction bounds it; and the note for the star.

    The note, which unbounded treatments get too, names any outcome that bounds them when it is fitted by itself.
    """
    marked = {name: f"{name} *" if name in fit.made_by_correction else name for name in fit.network.treatments}
    alone = [f"{outcome} does bound {listed(names)}" for outcome, names in fit.bounded_alone.items()]
    exception = f"fitted by itself, {listed(alone)}"
    if fit.made_by_correction:
        constant = f" of {fit.model.zero_correction:g}"
        return marked, [_star_note(constant, f" in this model; {exception}") if alone else _star_note(constant)]
    return marked, [f"Not bounded means in this model of all the categories; {exception}."] if alone else []
