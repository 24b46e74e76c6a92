"""Figures of a single trial: its contrasts, its arms, and the leak sweep."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyarm.plots.drawing.canvas import grid, shortened
from polyarm.plots.drawing.marks import MARKS, Row
from polyarm.plots.drawing.rows import CREDIBLE, ESTIMATE, MOST_ROWS, forest
from polyarm.plots.drawing.rulers import Ruler, padded
from polyarm.plots.drawing.style import BLUE, GREY, INK, ORANGE, RED, Style, columns_across, styled
from polyarm.plots.selecting import only
from polyarm.results.wording import capitalised, rows_of
from polyarm.trial.fitted import FittedTrial
from polyarm.trial.leak.sweep import Leak

_POSTERIOR: Style = {"color": BLUE, "marker": "o", "markersize": 3}
_LIKELIHOOD: Style = {"color": GREY, "linestyle": "--", "linewidth": 1.0}
_PREDICTED: Style = {"color": ORANGE, "linestyle": ":", "linewidth": 1.6}
_OBSERVED: Style = {"color": INK, "marker": "o", "markersize": 7, "markerfacecolor": "none", "linestyle": ""}
_IMPROPER: Style = {"color": RED, "marker": "x", "markersize": 5, "linestyle": ""}
_TITLES = {"mean": "Mean", "sd": "SD", "lower": "Lower bound (2.5%)", "upper": "Upper bound (97.5%)"}


def _likelihood_row(record: Any) -> Row:
    if not record.bounded:
        return Row("", text="separation")
    return Row("", (record.estimate, record.lower, record.upper), mark="other")


@styled
def contrasts(trial: FittedTrial) -> Figure:
    """Every pair of arms of a `TrialFit`, with maximum likelihood beside it if it was fitted with `method="ml"`."""
    table = trial.contrasts()
    both = trial.options.method.method == "ml"
    most = MOST_ROWS // 2 if both else MOST_ROWS
    ruler = Ruler.of_effects(trial.data.scale, trial.options.rule.better)
    rows = [Row.of(f"{row.treatment} vs {row.versus}", row) for row in rows_of(table.head(most))]
    notes = [only(most, len(table), "pairs")]
    if not both:
        return forest(rows, ruler, ["Arms", ESTIMATE], notes=notes)
    beside = [_likelihood_row(record) for record in rows_of(trial.maximum_likelihood().head(len(rows)))]
    rows = [row for pair in zip(rows, beside, strict=True) for row in pair]
    key = [(CREDIBLE, MARKS["estimate"]), ("Maximum likelihood, 95% interval", MARKS["other"])]
    return forest(rows, ruler, ["Arms", "Estimate (95% interval)"], key=key, notes=notes)


@styled
def arms(trial: FittedTrial) -> Figure:
    """Each arm's risk, rate or mean in a `TrialFit`, standardised to all the trial's patients."""
    table = trial.absolute()
    ruler = Ruler.of_absolute(trial.data.scale, trial.options.rule.better, trial.data.natural)
    rows = [Row.of(row.treatment, row) for row in rows_of(table.head(MOST_ROWS))]
    return forest(rows, ruler, ["Arm", ESTIMATE], notes=[only(MOST_ROWS, len(table), "arms")])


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
    least = max(0.02 * table["sd"].min() - (high - low), 0) / 2  # so that the integration error does not fill a panel
    Ruler().apply(axes, *padded(values.min(), values.max()), ticks=7)
    Ruler().apply(axes, *padded(low - least, high + least, 0.15), along="y", ticks=6)


@styled
def leak(sweep: Leak | FittedTrial) -> Figure:
    """A contrast against a third arm's outcome, from a `Leak`; given a `TrialFit`, for its first three arms."""
    sweep = sweep if isinstance(sweep, Leak) else sweep.leak()
    key = [("Posterior", _POSTERIOR), ("Maximum likelihood", _LIKELIHOOD), ("Observed", _OBSERVED)]
    if sweep.leaks:
        key.append(("Predicted without refitting", _PREDICTED))
    if sweep.table["improper"].any():
        key.append(("Improper posterior", _IMPROPER))
    notes = [
        f"{capitalised(sweep.measure)} of {sweep.treatment} against {sweep.versus}, whose data stay as they are.",
        f"A level line means that {sweep.other} has no say in it.",
        f"The error of integration is at most {sweep.error:.1g}.",
    ]
    columns = columns_across(2)
    chart, cells = grid(len(_TITLES), columns, 122, notes, key=key, top=4, foot=12)
    for (name, title), (left, top, width) in zip(_TITLES.items(), cells, strict=True):
        chart.write(left + 36, top + 7, title, bold=True)
        _leak_panel(chart.panel(left + 36, top + 15, width - 44, 86), sweep, name)
    for left, top, width in cells[-columns:]:
        chart.write(left + 14 + width / 2, top + 123, shortened(capitalised(sweep.swept), width - 44), ha="center")
    return chart
