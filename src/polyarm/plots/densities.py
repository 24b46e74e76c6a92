"""Figures of draws: prior against posterior, and the chains' traces."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyarm.arrays import Floats
from polyarm.plots.canvas import (
    BLUE,
    GREEN,
    GREY,
    MARGIN,
    ORANGE,
    RED,
    SMALL,
    WIDTH,
    Style,
    grid,
    key_height,
    styled,
    title_room,
)
from polyarm.plots.rulers import Ruler, padded, without_ticks
from polyarm.plots.selecting import chosen_outcomes, of_outcome
from polyarm.results.fitted import Fitted
from polyarm.results.posterior import Posterior

_MOST_PANELS, _MOST_TRACES, _TRACE_POINTS = 16, 6, 250
_PRIOR: Style = {"color": RED, "linestyle": "--", "linewidth": 1.0}


@dataclass(frozen=True)
class _Quantity:
    name: str
    ruler: Ruler
    row: pd.Series  # its line in a table of estimates
    draws: Callable[[Posterior], Floats]
    support: tuple[float, float] = (-np.inf, np.inf)


def _effects(fit: Fitted, outcome: str | None) -> list[_Quantity]:
    table, scale, names = fit.relative_effects(), fit.design.scale, fit.network.treatments
    ruler, outcomes = Ruler("", "ratio" if scale.is_ratio else "linear", 0.0), fit.posterior.effect_outcomes

    def effect(row: pd.Series, k: int) -> Callable[[Posterior], Floats]:
        if not fit.is_consistent:
            terms = fit.design.terms.comparisons[row["treatment"], row["versus"]]
            return lambda posterior: posterior.combine(terms[None])[:, :, 0, k % fit.design.effect_width]
        first, second, own = names.index(row["treatment"]), fit.network.reference_index, outcomes.index(outcome)
        return lambda posterior: posterior.scores[:, :, first, own] - posterior.scores[:, :, second, own]

    def name(row: pd.Series) -> str:
        category = f": {row['category']}" if "category" in row else ""
        return str(row["treatment"]) if fit.is_consistent else f"{row['treatment']} vs {row['versus']}{category}"

    rows = (of_outcome(table, outcome) if fit.is_consistent else table).iterrows()
    return [_Quantity(name(row), ruler, row, effect(row, k)) for k, (_, row) in enumerate(rows)]


def _others(fit: Fitted) -> list[_Quantity]:
    """The spreads, and then the slopes and other coefficients."""
    width, reported = fit.design.effect_width, fit.design.terms.reported

    def spread(k: int, row: pd.Series) -> _Quantity:
        support = (-1.0, 1.0) if row["parameter"].startswith("correlation") else (0.0, np.inf)
        return _Quantity(row["parameter"], Ruler(""), row, lambda posterior: posterior.spreads()[1][:, :, k], support)

    def coefficient(k: int, row: pd.Series) -> _Quantity:
        terms, name = reported[row["parameter"]][None], row["parameter"] + f": {row.get('category')}" * (width > 1)
        return _Quantity(name, Ruler("", null=0.0), row, lambda posterior: posterior.combine(terms)[:, :, 0, k % width])

    tables = ((spread, fit.heterogeneity()), (coefficient, fit.coefficients()))
    return [make(k, row) for make, table in tables for k, (_, row) in enumerate(table.iterrows())]


def _chosen(
    fit: Fitted, outcome: str | None, most: int, worst: Callable[[pd.Series], float]
) -> tuple[list[_Quantity], int]:
    """The first tau or slope, then the `worst` of the rest; and how many there were."""
    effects, others = _effects(fit, outcome), _others(fit)
    rest = sorted([*effects, *others[1:]], key=lambda quantity: worst(quantity.row))
    return [*others[:1], *rest][:most], len(effects) + len(others)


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


def _overlay(axes: Axes, fit: Fitted, quantity: _Quantity, ticks: int) -> None:
    draws, ruler, support = quantity.draws(fit.posterior), quantity.ruler, quantity.support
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
    without_ticks(axes, "y")


@styled
def prior_posterior(fit: Fitted, *, outcome: str | None = None) -> Figure:
    """Each posterior density over its prior, those that the data moved least coming first."""
    outcome = chosen_outcomes(fit.posterior.effect_outcomes, outcome)[0]
    chosen, total = _chosen(
        fit, outcome, _MOST_PANELS, lambda row: np.nan_to_num(row["contraction"], nan=1) * row.get("bounded", 1)
    )
    against = f" against {fit.network.reference}{f', on {outcome}' if outcome else ''}" if fit.is_consistent else ""
    notes = [
        f"Effects are {fit.design.scale.label}s{against}{' (log scale)' * fit.design.scale.is_ratio}.",
        "Contraction is 1 − posterior SD / prior SD.",
        *["A flat prior has no curve."] * any(use.prior.name == "flat" for use in fit.design.priors),
        *[f"Of {total} quantities, those with the least contraction are shown."] * (total > len(chosen)),
    ]
    key = [("Posterior", {"color": BLUE}), ("Prior", _PRIOR)]
    columns, height = (4, 76.0) if len(chosen) > 4 else (max(len(chosen), 2), 110.0)
    room = title_room([quantity.name for quantity in chosen], (WIDTH - 2 * MARGIN) / columns - 8)
    chart, cells = grid(len(chosen), columns, height + room, top=key_height(key) + 2, notes=notes)
    chart.key(MARGIN, 8, key)
    for quantity, (left, top, width) in zip(chosen, cells, strict=True):
        bounded, contraction = quantity.row.get("bounded", True), quantity.row["contraction"]
        chart.name_panel(left + 6, top + room + 6, quantity.name, width - 8)
        remark = (
            "not bounded by the data"
            if not bounded
            else ""
            if np.isnan(contraction)
            else f"contraction {contraction:z.2f}"
        )
        chart.write(left + 6, top + room + 15, remark, size=SMALL, color=GREY if bounded else RED)
        _overlay(
            chart.panel(left + 6, top + room + 21, width - 18, height - 40), fit, quantity, 3 if columns == 4 else 5
        )
    return chart


@styled
def traces(fit: Fitted, *, outcome: str | None = None) -> Figure:
    """The chains of the quantities that mixed worst, thinned for drawing, with any divergences marked."""
    outcome = chosen_outcomes(fit.posterior.effect_outcomes, outcome)[0]
    chosen, total = _chosen(fit, outcome, _MOST_TRACES, lambda row: min(row["ess_bulk"], row["ess_tail"]))
    chains, length = fit.values.shape[:2]
    stride, diverged = -(-length // _TRACE_POINTS), np.flatnonzero(fit.diverged.any(axis=0))
    notes = [
        f"Value against draw, for {'each chain' if chains <= 4 else 'the first 4 chains'}.",
        *[f"One draw in {stride} is shown."] * (stride > 1),
        f"Effects are {fit.design.scale.link_label}s{f', on {outcome}' if outcome and fit.is_consistent else ''}.",
        *[f"Of {total} quantities, those with the smallest effective sample size (ESS) are shown."]
        * (total > len(chosen)),
        *["Black ticks mark divergences."] * bool(len(diverged)),
    ]
    chart, cells = grid(len(chosen), 2, 90, top=8, notes=notes)
    for quantity, (left, top, width) in zip(chosen, cells, strict=True):
        row, draws = quantity.row, quantity.draws(fit.posterior)[:4, ::stride]
        chart.name_panel(left + 32, top + 9, quantity.name, width - 140)
        diagnostics = f"R-hat {row['rhat']:.3f}, ESS {min(row['ess_bulk'], row['ess_tail']):,.0f}"
        chart.write(left + width - 8, top + 9, diagnostics, size=SMALL, ha="right", color=GREY)
        axes = chart.panel(left + 32, top + 16, width - 40, 52)
        for chain, colour in zip(draws, (BLUE, ORANGE, GREEN, RED), strict=False):
            axes.plot(np.arange(0, length, stride), chain, color=colour, linewidth=0.4, alpha=0.8)
        marks = np.unique(diverged // stride) * stride
        axes.plot(marks, np.zeros(len(marks)), "|", color="black", transform=axes.get_xaxis_transform(), gid="diverged")
        Ruler("").apply(axes, 0, length, ticks=4)
        Ruler("").apply(axes, *padded(draws.min(), draws.max()), along="y", ticks=4)
    return chart
