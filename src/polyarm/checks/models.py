"""The table of models fitted to the same data, to which several checks add; and the test of classes and components."""

from typing import Any

import pandas as pd

from polyarm import thresholds
from polyarm.checks.result import Result
from polyarm.display import Section, figure
from polyarm.findings import Finding, Severity
from polyarm.model.effects.components import is_additive
from polyarm.refits.answers import Answer
from polyarm.refits.auditee import Auditee, succeeded
from polyarm.results.fitted import Fitted
from polyarm.results.wording import frame, table_section

FULL_MODEL: dict[str, Any] = {"class_effects": None, "combinations": "separate"}


def model_row(label: str, dic: dict[str, float], tau: float) -> Result:
    return Result(tables={"models": frame([{"model": label, **dic, "tau": tau}])})


def models_section(table: pd.DataFrame) -> Section:
    return table_section(
        "Other models",
        [
            f"The data have {table['data_points'][0]} points. A DIC lower by {thresholds.DIC_CAUTION:g} or more is "
            "better."
        ],
        table,
        ["model"],
        {
            "residual deviance": lambda row: f"{row.residual_deviance:.1f}",
            "pD": lambda row: f"{row.pd:.1f}",
            "DIC": lambda row: f"{row.dic:.1f}",
            "tau": lambda row: figure(row.tau),
        },
    )


def dic_gain(fit: Fitted, other: Answer) -> tuple[float, Severity | None]:
    """How much better another model fits, and how much that matters."""
    assert other.dic is not None
    gain = fit.dic()["dic"] - other.dic["dic"]
    return gain, "serious" if gain >= thresholds.DIC_SERIOUS else "caution" if gain >= thresholds.DIC_CAUTION else None


def is_structured(fit: Fitted) -> bool:
    """Whether classes or components tie the treatments' effects together."""
    return fit.is_consistent and bool(fit.model.class_effects or is_additive(fit.network, fit.model))


def check_full_model(auditee: Auditee) -> Result:
    fit, label = auditee.fit, "an effect for each treatment"
    if not is_structured(fit):
        return Result()
    full = succeeded(auditee.answers("fit", {label: auditee.model(**FULL_MODEL)}, dic=True)).get(label)
    what = "class effects" if fit.model.class_effects else "additive components"
    if full is None or full.dic is None:
        message = (
            f"The {what} cannot be tested: a model with {label} cannot be fitted to these data. They are an assumption."
        )
        return Result([Finding("fit", "caution", (), message)])
    (gain, severity), row = dic_gain(fit, full), model_row(label, full.dic, full.tau[0])
    if not severity:
        return row + Result(holds=[f"a model with {label} fits no better than the {what}"])
    remedy = "Revise the classes" if fit.model.class_effects else "Add --component-interactions"
    message = (
        f"The {what} do not suit the data: a model with {label} has a DIC lower by {gain:.1f}. {remedy}, or use that "
        "model."
    )
    return row + Result([Finding("fit", severity, (), message)])
