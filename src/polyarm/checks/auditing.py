"""The registry of a network's checks, and the runs of them that a fit and an audit make."""

from collections.abc import Sequence
from concurrent.futures import Executor
from numbers import Real
from typing import Any

from polyarm.checks.adjustment import interactions, margins, overlap, patients, unadjusted
from polyarm.checks.auditee import Auditee
from polyarm.checks.certainty import bias_thresholds, contributions, drafting, risk_of_bias, transitivity
from polyarm.checks.check import Check, Outcome, links_of, run_checks
from polyarm.checks.claims import THREATS
from polyarm.checks.grid import completed, failures, grid_table, with_outcome_alone
from polyarm.checks.grid_view import GRID
from polyarm.checks.quick import (
    assumptions,
    baseline,
    contraction,
    correction,
    designs,
    direct,
    leak,
    predictions,
    prior_predictive,
    ranking,
    residuals,
    small_study,
    structure,
    unbounded,
)
from polyarm.checks.refitting import (
    assumed_values,
    collapsed,
    constants,
    effects_model,
    inconsistency,
    influence,
    models,
    other_baselines,
    prior,
    replication,
    tau_prior,
)
from polyarm.checks.refitting.splitting import directed_splits
from polyarm.checks.survival import events, extrapolation, hazards
from polyarm.checks.threats import small_study as publication_bias
from polyarm.checks.variations import of_variations
from polyarm.checks.verdict import verdict
from polyarm.errors import InputError
from polyarm.findings import Finding, listed, most_serious_first
from polyarm.refits.jobs import Audited
from polyarm.refits.published import read_published
from polyarm.refits.variations import Variations
from polyarm.results.fitted import Fitted
from polyarm.views.arranging import Links
from polyarm.views.catalogue import View
from polyarm.views.network.variations import VARIATION_LINKS

# Findings of one severity, and the checks' tables, are shown in this order.
CHECKS: list[Check[Auditee]] = [
    Check("sampling", lambda auditee: auditee.fit.sampling_findings, links={"sampling": ["convergence"]}),
    Check("refit", lambda auditee: auditee.fit.outdated, links={"refit": ["relative_effects"]}),
    unbounded.CHECK,
    events.CHECK,
    hazards.TESTS,
    extrapolation.SHARES,
    baseline.CHECK,
    other_baselines.CHECK,
    tau_prior.CHECK,
    assumptions.CHECK,
    patients.CHECK,
    overlap.CHECK,
    interactions.CHECK,
    Check("reading", lambda auditee: auditee.fit.network.notes, links={"data": ["arms"]}),
    correction.CHECK,
    ranking.CHECK,
    structure.CHECK,
    contraction.CHECK,
    direct.CHECK,
    prior_predictive.CHECK,
    leak.CHECK,
    predictions.CHECK,
    residuals.CHECK,
    small_study.CHECK,
    designs.CHECK,
    unadjusted.CHECK,
    margins.CHECK,
    hazards.REFITS,
    extrapolation.REFITS,
    constants.CHECK,
    assumed_values.CHECK,
    prior.CHECK,
    collapsed.CHECK,
    effects_model.CHECK,
    models.CHECK,
    overlap.THREAT,
    interactions.THREAT,
    inconsistency.CHECK,
    influence.CHECK,
    publication_bias.CHECK,
    risk_of_bias.CHECK,
    transitivity.CHECK,
    contributions.CHECK,
    bias_thresholds.CHECK,
    replication.CHECK,
]


def check_views() -> list[View[Audited]]:
    return [GRID, *drafting.CHECK.views, *(view for check in CHECKS for view in check.views)]


def check_links() -> Links:
    return {**links_of(CHECKS), **VARIATION_LINKS}


def findings_without_refits(fit: Fitted, variations: Variations | None = None) -> tuple[Finding, ...]:
    """Those of every check that needs no refit, most serious first. `Fit.findings` keeps them."""
    auditee = Auditee(fit)
    outcome = run_checks([check for check in CHECKS if not check.refits], auditee)
    for output in list(of_variations(variations or Variations(fit), outcome.findings)):
        outcome.add(output)
    return most_serious_first([*outcome.findings, *auditee.lost])


def grave_findings(fit: Fitted) -> tuple[Finding, ...]:
    """For a scenario or subgroup: those of reading, and of the quick checks that can find something serious."""
    grave = [check for check in CHECKS if check.can_be_serious]
    return most_serious_first([*fit.network.notes, *run_checks(grave, Auditee(fit)).findings])


def check_request(skip: Sequence[str], time_limit: float) -> None:
    if isinstance(time_limit, bool) or not isinstance(time_limit, Real) or not time_limit > 0:
        raise InputError(f"--time-limit is a number of seconds above 0, or inf for no limit, not {time_limit!r}.")
    known = [check.name for check in CHECKS if check.refits]
    if unknown := [name for name in skip if name not in known]:
        raise InputError(f"--skip: no check that refits is named {listed(unknown)}. They are {listed(known)}.")


def run_audit(
    fit: Fitted,
    variations: Variations,
    published: Any,
    executor: Executor | None,
    splits: Sequence[Sequence[str]],
    skip: Sequence[str],
) -> tuple[Outcome, tuple[str, ...]]:
    """Every check but the refits of those in `skip`. With the sentences of the verdict."""
    table = None if published is None else read_published(published, fit.network, fit.design.scale)
    auditee = Auditee(
        fit, executor, table, directed_splits(fit.network, fit.model, splits), [fit.model.split, *map(tuple, splits)]
    )
    drafting.check_overrides(auditee)
    checks = [check for check in CHECKS if not (check.refits and check.name in skip)]
    outcome = run_checks(checks, auditee)
    grid = completed(auditee.claims, outcome.judgements)
    for name in auditee.alone:
        judgements = run_checks(
            [check for check in checks if check.refits and check.name in THREATS], auditee.alone[name]
        ).judgements
        grid = with_outcome_alone(grid, name, completed(auditee.claims_alone(name), judgements))
    drafted = run_checks([drafting.CHECK], drafting.Examined(auditee, grid, outcome.tables))
    outcome.tables |= drafted.tables
    for output in list(of_variations(variations, outcome.findings)):
        outcome.add(output)
    outcome.findings += [*drafted.findings, *auditee.lost]
    if skip:
        outcome.headlines.append(f"The refits for {listed([name.replace('_', ' ') for name in skip])} were skipped.")
    if auditee.lost or any(item.code == "sampling.check_failed" for item in outcome.findings):
        outcome.headlines.append("The audit is incomplete: see the cautions on sampling.")
    outcome.tables["claims"] = grid_table(grid)
    outcome.findings = list(most_serious_first([*outcome.findings, *failures(grid, outcome.findings)]))
    return outcome, verdict(fit, grid, outcome.findings, outcome.headlines)
