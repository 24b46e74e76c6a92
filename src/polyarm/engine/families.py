"""How the engine is told of a prior. Light enough for `polyarm --help` to import."""

import math
from dataclasses import dataclass
from enum import IntEnum


class Family(IntEnum):
    FLAT = 0
    NORMAL = 1  # location, scale
    STUDENT = 2  # location, scale, shape: the degrees of freedom
    GAMMA = 3  # scale, shape
    LOG_NORMAL = 4  # location and scale of the logarithm
    LOG_STUDENT = 5  # likewise, with degrees of freedom
    SYMMETRIC_BETA = 6  # shape; on (-1, 1)


class Inverse(IntEnum):
    """The function of a parameter that its prior is stated for."""

    IDENTITY = 0
    EXP = 1
    LOGIT = 2
    PROBIT = 3
    CLOGLOG = 4


@dataclass(frozen=True)
class Density:
    """A prior. `lower` and `upper` bound the parameter itself, whatever the `inverse` link."""

    family: Family
    location: float = 0.0
    scale: float = 1.0
    shape: float = 0.0
    lower: float = -math.inf
    upper: float = math.inf
    inverse: Inverse = Inverse.IDENTITY

    @property
    def bounded(self) -> bool:
        return math.isfinite(self.lower) or math.isfinite(self.upper)


STANDARD_NORMAL = Density(Family.NORMAL)
