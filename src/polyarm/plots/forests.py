"""Forest plots of a fit: relative effects and absolute rates."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from polyarm.errors import ModelError
from polyarm.plots.drawing.marks import MARKS, OUTER, Row
from polyarm.plots.drawing.rows import CREDIBLE, ESTIMATE, MOST_ROWS, forest
from polyarm.plots.drawing.rulers import Ruler
from polyarm.plots.drawing.style import styled
from polyarm.plots.selecting import (
    chosen_outcomes,
    chosen_treatments,
    effect_ruler,
    of_outcome,
    only,
)
from polyarm.results.description import correction_marks, describe_at, describe_baseline, describe_marginal
from polyarm.results.fitted import Fitted
from polyarm.results.patients.covariates import adjustment_of
from polyarm.results.ranking import best_first
from polyarm.results.wording import rows_of

_PREDICTION = ("95% prediction interval for a new study", OUTER)


def _treatment_rows(
    fit: Fitted,
    table: pd.DataFrame,
    outcomes: Sequence[str | None],
    among: Sequence[str] | None,
    outer: Mapping[tuple[str, str | None], tuple[float, float]],
) -> tuple[list[Row], list[str]]:
    """Under each outcome's heading, the best first; with notes."""
    names, left_out = chosen_treatments(fit, among, MOST_ROWS)
    labels, stars = correction_marks(fit)
    order = [name for t in best_first(fit.estimates) if (name := fit.network.treatments[t]) in names]
    rows = []
    for outcome in outcomes:
        if outcome:
            rows.append(Row(f"Outcome: {outcome}"))
        own = {record.treatment: record for record in rows_of(of_outcome(table, outcome))}
        rows += [Row.of(labels[t], own[t], outer=outer.get((t, outcome))) for t in order if t in own]
    return rows, [left_out, *stars]


def _new_study(fit: Fitted, versus: str) -> dict[tuple[str, str | None], tuple[float, float]]:
    if not (fit.design.problem.taus and fit.is_consistent):
        return {}
    return {(row.treatment, row.outcome): (row.lower, row.upper) for row in rows_of(fit.predictions(versus))}


def _ruler_against(fit: Fitted, table: pd.DataFrame, versus: str) -> Ruler:
    return effect_ruler(fit, table["treatment"].iloc[0] if len(fit.network.treatments) == 2 else "treatment", versus)


def _unrelated_effects(fit: Fitted) -> Figure:
    """Multinomial effects are on each category against the first, so no side of them favours a treatment."""
    table = fit.relative_effects()
    ruler = effect_ruler(fit, sided=fit.design.effect_width == 1)
    rows = [
        Row.of(f"{row.treatment} vs {row.versus}" + (f": {row.category}" if "category" in table else ""), row)
        for row in rows_of(table.head(MOST_ROWS))
    ]
    notes = [f"Unrelated mean effects.{describe_at(fit)}", only(MOST_ROWS, len(table), "effects")]
    return forest(rows, ruler, ["Comparison", ESTIMATE], notes=notes)


@styled
def relative_effects(
    fit: Fitted, versus: str | None = None, *, outcome: str | None = None, among: Sequence[str] | None = None
) -> Figure:
    """Each treatment of a `Fit` against one other, with prediction intervals under random effects.

    Parameters
    ----------
    versus
        That other treatment. Default: the reference.
    outcome
        The one outcome to show. Default: all.
    among
        The treatments to show. Default: all or, in a large network, the best-studied.
    """
    if not fit.is_consistent and versus is None:
        return _unrelated_effects(fit)
    versus = versus or fit.network.reference
    table = fit.relative_effects(versus)
    outer = _new_study(fit, versus)
    ruler = _ruler_against(fit, table, versus)
    outcomes = chosen_outcomes(fit.posterior.effect_outcomes, outcome)
    rows, notes = _treatment_rows(fit, table, outcomes, among, outer)
    key = [(CREDIBLE, MARKS["estimate"]), _PREDICTION] if outer else []
    notes = [f"Each treatment against {versus}.{describe_at(fit)}", *notes]
    return forest(rows, ruler, ["Treatment", ESTIMATE], key=key, notes=notes)


@styled
def marginal_effects(
    fit: Fitted, versus: str | None = None, *, outcome: str | None = None, among: Sequence[str] | None = None
) -> Figure:
    """The effects on the average outcome in the population of a `Fit`. The options are those of `relative_effects`."""
    adjustment_of(fit)
    if fit.posterior.no_baseline:
        raise ModelError(fit.posterior.no_baseline)
    versus = versus or fit.network.reference
    table = fit.marginal_effects(versus)
    rows, notes = _treatment_rows(fit, table, chosen_outcomes(fit.posterior.rate_outcomes, outcome), among, {})
    notes = [f"Each treatment against {versus}. {describe_marginal(fit)}", *notes]
    return forest(rows, _ruler_against(fit, table, versus), ["Treatment", ESTIMATE], notes=notes)


@styled
def absolute(fit: Fitted, *, outcome: str | None = None, among: Sequence[str] | None = None) -> Figure:
    """Each treatment's risk, rate or mean at the baseline of a `Fit`; `fit.reported(...)` gives another.

    Parameters
    ----------
    outcome
        The one outcome to show. Default: all.
    among
        The treatments to show. Default: all or, in a large network, the best-studied.
    """
    scale, better = fit.design.scale, fit.design.better
    name = "probability" if scale.gives_risks and better != "lower" else scale.natural
    ruler = Ruler.of_absolute(scale, better, name).about(fit.model.outcome_name)
    outcomes = chosen_outcomes(fit.posterior.rate_outcomes, outcome)
    rows, notes = _treatment_rows(fit, fit.absolute(), outcomes, among, {})
    return forest(rows, ruler, ["Treatment", ESTIMATE], notes=[describe_baseline(fit), *notes])
