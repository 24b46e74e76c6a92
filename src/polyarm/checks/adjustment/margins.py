"""The `margins` check: refits under other shapes and correlations for the covariates that are only summarised."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Method, Output, Table
from polyarm.checks.claims import Judgement, has_summaries
from polyarm.checks.refitting.variants import effects_table, summary_table, variant_views
from polyarm.checks.threats.refits import by_variants
from polyarm.findings import Finding
from polyarm.model.options import Model
from polyarm.model.patients.adjustment import Adjustment
from polyarm.refits.changes import AS_FITTED, changes
from polyarm.refits.jobs import is_refused, succeeded
from polyarm.results.fitted import Fitted
from polyarm.views.catalogue import nothing

_NAME = "margins"


def _only_means_matter(fit: Fitted, adjustment: Adjustment) -> bool:
    assert fit.design.rows is not None
    return not fit.design.rows.integrates and set(adjustment.all_columns) <= set(adjustment.headers)


def _variants(auditee: Auditee, adjustment: Adjustment) -> dict[str, Model]:
    patterns, base = adjustment.patterns, auditee.model()
    continuous = [name for name in patterns.families if name not in patterns.levels]
    patients = adjustment.observed[adjustment.is_own[adjustment.arm]]
    shapes = {
        "the patients' own margins": dict.fromkeys(continuous, "observed"),
        "normal margins": dict.fromkeys(continuous, "normal"),
        "log-normal margins": {name: "log_normal" for name in continuous if patients[name].min() >= 0},
    }
    options: dict[str, dict[str, Any]] = {
        label: {"margins": tuple((dict(base.margins) | own).items())}
        for label, own in shapes.items()
        if any(patterns.families[name] != family for name, family in own.items())
    }
    if len(patterns.families) > 1:
        options["the patients' own correlations"] = {"covariate_correlation": None}
        options |= {f"correlations of {r:g}": {"covariate_correlation": r} for r in thresholds.COVARIATE_CORRELATIONS}
    return {label: model for label, own in options.items() if (model := replace(base, **own)) != base}


def _run(auditee: Auditee) -> Iterator[Output]:
    adjustment, base = auditee.fit.design.adjustment, auditee.answer
    assert adjustment is not None
    models = {} if _only_means_matter(auditee.fit, adjustment) else _variants(auditee, adjustment)
    if not models:
        yield from (
            Judgement(claim, _NAME, "holds", "the summaries say all that the model uses") for claim in auditee.claims
        )
        return
    results = auditee.answers(_NAME, models)
    answers = succeeded(results)
    yield Table(_NAME, effects_table({AS_FITTED: base, **answers}))
    yield Table(f"{_NAME}_refits", summary_table(base, {AS_FITTED: base, **results}))
    yield Method("refits under other distributions for the covariates that were only summarised")
    is_complete = all(label in answers or is_refused(results[label]) for label in results)
    others = {f"with {label}": answer for label, answer in answers.items()}
    yield from (by_variants(claim, _NAME, others, is_complete=is_complete) for claim in auditee.claims)
    if moved := [(label, change) for label, answer in answers.items() for change in changes(base, answer)]:
        label, worst = max(moved, key=lambda item: item[1].gravity)
        message = (
            f"The results depend on how the summarised covariates are distributed: with {label} {worst.text}. Ask the "
            "studies' authors for more than the means and SDs, or report both."
        )
        yield Finding("margins.moves_effect", worst.severity, worst.subjects, message)


_ABOUT = "Where only a covariate's mean and SD are known, its shape and its correlations with the others are assumed."
_VIEWS = [
    replace(view, figures=nothing, figure_names=())
    for view in variant_views(_NAME, "Other margins and correlations", _ABOUT, "")
]
CHECK: Check[Auditee] = Check(
    _NAME, _run, _VIEWS, applies=lambda auditee: has_summaries(auditee.fit), refits=True, links={_NAME: [_NAME]}
)
