"""What a publication tells of one arm."""

from dataclasses import dataclass

from polyarm.arrays import Floats
from polyarm.errors import DataError

TIME_SLACK = 0.01  # how far a digitised point may lie from its true time, as a share of the curve's length
SURVIVAL_SLACK = 0.02  # and from its true survival
PLAINLY_PERCENT = 1.5  # no proportion is digitised as more


@dataclass(frozen=True, eq=False)
class Arm:
    """A curve's points, and the table under it."""

    study: str
    treatment: str
    time: Floats
    survival: Floats
    table_time: Floats
    at_risk: Floats
    censored: Floats  # so far, at each time of the table; NaN where it is not given
    events: int | None

    @property
    def name(self) -> str:
        return f"{self.study}, {self.treatment}"

    @property
    def subjects(self) -> tuple[str, str]:
        return self.study, self.treatment

    @property
    def time_slack(self) -> float:
        return TIME_SLACK * float(self.time.max())

    def error(self, message: str) -> DataError:
        return DataError(f"{self.name}: {message}")
