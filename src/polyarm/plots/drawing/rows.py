"""The forest plot itself: a row for each estimate, with its name on the left and its figures on the right."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal, TypeAlias

import numpy as np
from matplotlib.axes import Axes

from polyarm.plots.drawing.canvas import Chart, backing, shortened, text_width, widest
from polyarm.plots.drawing.rulers import Ruler, interval_limits, without_y_axis
from polyarm.plots.drawing.style import BLUE, GREY, INK, LIGHT, MARGIN, PALE, RED, SMALL, WIDTH, Key, Style
from polyarm.rendering.columns import UNBOUNDED
from polyarm.rendering.numbers import interval

Mark: TypeAlias = Literal["estimate", "crude", "other", "pooled"]

MOST_ROWS = 60
ESTIMATE = "Median (95% CrI)"
CREDIBLE = "Median and 95% credible interval"
MARKS: dict[Mark, Style] = {
    "estimate": {"color": BLUE, "marker": "o", "markersize": 4.2},
    "crude": {"color": INK, "marker": "s", "markersize": 4.0},
    "other": {"color": RED, "marker": "o", "markersize": 4.2, "markerfacecolor": "white"},
    "pooled": {"color": BLUE, "marker": "D", "markersize": 5.0},
}
OUTER: Style = {"color": "#A6CEE6", "linewidth": 4.0}
_HEAD, _ROW, _GAP, _LEAST_PLOT = 20.0, 12.5, 12.0, 150.0


@dataclass(frozen=True)
class Row:
    """Without an `estimate` (centre, lower, upper) or `cells`, a row is a heading. `outer` is a second interval."""

    label: str
    estimate: tuple[float, float, float] | None = None
    cells: tuple[str, ...] = ()
    mark: Mark = "estimate"
    outer: tuple[float, float] | None = None
    size: float = 1.0
    instead: str = ""  # said in the plot, where there is no estimate

    @classmethod
    def of(cls, label: str, record: Any, ruler: Ruler, *more: str, prefix: str = "", **how: Any) -> "Row":
        """From a table's row, whose columns start with `prefix`. What the data do not bound gets no mark or number."""
        if not getattr(record, f"{prefix}bounded", True):
            return cls(label, None, (UNBOUNDED, *more), instead="not bounded by the data")
        estimate = attrgetter(f"{prefix}median", f"{prefix}lower", f"{prefix}upper")(record)
        return cls(label, estimate, (figures(estimate, ruler), *more), **how)

    @property
    def is_heading(self) -> bool:
        return self.estimate is None and not self.cells


def figures(estimate: tuple[float, float, float], ruler: Ruler) -> str:
    return interval(*estimate, ruler.form).replace("-", "−")


def row_limits(rows: Sequence[Row], ruler: Ruler) -> tuple[float, float]:
    spans = [(row.estimate[0], *(row.outer or row.estimate[1:])) for row in rows if row.estimate]
    if ruler.form == "risk" and ruler.null is None:
        return 0.0, min(1.04 * max((span[2] for span in spans), default=1.0), max([1.0, *(s[0] for s in spans)]))
    return interval_limits(np.reshape(spans, (-1, 3)), ruler.null)


def _draw_spans(
    axes: Axes, ruler: Ruler, spans: Sequence[tuple[int, float, float]], limits: tuple[float, float], **how: Any
) -> None:
    """An interval that leaves the axis ends in an arrow."""
    places, lower, upper = np.array(spans).T
    axes.hlines(places, ruler.shown(lower.clip(*limits)), ruler.shown(upper.clip(*limits)), **how)
    for cut, end, arrow in ((lower < limits[0], limits[0], "<"), (upper > limits[1], limits[1], ">")):
        if cut.any():
            ends = ruler.shown(np.full(cut.sum(), end))
            axes.plot(ends, places[cut], arrow, color=how["color"], markersize=3 + how["linewidth"] / 2, clip_on=False)


def draw_rows(axes: Axes, rows: Sequence[Row], ruler: Ruler, limits: tuple[float, float], guide: float) -> None:
    """Over the line of no effect, or else a grid; and over a dotted line at `guide`, unless that is NaN."""
    without_y_axis(axes)
    if ruler.null is None:
        axes.grid(axis="x", color=LIGHT, linewidth=0.3)
        axes.set_axisbelow(True)
    else:
        axes.axvline(float(ruler.shown(ruler.null)), color=GREY, linewidth=0.7, zorder=1)
    if math.isfinite(guide):
        axes.axvline(float(ruler.shown(guide)), color=BLUE, linewidth=0.7, linestyle=":", zorder=1)
    if outer := [(k, *row.outer) for k, row in enumerate(rows) if row.outer]:
        _draw_spans(axes, ruler, outer, limits, **OUTER)
    for mark, style in MARKS.items():
        own = [(k, row.estimate, row.size) for k, row in enumerate(rows) if row.estimate and row.mark == mark]
        if not own:
            continue
        _draw_spans(axes, ruler, [(k, *span[1:]) for k, span, _ in own], limits, color=style["color"], linewidth=1.1)
        axes.scatter(
            ruler.shown([span[0] for _, span, _ in own]),
            [k for k, _, _ in own],
            [style["markersize"] ** 2 * size for _, _, size in own],
            marker=style["marker"],
            facecolors=style.get("markerfacecolor", style["color"]),
            edgecolors=style["color"],
            linewidths=0.9,
            zorder=3,
            clip_on=False,
            gid=mark,
        )


def _write_rows(chart: Chart, rows: Sequence[Row], labels: Sequence[str], rights: Sequence[float], plot: float) -> None:
    indent = 6 * any(row.is_heading for row in rows)
    for k, (row, label) in enumerate(zip(rows, labels, strict=True)):
        y = _HEAD + (k + 0.5) * _ROW
        if row.is_heading:
            chart.stroke([MARGIN - 2, rights[-1] + 2], [y, y], color=PALE, linewidth=_ROW, zorder=-1)
            chart.write(MARGIN, y, label, bold=True, bbox=backing(PALE))
            continue
        chart.write(MARGIN + indent, y, label, bold=row.mark == "pooled")
        for right, cell in zip(rights, row.cells, strict=False):
            chart.write(right, y, cell, ha="right", color=INK if row.estimate else GREY)
        if row.instead:
            chart.write(plot, y, row.instead, size=SMALL, ha="center", color=GREY, style="italic", bbox=backing())


def _write_sides(chart: Chart, ruler: Ruler, null: float, y: float) -> None:
    """On either hand of the line of no effect, which is `null` points from the left."""
    if ruler.sides:
        below = shortened(ruler.sides[0], null - MARGIN - 16, SMALL)
        above = shortened(ruler.sides[1], chart.points[0] - null - MARGIN - 16, SMALL)
        chart.write(null - 5, y, f"← {below}", size=SMALL, ha="right", color=GREY)
        chart.write(null + 5, y, f"{above} →", size=SMALL, color=GREY)


def forest(
    rows: Sequence[Row],
    ruler: Ruler,
    header: Sequence[str],
    *,
    key: Key = (),
    notes: Sequence[str] = (),
    guide: float = math.nan,
    limits: tuple[float, float] | None = None,
) -> Chart:
    """`header` names the labels and then each of the rows' cells. `guide` is a value to draw a dotted line at."""
    labels = [shortened(row.label, WIDTH - 20 if row.is_heading else 260, bold=row.is_heading) for row in rows]
    names = (text_width(text, bold=row.mark == "pooled") for row, text in zip(rows, labels, strict=True) if row.cells)
    left = MARGIN + max([text_width(header[0], bold=True), *names]) + 6 + _GAP
    columns = [
        _GAP + max(text_width(name, bold=True), widest([row.cells[c] for row in rows if len(row.cells) > c]))
        for c, name in enumerate(header[1:])
    ]
    span = max(WIDTH - left - sum(columns) - MARGIN, _LEAST_PLOT)
    width, bottom = left + span + sum(columns) + MARGIN, _HEAD + _ROW * len(rows) + 2
    limits = limits or row_limits(rows, ruler)
    foot = bottom + 32 + 11 * bool(ruler.sides)
    ends = [end for row in rows if row.estimate for end in row.outer or row.estimate]
    if not all(limits[0] <= end <= limits[1] for end in ends):
        notes = [*notes, "An arrow marks an interval that runs off the axis."]
    chart = Chart.sized(width, foot, notes, key)
    rights = (left + span + np.cumsum(columns)).tolist()

    chart.write(MARGIN, _HEAD / 2, header[0], bold=True)
    for right, name in zip(rights, header[1:], strict=True):
        chart.write(right, _HEAD / 2, name, ha="right", bold=True)
    chart.stroke([MARGIN - 2, width - MARGIN + 2], [_HEAD - 2] * 2, color=INK, linewidth=0.6)
    _write_rows(chart, rows, labels, rights, left + span / 2)

    axes = chart.panel(left, _HEAD, span, bottom - _HEAD)
    ruler.apply(axes, *limits, ticks=int(span // 32) + 1)
    axes.set_ylim(len(rows) - 0.5 + 2 / _ROW, -0.5)
    draw_rows(axes, rows, ruler, limits, guide)
    if ruler.null is not None:
        _write_sides(chart, ruler, left + span * (ruler.null - limits[0]) / (limits[1] - limits[0]), bottom + 32)
    room = 2 * min(left + span / 2, width - left - span / 2) - 2 * MARGIN
    chart.write(left + span / 2, bottom + 21, shortened(ruler.label, room), ha="center")
    return chart
