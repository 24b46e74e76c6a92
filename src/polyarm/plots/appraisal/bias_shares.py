"""Each estimate's evidence by risk of bias, as stacked bars."""

import numpy as np
from matplotlib.figure import Figure

from polyarm.data.ratings import LEVELS, SHARE_COLUMNS
from polyarm.plots.appraisal.labels import ROW, pair_labels, write_labels
from polyarm.plots.drawing.canvas import Chart, text_width, widest
from polyarm.plots.drawing.rulers import Ruler, without_y_axis
from polyarm.plots.drawing.style import INK, MARGIN, RATING_COLOURS, SMALL, page_width, styled
from polyarm.plots.refits import audit_table
from polyarm.plots.selecting import chosen_outcome, of_outcome, on_outcome, only
from polyarm.refits.jobs import Audited
from polyarm.rendering.numbers import percent
from polyarm.results.wording import capitalised

_MOST_ESTIMATES = 40
_TEXT_COLOURS = ("white", INK, "white", INK)


@styled
def risk_of_bias(audit: Audited, outcome: str | None = None) -> Figure:
    """The share of each estimate's evidence at each risk of bias, those with most at high risk first."""
    table = audit_table(audit, "risk_of_bias")
    outcome = chosen_outcome(table["outcome"], outcome)
    table = of_outcome(table, outcome).sort_values(["high", "unknown", "some_concerns"], ascending=False)
    shown = table.head(_MOST_ESTIMATES)
    shares = shown[list(SHARE_COLUMNS)].to_numpy()
    labels = pair_labels(shown)
    left = 2 * MARGIN + widest(labels, SMALL)
    width, height = page_width() - left - 3 * MARGIN, ROW * len(shown)

    used = np.flatnonzero(shares.any(axis=0)).tolist()
    key = [(capitalised(LEVELS[k]), {"color": RATING_COLOURS[k], "linewidth": 7}) for k in used]
    notes = [
        f"The risk of bias of the studies, each weighted by its contribution to the estimate{on_outcome(outcome)}.",
        only(_MOST_ESTIMATES, len(table), "estimates"),
    ]
    chart = Chart.sized(page_width(), MARGIN + height + 18, notes, key)
    write_labels(chart, MARGIN, labels)
    axes = chart.panel(left, MARGIN, width, height)
    Ruler(form="risk").apply(axes, 0, 1, ticks=5)
    axes.set_ylim(len(shown), 0)
    without_y_axis(axes)
    starts = shares.cumsum(axis=1) - shares
    middles = np.arange(len(shown)) + 0.5
    for k in used:
        axes.barh(middles, shares[:, k], 0.8, starts[:, k], color=RATING_COLOURS[k], edgecolor="white", linewidth=0.5)
        for start, share, middle in zip(starts[:, k], shares[:, k], middles, strict=True):
            text = percent(share, 0)
            if text_width(text, SMALL) + 3 < share * width:
                x = left + width * (start + share / 2)
                chart.write(x, MARGIN + ROW * middle, text, size=SMALL, ha="center", color=_TEXT_COLOURS[k])
    return chart
