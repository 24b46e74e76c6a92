"""The value of `--population`: a study's name, or a `Target` from a file, a data frame or a mapping."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyarm.data.targets import Target
from polyarm.files import place_of
from polyarm.options import text
from polyarm.reading.sources import read_table, source_name

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".dta")


def names_a_file(value: Any) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and Path(value).suffix.lower() in _TABLES)


def read_population(value: Any) -> str | Target:
    if isinstance(value, Target):
        return value
    if isinstance(value, Mapping):
        value = pd.DataFrame({name: np.atleast_1d(values) for name, values in value.items()})
    if not names_a_file(value) and not hasattr(value, "columns"):
        return text(value)
    table = read_table(value)
    columns = {str(name): values.to_numpy(float if values.dtype == float else object) for name, values in table.items()}
    return Target(source_name(value) or "the given population", columns, path=place_of(value))
