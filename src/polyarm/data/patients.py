"""`PatientRows`: each patient's own outcome and covariates. No report or export shows them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from polyarm.arrays import Bools, Floats, Ints


def is_missing(values: NDArray[Any]) -> Bools:
    """A covariate is floats with NaN, or text with "", where it is missing."""
    if values.dtype == object:
        return np.asarray(values == "", bool)
    return np.asarray(np.isnan(values))


def is_binary(values: NDArray[Any]) -> bool:
    return values.dtype != object and bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def same_values(one: Any, other: Any) -> bool:
    """Of arrays, in which NaN equals NaN; of mappings of those; or of anything else."""
    if isinstance(one, Mapping):
        return one.keys() == other.keys() and all(same_values(one[name], other[name]) for name in one)
    if isinstance(one, np.ndarray):
        return np.array_equal(one, other, equal_nan=one.dtype.kind == other.dtype.kind == "f")
    return bool(one == other)


@dataclass(frozen=True, eq=False, repr=False)
class PatientRows:
    """Every array has an entry for each patient. A study has rows for all its arms or for none.

    Patients who were reconstructed from a survival curve have no covariates of their own.
    """

    arm: Ints  # the row of the network, which never decreases
    outcome: Floats  # 0 or 1, a count, a measurement, or the place of a category among them all, best first
    time: Floats  # the exposure of a count, or the time of an event or of censoring; otherwise NaN
    entry: Floats  # the time from which survival was observed; otherwise 0
    covariates: Mapping[str, NDArray[Any]]  # those that differ within some arm; `Network.covariates` has the rest

    def __len__(self) -> int:
        return len(self.arm)

    def __repr__(self) -> str:
        return f"<{len(self):,} patient rows>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PatientRows) and same_values(vars(self), vars(other))

    def __hash__(self) -> int:
        return len(self)

    def take(self, keep: Bools | Ints) -> Self:
        """The patients who are marked, or listed."""
        covariates = {name: values[keep] for name, values in self.covariates.items()}
        return type(self)(self.arm[keep], self.outcome[keep], self.time[keep], self.entry[keep], covariates)

    def of_arms(self, keep: Bools) -> Self | None:
        """For a network that has only the arms marked in `keep`. None if those have no patient rows."""
        kept = self.take(keep[self.arm])
        if not len(kept):
            return None
        return replace(kept, arm=(np.cumsum(keep) - 1)[kept.arm])
