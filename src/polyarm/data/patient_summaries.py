"""What may be told of a network's patient rows: counts, and no patient's own values."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from polyarm.data.network import Network
from polyarm.data.patients import PatientRows, is_binary, is_missing
from polyarm.findings import counted

_COLUMNS = ["covariate", "kind", "studies", "patients", "missing", "arms_with_summaries", "arms_with_neither"]


def describe_patients(network: Network) -> dict[str, Any]:
    """Nothing, for a network without patient rows."""
    if network.patient_rows is None:
        return {}
    records = [_covariate(network, name, values) for name, values in network.patient_rows.covariates.items()]
    return {
        "studies_with_patient_rows": network.study_names(network.has_rows),
        "patient_rows": len(network.patient_rows),
        "patient_covariates": pd.DataFrame(records, columns=_COLUMNS),
    }


def _covariate(network: Network, name: str, values: NDArray[Any]) -> tuple[Any, ...]:
    assert network.patient_rows is not None
    study = network.study[network.patient_rows.arm]
    known = ~is_missing(values)
    has_own = np.bincount(study, known, len(network.studies)) > 0
    summaries = [name]
    kind = "0 or 1" if is_binary(values) else "number"
    if values.dtype == object:
        levels = pd.unique(values[known]).tolist()
        summaries += [f"{name}_{level}" for level in levels]
        kind = counted(len(levels), "level")
    summarised = np.zeros(len(network.study), dtype=bool)
    for header in network.covariates.keys() & summaries:
        summarised |= ~is_missing(network.covariates[header])
    others = ~has_own[network.study]
    counts = (has_own, has_own[study], has_own[study] & ~known, others & summarised, others & ~summarised)
    return name, kind, *(int(marked.sum()) for marked in counts)


def unmatched_patients(network: Network, arm: int, other: Network, other_arm: int) -> tuple[int, int]:
    """How many patients of each arm have no equal in the other, in the columns that both have."""
    one, two = network.patient_rows, other.patient_rows
    assert one is not None
    assert two is not None
    names = sorted(one.covariates.keys() & two.covariates.keys())

    def patients(rows: PatientRows, arm: int) -> Counter[tuple[str, ...]]:
        own = slice(*np.searchsorted(rows.arm, [arm, arm + 1]))
        columns = [rows.outcome, rows.time, rows.entry, *(rows.covariates[name] for name in names)]
        cells = [values[own] if values.dtype == object else np.char.mod("%.9g", values[own]) for values in columns]
        return Counter(zip(*(column.tolist() for column in cells), strict=True))

    here, there = patients(one, arm), patients(two, other_arm)
    return (here - there).total(), (there - here).total()
