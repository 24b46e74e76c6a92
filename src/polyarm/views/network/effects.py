"""Relative effects, and the parameters behind them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from polyarm import plots
from polyarm.data.geometry import treatment_order
from polyarm.findings import listed
from polyarm.model.effects.regression import describe_values
from polyarm.model.patients.adjustment import Adjustment
from polyarm.rendering.columns import Estimate, Fixed, Label, Number, Share, labels
from polyarm.rendering.sections import Drawing, Section
from polyarm.results.description import correction_marks, describe_at, describe_effect_baseline
from polyarm.results.fitted import Fitted
from polyarm.results.ranking import best_first
from polyarm.results.wording import effect_form, in_words
from polyarm.thresholds import PARETO_K
from polyarm.views.estimates import effects_section, estimate_section

MOST_BUBBLES = 4
_USUAL_OUTCOMES = 10
_FOREST_TREATMENTS = 40  # well within what a forest shows whole


def is_network(fit: Fitted) -> bool:
    return len(fit.network.treatments) > 2


def numbered(name: str, count: int = _USUAL_OUTCOMES) -> list[str]:
    """The names that a figure's files may have, if there can be several."""
    return [name, *(f"{name}_{k + 1}" for k in range(count))]


def for_each_outcome(fit: Fitted, name: str, title: str, draw: Callable[..., Any]) -> Iterator[Drawing]:
    for k, outcome in enumerate(fit.posterior.effect_outcomes):
        if outcome:
            yield Drawing(f"{name}_{k + 1}", f"{title} on {outcome}", partial(draw, fit, outcome=outcome))
        else:
            yield Drawing(name, title, partial(draw, fit))


def starred(fit: Fitted, section: Section) -> Section:
    """With a star on each treatment that only the zero correction bounds."""
    names, notes = correction_marks(fit)
    if section.frame is None or not notes:
        return section
    table = section.frame.assign(treatment=section.frame["treatment"].map(names))
    return replace(section, frame=table, below=[*section.below, *notes])


def arranged(fit: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """By outcome, and then in the order of the figures."""
    if not fit.is_consistent:
        return table
    places = {
        "outcome": {name: k for k, name in enumerate(fit.posterior.rate_outcomes)},
        "treatment": {fit.network.treatments[t]: k for k, t in enumerate(best_first(fit.estimates))},
    }
    return table.sort_values(list(places), key=lambda column: column.map(places[str(column.name)]))


def where_effects_hold(fit: Fitted) -> list[str]:
    """A paragraph, for a table that is made from a regression's effects."""
    return [told.strip()] if (told := describe_at(fit)) else []


def fit_effects_section(fit: Fitted, title: str, table: pd.DataFrame) -> Section:
    condition = f".{describe_at(fit)}"
    if fit.design.likelihood.effect_per_category and fit.is_consistent:
        condition += f" Each is for a cumulative outcome, at this baseline: {describe_effect_baseline(fit)}."
    return starred(fit, effects_section(title, table, fit.design.scale, condition))


def show_relative(fit: Fitted) -> Iterator[Section]:
    """With each effect in a new study, where the model predicts it."""
    table = fit.relative_effects()
    if not (fit.design.problem.taus and fit.is_consistent):
        yield fit_effects_section(fit, "Relative effects", arranged(fit, table))
        return
    pair = ["treatment", "versus", "outcome"]
    new = fit.predictions().set_index(pair)[["median", "lower", "upper"]].add_prefix("new_").reset_index()
    table = table.merge(new, "left", pair).assign(new_bounded=lambda merged: merged["bounded"])
    section = fit_effects_section(fit, "Relative effects", arranged(fit, table))
    predicted = Estimate("new_", "in a new study (prediction interval)", effect_form(fit.design.scale))
    yield replace(section, columns=[*section.columns, predicted])


def show_focus(fit: Fitted) -> Iterator[Section]:
    yield fit_effects_section(fit, f"{fit.model.focus} against each other treatment", fit.focus_effects())


def relative_figures(fit: Fitted) -> Iterator[Drawing]:
    network = fit.network
    if not fit.is_consistent:
        yield Drawing("relative_effects", "The effect in each comparison", partial(plots.relative_effects, fit))
        return
    if len(network.treatments) == 2:
        for drawing in for_each_outcome(fit, "studies", "Each study and the pooled effect", plots.studies):
            yield replace(drawing, prints_table=True)
    else:
        is_whole = len(network.treatments) <= _FOREST_TREATMENTS and not fit.design.problem.taus
        draw = partial(plots.relative_effects, fit)
        yield Drawing("relative_effects", f"Effects against {network.reference}", draw, prints_table=is_whole)
    bounded = [name for name in treatment_order(network) if name not in fit.unbounded]
    if network.reference in fit.unbounded and len(bounded) > 1:
        title = f"Effects against {bounded[0]}, as the data do not bound the reference"
        yield Drawing("relative_effects_bounded", title, partial(plots.relative_effects, fit, bounded[0]))


def show_split(fit: Fitted) -> Iterator[Section]:
    split = fit.node_split()
    tails = listed([f"{p:.3f}" for p in split["p_value"][: fit.design.effect_width].dropna()])
    yield fit_effects_section(fit, f"Direct and indirect evidence ({f'p = {tails}' if tails else 'no test'})", split)


def coefficients(fit: Fitted) -> pd.DataFrame:
    """In a model of patients, with the `kind` of each."""
    table = fit.coefficients()
    if fit.design.adjustment is None:
        return table
    kinds = {item.name: "interaction" if item.kind == "slope" else item.kind for item in fit.design.terms.combinations}
    return table.assign(kind=table["parameter"].map(kinds))


def _adjusted_coefficients(fit: Fitted, adjustment: Adjustment) -> Section:
    table = coefficients(fit)
    scale = fit.design.scale
    reference = fit.network.reference
    own = {item.name: item.column for item in fit.design.terms.combinations if item.kind == "prognostic"}
    table = table.assign(parameter=table["parameter"].map(own).fillna(table["parameter"]))
    above = f"As conditional {scale.link_label}s; a slope is for one unit of its covariate. A prognostic slope is that "
    if adjustment.columns:
        above += f"of the outcome on {reference}; an interaction is that of the effect against {reference}."
    else:
        above += "of the outcome, on every treatment."
    if table["kind"].isin(["class", "component", "difference"]).any() and adjustment.columns:
        above += f" The others are for a patient with {describe_values(adjustment.centre)}."
    return estimate_section("Coefficients", [above], table, ["parameter", "kind"])


def show_coefficients(fit: Fitted) -> Iterator[Section]:
    if fit.design.adjustment:
        yield _adjusted_coefficients(fit, fit.design.adjustment)
    elif any(item.kind != "difference" for item in fit.design.terms.combinations):
        table = fit.coefficients().assign(parameter=lambda own: own["parameter"].map(in_words))
        above = [f"As {fit.design.scale.link_label}s; a slope is for one unit of its covariate."]
        yield estimate_section("Coefficients", above, table, ["parameter", "category"])


def has_many_bubbles(fit: Fitted) -> bool:
    """In a model of patients, which often has several modifiers, their figures would crowd out the results."""
    return fit.design.adjustment is not None and len(fit.design.adjustment.modifiers) > 1


def bubble_figures(fit: Fitted) -> Iterator[Drawing]:
    if fit.design.regression and fit.is_consistent:
        for k, name in enumerate(fit.design.regression.modifiers[:MOST_BUBBLES]):
            yield Drawing(f"bubble_{k + 1}", f"Effects by {in_words(name)}", partial(plots.bubble, fit, name))


def show_cutpoints(fit: Fitted) -> Iterator[Section]:
    yield estimate_section("Cut-points", ["Above the loosest outcome's."], fit.cutpoints(), ["outcome"])


def show_study_effects(fit: Fitted) -> Iterator[Section]:
    title = "Each study's effects"
    table = fit.study_effects()
    if fit.design.adjustment:
        condition = ". Effects are conditional, at the mean covariates of each study's own patients."
        yield effects_section(title, table, fit.design.scale, condition)
    else:
        yield fit_effects_section(fit, title, table)


def show_exceedance(fit: Fitted, threshold: float, pair: tuple[str, ...]) -> Iterator[Section]:
    table = fit.probability_above(threshold, *pair)
    table.loc[~table["bounded"], ["probability", "mcse"]] = float("nan")
    columns = [
        Label("treatment", flagged=True),
        *labels("versus", "outcome"),
        Share("probability"),
    ]
    title = f"Probability that the {fit.design.scale.link_label} exceeds {threshold:g}"
    yield Section(title, where_effects_hold(fit), table, columns, diagnostics=[Share("mcse", "MCSE")])


def show_model_fit(fit: Fitted) -> Iterator[Section]:
    sentence = "Residual deviance {residual_deviance:.1f} on {data_points:,} data points; pD {pd:.1f}; DIC {dic:.1f}."
    told = sentence.format(**fit.dic())
    if fit.design.rows:
        arms = fit.deviance.arm_points
        told += (
            " Each patient with a row is a data point, and single patients' deviance is no test of fit. Taken by arm, "
            f"it is {arms['residual_deviance'].sum():.1f} on {arms['data_points'].sum()}."
        )
    yield Section("Model fit", [told])


def pointwise_fit(fit: Fitted) -> pd.DataFrame:
    return fit.residual_deviance().join(fit.loo().drop(columns=["study", "treatment"]))


def show_pointwise_fit(fit: Fitted) -> Iterator[Section]:
    table = pointwise_fit(fit)
    headers = {"residual_deviance": "residual deviance", "leverage": None, "elpd": None, "pareto_k": "Pareto k"}
    if fit.design.rows:  # beside sums over patients, an aggregate arm's figures would get no decimals
        columns = [*labels("study", "treatment"), *(Fixed(name, header, 2) for name, header in headers.items())]
    else:
        columns = [*labels("study", "treatment"), *(Number(name, header) for name, header in headers.items())]
    total = f"The expected log predictive density (elpd) is {table['elpd'].sum():.1f}. "
    if fit.design.rows:
        each = fit.deviance.pointwise_elpd
        total += f"Its standard error is {each.std() * len(each) ** 0.5:.1f}. "
        total += "An arm with patient rows has their sum, each left out alone, and their highest Pareto k, "
        total += "which is given as 0 if their weights needed no smoothing. "
    total += f"A Pareto k above {PARETO_K} marks a point whose elpd is unreliable."
    yield Section("Fit of each data point", (), table, columns, [total])
