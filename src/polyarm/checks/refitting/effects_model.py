"""The `heterogeneity` check by a refit: common against random effects."""

from collections.abc import Iterator
from functools import partial

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Method, Output, Table, table_view
from polyarm.checks.refitting.models import dic_gain, model_row
from polyarm.checks.refitting.variants import effects_table, show_effects
from polyarm.checks.threats.refits import by_heterogeneity
from polyarm.findings import Finding
from polyarm.refits.answers import Answer
from polyarm.refits.changes import AS_FITTED, changes
from polyarm.refits.jobs import succeeded
from polyarm.rendering.numbers import interval


def _against_random(auditee: Auditee, random: Answer) -> Iterator[Finding]:
    (gain, severity), moved = dic_gain(auditee.fit, random), changes(auditee.answer, random)[:1]
    told = "".join(f" With random effects {change.text}." for change in moved)
    subjects = moved[0].subjects if moved else ()
    if severity:
        message = (
            f"The studies disagree more than common effects allow: random effects lower the DIC by {gain:.1f}, with "
            f"tau {interval(*random.tau)}. These intervals are too narrow.{told} Use --effects random."
        )
        yield Finding("heterogeneity.common_too_narrow", severity, subjects, message)
    elif moved:
        why = f"their DICs differ by {abs(gain):.1f}" if auditee.spare_contrasts else "no comparison is repeated"
        if gain > -thresholds.DIC_CAUTION:
            message = (
                f"The data do not choose between common and random effects ({why}), and the choice matters.{told} "
                "Report both."
            )
            yield Finding("heterogeneity.choice_matters", "caution", subjects, message)


def _against_common(auditee: Auditee, common: Answer) -> Iterator[Finding]:
    gain, moved = dic_gain(auditee.fit, common)[0], changes(auditee.answer, common)[:1]
    if moved and gain > -thresholds.DIC_CAUTION:
        message = (
            f"Common effects fit about as well (their DIC is {abs(gain):.1f} {'lower' if gain > 0 else 'higher'}), and "
            f"with them {moved[0].text}. Random effects are the more cautious choice; keep them unless the trials are "
            "alike."
        )
        yield Finding("heterogeneity.common_fits_too", "note", moved[0].subjects, message)


def _run(auditee: Auditee) -> Iterator[Output]:
    fit, base = auditee.fit, auditee.answer
    other = "common" if fit.design.problem.taus else "random"
    label = f"{other} effects"
    yield model_row(AS_FITTED, fit.dic(), base.tau[0])
    refitted = succeeded(auditee.answers("heterogeneity", {label: auditee.model(effects=other)}, dic=True)).get(label)
    if refitted is None or refitted.dic is None:
        return
    yield from _against_common(auditee, refitted) if other == "common" else _against_random(auditee, refitted)
    gain = dic_gain(fit, refitted)[0]
    for claim in auditee.claims:
        yield by_heterogeneity(auditee, claim, refitted, gain if other == "random" else -gain)
    yield model_row(label, refitted.dic, refitted.tau[0])
    yield Table("effects_model", effects_table({AS_FITTED: base, label: refitted}))
    yield Method("a comparison of common and random effects")


_ABOUT = "The analysis was repeated with the other kind of effects."
_LINKS = {"heterogeneity": ["effects_model", "heterogeneity"]}
CHECK = Check(
    "heterogeneity",
    _run,
    [table_view("effects_model", partial(show_effects, "effects_model", "Common against random effects", _ABOUT))],
    refits=True,
    links=_LINKS,
)
