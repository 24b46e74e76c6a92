"""The `small_study` check: whether small studies report other effects than large ones of the same comparison."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import stdtr

from polyarm import plots, thresholds
from polyarm.checks.check import Check, Holds, Method, Output, Table, table_view
from polyarm.checks.evidence import outcome_labels, study_contrasts, with_names
from polyarm.findings import Finding
from polyarm.refits.auditee import Audited, Auditee
from polyarm.rendering.numbers import figure, p_text
from polyarm.rendering.sections import Drawing
from polyarm.results.fitted import Fitted
from polyarm.results.wording import frame, on, rows_of

_COMPARISON = ["outcome", "treatment", "versus"]


def _centred(table: pd.DataFrame, column: str) -> "pd.Series[float]":
    sums = table.assign(weighted=table[column] * table["weight"]).groupby(_COMPARISON)[["weighted", "weight"]]
    totals = sums.transform("sum")
    return table[column] - totals["weighted"] / totals["weight"]


def _asymmetry(fit: Fitted, table: pd.DataFrame) -> dict[str, float]:
    """Egger's regression with an intercept for each comparison, on those that several studies made.

    The standard error of a ratio or an SMD depends on the estimate itself, so there the sample size stands in for it.
    """
    table = table[table.groupby(_COMPARISON)["study"].transform("size") > 1]
    untested = {"studies": table["study"].nunique(), **dict.fromkeys(("slope", "se", "p_value"), math.nan)}
    if untested["studies"] < thresholds.FUNNEL_STUDIES:
        return untested
    by_size = not fit.design.scale.in_outcome_units and table["smallness"].notna().all()
    spread = table["smallness"] * table["se"].median() / table["smallness"].median() if by_size else table["se"]
    x, y = _centred(table.assign(spread=spread), "spread"), table["centred"]
    weight, freedom = table["weight"], len(table) - table.groupby(_COMPARISON).ngroups - 1
    information = float(weight @ x**2)
    if information < 1e-6:  # all of one size
        return untested
    slope = float(weight @ (x * y)) / information
    dispersion = max(float(weight @ (y - slope * x) ** 2) / freedom, 1.0)
    # The contrasts of a multi-arm study share an arm, and so correlate by about one half.
    by_study = (np.sqrt(weight) * x).groupby(table["study"]).sum()
    se = math.sqrt(dispersion * (information + float(by_study @ by_study)) / 2) / information
    return untested | {"slope": slope, "se": se, "p_value": float(2 * stdtr(freedom, -abs(slope / se)))}


def _findings(fit: Fitted, tests: pd.DataFrame) -> Iterator[Output]:
    tested = rows_of(tests.dropna(subset="p_value").sort_values("p_value"))
    if not tested:
        count = tests["studies"].max()
        if count < thresholds.FUNNEL_STUDIES:
            why = (
                f"that takes {thresholds.FUNNEL_STUDIES} studies among the comparisons made more than once, and these "
                f"have {count} in all"
            )
        else:
            why = "the studies of each comparison are all of one size"
        yield Finding("small_study.not_assessable", "note", (), f"Small-study effects are not assessable: {why}.")
        return
    yield Method("a test of funnel asymmetry")
    worst = tested[0]
    if worst.p_value * len(tested) >= thresholds.SIGNIFICANT:
        yield Holds(f"no funnel asymmetry was found (p {p_text(worst.p_value)})")
        return
    message = (
        f"Smaller studies report a {'higher' if worst.slope > 0 else 'lower'} "
        f"{fit.design.scale.label}{on(worst.outcome)} against {fit.network.reference}, or against the more studied "
        f"treatment, than larger ones do (funnel slope {figure(worst.slope, 2)} on {worst.studies} studies, p "
        f"{p_text(worst.p_value)}). Publication bias is one cause. Search for unpublished trials, and refit with the "
        "large studies alone."
    )
    yield Finding("small_study.asymmetry", "caution", (), message)


def _run(auditee: Auditee) -> Iterator[Output]:
    fit = auditee.fit
    table = study_contrasts(fit, auditee.answer.tau[0])
    table = table[table["from_base"]].reset_index(drop=True)
    table["centred"] = _centred(table, "estimate")
    outcomes = enumerate(outcome_labels(fit))
    tests = frame([{"outcome": name, **_asymmetry(fit, table[table["outcome"] == k])} for k, name in outcomes])
    funnel = with_names(fit, table[["study", "treatment", "versus", "outcome", "estimate", "se", "centred"]])
    yield from _findings(fit, tests)
    yield Table("funnel", funnel)
    yield Table("small_study", tests)


def _figures(audit: Audited) -> Iterator[Drawing]:
    if audit.tables["small_study"]["studies"].iloc[0] >= thresholds.FUNNEL_STUDIES:
        yield Drawing("funnel", "Funnel plot", partial(plots.funnel, audit))


_VIEWS = [
    table_view("funnel", figures=_figures, figure_names=["funnel"], heading="Small-study effects"),
    table_view("small_study"),
]
CHECK = Check(
    "small_study", _run, _VIEWS, lambda auditee: len(auditee.fit.network.studies) >= thresholds.FUNNEL_STUDIES
)
