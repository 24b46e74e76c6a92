"""The `correction` check: what a zero correction changed, and which estimates exist only because of it."""

from collections.abc import Iterator

import numpy as np

from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check
from polyarm.checks.quick.unbounded import on_unbounded_outcomes
from polyarm.data.network import Network
from polyarm.findings import Finding, listed
from polyarm.model.observations import has_zero_cell
from polyarm.results.fitted import Fitted
from polyarm.results.wording import effect, names_at, on, rows_of


def _correction(network: Network, correction: float) -> Iterator[Finding]:
    studies = names_at(network.studies, np.flatnonzero(has_zero_cell(network)))
    if correction and studies:
        message = f"{correction:g} was added to every cell of every arm of {listed(studies)}, which had a zero cell."
        yield Finding("correction.applied", "note", studies, f"{message} The exact likelihood needs no correction.")
    elif correction:
        yield Finding(
            "correction.unused",
            "note",
            (),
            f"No study has a zero cell, so the correction of {correction:g} changed nothing.",
        )


def uncorrected_flags(fit: Fitted) -> str:
    """Without the correction, a mean of linear predictors would follow an arm with no events down to nothing."""
    return (
        "--zero-correction 0 --absolute-from studies"
        if fit.model.absolute_from == "link_mean"
        else "--zero-correction 0"
    )


def _made(auditee: Auditee) -> Finding:
    fit, made = auditee.fit, auditee.fit.made_by_correction
    network, scale, effects = fit.network, fit.design.scale, auditee.answer.effects
    holding = np.bincount(network.study, np.isin(network.treatments, made)[network.treatment]) > 0
    studies = names_at(network.studies, np.flatnonzero(holding & has_zero_cell(network)))
    message = (
        f"The estimates for {listed(made)}{on_unbounded_outcomes(fit, made)} exist only because of the zero correction "
        f"of {fit.model.zero_correction:g}: the real counts in {listed(studies)} do not bound them. "
    )
    if own := rows_of(effects[effects["treatment"].isin(made) & (effects["sd"] > 0)].drop_duplicates("treatment")):
        shown = listed([f"{effect(row, scale)} for {row.treatment}" for row in own], 4)
        message += f"The {scale.label}{on(own[0].outcome)}, {shown}, comes from that constant. "
    leaders = [lead.leader for lead in auditee.answer.leads.values()]
    if leading := [name for name in made if name in leaders]:
        message += f"So does the place of {listed(leading)} at the top of the ranking. "
    message += f"Report them as not estimable. Fit with {uncorrected_flags(fit)}."
    return Finding("correction.made", "serious", made, message)


def _run(auditee: Auditee) -> Iterator[Finding]:
    yield from _correction(auditee.fit.network, auditee.fit.model.zero_correction)
    if auditee.fit.made_by_correction:
        yield _made(auditee)


CHECK = Check(
    "correction", _run, can_be_serious=True, links=dict.fromkeys(["correction.applied", "correction.unused"], ("arms",))
)
