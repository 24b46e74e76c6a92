"""Forest plots of a fit: relative effects, absolute rates, and the studies of one comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from polyarm.data.outcomes import outcome_events, outcome_names
from polyarm.errors import ModelError
from polyarm.likelihoods.crude import crude_estimates
from polyarm.model.effects.terms import find_treatment
from polyarm.plots.drawing.canvas import shortened
from polyarm.plots.drawing.rows import CREDIBLE, ESTIMATE, MARKS, MOST_ROWS, OUTER, Row, figures, forest
from polyarm.plots.drawing.rulers import Ruler
from polyarm.plots.drawing.style import styled
from polyarm.plots.selecting import chosen_outcome, chosen_outcomes, chosen_treatments, of_outcome, on_outcome, only
from polyarm.results.description import correction_marks, describe_at, describe_baseline
from polyarm.results.fitted import Fitted
from polyarm.results.ranking import best_first
from polyarm.results.wording import rows_of

_PREDICTION = ("95% prediction interval for a new study", OUTER)
_Z = 1.959964


def _treatment_rows(
    fit: Fitted,
    table: pd.DataFrame,
    outcomes: Sequence[str | None],
    among: Sequence[str] | None,
    ruler: Ruler,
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
        rows += [Row.of(labels[t], own[t], ruler, outer=outer.get((t, outcome))) for t in order if t in own]
    return rows, [left_out, *stars]


def _new_study(fit: Fitted, versus: str) -> dict[tuple[str, str | None], tuple[float, float]]:
    if not (fit.design.problem.taus and fit.is_consistent):
        return {}
    return {(row.treatment, row.outcome): (row.lower, row.upper) for row in rows_of(fit.predictions(versus))}


def _unrelated_effects(fit: Fitted) -> Figure:
    """Multinomial effects are on each category against the first, so no side of them favours a treatment."""
    table, better = fit.relative_effects(), None if fit.design.effect_width > 1 else fit.network.better
    ruler = Ruler.of_effects(fit.design.scale, better)
    rows = [
        Row.of(f"{row.treatment} vs {row.versus}" + (f": {row.category}" if "category" in table else ""), row, ruler)
        for row in rows_of(table.head(MOST_ROWS))
    ]
    notes = ["Unrelated mean effects.", only(MOST_ROWS, len(table), "effects")]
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
    first = table["treatment"].iloc[0] if len(fit.network.treatments) == 2 else "treatment"
    ruler = Ruler.of_effects(fit.design.scale, fit.network.better, first, versus)
    outcomes = chosen_outcomes(fit.posterior.effect_outcomes, outcome)
    rows, notes = _treatment_rows(fit, table, outcomes, among, ruler, outer)
    key = [(CREDIBLE, MARKS["estimate"]), _PREDICTION] if outer else []
    notes = [f"Each treatment against {versus}.{describe_at(fit)}", *notes]
    return forest(rows, ruler, ["Treatment", ESTIMATE], key=key, notes=notes)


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
    scale, better = fit.design.scale, fit.network.better
    name = "probability" if scale.gives_risks and better != "lower" else scale.natural
    ruler = Ruler.of_absolute(scale, better, name)
    outcomes = chosen_outcomes(fit.posterior.rate_outcomes, outcome)
    rows, notes = _treatment_rows(fit, fit.absolute(), outcomes, among, ruler, {})
    return forest(rows, ruler, ["Treatment", ESTIMATE], notes=[describe_baseline(fit), *notes])


def crude_against(fit: Fitted, outcome: str | None, versus: str) -> pd.DataFrame:
    """Each study's own estimates against one treatment, with 0.5 added in a study that has a zero cell.

    `informative` is false where both arms have no events, or nothing but events.
    """
    network = fit.network
    scale, name = fit.design.scale, outcome or outcome_names(network)[-1]
    table = crude_estimates(network, scale, correction=0.5)
    table = table.assign(informative=crude_estimates(network, scale)["estimate"].notna())
    table = table[(table["outcome"] == name) & ((table["versus"] == versus) | (table["treatment"] == versus))]
    flip = (table["treatment"] == versus).to_numpy()
    swaps = {"treatment": "versus", "versus": "treatment", "arm": "versus_arm", "versus_arm": "arm"}
    turned = {one: np.where(flip, table[other], table[one]) for one, other in swaps.items()}
    return table.assign(estimate=np.where(flip, -1, 1) * table["estimate"], **turned)


def _counts(fit: Fitted, outcome: str | None) -> list[str]:
    """Events and patients for each arm; nothing for other data."""
    network = fit.network
    if not fit.design.likelihood.gives_risks:
        return []
    events = outcome_events(network)[:, outcome_names(network).index(outcome) if outcome else -1]
    return ["" if np.isnan(count) else f"{count:g}/{n:g}" for count, n in zip(events, network.n, strict=True)]


def _study_rows(fit: Fitted, crude: pd.DataFrame, outcome: str | None, ruler: Ruler) -> list[Row]:
    counts, rows, best = _counts(fit, outcome), [], crude["se"].min()
    for study in rows_of(crude):
        cells = (counts[study.arm], counts[study.versus_arm]) if counts else ()
        if not study.informative:
            rows.append(Row(study.study, None, (*cells, "not estimable"), instead="no information"))
            continue
        estimate = (study.estimate, study.estimate - _Z * study.se, study.estimate + _Z * study.se)
        label = f"{study.study} *" if study.zero_cell else study.study
        size = 0.25 + 2.75 * (best / study.se) ** 2
        rows.append(Row(label, estimate, (*cells, figures(estimate, ruler)), "crude", size=size))
    return rows


@styled
def studies(
    fit: Fitted, treatment: str | None = None, versus: str | None = None, *, outcome: str | None = None
) -> Figure:
    """Each study's own estimate of one comparison, above that of the `Fit`.

    Parameters
    ----------
    treatment, versus
        The comparison. `versus` defaults to the reference, and a pairwise analysis needs neither.
    outcome
        The outcome to show. Default: the first.
    """
    network = fit.network
    versus = network.treatments[find_treatment(network, versus or network.reference)]
    others = [name for name in network.treatments if name != versus]
    if treatment is None and len(others) > 1:
        raise ModelError(f"Name the treatment to set against {versus}, as this network has more than two.")
    treatment = network.treatments[find_treatment(network, treatment or others[0])]
    outcome = chosen_outcome(fit.posterior.rate_outcomes, outcome)
    crude = crude_against(fit, outcome, versus)
    crude = crude[crude["treatment"] == treatment]
    if crude.empty:
        raise ModelError(f"No study compares {treatment} with {versus} directly.")
    shown = crude.nsmallest(MOST_ROWS, "se").sort_index()
    ruler = Ruler.of_effects(fit.design.scale, network.better, treatment, versus)
    rows, effect = _study_rows(fit, shown, outcome, ruler), outcome if fit.design.effect_width > 1 else None
    arms = [shortened(name, 70, bold=True) for name in (treatment, versus)] if _counts(fit, outcome) else []
    pooled = rows_of(of_outcome(fit.contrast(treatment, versus), effect))[0]
    label = "Network estimate" if len(others) > 1 else f"{fit.model.effects.capitalize()} effects"
    last = Row.of(label, pooled, ruler, mark="pooled", outer=_new_study(fit, versus).get((treatment, effect)))
    rows.append(replace(last, cells=("",) * len(arms) + last.cells))
    key = [("Study, with 95% confidence interval", MARKS["crude"]), (CREDIBLE, MARKS["pooled"])]
    if last.outer:
        key.append(_PREDICTION)
    notes = [f"{treatment} against {versus}{on_outcome(outcome)}.{describe_at(fit)}"]
    notes.append("Larger squares are more precise studies.")
    if (shown["zero_cell"] & shown["informative"]).any():
        notes.append("* 0.5 is added to a study with a zero cell for its row here only.")
    notes.append(only(MOST_ROWS, len(crude), "studies", "{} most precise"))
    guide = pooled.median if pooled.bounded else np.nan
    return forest(rows, ruler, ["Study", *arms, "Estimate (95% interval)"], key=key, notes=notes, guide=guide)
