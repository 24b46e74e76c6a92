"""The `heterogeneity` check: common against random effects, and effects that a new study might not repeat."""

from collections.abc import Iterator

from polyarm import thresholds
from polyarm.checks.contraction import spare_contrasts
from polyarm.checks.models import dic_gain, model_row
from polyarm.checks.result import Result
from polyarm.display import interval
from polyarm.findings import Finding, Severity, listed
from polyarm.refits.answers import Answer
from polyarm.refits.auditee import Auditee, succeeded
from polyarm.refits.changes import AS_FITTED, changes, variants_table
from polyarm.results.wording import effect, on, rows


def check_predictions(auditee: Auditee) -> Result:
    fit, scale, found = auditee.fit, auditee.fit.design.scale, []
    if not (fit.design.problem.taus and fit.is_consistent):
        return Result()
    for new in rows(fit.predictions()):
        mean = auditee.answer.by_key[new.outcome, new.treatment, new.versus]
        if new.bounded and mean.lower * mean.upper > 0 and new.lower < 0 < new.upper:
            against = new.p_above_zero if mean.median < 0 else 1 - new.p_above_zero
            found.append((against, new, mean))
    if not found:
        return Result()
    found.sort(key=lambda item: -item[0])
    against, new, mean = found[0]
    names = tuple(dict.fromkeys(row.treatment for _, row, _ in found))
    message = (
        f"The mean effect of {listed(names)} against {fit.network.reference} is clear, but the prediction interval "
        f"crosses no effect. For {new.treatment}{on(new.outcome)} the {scale.label} is {effect(mean, scale)} on "
        f"average and {effect(new, scale)} in a new study, where it may go the other way ({against:.0%}). "
        "Report both, and look for what modifies the effect (--regression)."
    )
    severity: Severity = "caution" if against > 1 - thresholds.UNCLEAR else "note"
    return Result([Finding("heterogeneity", severity, names, message)])


def _against_random(auditee: Auditee, random: Answer) -> Iterator[Finding]:
    (gain, severity), moved = dic_gain(auditee.fit, random), changes(auditee.answer, random)[:1]
    told = "".join(f" With random effects {change.text}." for change in moved)
    subjects = moved[0].subjects if moved else ()
    if severity:
        message = (
            f"The studies disagree more than common effects allow: random effects lower the DIC by {gain:.1f}, with "
            f"tau {interval(*random.tau)}. These intervals are too narrow.{told} Use --effects random."
        )
        yield Finding("heterogeneity", severity, subjects, message)
    elif moved:
        why = f"their DICs differ by {abs(gain):.1f}" if spare_contrasts(auditee.fit) else "no comparison is repeated"
        if gain > -thresholds.DIC_CAUTION:
            message = (
                f"The data do not choose between common and random effects ({why}), and the choice matters.{told} "
                "Report both."
            )
            yield Finding("heterogeneity", "caution", subjects, message)


def _against_common(auditee: Auditee, common: Answer) -> Iterator[Finding]:
    gain, moved = dic_gain(auditee.fit, common)[0], changes(auditee.answer, common)[:1]
    if moved and gain > -thresholds.DIC_CAUTION:
        message = (
            f"Common effects fit about as well (their DIC is {abs(gain):.1f} {'lower' if gain > 0 else 'higher'}), and "
            f"with them {moved[0].text}. Random effects are the more cautious choice; keep them unless the trials are "
            "alike."
        )
        yield Finding("heterogeneity", "note", moved[0].subjects, message)


def check_effects_model(auditee: Auditee) -> Result:
    fit, base = auditee.fit, auditee.answer
    other = "common" if fit.design.problem.taus else "random"
    label, own = f"{other} effects", model_row(AS_FITTED, fit.dic(), base.tau[0])
    refitted = succeeded(auditee.answers("heterogeneity", {label: auditee.model(effects=other)}, dic=True)).get(label)
    if refitted is None or refitted.dic is None:
        return own
    findings = list((_against_common if other == "common" else _against_random)(auditee, refitted))
    holds = ["random effects fit no better"] if other == "random" and not findings and spare_contrasts(fit) else []
    table = variants_table({AS_FITTED: base, label: refitted})
    return own + model_row(label, refitted.dic, refitted.tau[0]) + Result(findings, {"effects_model": table}, (), holds)
