"""Figures of draws: prior against posterior, and the chains' traces."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyarm.arrays import Floats
from polyarm.model.parameters import Spread
from polyarm.plots.drawing.canvas import grid, title_room
from polyarm.plots.drawing.rulers import Ruler, padded, without_y_axis
from polyarm.plots.drawing.style import (
    BLUE,
    GREEN,
    GREY,
    MARGIN,
    ORANGE,
    RED,
    SMALL,
    Style,
    columns_across,
    page_width,
    styled,
)
from polyarm.plots.naming import outcome_label, parameter_label
from polyarm.plots.selecting import chosen_outcome, of_outcome, on_outcome
from polyarm.results.description import describe_at
from polyarm.results.fitted import Fitted
from polyarm.results.posterior import Posterior
from polyarm.results.wording import effect_form

_MOST_PANELS, _MOST_TRACES, _TRACE_POINTS = 16, 6, 250
_PRIOR: Style = {"color": RED, "linestyle": "--", "linewidth": 1.0}


@dataclass(frozen=True)
class _Quantity:
    name: str
    ruler: Ruler
    row: pd.Series  # its line in a table of estimates
    draws: Callable[[Posterior], Floats]
    support: tuple[float, float] = (-np.inf, np.inf)


def _combination(fit: Fitted, name: str, ruler: Ruler, row: pd.Series, terms: Floats) -> _Quantity:
    """For the row's category, where each has effects of its own."""
    categories = fit.design.likelihood.effect_categories(fit.network)
    category = 0
    if len(categories) > 1:
        category = categories.index(row["category"])
        name += f": {row['category']}"
    return _Quantity(name, ruler, row, lambda posterior: posterior.combine(terms[None])[:, :, 0, category])


def _effect(fit: Fitted, row: pd.Series, outcome: str | None) -> _Quantity:
    ruler = Ruler(form=effect_form(fit.design.scale))
    pair = (row["treatment"], row["versus"])
    if not fit.is_consistent:
        return _combination(fit, " vs ".join(pair), ruler, row, fit.design.terms.comparisons[pair])
    first, second = map(fit.network.treatments.index, pair)
    own = fit.posterior.effect_outcomes.index(outcome)
    return _Quantity(pair[0], ruler, row, lambda of: of.scores[:, :, first, own] - of.scores[:, :, second, own])


def _spread(spread: Spread, row: pd.Series) -> _Quantity:
    support = (-1.0, 1.0) if spread.kind == "correlation" else (0.0, np.inf)
    return _Quantity(parameter_label(spread.name), Ruler(), row, lambda posterior: posterior.spread(spread), support)


def _chosen(
    fit: Fitted, outcome: str | None, most: int, worst: Callable[[pd.Series], float], which: str
) -> tuple[list[_Quantity], str]:
    """The first tau or slope, then the `worst` of the rest; with a note that says `which`, if any is left out."""
    table = of_outcome(fit.relative_effects(), outcome if fit.is_consistent else None)
    effects = [_effect(fit, row, outcome) for _, row in table.iterrows()]
    others = [
        _spread(spread, row)
        for spread, (_, row) in zip(fit.design.spreads, fit.heterogeneity().iterrows(), strict=True)
    ]
    for _, row in fit.coefficients().iterrows():
        name = row["parameter"]
        others.append(_combination(fit, parameter_label(name), Ruler(), row, fit.design.terms.reported[name]))
    ordered = others[:1] + sorted(effects + others[1:], key=lambda quantity: worst(quantity.row))
    note = f"Of {len(ordered)} quantities, those with the {which} are shown." if len(ordered) > most else ""
    return ordered[:most], note


def _density(draws: Floats, at: Floats, support: tuple[float, float]) -> Floats:
    """A normal kernel over binned draws, reflected at the ends of the support."""
    draws = draws.ravel()
    lower, middle, upper = np.quantile(draws, [0.25, 0.5, 0.75])
    spread = min(upper - lower, 1.34 * draws.std()) or 1e-9
    bandwidth = 1.1 * spread * len(draws) ** -0.2
    low, high = max(at[0] - 4 * bandwidth, middle - 40 * spread), min(at[-1] + 4 * bandwidth, middle + 40 * spread)
    counts, edges = np.histogram(draws, 400, (low, max(high, low + bandwidth)))
    centres = (edges[1:] + edges[:-1]) / 2
    images = [centres, *(2 * end - centres for end in support if np.isfinite(end))]
    kernels = sum(np.exp(-(((at[:, None] - image) / bandwidth) ** 2) / 2) for image in images)
    return np.asarray(kernels @ counts / (len(draws) * bandwidth * np.sqrt(2 * np.pi)))


def fill_density(axes: Axes, xs: Floats, heights: Floats) -> None:
    axes.fill([xs[0], *xs, xs[-1]], [0, *heights, 0], color=BLUE, alpha=0.25, linewidth=0)
    axes.plot(xs, heights, color=BLUE, linewidth=1.0, gid="density")
    without_y_axis(axes)


def _overlay(axes: Axes, fit: Fitted, quantity: _Quantity, ticks: int) -> None:
    draws = quantity.draws(fit.posterior)
    ruler = quantity.ruler
    support = quantity.support
    low, high = np.clip(padded(np.quantile(draws, 0.002), np.quantile(draws, 0.998), 0.25), *support)
    at = np.linspace(0.0 if support[0] == 0 else low, high, 80)
    heights = _density(draws, at, support)
    fill_density(axes, ruler.shown(at), heights)
    with np.errstate(all="ignore"):
        prior = quantity.draws(fit.estimates.prior)
    if np.isfinite(prior).all():
        before = _density(prior, at, support)
        heights = np.maximum(heights, np.minimum(before, 2 * heights.max()))
        axes.plot(ruler.shown(at), before, gid="prior", **_PRIOR)
    ruler.apply(axes, at[0], at[-1], ticks=ticks)
    axes.set_ylim(-0.02 * heights.max(), 1.05 * heights.max())


def _contraction(row: pd.Series) -> float:
    return float(np.nan_to_num(row["contraction"], nan=1)) if row.get("bounded", True) else 0.0


def _least_ess(row: pd.Series) -> float:
    return float(min(row["ess_bulk"], row["ess_tail"]))


@styled
def prior_posterior(fit: Fitted, *, outcome: str | None = None) -> Figure:
    """Each posterior density of a `Fit` over its prior, on `outcome` (default: the first), the least moved first."""
    outcome = chosen_outcome(fit.posterior.effect_outcomes, outcome)
    chosen, left_out = _chosen(fit, outcome, _MOST_PANELS, _contraction, "least contraction")
    against = f" against {fit.network.reference}{on_outcome(outcome_label(fit, outcome))}" if fit.is_consistent else ""
    notes = [
        f"Effects are {fit.design.scale.label}s{against}{' (log scale)' if fit.design.scale.is_ratio else ''}.",
        describe_at(fit),
        "Contraction is how far the data narrow the prior, from 0 (not at all) to 1.",
        "A flat prior has no curve." if any(use.prior.name == "flat" for use in fit.design.priors) else "",
        left_out,
    ]
    key = [("Posterior", {"color": BLUE}), ("Prior", _PRIOR)]
    columns, height = (4, 76.0) if len(chosen) > 4 else (max(len(chosen), 2), 110.0)
    columns = columns_across(columns) if len(chosen) > 2 else columns
    room = title_room([quantity.name for quantity in chosen], (page_width() - 2 * MARGIN) / columns - 8)
    chart, cells = grid(len(chosen), columns, height + room, notes, key=key, top=2)
    for quantity, (left, top, width) in zip(chosen, cells, strict=True):
        x, y = left + 6, top + room
        chart.name_panel(x, y + 6, quantity.name, width - 8)
        if not quantity.row.get("bounded", True):
            chart.write(x, y + 15, "not bounded by the data", size=SMALL, color=RED)
        elif not np.isnan(contraction := quantity.row["contraction"]):
            chart.write(x, y + 15, f"contraction {contraction:z.2f}", size=SMALL, color=GREY)
        _overlay(chart.panel(x, y + 21, width - 18, height - 40), fit, quantity, 3 if width < 140 else 5)
    return chart


@styled
def traces(fit: Fitted, *, outcome: str | None = None) -> Figure:
    """The chains of a `Fit` that mixed worst, on `outcome` (default: the first), thinned, with divergences marked."""
    outcome = chosen_outcome(fit.posterior.effect_outcomes, outcome)
    chosen, left_out = _chosen(fit, outcome, _MOST_TRACES, _least_ess, "smallest effective sample size (ESS)")
    chains, length = fit.diverged.shape
    stride = math.ceil(length / _TRACE_POINTS)
    marks = np.unique(np.flatnonzero(fit.diverged.any(axis=0)) // stride) * stride
    notes = [
        f"Value against draw, for {'each chain' if chains <= 4 else 'the first 4 chains'}.",
        f"One draw in {stride} is shown." if stride > 1 else "",
        f"Effects are {fit.design.scale.link_label}s{on_outcome(outcome) if fit.is_consistent else ''}.",
        describe_at(fit),
        left_out,
        "Black ticks mark divergences." if len(marks) else "",
    ]
    chart, cells = grid(len(chosen), columns_across(2), 90, notes, top=8)
    for quantity, (left, top, width) in zip(chosen, cells, strict=True):
        draws = quantity.draws(fit.posterior)[:4, ::stride]
        chart.name_panel(left + 32, top + 9, quantity.name, width - 140)
        diagnostics = f"R-hat {quantity.row['rhat']:.3f}, ESS {_least_ess(quantity.row):,.0f}"
        chart.write(left + width - 8, top + 9, diagnostics, size=SMALL, ha="right", color=GREY)
        axes = chart.panel(left + 32, top + 16, width - 40, 52)
        for chain, colour in zip(draws, (BLUE, ORANGE, GREEN, RED), strict=False):
            axes.plot(np.arange(0, length, stride), chain, color=colour, linewidth=0.4, alpha=0.8)
        axes.plot(marks, np.zeros(len(marks)), "|", color="black", transform=axes.get_xaxis_transform(), gid="diverged")
        Ruler().apply(axes, 0, length, ticks=4)
        Ruler().apply(axes, *padded(draws.min(), draws.max()), along="y", ticks=4)
    return chart
