"""Checks of absolute rates: the baseline that they rest on, impossible risks, and times beyond follow-up."""

from collections.abc import Iterator

import numpy as np

from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check
from polyarm.findings import Finding, Severity, listed
from polyarm.model.observations import cells
from polyarm.rendering.numbers import percent
from polyarm.results.fitted import Fitted
from polyarm.results.wording import names_at


def _baseline(fit: Fitted) -> Iterator[Finding]:
    network, population = fit.design.network, fit.posterior.population
    if population is None:
        if fit.posterior.nearest_population:
            yield Finding("data.no_baseline", "note", (), fit.posterior.no_baseline)
        return
    zero = population.empty_cells
    studies = names_at(network.studies, network.study[population.arms[np.flatnonzero(zero.any(axis=1))]])
    name, source = network.treatments[population.treatment], population.model.absolute_from
    start = f"The baseline for absolute rates includes {listed(studies)}, where {name} has a zero cell."
    if not population.bounded:
        yield Finding(
            "data.baseline_unbounded",
            "serious",
            studies,
            f"{start} No arm of it bounds that rate, so the prior sets every absolute rate. Give a baseline "
            "with --absolute-rate.",
        )
    elif studies and source == "link_mean":
        alone = np.bincount(network.study, cells(network).T[zero.any(axis=0)].min(axis=0) > 0) == 0
        severity: Severity = "serious" if alone[network.study[population.arms]].any() else "caution"
        yield Finding(
            "data.baseline_dragged",
            severity,
            studies,
            f"{start} A mean of linear predictors follows such an arm as far as the prior lets it, and "
            "drags every rate along. Use --absolute-from studies.",
        )
    elif studies:
        yield Finding(
            "data.baseline_zero_cell",
            "note",
            studies,
            f"{start} Such an arm counts at its fitted rate, like any other.",
        )


def _impossible_risks(fit: Fitted) -> Iterator[Finding]:
    posterior, treatments = fit.posterior, fit.design.network.treatments
    if not fit.design.scale.can_pass_one or posterior.population is None:
        return
    remedy = "Nothing was clipped. Use a lower baseline, or the logit link."
    above = (posterior.rates > 1).mean(axis=(0, 1, 3))
    if above.any():
        names = names_at(treatments, np.flatnonzero(above))
        message = (
            f"At this baseline the risk ratios predict a risk above 1 for {listed(names)}, in up to "
            f"{percent(above.max(), 2)} of draws. {remedy}"
        )
        yield Finding("fit.risk_above_one", "serious" if above.max() > 0.025 else "caution", names, message)
    elif posterior.rate_range and (posterior.rate_range[1] > 1).any():
        names = names_at(treatments, np.flatnonzero(posterior.rate_range[1] > 1))
        message = (
            f"At the highest of the studies' baselines the risk ratios predict a risk above 1 for {listed(names)}, "
            f"which makes the average risk too high. {remedy}"
        )
        yield Finding("fit.risk_above_one_somewhere", "caution", names, message)


def _follow_up(fit: Fitted) -> Iterator[Finding]:
    design, wanted = fit.design, fit.model.follow_up
    times = design.network.time[np.isfinite(design.network.time)]
    if design.scale.is_timed and wanted and len(times) and wanted > times.max():
        message = (
            f"Risks are given at time {wanted:g}, and no study followed patients beyond {times.max():g}. They assume "
            "that every hazard stays constant, which the data cannot check."
        )
        yield Finding("data.follow_up_extrapolated", "caution", (), message)


def _run(auditee: Auditee) -> Iterator[Finding]:
    yield from _baseline(auditee.fit)
    yield from _impossible_risks(auditee.fit)
    yield from _follow_up(auditee.fit)


_CODES = (
    *("data.no_baseline", "data.baseline_unbounded", "data.baseline_dragged", "data.baseline_zero_cell"),
    *("data.follow_up_extrapolated", "fit.risk_above_one", "fit.risk_above_one_somewhere"),
)
_LINKS = dict.fromkeys(_CODES, ("absolute",))
CHECK = Check("baseline", _run, applies=lambda auditee: auditee.fit.is_consistent, can_be_serious=True, links=_LINKS)
