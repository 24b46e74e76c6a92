"""Figures with a point for each study or arm: leverage against deviance, and the bubble plot of a regression."""

from collections.abc import Sequence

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
from polyarm.plots.drawing.canvas import Chart, backing, grid, shortened, text_width, title_room, wrapped
from polyarm.plots.drawing.rulers import Ruler, padded
from polyarm.plots.drawing.style import (
    BLUE,
    GREY,
    INK,
    LIGHT,
    MARGIN,
    RED,
    SMALL,
    Style,
    columns_across,
    page_width,
    styled,
)
from polyarm.plots.naming import outcome_label, study_labels
from polyarm.plots.selecting import chosen_outcome, chosen_treatments, on_outcome
from polyarm.results.fitted import Fitted
from polyarm.results.wording import rows_of

_MOST_BUBBLE_PANELS, _MOST_NAMED, _MOST_VECTOR_POINTS = 12, 8, 1500
_CURVE_DRAWS = 4000


def plane(x: Ruler, y_label: str, limits: Sequence[float], notes: Sequence[str]) -> tuple[Chart, Axes]:
    """One panel; `limits` are left, right, bottom and top."""
    width, height = page_width() - 64, 210
    label = wrapped(x.label, width)
    chart = Chart.sized(page_width(), height + 32 + 10 * len(label), notes)
    axes = chart.panel(50, 8, width, height)
    x.apply(axes, *limits[:2], ticks=int(width // 45) + 1)
    Ruler().apply(axes, *limits[2:], along="y")
    for k, line in enumerate(label):
        chart.write(50 + width / 2, height + 30 + 10 * k, line, ha="center")
    chart.write(10, 8 + height / 2, y_label, ha="center", rotation=90)
    return chart, axes


def dots(axes: Axes, xs: Floats, ys: Floats) -> None:
    """Thousands of points become a picture, to keep a vector file small."""
    many = len(xs) > _MOST_VECTOR_POINTS
    size, alpha = (2, 0.4) if many else (4, 0.7)
    axes.plot(xs, ys, "o", color=BLUE, markersize=size, markeredgewidth=0, alpha=alpha, rasterized=many, gid="points")


def name_points(chart: Chart, axes: Axes, xs: Floats, ys: Floats, names: Sequence[str]) -> None:
    """Beside each of the first few points, on a side that is inside the panel and free of points and other names."""
    places = axes.transData.transform(np.column_stack([xs, ys])) * 72 / chart.dpi
    (least, floor), (most, ceiling) = axes.bbox.get_points() * 72 / chart.dpi
    points = [line.get_xydata() for line in axes.lines if line.get_linestyle() == "None"]
    taken = [(x - 2, x + 2, y) for x, y in axes.transData.transform(np.vstack(points)) * 72 / chart.dpi]
    for (x, y), name in zip(places[:_MOST_NAMED], names, strict=False):
        text = shortened(name, 150, SMALL)
        width, outward = text_width(text, SMALL), 1 if x > (least + most) / 2 else -1
        after, before, within = x + 5, x - 5 - width, min(max(x - width / 2, least + 2), most - width - 2)
        beside = [(start, lift) for lift in (0, 9.5, -9.5) for start in (after, before)[::outward]]
        for start, lift in [*beside, (within, 10), (within, -10)]:
            free = all(
                start > end or start + width < begin or abs(y + lift - level) > 8.5 for begin, end, level in taken
            )
            if free and least < start < most - width and floor + 4 < y + lift < ceiling:
                taken.append((start, start + width, y + lift))
                edge, align = (start + width, "right") if start == before else (start, "left")
                chart.write(edge, chart.points[1] - y - lift, text, size=SMALL, ha=align, bbox=backing())
                break


def stand_out(chart: Chart, axes: Axes, fit: Fitted, points: pd.DataFrame, x: str, y: str) -> None:
    """Named triangles for some of a fit's data points, at their columns `x` and `y`."""
    axes.plot(points[x], points[y], "^", color=RED, markersize=4.5, gid="poor")
    labels = study_labels(fit.network)
    names = [labels[row.study] + (f": {row.treatment}" if row.treatment else "") for row in rows_of(points)]
    name_points(chart, axes, points[x].to_numpy(), points[y].to_numpy(), names)


@styled
def deviance(fit: Fitted) -> Figure:
    """Leverage against the deviance residual in a `Fit`. Points that add more than 3 to the DIC are named."""
    table = fit.residual_deviance()
    size = table["data_points"].clip(lower=1)
    table = table.assign(x=table["residual"] / np.sqrt(size), y=table["leverage"] / size)
    table = table.assign(share=table["x"] ** 2 + table["y"]).sort_values("share", ascending=False)
    reach, totals = max(2.0, 1.3 * table["x"].abs().max()), fit.dic()
    notes = [
        "Residual deviance {residual_deviance:,.1f} on {data_points:,} data points.".format(**totals),
        f"The model has {totals['pd']:,.1f} effective parameters; a point's leverage is its share of them.",
        "The curves join points that add 1, 2 and 3 to the DIC; triangles add more, and are named where there is room.",
        "An arm or study with several data points is shown by their mean." if size.max() > 1 else "",
    ]
    limits = (-reach, reach, min(-0.2, table["y"].min() - 0.25), max(3.2, 1.1 * table["y"].max()))
    chart, axes = plane(Ruler("Deviance residual (above zero: more than the model expects)"), "Leverage", limits, notes)
    for level in (1, 2, 3):
        along = np.linspace(-1, 1, 41) * np.sqrt(level)
        axes.plot(along, level - along**2, color=GREY if level == 3 else LIGHT, linewidth=0.7)
    poor, rest = table[table["share"] > 3], table[table["share"] <= 3]
    dots(axes, rest["x"].to_numpy(), rest["y"].to_numpy())
    stand_out(chart, axes, fit, poor, "x", "y")
    return chart


def _crude_against(fit: Fitted, outcome: str | None, versus: str) -> pd.DataFrame:
    """Each study's own estimates against one treatment, with 0.5 added in a study that has a zero cell.

    `informative` is false where both arms have no events, or nothing but events.
    """
    network = fit.network
    scale, name = fit.design.scale, outcome or outcome_names(network)[-1]
    table = crude_estimates(network, scale, correction=0.5)
    table = table.assign(informative=crude_estimates(network, scale)["estimate"].notna())
    table = table[(table["outcome"] == name) & ((table["versus"] == versus) | (table["treatment"] == versus))]
    flip = (table["treatment"] == versus).to_numpy()
    swaps = {"treatment": "versus", "versus": "treatment", "arm": "versus_arm", "versus_arm": "arm"}
    turned = {one: np.where(flip, table[other], table[one]) for one, other in swaps.items()}
    return table.assign(estimate=np.where(flip, -1, 1) * table["estimate"], **turned)


def _covariate(fit: Fitted, name: str | None) -> tuple[Regression, str]:
    regression = fit.design.regression
    if regression is None or not fit.is_consistent:
        raise ModelError("A bubble plot needs a fit with --regression, and with consistency assumed.")
    if name is not None and name not in regression.centre:
        raise ModelError(f"{name!r} is not a covariate of the regression, which has {listed(list(regression.centre))}.")
    return regression, name or next(iter(regression.centre))


def _fitted(fit: Fitted, name: str, values: Sequence[float | str], shown: Sequence[str], outcome: int) -> Floats:
    """(value, quantile, treatment shown): against the reference; NaN where the data do not bound the effect there."""
    found, reference = [], fit.network.reference_index
    treatments = [fit.network.treatments.index(treatment) for treatment in shown]
    thinned = fit.with_draws(fit.posterior.thinned(_CURVE_DRAWS))
    for value in values:
        there = thinned.reported(at=dict(fit.model.at) | {name: value})
        scores, cluster = there.posterior.scores[:, :, :, outcome], there.estimates.support.cluster
        quantiles = np.quantile(scores[:, :, treatments] - scores[:, :, [reference]], [0.5, 0.025, 0.975], axis=(0, 1))
        found.append(np.where(cluster[treatments] == cluster[reference], quantiles, np.nan))
    return np.array(found)


def _bubble_places(
    fit: Fitted, regression: Regression, name: str, crude: pd.DataFrame
) -> tuple[Floats, Sequence[float | str]]:
    """Each study's place along the axis, and the values to draw the fit at: the levels, or a grid."""
    if name == BASELINE_RISK:
        observed = crude_arms(fit.network, fit.design.scale, correction=0.5)[0][:, -1]
        places = observed[crude["versus_arm"]]
        return places, np.linspace(places.min(), places.max(), 21).tolist()
    column = regression.observed[name]
    if name in regression.categorical:
        levels = sorted(set(column))
        jitter = 0.5 * (np.arange(len(crude)) * 0.618 % 1) - 0.4
        return np.array([levels.index(level) for level in column.iloc[crude["arm"]]]) + jitter, levels
    return column.to_numpy()[crude["arm"]], np.linspace(*regression.observed_range(name), 21).tolist()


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


def _bubble_notes(fit: Fitted, regression: Regression, name: str, outcome: str | None) -> list[str]:
    rest = {key: value for key, value in regression.settle(dict(fit.model.at)).items() if key != name}
    about = [
        f"Against {fit.network.reference}{on_outcome(outcome_label(fit, outcome))}.",
        "Circles are the studies that compare the two directly, with area by precision.",
        f"Blue: the fitted median and 95% credible interval{f', at {describe_values(rest)}' if rest else ''}.",
    ]
    if name == BASELINE_RISK:
        about.append(
            "Studies stand at their observed baseline, whose error exaggerates a slope; the fit uses the true one."
        )
    return about


def _bubble_grid(names: Sequence[str], across: str, ruler: Ruler, notes: Sequence[str]) -> tuple[Chart, list[Axes]]:
    """A named panel for each treatment, with the labels that they share."""
    columns, height = (1, 230.0) if len(names) == 1 else (2, 140.0) if len(names) <= 4 else (3, 115.0)
    columns = columns_across(columns)
    width = (page_width() - 2 * MARGIN - 12) / columns
    room = title_room(names, width - 32)
    height += room
    chart, cells = grid(len(names), columns, height, notes, top=20, foot=14)
    bottom, panels = cells[-1][1] + height, []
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

    Parameters
    ----------
    covariate
        One of the regression's. Default: the first.
    outcome
        The outcome to show. Default: the first.
    among
        The treatments to show. Default: all or, in a large network, the best-studied.
    """
    (regression, name), network = _covariate(fit, covariate), fit.network
    outcome = chosen_outcome(fit.posterior.rate_outcomes, outcome)
    names, left_out = chosen_treatments(fit, among, _MOST_BUBBLE_PANELS + 1)
    names = [treatment for treatment in names if treatment != network.reference]
    if not names:
        raise ModelError("Name a treatment other than the reference, which the effects are against.")
    crude = _crude_against(fit, outcome, network.reference)
    places, values = _bubble_places(fit, regression, name, crude)
    crude = crude.assign(place=places).query("informative and treatment in @names")
    outcomes, levels = fit.posterior.effect_outcomes, name in regression.categorical
    curves = _fitted(fit, name, values, names, outcomes.index(outcome) if outcome in outcomes else 0)
    first = names[0] if len(names) == 1 else "treatment"
    ruler = Ruler.of_effects(fit.design.scale, fit.design.better, first, network.reference)
    seen = np.concatenate([crude["estimate"], curves[:, 0].ravel(), [0.0]])
    low, high = padded(np.nanmin(seen), np.nanmax(seen), 0.18)

    across = f"Baseline on {network.reference} ({fit.design.scale.link} scale)" if name == BASELINE_RISK else name
    chart, panels = _bubble_grid(names, across, ruler, [*_bubble_notes(fit, regression, name, outcome), left_out])
    ticks, largest = (7, 400) if len(names) == 1 else (5, 150)
    for k, (treatment, axes) in enumerate(zip(names, panels, strict=True)):
        ruler.apply(axes, low, high, along="y", ticks=6)
        if not levels:
            Ruler().apply(axes, *padded(float(values[0]), float(values[-1]), 0.06), ticks=ticks)
        axes.axhline(float(ruler.shown(0.0)), color=GREY, linewidth=0.7)
        own = crude[crude["treatment"] == treatment]
        areas = 6 + largest * (crude["se"].min() / own["se"]) ** 2
        how: Style = {"facecolors": "#1A1A1A18", "edgecolors": INK, "linewidths": 0.5, "rasterized": len(own) > 300}
        axes.scatter(own["place"], ruler.shown(own["estimate"]), areas, gid="studies", **how)
        _draw_fit(axes, ruler, values, curves[:, :, k], levels)
    return chart
