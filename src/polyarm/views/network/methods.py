"""The methods of a paper, written from the model that was fitted."""

from collections.abc import Iterator, Sequence

from polyarm.findings import counted, listed
from polyarm.model.effects.components import is_additive
from polyarm.model.effects.regression import BASELINE_RISK, describe_values
from polyarm.model.observations import has_zero_cell
from polyarm.results.description import describe_effect_baseline
from polyarm.results.fitted import Fitted
from polyarm.results.wording import in_words
from polyarm.views.methods import SUMMARY, priors_sentence, sampling_sentences
from polyarm.views.network.adjustment import adjustment_sentences, estimand_sentences
from polyarm.views.network.conversions import conversion_sentences
from polyarm.views.survival.methods import curve_result_sentences, curve_sentences

_HETEROGENEITY = {
    "shared": "one between-study standard deviation (tau) for all comparisons",
    "lkj": "a between-study standard deviation (tau) for each treatment against the reference, and correlations "
    "between a study's deviations that were estimated",
    "by_class": "a between-study standard deviation (tau) for each class of comparison",
}
_SLOPES = {
    "common": "one slope for all treatments",
    "class": "a slope for each class",
    "exchangeable": "exchangeable slopes",
    "independent": "an independent slope for each treatment",
}


def _data(fit: Fitted) -> Iterator[str]:
    network = fit.network
    kind = "network meta-analysis" if len(network.treatments) > 2 else "meta-analysis"
    yield (
        f"We fitted a Bayesian {kind} to {counted(len(network.studies), 'study', 'studies')} of "
        f"{len(network.treatments)} treatments, with {network.reference} as the reference."
    )
    yield from conversion_sentences(network)
    if fit.model.outcome_name:
        yield f"The outcome was {fit.model.outcome_name}."
    if fit.design.shapes:
        yield from curve_sentences(fit)
    elif not network.is_contrast.all():
        design = fit.design
        categories = f", over the categories {listed(network.categories, 30)}" if network.categories else ""
        yield f"Each arm had {design.likelihood.with_link(design.scale)}{categories}."
        yield from design.likelihood.methods(design.observations, design.scale, fit.model.arm_sd)
    if contrasts := int(network.is_contrast[network.first_arm].sum()):
        studies = counted(contrasts, "study", "studies")
        yield f"Contrasts, from {studies}, had a normal likelihood with their covariance taken as known."
    zero = [name for name, has in zip(network.studies, has_zero_cell(network), strict=True) if has]
    if zero and fit.model.zero_correction:
        yield f"We added {fit.model.zero_correction:g} to every cell of each study with a zero cell ({listed(zero)})."
    elif zero:
        yield f"No continuity correction was applied to the {counted(len(zero), 'study', 'studies')} with a zero cell."


def _effects(fit: Fitted) -> Iterator[str]:
    model, network = fit.model, fit.network
    if model.effects == "common":
        yield "Treatment effects were common to all studies (a fixed-effect model)."
    else:
        df = fit.design.problem.student_df
        family = f"Student t on {df:g} degrees of freedom, where tau is the scale" if df else "normal"
        yield f"Treatment effects were random ({family}), with {_HETEROGENEITY[model.heterogeneity]}."
        if model.heterogeneity == "shared" and network.arm_count.max() > 2:
            yield "Within a multi-arm study the random effects had a correlation of 0.5."
    if not fit.is_consistent:
        yield "Consistency was not assumed: each comparison had an unrelated mean effect."
    elif model.split:
        yield (
            f"Consistency was assumed, except that the direct evidence on {model.split[0]} against {model.split[1]} "
            "was split from the indirect, and the tables give its indirect effect."
        )
    elif len(network.treatments) > 2:
        yield "Direct and indirect evidence were assumed to be consistent."


def _extensions(fit: Fitted) -> Iterator[str]:
    model = fit.model
    regression = fit.design.regression
    if model.class_effects == "common":
        yield "The treatments of a class shared one effect."
    elif model.class_effects:
        spread = (
            "one standard deviation for all classes" if model.class_sd == "shared" else "a standard deviation for each"
        )
        yield f"Effects were exchangeable within classes, with {spread}."
    if fit.is_consistent and is_additive(fit.network, model):
        further = ""
        if model.component_interactions:
            further = f", with interactions for {listed(model.component_interactions)}"
        yield f"The effect of a combination was the sum of those of its components{further}."
    slopes = f", with {_SLOPES[model.interactions]}" if len(fit.network.treatments) > 2 else ""
    if fit.design.adjustment:
        yield from adjustment_sentences(fit, fit.design.adjustment, slopes)
    elif regression:
        yield (
            f"Effects were regressed on {listed(regression.columns, 30)}{slopes}, centred at "
            f"{describe_values(regression.centre)}; "
            f"they are reported at {describe_values(regression.settle(dict(model.at)))}."
        )
        if regression.on_baseline_risk:
            yield f"Here {BASELINE_RISK} is each study's latent, not observed, predictor on {fit.network.reference}."
            yield f"Those baselines were {model.baselines}."


def _reporting(fit: Fitted, checks: Sequence[str]) -> Iterator[str]:
    network = fit.network
    yield f"Effects are {fit.design.scale.label}s, {SUMMARY}."
    if fit.design.adjustment:
        yield from estimand_sentences(fit)
    yield from curve_result_sentences(fit)
    if fit.is_consistent:
        if fit.posterior.population:
            yield f"Absolute results rest on this baseline: {fit.posterior.population}."
            if fit.posterior.population.is_averaged:
                yield (
                    "Each effect was applied to each arm's own baseline before averaging, with weights from a Bayesian "
                    "bootstrap over studies."
                )
        if fit.design.likelihood.effect_per_category:
            baseline = describe_effect_baseline(fit)
            where = "the same baseline" if baseline == str(fit.posterior.population) else f"this baseline: {baseline}"
            yield f"Effects on cumulative outcomes are at {where}."
        if network.better and len(network.treatments) > 2:
            outcome = "hazard" if fit.design.shapes else "outcome"
            yield (
                f"Treatments were ranked in each draw, a {network.better} {outcome} being better, to give the "
                "probability of being best and the surface under the cumulative ranking curve (SUCRA)."
            )
        if fit.unbounded:
            ranks = ", and the main ranking leaves them out" if network.better and len(network.treatments) > 2 else ""
            yield f"The data do not bound the effects of {listed(fit.unbounded)}, so these are not estimated{ranks}."
    yield f"We checked the model by {listed(['its residual deviance', *checks], 20)}."


def network_methods(fit: Fitted, checks: Sequence[str]) -> list[str]:
    """`checks` are phrases for the tests that were made."""
    return [
        " ".join([*_data(fit), *_effects(fit), *map(in_words, _extensions(fit)), priors_sentence(fit.design.priors)]),
        " ".join([sampling_sentences(fit), *_reporting(fit, checks)]),
    ]
