"""The `thresholds` check: the least bias in one study that would overturn each claim."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from polyarm.arrays import Floats
from polyarm.checks.auditee import Auditee
from polyarm.checks.certainty.arm_bias import biased_network
from polyarm.checks.certainty.overturning import Threshold, Way, largest_bias, least_biases
from polyarm.checks.check import Check, Method, Output, Table, table_view
from polyarm.checks.claims import Claim
from polyarm.checks.evidence.normal import Arms, Intervals
from polyarm.data.network import Network
from polyarm.findings import counted
from polyarm.likelihoods.counts import Events
from polyarm.likelihoods.measures import Scale
from polyarm.model.options import Model, Sampling
from polyarm.refits.jobs import Audited, refit, succeeded
from polyarm.rendering.columns import Label, Prose
from polyarm.rendering.numbers import figure, ratio
from polyarm.rendering.sections import Section
from polyarm.results.fitted import Fitted
from polyarm.results.wording import FEW_ROWS, Row, frame, pair, rows_of
from polyarm.thresholds import Z_95
from polyarm.views.network.effects import arranged

COLUMNS = (
    *("treatment", "versus", "outcome", "study", "bias", "mcse", "claim", "becomes", "rival"),
    *("arm", "against", "quantity", "observed", "adjusted", "reason"),
)
_ROUGH = 0.2  # the Monte Carlo error, as a share of the bias, from which a reader is told
_STRAINED = 2.0  # SDs
_REFITTED_STUDIES = 500  # in all the refits together
_MOST_STEP = 0.3  # as a share of the bias
_BLANK = {name: math.nan if name in ("bias", "mcse", "observed", "adjusted") else None for name in COLUMNS}


def _beyond_reach(fit: Fitted) -> str:
    """What the approximation does not follow. Under these a bias acts otherwise, so a figure would mislead."""
    design = fit.design
    if design.rows:
        return "a model of single patients"
    if design.likelihood.has_categories:
        return "outcomes in several categories"
    if design.problem.taus and not design.heterogeneity.is_shared:
        return "a model with several between-study SDs"
    if design.problem.student_df:
        return "Student t random effects"
    if design.regression and design.regression.on_baseline_risk:
        return "a regression on baseline risk"
    return ""


def _contrast(network: Network, model: Model, sampling: Sampling, row: Floats) -> Intervals:
    draws = refit(network, model, sampling).posterior.combine(row[None])
    return Intervals(*np.quantile(draws[..., 0], [0.5, 0.025, 0.975], axis=(0, 1)))


def _strain(threshold: Threshold) -> float:
    """How many SDs the bias moves the estimate, where that strains the approximation, and otherwise 0.

    It does under common effects on arms: the other studies are pulled far from where they were taken as normal, and a
    Student t begins to discount the biased one. Random effects absorb such a bias.
    """
    fit = threshold.way.claim.fit
    if fit.design.problem.taus or not _quantity(fit, threshold.row):
        return 0.0
    claim, rival = threshold.way.claim, threshold.way.rival
    distance = -_passed(threshold.way, claim.fitted.some(slice(rival, rival + 1)))
    return distance if distance > _STRAINED else 0.0


def _passed(way: Way, estimate: Intervals) -> float:
    """How far an estimate is past the edges, in its SDs."""
    distance = min(direction * (getattr(estimate, end)[0] - level) for end, level, direction in way.edges)
    return float(distance * 2 * Z_95 / (estimate.upper[0] - estimate.lower[0]))


def _refined(auditee: Auditee, found: dict[Claim, Threshold]) -> dict[Claim, Threshold]:
    """With a Newton step from a refit for the most strained."""
    fit = auditee.fit
    strained = sorted(filter(_strain, found.values()), key=_strain, reverse=True)
    chosen = {str(item.way.claim): item for item in strained[: _REFITTED_STUDIES // len(fit.network.studies)]}
    jobs = {
        label: partial(
            _contrast,
            biased_network(fit.network, fit.design.scale, item.row, item.bias),
            auditee.model(),
            auditee.sampling(),
            item.way.claim.rows[item.way.rival],
        )
        for label, item in chosen.items()
    }
    refined = dict(found)
    for label, estimate in succeeded(auditee.run("thresholds", jobs)).items():
        item = chosen[label]
        factor = np.clip(1 - _passed(item.way, estimate) / item.slope / abs(item.bias), 1 - _MOST_STEP, 1 + _MOST_STEP)
        refined[item.way.claim] = item._replace(bias=float(np.clip(factor * item.bias, -item.reach, item.reach)))
    return refined


def _quantity(fit: Fitted, row: int) -> str | None:
    """The column of the network that a bias changes."""
    if fit.network.is_contrast[row]:
        return None
    if isinstance(fit.design.likelihood, Events):
        return "events"
    return "mean" if fit.design.likelihood.is_continuous else None


def _numbers(fit: Fitted, row: int, bias: float) -> dict[str, Any]:
    """The arm's number, as it is and with the bias. A contrast simply has the bias added."""
    quantity = _quantity(fit, row)
    if quantity is None:
        return {"quantity": "contrast"}
    networks = {"observed": fit.network, "adjusted": biased_network(fit.network, fit.design.scale, row, bias)}
    return {"quantity": quantity} | {name: getattr(network, quantity)[row] for name, network in networks.items()}


def _found(fit: Fitted, threshold: Threshold) -> dict[str, Any]:
    network = fit.network
    way, row, bias = threshold[:3]
    others = np.setdiff1d(np.flatnonzero(network.study == network.study[row]), row)
    return {
        "study": network.studies[network.study[row]],
        "bias": bias,
        "mcse": threshold.mcse,
        "becomes": way.becomes,
        "rival": way.claim.rivals[way.rival],
        "arm": network.treatments[network.treatment[row]],
        "against": network.treatments[network.treatment[others[0]]] if len(others) == 1 else None,
        **_numbers(fit, row, bias),
    }


def _none_found(fit: Fitted, arms: Arms) -> str:
    largest = largest_bias(arms)
    limit = f"a ratio of {math.exp(largest):,.0f}" if fit.design.scale.is_ratio else figure(largest)
    if isinstance(fit.design.likelihood, Events):
        return f"No bias in one arm that its counts allow, up to {limit}, changes it."
    return f"No bias in one arm, up to {limit}, changes it."


def _run(auditee: Auditee) -> Iterator[Output]:
    fit = auditee.fit
    own: dict[Claim, dict[str, Any]] = {}
    if model := _beyond_reach(fit):
        own = {claim: {"reason": f"Not computed for {model}."} for claim in auditee.claims}
    elif claims := [claim for claim in auditee.claims if auditee.study_contributions(claim) is not None]:
        arms = auditee.designs[None].arms
        own = {claim: {"reason": _none_found(fit, arms)} for claim in claims}
        found = _refined(auditee, least_biases(claims, arms))
        own |= {claim: _found(fit, threshold) for claim, threshold in found.items()}
        yield Method("a search for the least bias in one study that would change each conclusion")
    records = []
    for claim in auditee.claims:
        labels = {"treatment": claim.treatment, "versus": claim.versus, "outcome": claim.outcome, "claim": claim.kind}
        records.append(_BLANK | labels | own.get(claim, {"reason": "The data do not bound it."}))
    yield Table("thresholds", frame(records, COLUMNS))


def _told(row: Row, scale: Scale) -> str:
    """Events are rounded away from those observed, so that the change is enough."""
    if row.study is None:
        return str(row.reason)
    results = {"overtaken": f"{row.rival} would draw level", "not equivalent": "Equivalence would be lost"}
    result = results.get(row.becomes, f"It would be {row.becomes}")
    size = (
        f"{ratio(row.bias)} times as large"
        if scale.is_ratio
        else f"{figure(abs(row.bias))} {'higher' if row.bias > 0 else 'lower'}"
    )
    change = f"in {row.study} the {scale.label} of {row.arm} against {row.against or 'the other arms'} were {size}"
    if row.quantity == "events":
        events = math.ceil(row.adjusted) if row.bias > 0 else math.floor(row.adjusted)
        change += f": {counted(events, 'event')} on {row.arm} in place of {row.observed:,.0f}"
    elif row.quantity == "mean":
        change += f": a mean of {figure(row.adjusted, 4)} on {row.arm} in place of {figure(row.observed, 4)}"
    if row.mcse > _ROUGH * abs(row.bias):
        return f"{result} if {change}. That size is rough, as it turns on the error of simulation."
    return f"{result} if {change}."


def _show(audit: Audited) -> Iterator[Section]:
    title, table, scale = "Bias that would change each conclusion", audit.tables["thresholds"], audit.fit.design.scale
    if _beyond_reach(audit.fit):
        yield Section(title, [table["reason"].iloc[0]])
        return
    rows = rows_of(table)
    comparisons = [pair(row) if row.versus else f"{row.treatment} against all others" for row in rows]
    table = table.assign(comparison=comparisons, told=[_told(row, scale) for row in rows])
    above = (
        "The least change to one arm of one study that would change each conclusion. Judge whether that study could be "
        "so far wrong. A bias that several studies share could be smaller."
    )
    columns = [Label("comparison"), Label("claim", "conclusion"), Prose("told", "least change")]
    yield Section(title, [above], arranged(audit.fit, table), columns, most=FEW_ROWS)


CHECK: Check[Auditee] = Check(
    "thresholds",
    _run,
    [table_view("thresholds", _show, place="appendix")],
    applies=lambda auditee: auditee.claims,
    refits=True,
)
