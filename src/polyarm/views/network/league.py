"""The league table: the network's estimates under the diagonal, and the direct ones above it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from polyarm import plots
from polyarm.arrays import Floats
from polyarm.rendering.columns import Heat, Label
from polyarm.rendering.numbers import column_decimals
from polyarm.rendering.sections import Drawing, Section
from polyarm.results.arm_estimates import CRUDE_CORRECTION
from polyarm.results.description import correction_marks, describe_at, describe_condition, describe_own_estimates
from polyarm.results.direct import comparison_order, direct_estimates, outcome_labels
from polyarm.results.fitted import Fitted
from polyarm.results.pairwise import league_shades, pair_quantiles
from polyarm.results.posterior import UNRELATED
from polyarm.results.wording import effect_form
from polyarm.views.network.effects import for_each_outcome

LEAGUE_TREATMENTS = 20  # beyond this, every pair is given only on request
_LEAGUE_COLUMNS = 8
_LARGE_RATIO = 10  # which a third decimal would only make harder to read
_SUMMARIES = ("median", "lower", "upper")


def _cells(fit: Fitted, outcome: int, direct: pd.DataFrame, order: list[int]) -> dict[str, Floats]:
    """Each part of a cell by row and column. In both triangles the later treatment is set against the earlier."""
    quantiles = pair_quantiles(fit.estimates, min(outcome, len(fit.posterior.effect_outcomes) - 1))
    shades = league_shades(fit.estimates, quantiles)[np.ix_(order, order)]
    below = np.tri(len(order), k=-1, dtype=bool)
    place = np.argsort(order)
    above = place[direct["versus"].to_numpy(int)], place[direct["treatment"].to_numpy(int)]
    cells = {"shade": np.where(below, shades, 0.0), "bounded": ~below | np.isfinite(shades)}
    np.fill_diagonal(cells["shade"], np.nan)
    for name, values in zip(_SUMMARIES, quantiles, strict=True):
        cells[name] = np.where(below, values[np.ix_(order, order)], np.nan)
        cells[name][above] = direct[f"direct_{name}"]
    cells["rough"] = np.zeros(below.shape, bool)
    cells["rough"][above] = direct["zero_cell"]
    return cells


def _key(fit: Fitted, example: tuple[str, str], *, coloured: bool) -> str:
    scale = fit.design.scale
    told = (
        f"{scale.label.capitalize()}s. Below the diagonal, the network's estimate of the row against the column. Above "
        "it, the direct estimate of the column against the row, from the studies that compared them. So both cells of "
        f"a pair read the same way, as {example[1]} against {example[0]}.{describe_at(fit)}"
    )
    if fit.design.adjustment:
        told += f" {describe_own_estimates(fit)}"
    elif fit.model.regression:
        told += " Direct estimates ignore the covariates."
    if coloured:
        meaning = "is better" if fit.network.better else "is higher"
        told += (
            f" Bold: the interval does not include {int(scale.is_ratio)}. Blue: the row {meaning}; orange: the column."
        )
    return told


def show_league(fit: Fitted, *, coloured: bool = False) -> Iterator[Section]:
    """A few columns at a time, so that each table fits a page."""
    if not fit.is_consistent:
        yield Section("League table", [UNRELATED])
        return
    marked, stars = correction_marks(fit)
    ordered = comparison_order(fit.network, fit.model)
    names = [marked[name] for name in ordered]
    order = list(map(fit.network.treatments.index, ordered))
    direct = direct_estimates(fit)
    form = effect_form(fit.design.scale)
    above = [_key(fit, (ordered[0], ordered[1]), coloured=coloured)]
    for k, outcome in enumerate(outcome_labels(fit)):
        cells = _cells(fit, k, direct[direct["outcome"] == k], order)
        given = np.isfinite(cells["median"]) & cells["bounded"].astype(bool)
        decimals = column_decimals(np.column_stack([cells[name][given] for name in _SUMMARIES]).tolist(), form)
        if form == "ratio" and decimals and (cells["median"][given] >= np.log(_LARGE_RATIO)).any():
            decimals = min(decimals, 2)
        title = f"League table for {outcome}" if outcome else "League table"
        for piece, shown in enumerate(np.array_split(np.arange(len(order)), -(-len(order) // _LEAGUE_COLUMNS))):
            numbers = {f"{j}_{part}": values[:, j] for j in shown for part, values in cells.items()}
            heat = [Heat(f"{j}_", names[j], form, f"{j}_rough", decimals) for j in shown]
            below = list(stars)
            if cells["rough"][:, shown].any():
                below.append(f"* after an interval: {CRUDE_CORRECTION} was added for a zero cell, so it is rough.")
            table = pd.DataFrame({"treatment": names, **numbers})
            yield Section(
                f"{title}, continued" if piece else title, above, table, [Label("treatment", ""), *heat], below
            )
            above = []


def show_league_in_report(fit: Fitted) -> Iterator[Section]:
    """One that takes several tables is for looking things up in, and so for the appendix."""
    count = len(fit.network.treatments)
    if count <= LEAGUE_TREATMENTS:
        for section in show_league(fit, coloured=True):
            yield replace(section, place="main" if count <= _LEAGUE_COLUMNS else "appendix")
    else:
        advice = "Run `polyarm export SOURCE --tables FILE.xlsx --league` for them all."
        yield Section(
            "League table",
            [f"There are too many pairs to print, but the workbook can have them. {advice}"],
            place="appendix",
        )


def league_sheet(fit: Fitted) -> pd.DataFrame:
    table = fit.league()
    if fit.design.adjustment:
        table = table.rename_axis(f"{fit.design.scale.label} of row against column{describe_condition(fit)}")
    return table.reset_index(allow_duplicates=True)


def league_figures(fit: Fitted) -> Iterator[Drawing]:
    """The table takes their place in a report."""
    for drawing in for_each_outcome(fit, "league", "Every pair of treatments", plots.league):
        yield replace(drawing, shown="never")
