"""The sections and sheets that networks and single trials share."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from polyarm import plots
from polyarm.likelihoods.measures import Scale
from polyarm.rendering.columns import UNBOUNDED, Column, Estimate, Fixed, Inverse, Number, labels
from polyarm.rendering.numbers import Form
from polyarm.rendering.sections import Drawing, Section
from polyarm.results.description import describe_run
from polyarm.results.sampled import Sampled
from polyarm.results.wording import effect_form

_WORST_SAMPLED = 3
_FROM_PRIOR = f"{UNBOUNDED}: the data do not limit it on one side or both, so any figure would be the prior's."


def estimate_section(
    title: str, above: Sequence[str], table: pd.DataFrame, names: Sequence[str], form: Form = "difference"
) -> Section:
    """A line for each row of a table of estimates, with its diagnostics. One that is not bounded has no numbers."""
    diagnostics = table.reindex(columns=["mcse", "rhat", "contraction"])
    diagnostics["ess"] = table[["ess_bulk", "ess_tail"]].min(axis=1)
    error = Number("mcse", "MCSE", digits=2)
    if form == "risk":
        diagnostics["mcse"] *= 100
        error = Number("mcse", "MCSE (%)", digits=2)
    below = []
    if "bounded" in table and not table["bounded"].all():
        diagnostics[~table["bounded"]] = np.nan
        below.append(_FROM_PRIOR)
    further = [error, Fixed("ess", "ESS", 0), Fixed("rhat", "R-hat", 3), Fixed("contraction", decimals=2)]
    columns = [*labels(*names), Estimate(form=form)]
    return Section(title, above, table.assign(**diagnostics), columns, below, diagnostics=further)


def effects_section(title: str, table: pd.DataFrame, scale: Scale, condition: str = ".") -> Section:
    """`condition` ends the sentence that says what the effects are."""
    above = f"{scale.label.capitalize()} of each treatment against its comparator{condition}"
    names = ["part", "study", "outcome", "treatment", "versus", "category"]
    section = estimate_section(title, [above], table, names, effect_form(scale))
    if scale.is_ratio:
        error, *others = section.diagnostics
        return replace(section, diagnostics=[replace(error, header="MCSE of log"), *others])
    return section


def _number_needed(better: str | None) -> tuple[Column, str]:
    """Its column and its footnote."""
    infinite = "An interval through ∞ includes no difference."
    if better is None:
        return Inverse(
            "nnt_", "events in patients treated"
        ), f"Patients to treat for one more or one fewer event. {infinite}"
    words = ("NNTB", "NNTH") if better == "higher" else ("NNTH", "NNTB")
    meaning = "NNTB and NNTH are the numbers of patients to treat for one more to benefit, or to be harmed."
    return Inverse("nnt_", "number needed to treat", words=words), f"{meaning} {infinite}"


def absolute_effects_section(above: str, table: pd.DataFrame, natural: str, better: str | None) -> Section:
    """A line for each pair, with a column for each `measure` of the table. `natural` is "risk", "rate" or "mean"."""
    needed, footnote = _number_needed(better)
    known: dict[str, Column] = {
        "difference": Estimate("difference_", f"{natural} difference", "risk" if natural == "risk" else "difference"),
        "ratio": Estimate("ratio_", f"{natural} ratio", "significant"),
        "nnt": needed,
    }
    parts = {name: table[table["measure"] == name].reset_index(drop=True) for name in table["measure"].unique()}
    wide = pd.concat([parts["difference"], *(part.add_prefix(f"{name}_") for name, part in parts.items())], axis=1)
    columns = [*labels("outcome", "treatment", "versus"), *(known[name] for name in parts)]
    return Section("Absolute effects", [above], wide, columns, [footnote] if "nnt" in parts else [])


def convergence_section(fit: Sampled, effects: Section) -> Section:
    """The diagnostics of the `effects` that were sampled worst."""
    assert effects.frame is not None
    worst = effects.frame.dropna(subset="ess").sort_values("ess")
    columns = [*(column for column in effects.columns if column.is_label), *effects.diagnostics]
    above = [f"{describe_run(fit)} The effects with the fewest independent draws come first."]
    return Section("Convergence", above, worst, columns, effects.below, most=_WORST_SAMPLED)


def with_ratios(table: pd.DataFrame, scale: Scale) -> pd.DataFrame:
    """For a spreadsheet: effects as people read them, and blank where the data do not bound them."""
    if table.empty or not scale.is_ratio:
        return table
    logs = table[["median", "lower", "upper"]].where(table["bounded"], axis=0).clip(upper=700)
    return table.join(logs.transform(np.exp).add_prefix("ratio_"))


def prior_drawing(fit: Sampled) -> Drawing:
    return Drawing("priors", "What each prior implies", partial(plots.priors, fit), "on concern")
