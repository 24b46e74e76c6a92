"""A trial's model, success rule and priors, in words."""

import math
from dataclasses import replace

from polyarm.findings import listed
from polyarm.rendering.numbers import figure
from polyarm.rendering.sections import Section
from polyarm.results.description import priors_section
from polyarm.trial.data import TrialData
from polyarm.trial.design import TrialDesign
from polyarm.trial.options import SuccessRule


def describe_spread(data: TrialData) -> list[str]:
    """How the model lets outcomes vary within an arm, where the likelihood's name does not say."""
    if data.traits.has_sd:
        return ["The arms share one residual SD." if data.residual_sd == "shared" else "Each arm has a residual SD."]
    if widened := [name for name, value in zip(data.arms, data.dispersion, strict=False) if value > 1]:
        return [f"A quasi-likelihood allows for overdispersion in {listed(widened)}."]
    return []


def rule_measure(rule: SuccessRule, data: TrialData) -> str:
    return data.scale.link_label if rule.threshold_on == "link" else f"{data.natural} {rule.threshold_on}"


def describe_rule(rule: SuccessRule, data: TrialData) -> str:
    end, side = ("upper", "below") if rule.better == "lower" else ("lower", "above")
    return (
        f"Success: the {end} bound of the {100 * rule.level:.10g}% interval of the {rule_measure(rule, data)} "
        f"is {side} {describe_threshold(rule, data)}."
    )


def describe_threshold(rule: SuccessRule, data: TrialData) -> str:
    logged = rule.threshold_on == "link" and data.scale.is_ratio and 0 < abs(rule.limit) < 700
    return f"{rule.limit:g}" + (f" ({data.scale.label} {figure(math.exp(rule.limit))})" if logged else "")


def trial_priors_section(design: TrialDesign) -> Section:
    section = priors_section(design)
    if 2 < len(design.data.arms) == len(set(design.prior_groups)) and not design.shared:
        return replace(
            section, below=["No leak: nothing ties the arms together, so no arm can move the contrast of two others."]
        )
    return section
