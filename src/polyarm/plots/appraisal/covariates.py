"""Each covariate by comparison: a panel for a number, or for a level of a category."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyarm.plots.appraisal.labels import banded_panels, pair_labels
from polyarm.plots.drawing.rulers import Ruler, apply_to_covariate, padded
from polyarm.plots.drawing.style import BLUE, LIGHT, styled
from polyarm.plots.refits import audit_table
from polyarm.plots.selecting import only
from polyarm.refits.jobs import Audited

_PAIR = ["treatment", "versus"]
_MOST_COMPARISONS, _MOST_PANELS = 25, 9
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
    if rows["level"].notna().any():
        Ruler(form="risk").apply(axes, -0.06, 1.06, ticks=4)
        centres = rows["share"]
    else:
        ends = rows[["minimum", "maximum"]].stack().dropna().to_numpy(float)
        low, high = padded(ends.min(), ends.max(), 0.08) if len(ends) else (0.0, 1.0)
        apply_to_covariate(axes, low, high, ticks=4)
        axes.hlines(middles, rows["minimum"], rows["maximum"], LIGHT, linewidth=2.5)
        centres = rows["mean"]
    axes.plot(centres, middles, "o", color=BLUE, markersize=4)


@styled
def transitivity(audit: Audited) -> Figure:
    """Each covariate over the studies of each comparison. Indirect comparisons assume that the rows are alike."""
    table = audit_table(audit, "transitivity")
    every_pair = table.drop_duplicates(_PAIR)[[*_PAIR, "studies"]]
    pairs = every_pair.nlargest(_MOST_COMPARISONS, "studies").sort_index()
    labels = [f"{label} ({count})" for label, count in zip(pair_labels(pairs), pairs["studies"], strict=True)]
    every_panel = _panels(audit, table)
    panels = every_panel[:_MOST_PANELS]

    notes = [
        "Numbers in brackets count studies. A row is empty if none of its studies gives the covariate.",
        only(_MOST_COMPARISONS, len(every_pair), "comparisons", "{} best-studied"),
        only(_MOST_PANELS, len(every_panel), "panels"),
    ]
    chart, drawn = banded_panels(labels, [title for title, _ in panels], notes, _KEY)
    for axes, (_, own) in zip(drawn, panels, strict=True):
        _draw(axes, pairs[_PAIR].merge(own, on=_PAIR))
    return chart
