"""The `leak` check: how far an arm on a third treatment moves a comparison through the priors alone.

An arm may rightly move a comparison that it is not part of, round a loop. What is measured is the rest: the response
of the posterior mean to that arm's result, less the response under flat priors, both by the normal approximation at
the posterior mean and with tau held fixed.
"""

from collections.abc import Iterator

import numpy as np

from polyarm import thresholds
from polyarm.arrays import Floats, Ints
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Output, Table, table_view
from polyarm.checks.evidence.quadratic import FLAT, coefficient_priors, deviation_covariance, integrated, inverse
from polyarm.data.geometry import comparisons
from polyarm.findings import Finding
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import Fixed, labels
from polyarm.rendering.numbers import figure
from polyarm.rendering.sections import Section
from polyarm.results.direct import comparison_order
from polyarm.results.fitted import Fitted
from polyarm.results.model_fit.quadratics import Expanded, expansions
from polyarm.results.wording import frame, rows_of
from polyarm.thresholds import Z_95

_LONGEST_MOVE = 4.0  # units of the link scale; the 95% interval of an arm without events has no end


def _moves(fit: Fitted, part: Expanded) -> tuple[Floats, Ints]:
    """(study, predictor, move): each arm's result crossing its own 95% interval; and (study, move), the arm."""
    design, (count, size) = fit.design, part.group.offset.shape
    width = design.observations.width
    if design.network.is_contrast[part.arms[0, 0]]:
        unit, arms = np.hstack([-np.ones((size, 1)), np.eye(size)]), part.arms
        variances = design.network.variance[arms]
    else:
        own = np.ones((width, 1)) if design.gap_count else np.eye(width, design.effect_width)
        own = np.pad(own, ((0, design.predictor_width - width), (0, 0)))  # an arm's slopes and shape stay as they are
        unit = np.asarray(np.kron(np.eye(size // len(own)), own))
        arms = np.repeat(part.arms, own.shape[1], axis=1)
        variances = 1 / np.maximum(np.einsum("pm,spq,qm->sm", unit, part.weights, unit), 1e-300)
    lengths = np.minimum(2 * Z_95 * np.sqrt(np.maximum(variances, 0)), _LONGEST_MOVE * design.scale.unit)
    return unit * lengths.reshape(count, 1, -1), arms


def _responses(fit: Fitted, parts: list[Expanded], moves: list[Floats], share: float) -> Floats:
    """(coefficient, move): the change in the posterior mean."""
    prior = coefficient_priors(fit, share)[1]
    total, pulls = np.diag(prior), []
    for part, move in zip(parts, moves, strict=True):
        columns, x = part.group.columns, part.group.x
        weighted = x.swapaxes(1, 2) @ integrated(part, deviation_covariance(fit, part), share).weights
        np.add.at(total, (columns[:, :, None], columns[:, None, :]), weighted @ x)
        pull = np.zeros((len(prior), len(x), move.shape[2]))
        np.add.at(pull, (columns, np.arange(len(x))[:, None]), weighted @ move)
        pulls.append(pull.reshape(len(prior), -1))
    return np.asarray(inverse(total) @ np.hstack(pulls))


def _applies(auditee: Auditee) -> bool:
    fit = auditee.fit
    curved = fit.design.regression and fit.design.regression.on_baseline_risk  # too far from normal for this
    return len(fit.network.treatments) > 2 and fit.is_consistent and not curved


def _run(auditee: Auditee) -> Iterator[Output]:
    fit, network = auditee.fit, auditee.fit.network
    parts = expansions(fit.posterior)
    moves, moved = zip(*(_moves(fit, part) for part in parts), strict=True)
    arms = np.concatenate([own.ravel() for own in moved])
    levels = fit.design.lift(fit.design.levels(fit.model))
    leaks = levels @ (_responses(fit, parts, list(moves), 1.0) - _responses(fit, parts, list(moves), FLAT))
    covariance = np.atleast_2d(np.cov(fit.posterior.coefficients.reshape(-1, levels.shape[2]), rowvar=False))
    cluster, records = fit.estimates.support.cluster, []
    order = comparison_order(network, fit.model)
    for comparison in comparisons(network):
        versus, treatment = sorted((comparison.treatment, comparison.versus), key=order.index)
        first, second = map(network.treatments.index, (treatment, versus))
        row = levels[first] - levels[second]
        if cluster[first] != cluster[second] or not row.any():
            continue
        size = np.abs(leaks[first] - leaks[second]) * ~np.isin(network.treatment[arms], (first, second))
        sds = np.sqrt(np.diag(row @ covariance @ row.T))
        category, move = np.unravel_index((size / sds[:, None]).argmax(), size.shape)
        source = {
            "study": network.studies[network.study[arms[move]]],
            "arm": network.treatments[network.treatment[arms[move]]],
        }
        numbers = {"leak": size[category, move], "leak_in_sds": size[category, move] / sds[category]}
        records.append({"treatment": treatment, "versus": versus, **source, **numbers})
    if not records:
        return
    table = frame(records).sort_values("leak_in_sds", ascending=False, ignore_index=True)
    yield Table("leak", table)
    worst = rows_of(table)[0]
    amount = f"about {figure(worst.leak, 2)} ({figure(worst.leak_in_sds, 2)} posterior SDs)"
    told = (
        f"Through the priors alone, the {worst.arm} arm of {worst.study} can move the {fit.design.scale.link_label} of "
        f"{worst.treatment} against {worst.versus} by {amount}, were its result to cross its own 95% interval."
    )
    subjects = (worst.treatment, worst.versus, worst.arm, worst.study)
    if worst.leak_in_sds >= thresholds.LEAK:
        advice = "Widen the priors on effects and baselines. For a single trial, use polyarm trial."
        yield Finding("leak.through_prior", "caution", subjects, f"{told} {advice}")
    elif (network.arm_count > 2).any():
        most = figure(max(worst.leak_in_sds, 0.001), 1)
        message = f"No third arm moves a comparison through the priors by more than {most} posterior SDs."
        yield Finding("leak.negligible", "note", (), message)


def _show(audit: Audited) -> Iterator[Section]:
    columns = [*labels("treatment", "versus", "study", "arm"), Fixed("leak_in_sds", "leak (SDs)", 2)]
    above = ["The arm on a third treatment that can move each comparison most, through the priors alone."]
    yield Section("Leaks", above, audit.tables["leak"], columns, most=3)


_LINKS = {"leak": ["leak"], "leak.negligible": []}
CHECK = Check("leak", _run, [table_view("leak", _show, place="aside")], _applies, links=_LINKS)
