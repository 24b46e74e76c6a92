"""Compare models fitted to the same data."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from polyarm.errors import ModelError
from polyarm.results.fitted import Fitted
from polyarm.thresholds import PARETO_K


def _same_data(one: Fitted, other: Fitted) -> bool:
    first, second = one.design.network, other.design.network
    labels = {name: getattr(first, name) for name in ("treatments", "treatment", "reference", "better", "classes")}
    ignored = {name: getattr(first, name) for name in ("covariates", "options", "measure", "likelihood")}
    transformed = one.design.likelihood.is_continuous and one.design.scale.measure != other.design.scale.measure
    return first == replace(second, **labels, **ignored) and not transformed


def compare(*fits: Fitted | Mapping[str, Fitted], **named: Fitted) -> pd.DataFrame:
    """DIC and PSIS-LOO of each fit, best DIC first. Give the fits in order, by keyword, or as one dictionary.

    `elpd_difference` is from the highest `elpd_loo`, with its standard error over the studies. `high_pareto_k` counts
    the points at which LOO is unreliable. A DIC difference under about 5 is no reason to prefer a model.
    """
    labelled: dict[str, Fitted] = {}
    for position, item in enumerate(fits, 1):
        labelled |= {f"fit {position}": item} if isinstance(item, Fitted) else item
    labelled |= named
    if len(labelled) < 2:
        raise ModelError("compare needs at least two fits.")
    (first_name, first), *others = labelled.items()
    for name, other in others:
        if not _same_data(first, other):
            raise ModelError(
                f"{name} and {first_name} were not fitted to the same numbers in the same order (a zero correction or "
                "another continuous measure changes them), so their fit cannot be compared."
            )
    pointwise = np.array([fit.deviance.loo["elpd"] for fit in labelled.values()])
    studies = first.network.study[first.deviance.points["arm"]]  # a study's arms tell of the same contrasts
    gaps = np.array([np.bincount(studies, row) for row in pointwise - pointwise[pointwise.sum(axis=1).argmax()]])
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
