"""A survival model in words. Most of these give nothing for a model of another kind."""

import numpy as np

from polyarm.findings import listed
from polyarm.model.design import Design
from polyarm.model.effects.regression import describe_values
from polyarm.model.survival.curves import Curves
from polyarm.rendering.numbers import figure
from polyarm.results.survival.curves import CurveDraws

BEYOND = "beyond follow-up"
NOBODY_LEFT = "There is no ratio where a curve may have nobody left."
_LONGEST_TIME = 5  # characters


def time_text(time: float) -> str:
    """As it was typed, if that is short."""
    typed = f"{time:.10g}"
    return typed if len(typed) <= _LONGEST_TIME else figure(time)


def hazards_words(curves: Curves) -> str:
    return {
        "proportional": "constant time ratios" if curves.family.is_accelerated else "proportional hazards",
        "varying": "treatments acting on their shape too",
        "by_arm": "a shape for each arm",
    }[curves.model.hazards]


def describe_curves(design: Design) -> str:
    """A clause of the model's description."""
    if design.shapes is None:
        return ""
    curves = design.shapes.curves
    return f"{curves.family.title} survival curves with {hazards_words(curves)}"


def better_words(design: Design) -> str:
    """What the network's `better` means, for any model. With survival it is about events."""
    if design.shapes is None:
        return f"{design.network.better} is better"
    if design.network.better == "lower":
        return "a lower hazard, and so longer survival, is better"
    return "a higher hazard, and so a shorter time to the event, is better"


def _compared(curves: Curves) -> str:
    """What an effect is the ratio of, unless the hazards are proportional."""
    if curves.family.is_accelerated:
        return "scale parameters" if len(curves.family.shapes) > 1 else "median times"
    if curves.effect_time is None:
        return "cumulative hazards at each study's last time"
    return f"cumulative hazards at time {time_text(curves.effect_time)}"


def describe_effects(design: Design) -> str:
    """Sentences, each after a space, for effects that are no constant hazard ratios."""
    if design.shapes is None:
        return ""
    curves = design.shapes.curves
    told = ""
    if curves.model.hazards != "proportional":
        told = f" The curves' shapes differ, so each ratio is only that of the {_compared(curves)}."
    if curves.model.hazards == "by_arm" and curves.family.degree is not None:
        told += " That time differs between studies, so go by the restricted means."
    if curves.family.is_accelerated:
        told += " A time ratio above 1 means a longer time to the event."
    return told


def describe_effects_briefly(design: Design) -> str:
    """Likewise, within a sentence."""
    if design.shapes is None or design.shapes.curves.model.hazards == "proportional":
        return ""
    return f" (by the {_compared(design.shapes.curves)})"


def effect_measure(design: Design) -> str:
    """The scale of the effects in a few words, for any model."""
    if design.shapes is None or design.shapes.curves.model.hazards == "proportional":
        return design.scale.link_label
    return f"log ratio of {_compared(design.shapes.curves)}"


def describe_population(draws: CurveDraws) -> str:
    """Whom the curves are for, and whether their start was observed."""
    told = f"For {draws.population}."
    regression = draws.posterior.design.regression
    if regression is not None and draws.posterior.design.adjustment is None:
        told += f" Effects are at {describe_values(regression.settle(dict(draws.posterior.model.at)))}."
    curves = draws.shapes.curves
    starts = np.full(len(curves.network.studies), np.inf)
    np.minimum.at(starts, curves.network.study[curves.rows.arm], curves.rows.entry)
    if late := [study for study in draws.population.studies if starts[study] > 0]:
        names = listed([curves.network.studies[study] for study in late])
        latest = time_text(starts[late].max())
        told += f" Nobody in {names} was followed from time 0, so the curves' start, up to {latest}, is extrapolated."
    return told


def describe_follow_up(draws: CurveDraws) -> str:
    """With the study or the treatment that is the first to end."""
    curves = draws.shapes.curves
    end = draws.shared_follow_up
    network = curves.network
    names = [network.studies[study] for study in draws.population.studies if curves.study_ends[study] == end]
    names += [network.treatments[t] for t in np.flatnonzero(curves.treatment_ends == end)]
    return f"Times are in the data's unit. The shortest follow-up is {time_text(end)}, that of {names[0]}."


def describe_ratios(draws: CurveDraws) -> str:
    """Sentences, each after a space, on the hazard ratios of the curves."""
    told = " They are taken within each study, and then averaged." if len(draws.population.studies) > 1 else ""
    if draws.posterior.design.adjustment:
        told += " They are marginal, so they drift as the patients at most risk leave, even if no patient's own does."
    return told


def describe_missing_curves(draws: CurveDraws) -> str:
    """Which treatments have none, and how to get them."""
    names = draws.posterior.design.network.treatments
    missing = [name for name, has in zip(names, draws.has_curve, strict=True) if not has]
    if not missing:
        return ""
    where = "each of the population's studies" if len(draws.population.studies) > 1 else "the population's study"
    return (
        f"There is no curve for {listed(missing)}: with a shape for each arm, a treatment needs an arm in {where}. "
        "Name a study that has it with --population, or use --hazards varying, which gives every treatment a curve."
    )
