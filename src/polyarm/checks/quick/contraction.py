"""The `contraction` check: how far the data narrow each prior, for effects, slopes, baselines and SDs.

Which effects the data do not bound at all is a matter of structure, which `unbounded.py` reports.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Output, Table, table_view
from polyarm.findings import Finding, counted, listed
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import Fixed, Label
from polyarm.rendering.sections import Section
from polyarm.results.direct import spare_contrasts
from polyarm.results.fitted import Fitted
from polyarm.results.wording import Row, frame, in_words, on, rows_of
from polyarm.views.network.heterogeneity import spread_words

_COLUMNS = ("quantity", "name", "versus", "outcome", "contraction", "bounded")
_BASELINE_DRAWS = 250  # of each chain


def _baselines(fit: Fitted) -> pd.DataFrame:
    """Of the quantity that the baseline prior sits on; under `reference`, of the first arm where that is lacking."""
    design, network = fit.design, fit.design.network
    prior = next((use.prior for use in design.priors if use.name == "baseline"), None)
    if prior is None or fit.model.priors.baseline_scale == "natural" or not np.isfinite(prior.moments[1]):
        return frame([], _COLUMNS)
    short = fit.posterior.first(_BASELINE_DRAWS)
    predictors, first = short.arm_predictors(np.arange(len(network.study))), network.first_arm
    if design.baselines.on_all_arms:
        baselines = np.add.reduceat(predictors * design.baselines.arm_shares(network)[:, None], first, axis=2)
    else:
        chosen, on_reference = first.copy(), np.flatnonzero(network.treatment == network.reference_index)
        if design.baselines.placement == "reference":
            chosen[network.study[on_reference]] = on_reference
        baselines = predictors[:, :, chosen]
    contraction = 1 - baselines.std(axis=(0, 1)).max(axis=1) / prior.moments[1]
    bounded = (np.add.reduceat(np.nan_to_num(design.likelihood.bounding_cells(network)), first) > 0).all(axis=1)
    table = frame([{"name": name, "versus": None, "outcome": None} for name in network.studies], _COLUMNS)
    has_prior = ~network.is_contrast[first]
    if design.baselines.exchangeable:  # the prior of exchangeable baselines is on their mean
        has_prior &= network.lacks_reference
    return table.assign(quantity="baseline", contraction=contraction, bounded=np.asarray(bounded))[has_prior]


def _table(fit: Fitted) -> pd.DataFrame:
    effects = fit.relative_effects().rename(columns={"treatment": "name"})
    if "category" in effects:
        effects["outcome"] = effects["category"]
    is_sd = np.array([spread.kind != "correlation" for spread in fit.design.spreads], bool)
    parts = {
        "effect": effects,
        "coefficient": fit.coefficients().rename(columns={"parameter": "name", "category": "outcome"}),
        "spread": fit.heterogeneity()[is_sd].rename(columns={"parameter": "name"}),
        "baseline": _baselines(fit),
    }
    blank = {"versus": None, "outcome": None, "bounded": True}
    records = [
        blank | {str(key): value for key, value in record.items()} | {"quantity": quantity}
        for quantity, part in parts.items()
        for record in part.to_dict("records")
    ]
    return frame(records, _COLUMNS)


def _in_words(fit: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    spreads = {("spread", spread.name): spread_words(spread) for spread in fit.design.spreads}
    return table.assign(words=[spreads.get((row.quantity, row.name), in_words(row.name)) for row in rows_of(table)])


def _told(found: list[Row]) -> str:
    return listed([f"{row.words}{on(row.outcome)} ({row.contraction:z.2f})" for row in found], 6)


def _findings(fit: Fitted, table: pd.DataFrame) -> Iterator[Finding]:
    everything = sorted(rows_of(_in_words(fit, table)), key=lambda row: row.contraction if row.contraction < 1 else 1)

    def weak(limit: float, *quantities: str) -> list[Row]:
        return [row for row in everything if row.quantity in quantities and row.bounded and row.contraction < limit]

    if found := weak(thresholds.CONTRACTION, "effect", "coefficient"):
        message = (
            f"The prior counts for much in {_told(found)}: the data narrow it by less than half (contraction in "
            "brackets). State where the prior comes from, and show the results under a wider one."
        )
        subjects = dict.fromkeys(row.name for row in found if row.quantity == "effect")
        yield Finding("contraction.effect", "caution", tuple(subjects), message)
    of_shapes = {spread.name for spread in fit.design.spreads if spread.kind == "spline_sd"}  # they set no interval
    found = [row for row in weak(thresholds.SPREAD_CONTRACTION, "spread") if row.name not in of_shapes]
    if fit.design.problem.taus and not spare_contrasts(fit):
        found = [row for row in found if row.name not in fit.design.heterogeneity.names]
    if found:
        message = (
            f"The data say little of {_told(found)}, which is mostly its prior (contraction in brackets), and the "
            "intervals' widths follow it. Justify that prior from outside the data."
        )
        yield Finding("contraction.spread", "caution", (), message)
    limit = thresholds.CONTRACTION
    if found := [r for r in everything if r.quantity == "baseline" and (not r.bounded or r.contraction < limit)]:
        message = (
            f"The prior largely sets the baseline of {counted(len(found), 'study', 'studies')}: {_told(found)}. "
            "Either an outcome was seldom or never seen there, and such a study says little of the effects, or "
            "that prior is narrow. Its option is --prior-baseline."
        )
        yield Finding("contraction.baseline", "note", tuple(row.name for row in found), message)


def _run(auditee: Auditee) -> Iterator[Output]:
    table = _table(auditee.fit)
    yield from _findings(auditee.fit, table)
    yield Table("contraction", table)


def _show(audit: Audited) -> Iterator[Section]:
    table = _in_words(audit.fit, audit.tables["contraction"]).dropna(subset="contraction").sort_values("contraction")
    columns = [Label("quantity"), Label("words", "of"), Label("outcome"), Fixed("contraction", decimals=2)]
    yield Section("How far the data narrow the priors", ["The least first."], table, columns, most=4)


_LINKS = {"contraction": ["contraction", "collapsed_contraction", "prior_posterior"]}
CHECK = Check("contraction", _run, [table_view("contraction", _show, place="aside")], links=_LINKS)
