"""Each covariate by comparison: a panel for a number, or for a level of a category."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyarm.plots.appraisal.labels import ROW, pair_labels, write_labels
from polyarm.plots.drawing.canvas import Chart, title_room, widest
from polyarm.plots.drawing.rulers import Ruler, padded, without_y_axis
from polyarm.plots.drawing.style import BLUE, LIGHT, MARGIN, PALE, SMALL, page_width, styled
from polyarm.plots.refits import audit_table
from polyarm.plots.selecting import only
from polyarm.refits.jobs import Audited

_PAIR = ["treatment", "versus"]
_MOST_COMPARISONS, _MOST_PANELS = 25, 9
_LEAST_WIDTH, _GAP, _HEAD, _FOOT = 85.0, 16.0, 16.0, 22.0
_KEY = (
    ("Mean of the studies, or their share", {"color": BLUE, "marker": "o", "markersize": 4, "linestyle": ""}),
    ("Their range", {"color": LIGHT, "linewidth": 2.5}),
)


def _panels(audit: Audited, table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Each with its title, those of most concern first. Of two levels, the second says it all."""
    tests = audit.tables["transitivity_tests"].set_index("covariate")
    concern = tests[["p_imbalance", "p_association"]].fillna(1.0).max(axis=1)
    found = []
    for name in concern.sort_values(kind="stable").index:
        own = table[table["covariate"] == name]
        levels = list(own["level"].dropna().unique())
        if len(own) and not levels:
            found.append((name, own))
        for level in levels[1:] if len(levels) == 2 else levels:
            found.append((f"{name}: {level}", own[own["level"] == level]))
    return found


def _draw(axes: Axes, rows: pd.DataFrame) -> None:
    middles = np.arange(len(rows)) + 0.5
    axes.hlines(middles[::2], 0, 1, PALE, linewidth=ROW, transform=axes.get_yaxis_transform(), zorder=0)
    if rows["level"].notna().any():
        Ruler(form="risk").apply(axes, -0.06, 1.06, ticks=4)
        centres = rows["share"]
    else:
        ends = rows[["minimum", "maximum"]].stack().dropna().to_numpy(float)
        Ruler().apply(axes, *(padded(ends.min(), ends.max(), 0.08) if len(ends) else (0, 1)), ticks=4)
        if len(ends) and np.abs(ends).max() < 1e4:  # a year has no comma
            axes.xaxis.set_major_formatter(lambda value, _: f"{value:zg}".replace("-", "−"))
        axes.hlines(middles, rows["minimum"], rows["maximum"], LIGHT, linewidth=2.5)
        centres = rows["mean"]
    axes.plot(centres, middles, "o", color=BLUE, markersize=4)
    axes.set_ylim(len(rows), 0)
    without_y_axis(axes)


@styled
def transitivity(audit: Audited) -> Figure:
    """Each covariate over the studies of each comparison. Indirect comparisons assume that the rows are alike."""
    table = audit_table(audit, "transitivity")
    every_pair = table.drop_duplicates(_PAIR)[[*_PAIR, "studies"]]
    pairs = every_pair.nlargest(_MOST_COMPARISONS, "studies").sort_index()
    labels = [f"{label} ({count})" for label, count in zip(pair_labels(pairs), pairs["studies"], strict=True)]
    every_panel = _panels(audit, table)
    panels = every_panel[:_MOST_PANELS]

    left = MARGIN + widest(labels, SMALL) + _GAP / 2
    room = page_width() - left - MARGIN + _GAP / 2
    bands = math.ceil(len(panels) / max(int(room // (_LEAST_WIDTH + _GAP)), 1))
    across = math.ceil(len(panels) / bands)
    width = room / across - _GAP
    head = _HEAD + title_room([title for title, _ in panels], width)
    band = head + ROW * len(pairs) + _FOOT
    notes = [
        "Numbers in brackets count studies. A row is empty if none of its studies gives the covariate.",
        only(_MOST_COMPARISONS, len(every_pair), "comparisons", "{} best-studied"),
        only(_MOST_PANELS, len(every_panel), "panels"),
    ]
    chart = Chart.sized(page_width(), bands * band, notes, _KEY)
    for k, (title, own) in enumerate(panels):
        x, top = left + k % across * (width + _GAP), k // across * band + head
        if k % across == 0:
            write_labels(chart, top, labels)
        chart.name_panel(x, top - 7, title, width)
        _draw(chart.panel(x, top, width, ROW * len(pairs)), pairs[_PAIR].merge(own, on=_PAIR))
    return chart
