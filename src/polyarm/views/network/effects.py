"""Relative effects, and the parameters behind them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from polyarm import plots
from polyarm.data.geometry import treatment_order
from polyarm.findings import listed
from polyarm.rendering.columns import Label, Number, Share, labels
from polyarm.rendering.sections import Drawing, Section
from polyarm.results.description import correction_marks, describe_at, describe_effect_baseline
from polyarm.results.fitted import Fitted
from polyarm.results.pairwise import has_i_squared
from polyarm.results.ranking import best_first
from polyarm.thresholds import PARETO_K
from polyarm.views.estimates import effects_section, estimate_section

MOST_BUBBLES = 4
_USUAL_OUTCOMES = 10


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


def fit_effects_section(fit: Fitted, title: str, table: pd.DataFrame) -> Section:
    condition = f".{describe_at(fit)}"
    if fit.design.likelihood.effect_per_category and fit.is_consistent:
        condition += f" Each is for a cumulative outcome, at this baseline: {describe_effect_baseline(fit)}."
    return starred(fit, effects_section(title, table, fit.design.scale, condition))


def show_relative(fit: Fitted) -> Iterator[Section]:
    yield fit_effects_section(fit, "Relative effects", arranged(fit, fit.relative_effects()))


def show_focus(fit: Fitted) -> Iterator[Section]:
    yield fit_effects_section(fit, f"{fit.model.focus} against each other treatment", fit.focus_effects())


def relative_figures(fit: Fitted) -> Iterator[Drawing]:
    network = fit.network
    if not fit.is_consistent:
        yield Drawing("relative_effects", "The effect in each comparison", partial(plots.relative_effects, fit))
        return
    if len(network.treatments) == 2:
        yield from for_each_outcome(fit, "studies", "Each study and the pooled effect", plots.studies)
    else:
        yield Drawing("relative_effects", f"Effects against {network.reference}", partial(plots.relative_effects, fit))
    bounded = [name for name in treatment_order(network) if name not in fit.unbounded]
    if network.reference in fit.unbounded and len(bounded) > 1:
        title = f"Effects against {bounded[0]}, as the data do not bound the reference"
        yield Drawing("relative_effects_bounded", title, partial(plots.relative_effects, fit, bounded[0]))


def show_split(fit: Fitted) -> Iterator[Section]:
    split = fit.node_split()
    tails = listed([f"{p:.3f}" for p in split["p_value"][: fit.design.effect_width].dropna()])
    yield fit_effects_section(fit, f"Direct and indirect evidence ({f'p = {tails}' if tails else 'no test'})", split)


def show_heterogeneity(fit: Fitted) -> Iterator[Section]:
    table = fit.heterogeneity()
    if has_i_squared(fit.estimates):
        table = pd.concat([table, fit.i_squared()], ignore_index=True)
    if len(table):
        yield estimate_section(
            "Heterogeneity", [f"SDs are of the {fit.design.scale.link_label}."], table, ["parameter"]
        )


def show_predictions(fit: Fitted) -> Iterator[Section]:
    yield fit_effects_section(fit, "The effect in a new study", arranged(fit, fit.predictions()))


def show_coefficients(fit: Fitted) -> Iterator[Section]:
    if any(item.kind != "difference" for item in fit.design.terms.combinations):
        above = [f"As {fit.design.scale.link_label}s; a slope is for one unit of its covariate."]
        yield estimate_section("Coefficients", above, fit.coefficients(), ["parameter", "category"])


def bubble_figures(fit: Fitted) -> Iterator[Drawing]:
    if fit.design.regression and fit.is_consistent:
        for k, name in enumerate(list(fit.design.regression.centre)[:MOST_BUBBLES]):
            yield Drawing(f"bubble_{k + 1}", f"Effects by {name}", partial(plots.bubble, fit, name))


def show_cutpoints(fit: Fitted) -> Iterator[Section]:
    yield estimate_section("Cut-points", ["Above the loosest outcome's."], fit.cutpoints(), ["outcome"])


def show_study_effects(fit: Fitted) -> Iterator[Section]:
    yield fit_effects_section(fit, "Each study's effects", fit.study_effects())


def show_exceedance(fit: Fitted, threshold: float, pair: tuple[str, ...]) -> Iterator[Section]:
    table = fit.probability_above(threshold, *pair)
    table.loc[~table["bounded"], ["probability", "mcse"]] = float("nan")
    columns = [
        Label("treatment", flagged=True),
        *labels("versus", "outcome"),
        Share("probability"),
        Share("mcse", "MCSE"),
    ]
    yield Section(f"Probability that the {fit.design.scale.link_label} exceeds {threshold:g}", (), table, columns)


def show_model_fit(fit: Fitted) -> Iterator[Section]:
    sentence = "Residual deviance {residual_deviance:.1f} on {data_points} data points; pD {pd:.1f}; DIC {dic:.1f}."
    yield Section("Model fit", [sentence.format(**fit.dic())])


def pointwise_fit(fit: Fitted) -> pd.DataFrame:
    return fit.residual_deviance().join(fit.loo().drop(columns=["study", "treatment"]))


def show_pointwise_fit(fit: Fitted) -> Iterator[Section]:
    table = pointwise_fit(fit)
    columns = [*labels("study", "treatment"), *map(Number, ("residual_deviance", "leverage", "elpd", "pareto_k"))]
    total = f"elpd {table['elpd'].sum():.1f}. A Pareto k above {PARETO_K} marks a point whose elpd is unreliable."
    yield Section("Fit of each data point", (), table, columns, [total])
