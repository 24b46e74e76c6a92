"""The Kaplan-Meier estimate of survival, with right censoring and delayed entry.

A patient is at risk at time t if entry < t <= exit. So one who is censored at the time of an event was at risk of it,
and one who enters at that time was not.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from polyarm.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class KaplanMeier:
    """The first four have an element for each distinct time of an event; the others are sorted times of patients."""

    times: Floats
    events: Ints
    survival: Floats  # just after the events
    variance: Floats  # of `survival`, by Greenwood's formula; NaN once the curve is at 0
    entries: Floats
    exits: Floats
    censored: Floats

    def survival_at(self, times: ArrayLike) -> Floats:
        """It stays level beyond the last exit, where the data say nothing."""
        return np.append(1.0, self.survival)[np.searchsorted(self.times, np.asarray(times, float), "right")]

    def at_risk(self, times: ArrayLike) -> Ints:
        """The numbers printed under a figure. At time 0 they count those who are followed from the start."""
        return _at_risk(self.entries, self.exits, np.asarray(times, float))

    @property
    def median(self) -> float:
        """The first time at which survival is a half or less, or NaN if that is not reached."""
        reached = self.times[self.survival <= 0.5 + 1e-9]
        return float(reached[0]) if len(reached) else np.nan

    def steps(self) -> tuple[Floats, Floats]:
        """Times and survival from 0 to the last exit, to draw with `drawstyle="steps-post"`."""
        times = np.concatenate([[0.0], self.times, self.exits[-1:]])
        return times, self.survival_at(times)


def _at_risk(entries: Floats, exits: Floats, times: Floats) -> Ints:
    entered = np.maximum(np.searchsorted(entries, times), np.count_nonzero(entries <= 0))
    return np.asarray(entered - np.searchsorted(exits, times))


def kaplan_meier(time: ArrayLike, status: ArrayLike, entry: ArrayLike | None = None) -> KaplanMeier:
    """From each patient's time of exit, 1 for an event or 0 for censoring, and any time of entry."""
    exits = np.asarray(time, float)
    had_event = np.asarray(status) == 1
    entries = np.zeros(len(exits)) if entry is None else np.sort(np.asarray(entry, float))
    times, events = np.unique(exits[had_event], return_counts=True)
    at_risk = _at_risk(entries, np.sort(exits), times).astype(float)
    survival = np.cumprod(1 - events / at_risk)
    survivors = np.where(at_risk > events, at_risk - events, np.nan)
    variance = survival**2 * np.cumsum(events / (at_risk * survivors))
    return KaplanMeier(times, events, survival, variance, entries, np.sort(exits), np.sort(exits[~had_event]))
