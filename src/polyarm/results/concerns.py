"""Findings that come with every fit: what the data do not bound, and what the model took for granted."""

from collections.abc import Iterator
from dataclasses import fields
from itertools import combinations

import numpy as np

from polyarm.arrays import Ints
from polyarm.data.geometry import connected_parts, designs
from polyarm.data.network import Network
from polyarm.display import percent
from polyarm.findings import Finding, Severity, counted, listed
from polyarm.model.control_rate import splits_control
from polyarm.model.effects.components import is_additive
from polyarm.model.effects.regression import BASELINE_RISK
from polyarm.model.observations import cells, has_zero_cell
from polyarm.model.options import Priors
from polyarm.model.priors.distributions import Prior
from polyarm.model.priors.empirical import EmpiricalPrior
from polyarm.results.estimates import Estimates
from polyarm.results.other_baselines import other_baselines
from polyarm.results.ranking import rank_draws
from polyarm.results.support import rows_bounded

_FEW_MULTI_ARM = 5
_MANY_CORRELATED = 4


def _names(names: tuple[str, ...], indices: Ints) -> tuple[str, ...]:
    return tuple(names[k] for k in np.unique(indices))


def _why_unbounded(estimates: Estimates, loose: Ints) -> str:
    design, network, model = estimates.design, estimates.design.network, estimates.posterior.model
    own = np.bincount(network.study, np.isin(network.treatment, loose)) > 0
    zero = _names(network.studies, np.flatnonzero(own & has_zero_cell(network)))
    reasons = [f"a zero cell in {listed(zero)}"] if zero else []
    if is_additive(network, model) and len(connected_parts(network)) > 1:
        reasons.append("components that do not reconnect the network")
    if design.regression:
        reasons.append("covariate values that do not separate an effect from its slope")
    if model.split:
        reasons.append("no indirect evidence apart from the comparison that was split")
    return f" ({' or '.join(reasons)})" if reasons else ""


def _unbounded_treatments(estimates: Estimates) -> Iterator[Finding]:
    network, support = estimates.design.network, estimates.support
    loose = np.flatnonzero(~support.bounded)
    if not len(loose):
        return
    names = _names(network.treatments, loose)
    against = "the other treatments" if support.bounded.any() else "one another"
    message = (
        f"The data do not bound {listed(names)} against {against}{_why_unbounded(estimates, loose)}. On at least one "
        "side only the prior limits these effects, whatever R-hat says, so their estimates, intervals and ranks are "
        "the prior's."
    )
    if network.better and support.bounded.any():
        shares = (rank_draws(estimates.posterior, np.arange(len(support.bounded)))[:, :, loose] == 1).mean(axis=(0, 1))
        pairs = zip(shares.sum(axis=0), estimates.posterior.effect_outcomes, strict=True)
        taken = listed([percent(share) + (f" on {outcome}" if outcome else "") for share, outcome in pairs])
        message += f" Their share of the probability of being best is {taken}."
    advice = " Report them as not estimable" + (
        ", and use the ranks without them." if support.bounded.sum() > 1 else "."
    )
    if network.reference in names and support.bounded.sum() > 1:
        advice += f" As {network.reference} is the reference, choose another to see the effects that are bounded."
    yield Finding("unidentified", "serious", names, message + advice)


def _unbounded_coefficients(estimates: Estimates) -> Iterator[Finding]:
    design, terms = estimates.design, estimates.design.terms
    rows = {f"{treatment} against {versus}": row for (treatment, versus), row in terms.comparisons.items()}
    rows |= terms.evidence
    loose = [name for name, row in rows.items() if not rows_bounded(design, row[None])[0]]
    if design.gap_count:
        loose += [f"the cut-point of {outcome}" for outcome in estimates.cutpoints().query("not bounded")["outcome"]]
    if loose:
        subjects = tuple(t for t in design.network.treatments if any(name.endswith(f"[{t}]") for name in loose))
        only_components = all(name.startswith("component[") for name in loose)
        message = (
            f"The data do not bound {listed(loose)}, which the prior alone limits. Do not report these as estimates."
        )
        yield Finding("unidentified", "caution" if only_components else "serious", subjects, message)


def _correction(network: Network, correction: float) -> Iterator[Finding]:
    studies = _names(network.studies, np.flatnonzero(has_zero_cell(network)))
    if correction and studies:
        message = f"{correction:g} was added to every cell of every arm of {listed(studies)}, which had a zero cell."
        yield Finding("correction", "note", studies, f"{message} The exact likelihood needs no correction.")
    elif correction:
        yield Finding(
            "correction", "note", (), f"No study has a zero cell, so the correction of {correction:g} changed nothing."
        )


def _baseline(estimates: Estimates) -> Iterator[Finding]:
    network, population = estimates.design.network, estimates.posterior.population
    if population is None:
        if estimates.posterior.nearest_population:
            yield Finding("data", "note", (), estimates.posterior.no_baseline)
        return
    zero = population.empty_cells
    studies = _names(network.studies, network.study[population.arms[np.flatnonzero(zero.any(axis=1))]])
    name, source = network.treatments[population.treatment], population.model.absolute_from
    start = f"The baseline for absolute rates includes {listed(studies)}, where {name} has a zero cell."
    if not population.bounded:
        yield Finding(
            "data",
            "serious",
            studies,
            f"{start} No arm of it bounds that rate, so the prior sets every absolute rate. Give a baseline "
            "with --absolute-rate.",
        )
    elif studies and source == "link_mean":
        alone = np.bincount(network.study, cells(network).T[zero.any(axis=0)].min(axis=0) > 0) == 0
        severity: Severity = "serious" if alone[network.study[population.arms]].any() else "caution"
        yield Finding(
            "data",
            severity,
            studies,
            f"{start} A mean of linear predictors follows such an arm as far as the prior lets it, and "
            "drags every rate along. Use --absolute-from studies.",
        )
    elif studies:
        yield Finding("data", "note", studies, f"{start} Such an arm counts at its fitted rate, like any other.")


def _impossible_risks(estimates: Estimates) -> Iterator[Finding]:
    posterior, treatments = estimates.posterior, estimates.design.network.treatments
    if estimates.design.scale.measure != "rr" or posterior.population is None:
        return
    remedy = "Nothing was clipped. Use a lower baseline, or the logit link."
    above = (posterior.rates > 1).mean(axis=(0, 1, 3))
    if above.any():
        names = _names(treatments, np.flatnonzero(above))
        message = (
            f"At this baseline the risk ratios predict a risk above 1 for {listed(names)}, in up to "
            f"{percent(above.max(), 2)} of draws. {remedy}"
        )
        yield Finding("fit", "serious" if above.max() > 0.025 else "caution", names, message)
    elif posterior.rate_range and (posterior.rate_range[1] > 1).any():
        names = _names(treatments, np.flatnonzero(posterior.rate_range[1] > 1))
        message = (
            f"At the highest of the studies' baselines the risk ratios predict a risk above 1 for {listed(names)}, "
            f"which makes the average risk too high. {remedy}"
        )
        yield Finding("fit", "caution", names, message)


def _follow_up(estimates: Estimates) -> Iterator[Finding]:
    design, wanted = estimates.design, estimates.posterior.model.follow_up
    times = design.network.time[np.isfinite(design.network.time)]
    if design.scale.link == "cloglog" and wanted and len(times) and wanted > times.max():
        message = (
            f"Risks are given at time {wanted:g}, and no study followed patients beyond {times.max():g}. They assume "
            "that every hazard stays constant, which the data cannot check."
        )
        yield Finding("data", "caution", (), message)


def _correlations(estimates: Estimates) -> Iterator[Finding]:
    network, active = estimates.design.network, estimates.design.heterogeneity.active
    if len(active) < 2:
        return
    together = [held - {network.reference_index} for held in designs(network)]
    multi_arm = sum(len(held) > 1 for held in together)
    apart = [pair for pair in combinations(active, 2) if not any(held >= set(pair) for held in together)]
    reasons = [f"only {counted(multi_arm, 'study has', 'studies have')} two active treatments or more"] * (
        multi_arm < _FEW_MULTI_ARM
    )
    if apart:
        reasons.append(
            "no study has both "
            + "; ".join(listed(_names(network.treatments, np.array(pair))) for pair in apart[:6])
            + "; and others" * (len(apart) > 6)
        )
    if reasons:
        subjects = _names(network.treatments, np.array(apart, int).ravel())
        message = (
            f"The correlation matrix Omega is still mostly its prior: {', and '.join(reasons)}. Do not "
            "interpret those correlations."
        )
        yield Finding("heterogeneity", "caution", subjects, message)
    if len(active) > _MANY_CORRELATED:
        message = (
            f"With {len(active)} active treatments the LKJ model has {len(active) * (len(active) + 1) // 2} "
            "taus and correlations to estimate."
        )
        yield Finding("heterogeneity", "caution", (), f"{message} Consider --heterogeneity shared.")


def _extrapolation(estimates: Estimates) -> Iterator[Finding]:
    regression, network = estimates.design.regression, estimates.design.network
    if regression is None:
        return
    for name, value in regression.settle(dict(estimates.posterior.model.at)).items():
        if name not in regression.categorical:
            low, high = regression.observed_range(name)
            if not low <= float(value) <= high:
                message = (
                    f"The effects are given at {name} = {value:g}, outside the studies' range of {low:.4g} to "
                    f"{high:.4g}."
                )
                yield Finding(
                    "data",
                    "caution",
                    (),
                    f"{message} That is an extrapolation along a straight line, which the data cannot check.",
                )
    if regression.on_baseline_risk:
        without = np.flatnonzero(network.lacks_reference)
        if len(without):
            studies = _names(network.studies, without)
            message = (
                f"There is no {network.reference} arm in {listed(studies)}. The slope on baseline risk cancels "
                "there, so they inform the effects only."
            )
            yield Finding("data", "note", studies, message)


def _split_controls(estimates: Estimates) -> Iterator[Finding]:
    """An honest covariate does this now and then by chance, so it is no ground for a refusal."""
    regression, network = estimates.design.regression, estimates.design.network
    for name, values in regression.observed.items() if regression else ():
        if splits_control(network, values.to_numpy()):
            message = (
                f"{name} divides the control arms' observed outcomes exactly into high and low. If it was made from "
                f'them, its slope is regression to the mean: use --regression "~ {BASELINE_RISK}" instead.'
            )
            yield Finding("data", "serious", (), message)


def _choices(estimates: Estimates) -> Iterator[Finding]:
    design, model = estimates.design, estimates.posterior.model
    for use in design.priors:
        if isinstance(use.prior, EmpiricalPrior) and use.prior.row.get("note"):
            message = f"{use.prior} is used as published, but its cell is in doubt ({use.prior.row['note']})."
            yield Finding("prior", "caution", (), f"{message} Check the answer with log_student_t and the other value.")
    used = {use.name for use in design.priors}
    given = [field.name for field in fields(Priors) if isinstance(getattr(model.priors, field.name), Prior)]
    idle = [Priors.flag(name) for name in given if name not in used]
    needs = {
        "heterogeneity": model.effects == "random",
        "student_df": model.effects == "random",
        "interactions": model.regression,
        "centre": model.regression,
        "baselines": design.regression and design.regression.on_baseline_risk,
        "arm_sd": design.network.likelihood == "normal" and not design.network.is_contrast.all(),
        "class_sd": model.class_effects == "exchangeable",
        "component_interactions": is_additive(design.network, model),
        "inactive": is_additive(design.network, model),
        "follow_up": design.scale.link == "cloglog",
    }
    based = ("absolute_studies", "absolute_treatment", "absolute_baseline", "absolute_rate")
    needs |= dict.fromkeys(based, estimates.posterior.nearest_population is not None)
    idle += [model.flag(name) for name in model.changed() if not needs.get(name, True)]
    if idle:
        yield Finding("prior", "note", (), f"This model has no use for {listed(idle)}.")
    if np.isfinite(design.network.time).any() and design.scale.link != "cloglog":
        yield Finding("data", "note", (), "Follow-up time is not used: only the cloglog link allows for it.")


def concerns(network: Network, estimates: Estimates) -> Iterator[Finding]:
    """`network` holds the counts before any correction."""
    if not estimates.design.terms.comparisons:
        yield from _unbounded_treatments(estimates)
        yield from _baseline(estimates)
        yield from _impossible_risks(estimates)
        yield from _follow_up(estimates)
    yield from _unbounded_coefficients(estimates)
    yield from _correction(network, estimates.posterior.model.zero_correction)
    yield from _correlations(estimates)
    yield from other_baselines(estimates.posterior)
    yield from _extrapolation(estimates)
    yield from _split_controls(estimates)
    yield from _choices(estimates)
