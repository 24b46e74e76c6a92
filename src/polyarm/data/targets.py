"""`Target`: a population that results are wanted for, and that is not one of the studies."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polyarm.files import Origin

if TYPE_CHECKING:  # `polyarm --help` imports this file, and no heavy library
    from numpy.typing import NDArray

    from polyarm.arrays import Floats

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".dta")


def names_a_file(population: Any) -> bool:
    """Or else a study."""
    is_table = isinstance(population, str) and Path(population).suffix.lower() in _TABLES
    return is_table or isinstance(population, os.PathLike)


@dataclass(frozen=True, eq=False, repr=False)
class Target:
    """`columns` hold one row of summaries, named as an arm's are, or a row for each patient."""

    name: str  # in a sentence: the name of its file, without the folder
    columns: Mapping[str, "NDArray[Any]"]
    weights: "Floats | None" = None  # of the patients, if they are not equal
    path: str = ""  # where it was read; never saved or shown
    source_hash: str = ""  # that of its file, by which a saved fit knows it anywhere

    @property
    def origins(self) -> list[Origin]:
        """Its file, if it has one."""
        return [Origin(self.name, self.path, self.source_hash)] if self.source_hash else []

    def written(self) -> str | dict[str, Any]:
        """As an analysis file holds it: its file's name or, without one, its summaries. Never a patient's row."""
        if self.source_hash or len(self) > 1:
            return self.name
        cells = {name: values.tolist()[0] for name, values in self.columns.items()}
        return {name: cell for name, cell in cells.items() if cell == cell and cell != ""}

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<population {self.name!r}>"

    def __eq__(self, other: object) -> bool:
        from polyarm.data.patients import same_values

        if not isinstance(other, Target):
            return NotImplemented
        same_weights = (self.weights is None) == (other.weights is None) and same_values(self.weights, other.weights)
        return self.name == other.name and same_values(self.columns, other.columns) and same_weights

    def __hash__(self) -> int:
        return hash((self.name, len(self)))
