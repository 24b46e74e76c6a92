"""The table of models fitted to the same data, to which several checks add; and the test of classes and components."""

from collections.abc import Iterator
from typing import Any

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Output, Table, table_view
from polyarm.findings import Finding, Severity
from polyarm.model.effects.components import is_additive
from polyarm.refits.answers import Answer
from polyarm.refits.jobs import Audited, succeeded
from polyarm.rendering.columns import (
    Fixed,
    Label,
    Number,
)
from polyarm.rendering.sections import Section
from polyarm.results.fitted import Fitted
from polyarm.results.wording import frame

FULL_MODEL: dict[str, Any] = {"class_effects": None, "combinations": "separate"}


def model_row(label: str, dic: dict[str, float], tau: float) -> Table:
    return Table("models", frame([{"model": label, **dic, "tau": tau}]))


def dic_gain(fit: Fitted, other: Answer) -> tuple[float, Severity | None]:
    """How much better another model fits, and how much that matters."""
    assert other.dic is not None
    gain = fit.dic()["dic"] - other.dic["dic"]
    return gain, "serious" if gain >= thresholds.DIC_SERIOUS else "caution" if gain >= thresholds.DIC_CAUTION else None


def is_structured(fit: Fitted) -> bool:
    """Whether classes or components tie the treatments' effects together."""
    return fit.is_consistent and bool(fit.model.class_effects or is_additive(fit.network, fit.model))


def _run(auditee: Auditee) -> Iterator[Output]:
    fit, label = auditee.fit, "an effect for each treatment"
    full = succeeded(auditee.answers("fit", {label: auditee.model(**FULL_MODEL)}, dic=True)).get(label)
    what = "class effects" if fit.model.class_effects else "additive components"
    if full is None or full.dic is None:
        message = (
            f"The {what} cannot be tested: a model with {label} cannot be fitted to these data. They are an assumption."
        )
        yield Finding("fit.structure_untested", "caution", (), message)
        return
    yield model_row(label, full.dic, full.tau[0])
    gain, severity = dic_gain(fit, full)
    if not severity:
        return
    remedy = (
        "revise the classes" if fit.model.class_effects else "let components interact. See --component-interactions"
    )
    message = (
        f"The {what} do not suit the data: a model with {label} has a DIC lower by {gain:.1f}. Use that model, or "
        f"{remedy}."
    )
    yield Finding("fit.structure_unsuited", severity, (), message)


def _show(audit: Audited) -> Iterator[Section]:
    table = audit.tables["models"]
    above = (
        f"The data have {table['data_points'][0]} points. A DIC lower by {thresholds.DIC_CAUTION:g} or more is better."
    )
    columns = [Label("model"), Fixed("residual_deviance", "residual deviance"), Fixed("pd", "pD"), Fixed("dic", "DIC")]
    yield Section("Other models", [above], table, [*columns, Number("tau")])


_LINKS = dict.fromkeys(["fit.structure_untested", "fit.structure_unsuited"], ("models",))
CHECK = Check(
    "fit", _run, [table_view("models", _show)], lambda auditee: is_structured(auditee.fit), refits=True, links=_LINKS
)
