"""Figures of every treatment at once: the league heat map, the rank matrix and cumulative ranks."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from polyarm.arrays import Floats
from polyarm.errors import ModelError
from polyarm.findings import listed
from polyarm.plots.drawing.canvas import Chart, grid, shortened, title_room, widest
from polyarm.plots.drawing.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    LIGHT,
    MARGIN,
    ORANGE,
    RED,
    SMALL,
    Key,
    Style,
    columns_across,
    page_width,
    styled,
)
from polyarm.plots.naming import outcome_label
from polyarm.plots.selecting import chosen_outcome, chosen_outcomes, chosen_treatments, of_outcome, on_outcome
from polyarm.rendering.numbers import column_decimals, estimate_figures, percent
from polyarm.rendering.pages import colour as shade_colour
from polyarm.results.description import correction_marks, describe_at
from polyarm.results.fitted import Fitted
from polyarm.results.pairwise import league_key, league_shades, pair_quantiles
from polyarm.results.ranking import best_first
from polyarm.results.wording import capitalised, effect_form, on, rows_of

LEAGUE_COLOURS = LinearSegmentedColormap.from_list("league", list(map(shade_colour, (-1, 0, 1)))).with_extremes(
    bad=shade_colour(np.nan)
)
_RANK_COLOURS = LinearSegmentedColormap.from_list("ranks", ["#FFFFFF", "#7DB8DD", BLUE, "#003A5C"])
_MOST_LEAGUE, _MOST_NUMBERED, _MOST_RANKED, _MOST_CURVES = 60, 20, 50, 48
_SUCRA = "P(best) is the probability of rank 1. SUCRA is the share of rivals that a treatment is expected to beat."
_OUTCOME_STYLES = [(BLUE, "-"), (RED, "--"), (GREEN, "-."), (ORANGE, ":"), (INK, "-")]


def _cells(chart: Chart, left: float, top: float, cell: tuple[float, float], values: Floats, **how: Any) -> Axes:
    rows, columns = values.shape
    axes = chart.panel(left, top, cell[0] * columns, cell[1] * rows)
    axes.pcolormesh(values, edgecolors="white", linewidth=0.5, **how)
    axes.set(xlim=(0, columns), ylim=(rows, 0))
    axes.set_axis_off()
    return axes


def _league_legend(fit: Fitted, shades: Floats) -> Key:
    entries = list(zip(league_key(fit.network), (1.0, 0.0), strict=True))
    if np.isnan(shades).any():
        entries.append(("not bounded by the data", np.nan))
    swatch: Style = {"linestyle": "", "marker": "s", "markersize": 8}
    return [(capitalised(text), swatch | {"color": LEAGUE_COLOURS(shade)}) for text, shade in entries]


def _league_map(fit: Fitted, labels: Sequence[str], shades: Floats, quantiles: Floats, notes: Sequence[str]) -> Chart:
    count = len(labels)
    known = np.isfinite(shades) & ~np.eye(count, dtype=bool)
    numbered = count <= _MOST_NUMBERED
    clear = known & (quantiles[1] * quantiles[2] > 0)
    form = effect_form(fit.design.scale)
    decimals = column_decimals(quantiles[:, known].T.tolist(), form)
    texts = {}
    for i, j in np.argwhere(known & numbered).tolist():
        median, lower, upper = quantiles[:, i, j]
        numbers = [text.replace("-", "−") for text in estimate_figures(median, lower, upper, form, decimals)]
        texts[i, j] = numbers[0], f"({numbers[1]}, {numbers[2]})"
    left, top = MARGIN + widest(labels) + 5, MARGIN + (0.71 if numbered else 1) * widest(labels) + 10
    small = SMALL if count <= 8 else 6.0
    cell = (max(widest([text[1] for text in texts.values()], small) + 6, 48), 22.0) if numbered else (10.5, 10.5)
    overhang = max(0.71 * numbered * widest([text]) - cell[0] * (count - k - 0.5) for k, text in enumerate(labels))
    width = max(left + cell[0] * count + max(overhang, 0) + 2 * MARGIN, 320)
    bottom = top + cell[1] * count

    chart = Chart.sized(width, bottom + 6, notes, _league_legend(fit, shades))
    axes = _cells(chart, left, top, cell, shades, cmap=LEAGUE_COLOURS, vmin=-1, vmax=1)
    axes.plot([0, count], [0, count], color=LIGHT, linewidth=0.5)
    for k, label in enumerate(labels):
        chart.write(left - 4, top + cell[1] * (k + 0.5), label, ha="right")
        chart.write(left + cell[0] * (k + 0.5), top - 5, label, rotation=45 if numbered else 90)
    for (i, j), (median, bounds) in texts.items():
        x, y = left + cell[0] * (j + 0.5), top + cell[1] * i
        chart.write(x, y + 7, median, ha="center", size=small + 1, bold=bool(clear[i, j]))
        chart.write(x, y + 16, bounds, ha="center", size=small)
    if not numbered:
        axes.plot(*(np.argwhere(clear)[:, ::-1].T + 0.5), ".", color=INK, markersize=2.5)
    return chart


@styled
def league(fit: Fitted, outcome: str | None = None, *, among: Sequence[str] | None = None) -> Figure:
    """Every treatment of a `Fit` against every other. Past 20 treatments, colours only.

    Parameters
    ----------
    outcome
        The outcome to show. Default: the first.
    among
        The treatments to show. Default: all or, in a large network, the best-studied.
    """
    outcomes = fit.posterior.effect_outcomes
    outcome = chosen_outcome(outcomes, outcome)
    names, left_out = chosen_treatments(fit, among, _MOST_LEAGUE)
    order = [t for t in best_first(fit.estimates) if fit.network.treatments[t] in names]
    quantiles = pair_quantiles(fit.estimates, outcomes.index(outcome))
    shades = league_shades(fit.estimates, quantiles)[np.ix_(order, order)]
    quantiles = quantiles[:, order][:, :, order]
    marked, stars = correction_marks(fit)
    labels = [shortened(marked[fit.network.treatments[t]], 200) for t in order]
    about = f"{capitalised(fit.design.scale.label)} of row against column{on_outcome(outcome_label(fit, outcome))}"
    about += ": median (95% credible interval). Bold" if len(order) <= _MOST_NUMBERED else ". A dot"
    about += f": the interval does not include {int(fit.design.scale.is_ratio)}."
    about += f" Deeper colours are larger effects.{describe_at(fit)}"
    return _league_map(fit, labels, shades, quantiles, [about, left_out, *stars])


def _ranking(
    fit: Fitted, among: Sequence[str] | None, bounded: bool, most: int
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The table with a `label` for each row, the treatments to show in the first outcome's order, and notes."""
    table = fit.ranks(among, bounded=bounded)
    if table.empty:
        raise ModelError(
            "There is nothing to rank: that needs consistency, and two treatments whose contrast the data bound."
        )
    names = list(dict.fromkeys(table["treatment"]))
    notes = [describe_at(fit)]
    if left_out := [name for name in fit.unbounded if name not in names and (among is None or name in among)]:
        notes.append(f"Ranked without {listed(left_out)}, which the data do not bound.")
    if not table["bounded"].all():
        notes.append("† Not bounded by the data: these ranks are the prior's, and displace all the others.")
    if len(names) > most:
        notes.append(f"Of {len(names)} treatments, only the {most} with the highest SUCRA are shown.")
    labels, stars = correction_marks(fit)
    shown = [
        shortened(labels[row.treatment], page_width() * 0.42) + ("" if row.bounded else " †") for row in rows_of(table)
    ]
    return table.assign(label=shown), names[:most], notes + stars


def _rank_panel(chart: Chart, rows: Sequence[Any], left: float, top: float, cell: tuple[float, float]) -> None:
    shares = np.array([row.probabilities[: len(rows)] for row in rows])
    axes = _cells(chart, left, top, cell, np.sqrt(shares), cmap=_RANK_COLOURS, vmin=0, vmax=1)
    axes.add_patch(Rectangle((0, 0), 1, len(rows), fill=False, edgecolor=INK, linewidth=1, clip_on=False, gid="best"))
    right = left + cell[0] * len(rows)
    numbered = cell[0] >= 14
    for rank in range(1, len(rows) + 1):
        if numbered or rank == 1 or rank % (5 if cell[0] >= 3 else 20) == 0:
            chart.write(left + cell[0] * (rank - 0.5), top - 6, str(rank), size=SMALL, ha="center", bold=rank == 1)
    for x, name in ((right + 40, "P(best)"), (right + 80, "SUCRA")):
        chart.write(x, top - 6, name, ha="right", bold=True)
    for k, row in enumerate(rows):
        y = top + cell[1] * (k + 0.5)
        chart.write(left - 4, y, row.label, ha="right")
        chart.write(right + 40, y, percent(row.p_best), ha="right")
        chart.write(right + 80, y, percent(row.sucra, 0), ha="right")
        for rank in np.flatnonzero(shares[k] >= 0.005).tolist() if numbered else ():
            colour = "white" if shares[k, rank] > 0.3 else INK
            x = left + cell[0] * (rank + 0.5)
            chart.write(x, y, f"{min(100 * shares[k, rank], 99):.0f}", size=SMALL, ha="center", color=colour)


@styled
def ranks(
    fit: Fitted, *, outcome: str | None = None, among: Sequence[str] | None = None, bounded: bool = True
) -> Figure:
    """The probability of each rank in a `Fit`, with the treatments in one order for all outcomes.

    Parameters
    ----------
    outcome
        The one outcome to show. Default: all.
    among
        The treatments to rank. Default: all.
    bounded
        False also ranks treatments that the data do not bound.
    """
    table, names, notes = _ranking(fit, among, bounded, _MOST_RANKED)
    outcomes = chosen_outcomes(fit.posterior.effect_outcomes, outcome)
    left = MARGIN + widest([row.label for row in rows_of(table) if row.treatment in names]) + 6
    across = float(np.clip((page_width() - left - 80 - MARGIN) / len(names), 1, 60))
    cell = (across, 11.0 if len(names) > 24 else 12.5 if len(names) > 8 else 18.0)
    height = cell[1] * len(names) + 34
    about = "Cells give the probability (%) of each rank." if across >= 14 else "Darker cells are more probable ranks."
    chart = Chart.sized(left + across * len(names) + 80 + MARGIN, height * len(outcomes), [about, _SUCRA, *notes])
    for k, name in enumerate(outcomes):
        own = {row.treatment: row for row in rows_of(of_outcome(table, name))}
        title = shortened(f"Rank{on(outcome_label(fit, name))} (1 is best)", chart.points[0] - 2 * MARGIN, bold=True)
        chart.write(min(left, chart.points[0] - MARGIN - widest([title], bold=True)), k * height + 9, title, bold=True)
        _rank_panel(chart, [own[treatment] for treatment in names], left, k * height + 28, cell)
    return chart


@styled
def cumulative_ranks(fit: Fitted, *, among: Sequence[str] | None = None, bounded: bool = True) -> Figure:
    """For each treatment of a `Fit`, the probability of each rank or better. The area under its curve is its SUCRA.

    Parameters
    ----------
    among
        The treatments to rank. Default: all.
    bounded
        False also ranks treatments that the data do not bound.
    """
    table, names, notes = _ranking(fit, among, bounded, _MOST_CURVES)
    outcomes = fit.posterior.effect_outcomes
    count = table["treatment"].nunique()
    styles = [{"color": colour, "linestyle": line} for colour, line in _OUTCOME_STYLES] * len(outcomes)
    key = [(name, style) for name, style in zip(outcomes, styles, strict=False) if name]
    columns = min(len(names), columns_across(4))
    height = 64.0 if len(names) > 8 else 96.0
    notes = [
        "Probability of each rank or better, against rank (1 is best).",
        "The percentages are the area under each curve (SUCRA), which is largest for the best.",
        *notes,
    ]
    room = title_room(list(table["label"][table["treatment"].isin(names)]), (page_width() - 2 * MARGIN) / columns - 16)
    chart, cells = grid(len(names), columns, height + room, notes, key=key, top=2, foot=4)
    steps = np.arange(1, count + 1)
    for name, (left, top, width) in zip(names, cells, strict=True):
        rows = rows_of(table[table["treatment"] == name])
        left = left + 16
        top = top + 14 + room
        width = width - 24
        tall = height - 28
        chart.name_panel(left, top - 7, rows[0].label, width + 8)
        # Strokes on the figure, because several dozen axes would take seconds.
        chart.stroke([left, left, left + width], [top, top + tall, top + tall], color=GREY, linewidth=0.6)
        write_tick = partial(chart.write, size=SMALL, ha="right", color=GREY)
        write_tick(left - 3, top + tall, "0")
        write_tick(left - 3, top + 1, "1")
        write_tick(left, top + tall + 6, "1", ha="left")
        write_tick(left + width, top + tall + 6, str(count))
        high = rows[0].sucra > 0.5
        for k, (row, style) in enumerate(zip(rows, styles, strict=False)):
            xs, ys = left + width * (steps - 1) / (count - 1), top + tall * (1 - np.cumsum(row.probabilities))
            chart.stroke(xs.tolist(), ys.tolist(), gid="curve", **style)
            x, y = (left + width, top + tall - 8 * (len(rows) - k) + 2) if high else (left + 4, top + 4 + 8 * k)
            chart.write(x, y, percent(row.sucra, 0), size=SMALL, ha="right" if high else "left", color=style["color"])
    return chart
