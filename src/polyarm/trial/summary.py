"""A trial's standard results: as sections for people, and as one dictionary for programs."""

import math
from typing import TYPE_CHECKING, Any

import pandas as pd

from polyarm.display import Section, figure, findings_section, interval, percent
from polyarm.findings import counted, listed
from polyarm.results.description import describe_run
from polyarm.results.pairwise import UNBOUNDED
from polyarm.results.records import plain
from polyarm.results.summary import Row, estimate_section
from polyarm.trial.data import TrialData
from polyarm.trial.design import TrialDesign
from polyarm.trial.options import SuccessRule
from polyarm.version import __version__

if TYPE_CHECKING:
    from polyarm.trial.fitted import FittedTrial

_ESTIMATE = "median (95% interval)"
_PLACEMENTS = {
    "arms": "Each arm has a prior of its own",
    "intercept": "The priors sit on the reference arm and on the differences from it",
    "centred": "The priors sit on the mean of the arms and on the differences from the reference",
}


def describe_spread(data: TrialData) -> list[str]:
    """How the model lets outcomes vary within an arm, where the likelihood's name does not say."""
    if data.likelihood == "normal":
        return ["The arms share one residual SD." if data.residual_sd == "shared" else "Each arm has a residual SD."]
    if widened := [name for name, value in zip(data.arms, data.dispersion, strict=False) if value > 1]:
        return [f"A quasi-likelihood allows for overdispersion in {listed(widened)}."]
    return []


def describe_trial(fit: "FittedTrial") -> list[str]:
    data, reading, better = fit.data, fit.options.reading, fit.options.rule.better
    who = "row" if data.likelihood == "poisson" and reading.n is None else "patient"
    event = f" An event is '{reading.event}'." if reading.event else ""
    model = f"{data.formula}, with a {data.likelihood.replace('p', 'P')} likelihood and {data.scale.link} link."
    return [
        f"{counted(round(data.patients.sum()), who)} in {counted(len(data.arms), 'arm')}: {listed(data.arms)}. "
        f"The reference is {data.reference}{f'; {better} is better' if better else ''}.{event}",
        " ".join([model, *describe_spread(data), f"{_PLACEMENTS[fit.design.placement]}."]),
        describe_run(fit),
    ]


def rule_measure(rule: SuccessRule, data: TrialData) -> str:
    return data.scale.link_label if rule.threshold_on == "link" else f"{data.natural} {rule.threshold_on}"


def describe_rule(rule: SuccessRule, data: TrialData) -> str:
    end, side = ("upper", "below") if rule.better == "lower" else ("lower", "above")
    return (
        f"Success: the {end} bound of the {100 * rule.level:.10g}% interval of the {rule_measure(rule, data)} "
        f"is {side} {_threshold(rule, data)}."
    )


def _threshold(rule: SuccessRule, data: TrialData) -> str:
    logged = rule.threshold_on == "link" and data.scale.is_ratio and 0 < abs(rule.limit) < 700
    return f"{rule.limit:g}" + (f" ({data.scale.label} {figure(math.exp(rule.limit))})" if logged else "")


def priors_section(design: TrialDesign) -> Section:
    rows = [
        [use.name, use.prior.text(), use.sits_on, "default" if use.default else "set by you"] for use in design.priors
    ]
    apart = 2 < len(design.data.arms) == len(set(design.prior_groups)) and not design.shared
    below = ["No leak: nothing ties the arms together, so no arm can move the contrast of two others."] * apart
    return Section("Priors", (), ["of", "prior", "sits on", ""], rows, below, labels=4)


def _natural(row: Row, risks: bool) -> str:
    if not risks:
        return interval(row.median, row.lower, row.upper)
    decimals = min(max(1 - math.floor(math.log10(max(100 * (row.upper - row.lower), 1e-6))), 1), 6)
    return "{} ({} to {})".format(*(percent(share, decimals) for share in (row.median, row.lower, row.upper)))


def _standardised(data: TrialData) -> list[str]:
    return [f"Standardised to the {listed(data.adjusted_for, 4)} of all the trial's patients."] * bool(data.slopes)


def _arms_section(fit: "FittedTrial") -> Section:
    data = fit.data

    def seen(row: Row) -> str:
        if data.likelihood == "normal":
            return f"mean {row.observed:.5g} of {row.patients:,}"
        return f"{row.observed:,.0f} / {round(getattr(row, 'exposure', row.patients), 2) or row.exposure:,.12g}"

    rows = [
        [row.treatment, seen(row), _natural(row, data.likelihood == "binomial")]
        for row in list[Row](fit.absolute().itertuples())
    ]
    return Section("Arms", _standardised(data), ["arm", "observed", f"{data.natural}: {_ESTIMATE}"], rows)


def _contrasts_section(fit: "FittedTrial") -> Section:
    data, scale = fit.data, fit.data.scale
    above = f"{scale.label.capitalize()} of each treatment against its comparator"
    above += f", adjusted for {listed(data.adjusted_for, 4)}" * bool(data.slopes)
    above += ", at the mean covariates" * any(data.by_arm) + "."
    above += f" MCSE is that of the mean {scale.link_label}." * scale.is_ratio
    return estimate_section(
        "Contrasts",
        [above],
        fit.contrasts(),
        ["treatment", "versus"],
        lambda row: interval(row.median, row.lower, row.upper, ratio=scale.is_ratio),
    )


def _absolute_section(fit: "FittedTrial") -> Section:
    data, cells = fit.data, dict[tuple[str, str], list[str]]()
    for row in list[Row](fit.absolute_effects().itertuples()):
        ratio = "{} ({} to {})".format(*map(figure, (row.median, row.lower, row.upper)))
        shown = ratio if row.measure == "ratio" else _natural(row, data.likelihood == "binomial")
        cells.setdefault((row.treatment, row.versus), []).append(shown if row.bounded else UNBOUNDED)
    header = ["treatment", "versus", f"{data.natural} difference", f"{data.natural} ratio"]
    above = [" ".join([f"As {_ESTIMATE}.", *_standardised(data)])]
    return Section("Absolute effects", above, header, [[*pair, *shown] for pair, shown in cells.items()], labels=2)


def _likelihood_section(fit: "FittedTrial") -> Section:
    scale, table = fit.data.scale, fit.maximum_likelihood()

    def shown(row: Row, ratio: bool) -> str:
        values = [row.estimate, row.lower, row.upper]
        if row.bounded and (ratio or not scale.is_ratio):
            return interval(*values, ratio=ratio)
        estimate, lower, upper = (
            figure(math.exp(min(x, 709))) if ratio and x < math.inf else f"{x:z.3f}" for x in values
        )
        return f"{estimate if row.bounded else 'separation'} ({lower} to {upper})"

    rows = []
    for row in list[Row](table.itertuples()):
        p_value = "<0.001" if row.p_value < 0.001 else f"{row.p_value:.3f}" if row.bounded else ""
        rows.append([row.treatment, row.versus, *[shown(row, True)] * scale.is_ratio, shown(row, False), p_value])
    how = "profile-likelihood intervals and Wald p-values"
    if fit.data.likelihood == "normal":
        how = "t intervals and tests" if fit.data.residual_sd == "shared" else "Welch t intervals and tests"
    header = ["treatment", "versus", *dict.fromkeys([scale.label, scale.link_label]), "p"]
    return Section("Maximum likelihood", [f"With 95% {how}."], header, rows, labels=2)


def decision_section(fit: "FittedTrial", table: pd.DataFrame) -> Section:
    """Of `TrialFit.success`, or of `TrialFit.probability_above`, under the fit's own rule."""
    rule, ruled = fit.options.rule, "success" in table
    header = ["treatment", "versus", f"P({'below' if rule.better == 'lower' else 'above'})", "MCSE"]
    rows = []
    for row in list[Row](table.itertuples()):
        cells = [row.treatment + f" ({UNBOUNDED})" * (not row.bounded), row.versus]
        share = {0.0: "in no draw", 1.0: "in every draw"}.get(row.probability)
        cells += [share, ""] if share else [percent(row.probability, 2), percent(row.mcse, 2)]
        if ruled:
            verdict = ("yes" if row.success else "no") + ("" if row.settled else ", within MCSE")
            cells += [figure(row.bound), figure(row.bound_mcse, 2), verdict]
        rows.append(cells)
    if ruled:
        header += ["bound", "MCSE", "success"]
        return Section("Success rule", [describe_rule(rule, fit.data)], header, rows, labels=2)
    above = f"That the {rule_measure(rule, fit.data)} is above {_threshold(rule, fit.data)}."
    return Section("Probabilities", [above], header, rows, ["For a success rule, give --better higher or lower."], 2)


def decisions(fit: "FittedTrial", *pair: str) -> pd.DataFrame:
    rule = fit.options.rule
    return (
        fit.success(*pair) if rule.better else fit.probability_above(rule.limit, *pair, threshold_on=rule.threshold_on)
    )


def trial_sections(fit: "FittedTrial") -> list[Section]:
    """Serious findings come before the numbers that they are about."""
    data, serious = fit.data, [item for item in fit.findings if item.severity == "serious"]
    found = [Section(f"Analysis of {data.source or 'a trial'}", fit.description()), priors_section(fit.design)]
    found += [findings_section(serious, "Read this first")] if serious else []
    found += [_arms_section(fit), _contrasts_section(fit)]
    found += [_absolute_section(fit)] if data.likelihood != "normal" else []
    found += [_likelihood_section(fit)] if fit.options.method.method == "ml" else []
    if len(fit.design.priors) > len(data.arms):
        above = [f"A slope is the change in the {data.predictor} for one unit of its covariate."] * bool(data.slopes)
        found.append(estimate_section("Coefficients", above, fit.coefficients(), ["parameter"]))
    others = findings_section(fit.findings[len(serious) :], "Other findings" if serious else "Findings")
    return [*found, decision_section(fit, decisions(fit)), others]


def trial_tables(fit: "FittedTrial") -> dict[str, pd.DataFrame]:
    rule = fit.options.rule
    return {
        "priors": fit.priors(),
        "relative_effects": fit.relative_effects(),
        "contrasts": fit.contrasts(),
        "absolute": fit.absolute(),
        "absolute_effects": fit.absolute_effects(),
        "coefficients": fit.coefficients(),
        "probability_above": fit.probability_above(rule.limit, threshold_on=rule.threshold_on),
        "success": fit.success() if rule.better else pd.DataFrame(),
        "maximum_likelihood": fit.maximum_likelihood() if fit.options.method.method == "ml" else pd.DataFrame(),
    }


def trial_record(fit: "FittedTrial") -> dict[str, Any]:
    data = fit.data
    head = {
        "polyarm": __version__,
        "analysis": {"data": data.source, "formula": data.formula, **fit.options.to_dict()},
        "likelihood": data.likelihood,
        "link": data.scale.link,
        "measure": data.scale.link_label,
        "reference": data.reference,
        "better": fit.options.rule.better,
        "treatments": data.arms,
        "distinct_rows": len(data.arm),
        "sampling": fit.run,
    }
    record: dict[str, Any] = plain({**head, **fit.tables(), "findings": fit.findings})
    return record
