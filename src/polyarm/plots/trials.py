"""Figures of a single trial: its contrasts, its arms, and the leak sweep."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyarm.plots.canvas import (
    BLUE,
    GREY,
    INK,
    MARGIN,
    ORANGE,
    RED,
    WIDTH,
    Chart,
    Style,
    key_height,
    sentence,
    shortened,
    styled,
)
from polyarm.plots.rows import ESTIMATE, MARKS, MOST_ROWS, Row, figures, forest
from polyarm.plots.rulers import Ruler, padded
from polyarm.results.wording import rows_of
from polyarm.trial.fitted import FittedTrial
from polyarm.trial.leak.sweep import Leak

_POSTERIOR: Style = {"color": BLUE, "marker": "o", "markersize": 3}
_LIKELIHOOD: Style = {"color": GREY, "linestyle": "--", "linewidth": 1.0}
_PREDICTED: Style = {"color": ORANGE, "linestyle": ":", "linewidth": 1.6}
_OBSERVED: Style = {"color": INK, "marker": "o", "markersize": 7, "markerfacecolor": "none", "linestyle": ""}
_IMPROPER: Style = {"color": RED, "marker": "x", "markersize": 5, "linestyle": ""}
_TITLES = {"mean": "Mean", "sd": "SD", "lower": "Lower bound (2.5%)", "upper": "Upper bound (97.5%)"}


@styled
def contrasts(trial: FittedTrial) -> Figure:
    """Every pair of arms, with maximum likelihood beside it if the trial was fitted with `method="ml"`."""
    table, both = trial.contrasts(), trial.options.method.method == "ml"
    ruler = Ruler.of_effects(trial.data.scale, trial.options.rule.better, "the first", "the second")
    shown, rows = rows_of(table.head(MOST_ROWS // (1 + both))), []
    for k, row in enumerate(shown):
        rows.append(Row.of(f"{row.treatment} vs {row.versus}", row, ruler))
        if both:
            ml = trial.maximum_likelihood().iloc[k]
            estimate = (ml["estimate"], ml["lower"], ml["upper"])
            rows.append(
                Row("", estimate, (figures(estimate, ruler),), "other")
                if ml["bounded"]
                else Row("", None, ("separation",))
            )
    key = [
        ("Median and 95% credible interval", MARKS["estimate"]),
        ("Maximum likelihood, 95% interval", MARKS["other"]),
    ]
    notes = [f"Only the first {len(shown)} of {len(table):,} pairs are shown."] * (len(shown) < len(table))
    return forest(rows, ruler, ["Arms", "Estimate (95% interval)" if both else ESTIMATE], key=key * both, notes=notes)


@styled
def arms(trial: FittedTrial) -> Figure:
    """Each arm's risk, rate or mean, standardised to all the trial's patients."""
    table, risks, better = trial.absolute(), trial.data.scale.gives_risks, trial.options.rule.better
    ruler = Ruler(
        sentence(trial.data.natural) + (f" ({better} is better)" if better else ""), "percent" if risks else "linear"
    )
    rows = [Row.of(row.treatment, row, ruler) for row in rows_of(table.head(MOST_ROWS))]
    notes = [f"Only the first {MOST_ROWS} of {len(table)} arms are shown."] * (len(table) > MOST_ROWS)
    return forest(rows, ruler, ["Arm", ESTIMATE], notes=notes)


def _leak_panel(axes: Axes, sweep: Leak, name: str) -> None:
    table = sweep.table
    values, observed = table["value"], table[table["observed"]]
    lines: list[tuple[Any, Style]] = [(table[name], _POSTERIOR | {"gid": name})]
    if name != "sd":
        lines.append((table["ml_estimate" if name == "mean" else f"ml_{name}"], _LIKELIHOOD))
    if name == "mean" and sweep.leaks:
        lines.append((observed["mean"].item() + table["predicted_change"], _PREDICTED))
    for line, style in lines:
        axes.plot(values, line, **style)
    axes.plot(observed["value"], observed[name], **_OBSERVED)
    improper = values[table["improper"]]
    axes.plot(improper, 0.06 + 0 * improper, transform=axes.get_xaxis_transform(), **_IMPROPER)
    seen = np.concatenate([line for line, _ in lines])
    low, high = seen[np.isfinite(seen)].min(), seen[np.isfinite(seen)].max()
    least = (
        max(0.02 * table["sd"].min() - (high - low), 0) / 2
    )  # so that the error of integration does not fill a panel
    Ruler("").apply(axes, *padded(values.min(), values.max()), ticks=7)
    Ruler("").apply(axes, *padded(low - least, high + least, 0.15), along="y", ticks=6)


@styled
def leak(sweep: Leak | FittedTrial) -> Figure:
    """A contrast against a third arm's outcome, from `trial.leak(...)`; given the trial, for its first three arms."""
    sweep = sweep if isinstance(sweep, Leak) else sweep.leak()
    key = [("Posterior", _POSTERIOR), ("Maximum likelihood", _LIKELIHOOD), ("Observed", _OBSERVED)]
    key += [("Predicted without refitting", _PREDICTED)] * sweep.leaks
    key += [("Improper posterior", _IMPROPER)] * bool(sweep.table["improper"].any())
    notes = [
        f"{sentence(sweep.measure)} of {sweep.treatment} against {sweep.versus}, whose data stay as they are.",
        f"A level line means that {sweep.other} has no say in it.",
        f"The error of integration is at most {sweep.error:.1g}.",
    ]
    top, width, height = key_height(key) + 4, (WIDTH - 2 * MARGIN) / 2, 122
    chart = Chart.sized(WIDTH, top + 2 * height + 12, notes)
    chart.key(MARGIN, 8, key)
    for k, (name, title) in enumerate(_TITLES.items()):
        left, y = MARGIN + k % 2 * width + 36, top + k // 2 * height
        chart.write(left, y + 7, title, bold=True)
        _leak_panel(chart.panel(left, y + 15, width - 44, height - 36), sweep, name)
        if k > 1:
            chart.write(
                left + (width - 44) / 2, y + height + 1, shortened(sentence(sweep.swept), width - 44), ha="center"
            )
    return chart
