"""Why a model that can be built should not be fitted: it rests on a guess, or its answer is known to mislead.

These stand apart from `build_design`, which must still rebuild any fit that was saved.
"""

import re
from collections.abc import Iterator

import numpy as np

from polyarm.arrays import Floats
from polyarm.data.network import Network
from polyarm.findings import listed
from polyarm.likelihoods.registry import likelihood_of
from polyarm.model.choices import centred_normal
from polyarm.model.class_taus import has_three_classes
from polyarm.model.control_rate import restates_control
from polyarm.model.design import Design
from polyarm.model.effects.components import is_additive, lost_parts
from polyarm.model.effects.regression import BASELINE_RISK, Regression
from polyarm.model.options import Model
from polyarm.model.patients.adjustment import Adjustment
from polyarm.reading.revising import named_like_control

_OF_CURVES = ("survival", "hazards", "effect_time", "times", "horizon")
_AVERAGED = re.compile(r"Each arm has the mean of its patients' known values of (.*)\.", re.DOTALL)


def objections(network: Network, model: Model, design: Design) -> list[str]:
    """A few sentences for each, with the way out."""
    found = list(_of_components(network)) if is_additive(network, model) else []
    found += _of_unused_options(network, model, design)
    found += _of_class_taus(network, design)
    if design.regression is not None:
        found += design.regression.formula.misreadings()
        found += _of_intercept(design.regression)
        if design.adjustment:
            found += design.adjustment.prognostic.misreadings()
        else:
            found += _of_averages(network, design.regression)
            found += _of_control_rate(network, design.regression)
        found += _of_reference(network, model, design.regression)
        found += _of_standardised_baselines(design)
        found += _of_reversed_baselines(network, design.regression)
    return found


def _of_components(network: Network) -> Iterator[str]:
    sign = network.options.components or "+"
    if faulty := [repr(name) for name in network.treatments if lost_parts(name, sign)]:
        yield (
            f"Split at {sign!r}, there is an empty or repeated component in {listed(faulty)}, so different treatments "
            "could become one. Rename them with --merge, or join components with another sign and give that to "
            "--components."
        )


def _of_unused_options(network: Network, model: Model, design: Design) -> Iterator[str]:
    changed = model.changed()
    if design.shapes is None and not likelihood_of(network).has_event_times:
        if flags := [Model.flag(name) for name in _OF_CURVES if name in changed]:
            yield f"Leave out {listed(flags)}, as these data have no patients' times with their status."
    elif design.shapes and model.effect_time and design.shapes.curves.effect_time is None:
        yield "Leave out --effect-time. It is for --hazards varying or by_arm, where the effects depend on it."


def _of_class_taus(network: Network, design: Design) -> Iterator[str]:
    classes = design.heterogeneity.classes
    if classes is None:
        return
    if studies := [network.studies[s] for s in np.flatnonzero(has_three_classes(network, classes))]:
        yield (
            f"There are arms of three classes or more in {listed(studies)}. The taus of their pairs constrain one "
            "another, so by_class cannot give each its own. Use --heterogeneity lkj or shared, or fewer classes."
        )


def _of_intercept(regression: Regression) -> Iterator[str]:
    if not regression.formula.has_intercept:
        yield (
            f"The regression {regression.formula.text!r} removes the intercept, but each treatment always keeps its "
            "own effect. Write only the covariates."
        )


def _differs_within_studies(network: Network, values: Floats) -> bool:
    return bool((values != values[network.first_arm][network.study]).any())


def _of_averages(network: Network, regression: Regression) -> Iterator[str]:
    """Only the reader's note records which columns it averaged, and it cuts a long list short."""
    lists = [match[1] for note in network.notes if (match := _AVERAGED.fullmatch(note.message))]
    if not lists:
        return
    is_cut = re.search(r" and \d+ more$", lists[0]) is not None
    averaged = []
    for name, header in regression.headers.items():
        is_named = re.search(rf"(^|, | and ){re.escape(header)}($|, | and )", lists[0]) is not None
        if is_named or (is_cut and _differs_within_studies(network, network.covariates[header])):
            averaged.append(name)
    if averaged:
        yield (
            f"The patients of an arm differ in {listed(averaged)}, and this saved fit keeps only each arm's mean. A "
            "regression on those means neither adjusts for a patient's value nor finds how it modifies the effect. "
            "Start from the file of patients, whose own values are then used."
        )


def _reference_is_guessed(network: Network) -> bool:
    """Unless the user gave it, or its name marks it, and no other as plainly, as the control."""
    by_name = {named_like_control(network.treatments), named_like_control(network.treatments[::-1])}
    return not network.options.reference and by_name != {network.reference}


def _reference_matters(network: Network, model: Model, regression: Regression) -> bool:
    """Otherwise another reference gives the same model, with its slopes measured from another treatment."""
    if not regression.columns:
        return False
    of_arms = regression.design
    if isinstance(regression, Adjustment):  # a prognostic slope takes up the reference's own
        of_arms = of_arms[:, ~np.isin(np.arange(len(regression.columns)), regression.varying)]
    if regression.on_baseline_risk or _differs_within_studies(network, of_arms):
        return True
    own_prior = model.priors.coefficients
    if len(network.treatments) == 2:
        return own_prior is not None and not centred_normal(own_prior)
    return own_prior is not None or model.interactions in ("common", "exchangeable")


def _of_reference(network: Network, model: Model, regression: Regression) -> Iterator[str]:
    if _reference_is_guessed(network) and _reference_matters(network, model, regression):
        yield (
            "Covariates modify the effects against the reference, so the answer depends on which treatment that is, "
            f"and the names do not settle it. Give the control with --reference: one of "
            f"{listed(network.treatments, 20)}."
        )


def _of_standardised_baselines(design: Design) -> Iterator[str]:
    if design.regression and design.regression.on_baseline_risk and design.scale.is_standardised:
        yield (
            f"Standardised means give no {BASELINE_RISK}: a study's mean over its SD depends on the origin of its "
            "scale, and shares that SD's error with the effect, which gives a slope where there is none. If the "
            "studies share one scale, use --measure md."
        )


def _of_reversed_baselines(network: Network, regression: Regression) -> Iterator[str]:
    if regression.on_baseline_risk and (studies := network.study_names(network.is_reversed & ~network.is_contrast)):
        yield (
            f"The scale of {listed(studies)} is reversed, so the means give no {BASELINE_RISK} like the others'. Enter "
            "them on the others' scale, as the highest score minus each mean, or --exclude them."
        )


def _of_control_rate(network: Network, regression: Regression) -> Iterator[str]:
    columns = {name: values.to_numpy() for name, values in regression.observed.items() if values.dtype == float}
    terms = dict(zip(regression.columns, regression.design.T, strict=True))
    found = [str(name) for name, values in columns.items() if restates_control(network, values)]
    found = found or [name for name in terms if name not in columns and restates_control(network, terms[name])]
    if found:
        yield (
            f"The values of {listed(found)} follow from the observed outcome of each study's control arm. Its sampling "
            "error is in the effect too, which gives a slope where there is none. "
            f'Use --regression "~ {BASELINE_RISK}", which allows for that error.'
        )
