"""What a figure shows, where there is a choice or too much."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from polyarm.arrays import Ints
from polyarm.data.geometry import treatment_order
from polyarm.errors import ModelError
from polyarm.findings import listed
from polyarm.model.effects.terms import find_treatment
from polyarm.refits.auditee import made_by_correction
from polyarm.results.fitted import Fitted


def records(table: pd.DataFrame) -> list[Any]:
    return list(table.itertuples())


def chosen_outcomes(known: Sequence[str | None], outcome: str | None) -> list[str | None]:
    """The one named, or all."""
    if outcome is not None and outcome not in known:
        names = listed([name for name in known if name]) or "one outcome, which has no name"
        raise ModelError(f"There is no outcome {outcome!r}. These results are for {names}.")
    return [outcome] if outcome else list(known)


def of_outcome(table: pd.DataFrame, outcome: str | None) -> pd.DataFrame:
    return table[table["outcome"] == outcome] if outcome else table


def chosen_treatments(fit: Fitted, among: Sequence[str] | None, most: int) -> tuple[list[str], list[str]]:
    """Those named, or else up to `most`: the reference and those in most studies. With a note if any is left out."""
    network = fit.network
    if among:
        return [network.treatments[find_treatment(network, name)] for name in dict.fromkeys(among)], []
    if len(network.treatments) <= most:
        return list(network.treatments), []
    kept = set(list(dict.fromkeys([network.reference, *treatment_order(network)]))[:most])
    note = f"Only the {most} best-studied of {len(network.treatments)} treatments are shown."
    return [name for name in network.treatments if name in kept], [note]


def correction_marks(fit: Fitted) -> tuple[dict[str, str], list[str]]:
    """Each treatment's label, with a star where only the zero correction bounds it; and the note for the star."""
    made = made_by_correction(fit)
    note = f"* Bounded only by the zero correction of {fit.model.zero_correction:g}, not by the real counts."
    return {name: name + " *" * (name in made) for name in fit.network.treatments}, [note] * bool(made)


def best_first(fit: Fitted) -> Ints:
    """One order for every figure and outcome: by the first outcome's median effect, with the unbounded last."""
    scores = fit.posterior.scores[:, :, :, 0]
    medians = np.median(scores - scores[:, :, [int(fit.estimates.support.bounded.argmax())]], axis=(0, 1))
    bounded = fit.estimates.support.bounded
    return np.lexsort((medians * bounded * (1 if fit.network.better == "lower" else -1), ~bounded))
