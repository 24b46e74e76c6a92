"""The sections of a population's curves: survival, hazard ratios, restricted means, medians and ranks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from polyarm.arrays import Floats
from polyarm.model.survival.families import family_of
from polyarm.rendering.columns import Cell, Estimate, Label, Record, Share, is_missing, labels
from polyarm.rendering.numbers import Form
from polyarm.rendering.sections import Section
from polyarm.results.fitted import Fitted
from polyarm.results.survival.curves import CurveDraws
from polyarm.results.survival.studies import shape_table, study_differences
from polyarm.results.survival.wording import (
    BEYOND,
    NOBODY_LEFT,
    describe_follow_up,
    describe_missing_curves,
    describe_population,
    describe_ratios,
    time_text,
)
from polyarm.views.estimates import estimate_section

_MOST_TIMES, _MOST_ROWS = 8, 60
_FEWEST_TIMES = 2
_UNLIKELY = 0.025
_EXTRAPOLATED = (
    f"{BEYOND.capitalize()}: later than the treatment, or one of the population's studies, was followed. There the "
    "figure rests on the family of curves, and its interval allows for no other family."
)
_ENDLESS = "∞: the curve levels off above a half, and so has no median."


@dataclass(frozen=True)
class Duration(Estimate):
    """A time, or a difference of two, which may be infinite."""

    def suited_to(self, rows: Sequence[Record]) -> "Duration":
        finite = [row for row in rows if np.isfinite(self._values(row)).all()]
        return Estimate.suited_to(self, finite) if finite else self

    def cell(self, row: Record) -> Cell:
        cell = super().cell(row)
        if not cell.text and not is_missing(row[f"{self.name}lower"]):
            return Cell("not known")
        text, lower, upper = (part.replace("inf", "∞") for part in (cell.text, cell.lower, cell.upper))
        return Cell(text, lower, upper)


def _section(title: str, above: str, table: pd.DataFrame, names: Sequence[str], form: Form = "difference") -> Section:
    """With a note on each row that is beyond follow-up. No heading says "median", which here would be a time."""
    table = table.assign(note=(table["beyond_follow_up"] & table["bounded"]).map({True: BEYOND, False: None}))
    table = table.assign(**{name: table[name].map(time_text) for name in ("time", "horizon") if name in names})
    section = estimate_section(title, [above], table, names, form)
    estimate = {
        "difference": Duration(header="time (95% interval)"),
        "risk": Estimate(header="survival (95% interval)", form=form, decimals=1),
        "ratio": Estimate(header="hazard ratio (95% interval)", form=form),
    }[form]
    below = list(section.below)
    if np.isinf(table[["lower", "upper"]].to_numpy(float)[table["bounded"].to_numpy(bool)]).any():
        below.append(_ENDLESS)
    columns = [*labels(*names), estimate, Label("note")]
    return replace(section, columns=columns, below=below, diagnostics=section.diagnostics[:-1])


def _explained(section: Section) -> Section:
    assert section.frame is not None
    return replace(section, below=[*section.below, _EXTRAPOLATED]) if section.frame["note"].notna().any() else section


def _shown_times(draws: CurveDraws) -> tuple[Floats, str]:
    """A few of a long grid, and a sentence if any is left out."""
    times = draws.times
    most = int(np.clip(_MOST_ROWS // draws.has_curve.sum(), _FEWEST_TIMES, _MOST_TIMES))
    if len(times) <= most:
        return times, ""
    chosen = times[np.unique(np.arange(1, most + 1) * (len(times) - 1) // most)]
    return chosen, f" Only {len(chosen)} of the {len(times):,} times are shown; the JSON and the workbook have all."


def show_survival(fit: Fitted) -> Iterator[Section]:
    draws = fit.curves.draws
    title = "Survival"
    missing = list(filter(None, [describe_missing_curves(draws)]))
    if not draws.has_curve.any():
        yield Section(title, missing)
        return
    times, left_out = _shown_times(draws)
    above = (
        f"The share of patients who have not had the event. {describe_population(draws)} {describe_follow_up(draws)}"
    )
    section = _section(title, above + left_out, fit.curves.survival(times), ["treatment", "time"], "risk")
    yield replace(_explained(section), above=[*section.above, *missing])


def show_hazard_ratios(fit: Fitted) -> Iterator[Section]:
    draws = fit.curves.draws
    if draws.has_constant_ratios or draws.has_curve.sum() < 2:
        return
    times, left_out = _shown_times(draws)
    others = np.delete(np.arange(len(draws.has_curve)), fit.network.reference_index)
    table = fit.curves.hazard_ratios(others, np.full_like(others, fit.network.reference_index), times)
    if table.empty:
        return
    above = f"Those of the population's curves, at each time.{describe_ratios(draws)}"
    section = _section("Hazard ratios over time", above + left_out, table, ["treatment", "versus", "time"], "ratio")
    if table["median"].isna().any():
        section = replace(section, below=[*section.below, NOBODY_LEFT])
    yield section


def show_restricted_means(fit: Fitted) -> Iterator[Section]:
    if len(table := fit.restricted_mean()):
        horizon = time_text(fit.curves.draws.horizon)
        above = f"The mean time without the event, up to {horizon}: the area under each of those curves."
        yield _explained(_section("Restricted mean survival", above, table, ["treatment"]))


def show_medians(fit: Fitted) -> Iterator[Section]:
    if not len(table := fit.median_survival()):
        return
    section = _section("Median survival", "When each of those curves reaches a half.", table, ["treatment"])
    if (table["p_reached"][table["bounded"]] < 1 - _UNLIKELY).any():
        assert section.frame is not None
        *columns, note = section.columns
        section = replace(
            _explained(section),
            frame=section.frame.assign(p_reached=table["p_reached"].where(table["bounded"])),
            columns=[*columns, Share("p_reached", "probability within follow-up", 0), note],
        )
    yield section


def show_differences(fit: Fitted) -> Iterator[Section]:
    if len(table := fit.survival_differences()):
        measures = {"restricted_mean": f"restricted mean to {time_text(fit.curves.draws.horizon)}", "median": "median"}
        table = table.assign(measure=table["measure"].map(measures))
        above = "The time gained by each treatment over its comparator."
        yield _section("Differences in survival", above, table, ["measure", "treatment", "versus"])


def show_study_differences(fit: Fitted) -> Iterator[Section]:
    above = "The time gained up to the horizon, between the curves that were fitted to each study's own patients."
    names = ["study", "treatment", "versus", "horizon"]
    section = _section("Differences in restricted mean, by study", above, study_differences(fit.estimates), names)
    yield replace(section, most=_MOST_ROWS)


def show_shapes(fit: Fitted) -> Iterator[Section]:
    """Of a parametric family."""
    if family_of(fit.model).shapes:
        table = shape_table(fit.estimates)
        above = "As R's flexsurv names them."
        if fit.design.adjustment:
            above += " They are conditional on the covariates."
        section = estimate_section("Shapes of the curves", [above], table, ["study", "treatment", "parameter"])
        yield replace(section, diagnostics=section.diagnostics[:-1], most=_MOST_ROWS)
