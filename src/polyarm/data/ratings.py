"""A column that rates each study at one of three levels of concern: its risk of bias, or its indirectness."""

import re
from typing import Any

import numpy as np

from polyarm.arrays import Ints
from polyarm.data.network import Network
from polyarm.errors import DataError
from polyarm.findings import listed

LOW, SOME_CONCERNS, HIGH, UNKNOWN = range(4)
LEVELS = ("low", "some concerns", "high", "unknown")
SHARE_COLUMNS = ("low", "some_concerns", "high", "unknown")  # of a table with a share for each level

_SPELLINGS = {
    LOW: "1, +, l, low, definitely low, probably low, no concern",
    SOME_CONCERNS: "2, ?, m, u, sc, some, some concern, moderate, moderate concern, medium, unclear, uncertain",
    HIGH: "3, -, h, high, definitely high, probably high, very high, major concern, serious, critical",
    UNKNOWN: "ni, no information, unknown, not assessed, not rated",
}
_LEVEL_OF = {spelling: level for level, spellings in _SPELLINGS.items() for spelling in spellings.split(", ")}
_DASHES = str.maketrans(dict.fromkeys("–—−", "-"))
_SUBJECT = re.compile(r" (risk( of bias)?|rob|bias|indirectness)$")


def without_subject(text: str) -> str:
    """Of text in lower case: "low risk of bias" becomes "low"."""
    return _SUBJECT.sub("", text)


def _level(cell: str) -> int | None:
    """None for a spelling that is not known."""
    if not cell:
        return UNKNOWN
    text = cell.casefold().translate(_DASHES)
    if any(map(str.isalpha, text)):
        text = " ".join(re.sub(r"[-_.]", " ", text).split())
        text = without_subject(text).replace("concerns", "concern")
    return _LEVEL_OF.get(text)


def _as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    return "" if np.isnan(cell) else f"{cell:.10g}"


def column_cells(network: Network, column: str, flag: str) -> list[str]:
    """A covariate as text, for each arm. `flag` is the option that named it, for messages."""
    header = network.covariate_header(column)
    if header is None:
        known = f"It can be one of {listed(list(network.covariates), 30)}." if network.covariates else "Add one."
        raise DataError(f"{flag}: the data have no further column {column!r} with values in it. {known}")
    return [_as_text(cell) for cell in network.covariates[header].tolist()]


def study_ratings(network: Network, column: str, flag: str) -> Ints:
    """Each study's place in `LEVELS`. A rating on any one of its rows holds for it; with none, it is `UNKNOWN`.

    `flag` is the option that named the column, for messages.
    """
    cells = column_cells(network, column, flag)
    level_of = {cell: _level(cell) for cell in dict.fromkeys(cells)}
    if strange := [cell for cell, level in level_of.items() if level is None]:
        told = [f"{cell[:60]!r} ({network.studies[network.study[cells.index(cell)]]})" for cell in strange]
        raise DataError(
            f"{flag}: {column} holds {listed(told)}. Write low, some concerns or high, or 1, 2 or 3 for those, and "
            "leave a blank where it is not known."
        )
    levels = np.array([level_of[cell] for cell in cells])
    ratings = np.minimum.reduceat(levels, network.first_arm)
    if studies := network.study_names((levels != UNKNOWN) & (levels != ratings[network.study])):
        raise DataError(
            f"{flag}: {column} differs between the rows of {listed(studies, 30)}. Give each study one rating, on all "
            "its rows or on its first."
        )
    return np.asarray(ratings)
