"""What a figure shows, where there is a choice or too much."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from polyarm.data.geometry import treatment_order
from polyarm.errors import ModelError
from polyarm.findings import listed
from polyarm.model.effects.terms import find_treatment
from polyarm.plots.drawing.marks import Row
from polyarm.plots.drawing.rulers import Ruler
from polyarm.refits.claiming import margin_of
from polyarm.results.fitted import Fitted


def chosen_outcomes(known: Sequence[str | None], outcome: str | None) -> list[str | None]:
    """The one named, or all."""
    if outcome is not None and outcome not in known:
        names = listed([name for name in known if name]) or "one outcome, which has no name"
        raise ModelError(f"There is no outcome {outcome!r}. These results are for {names}.")
    return [outcome] if outcome else list(known)


def chosen_outcome(known: Iterable[str | None], outcome: str | None) -> str | None:
    """The one named, or the first."""
    return chosen_outcomes(list(dict.fromkeys(known)), outcome)[0]


def only(most: int, total: int, things: str, which: str = "first {}") -> str:
    """A note, if there are more than `most`."""
    return f"Only the {which.format(most)} of {total:,} {things} are shown." if total > most else ""


def whole_groups(groups: Mapping[str, Sequence[Row]], most: int) -> tuple[list[Row], str]:
    """The rows of each comparison under its heading, as far as they fit in `most`. With a note if any is left out."""
    rows: list[Row] = []
    for shown, (heading, own) in enumerate(groups.items()):
        if rows and len(rows) + len(own) >= most:
            return rows, only(shown, len(groups), "comparisons")
        rows += [Row(heading), *own]
    return rows, ""


def on_outcome(outcome: str | None) -> str:
    return f", on {outcome}" if outcome else ""


def of_outcome(table: pd.DataFrame, outcome: str | None) -> pd.DataFrame:
    return table[table["outcome"] == outcome] if outcome else table


def chosen_treatments(fit: Fitted, among: Sequence[str] | None, most: int) -> tuple[list[str], str]:
    """Those named, or else up to `most`: the reference and those in most studies. With a note if any is left out."""
    network = fit.network
    if among:
        return [network.treatments[find_treatment(network, name)] for name in dict.fromkeys(among)], ""
    kept = set(list(dict.fromkeys([network.reference, *treatment_order(network)]))[:most])
    note = only(most, len(network.treatments), "treatments", "{} best-studied")
    return [name for name in network.treatments if name in kept], note


def effect_ruler(fit: Fitted, treatment: str = "the first", versus: str = "the second", *, sided: bool = True) -> Ruler:
    """With the outcome's name and the band of equivalence. Unless it is `sided`, neither side favours a treatment."""
    scale = fit.design.scale
    ruler = Ruler.of_effects(scale, fit.design.better if sided else None, treatment, versus).about(
        fit.model.outcome_name
    )
    return replace(ruler, margin=margin_of(fit)) if sided else ruler


def capped(table: pd.DataFrame, most: int, among: Sequence[str] | None, *columns: str) -> pd.DataFrame:
    """The first `most` rows, and further ones for the names in `among`.

    Those are the first row with each name in any of the `columns`, and every row that has only such names there.
    """
    names = table[list(columns)]
    wanted = names.isin(among or ()).all(axis=1).to_numpy(copy=True)
    wanted[:most] = True
    for name in among or ():
        wanted[(names == name).any(axis=1).to_numpy().nonzero()[0][:1]] = True
    return table[wanted]
