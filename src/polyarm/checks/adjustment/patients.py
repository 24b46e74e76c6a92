"""What a model of patients takes for granted: whom it leaves out, its averages, contrasts, and the spread of counts."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr

from polyarm import thresholds
from polyarm.arrays import Floats
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check
from polyarm.engine.links import LINKS
from polyarm.findings import Finding, Severity, counted, listed
from polyarm.likelihoods.counts import Events
from polyarm.model.patients.adjustment import Adjustment
from polyarm.rendering.numbers import figure, percent
from polyarm.results.fitted import Fitted

_NUDGE = 1e-3


def _covariate_parts(fit: Fitted, adjustment: Adjustment) -> dict[int, Floats]:
    """For each arm of patients, what each one's covariates add to its level, at the posterior mean."""
    slopes = fit.posterior.means.predictors.reshape(len(adjustment.is_own), -1)[:, -len(adjustment.varying) :]
    return {arm: adjustment.arm_covariates[arm] @ slopes[arm] for arm in np.flatnonzero(adjustment.is_own).tolist()}


def _left_out(fit: Fitted, adjustment: Adjustment) -> Iterator[Finding]:
    studies = np.flatnonzero(adjustment.left_out)
    if not len(studies):
        return
    network = fit.network
    sizes = np.bincount(network.study, np.nan_to_num(network.n))
    told = [f"{adjustment.left_out[s]:,} of {sizes[s]:,.0f} in {network.studies[s]}" for s in studies]
    shares = 1 - fit.design.network.n[adjustment.is_own] / network.n[adjustment.is_own]
    message = (
        f"Left out for a missing covariate: {counted(int(adjustment.left_out.sum()), 'patient')} ({listed(told)})."
    )
    severity: Severity = "note"
    if shares.max() > thresholds.MANY_INCOMPLETE:
        severity = "caution"
        message += (
            f" That is up to {percent(shares.max(), 0)} of an arm, and biases the effects if being missing has to do "
            "with the outcome. Compare a fit without that covariate."
        )
    yield Finding("data.incomplete_cases", severity, tuple(network.studies[s] for s in studies), message)


def _integration(fit: Fitted) -> Iterator[Finding]:
    if fit.integration_error > thresholds.INTEGRATION_LIMIT:
        size = (
            f"by up to {figure(fit.integration_error, 2)} posterior SDs" if fit.integration_error < 100 else "greatly"
        )
        message = (
            f"The averages over the aggregate arms' covariates are too rough, and could move a result {size}. The "
            "slopes are very steep or hardly known. Use fewer covariates, or give --prior-coefficients."
        )
        yield Finding("fit.integration_error", "serious", (), message)


def attenuation(fit: Fitted, adjustment: Adjustment) -> float:
    """A small marginal effect as a share of the conditional one, on average over the arms of patients.

    A hazard ratio is attenuated about as the cloglog of the risk by the end of follow-up is.
    """
    design, parts = fit.design, _covariate_parts(fit, adjustment)
    arms, link = np.array(list(parts)), design.scale.function
    levels = fit.posterior.arm_predictors(arms)[..., 0].mean(axis=(0, 1))
    sizes = design.network.n[arms]
    if design.shapes and not design.scale.is_of_times:
        link = LINKS["cloglog"]
        levels = link.of((design.network.events[arms] + 0.5) / (sizes + 1))

    def marginal(step: float) -> Floats:
        means = [link.inverse(level + step + own).mean() for level, own in zip(levels, parts.values(), strict=True)]
        return link.of(link.inside(np.array(means)))

    weights = sizes * (design.likelihood.bounding_cells(design.network)[arms] > 0).all(axis=1)
    return float(np.average(marginal(_NUDGE) - marginal(0.0), weights=weights) / _NUDGE) if weights.any() else 1.0


def _contrasts(fit: Fitted, adjustment: Adjustment) -> Iterator[Finding]:
    studies = fit.network.study_names(fit.network.is_contrast)
    if studies and (share := attenuation(fit, adjustment)) < thresholds.ATTENUATED:
        message = (
            f"The contrasts of {listed(studies)} are taken as conditional on the covariates, which strongly predict "
            f"the outcome. If they were not adjusted for them, each {fit.design.scale.link_label} is about "
            f"{percent(1 - share, 0)} too near to zero for this model. Give those studies as arms, or as estimates "
            "that are adjusted for the same covariates."
        )
        yield Finding("data.marginal_contrasts", "caution", tuple(studies), message)


def _dispersion(fit: Fitted) -> Iterator[Finding]:
    """By Dean's score test (1992, JASA 87:451-7), about each arm's own total."""
    design, rows = fit.design, fit.design.network.patient_rows
    is_of_counts = isinstance(design.likelihood, Events) and not (design.likelihood.gives_risks or design.shapes)
    if rows is None or not is_of_counts:
        return
    sizes = np.nan_to_num(rows.time, nan=1.0)
    if design.adjustment:
        sizes[design.adjustment.is_own[rows.arm]] *= np.exp(
            np.concatenate([*_covariate_parts(fit, design.adjustment).values()])
        )
    shares = sizes / np.maximum(np.bincount(rows.arm, sizes), 1e-300)[rows.arm]
    expected = shares * np.bincount(rows.arm, rows.outcome)[rows.arm]
    excess = ((rows.outcome - expected) ** 2 - rows.outcome + shares * expected).sum()
    if not expected.any() or ndtr(-excess / np.sqrt(2 * expected @ expected)) >= thresholds.SHOWN:
        return
    ratio = 1 + excess / expected.sum()
    if ratio >= thresholds.OVERDISPERSED:
        message = (
            f"The patients' counts vary {ratio:.1f} times as much as a Poisson model allows, so each study's intervals "
            f"are too narrow, by a factor of about {np.sqrt(ratio):.1f}. Give each study as a contrast from a negative "
            "binomial model, or count the patients who had an event."
        )
        if design.problem.taus:
            message += " Random effects make up for only part of that in the effects, and none in the slopes."
        yield Finding(
            "fit.overdispersed", "serious" if ratio > thresholds.MUCH_OVERDISPERSED else "caution", (), message
        )


def _run(auditee: Auditee) -> Iterator[Finding]:
    fit = auditee.fit
    if adjustment := fit.design.adjustment:
        yield from (*_left_out(fit, adjustment), *_integration(fit), *_contrasts(fit, adjustment))
    yield from _dispersion(fit)


CHECK: Check[Auditee] = Check(
    "patients",
    _run,
    can_be_serious=True,
    links=dict.fromkeys(["fit.integration_error", "fit.overdispersed"], ("relative_effects",)),
)
