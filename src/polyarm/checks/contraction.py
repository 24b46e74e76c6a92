"""The `contraction` check: how far the data narrow each prior, for effects, slopes, baselines and SDs.

Which effects the data do not bound at all is a matter of structure, and every fit reports it (`results/concerns.py`).
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from polyarm import thresholds
from polyarm.checks.result import Result
from polyarm.checks.structure import uninformative
from polyarm.data.network import Network
from polyarm.findings import Finding, counted, listed
from polyarm.likelihoods.crude import outcome_events, outcome_names
from polyarm.model.observations import cells
from polyarm.model.options import Model, Sampling
from polyarm.refits.auditee import Auditee, refit, succeeded
from polyarm.results.fitted import Fitted
from polyarm.results.pairwise import UNBOUNDED
from polyarm.results.wording import Row, frame, on, rows, table_section

_COLUMNS = ("quantity", "name", "versus", "outcome", "contraction", "bounded")
_BASELINE_DRAWS = 250  # of each chain


def _baselines(fit: Fitted) -> pd.DataFrame:
    """Of the quantity that the baseline prior sits on; under `reference`, of the first arm where that is lacking."""
    design, network = fit.design, fit.design.network
    prior = next((use.prior for use in design.priors if use.name == "baseline"), None)
    if prior is None or fit.model.priors.baseline_scale == "natural" or not np.isfinite(prior.moments[1]):
        return frame([], _COLUMNS)
    short = replace(fit.posterior, values=fit.values[:, :_BASELINE_DRAWS])
    predictors, first = short.arm_predictors(np.arange(len(network.study))), network.first_arm
    if design.baselines.on_all_arms:
        baselines = np.add.reduceat(predictors * design.baselines.arm_shares(network)[:, None], first, axis=2)
    else:
        chosen, on_reference = first.copy(), np.flatnonzero(network.treatment == network.reference_index)
        if design.baselines.placement == "reference":
            chosen[network.study[on_reference]] = on_reference
        baselines = predictors[:, :, chosen]
    contraction = 1 - baselines.std(axis=(0, 1)).max(axis=1) / prior.moments[1]
    seen = np.add.reduceat(np.nan_to_num(cells(network)), first) > 0
    if network.likelihood == "ordered":  # the cut-points are shared, so only a study all at one end has no bound
        seen = np.column_stack([seen[:, :-1].any(axis=1), seen[:, 1:].any(axis=1)])
    bounded = np.asarray(seen.all(axis=1) | (network.likelihood == "normal"))
    table = frame([{"name": name, "versus": None, "outcome": None} for name in network.studies], _COLUMNS)
    has_prior = ~network.is_contrast[first]
    if design.baselines.exchangeable:  # the prior of exchangeable baselines is on their mean
        has_prior &= network.lacks_reference
    return table.assign(quantity="baseline", contraction=contraction, bounded=bounded)[has_prior]


def spare_contrasts(fit: Fitted) -> int:
    """How many more informative contrasts the studies hold than the model has effects: all that tau rests on."""
    network, terms = fit.design.network, fit.design.terms
    arms = np.arange(len(network.study))
    base = network.first_arm[network.study]
    telling = np.bincount(network.study, ~uninformative(network, arms, base)) > 0
    contrasts = (terms.arms - terms.arms[base])[(arms != base) & telling[network.study]]
    contrasts = contrasts / np.maximum(np.abs(contrasts).max(axis=0, initial=0.0), 1e-300)
    return len(contrasts) - (int(np.linalg.matrix_rank(contrasts)) if len(contrasts) else 0)


def _table(fit: Fitted) -> pd.DataFrame:
    effects = fit.relative_effects().rename(columns={"treatment": "name"})
    if "category" in effects:
        effects["outcome"] = effects["category"]
    spreads = fit.heterogeneity()
    parts = {
        "effect": effects,
        "coefficient": fit.coefficients().rename(columns={"parameter": "name", "category": "outcome"}),
        "spread": spreads[~spreads["parameter"].map(str).astype(str).str.startswith("correlation")].rename(
            columns={"parameter": "name"}
        ),
        "baseline": _baselines(fit),
    }
    blank = {"versus": None, "outcome": None, "bounded": True}
    records = [
        blank | {str(key): value for key, value in record.items()} | {"quantity": quantity}
        for quantity, part in parts.items()
        for record in part.to_dict("records")
    ]
    return frame(records, _COLUMNS)


def _told(found: list[Row]) -> str:
    return listed([f"{row.name}{on(row.outcome)} ({row.contraction:z.2f})" for row in found], 6)


def _findings(fit: Fitted, table: pd.DataFrame) -> Iterator[Finding]:
    everything = sorted(rows(table), key=lambda row: row.contraction if row.contraction < 1 else 1)

    def weak(limit: float, *quantities: str) -> list[Row]:
        return [row for row in everything if row.quantity in quantities and row.bounded and row.contraction < limit]

    if found := weak(thresholds.CONTRACTION, "effect", "coefficient"):
        message = (
            f"The prior counts for much in {_told(found)}: the data narrow it by less than half (contraction in "
            "brackets). State where the prior comes from, and show the results under a wider one."
        )
        subjects = dict.fromkeys(row.name for row in found if row.quantity == "effect")
        yield Finding("contraction", "caution", tuple(subjects), message)
    found = weak(thresholds.SPREAD_CONTRACTION, "spread")
    if fit.design.problem.taus and not spare_contrasts(fit):
        found = [row for row in found if row.name not in fit.design.heterogeneity.names]
        message = (
            "The data say nothing of tau, since no informative comparison is made twice, directly or round a loop. "
            "The prior on tau sets the width of every interval. Use an empirical prior (turner, rhodes or "
            "lilienthal), and report --effects common beside it."
        )
        yield Finding("unidentified", "caution", (), message)
    if found:
        message = (
            f"The data say little of {_told(found)}, which is mostly its prior (contraction in brackets), and the "
            "intervals' widths follow it. Justify that prior; for tau, consider an empirical one (turner, rhodes "
            "or lilienthal)."
        )
        yield Finding("contraction", "caution", (), message)
    limit = thresholds.CONTRACTION
    if found := [r for r in everything if r.quantity == "baseline" and (not r.bounded or r.contraction < limit)]:
        message = (
            f"The prior largely sets the baseline of {counted(len(found), 'study', 'studies')}: {_told(found)}. "
            "Either an outcome was seldom or never seen there, and such a study says little of the effects, or "
            "--prior-baseline is narrow."
        )
        yield Finding("contraction", "note", tuple(row.name for row in found), message)


def check_contraction(auditee: Auditee) -> Result:
    table = _table(auditee.fit)
    return Result(list(_findings(auditee.fit, table)), {"contraction": table})


def collapsed(network: Network, outcome: int) -> Network:
    """The binomial network of one cumulative outcome."""
    events = outcome_events(network)[:, outcome]
    return replace(network, likelihood="binomial", events=events, counts=network.counts[:, :0], categories=())


def _effects(network: Network, model: Model, sampling: Sampling) -> pd.DataFrame:
    return refit(network, model, sampling).relative_effects()


def check_collapsed(auditee: Auditee) -> Result:
    """Categories can seem to identify an effect that its own outcome does not, by borrowing through the prior."""
    fit = auditee.fit
    if fit.network.likelihood != "multinomial" or not fit.is_consistent:
        return Result()
    model, outcomes = auditee.model(absolute_rate=()), enumerate(outcome_names(fit.network))
    jobs = {name: partial(_effects, collapsed(fit.network, k), model, auditee.sampling()) for k, name in outcomes}
    alone = {
        (outcome, row.treatment): {"binomial_contraction": row.contraction, "binomial_bounded": row.bounded}
        for outcome, table in succeeded(auditee.run("contraction", jobs)).items()
        for row in rows(table)
    }
    records = [
        {name: getattr(row, name) for name in ("outcome", "treatment", "contraction", "bounded")} | alone[key]
        for row in rows(fit.relative_effects())
        if (key := (row.outcome, row.treatment)) in alone
    ]
    if not records:
        return Result()
    table = frame(records)
    section = table_section(
        "Contraction of categories and of single outcomes",
        ["The lowest: from this fit, and from a binomial fit of that outcome alone under the same settings."],
        table.sort_values("binomial_contraction"),
        ["outcome", "treatment"],
        {
            "multinomial": lambda row: f"{row.contraction:z.2f}" + f", {UNBOUNDED}" * (not row.bounded),
            "binomial": lambda row: f"{row.binomial_contraction:z.2f}" + f", {UNBOUNDED}" * (not row.binomial_bounded),
        },
        most=8,
    )
    return Result([], {"collapsed_contraction": table}, [section] if table["contraction"].notna().any() else [])
