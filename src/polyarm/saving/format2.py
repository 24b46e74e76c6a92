"""What format 2 adds to a network's format 1: its patient rows, and a population that is no study.

Each is a group of arrays. A text column is saved as each row's place among the levels, which the record lists.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from polyarm.arrays import Floats
from polyarm.data.limits import check_limit
from polyarm.data.network import Network
from polyarm.data.patients import PatientRows
from polyarm.data.targets import Target
from polyarm.likelihoods.registry import likelihood_of
from polyarm.model.options import Model
from polyarm.rendering.characters import harmless
from polyarm.saving.format1 import Record

if TYPE_CHECKING:
    import xarray as xr

Arrays = Mapping[str, NDArray[Any]]

_NUMBERS = ("outcome", "time", "entry")


def _group(numbers: Arrays, columns: Arrays, dimension: str) -> tuple["xr.Dataset", list[Record]]:
    """And the name and levels of each of the `columns`."""
    import xarray as xr

    group = xr.Dataset({name: (dimension, values) for name, values in numbers.items()})
    described = []
    for place, (name, values) in enumerate(columns.items()):
        codes, levels = pd.factorize(values) if values.dtype == object else (values, None)
        group[f"column_{place}"] = xr.DataArray(codes, dims=dimension, attrs={"long_name": harmless(name)})
        described.append({"name": name, "levels": None if levels is None else levels.tolist()})
    return group, described


def additions(network: Network, model: Model) -> tuple[dict[str, "xr.Dataset"], Record]:
    """The groups, and their parts of the record. Both are empty if format 1 will do."""
    groups = {}
    record: Record = {}
    if rows := network.patient_rows:
        numbers = {name: getattr(rows, name) for name in ("arm", *_NUMBERS)}
        groups["patient_rows"], columns = _group(numbers, rows.covariates, "patient")
        record["patient_rows"] = {"columns": columns}
    if isinstance(target := model.population, Target):
        weights = {} if target.weights is None else {"weights": target.weights}
        groups["population"], columns = _group(weights, target.columns, "row")
        record["population"] = {"name": target.name, "source_hash": target.source_hash, "columns": columns}
    return groups, record


def _numbers(values: NDArray[Any], length: int) -> Floats:
    if values.shape != (length,) or values.dtype.kind != "f" or np.isinf(values).any():
        raise ValueError("a column of its rows is not a number for each")
    return values.astype(float)


def _columns(arrays: Arrays, group: str, described: list[Record], length: int) -> dict[str, NDArray[Any]]:
    check_limit("rows", length)
    check_limit("columns", len(described))
    columns: dict[str, NDArray[Any]] = {}
    for place, own in enumerate(described):
        values, levels = arrays[f"{group}/column_{place}"], own["levels"]
        if not all(isinstance(label, str) for label in (own["name"], *(levels or ()))):
            raise ValueError("the labels of its rows are not text")
        if levels is None:
            columns[own["name"]] = _numbers(values, length)
        elif values.shape == (length,) and values.min() >= 0:
            columns[own["name"]] = np.array(levels, dtype=object)[values]
        else:
            raise ValueError("a column of its rows is not a level for each")
    return columns


def with_patient_rows(network: Network, arrays: Arrays, record: Record) -> Network:
    if "patient_rows" in record:
        arm = arrays["patient_rows/arm"].astype(np.intp, casting="safe")
        outcome, time, entry = (_numbers(arrays[f"patient_rows/{name}"], arm.size) for name in _NUMBERS)
        covariates = _columns(arrays, "patient_rows", record["patient_rows"]["columns"], arm.size)
        if arm.ndim != 1 or arm[0] < 0 or arm[-1] >= len(network.study) or (np.diff(arm) < 0).any():
            raise ValueError("its patient rows do not match its arms")
        network = replace(network, patient_rows=PatientRows(arm, outcome, time, entry, covariates))
        if not (_are_possible(network) and _add_up(network)):
            raise ValueError("its patient rows do not give its arms' totals")
    if likelihood_of(network).has_event_times and not (network.has_rows | network.is_contrast).all():
        raise ValueError("it lacks its patients' times")
    return network


def _are_possible(network: Network) -> bool:
    """A study has rows for all its arms or for none, and each outcome is one that the likelihood can give."""
    rows, likelihood = network.patient_rows, likelihood_of(network)
    assert rows is not None
    has_rows = network.has_rows
    if (has_rows != has_rows[network.first_arm][network.study]).any() or (has_rows & network.is_contrast).any():
        return False
    if likelihood.is_continuous:
        return not np.isnan(rows.outcome).any()
    most = np.inf if likelihood.patient_rows_add_up else max(len(network.categories) - 1, 1)
    return bool(((rows.outcome >= 0) & (rows.outcome <= most) & (rows.outcome % 1 == 0)).all())


def _add_up(network: Network) -> bool:
    rows = network.patient_rows
    assert rows is not None
    arms = network.has_rows

    def gives(total: Floats, values: NDArray[Any]) -> bool:
        summed, size = (np.bincount(rows.arm, own, len(arms))[arms] for own in (values, np.abs(values)))
        return bool((np.abs(summed - total[arms]) <= 1e-9 * size).all())

    if not gives(network.n, np.ones(len(rows))):
        return False
    if network.categories:
        return all(gives(counts, rows.outcome == k) for k, counts in enumerate(np.nan_to_num(network.counts).T))
    if likelihood_of(network).is_continuous:
        return gives(network.mean * network.n, rows.outcome)
    if not np.isnan(network.exposure).all():
        is_timed = ((rows.entry >= 0) & (rows.time > rows.entry)).all()
        if not (is_timed and gives(network.exposure, rows.time - rows.entry)):
            return False
    return gives(network.events, rows.outcome)


def with_target(model: Model, arrays: Arrays, record: Record) -> Model:
    if "population" not in record:
        return model
    saved = record["population"]
    length = arrays["population/column_0"].size
    columns = _columns(arrays, "population", saved["columns"], length)
    weights = _numbers(arrays["population/weights"], length) if "population/weights" in arrays else None
    if not columns or (weights is not None and not ((weights >= 0).all() and weights.any())):
        raise ValueError("its population has no patients")
    target = Target(str(saved["name"]), columns, weights, source_hash=str(saved["source_hash"]))
    return replace(model, population=target)
