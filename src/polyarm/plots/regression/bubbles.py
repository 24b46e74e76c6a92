"""The bubble plot: studies and the fitted effect against a covariate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyarm.arrays import Floats
from polyarm.data.outcomes import outcome_names
from polyarm.errors import ModelError
from polyarm.findings import listed
from polyarm.likelihoods.crude import crude_arms, crude_estimates
from polyarm.model.effects.regression import BASELINE_RISK, Regression, describe_values
from polyarm.model.patients.adjustment import Adjustment
from polyarm.plots.drawing.canvas import Chart, grid, shortened, title_room
from polyarm.plots.drawing.rulers import Ruler, apply_to_covariate, padded
from polyarm.plots.drawing.style import (
    BLUE,
    GREY,
    INK,
    MARGIN,
    RED,
    SMALL,
    Style,
    columns_across,
    page_width,
    styled,
)
from polyarm.plots.naming import outcome_label
from polyarm.plots.selecting import chosen_outcome, chosen_treatments, on_outcome
from polyarm.results.arm_estimates import CRUDE_CORRECTION
from polyarm.results.fitted import Fitted
from polyarm.results.patients.covariates import typical_patient
from polyarm.results.patients.modification import arm_values, departures, effects_along, usual_range

_MOST_BUBBLE_PANELS = 12
_CURVE_DRAWS = 4000
_CIRCLES = "Circles are the studies that compare the two directly, with area by precision."
_BLUE = "Blue: the fitted median and 95% credible interval"


class _Bubbles(NamedTuple):
    points: pd.DataFrame  # with `treatment`, `place`, `estimate` and `se`
    values: Sequence[float | str]
    curves: Floats  # (value, quantile, treatment shown)
    notes: list[str]


def _crude_against(fit: Fitted, outcome: str | None, versus: str) -> pd.DataFrame:
    """Each study's own estimates against one treatment, with 0.5 added in a study that has a zero cell.

    `informative` is false where both arms have no events, or nothing but events.
    """
    network = fit.network
    scale = fit.design.scale
    name = outcome or outcome_names(network)[-1]
    table = crude_estimates(network, scale, correction=CRUDE_CORRECTION)
    table = table.assign(informative=crude_estimates(network, scale)["estimate"].notna())
    table = table[(table["outcome"] == name) & ((table["versus"] == versus) | (table["treatment"] == versus))]
    flip = (table["treatment"] == versus).to_numpy()
    swaps = {"treatment": "versus", "versus": "treatment", "arm": "versus_arm", "versus_arm": "arm"}
    turned = {one: np.where(flip, table[other], table[one]) for one, other in swaps.items()}
    return table.assign(estimate=np.where(flip, -1, 1) * table["estimate"], **turned)


def _covariate(fit: Fitted, name: str | None) -> tuple[Regression, str]:
    regression = fit.design.regression
    if regression is None or not regression.modifiers or not fit.is_consistent:
        raise ModelError("A bubble plot needs a fit with --regression, and with consistency assumed.")
    if name is not None and name not in regression.modifiers:
        raise ModelError(f"{name!r} is not a covariate of the regression, which has {listed(regression.modifiers)}.")
    return regression, name or regression.modifiers[0]


def _fitted(fit: Fitted, name: str, values: Sequence[float | str], shown: Sequence[str], outcome: int) -> Floats:
    """(value, quantile, treatment shown): against the reference; NaN where the data do not bound the effect there."""
    found = []
    reference = fit.network.reference_index
    treatments = [fit.network.treatments.index(treatment) for treatment in shown]
    thinned = fit.with_draws(fit.posterior.thinned(_CURVE_DRAWS))
    for value in values:
        there = thinned.reported(at=dict(fit.model.at) | {name: value})
        scores = there.posterior.scores[:, :, :, outcome]
        cluster = there.estimates.support.cluster
        quantiles = np.quantile(scores[:, :, treatments] - scores[:, :, [reference]], [0.5, 0.025, 0.975], axis=(0, 1))
        found.append(np.where(cluster[treatments] == cluster[reference], quantiles, np.nan))
    return np.array(found)


def _bubble_places(
    fit: Fitted, regression: Regression, name: str, crude: pd.DataFrame
) -> tuple[Floats, Sequence[float | str]]:
    """Each study's place along the axis, and the values to draw the fit at: the levels, or a grid."""
    if name == BASELINE_RISK:
        observed = crude_arms(fit.network, fit.design.scale, correction=CRUDE_CORRECTION)[0][:, -1]
        places = observed[crude["versus_arm"]]
        return places, np.linspace(places.min(), places.max(), 21).tolist()
    is_adjusted = isinstance(regression, Adjustment)
    column = arm_values(fit, name) if is_adjusted else regression.observed[name]
    if name in regression.categorical:
        levels = regression.levels(name)
        jitter = 0.5 * (np.arange(len(crude)) * 0.618 % 1) - 0.4
        return np.array([levels.index(level) for level in column.iloc[crude["arm"]]]) + jitter, levels
    ends = usual_range(fit, name) if is_adjusted else regression.observed_range(name)
    return np.asarray(column, float)[crude["arm"]], np.linspace(*ends, 21).tolist()


def _crude_bubbles(fit: Fitted, regression: Regression, name: str, names: list[str], outcome: str | None) -> _Bubbles:
    crude = _crude_against(fit, outcome, fit.network.reference)
    places, values = _bubble_places(fit, regression, name, crude)
    crude = crude.assign(place=places).query("informative and treatment in @names")
    outcomes = fit.posterior.effect_outcomes
    curves = _fitted(fit, name, values, names, outcomes.index(outcome) if outcome in outcomes else 0)
    rest = {key: value for key, value in regression.settle(dict(fit.model.at)).items() if key != name}
    notes = [_CIRCLES, f"{_BLUE}{f', at {describe_values(rest)}' if rest else ''}."]
    if name == BASELINE_RISK:
        notes.append(
            "Studies stand at their observed baseline, whose error exaggerates a slope; the fit uses the true one."
        )
    return _Bubbles(crude, values, curves, notes)


def _adjusted_bubbles(
    fit: Fitted, adjustment: Adjustment, name: str, names: list[str], outcome: str | None
) -> _Bubbles:
    """A study lies as far from the line as its own adjusted estimate does from the fit's for it."""
    pairs = _crude_against(fit, outcome, fit.network.reference).query("informative and treatment in @names")
    is_patients = name in adjustment.patterns.families
    values: Sequence[float | str]
    if is_patients and name in adjustment.categorical:  # a study is at no one level
        pairs = pairs.iloc[:0]
        places = np.zeros(0)
        values = adjustment.levels(name)
    else:
        places, values = _bubble_places(fit, adjustment, name, pairs)
    thinned = fit.with_draws(fit.posterior.thinned(_CURVE_DRAWS))
    curves = effects_along(thinned, name, values, np.array([fit.network.treatments.index(own) for own in names]))
    steps, at = (
        (np.arange(len(values)), places.round()) if name in adjustment.categorical else (np.array(values), places)
    )
    line = [np.interp(x, steps, curves[:, 0, names.index(own)]) for x, own in zip(at, pairs["treatment"], strict=True)]
    gaps, errors = departures(fit, pairs["arm"].to_numpy(int), pairs["versus_arm"].to_numpy(int), outcome)
    rest = {key: value for key, value in typical_patient(fit).items() if key != name and key in adjustment.modifiers}
    notes = [f"{_BLUE} of the conditional effect{f', for a patient with {describe_values(rest)}' if rest else ''}."]
    if len(pairs):
        notes += [_CIRCLES, "Each has its own conditional estimate, adjusted by the fitted slopes to such a patient."]
    if len(pairs) and is_patients:
        notes.append("It stands at its patients' mean. The slope rests also on differences within studies.")
    return _Bubbles(
        pairs.assign(place=places, estimate=line + gaps, se=errors).dropna(subset="estimate"), values, curves, notes
    )


def _draw_fit(axes: Axes, ruler: Ruler, values: Sequence[float | str], curve: Floats, levels: bool) -> None:
    median, lower, upper = ruler.shown(curve.T)
    if levels:
        places = np.arange(len(values)) + 0.25
        axes.vlines(places, lower, upper, color=BLUE, linewidth=1.4)
        axes.plot(places, median, "D", color=BLUE, markersize=4.5, gid="fit")
        room = axes.bbox.width * 72 / axes.figure.dpi / len(values) - 4
        labels = [shortened(level if isinstance(level, str) else f"{level:g}", room, SMALL) for level in values]
        axes.set_xticks(range(len(values)), labels, parse_math=False)
        axes.set_xlim(-0.6, len(values) - 0.4)
    else:
        axes.fill_between(values, lower, upper, color=BLUE, alpha=0.18, linewidth=0)
        axes.plot(values, median, color=BLUE, gid="fit")
    if np.isnan(median).any():
        axes.text(
            0.5, 0.96, "not bounded by the data", size=SMALL, color=RED, ha="center", va="top", transform=axes.transAxes
        )


def _bubble_grid(names: Sequence[str], across: str, ruler: Ruler, notes: Sequence[str]) -> tuple[Chart, list[Axes]]:
    """A named panel for each treatment, with the labels that they share."""
    columns, height = (1, 230.0) if len(names) == 1 else (2, 140.0) if len(names) <= 4 else (3, 115.0)
    columns = columns_across(columns)
    width = (page_width() - 2 * MARGIN - 12) / columns
    room = title_room(names, width - 32)
    height += room
    chart, cells = grid(len(names), columns, height, notes, top=20, foot=14)
    bottom = cells[-1][1] + height
    panels = []
    chart.write(page_width() / 2 + 20, bottom + 4, shortened(across, page_width() - 50), ha="center")
    assert ruler.sides is not None
    chart.write(MARGIN + 2, bottom / 2, ruler.label, ha="center", rotation=90)
    for k, side in enumerate((f"↑ {ruler.sides[1]}", f"↓ {ruler.sides[0]}")):
        text = shortened(side, page_width() - 40, SMALL)
        chart.write(page_width() - 2 * MARGIN, 7 + 9 * k, text, size=SMALL, ha="right", color=GREY)
    for k, (treatment, (_, top, _)) in enumerate(zip(names, cells, strict=True)):
        left = MARGIN + 40 + k % columns * width
        chart.name_panel(left, top + room + 9, treatment, width - 32)
        panels.append(chart.panel(left, top + room + 16, width - 34, height - room - 36))
    return chart, panels


@styled
def bubble(
    fit: Fitted, covariate: str | None = None, *, outcome: str | None = None, among: Sequence[str] | None = None
) -> Figure:
    """Each study's effect against a covariate, with the effect that the `Fit` gives; a panel for each treatment.

    With patients' own covariates the effects are conditional, and each study's is adjusted for the other covariates.

    Parameters
    ----------
    covariate
        One of the regression's. Default: the first.
    outcome
        The outcome to show. Default: the first.
    among
        The treatments to show. Default: all or, in a large network, the best-studied.
    """
    regression, name = _covariate(fit, covariate)
    network = fit.network
    outcome = chosen_outcome(fit.posterior.rate_outcomes, outcome)
    names, left_out = chosen_treatments(fit, among, _MOST_BUBBLE_PANELS + 1)
    names = [treatment for treatment in names if treatment != network.reference]
    if not names:
        raise ModelError("Name a treatment other than the reference, which the effects are against.")
    if fit.design.adjustment:
        points, values, curves, notes = _adjusted_bubbles(fit, fit.design.adjustment, name, names, outcome)
    else:
        points, values, curves, notes = _crude_bubbles(fit, regression, name, names, outcome)
    levels = name in regression.categorical
    first = names[0] if len(names) == 1 else "treatment"
    ruler = Ruler.of_effects(fit.design.scale, fit.design.better, first, network.reference)
    seen = np.concatenate([points["estimate"], curves[:, 0].ravel(), [0.0]])
    if fit.design.adjustment and np.isfinite(curves).any():  # studies' means span little of what the bands do
        seen = np.append(seen, np.nanquantile(curves, [0.05, 0.95]))
    low, high = padded(np.nanmin(seen), np.nanmax(seen), 0.18)

    across = f"Baseline on {network.reference} ({fit.design.scale.link} scale)" if name == BASELINE_RISK else name
    against = f"Against {network.reference}{on_outcome(outcome_label(fit, outcome))}."
    chart, panels = _bubble_grid(names, across, ruler, [against, *notes, left_out])
    ticks, largest = (7, 400) if len(names) == 1 else (5, 150)
    for k, (treatment, axes) in enumerate(zip(names, panels, strict=True)):
        ruler.apply(axes, low, high, along="y", ticks=6)
        if not levels:
            apply_to_covariate(axes, *padded(float(values[0]), float(values[-1]), 0.06), ticks=ticks)
        axes.axhline(float(ruler.shown(0.0)), color=GREY, linewidth=0.7)
        own = points[points["treatment"] == treatment]
        areas = 6 + largest * (points["se"].min() / own["se"]) ** 2
        how: Style = {"facecolors": "#1A1A1A18", "edgecolors": INK, "linewidths": 0.5, "rasterized": len(own) > 300}
        axes.scatter(own["place"], ruler.shown(own["estimate"]), areas, gid="studies", **how)
        _draw_fit(axes, ruler, values, curves[:, :, k], levels)
    return chart
