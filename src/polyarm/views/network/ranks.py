"""Ranks, and the league table of every pair."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from polyarm import plots
from polyarm.findings import listed
from polyarm.rendering.columns import ESTIMATE, Fixed, Heat, Label, Share
from polyarm.rendering.sections import Drawing, Section
from polyarm.results.description import correction_marks, describe_at
from polyarm.results.fitted import Fitted
from polyarm.results.pairwise import league_key, league_shades, pair_quantiles
from polyarm.results.posterior import UNRELATED
from polyarm.results.ranking import best_first
from polyarm.results.wording import effect_form
from polyarm.views.network.effects import for_each_outcome, starred

LEAGUE_TREATMENTS = 20  # beyond this, every pair is given only on request
_LEAGUE_COLUMNS = 8
_RANK_COLUMNS = (
    Label("outcome"),
    Label("treatment", flagged=True),
    Share("p_best", "P(best)"),
    Share("p_best_mcse", "MCSE"),
    Share("sucra", "SUCRA"),
    Fixed("mean_rank", "mean rank"),
)


def is_ranked(fit: Fitted) -> bool:
    return fit.is_consistent and bool(fit.network.better)


def rank_section(fit: Fitted, title: str, table: pd.DataFrame, above: Sequence[str] = ()) -> Section:
    if table.empty:
        return Section(title, ["None: a ranking needs two treatments, in a model that assumes consistency."])
    return starred(fit, Section(title, above, table, _RANK_COLUMNS))


def bounded_ranks(fit: Fitted) -> pd.DataFrame:
    return fit.ranks(bounded=True)


def show_ranks(fit: Fitted) -> Iterator[Section]:
    if not fit.unbounded:
        yield rank_section(fit, "Ranks", fit.ranks())
    elif (bounded := bounded_ranks(fit)).empty:
        yield Section("Ranks", ["None: the data do not bound the contrasts that a ranking would rest on."])
    else:
        yield rank_section(
            fit, "Ranks of the treatments that the data bound", bounded, [f"Without {listed(fit.unbounded)}."]
        )
        yield rank_section(
            fit, "Ranks of all treatments", fit.ranks(), ["These depend on the prior; use the table above."]
        )


def rank_figures(fit: Fitted) -> Iterator[Drawing]:
    if len(fit.network.treatments) - len(fit.unbounded) > 2:
        yield Drawing("ranks", "Rank probabilities", partial(plots.ranks, fit))
        yield Drawing("cumulative_ranks", "Cumulative rank probabilities", partial(plots.cumulative_ranks, fit))


def show_league(fit: Fitted, *, coloured: bool = False) -> Iterator[Section]:
    """A few columns at a time, so that each table fits a page."""
    if not fit.is_consistent:
        yield Section("League table", [UNRELATED])
        return
    marked, stars = correction_marks(fit)
    names = np.array(list(marked.values()), object)
    order = best_first(fit.estimates)
    above = f"{fit.design.scale.label.capitalize()} of row against column, as {ESTIMATE}."
    if coloured:
        above += " In bold where that excludes no effect. Blue: {}; orange: {}.".format(*league_key(fit.network))
    for k, outcome in enumerate(fit.posterior.effect_outcomes):
        quantiles = pair_quantiles(fit.estimates, k)
        shades = league_shades(fit.estimates, quantiles)
        parts = dict(zip(("median", "lower", "upper"), np.where(np.eye(len(names)), np.nan, quantiles), strict=True))
        parts |= {"shade": shades, "bounded": np.isfinite(shades)}
        title = f"League table: {outcome}" if outcome else "League table"
        for piece, shown in enumerate(np.array_split(order, -(-len(order) // _LEAGUE_COLUMNS))):
            numbers = {f"{j}_{part}": values[order, j] for j in shown for part, values in parts.items()}
            table = pd.DataFrame({"treatment": names[order], **numbers})
            columns = [Label("treatment", ""), *(Heat(f"{j}_", names[j], effect_form(fit.design.scale)) for j in shown)]
            if piece:
                yield Section(f"{title}, continued", (), table, columns, stars)
            else:
                yield Section(title, [above + describe_at(fit)], table, columns, stars)


def show_league_in_report(fit: Fitted) -> Iterator[Section]:
    if len(fit.network.treatments) <= LEAGUE_TREATMENTS:
        yield from show_league(fit, coloured=True)
    else:
        advice = "`polyarm export SOURCE --tables FILE.xlsx --league` gives them all."
        yield Section("League table", [f"There are too many pairs to print. {advice}"])


def league_figures(fit: Fitted) -> Iterator[Drawing]:
    return for_each_outcome(fit, "league", "Every pair of treatments", plots.league)
