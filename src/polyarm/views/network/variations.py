"""Scenarios and subgroups beside the base case."""

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd

from polyarm import plots
from polyarm.findings import counted, listed
from polyarm.refits.answers import Leader
from polyarm.refits.variations import PAIR_KEYS, Variations
from polyarm.rendering.columns import Fixed, Label, MixedEstimate, Number, PValue, labels
from polyarm.rendering.sections import Drawing, Section
from polyarm.results.description import STAR_NOTE, describe_each
from polyarm.results.wording import capitalised, rows_of
from polyarm.views.arranging import Links
from polyarm.views.catalogue import View
from polyarm.views.estimates import with_ratios
from polyarm.views.network.population import with_estimands

_MOST_ROWS = 120
_FOREST_LINES = 60  # which a forest shows whole
VARIATION_LINKS: Links = {
    "scenario": ["scenarios", "variations"],
    "subgroup": ["scenarios", "variations"],
    **dict.fromkeys(("subgroup.interaction", "subgroup.no_interaction_found"), ("subgroup_tests",)),
    **dict.fromkeys(("scenario.failed", "subgroup.failed"), ("variations",)),
}


def _title(variations: Variations) -> str:
    kinds = {"scenarios": variations.scenarios, "subgroups": variations.subgroups}
    return capitalised(" and ".join(name for name, items in kinds.items() if items))


def _show_effects(variations: Variations) -> Iterator[Section]:
    table = variations.side_by_side()
    is_mixed = table["scale"].nunique() > 1
    table["comparison"] = [f"{row.treatment} against {row.versus}" for row in rows_of(table)]
    table["claim"] = [f"{row.claim} (changed)" if row.changed else row.claim for row in rows_of(table)]
    measure = "Effects" if is_mixed else f"{capitalised(table['scale'].iloc[0])}s"
    above = (
        f"{measure} in each analysis.{describe_each(variations.fits)} A claim is marked where it is not that of the "
        "base case. Fewer studies widen an interval, so a claim can change though the estimate stays."
    )
    columns = [
        *labels("outcome", "comparison", "analysis"),
        *([Label("scale", "measure")] if is_mixed else []),
        MixedEstimate(),
        Label("claim"),
    ]
    below = [STAR_NOTE] if table["is_made"].any() else []
    yield Section(_title(variations), [above], table, columns, below, most=_MOST_ROWS)


def _figures(variations: Variations) -> Iterator[Drawing]:
    title = f"{_title(variations)} beside the base case"
    draw = partial(plots.scenarios, variations)
    treatments = variations.fit.network.treatments
    table = variations.side_by_side()
    lines = len(table) + len(table.drop_duplicates(PAIR_KEYS))
    is_whole = lines <= _FOREST_LINES and table["measure"].nunique() == 1
    yield Drawing("scenarios", title, draw, among=treatments, prints_table=is_whole)


def _show_overview(variations: Variations) -> Iterator[Section]:
    table = variations.overview
    columns = [*labels("analysis", "outcome"), Fixed("studies", decimals=0)]
    if table["tau"].notna().any():
        columns.append(Number("tau", digits=2))
    if len(variations.fit.network.treatments) > 2:
        columns.append(Leader("leader", "most likely best"))
    below = [f"{item.label} could not be analysed. {item.failure}" for item in variations if item.fit is None]
    yield Section("What each analysis rests on", (), table, columns, below)


def _show_tests(variations: Variations) -> Iterator[Section]:
    above = "Each p tests whether the effect differs between the subgroups. The second allows for the number of tests."
    columns = [
        Label("column", "subgroups by"),
        *labels("outcome", "treatment", "versus"),
        PValue("p_value", "p"),
        PValue("p_adjusted", "adjusted p"),
    ]
    yield Section("Tests of interaction", [above], variations.interactions, columns, most=_MOST_ROWS)


def _with_ratios(effects: Callable[[Variations], pd.DataFrame], variations: Variations) -> pd.DataFrame:
    """For a sheet, where each row has its own measure."""
    table = effects(variations)
    if table.empty:
        return table
    labels = table["scenario"] if "scenario" in table else table["column"] + ": " + table["level"]
    table = with_estimands(table, [variations.fits[label] for label in labels])
    scales = {item.fit.design.scale.link_label: item.fit.design.scale for item in variations if item.fit}
    return pd.concat(with_ratios(own, scales[str(name)]) for name, own in table.groupby("measure")).sort_index()


def variation_methods(variations: Variations) -> list[str]:
    told = []
    if variations.scenarios:
        names = listed([f"“{item.name}”" for item in variations.scenarios], 30)
        told.append(f"We repeated the analysis in {counted(len(variations.scenarios), 'scenario')}: {names}.")
    if variations.subgroups:
        told.append(
            f"We fitted the model to each subgroup of studies by {listed(variations.fit.model.by)}, and compared the "
            "subgroups' effects by a chi-squared test on their posterior means and SDs, with Bonferroni's correction."
        )
    return [" ".join(told)] if told else []


VARIATION_VIEWS: list[View[Variations]] = [
    View(
        "scenarios",
        Variations.scenario_effects,
        _show_effects,
        bool,
        partial(_with_ratios, Variations.scenario_effects),
        _figures,
        ["scenarios"],
    ),
    View(
        "subgroups", Variations.subgroup_effects, applies=bool, sheet=partial(_with_ratios, Variations.subgroup_effects)
    ),
    View("subgroup_tests", lambda own: own.interactions, _show_tests, lambda own: len(own.interactions)),
    View("variations", lambda own: own.overview, _show_overview, bool),
]
