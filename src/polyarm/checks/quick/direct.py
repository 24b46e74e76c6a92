"""The `direct` check: what the studies of each comparison say by themselves, beside what the network says."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from polyarm import thresholds
from polyarm.arrays import Floats
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Output, Table, table_view
from polyarm.findings import Finding, listed
from polyarm.likelihoods.crude import crude_estimates
from polyarm.model.effects.components import is_additive
from polyarm.refits.answers import summaries
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import (
    Estimate,
    Fixed,
    Share,
    labels,
)
from polyarm.rendering.sections import Section
from polyarm.results.arm_estimates import CRUDE_CORRECTION
from polyarm.results.direct import comparison_order, direct_estimates, with_names
from polyarm.results.fitted import Fitted
from polyarm.results.wording import FEW_ROWS, effect, effect_form, pair, rows_of
from polyarm.thresholds import Z_95

_AT_ONCE = 200  # comparisons whose draws are held together


def _crude(fit: Fitted) -> pd.DataFrame:
    table = crude_estimates(fit.network, fit.design.scale, correction=CRUDE_CORRECTION)
    place = {name: k for k, name in enumerate(comparison_order(fit.network, fit.model))}
    turned = table["treatment"].map(place) < table["versus"].map(place)
    table.loc[turned, ["treatment", "versus"]] = table.loc[turned, ["versus", "treatment"]].to_numpy()
    table.loc[turned, "estimate"] *= -1
    return table.drop(columns=["arm", "versus_arm"]).assign(
        outcome=pd.Series([name or None for name in table["outcome"]], dtype=object),
        lower=table["estimate"] - Z_95 * table["se"],
        upper=table["estimate"] + Z_95 * table["se"],
    )


def _network_estimates(fit: Fitted, pooled: pd.DataFrame) -> dict[str, Floats]:
    if not fit.is_consistent or pooled.empty:
        return dict.fromkeys(("median", "lower", "upper", "bounded"), np.full(len(pooled), np.nan))
    scores, cluster = fit.posterior.scores, fit.estimates.support.cluster
    first, second = pooled["treatment"].to_numpy(), pooled["versus"].to_numpy()
    outcome = np.minimum(pooled["outcome"].to_numpy(), scores.shape[3] - 1)  # ordered outcomes share one effect
    parts = [
        summaries(scores[:, :, first[some], outcome[some]] - scores[:, :, second[some], outcome[some]])
        for some in np.array_split(np.arange(len(first)), 1 + len(first) // _AT_ONCE)
    ]
    found = {name: np.concatenate([part[name] for part in parts]) for name in ("median", "lower", "upper")}
    return found | {"bounded": cluster[first] == cluster[second]}


def _direct(fit: Fitted) -> pd.DataFrame:
    table = direct_estimates(fit)
    return with_names(
        fit, table.assign(**{f"network_{name}": own for name, own in _network_estimates(fit, table).items()})
    )


def _disagreements(fit: Fitted, table: pd.DataFrame) -> Iterator[Finding]:
    """Where the network adds no evidence and the model no structure, only the priors can part the two estimates."""
    model, scale = fit.model, fit.design.scale
    if model.regression or model.class_effects or model.split or is_additive(fit.network, model):
        return
    if fit.network.categories or model.student_df or model.heterogeneity != "shared":
        return
    outside = (table["network_median"] < table["direct_lower"]) | (table["network_median"] > table["direct_upper"])
    found = rows_of(table[outside & ~table["zero_cell"] & (table["direct_share"] >= thresholds.ALL_DIRECT)])
    if found:
        told = [
            f"{pair(row)} is {effect(row, scale, 'network_')} in the model but {effect(row, scale, 'direct_')} in its "
            "studies"
            for row in found
        ]
        message = (
            f"The {scale.label} of {listed(told, 3)}, although these give nearly all its evidence. Look for a narrow "
            "prior, or a conflict with the rest of the network."
        )
        subjects = dict.fromkeys(name for row in found for name in (row.treatment, row.versus))
        yield Finding("direct.disagrees", "caution", tuple(subjects), message)


def _only_indirect(fit: Fitted, table: pd.DataFrame) -> Iterator[Finding]:
    network = fit.network
    met = {network.reference, *table.loc[table["versus"] == network.reference, "treatment"]}
    apart = tuple(name for name in network.treatments if name not in met and name not in fit.unbounded)
    if apart:
        message = (
            f"{len(apart)} of the {len(network.treatments) - 1} effects against {network.reference} have no direct "
            f"evidence: {listed(apart)}. Check that the trials that link them had similar patients."
        )
        yield Finding("direct.only_indirect", "note", apart, message)


def _run(auditee: Auditee) -> Iterator[Output]:
    fit = auditee.fit
    table = _direct(fit)
    if fit.is_consistent:
        yield from _disagreements(fit, table)
        yield from _only_indirect(fit, table)
    yield Table("crude", _crude(fit))
    yield Table("direct", table)


def _show(audit: Audited) -> Iterator[Section]:
    fit, table = audit.fit, audit.tables["direct"]
    above = (
        f"{fit.design.scale.label.capitalize()} of each treatment against its comparator. Direct estimates pool the "
        "studies' own by inverse variance, with this fit's tau and no prior."
    )
    if table["zero_cell"].any():
        above += f" * has {CRUDE_CORRECTION} added for a zero cell, and is rough."
    if fit.design.likelihood.effect_per_category:
        above += " The network's hold at its baseline, the studies' at their own."
    if fit.design.adjustment:
        above += " They are moved to the population by the fitted slopes, whose error their intervals leave out."
    elif fit.model.regression:
        above += " They ignore the covariates."
    form = effect_form(fit.design.scale)
    columns = [
        *labels("outcome", "treatment", "versus"),
        Fixed("studies", decimals=0),
        Estimate("direct_", "direct", form, starred="zero_cell"),
        Estimate("network_", "network", form),
        Share("direct_share", "share direct", 0),
    ]
    yield Section("Direct evidence", [above], table, columns, most=FEW_ROWS)


_LINKS = {"direct": ["direct"], "direct.only_indirect": ["relative_effects"]}
CHECK = Check("direct", _run, [table_view("crude"), table_view("direct", _show, place="aside")], links=_LINKS)
