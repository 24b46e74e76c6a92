"""Each rebuilt Kaplan-Meier curve over the points that it came from."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from polyarm.data.kaplan_meier import KaplanMeier
from polyarm.errors import InputError
from polyarm.plots.drawing.canvas import Chart, grid, widest
from polyarm.plots.drawing.rulers import Ruler, tick_text
from polyarm.plots.drawing.style import BLUE, GREY, LINE, ORANGE, SMALL, Style, columns_across, styled
from polyarm.reconstruction.arms import Arm
from polyarm.reconstruction.result import Reconstruction

_LEFT, _RIGHT, _HEAD, _PLOT, _FOOT = 46.0, 14.0, 24.0, 130.0, 48.0
_MOST_MARKS = 1500  # of points or of censorings, in one panel
_POINTS: Style = {"color": ORANGE, "marker": "o", "markersize": 3, "markeredgewidth": 0, "linestyle": ""}
_CURVE: Style = {"color": BLUE, "linewidth": 0.9}
_CENSORED: Style = {"color": BLUE, "marker": "|", "markersize": 4, "markeredgewidth": 0.4, "linestyle": ""}
_KEY = (("Digitised points", _POINTS), ("Rebuilt curve", _CURVE), ("Censored", _CENSORED))
_NOTE = "Survival against time. Under each panel are the numbers at risk, as given and as rebuilt."


def _thinned(count: int) -> slice:
    return slice(None, None, count // _MOST_MARKS + 1)


def _time_text(time: float, _: object = None) -> str:
    return tick_text(float(f"{time:.4g}"))


def _with_room(places: list[float], room: float) -> list[int]:
    """Which of the places along a line to write at."""
    kept = [0]
    for k, place in enumerate(places):
        if place - places[kept[-1]] >= room:
            kept.append(k)
    return kept


def _draw(chart: Chart, arm: Arm, curve: KaplanMeier, left: float, top: float, width: float) -> None:
    end = 1.02 * max(arm.time.max(), arm.table_time[-1])
    axes = chart.panel(left, top, width, _PLOT)
    shown = _thinned(len(arm.time))
    axes.plot(arm.time[shown], arm.survival[shown], gid="given", clip_on=False, **_POINTS)
    axes.plot(*curve.steps(), drawstyle="steps-post", gid="rebuilt", **_CURVE)
    censored = curve.censored[_thinned(len(curve.censored))]
    axes.plot(censored, curve.survival_at(censored), **_CENSORED)
    Ruler(form="risk").apply(axes, 0, 1.03, along="y")
    axes.set_xlim(0, end)

    rows = {"Given": arm.at_risk, "Rebuilt": curve.at_risk(arm.table_time)}
    places = (left + width * arm.table_time / end).tolist()
    room = widest([f"{arm.at_risk[0]:.0f}", *map(_time_text, arm.table_time)], SMALL) + 4
    kept = _with_room(places, room)
    if arm.table_time[-1] > end / 2:
        axes.set_xticks(np.take(arm.table_time, kept))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(_time_text)
    for line, (name, counts) in enumerate(rows.items()):
        y = top + _PLOT + 23 + LINE * line
        chart.write(left - _LEFT, y, name, size=SMALL, color=GREY)
        for k in kept:
            chart.write(places[k], y, f"{counts[k]:.0f}", size=SMALL, ha="center")


@styled
def reconstruction(result: Reconstruction) -> Figure:
    """A panel for each arm: the rebuilt curve over the digitised points, and both sets of numbers at risk."""
    if not isinstance(result, Reconstruction):
        raise InputError("This figure needs the inputs too. Give it pa.Reconstruction.of(curve, at_risk).")
    count = len(result.arms)
    chart, cells = grid(count, min(count, columns_across(2)), _HEAD + _PLOT + _FOOT, [_NOTE], key=_KEY)
    for arm, curve, (left, top, width) in zip(result.arms, result.curves, cells, strict=True):
        inner = width - _LEFT - _RIGHT
        chart.name_panel(left + _LEFT, top + _HEAD - 8, arm.name, inner)
        _draw(chart, arm, curve, left + _LEFT, top + _HEAD, inner)
    return chart
