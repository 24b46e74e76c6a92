"""`reconstruct`: patient rows from a published Kaplan-Meier figure, and their file."""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from polyarm.files import WORKBOOK, Origin, PathLike, expanded
from polyarm.reconstruction.result import Reconstruction
from polyarm.rendering.spreadsheets import FORMULA, as_csv, write_csv, write_workbook

_WORD_JOINER = "\u2060"


def reconstruct(
    curve: Any, at_risk: Any, *, events: int | str | Mapping[Any, int] | None = None, **options: Any
) -> pd.DataFrame:
    """Patient rows (`study`, `treatment`, `time`, `status`) that give back a digitised Kaplan-Meier figure.

    Each caution is a warning. `Reconstruction.of`, with the same arguments, also has the notes and the agreement.

    Parameters
    ----------
    curve
        A file or data frame with `time` and `survival`, and `study` and `treatment` if it holds several curves.
    at_risk
        One with `time` and `at_risk`, or with times as its headers; or the number of patients of a single curve.
    events
        The published total of a single curve, or totals by treatment or by (study, treatment).
    **options
        `study` and `treatment` name a curve without those columns. `encoding`, `decimal` and `spaced_thousands` are
        as in `read`.
    """
    result = Reconstruction.of(curve, at_risk, events=events, **options)
    for finding in result.findings:
        if finding.severity != "note":
            warnings.warn(finding.message, stacklevel=2)
    return result.patients


def _holds_rebuilt_rows(path: Path) -> bool:
    """Real patients' rows may have the same header, but not also the same order and the same bytes."""
    content = path.read_bytes()
    try:
        types = {"study": str, "treatment": str, "time": float, "status": int}
        rows = pd.read_csv(io.BytesIO(content), converters=types)
    except ValueError:
        return False
    if list(rows.columns) != list(types):
        return False
    return not (rows.groupby(["study", "treatment"])["time"].diff() < 0).any() and as_csv(rows) == content


def other_tables(path: PathLike) -> list[Origin]:
    """As inputs, these keep the rows from replacing a table that polyarm did not write."""
    target = expanded(path)
    return [] if target.is_file() and _holds_rebuilt_rows(target) else [Origin()]


def write_patients(path: PathLike, patients: pd.DataFrame) -> None:
    """In a CSV file an invisible character keeps a name from being a formula. Unlike an apostrophe, `read` drops it."""
    if Path(path).suffix.lower() in WORKBOOK.endings:
        write_workbook(path, {"patients": patients})
        return
    names = {*patients["study"].unique(), *patients["treatment"].unique()}
    write_csv(path, patients.replace({name: _WORD_JOINER + name for name in names if FORMULA.match(name)}))
