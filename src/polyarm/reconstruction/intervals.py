"""A curve cut at the times of its table, with the number of events in each interval.

The number at risk is n(t) = S(t) G(t), where S is the curve and G is the number of patients who would still be followed
if nobody had an event. A drop of the curve holds G times its height in events. The table gives G at its own times, and
G can only fall, which bounds the events between two of them. Guyot et al. (BMC Med Res Methodol 2012;12:9) search for
the censorings of each interval; interpolating G gives them directly.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.optimize import isotonic_regression

from polyarm.arrays import Floats
from polyarm.reconstruction.arms import SURVIVAL_SLACK, Arm
from polyarm.reconstruction.steps import Steps, visible_steps

_PIXEL = 0.002  # in survival
_TINY = 1e-9


@dataclass(frozen=True, eq=False)
class Interval:
    """From one time of the table to the next, or from the last to the end of the curve."""

    start: float
    end: float
    at_risk: int  # at the start
    leaving: int  # by an event or by censoring
    followed: tuple[float, float]  # G, at the start and the end
    level: float  # of the curve, at the start
    times: Floats  # of its drops
    drops: Floats
    steps: Steps | None
    expected: float  # events
    doubt: float  # how many events digitising may have moved across its ends

    @property
    def bounds(self) -> tuple[float, float]:
        """The events if everybody who is censored leaves at the start, and at the end."""
        most, least = np.minimum(np.array(self.followed) * self.drops.sum(), self.leaving)
        return float(least), float(most)


def _band(arm: Arm, times: Floats) -> tuple[Floats, Floats]:
    """The least and the most that the curve can be at these times, which the points on either side decide."""
    after = np.searchsorted(arm.time, times + 1.001 * arm.time_slack).clip(max=len(arm.time) - 1)
    before = (np.searchsorted(arm.time, times - 1.001 * arm.time_slack) - 1).clip(0)
    return np.where(times > 0, arm.survival[after], 1.0), arm.survival[before]


def _check_drops(arm: Arm, times: Floats, at_risk: Floats) -> None:
    """Between any two times, the share who remain at risk is at most the share who survive."""
    least, most = _band(arm, times)
    most_followed = at_risk / np.where(times > 0, least - SURVIVAL_SLACK / 2, 1).clip(_TINY)
    too_many = at_risk / (most + SURVIVAL_SLACK) > np.minimum.accumulate(most_followed)
    if too_many.any():
        k = too_many.argmax()
        j = most_followed[:k].argmin()
        raise arm.error(
            f"between times {times[j]:g} and {times[k]:g} the curve falls from {least[j]:.1%} to {most[k]:.1%}, which "
            f"takes about {at_risk[j] * (1 - most[k] / least[j]):.0f} events, but only {at_risk[j] - at_risk[k]:.0f} "
            "patients leave. Check that the curve and the numbers at risk are of one arm, in one unit of time."
        )


def _steps(arm: Arm, times: Floats, at_risk: Floats) -> tuple[Floats, Floats]:
    """The time of each drop and the level after it.

    A fall of several events between two points becomes equal steps, of which the last is at the later point.
    """
    _, most = _band(arm, times)
    followed = np.minimum.accumulate(at_risk / most.clip(_TINY))  # the least, so that one event's step stays whole
    last = _last_followed(arm, times, followed, 0)
    rough = np.interp(arm.time[1:], np.append(times, arm.time[-1] * 1.01), np.append(followed, last))
    falls = -np.diff(arm.survival)
    counts = np.where(falls > 0, np.floor(falls * rough + 0.3001).clip(1), 0).astype(int)
    point = np.repeat(np.arange(len(falls)), counts)
    to_come = (np.cumsum(counts)[point] - 1 - np.arange(len(point))) / counts[point]
    step_times = arm.time[point + 1] - to_come * np.diff(arm.time)[point]
    return step_times, arm.survival[point + 1] + to_come * falls[point]


def _levels(arm: Arm, times: Floats, at_risk: Floats, read: Floats) -> Floats:
    """The curve at the table's times, moved from the levels `read` so that G never rises.

    It moves most where it is steep, since a step may have been digitised on the wrong side of such a time.
    """
    least, most = _band(arm, times)
    read = read.clip(_PIXEL / 10)
    weights = (read / (most - least + _PIXEL)) ** 2
    followed = np.exp(isotonic_regression(np.log(at_risk / read), weights=weights, increasing=False).x)
    followed[0] = at_risk[0]
    return np.minimum.accumulate(at_risk / followed.clip(max=at_risk[0]))


def _last_followed(arm: Arm, times: Floats, followed: Floats, least: float) -> float:
    """G at the end of the curve: it keeps its last slope, or falls faster if the table says that it reaches 0."""
    slope = (followed[-1] - followed[-2]) / (times[-1] - times[-2]) if len(times) > 1 else 0.0
    if len(times) < len(arm.table_time):
        slope = min(slope, -followed[-1] / (arm.table_time[len(times)] - times[-1]))
    return float(max(followed[-1] + slope * (arm.time[-1] - times[-1]), least))


def intervals_of(arm: Arm, lead: float = 0.0) -> list[Interval]:
    """Of a tidied arm. A step that comes less than `lead` before a time of the table is taken to be at that time."""
    times, at_risk = arm.table_time[arm.at_risk > 0], arm.at_risk[arm.at_risk > 0]
    _check_drops(arm, times, at_risk)
    step_times, after = _steps(arm, times, at_risk)
    before = np.append(1.0, after)
    levels = _levels(arm, times, at_risk, before[np.searchsorted(step_times, times * (1 - _TINY) - lead)])
    followed = at_risk / levels
    last_level = min(arm.survival[-1], levels[-1])
    # One patient lasts to the end of the curve.
    least_followed = min(followed[-1], 1 / arm.survival[arm.survival > SURVIVAL_SLACK][-1])

    ends = np.append(times[1:], arm.time[-1])
    knots = np.append(times, max(arm.time[-1], times[-1] * (1 + 1e-6)))
    likely = PchipInterpolator(knots, np.append(followed, _last_followed(arm, times, followed, least_followed)))
    least, most = _band(arm, times)
    doubts = np.append((most - least + SURVIVAL_SLACK / 2) * followed, 0)
    levels = np.append(levels, last_level)
    followed = np.append(followed, least_followed)
    leaving = -np.diff(at_risk, append=0)
    found = []
    for j, (start, end) in enumerate(zip(times, ends, strict=True)):
        inside = (after < levels[j]) & (before[:-1] > levels[j + 1])
        drops = before[:-1][inside].clip(max=levels[j]) - after[inside].clip(levels[j + 1])
        own_times = step_times[inside].clip(start, end)
        if (unseen := levels[j] - levels[j + 1] - drops.sum()) > _TINY:  # the table needs a fall below the last point
            drops = np.append(drops, unseen)
            own_times = np.append(own_times, end)
        steps = visible_steps(arm, (levels[j], levels[j + 1]), (followed[j], followed[j + 1]))
        expected = steps.events.sum() if steps else likely(own_times) @ drops
        found.append(
            Interval(
                start=start,
                at_risk=int(at_risk[j]),
                end=end,
                leaving=int(leaving[j]),
                followed=(followed[j], followed[j + 1]),
                level=levels[j],
                times=own_times,
                drops=drops,
                steps=steps,
                expected=min(float(expected), leaving[j]),
                doubt=doubts[j] + doubts[j + 1] + 1,
            )
        )
    return found
