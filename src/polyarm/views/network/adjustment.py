"""The methods of a paper, for a model of the patients' own covariates."""

from collections.abc import Iterator

from polyarm.data.targets import Target
from polyarm.findings import counted, listed
from polyarm.model.effects.regression import describe_values
from polyarm.model.patients.adjustment import Adjustment
from polyarm.rendering.numbers import figure
from polyarm.results.description import describe_conditional, marginal_whom, patients_left_out
from polyarm.results.fitted import Fitted

_MARGINS = {
    "observed": "the shape that the patient rows had",
    "normal": "a normal distribution",
    "gamma": "a gamma distribution",
    "log_normal": "a log-normal distribution",
    "logit_normal": "a logit-normal distribution",
    "bernoulli": "the given proportions",
}


def _sources(fit: Fitted, adjustment: Adjustment) -> Iterator[str]:
    network = adjustment.network
    own = network.study_names(adjustment.is_own)
    if adjustment.is_own.all():
        yield "Every study gave patient rows, which were analysed in one stage with each patient's own covariates."
    else:
        yield (
            "We adjusted for differences between the studies' populations by multilevel network meta-regression "
            f"(ML-NMR; Phillippo et al. 2020). Patient rows with their own covariates came from {listed(own, 30)}, "
            f"and summaries of the covariates from {listed(network.study_names(~adjustment.is_own), 30)}."
        )
    if count := patients_left_out(fit):
        yield f"We left out {counted(count, 'patient')} with a missing covariate (a complete-case analysis)."


def _distribution(fit: Fitted, adjustment: Adjustment) -> str:
    names: dict[str, list[str]] = {}
    for name, family in adjustment.patterns.families.items():
        names.setdefault(family, []).append(name)
    margins = listed([f"{_MARGINS[family]} ({', '.join(own)})" for family, own in names.items()])
    told = f"Where only summaries were known, each covariate's distribution matched them, with {margins}."
    if len(adjustment.patterns.families) == 1:
        return told
    given = fit.model.covariate_correlation
    correlations = (
        "the correlations of the patient rows within studies" if given is None else f"correlations of {given:g}"
    )
    return f"{told} A Gaussian copula joined them, with {correlations}."


def _averaging(fit: Fitted, adjustment: Adjustment) -> Iterator[str]:
    rows = fit.design.rows
    population = fit.model.population
    assert rows is not None
    if not adjustment.is_own.all() or (isinstance(population, Target) and len(population) == 1):
        yield _distribution(fit, adjustment)
    if rows.is_averaged.any():
        yield (
            "For an aggregate arm the model was averaged over such patients, and the arm had "
            f"{fit.design.likelihood.averaged}."
        )
    if rows.integrates:
        yield (
            "The averages were taken by Gauss quadrature. Against more and other points, the error of integration was "
            f"measured to move no estimate by more than {figure(fit.integration_error, 2)} posterior SDs."
        )
    if adjustment.network.is_contrast.any():
        yield "Each contrast was taken as a conditional effect at its study's mean covariates."


def adjustment_sentences(fit: Fitted, adjustment: Adjustment, slopes: str) -> Iterator[str]:
    """`slopes` says how the treatments' interactions are related, after a comma."""
    yield from _sources(fit, adjustment)
    prognostic = [adjustment.all_columns[k] for k in adjustment.varying]
    yield f"The outcome had a prognostic slope, common to all studies, on {listed(prognostic, 30)}."
    if adjustment.columns:
        yield f"Effects were modified by {listed(adjustment.columns, 30)}{slopes}."
    else:
        yield "No covariate modified the effects."
    yield f"Covariates were centred at {describe_values(adjustment.centre)}."
    yield from _averaging(fit, adjustment)


def estimand_sentences(fit: Fitted) -> Iterator[str]:
    yield f"Relative effects, and all that rests on them, are {describe_conditional(fit)}."
    if whom := marginal_whom(fit):
        typical = ", with the random effects at their mean" if fit.design.problem.taus else ""
        yield f"Marginal effects and absolute results average each patient's expected outcome over {whom}{typical}."
