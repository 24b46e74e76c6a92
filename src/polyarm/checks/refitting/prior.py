"""The `prior` check: refits under other priors and placements, and which of them moves the answer."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Method, Output, Table
from polyarm.checks.refitting.tau_prior import by_tau_prior
from polyarm.checks.refitting.variants import effects_table, summary_table, variant_views
from polyarm.checks.threats.refits import by_variants
from polyarm.findings import Finding, listed
from polyarm.model.choices import centred_normal
from polyarm.model.effects.components import is_additive
from polyarm.model.options import Model, Priors
from polyarm.model.priors.distributions import LKJ, Normal, Prior
from polyarm.model.priors.empirical import Lilienthal
from polyarm.refits.answers import Answer
from polyarm.refits.changes import AS_FITTED, Change, changes
from polyarm.refits.jobs import is_refused, succeeded
from polyarm.results.direct import spare_contrasts
from polyarm.results.fitted import Fitted
from polyarm.results.wording import prior_words

_LOCATIONS = ("effects", "baseline")
_SPREADS = ("tau", "class_sd", "interaction_sd", "baseline_sd", "spline_sd")
_SEVERAL, _PLACEMENT = "several", "placement"
_FEW_STUDIES = 4


@dataclass(frozen=True)
class Variant:
    """`part` is the prior that changed, or "several" or "placement".

    A `far_fetched` one is narrower than is usual, or is a placement other than the default, which is known to bias
    effects. Its disagreement is no grave matter.
    """

    label: str
    part: str
    options: Mapping[str, Any]
    far_fetched: bool = False


def _named(part: str) -> str:
    return part.replace("_sd", " SD")


def _in_use(fit: Fitted) -> dict[str, Prior]:
    """The priors that one option can replace: slopes on several covariates have a default each."""
    names = dict.fromkeys(use.name for use in fit.design.priors)
    used = {name: {use.prior for use in fit.design.priors if use.name == name} for name in names}
    return {name: priors.pop() for name, priors in used.items() if len(priors) == 1}


def _weakly_informative(fit: Fitted, name: str) -> Normal:
    design, centre = fit.design, 0.0
    if name == "baseline":
        centre = design.likelihood.baseline_centre(design.observations.start[~design.network.is_contrast, 0])
    return Normal(centre, thresholds.WEAKLY_INFORMATIVE_SD * fit.design.scale.unit)


def _rescaled(fit: Fitted, name: str, prior: Prior) -> dict[str, Prior]:
    """The wider and the narrower version of a prior, where it has a scale to change."""
    if isinstance(prior, LKJ):
        return {"narrower": LKJ(prior.eta * thresholds.WIDER)}
    natural = name == "baseline" and fit.model.priors.baseline_scale == "natural"
    if natural or name not in (*_LOCATIONS, *_SPREADS, "coefficients", "shape"):
        return {}
    factor = shrink = thresholds.WIDER_SPREAD if name in _SPREADS else thresholds.WIDER
    if name in _LOCATIONS:  # stop at the weakly informative prior, or halve one that is no wider than that
        room = prior.density.scale / _weakly_informative(fit, name).sd
        shrink = min(factor, room) if room > 1.001 else 2.0
    found = {"wider": prior.widened(factor), "narrower": prior.widened(1 / shrink)}
    return {how: other for how, other in found.items() if other != prior}


def _setting(name: str, prior: Prior | None) -> dict[str, Any]:
    return {Priors.key(name): prior} | ({"baseline_prior_scale": "link"} if name == "baseline" else {})


def _is_strict(fit: Fitted, name: str, prior: Prior) -> bool:
    return name in (*_LOCATIONS, "shape") and prior.moments[1] < 0.999 * _weakly_informative(fit, name).sd


def _scales(fit: Fitted) -> Iterator[Variant]:
    used = _in_use(fit)
    choices = {name: _rescaled(fit, name, prior) for name, prior in used.items()}
    for name in choices.keys() & _LOCATIONS:
        choices[name]["weak"] = _weakly_informative(fit, name)
    for name, priors in choices.items():
        for prior in priors.values():
            if prior.text() != used[name].text():
                yield Variant(
                    f"{_named(name)} {prior_words(prior)}", name, _setting(name, prior), _is_strict(fit, name, prior)
                )
        if getattr(fit.model.priors, name) is not None:
            yield Variant(f"{_named(name)} default", name, _setting(name, None))
    weak = prior_words(_weakly_informative(fit, "effects"))
    for how, label in (("weak", f"effects and baseline {weak}"), ("wider", "all wider"), ("narrower", "all narrower")):
        chosen = {name: priors[how] for name, priors in choices.items() if how in priors}
        if len(chosen) > 1 and any(prior != used[name] for name, prior in chosen.items()):
            options = {key: value for name, prior in chosen.items() for key, value in _setting(name, prior).items()}
            yield Variant(label, _SEVERAL, options, any(_is_strict(fit, *item) for item in chosen.items()))
    if changed := fit.model.priors.changed():
        yield Variant("all defaults", _SEVERAL, {Priors.key(name): getattr(Priors(), name) for name in changed})


def _for_few_studies(fit: Fitted) -> Iterator[Variant]:
    """Lilienthal's priors were made for up to four studies, and are narrower than most would choose for more."""
    measure, used = fit.design.scale.measure, _in_use(fit)
    suits = "tau" in used and measure in Lilienthal.scales and spare_contrasts(fit) < _FEW_STUDIES
    if suits and used["tau"] != Lilienthal().for_measure(measure):
        yield Variant("tau lilienthal", "tau", _setting("tau", Lilienthal()), far_fetched=True)


def _placements(fit: Fitted) -> Iterator[Variant]:
    used, design = _in_use(fit), fit.design
    has_levels = fit.is_consistent and not is_additive(fit.network, fit.model)
    if has_levels and centred_normal(used["effects"]) and (len(fit.network.treatments) > 2 or design.effect_width > 1):
        other = "pairs" if fit.model.priors.effects_on == "reference" else "reference"
        yield Variant(f"effects prior on {other}", _PLACEMENT, {"effects_prior_on": other}, other != "pairs")
    if "baseline" in used and not (design.regression and design.regression.on_baseline_risk):
        for other in ("pooled", "first", "reference"):
            if other != design.baselines.placement:
                yield Variant(f"baseline prior on {other}", _PLACEMENT, {"baseline_prior_on": other}, other != "pooled")


def _distinct(auditee: Auditee) -> dict[Model, Variant]:
    found: dict[Model, Variant] = {}
    for variant in (*_scales(auditee.fit), *_for_few_studies(auditee.fit), *_placements(auditee.fit)):
        if all(variant.label != other.label for other in found.values()):
            found.setdefault(auditee.model(**variant.options), variant)
    return found


def variants(auditee: Auditee) -> dict[str, Model]:
    return {variant.label: model for model, variant in _distinct(auditee).items()}


def _blame(chosen: Mapping[str, Variant], base: Answer, answers: Mapping[str, Answer], worst: Change) -> str:
    """Which priors, changed alone, move the same treatments."""
    alone = {label: item for label, item in answers.items() if chosen[label].part != _SEVERAL}
    guilty = {
        chosen[label].part: None
        for label, item in alone.items()
        if any(set(change.subjects) & set(worst.subjects) for change in changes(base, item))
    }
    innocent = [part for part in dict.fromkeys(chosen[label].part for label in alone) if part not in guilty]
    if not guilty:
        return "No prior does this alone."

    def named(parts: list[str]) -> str:
        return listed(["the placement" if part == _PLACEMENT else f"the {_named(part)} prior" for part in parts])

    return (
        f"Changing one at a time, it moves with {named(list(guilty))}"
        + f", not with {named(innocent)}" * bool(innocent)
        + "."
    )


def _findings(auditee: Auditee, chosen: Mapping[str, Variant], answers: Mapping[str, Answer]) -> Iterator[Finding]:
    base, moved = auditee.answer, list[tuple[str, Change]]()
    for label, item in answers.items():
        moved += [(label, change) for change in changes(base, item, far_fetched=chosen[label].far_fetched)]
    for of_leader in (True, False):
        own = [(label, change) for label, change in moved if change.of_leader == of_leader]
        if not own:
            continue
        label, worst = max(own, key=lambda item: item[1].gravity)
        subjects = tuple(dict.fromkeys([*worst.subjects, *(name for _, change in own for name in change.subjects)]))
        others = [name for name in subjects if name not in worst.subjects]
        message = (
            f"With other priors ({label}) {worst.text}. {_blame(chosen, base, answers, worst)} "
            + (f"Results for {listed(others)} move too. " if others else "")
            + "Justify the prior from outside the data, or report the results under both."
        )
        yield Finding("prior.moves_leader" if of_leader else "prior.moves_effect", worst.severity, subjects, message)


def _run(auditee: Auditee) -> Iterator[Output]:
    distinct, base = _distinct(auditee), auditee.answer
    chosen = {variant.label: variant for variant in distinct.values()}
    results = auditee.under_priors({variant.label: model for model, variant in distinct.items()})
    answers = succeeded(results)
    table = effects_table({AS_FITTED: base, **answers})
    table["part"] = [chosen[label].part if label in chosen else "none" for label in table["variant"]]
    yield from _findings(auditee, chosen, answers)
    yield Table("prior", table)
    yield Table("prior_refits", summary_table(base, {AS_FITTED: base, **results}))
    yield Method("repeating the analysis under other priors")
    usual = [label for label in results if not chosen[label].far_fetched]
    reasonable = {f"with other priors ({label})": answers[label] for label in usual if label in answers}
    is_complete = all(label in answers or is_refused(results[label]) for label in usual)
    for claim in auditee.claims:
        judged = by_variants(claim, "prior", reasonable, is_complete=is_complete)
        yield judged if judged.status == "fails" else by_tau_prior(auditee, claim) or judged


_ABOUT = "The analysis was repeated with each prior wider, narrower or placed otherwise."
CHECK = Check(
    "prior",
    _run,
    variant_views("prior", "Other priors", _ABOUT, "Results under other priors"),
    refits=True,
    links={"prior": ["prior"]},
)
