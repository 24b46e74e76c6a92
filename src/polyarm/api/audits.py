"""`audit`: every check of a fit, and a verdict on which of its conclusions the data support."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import pandas as pd

from polyarm.api.fits import Fit
from polyarm.api.result import Result
from polyarm.checks.auditing import check_links, check_request, check_views, run_audit
from polyarm.files import Origin
from polyarm.findings import Finding
from polyarm.jobs.deadlines import time_limited
from polyarm.options import keywords_of, names
from polyarm.refits.jobs import Audited
from polyarm.thresholds import AUDIT_SECONDS
from polyarm.views.catalogue import Catalogue
from polyarm.views.further import FurtherTables
from polyarm.views.network.document import NetworkDocument


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Audited, Result):
    """The result of `polyarm.audit`. `findings` include the fit's own, most serious first.

    `tables` has every check's; one that does not apply is empty. Effects are on the link scale, `treatment`
    minus `versus`, with 95% intervals. `outcome` is None unless the data have several. Where a `bounded` column is
    false the figures beside it are the prior's. Those that suit a figure:

    claims
        Each claim against each threat: `treatment versus outcome claim check status evidence`.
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
        `network_` and `difference_`; then `freed p_value p_adjusted draws`, the last 0 if approximated.
        For multinomial data `outcome` names a category
        against the first. The p is NaN where the difference is not bounded.
    deviance
        Each arm, or study of contrasts (`treatment` None): `study treatment data_points leverage residual p_value`,
        and the residual deviance under `consistency` and under `unrelated` mean effects (NaN if there is no loop).
    influence
        Each study left out: `study method` ("reweighted", "refitted", "cuts" or "failed") `cuts_off pareto_k`; the
        effect that moves most, `treatment versus outcome`, with its `mean median` in the fit, `without_mean
        without_median without_lower without_upper` and the signed `shift` in posterior SDs; `tau leader p_best`
        without the study; and `p_value`, of the study's result as the others predict it. What a cut leaves unknown is
        NaN or None.
    funnel
        `study treatment versus outcome estimate se centred`, the last being the estimate less its comparison's
        pooled one. Empty below ten studies. `small_study` has the test: `outcome studies slope se p_value`.

    The manual has the columns of `contributions`, `study_contributions`, `thresholds`, `certainty`,
    `summary_of_findings`, `risk_of_bias`, `transitivity`, `adjustment`, `overlap` and `interactions`.
    """

    fit: Fit
    findings: tuple[Finding, ...]
    sentences: tuple[str, ...]  # of the verdict
    checked_by: tuple[str, ...]  # phrases for the methods

    @property
    def verdict(self) -> str:
        return " ".join(self.sentences)

    def origins(self) -> list[Origin]:
        published = [] if self.tables["replication"].empty else [Origin()]  # an audit does not know that table's file
        return [*self.fit.origins(), *published]

    @keywords_of(FurtherTables)
    def document(self, **further: Any) -> NetworkDocument:
        """All that is told of the fit and its checks, for any medium."""
        return NetworkDocument(
            fit=self.fit,
            findings=self.findings,
            links=check_links(),
            variations=self.fit.variations,
            further=FurtherTables(**further),
            checks=Catalogue(self, check_views()),
            verdict=self.sentences,
            checked_by=self.checked_by,
            has_published=not self.tables["replication"].empty,
        )


def audit(
    fit: Fit,
    *,
    focus: str | None = None,
    important: float | None = None,
    published: Any = None,
    executor: Executor | None = None,
    splits: Sequence[Sequence[str]] = (),
    skip: Sequence[str] | str = (),
    time_limit: float = AUDIT_SECONDS,
) -> Audit:
    """Run every check, and say which conclusions the data do not support.

    Parameters
    ----------
    focus
        Claims are about this treatment against each other. Default: the model's, or each against the reference.
    important
        The least effect that matters, such as a ratio of 1.25. Within it, treatments are equivalent.
    published
        A file or data frame of published results to reproduce.
    executor
        Where the refits run. Default: on threads. The results are the same either way.
    splits
        The direction of node splits, as (treatment, versus). The others follow the model's `treatment_order`.
    skip
        The checks whose refits to leave out, as the verdict then says.
    time_limit
        The seconds after which refits are stopped, or `math.inf`. Claims that needed them stay open.
    """
    if not isinstance(fit, Fit):
        raise TypeError(f"audit takes a Fit from polyarm.fit, not a {type(fit).__name__}.")
    fit = fit.reported(
        **{name: value for name, value in {"focus": focus, "important": important}.items() if value is not None}
    )
    check_request(names(skip), time_limit)
    variations = fit.variations  # these are the user's own analyses, so no limit cuts them short
    with time_limited(time_limit):
        outcome, sentences = run_audit(fit, variations, published, executor, splits, names(skip))
    tables = {view.key: outcome.tables.get(view.key, pd.DataFrame()) for view in check_views() if view.frame}
    return Audit(fit, tables, tuple(outcome.findings), sentences, tuple(outcome.methods))
