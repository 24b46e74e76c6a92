"""`Target`: a population that results are wanted for, and that is not one of the studies."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # `polyarm --help` imports this file, and no heavy library
    from numpy.typing import NDArray

    from polyarm.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Target:
    """`columns` hold one row of summaries, named as an arm's are, or a row for each patient."""

    name: str  # in a sentence: the name of its file, without the folder
    columns: Mapping[str, "NDArray[Any]"]
    weights: "Floats | None" = None  # of the patients, if they are not equal
    path: str = ""  # where it was read; never saved or shown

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
