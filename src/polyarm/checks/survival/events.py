"""What limits a survival fit before any test: units of time, few events, bare hazard ratios, and compression."""

from collections.abc import Iterator

import numpy as np

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check
from polyarm.findings import Finding, Severity, listed
from polyarm.rendering.numbers import figure
from polyarm.results.fitted import Fitted
from polyarm.results.wording import names_at


def _few_events(fit: Fitted) -> Iterator[Finding]:
    network = fit.design.network
    arms = np.flatnonzero(network.has_rows & (network.events < thresholds.FEW_EVENTS))
    if not len(arms):
        return
    told = [
        f"{network.treatments[network.treatment[arm]]} in {network.studies[network.study[arm]]} "
        f"({network.events[arm]:.0f} of {network.n[arm]:,.0f} patients)"
        for arm in arms[np.argsort(network.events[arms], kind="stable")]
    ]
    treatments = names_at(network.treatments, network.treatment[arms])
    message = (
        f"There are {'few' if network.events[arms].all() else 'few or no' if network.events[arms].any() else 'no'} "
        f"events on {listed(told, 4)}. Such an arm says little of the shape of its curve, so its hazards were not "
        "tested, and its median and later survival come from the model."
    )
    if loose := [name for name in treatments if fit.is_consistent and name in fit.unbounded]:
        message += f" Nothing else bounds {listed(loose)}."
    message += " Check that 1 means an event and 0 censoring."
    yield Finding("data.few_events", "caution", (*names_at(network.studies, network.study[arms]), *treatments), message)


def _ratios_only(fit: Fitted) -> Iterator[Finding]:
    network = fit.network
    if studies := network.study_names(network.is_contrast):
        message = (
            f"There is only a hazard ratio for {listed(studies)}. It rests on proportional hazards, which cannot be "
            "checked without the curves."
        )
        alone = names_at(network.treatments, np.setdiff1d(network.treatment, network.treatment[network.has_rows]))
        if alone:
            message += f" So does all the survival that is shown for {listed(alone)}."
        message += " If the curves were published, use polyarm reconstruct with --at-risk."
        yield Finding("data.hazard_ratios_only", "caution" if alone else "note", (*studies, *alone), message)


def _time_units(fit: Fitted) -> Iterator[Finding]:
    """Another unit stretches a study's follow-up and its time to an event alike, as a longer trial does not."""
    network = fit.design.network
    assert fit.design.shapes is not None
    events, exposure = (np.bincount(network.study, np.nan_to_num(own)) for own in (network.events, network.exposure))
    studies = np.flatnonzero(events >= thresholds.FEW_EVENTS)
    if len(studies) < 2:
        return
    ends, waits = fit.design.shapes.curves.study_ends[studies], exposure[studies] / events[studies]
    ratios = np.minimum(ends[:, None] / ends, waits[:, None] / waits)
    if ratios.max() < thresholds.OTHER_TIME_UNIT:
        return
    longer, shorter = np.unravel_index(ratios.argmax(), ratios.shape)
    names = network.studies[studies[longer]], network.studies[studies[shorter]]
    message = (
        f"Times run to {figure(ends[longer])} in {names[0]} but only to {figure(ends[shorter])} in {names[1]}, whose "
        "events also come that much sooner. If the studies' units of time differ, convert them to one: the curves, "
        "medians and restricted means are wrong until then."
    )
    severity: Severity = "serious" if ratios.max() >= thresholds.PLAINLY_OTHER_TIME_UNIT else "caution"
    yield Finding("data.time_units", severity, names, message)


def _compression(fit: Fitted) -> Iterator[Finding]:
    if fit.compression_error > thresholds.COMPRESSION_ERROR:
        message = (
            "The weighted times that stand for the patients' own change the log likelihood by up to "
            f"{figure(fit.compression_error, 2)}, where {thresholds.COMPRESSION_ERROR:g} is allowed, so the results "
            "may not be this model's. Look for mistyped times, or try another family with --survival."
        )
        yield Finding("fit.compression", "serious", (), message)


def _run(auditee: Auditee) -> Iterator[Finding]:
    for find in (_compression, _time_units, _few_events, _ratios_only):
        yield from find(auditee.fit)


_LINKS = {
    "data.time_units": ["arms"],
    "data.few_events": ["arms"],
    "data.hazard_ratios_only": ["arms"],
    "fit.compression": ["relative_effects"],
}
CHECK = Check("events", _run, applies=lambda auditee: auditee.fit.design.shapes, can_be_serious=True, links=_LINKS)
