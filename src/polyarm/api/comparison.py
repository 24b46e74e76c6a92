"""Compare models fitted to the same data."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from polyarm.arrays import Floats
from polyarm.errors import ModelError
from polyarm.findings import listed
from polyarm.results.description import patients_left_out
from polyarm.results.fitted import Fitted
from polyarm.thresholds import PARETO_K


def _same_data(one: Fitted, other: Fitted) -> bool:
    first, second = one.design.network, other.design.network
    labels = {name: getattr(first, name) for name in ("treatments", "treatment", "reference", "better", "classes")}
    ignored = {name: getattr(first, name) for name in ("covariates", "options", "measure", "likelihood")}
    transformed = one.design.likelihood.is_continuous and one.design.scale.measure != other.design.scale.measure
    return first == replace(second, **labels, **ignored) and not transformed


def _with_own_rows(fit: Fitted) -> list[str]:
    """The studies whose likelihood is that of each patient."""
    design = fit.design
    return design.network.study_names(design.adjustment.is_own) if design.adjustment else []


def _check_comparable(name: str, fit: Fitted, other_name: str, other: Fitted) -> None:
    refusal = f"The DIC and LOO of {name} and {other_name} cannot be compared"
    if (fit.design.adjustment is None) != (other.design.adjustment is None):
        adjusted = name if fit.design.adjustment else other_name
        raise ModelError(
            f"{refusal}: only {adjusted} has a likelihood for each patient, and the other has one for each arm. To "
            "judge whether covariates modify the effects, compare --regression with --prognostic on the same ones."
        )
    if _with_own_rows(fit) != _with_own_rows(other):
        raise ModelError(
            f"{refusal}: one has patients' own covariates from {listed(_with_own_rows(fit))}, and the other from "
            f"{listed(_with_own_rows(other))}."
        )
    if _same_data(fit, other):
        return
    if patients_left_out(fit) or patients_left_out(other):
        raise ModelError(
            f"{refusal}, as they were not fitted to the same patients: --complete-cases left out "
            f"{patients_left_out(fit):,} of one and {patients_left_out(other):,} of the other. Remove the patients who "
            "lack any covariate of either model from the data, and fit both again."
        )
    raise ModelError(
        f"{name} and {other_name} were not fitted to the same numbers in the same order (a zero correction or "
        "another continuous measure changes them), so their fit cannot be compared."
    )


def _independent_elpd(fit: Fitted) -> Floats:
    """Of each study, whose arms tell of the same contrasts. In a model of patients, of each data point."""
    if fit.design.rows:
        return fit.deviance.pointwise_elpd
    return np.bincount(fit.network.study[fit.deviance.points["arm"]], fit.deviance.loo["elpd"]).astype(float)


def compare(*fits: Fitted | Mapping[str, Fitted], **named: Fitted) -> pd.DataFrame:
    """DIC and PSIS-LOO of each fit, best DIC first. Give the fits in order, by keyword, or as one dictionary.

    `elpd_difference` is from the highest `elpd_loo`, with its standard error over the studies, or over the patients in
    a model of them. `high_pareto_k` counts the points at which LOO is unreliable. A DIC difference under about 5 is no
    reason to prefer a model. Fits of different data raise `ModelError`, as do one of patients and one of their totals.
    """
    labelled: dict[str, Fitted] = {}
    for position, item in enumerate(fits, 1):
        labelled |= {f"fit {position}": item} if isinstance(item, Fitted) else item
    labelled |= named
    if len(labelled) < 2:
        raise ModelError("compare needs at least two fits.")
    (first_name, first), *others = labelled.items()
    for name, other in others:
        _check_comparable(name, other, first_name, first)
    pointwise = np.array([_independent_elpd(fit) for fit in labelled.values()])
    gaps = pointwise - pointwise[pointwise.sum(axis=1).argmax()]
    table = pd.DataFrame([{"model": name, **fit.dic()} for name, fit in labelled.items()])
    table = table.assign(
        dic_difference=table["dic"] - table["dic"].min(),
        elpd_loo=pointwise.sum(axis=1),
        p_loo=[fit.deviance.loo["p_loo"].sum() for fit in labelled.values()],
        elpd_difference=gaps.sum(axis=1),
        elpd_difference_se=gaps.std(axis=1) * np.sqrt(gaps.shape[1]),
        high_pareto_k=[int((~(fit.deviance.loo["pareto_k"] <= PARETO_K)).sum()) for fit in labelled.values()],
    )
    return table.sort_values("dic", ignore_index=True)
