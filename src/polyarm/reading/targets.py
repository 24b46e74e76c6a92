"""The value of `--population`: a study's name, or a `Target` from a file, a data frame or a mapping."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from polyarm.data.network import Network
from polyarm.data.patients import is_binary
from polyarm.data.targets import Target, names_a_file
from polyarm.errors import DataError
from polyarm.files import origin_of
from polyarm.options import text
from polyarm.reading.joining.covariates import one_spelling, usual_names
from polyarm.reading.shapes.patients import is_identifier
from polyarm.reading.sources import read_table, source_name


def read_population(value: Any) -> str | Target:
    if isinstance(value, Target):
        return value
    if isinstance(value, Mapping):
        value = pd.DataFrame({name: np.atleast_1d(values) for name, values in value.items()})
    if not names_a_file(value) and not hasattr(value, "columns"):
        return text(value)
    table = read_table(value)
    columns = {str(name): values.to_numpy(float if values.dtype == float else object) for name, values in table.items()}
    columns = {name: values for name, values in columns.items() if not is_identifier(name, values)}
    if not columns:
        raise DataError("it has no column of a covariate.")
    origin = origin_of(value)
    return Target(source_name(value) or "the given population", columns, path=origin.path, source_hash=origin.hash)


def named_as_in(network: Network, target: Target) -> Target:
    """With the names that the network has for its covariates and, in one row, for an arm's summaries of them."""
    patients = network.patient_rows.covariates if network.patient_rows else {}
    names = one_spelling(list(target.columns), [*patients, *network.covariates])
    columns = {names[header]: values for header, values in target.columns.items()}
    if len(target) > 1:
        return replace(target, columns=columns)
    columns = usual_names(columns, patients)
    for name, values in patients.items():
        if name in columns and values.dtype != object and not is_binary(values):
            columns.setdefault(f"{name}_mean", columns[name])
    return replace(target, columns=columns)
