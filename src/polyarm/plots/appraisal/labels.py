"""A column of comparisons' names, beside panels that have a row for each."""

from collections.abc import Sequence

import pandas as pd

from polyarm.plots.drawing.canvas import Chart, shortened
from polyarm.plots.drawing.style import MARGIN, SMALL, page_width
from polyarm.results.wording import rows_of

ROW = 12.0


def pair_labels(table: pd.DataFrame) -> list[str]:
    return [shortened(f"{row.treatment} vs {row.versus}", 0.42 * page_width(), SMALL) for row in rows_of(table)]


def write_labels(chart: Chart, top: float, labels: Sequence[str]) -> None:
    for k, label in enumerate(labels):
        chart.write(MARGIN, top + ROW * (k + 0.5), label, size=SMALL)
