"""Figures with a point for each arm or study, such as leverage against deviance."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyarm.arrays import Floats
from polyarm.plots.drawing.canvas import Chart, backing, shortened, text_width, wrapped
from polyarm.plots.drawing.rulers import Ruler
from polyarm.plots.drawing.style import (
    BLUE,
    GREY,
    LIGHT,
    RED,
    SMALL,
    page_width,
    styled,
)
from polyarm.plots.naming import study_labels
from polyarm.results.fitted import Fitted
from polyarm.results.wording import rows_of

_MOST_NAMED, _MOST_VECTOR_POINTS = 8, 1500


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
        width = text_width(text, SMALL)
        outward = 1 if x > (least + most) / 2 else -1
        after = x + 5
        before = x - 5 - width
        within = min(max(x - width / 2, least + 2), most - width - 2)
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
    table = fit.deviance.arm_points
    size = table["data_points"].clip(lower=1)
    table = table.assign(x=table["residual"] / np.sqrt(size), y=table["leverage"] / size)
    table = table.assign(share=table["x"] ** 2 + table["y"]).sort_values("share", ascending=False)
    reach = max(2.0, 1.3 * table["x"].abs().max())
    whose = "The arms' levels have" if fit.design.rows else "The model has"
    notes = [
        "An arm with patient rows is one point: the fit of its level, given the slopes." if fit.design.rows else "",
        f"Residual deviance {table['residual_deviance'].sum():,.1f} on {table['data_points'].sum():,} data points.",
        f"{whose} {table['leverage'].sum():,.1f} effective parameters; a point's leverage is its share of them.",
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
