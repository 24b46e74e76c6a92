"""A forest's rows, and their marks on an axis: points with intervals, diamonds, and the band of equivalence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Literal, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from polyarm.arrays import Floats
from polyarm.plots.drawing.rulers import Estimate, Ruler, interval_limits, padded, without_y_axis
from polyarm.plots.drawing.style import BLUE, GREY, INK, LIGHT, RED, Key, Style
from polyarm.rendering.columns import UNBOUNDED

Mark: TypeAlias = Literal["estimate", "crude", "other", "pooled", "direct", "prediction"]

MARKS: dict[Mark, Style] = {
    "estimate": {"color": BLUE, "marker": "o", "markersize": 4.2},
    "crude": {"color": INK, "marker": "s", "markersize": 4.0},
    "other": {"color": RED, "marker": "o", "markersize": 4.2, "markerfacecolor": "white"},
}
DIAMONDS: dict[Mark, Style] = {
    "pooled": {"color": BLUE, "marker": "D", "markersize": 5.0, "linestyle": ""},
    "direct": {"color": INK, "marker": "D", "markersize": 5.0, "linestyle": "", "markerfacecolor": "white"},
}
OUTER: Style = {"color": "#A6CEE6", "linewidth": 4.0}
_BAND, _DIAMOND_HEIGHT = "#DFEFE6", 8.0


@dataclass(frozen=True)
class Row:
    """Without an `estimate` or a `text`, a row is a heading. `outer` is a second interval.

    `data` are written before the plot, and `cells` after the estimate's figures, for which `text` may stand.
    """

    label: str
    estimate: Estimate | None = None
    cells: tuple[str, ...] = ()
    mark: Mark = "estimate"
    outer: tuple[float, float] | None = None
    size: float = 1.0
    instead: str = ""  # said in the plot, where there is no estimate
    text: str = ""
    data: tuple[str, ...] = ()

    @classmethod
    def of(cls, label: str, record: Any, *cells: str, prefix: str = "", **how: Any) -> "Row":
        """From a table's row, whose columns start with `prefix`. What the data do not bound gets no mark or number."""
        if not getattr(record, f"{prefix}bounded", True):
            return replace(
                cls(label, None, cells, **how), instead="not bounded by the data", text=UNBOUNDED, outer=None
            )
        return cls(label, attrgetter(f"{prefix}median", f"{prefix}lower", f"{prefix}upper")(record), cells, **how)

    @property
    def is_heading(self) -> bool:
        return self.estimate is None and not self.text

    @property
    def is_bold(self) -> bool:
        return self.is_heading or self.mark in DIAMONDS


def row_limits(rows: Sequence[Row], ruler: Ruler) -> tuple[float, float]:
    spans = [(row.estimate[0], *(row.outer or row.estimate[1:])) for row in rows if row.estimate]
    if ruler.form == "risk" and ruler.null is None:
        return 0.0, min(1.04 * max((span[2] for span in spans), default=1.0), max([1.0, *(s[0] for s in spans)]))
    low, high = interval_limits(np.reshape(spans, (-1, 3)), ruler.null)
    if ruler.margin:
        band = padded(-ruler.margin, ruler.margin)
        return min(low, band[0]), max(high, band[1])
    return low, high


def band_key(ruler: Ruler) -> Key:
    if not ruler.margin:
        return []
    low, high = (f"{end:.3g}".replace("-", "−") for end in ruler.shown([-ruler.margin, ruler.margin]))
    return [(f"No important difference: {low} to {high}", {"color": _BAND, "linewidth": 8})]


def _draw_arrows(
    axes: Axes, ruler: Ruler, spans: Floats, limits: tuple[float, float], colour: str, size: float
) -> None:
    """On each of (place, lower, upper) that leaves the axis."""
    places, lower, upper = spans.T
    for cut, end, arrow in ((lower < limits[0], limits[0], "<"), (upper > limits[1], limits[1], ">")):
        if cut.any():
            ends = ruler.shown(np.full(cut.sum(), end))
            axes.plot(ends, places[cut], arrow, color=colour, markersize=size, clip_on=False, zorder=4)


def _draw_spans(axes: Axes, ruler: Ruler, spans: Floats, limits: tuple[float, float], **how: Any) -> None:
    places, lower, upper = spans.T
    axes.hlines(places, ruler.shown(lower.clip(*limits)), ruler.shown(upper.clip(*limits)), **how)
    _draw_arrows(axes, ruler, spans, limits, how["color"], 3 + how["linewidth"] / 2)


def _draw_points(axes: Axes, ruler: Ruler, found: Floats, limits: tuple[float, float], mark: Mark) -> None:
    """`found` has a row of place, centre, lower, upper and size for each."""
    style = MARKS[mark]
    _draw_spans(axes, ruler, found[:, [0, 2, 3]], limits, color=style["color"], linewidth=1.1)
    axes.scatter(
        ruler.shown(found[:, 1]),
        found[:, 0],
        style["markersize"] ** 2 * found[:, 4],
        marker=style["marker"],
        facecolors=style.get("markerfacecolor", style["color"]),
        edgecolors=style["color"],
        linewidths=0.9,
        zorder=3,
        clip_on=False,
        gid=mark,
    )


def _draw_diamonds(axes: Axes, ruler: Ruler, found: Floats, limits: tuple[float, float], mark: Mark) -> None:
    style = DIAMONDS[mark]
    heights = found[:, :1] + _DIAMOND_HEIGHT / 2 * np.array([0, -1, 0, 1])
    corners = np.stack([ruler.shown(found[:, [2, 1, 3, 1]]), heights], axis=2)
    face = style.get("markerfacecolor", style["color"])
    shapes = PolyCollection(
        list(corners), facecolors=face, edgecolors=style["color"], linewidths=0.7, zorder=3, gid=mark
    )
    axes.add_collection(shapes, autolim=False)
    _draw_arrows(axes, ruler, found[:, [0, 2, 3]], limits, style["color"], 3.5)


def draw_rows(
    axes: Axes, placed: Sequence[tuple[float, Row]], ruler: Ruler, limits: tuple[float, float], guide: float
) -> None:
    """Each row at its height, in points. Under them go the line of no effect, or else a grid, and any `guide`."""
    without_y_axis(axes)
    if ruler.null is None:
        axes.grid(axis="x", color=LIGHT, linewidth=0.3)
        axes.set_axisbelow(True)
    else:
        axes.axvline(float(ruler.shown(ruler.null)), color=GREY, linewidth=0.7, zorder=1)
    if ruler.margin:
        axes.axvspan(*ruler.shown([-ruler.margin, ruler.margin]), color=_BAND, linewidth=0, zorder=0, gid="equivalence")
    if math.isfinite(guide):
        axes.axvline(float(ruler.shown(guide)), color=BLUE, linewidth=0.7, linestyle=":", zorder=1)
    if outer := [(y, *row.outer) for y, row in placed if row.outer]:
        _draw_spans(axes, ruler, np.array(outer), limits, gid="prediction", **OUTER)
    for marks, draw in ((MARKS, _draw_points), (DIAMONDS, _draw_diamonds)):
        for mark in marks:
            if own := [(y, *row.estimate, row.size) for y, row in placed if row.estimate and row.mark == mark]:
                draw(axes, ruler, np.array(own), limits, mark)
