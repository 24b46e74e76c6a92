"""The `heterogeneity` check: clear mean effects that a new study might not repeat."""

from collections.abc import Iterator

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check
from polyarm.findings import Finding, Severity, listed
from polyarm.rendering.numbers import percent
from polyarm.results.wording import effect, includes_null, on, rows_of


def _run(auditee: Auditee) -> Iterator[Finding]:
    fit, scale, found = auditee.fit, auditee.fit.design.scale, []
    for new in rows_of(fit.predictions()):
        mean = auditee.answer.by_key[new.outcome, new.treatment, new.versus]
        if new.bounded and mean.lower * mean.upper > 0 and new.lower < 0 < new.upper:
            against = new.p_above_zero if mean.median < 0 else 1 - new.p_above_zero
            found.append((against, new, mean))
    if not found:
        return
    found.sort(key=lambda item: -item[0])
    against, new, mean = found[0]
    names = tuple(dict.fromkeys(row.treatment for _, row, _ in found))
    message = (
        f"The mean effect of {listed(names)} against {fit.network.reference} is clear, but the prediction interval "
        f"{includes_null(scale)}. For {new.treatment}{on(new.outcome)} the {scale.label} is {effect(mean, scale)} on "
        f"average and {effect(new, scale)} in a new study, where it may go the other way ({percent(against, 0)}). "
        "Report both, and look for what modifies the effect. Try --regression."
    )
    severity: Severity = "caution" if against > 1 - thresholds.UNCLEAR else "note"
    yield Finding("heterogeneity.prediction_crosses", severity, names, message)


CHECK = Check(
    "heterogeneity",
    _run,
    applies=lambda auditee: auditee.fit.is_consistent,
    links={"heterogeneity.prediction_crosses": ["relative_effects"]},
)
