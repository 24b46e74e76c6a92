"""What reading did to each arm's numbers, so that they can be shown as reported and an audit can vary them."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from polyarm.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class Conversions:
    """Every array has an entry for each arm."""

    mean_estimated: Bools  # from a median
    sd_estimated: Bools  # from quartiles or a range
    sd_imputed: Bools  # from other arms
    is_reversed: Bools  # its mean or contrast has the opposite sign to that in the file
    cluster_size: Floats  # NaN unless clusters were randomised
    icc: Floats

    @classmethod
    def none(cls, arms: int) -> Self:
        never = np.zeros(arms, dtype=bool)
        return cls(never, never, never, never, np.full(arms, np.nan), np.full(arms, np.nan))

    @property
    def arrays(self) -> dict[str, Bools | Floats]:
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}

    @property
    def is_clustered(self) -> Bools:
        return ~np.isnan(self.cluster_size)

    @property
    def assumes(self) -> bool:
        """Whether any value was estimated, borrowed or assumed."""
        return bool((self.mean_estimated | self.sd_estimated | self.sd_imputed | (self.icc > 0)).any())

    @property
    def design_effect(self) -> Floats:
        """How many patients are worth one who was randomised alone."""
        return np.where(self.is_clustered, 1 + (self.cluster_size - 1) * self.icc, 1.0)

    def take(self, arms: Bools) -> Self:
        return type(self)(*(values[arms] for values in self.arrays.values()))  # type: ignore[arg-type]
