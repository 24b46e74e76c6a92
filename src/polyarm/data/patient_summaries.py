"""What may be told of a network's patient rows: counts, and no patient's own values."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from polyarm.data.network import Network
from polyarm.data.patients import is_binary, is_missing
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
