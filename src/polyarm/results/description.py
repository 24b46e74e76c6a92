"""The model that was fitted, in sentences."""

import numpy as np
import pandas as pd

from polyarm.findings import counted, listed
from polyarm.model.effects.components import is_additive
from polyarm.model.effects.regression import BASELINE_RISK, describe_values
from polyarm.rendering.columns import labels
from polyarm.rendering.sections import Section
from polyarm.results.fitted import Fitted
from polyarm.results.sampled import AnyDesign, Sampled
from polyarm.results.wording import in_words

_HETEROGENEITY = {
    "shared": "random effects with one between-study SD, tau",
    "lkj": "random effects with a tau for each active treatment and LKJ correlations",
    "by_class": "random effects with a tau for each class of comparison",
}


def describe_data(fit: Fitted) -> str:
    network = fit.network
    sizes = [counted(len(network.studies), "study", "studies"), counted(len(network.treatments), "treatment")]
    sizes += [counted(round(network.patients.sum()), "patient")] if np.isfinite(network.n).all() else []
    better = f"; {network.better} is better" if network.better else ""
    return f"{listed(sizes)}. The reference is {network.reference}{better}."


def describe_model(fit: Fitted) -> str:
    network, model, scale = fit.network, fit.model, fit.design.scale
    likelihoods = []
    if not network.is_contrast.all():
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
    if regression := fit.design.regression:
        how = "by class" if model.interactions == "class" else model.interactions
        parts.append(
            f"regression on {listed(regression.columns)} with slopes {how}, centred at "
            f"{describe_values(regression.centre)}"
        )
    if model.zero_correction:
        parts.append(f"zero correction {model.zero_correction:g}")
    sentence = in_words("; ".join(parts))
    return f"{sentence[0].upper()}{sentence[1:]}."


def _reported_values(fit: Fitted) -> dict[str, float | str]:
    regression = fit.design.regression
    return regression.settle(dict(fit.model.at) if fit.is_consistent else {}) if regression else {}


def _at(values: dict[str, float | str]) -> str:
    return f" At {in_words(describe_values(values))}." if values else ""


def describe_at(fit: Fitted) -> str:
    """Where a regression's effects hold; nothing without one."""
    return _at(_reported_values(fit))


def describe_condition(fit: Fitted) -> str:
    """Likewise, within a sentence."""
    values = _reported_values(fit)
    return f" at {in_words(describe_values(values))}" if values else ""


def describe_baseline(fit: Fitted) -> str:
    """What absolute rates are for. They take the effect at their own baseline risk, whatever the centre."""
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
    star = f"* Bounded only by the zero correction of {fit.model.zero_correction:g}"
    if fit.made_by_correction:
        return marked, [f"{star} in this model; {exception}." if alone else f"{star}, not by the real counts."]
    return marked, [f"Not bounded means in this model of all the categories; {exception}."] if alone else []
