"""The methods of a paper, written from the model that was fitted."""

from collections.abc import Iterator, Sequence

from polyarm.checks.auditing import Audit
from polyarm.engine.problem import Likelihood
from polyarm.engine.sampler.converging import Run
from polyarm.findings import counted, listed
from polyarm.model.choices import PriorUse
from polyarm.model.effects.components import is_additive
from polyarm.model.effects.regression import BASELINE_RISK, describe_values
from polyarm.model.observations import has_zero_cell
from polyarm.reporting.drawings import has_results
from polyarm.results.description import describe_effect_baseline
from polyarm.results.fitted import Fitted
from polyarm.trial.fitted import FittedTrial
from polyarm.trial.leak.sweep import Leak
from polyarm.trial.summary import describe_rule
from polyarm.version import __version__

_LIKELIHOODS = {"poisson": "a Poisson", "multinomial": "a multinomial", "ordered": "an ordered multinomial"}
_SUMMARY = "given as posterior medians with central 95% credible intervals (CrI)"
_LINKS = {"cloglog": "a complementary log-log", "identity": "an identity"}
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
_CHECKS = {
    "prior": "refits under other priors",
    "correction": "refits under other zero corrections",
    "effects_model": "a comparison of common and random effects",
    "node_splits": "node-splitting",
    "predictive_checks": "posterior predictive checks",
    "influence": "leaving out each study",
    "small_study": "a test of funnel asymmetry",
    "replication": "a comparison with published figures",
}
_PLACEMENTS = {
    "arms": "Each arm had an independent prior of its own",
    "intercept": "The priors were placed on the reference arm and on the differences from it",
    "centred": "The priors were placed on the mean of the arms and on the differences from the reference",
}


def _likelihood(likelihood: str, link: str) -> str:
    return f"{_LIKELIHOODS.get(likelihood, f'a {likelihood}')} likelihood with {_LINKS.get(link, f'a {link}')} link"


def _arm_sds(fit: Fitted) -> Iterator[str]:
    likelihood, is_smd = fit.design.observations.likelihood, fit.design.scale.measure == "smd"
    if likelihood == Likelihood.NORMAL_SD:
        yield "A residual standard deviation was estimated in each study."
    if fit.model.arm_sd == "estimated" and (likelihood != Likelihood.NORMAL or is_smd):
        yield "Each arm's variance was moderated towards a product of terms for its study and its treatment."
    if likelihood == Likelihood.STUDENT:
        yield "Its error was allowed for by a Student t in place of the normal distribution."
    if is_smd:
        yield "The variance of Hedges' g allowed for the error of the pooled standard deviation, at the pooled effect."


def _data(fit: Fitted) -> Iterator[str]:
    network = fit.network
    kind = "network meta-analysis" if len(network.treatments) > 2 else "meta-analysis"
    yield (
        f"We fitted a Bayesian {kind} to {counted(len(network.studies), 'study', 'studies')} of "
        f"{len(network.treatments)} treatments, with {network.reference} as the reference."
    )
    if not network.is_contrast.all():
        categories = f", over the categories {listed(network.categories, 30)}" * bool(network.categories)
        yield f"Each arm had {_likelihood(network.likelihood, fit.design.scale.link)}{categories}."
        if network.likelihood == "normal":
            yield from _arm_sds(fit)
        yield {
            "multinomial": "Each study had its own baselines, and each treatment its own effects, on the log odds of "
            "every category against the first.",
            "ordered": "Each study had its own baseline; the gaps between cut-points were shared by all studies, and "
            "a treatment had one effect at every cut-point.",
        }.get(network.likelihood, "Each study had its own baseline.")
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
    model, regression = fit.model, fit.design.regression
    if model.class_effects == "common":
        yield "The treatments of a class shared one effect."
    elif model.class_effects:
        spread = (
            "one standard deviation for all classes" if model.class_sd == "shared" else "a standard deviation for each"
        )
        yield f"Effects were exchangeable within classes, with {spread}."
    if fit.is_consistent and is_additive(fit.network, model):
        further = f", with interactions for {listed(model.component_interactions)}" * bool(model.component_interactions)
        yield f"The effect of a combination was the sum of those of its components{further}."
    if regression:
        slopes = f", with {_SLOPES[model.interactions]}" * (len(fit.network.treatments) > 2)
        yield (
            f"Effects were regressed on {listed(regression.columns, 30)}{slopes}, centred at "
            f"{describe_values(regression.centre)}; "
            f"they are reported at {describe_values(regression.settle(dict(model.at)))}."
        )
        if regression.on_baseline_risk:
            yield f"Here {BASELINE_RISK} is each study's latent, not observed, predictor on {fit.network.reference}."
            yield f"Those baselines were {model.baselines}."


def _priors(uses: Sequence[PriorUse]) -> str:
    each = (f"{use.prior.text()} on the {use.sits_on}{' [default]' * use.default}" for use in uses)
    return f"The priors, whose spreads are standard deviations or scales, were: {'; '.join(each)}."


def _sampling(run: Run, seed: int, reliable: bool) -> str:
    return (
        f"We sampled the posterior with the No-U-Turn sampler of polyarm {__version__}: "
        f"{counted(run.chains, 'chain')} of {run.draws:,} draws after {run.warm_up:,} of warm-up, with target "
        f"acceptance {run.target_accept:g} and seed {seed}. "
        f"Over the effects and other reported parameters the largest rank-normalised R-hat was {run.rhat:.3f} and the "
        f"smallest bulk or tail effective sample size {run.ess:,.0f}, with "
        f"{counted(run.divergences, 'divergent transition') if run.divergences else 'no divergent transitions'}."
        + " Sampling was not reliable, and the results should not be used."
        * (not reliable)
    )


def _reporting(audit: Audit) -> Iterator[str]:
    fit, network = audit.fit, audit.fit.network
    yield f"Effects are {fit.design.scale.label}s, {_SUMMARY}."
    if fit.is_consistent:
        if fit.posterior.population:
            yield f"Absolute results rest on this baseline: {fit.posterior.population}."
            if fit.posterior.population.is_averaged:
                yield (
                    "Each effect was applied to each arm's own baseline before averaging, with weights from a Bayesian "
                    "bootstrap over studies."
                )
        if network.likelihood == "multinomial":
            yield f"Effects on cumulative outcomes are at this baseline: {describe_effect_baseline(fit)}."
        if network.better and len(network.treatments) > 2:
            yield (
                f"Treatments were ranked in each draw, a {network.better} outcome being better, to give the "
                "probability of being best and the surface under the cumulative ranking curve (SUCRA)."
            )
        if fit.unbounded:
            ranks = ", and the main ranking leaves them out" * bool(network.better)
            yield f"The data do not bound the effects of {listed(fit.unbounded)}, so these are not estimated{ranks}."
    checks = [words for name, words in _CHECKS.items() if has_results(audit, name)]
    yield f"We checked the model by {listed(['its residual deviance', *checks], 20)}."


def network_methods(audit: Audit) -> list[str]:
    fit = audit.fit
    return [
        " ".join([*_data(fit), *_effects(fit), *_extensions(fit), _priors(fit.design.priors)]),
        " ".join([_sampling(fit.run, fit.sampling.seed, fit.reliable), *_reporting(audit)]),
    ]


def trial_methods(trial: FittedTrial, leak: Leak | None) -> list[str]:
    data, rule = trial.data, trial.options.rule
    model = [
        f"We fitted the Bayesian regression {data.formula} to one trial of {len(data.arms)} arms, with "
        f"{data.reference} as the reference, using {_likelihood(data.likelihood, data.scale.link)}.",
        f"{_PLACEMENTS[trial.design.placement]}.",
        _priors(trial.design.priors),
    ]
    results = [
        _sampling(trial.run, trial.sampling.seed, trial.reliable),
        f"Effects are {data.scale.label}s, {_SUMMARY}.",
        *[f"Each arm's {data.natural} was standardised to the covariates of all the patients."] * bool(data.slopes),
        *["The maximum-likelihood fit is given beside them."] * (trial.options.method.method == "ml"),
        *([describe_rule(rule, data)] if rule.better else []),
    ]
    if leak:
        results.append(
            f"To see whether a third arm moves a contrast, we varied the {leak.swept} and recomputed "
            f"{leak.treatment} against {leak.versus} by numerical integration."
        )
    return [" ".join(model), " ".join(results)]
