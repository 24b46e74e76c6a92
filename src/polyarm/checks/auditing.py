"""`audit`: every check of a fit, and a verdict on which of its conclusions the data support."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from polyarm.checks import (
    contraction,
    correction,
    direct,
    heterogeneity,
    inconsistency,
    influence,
    leak,
    models,
    prior,
    prior_predictive,
    ranking,
    replication,
    residuals,
    small_study,
    structure,
)
from polyarm.checks.result import Result
from polyarm.checks.splitting import directed_splits
from polyarm.checks.verdict import verdict
from polyarm.display import Printable, Section
from polyarm.errors import InputError
from polyarm.findings import Finding, listed, most_serious_first
from polyarm.options import names
from polyarm.refits.auditee import Auditee
from polyarm.refits.published import read_published
from polyarm.results import summary
from polyarm.results.fitted import Fitted
from polyarm.results.records import plain

TABLES = (
    *("geometry", "crude", "direct", "contraction", "ranking", "correction", "prior", "prior_predictive", "leak"),
    *("effects_model", "node_splits", "deviance", "models", "predictive_checks", "influence", "funnel"),
    *("collapsed_contraction", "small_study", "replication", "replication_settings"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Printable):
    """The result of `polyarm.audit`. `findings` include the fit's own, most serious first.

    `tables` has every name in `TABLES`; one that does not apply is empty. Effects are on the link scale, `treatment`
    minus `versus`, with 95% intervals. `outcome` is None unless the data have several. Where a `bounded` column is
    false the figures beside it are the prior's. `check_sections` show the tables as text. Those that suit a figure:

    correction, prior, effects_model
        One row for each variant, outcome and treatment; the reference has a row of zeros. `variant outcome treatment
        versus bounded mean sd lower median upper mcse p_above_zero p_best sucra p_best_bounded sucra_bounded`. The
        last two rank only the treatments that the data bound, and are NaN for the others. All four are NaN without
        `better`. `correction` adds the number `zero_correction`. `prior` adds `part`, the prior that changed; its
        first variant is "as fitted".
    crude
        Each study's own estimates: `study treatment versus outcome estimate se lower upper zero_cell`. With a zero
        cell they have 0.5 added.
    direct
        Each comparison that some study made: `treatment versus outcome studies zero_cell direct_median direct_lower
        direct_upper network_median network_lower network_upper network_bounded direct_share`.
    node_splits
        `treatment versus outcome`; then `mean sd lower median upper bounded` after each of `direct_`, `indirect_`,
        `network_` and `difference_`; then `p_value p_adjusted draws`. For multinomial data `outcome` names a category
        against the first. The p is NaN where the difference is not bounded.
    deviance
        Each arm, or study of contrasts (`treatment` None): `study treatment data_points leverage residual p_value`,
        and the residual deviance under `consistency` and under `unrelated` mean effects (NaN if there is no loop).
    influence
        Each study left out: `study method` ("reweighted", "refitted", "cuts" or "failed") `cuts_off pareto_k`; the
        effect that moves most, `treatment versus outcome`, with its `mean` in the fit, `without_mean without_lower
        without_upper` and the signed `shift` in posterior SDs; `tau leader p_best` without the study; and `p_value`,
        of the study's result as the others predict it. What a cut leaves unknown is NaN or None.
    funnel
        `study treatment versus outcome estimate se centred`, the last being the estimate less its comparison's
        pooled one. Empty below ten studies. `small_study` has the test: `outcome studies slope se p_value`.
    """

    fit: Fitted
    verdict: str
    findings: tuple[Finding, ...]
    tables: Mapping[str, pd.DataFrame]
    check_sections: tuple[Section, ...]

    def sections(self) -> list[Section]:
        """The verdict, the fit's own sections with every finding, then the checks' tables."""
        *results, findings = summary.sections(self.fit, self.findings)
        return [Section("Verdict", [self.verdict]), *results, *self.check_sections, findings]

    def to_dict(self, *, league: bool = False) -> dict[str, Any]:
        """What `polyarm audit --json` prints: the fit's keys, `verdict`, and each of `tables`."""
        own: dict[str, Any] = plain(self.tables)
        return {"verdict": self.verdict} | summary.as_dict(self.fit, self.findings, league=league) | own


WITHOUT_REFITS = (
    correction.check_made,
    ranking.check_ranking,
    structure.check_structure,
    contraction.check_contraction,
    direct.check_direct,
    prior_predictive.check_prior_predictive,
    leak.check_leak,
    heterogeneity.check_predictions,
    residuals.check_residuals,
    small_study.check_small_studies,
)


def _attempt(check: Callable[[Auditee], Result], auditee: Auditee) -> Result:
    try:
        return check(auditee)
    except (ArithmeticError, ValueError) as error:  # a check that breaks down must not lose the fit or the others
        name = getattr(check, "func", check).__name__.removeprefix("check_").replace("_", " ")
        message = f"One check ({name}) could not be completed, so its silence means nothing: {error}"
        auditee.lost.append(Finding("sampling", "caution", (), message))
        return Result()


def _all_of(auditee: Auditee, checks: Sequence[Callable[[Auditee], Result]]) -> Result:
    return sum((_attempt(check, auditee) for check in checks), Result())


def findings_without_refits(fit: Fitted) -> tuple[Finding, ...]:
    """What `polyarm fit` reports: the fit's own findings, and those of every check that needs no refit."""
    auditee = Auditee(fit)
    return most_serious_first([*fit.findings, *_all_of(auditee, WITHOUT_REFITS).findings, *auditee.lost])


def _with_refits(
    fit: Fitted, splits: Sequence[Sequence[str]], skip: Sequence[str]
) -> list[Callable[[Auditee], Result]]:
    own = [fit.model.split] * (set(fit.model.split) in map(set, directed_splits(fit.network, fit.model)))
    directed = directed_splits(fit.network, fit.model, [*own, *splits])
    checks: dict[str, Callable[[Auditee], Result]] = {
        "correction": correction.check_constants,
        "prior": prior.check_priors,
        "contraction": contraction.check_collapsed,
        "heterogeneity": heterogeneity.check_effects_model,
        "fit": models.check_full_model,
        "inconsistency": partial(inconsistency.check_inconsistency, splits=directed),
        "influence": influence.check_influence,
    }
    if unknown := [name for name in skip if name not in checks]:
        raise InputError(f"--skip: no check that refits is named {listed(unknown)}. They are {listed(list(checks))}.")
    return [check for name, check in checks.items() if name not in skip]


def audit(
    fit: Fitted,
    *,
    published: Any = None,
    executor: Executor | None = None,
    splits: Sequence[Sequence[str]] = (),
    skip: Sequence[str] | str = (),
) -> Audit:
    """Run every check, and say which conclusions the data do not support.

    `published` is a file or data frame of published results to reproduce. The refits run on `executor`, or on threads;
    the results are the same either way. `splits` gives the direction of node splits as (treatment, versus); the others
    follow the model's `treatment_order`. `skip` names checks whose refits to leave out, as the verdict then says.
    """
    if not isinstance(fit, Fitted):
        raise TypeError(f"audit takes a Fit from polyarm.fit, not a {type(fit).__name__}.")
    table = None if published is None else read_published(published, fit.network, fit.design.scale)
    auditee, skipped = Auditee(fit, executor, table), names(skip)
    result = _all_of(auditee, [*WITHOUT_REFITS, *_with_refits(fit, splits, skipped), replication.check_replication])
    findings = most_serious_first([*fit.findings, *result.findings, *auditee.lost])
    tables = {name: result.tables.get(name, pd.DataFrame()) for name in TABLES}
    sections = [*result.sections, *([models.models_section(tables["models"])] if len(tables["models"]) else [])]
    gaps = [f"The refits for {listed(skipped)} were skipped."] * bool(skipped)
    gaps += ["The audit is incomplete: see the cautions on sampling."] * bool(auditee.lost)
    return Audit(fit, verdict(findings, result.holds, [*result.headlines, *gaps]), findings, tables, tuple(sections))
