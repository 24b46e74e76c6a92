"""Fits that polyarm 0.1.0 saved: the options that its defaults came to, and what has since been corrected.

Their draws stay as they are. A faulty model is not kept for them, so a finding says to refit.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from polyarm.data.network import Network
from polyarm.findings import Finding, Severity, listed
from polyarm.likelihoods.measures import MEASURES
from polyarm.likelihoods.registry import likelihood_of
from polyarm.model.design import Design
from polyarm.model.effects.regression import BASELINE_RISK
from polyarm.model.objections import objections
from polyarm.model.observations import cells
from polyarm.model.options import Model
from polyarm.model.priors.empirical import Rhodes

_SMALL_ARM = 30
_MANY_STUDIES, _SPARSE_CELL = 10, 5
_FROM_THE_FILE = "Refit it from the original data file."


def is_from_first_release(record: dict[str, Any]) -> bool:
    return "arm_sd" not in record["model"]


def _refit(
    name: str, severity: Severity, cause: str, remedy: str = _FROM_THE_FILE, subjects: tuple[str, ...] = ()
) -> Finding:
    return Finding(f"refit.{name}", severity, subjects, f"An earlier polyarm made this fit. {cause} {remedy}")


def _has_means(network: Network) -> bool:
    return likelihood_of(network).uses_arm_sd and not network.is_contrast.all()


def as_fitted(network: Network, model: Model, resolved: dict[str, Any]) -> Model:
    """With the options that did not yet exist set to what was done."""
    if _has_means(network):
        was_sampled = network.from_patients and MEASURES[resolved["measure"]].in_outcome_units
        model = replace(model, arm_sd="shared" if was_sampled else "known")
    if BASELINE_RISK in resolved["centre"]:
        model = replace(model, baselines="independent")
    return model


def _of_reading(network: Network) -> Iterator[Finding]:
    options, is_arm = network.options, ~network.is_contrast
    if is_arm.all():
        return
    measure = MEASURES[network.measure] if network.measure else None
    assumed = ("is approximated from the arm sizes", "assumes arms of equal size")
    for note in network.notes:
        if not (measure and measure.in_outcome_units) and any(words in note.message for words in assumed):
            cause = (
                f"It took the covariance in {listed(note.subjects)} from arm sizes alone, which is wrong for ratios."
            )
            severity: Severity = "serious" if measure and not measure.is_standardised else "caution"
            yield _refit("covariance_from_sizes", severity, cause, subjects=note.subjects)
    if options.diff_scale is not None:
        return
    if is_arm.any() and network.measure in ("smd", "rom"):
        cause = f"It took the contrasts to be on the scale of --measure {network.measure} unasked."
        yield _refit("assumed_contrast_scale", "caution", cause)
    stated = np.delete(network.diff, network.first_arm)
    if not is_arm.any() and measure is None and (stated > 0).all():
        cause = "It took the contrasts for differences, though all are above 0, as ratios would be."
        yield _refit("possible_ratios", "caution", cause)


def with_reading_faults(network: Network) -> Network:
    """These stay with the data, through any refit of them."""
    return replace(network, notes=(*network.notes, *_of_reading(network)))


def _of_corrected_models(network: Network, model: Model, design: Design) -> Iterator[Finding]:
    for objection in objections(network, model, design):
        yield _refit("refused", "serious", f"This one would refuse it. {objection}", "Then refit.")
    if _has_means(network) and design.scale.is_standardised:
        cause = "It left the error of each study's SD out of the variance of its standardised mean difference."
        yield _refit("smd_variance", "serious", cause)
    if design.regression and model.priors.coefficients is None and (design.regression.widenings() > 1).any():
        yield _refit(
            "collinear_priors", "serious", "Its default priors were too narrow for terms that are nearly collinear."
        )
    mixed = any((group.tau_shares != group.tau_shares[:, :1]).any() for group in design.problem.studies)
    if mixed:
        yield _refit("class_taus", "serious", "It could not tell the taus of classes apart within a multi-arm study.")
    if isinstance(model.priors.tau, Rhodes) and model.priors.tau.comparison.startswith("non-pharmacological"):
        cause = "If the Rhodes prior named no comparison, it chose the non-pharmacological one."
        yield _refit("rhodes_comparison", "caution", cause, "If that is the wrong one, refit.")


def _of_changed_defaults(network: Network, saved: Model, design: Design) -> Iterator[Finding]:
    """Only where the old default can matter."""
    if design.regression and design.regression.on_baseline_risk:
        cause = "It made the baselines independent, which can find a slope on baseline risk where there is none."
        yield _refit("independent_baselines", "serious", cause, "Refit it with --baselines exchangeable.")
    is_arm = ~network.is_contrast
    if _has_means(network) and not design.scale.is_standardised and (network.n[is_arm] < _SMALL_ARM).any():
        cause = "It took the SD of a small arm as known, or as that of the other arms."
        yield _refit("small_arm_sd", "caution", cause, "Refit it with --arm-sd estimated.")
    had_old_default = saved.priors.baseline_on is None and design.baselines.placement == "mean"
    if had_old_default and not design.likelihood.is_continuous:
        smallest = np.fmin.reduceat(np.fmin.reduce(cells(network), axis=1), network.first_arm)
        if (smallest < _SPARSE_CELL).sum() >= _MANY_STUDIES:
            cause = "Its baseline prior exaggerates the effects of many small or sparse studies."
            yield _refit("baseline_prior", "caution", cause, "Refit it with --baseline-prior-on pooled.")
    given = saved.absolute_baseline or saved.absolute_rate
    if saved.absolute_from == "rate_mean" and not given and is_arm.any() and not design.scale.is_standardised:
        message = (
            "An earlier polyarm made this fit. Its absolute figures apply each effect to one mean rate, and leave out "
            "the spread between studies. --absolute-from studies mends that, with the same draws."
        )
        yield Finding("data.one_mean_rate", "caution", (), message)


def corrections(network: Network, saved: Model, design: Design) -> tuple[Finding, ...]:
    """`saved` is the model as the file has it."""
    return (*_of_corrected_models(network, saved, design), *_of_changed_defaults(network, saved, design))
