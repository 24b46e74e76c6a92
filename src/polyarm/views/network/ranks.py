"""Ranks, which people are shown only for three treatments or more."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from polyarm import plots
from polyarm.findings import listed
from polyarm.rendering.columns import Fixed, Label, Share
from polyarm.rendering.sections import Drawing, Section, Shown
from polyarm.results.fitted import Fitted
from polyarm.views.network.effects import is_network, starred, where_effects_hold

_RANK_COLUMNS = (
    Label("outcome"),
    Label("treatment", flagged=True),
    Share("p_best", "probability of being best"),
    Share("sucra", "SUCRA"),
    Fixed("mean_rank", "mean rank"),
)
_MOST_RANKED = 10  # beyond which the report's figure of ranks is in its folder only


def is_ranked(fit: Fitted) -> bool:
    return fit.is_consistent and bool(fit.network.better)


def rank_section(fit: Fitted, title: str, table: pd.DataFrame, above: Sequence[str] = ()) -> Section:
    if table.empty:
        return Section(title, ["None: a ranking needs two treatments, in a model that assumes consistency."])
    return starred(
        fit,
        Section(
            title, [*above, *where_effects_hold(fit)], table, _RANK_COLUMNS, diagnostics=[Share("p_best_mcse", "MCSE")]
        ),
    )


def bounded_ranks(fit: Fitted) -> pd.DataFrame:
    return fit.ranks(bounded=True)


def show_ranks(fit: Fitted) -> Iterator[Section]:
    if not is_network(fit):
        return
    if not fit.unbounded:
        yield rank_section(fit, "Ranks", fit.ranks())
    elif (bounded := bounded_ranks(fit)).empty:
        yield Section("Ranks", ["None: the data do not bound the contrasts that a ranking would rest on."])
    else:
        yield rank_section(
            fit, "Ranks of the treatments that the data bound", bounded, [f"Without {listed(fit.unbounded)}."]
        )
        above = ["These depend on the prior; use the ranks of the treatments that the data bound."]
        yield replace(rank_section(fit, "Ranks of all treatments", fit.ranks(), above), place="aside", key="all_ranks")


def rank_figures(fit: Fitted) -> Iterator[Drawing]:
    if len(fit.network.treatments) - len(fit.unbounded) > 2:
        shown: Shown = "always" if len(fit.network.treatments) <= _MOST_RANKED else "never"
        yield Drawing("ranks", "Rank probabilities", partial(plots.ranks, fit), shown, prints_table=True)
        yield Drawing(
            "cumulative_ranks", "Cumulative rank probabilities", partial(plots.cumulative_ranks, fit), "never"
        )
