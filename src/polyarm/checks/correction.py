"""The `correction` check: what a zero correction made, and what another constant would make."""

import numpy as np

from polyarm import thresholds
from polyarm.checks.result import Result
from polyarm.findings import Finding, listed
from polyarm.model.observations import has_zero_cell
from polyarm.model.options import Model
from polyarm.refits.auditee import Auditee, succeeded
from polyarm.refits.changes import changes, largest_shift, variants_section, variants_table
from polyarm.results.wording import effect, on, rows


def check_made(auditee: Auditee) -> Result:
    fit, made = auditee.fit, auditee.made_by_correction
    if not made:
        return Result()
    network, effects = fit.network, auditee.answer.effects
    holding = np.bincount(network.study, np.isin(network.treatments, made)[network.treatment]) > 0
    studies = [network.studies[s] for s in np.flatnonzero(holding & has_zero_cell(network))]
    own = rows(effects[effects["treatment"].isin(made) & (effects["sd"] > 0)].drop_duplicates("treatment"))
    shown = listed([f"{effect(row, fit.design.scale)} for {row.treatment}" for row in own], 4)
    leading = [name for name in made if any(lead.leader == name for lead in auditee.answer.leads.values())]
    message = (
        f"The estimates for {listed(made)} exist only because of the zero correction of {fit.model.zero_correction:g}"
        f": the real counts in {listed(studies)} do not bound them. "
        + (f"The {fit.design.scale.label}{on(own[0].outcome)}, {shown}, comes from that constant. " if own else "")
        + (f"So does the place of {listed(leading)} at the top of the ranking. " if leading else "")
        + "Report them as not estimable, and fit with --zero-correction 0."
    )
    return Result([Finding("correction", "serious", made, message)])


def variants(auditee: Auditee) -> dict[str, Model]:
    if not has_zero_cell(auditee.fit.network).any():
        return {}
    constants = sorted({*thresholds.CORRECTIONS, auditee.fit.model.zero_correction})
    return {f"K = {constant:g}": auditee.model(zero_correction=constant) for constant in constants}


def check_constants(auditee: Auditee) -> Result:
    models, base, used = variants(auditee), auditee.answer, auditee.fit.model.zero_correction
    if not models:
        return Result()
    own = f"K = {used:g}"
    others = {label: model for label, model in models.items() if label != own}
    refitted = auditee.answers("correction", others, thresholds.CAREFUL_DRAWS if used else thresholds.REFIT_DRAWS)
    results = {label: refitted.get(label, base) for label in models}
    answers = succeeded(results)
    moved = {label: found[0] for label, item in answers.items() if (found := changes(base, item))}
    table = variants_table(answers)
    table["zero_correction"] = [models[label].zero_correction for label in table["variant"]]
    above = [f"K is added to every cell of each study that has a zero cell. This fit has {own}."]
    result = Result([], {"correction": table}, [variants_section("Zero correction", above, base, results)])
    if not moved:
        largest = np.fmax.reduce([largest_shift(base, item) for item in answers.values()])
        tested = used and len(answers) > 1 and np.isfinite(largest) and not auditee.made_by_correction
        return result + Result(holds=["no other zero correction changes a conclusion"] if tested else [])
    worst = sorted(moved, key=lambda label: moved[label].gravity, reverse=True)[: 2 if used else 1]
    told = ". ".join(f"At {label} {moved[label].text}" for label in worst)
    subjects = tuple(dict.fromkeys(name for label in worst for name in moved[label].subjects))
    if not used:
        message = f"This fit has no zero correction, but an analysis with one would differ. {told}. Keep K = 0."
        return result + Result([Finding("correction", "note", subjects, message)])
    message = (
        f"The results depend on the zero correction, {own}, which the data do not choose. {told}. "
        "Report the uncorrected fit (--zero-correction 0), or the range over K."
    )
    return result + Result([Finding("correction", moved[worst[0]].severity, subjects, message)])
