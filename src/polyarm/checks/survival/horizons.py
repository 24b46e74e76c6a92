"""`Horizons`: the population and the times for which every model of an audit reports its curves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyarm import thresholds
from polyarm.checks.claims import Claim
from polyarm.model.survival.curves import Curves
from polyarm.results.fitted import Fitted
from polyarm.results.survival.tables import no_curves

_EVENT_SHARES = (0.1, 0.25, 0.5, 0.75)


def curves_of(fit: Fitted) -> Curves:
    assert fit.design.shapes is not None
    return fit.design.shapes.curves


@dataclass(frozen=True, eq=False)
class Horizons:
    """Of a fit that has curves."""

    fit: Fitted

    @classmethod
    def of(cls, fit: Fitted) -> "Horizons | None":
        """A population without a baseline hazard takes those of all the studies. Unrelated effects have no curves."""
        if not fit.is_consistent:
            return None
        if no_curves(fit.posterior):
            fit = fit.reported(absolute_studies=tuple(fit.network.study_names(fit.network.has_rows)))
        return cls(fit)

    @property
    def horizon(self) -> float:
        return self.fit.curves.draws.horizon

    @cached_property
    def follow_up(self) -> dict[str, float]:
        """For each treatment, in this population."""
        return dict(zip(self.fit.network.treatments, self.fit.curves.draws.follow_up.tolist(), strict=True))

    @cached_property
    def seen_until(self) -> dict[str, float]:
        """For each treatment, in any study."""
        ends = curves_of(self.fit).treatment_ends.tolist()
        return {name: end or self.follow_up[name] for name, end in zip(self.fit.network.treatments, ends, strict=True)}

    @property
    def extrapolates(self) -> bool:
        return self.horizon > self.fit.curves.draws.shared_follow_up

    @property
    def far(self) -> float:
        """The horizon if that is beyond follow-up, and otherwise one that shows what a longer would rest on."""
        if self.extrapolates:
            return self.horizon
        return float(f"{thresholds.LONGER_HORIZON * max(self.seen_until.values()):.2g}")

    def followed(self, treatment: str, versus: str) -> float:
        """The time from which their gain is extrapolated."""
        return min(self.follow_up[treatment], self.follow_up[versus], self.far)

    @property
    def for_extrapolation(self) -> list[float]:
        return [self.far, *(self.followed(name, name) for name in self.follow_up)]

    @cached_property
    def _among_events(self) -> list[float]:
        rows = curves_of(self.fit).rows
        events = rows.time[rows.outcome == 1]
        return list(map(float, np.quantile(events, _EVENT_SHARES))) if len(events) else []

    def ends(self, claim: Claim) -> list[list[float]]:
        """For each rival: the last time at which both were seen, and the horizon as far as it is before that."""
        last = [min(self.seen_until[claim.treatment], self.seen_until[rival]) for rival in claim.rivals]
        return [[min(self.horizon, end) for end in last], last]

    def moments(self, claim: Claim) -> list[list[float]]:
        """Likewise: times from early among the events to the last."""
        last = self.ends(claim)[-1]
        return [*([min(time, end) for end in last] for time in self._among_events), last]

    @property
    def for_hazards(self) -> list[float]:
        return [self.horizon, *self.seen_until.values(), *self._among_events]
