"""`audit`: every check of a fit, and a verdict on which of its conclusions the data support."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import pandas as pd

from polyarm.checks import correction, prior
from polyarm.checks.refits import Auditee
from polyarm.checks.result import Result
from polyarm.checks.verdict import verdict
from polyarm.display import Printable, Section
from polyarm.findings import Finding, most_serious_first
from polyarm.results import summary
from polyarm.results.fit import Fit
from polyarm.results.records import plain

TABLES = (
    *("geometry", "crude", "direct", "contraction", "ranking", "correction", "prior", "prior_predictive", "leak"),
    *("effects_model", "node_splits", "deviance", "models", "predictive_checks", "influence", "funnel"),
    *("small_study", "replication", "replication_settings"),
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

    fit: Fit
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


def audit(fit: Fit, *, published: Any = None, executor: Executor | None = None) -> Audit:
    auditee = Auditee(fit, executor)
    checks = (correction.check_made, correction.check_constants, prior.check_priors)
    result = sum((check(auditee) for check in checks), Result())
    findings = most_serious_first([*fit.findings, *result.findings, *auditee.lost])
    tables = {name: result.tables.get(name, pd.DataFrame()) for name in TABLES}
    return Audit(fit, verdict(findings, result.holds), findings, tables, tuple(result.sections))
