"""The `correction` check by refits: what another constant would make of the same data."""

from collections.abc import Iterator

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Method, Output, Table
from polyarm.checks.claims import Judgement
from polyarm.checks.quick.correction import uncorrected_flags
from polyarm.checks.refitting.variants import effects_table, summary_table, variant_views
from polyarm.checks.threats.refits import by_variants
from polyarm.findings import Finding
from polyarm.model.observations import has_zero_cell
from polyarm.model.options import Model
from polyarm.refits.changes import changes
from polyarm.refits.jobs import succeeded


def variants(auditee: Auditee) -> dict[str, Model]:
    if auditee.fit.design.rows or not has_zero_cell(auditee.fit.network).any():
        return {}
    constants = sorted({*thresholds.CORRECTIONS, auditee.fit.model.zero_correction})
    return {f"K = {constant:g}": auditee.model(zero_correction=constant) for constant in constants}


def _phrase(constant: float) -> str:
    return f"with a zero correction of {constant:g}" if constant else "without the zero correction"


def _run(auditee: Auditee) -> Iterator[Output]:
    models, base, used = variants(auditee), auditee.answer, auditee.fit.model.zero_correction
    if not models:
        why = "a model of single patients takes none" if auditee.fit.design.rows else "no study has a zero cell"
        yield from (Judgement(claim, "correction", "holds", why) for claim in auditee.claims)
        return
    own = f"K = {used:g}"
    others = {label: model for label, model in models.items() if label != own}
    refitted = auditee.answers("correction", others, thresholds.CAREFUL_DRAWS if used else thresholds.REFIT_DRAWS)
    results = {label: refitted.get(label, base) for label in models}
    answers = succeeded(results)
    moved = {label: found[0] for label, item in answers.items() if (found := changes(base, item))}
    table = effects_table(answers)
    table["zero_correction"] = [models[label].zero_correction for label in table["variant"]]
    yield Table("correction", table)
    yield Table("correction_refits", summary_table(base, results))
    yield Method("refits under other zero corrections")
    usual = [label for label in others if models[label].zero_correction <= max(thresholds.USUAL_CORRECTION, used)]
    reasonable = {_phrase(models[label].zero_correction): answers[label] for label in usual if label in answers}
    for claim in auditee.claims:
        if {claim.treatment, claim.versus} & set(auditee.fit.made_by_correction):
            yield Judgement(claim, "correction", "fails", "only the zero correction bounds it", is_material=True)
        else:
            yield by_variants(claim, "correction", reasonable, is_complete=len(reasonable) == len(usual))
    if not moved:
        return
    worst = sorted(moved, key=lambda label: moved[label].gravity, reverse=True)[: 2 if used else 1]
    told = ". ".join(f"At {label} {moved[label].text}" for label in worst)
    subjects = tuple(dict.fromkeys(name for label in worst for name in moved[label].subjects))
    if not used:
        message = f"This fit has no zero correction, but an analysis with one would differ. {told}. Keep K = 0."
        yield Finding("correction.would_differ", "note", subjects, message)
        return
    message = (
        f"The results depend on the zero correction, {own}, which the data do not choose. {told}. "
        f"Report the uncorrected fit, or the range over K. "
        f"For the uncorrected fit, use {uncorrected_flags(auditee.fit)}."
    )
    yield Finding("correction.depends", moved[worst[0]].severity, subjects, message)


_ABOUT = "K is added to every cell of each study that has a zero cell."
_VIEWS = variant_views("correction", "Zero correction", _ABOUT, "Results under other zero corrections")
CHECK = Check("correction", _run, _VIEWS, refits=True, links={"correction": ["correction"]})
