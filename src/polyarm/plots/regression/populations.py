"""The covariates of each study's patients, beside those of the population that results are for."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyarm.plots.appraisal.labels import banded_panels
from polyarm.plots.drawing.canvas import shortened
from polyarm.plots.drawing.rulers import Ruler, apply_to_covariate, padded
from polyarm.plots.drawing.style import BLUE, RED, SMALL, Style, page_width, styled
from polyarm.plots.naming import study_labels
from polyarm.plots.selecting import only
from polyarm.results.fitted import Fitted
from polyarm.results.patients.covariates import (
    POPULATION,
    ROWS,
    SUMMARIES,
    adjustment_of,
    by_covariate,
    covariate_table,
)

_MOST_STUDIES, _MOST_PANELS = 40, 9
_MARKS: dict[str, Style] = {
    POPULATION: {"color": RED, "marker": "D"},
    ROWS: {"color": BLUE, "marker": "o"},
    SUMMARIES: {"color": BLUE, "marker": "o", "markerfacecolor": "white"},
}
_POINT: Style = {"markersize": 4, "linestyle": ""}
_KEY = {POPULATION: "The population", ROWS: "A study with patient rows", SUMMARIES: "A study with summaries"}


def _draw(axes: Axes, rows: pd.DataFrame) -> None:
    """The population is the first row."""
    middles = np.arange(len(rows)) + 0.5
    means = rows["mean"].to_numpy(float)
    sds = rows["sd"].fillna(0.0).to_numpy(float)
    if rows["is_proportion"].iloc[0]:
        Ruler(form="risk").apply(axes, -0.06, 1.06, ticks=4)
    else:
        apply_to_covariate(axes, *padded((means - sds).min(), (means + sds).max(), 0.08), ticks=5)
    axes.axvline(means[0], color=RED, linewidth=0.6, linestyle="--")
    for source, mark in _MARKS.items():
        own = (rows["source"] == source).to_numpy()
        axes.hlines(middles[own], (means - sds)[own], (means + sds)[own], mark["color"], linewidth=0.9)
        axes.plot(means[own], middles[own], gid=source, **mark, **_POINT)


@styled
def covariates(fit: Fitted) -> Figure:
    """Each covariate's mean and SD in each study of a `Fit` with patient rows, beside those of its population."""
    table = covariate_table(fit)
    sizes = table.dropna(subset="study").drop_duplicates("study").set_index("study")["patients"].fillna(0)
    largest = sizes.nlargest(_MOST_STUDIES).index
    every_panel = by_covariate(table[table["study"].isin(largest) | (table["source"] == POPULATION)])
    panels = dict(list(every_panel.items())[:_MOST_PANELS])
    names = study_labels(fit.network)
    labels = [shortened(names[study], 0.42 * page_width(), SMALL) for study in sizes.index if study in largest]
    notes = [
        "Means, with one SD on either side, or shares of patients.",
        f"The first row is for {adjustment_of(fit).cohort(fit.model).name}.",
        only(_MOST_STUDIES, len(sizes), "studies", "{} largest"),
        only(_MOST_PANELS, len(every_panel), "panels"),
    ]
    key = [(text, _MARKS[source] | _POINT) for source, text in _KEY.items() if (table["source"] == source).any()]
    chart, drawn = banded_panels(["Population", *labels], list(panels), notes, key)
    for axes, rows in zip(drawn, panels.values(), strict=True):
        _draw(axes, rows)
    return chart
