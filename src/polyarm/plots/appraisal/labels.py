"""A column of names, beside panels that have a row for each."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from polyarm.plots.drawing.canvas import Chart, shortened, title_room, widest
from polyarm.plots.drawing.rulers import without_y_axis
from polyarm.plots.drawing.style import MARGIN, PALE, SMALL, Key, page_width
from polyarm.results.wording import rows_of

ROW = 12.0
_LEAST_WIDTH, _GAP, _HEAD, _FOOT = 85.0, 16.0, 16.0, 22.0


def pair_labels(table: pd.DataFrame) -> list[str]:
    return [shortened(f"{row.treatment} vs {row.versus}", 0.42 * page_width(), SMALL) for row in rows_of(table)]


def write_labels(chart: Chart, top: float, labels: Sequence[str]) -> None:
    for k, label in enumerate(labels):
        chart.write(MARGIN, top + ROW * (k + 0.5), label, size=SMALL)


def banded_panels(
    labels: Sequence[str], titles: Sequence[str], notes: Sequence[str], key: Key
) -> tuple[Chart, list[Axes]]:
    """A striped panel for each title, in as many bands as the page needs. Row k has its middle at k + 0.5."""
    left = MARGIN + widest(labels, SMALL) + _GAP / 2
    room = page_width() - left - MARGIN + _GAP / 2
    bands = math.ceil(len(titles) / max(int(room // (_LEAST_WIDTH + _GAP)), 1))
    across = math.ceil(len(titles) / bands)
    width = room / across - _GAP
    head = _HEAD + title_room(titles, width)
    band = head + ROW * len(labels) + _FOOT
    chart = Chart.sized(page_width(), bands * band, notes, key)
    panels = []
    for k, title in enumerate(titles):
        x = left + k % across * (width + _GAP)
        top = k // across * band + head
        if k % across == 0:
            write_labels(chart, top, labels)
        chart.name_panel(x, top - 7, title, width)
        axes = chart.panel(x, top, width, ROW * len(labels))
        stripes = np.arange(0, len(labels), 2) + 0.5
        axes.hlines(stripes, 0, 1, PALE, linewidth=ROW, transform=axes.get_yaxis_transform(), zorder=0)
        axes.set_ylim(len(labels), 0)
        without_y_axis(axes)
        panels.append(axes)
    return chart, panels
