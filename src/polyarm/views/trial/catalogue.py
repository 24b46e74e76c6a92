"""Every result of a single trial's fit, in the order in which it is shown."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from polyarm import plots
from polyarm.findings import listed
from polyarm.rendering.columns import (
    ESTIMATE,
    Cell,
    Column,
    Datum,
    Estimate,
    Label,
    Number,
    PValue,
    Record,
    Share,
    labels,
)
from polyarm.rendering.numbers import figure
from polyarm.rendering.sections import Drawing, Section
from polyarm.trial.data import TrialData
from polyarm.trial.description import describe_rule, describe_threshold, rule_measure
from polyarm.trial.fitted import FittedTrial
from polyarm.trial.leak.sweep import Leak
from polyarm.views.catalogue import View
from polyarm.views.estimates import (
    absolute_effects_section,
    convergence_section,
    effects_section,
    estimate_section,
    with_ratios,
)

_FOREST_PAIRS = 28  # within what a forest shows whole
_MCSE = Share("mcse", "MCSE", 2)


@dataclass(frozen=True)
class _Maximum(Estimate):
    """Under separation there is no estimate, but a finite end of the interval still holds.

    It has no Monte Carlo error and is set beside other programs' figures, so a log ratio gets three decimals.
    """

    is_log: bool = False

    def _values(self, row: Record) -> list[float]:
        return [row["estimate"], row["lower"], row["upper"]]

    def cell(self, row: Record) -> Cell:
        if row["bounded"] and not self.is_log:
            return super().cell(row)
        values = self._values(row)
        if self.is_log:
            estimate, lower, upper = (f"{value:z.3f}" for value in values)
        else:
            estimate, lower, upper = map(figure, np.exp(values))
        return Cell(estimate if row["bounded"] else "separation", lower, upper)


@dataclass(frozen=True)
class _PValue(PValue):
    def cell(self, row: Record) -> Cell:
        return super().cell(row) if row["bounded"] else Cell("")


@dataclass(frozen=True)
class _Probability(Share):
    def cell(self, row: Record) -> Cell:
        extremes = {0.0: Cell("in no draw"), 1.0: Cell("in every draw")}
        return extremes.get(row[self.name]) or super().cell(row)


def _standardised(data: TrialData) -> str:
    return f"Standardised to the {listed(data.adjusted_for, 4)} of all the trial's patients." if data.slopes else ""


def arm_totals(fit: FittedTrial) -> pd.DataFrame:
    names = {"treatment": "arm", "patients": "patients", "exposure": "exposure"}
    names["observed"] = fit.data.traits.headers["outcome"]
    return fit.absolute().filter(list(names)).rename(columns=names)


def _show_arms(fit: FittedTrial) -> Iterator[Section]:
    totals = arm_totals(fit)
    natural = fit.data.natural
    columns = [
        Label("arm"),
        *(Number(name, "observed mean", 5) if name == "mean" else Datum(name) for name in totals.columns[1:]),
        Estimate(header=f"{natural}: {ESTIMATE}", form="risk" if fit.data.scale.gives_risks else "difference"),
    ]
    table = totals.join(fit.absolute()[["median", "lower", "upper"]])
    yield Section("Arms", [_standardised(fit.data)] if fit.data.slopes else [], table, columns)


def _show_contrasts(fit: FittedTrial) -> Iterator[Section]:
    condition = f", adjusted for {listed(fit.data.adjusted_for, 4)}" if fit.data.slopes else ""
    if any(fit.data.by_arm):
        condition += ", at the mean covariates"
    yield effects_section("Contrasts", fit.contrasts(), fit.data.scale, f"{condition}.")


def _show_absolute_effects(fit: FittedTrial) -> Iterator[Section]:
    if fit.data.scale.is_ratio:  # otherwise they are the contrasts
        above = f"As {ESTIMATE}. {_standardised(fit.data)}".strip()
        yield absolute_effects_section(above, fit.absolute_effects(), fit.data.natural, fit.options.rule.better)


def _show_maximum(fit: FittedTrial) -> Iterator[Section]:
    scale = fit.data.scale
    how = "profile-likelihood intervals and Wald p-values"
    if fit.data.sd_names:
        how = "t intervals and tests" if fit.data.residual_sd == "shared" else "Welch t intervals and tests"
    columns = labels("treatment", "versus")
    if scale.is_ratio:
        columns.append(_Maximum(header=scale.label, form="ratio"))
    columns += [_Maximum(header=scale.link_label, is_log=scale.is_ratio), _PValue("p_value", "p")]
    yield Section("Maximum likelihood", [f"With 95% {how}."], fit.maximum_likelihood(), columns)


def _show_coefficients(fit: FittedTrial) -> Iterator[Section]:
    slopes = f"A slope is the change in the {fit.data.scale.predictor} for one unit of its covariate."
    if len(table := fit.coefficients()):
        yield estimate_section("Coefficients", [slopes] if fit.data.slopes else [], table, ["parameter"])


def _probabilities(fit: FittedTrial) -> pd.DataFrame:
    return fit.probability_above(fit.options.rule.limit, threshold_on=fit.options.rule.threshold_on)


def _decision_columns(side: str) -> list[Column]:
    probability = _Probability("probability", f"probability {side}", 2)
    return [Label("treatment", flagged=True), Label("versus"), probability]


def _show_probabilities(fit: FittedTrial) -> Iterator[Section]:
    rule = fit.options.rule
    if not rule.better:
        above = f"That the {rule_measure(rule, fit.data)} is above {describe_threshold(rule, fit.data)}."
        below = "For a success rule, give --better higher or lower."
        yield Section(
            "Probabilities", [above], _probabilities(fit), _decision_columns("above"), [below], diagnostics=[_MCSE]
        )


def _show_success(fit: FittedTrial) -> Iterator[Section]:
    rule = fit.options.rule
    table = fit.success()
    columns = _decision_columns("below" if rule.better == "lower" else "above")
    columns += [Number("bound", "bound of the interval"), Datum("success", "Success")]
    if not table["settled"].all():
        columns.append(Datum("settled", "beyond MCSE"))
    diagnostics = [_MCSE, Number("bound_mcse", "MCSE of bound", 2)]
    yield Section("Success rule", [describe_rule(rule, fit.data)], table, columns, diagnostics=diagnostics)


def _contrast_figures(fit: FittedTrial) -> Iterator[Drawing]:
    is_whole = len(fit.contrasts()) <= _FOREST_PAIRS
    yield Drawing("contrasts", "Every pair of arms", partial(plots.contrasts, fit), prints_table=is_whole)


TRIAL_VIEWS: list[View[FittedTrial]] = [
    View("priors", FittedTrial.priors),
    View(
        "absolute",
        FittedTrial.absolute,
        _show_arms,
        figures=lambda fit: [Drawing("arms", "The outcome in each arm", partial(plots.arms, fit), "never")],
        figure_names=["arms"],
    ),
    View(
        "relative_effects",
        FittedTrial.relative_effects,
        sheet=lambda fit: with_ratios(fit.relative_effects(), fit.data.scale),
    ),
    View(
        "contrasts",
        FittedTrial.contrasts,
        _show_contrasts,
        sheet=lambda fit: with_ratios(fit.contrasts(), fit.data.scale),
        figures=_contrast_figures,
        figure_names=["contrasts"],
    ),
    View("absolute_effects", FittedTrial.absolute_effects, _show_absolute_effects),
    View(
        "maximum_likelihood",
        FittedTrial.maximum_likelihood,
        _show_maximum,
        lambda fit: fit.options.method.method == "ml",
    ),
    View("coefficients", FittedTrial.coefficients, _show_coefficients),
    View("probability_above", _probabilities, _show_probabilities),
    View("success", FittedTrial.success, _show_success, lambda fit: fit.options.rule.better),
]


def _show_convergence(fit: FittedTrial) -> Iterator[Section]:
    yield convergence_section(fit, effects_section("", fit.contrasts(), fit.data.scale))


CONVERGENCE = View("convergence", show=_show_convergence, place="check")


def _leak_figures(leak: Leak) -> Iterator[Drawing]:
    title = f"{leak.treatment} against {leak.versus}, for each outcome that {leak.other} might have had"
    yield Drawing("leak", title, partial(plots.leak, leak))


LEAK = View("leak", show=Leak.sections, sheet=lambda leak: leak.table, figures=_leak_figures, figure_names=["leak"])


def _show_unasked(leak: Leak) -> list[Section]:
    """A sweep that nobody asked for gets its tables only if the leak matters."""
    return leak.sections() if leak.matters else [Section("Leak", [leak.cause], place="appendix")]


UNASKED_LEAK = replace(
    LEAK,
    show=_show_unasked,
    figures=lambda leak: [replace(drawing, shown="on concern") for drawing in _leak_figures(leak)],
    place="check",
)
