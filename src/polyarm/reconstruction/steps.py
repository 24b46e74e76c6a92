"""Where few patients remain, each step of the curve can be seen, and its height tells how many were at risk."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from polyarm.arrays import Floats, Ints
from polyarm.reconstruction.arms import Arm

_LEAST_HEIGHT = 0.008  # of one event's step, for digitising to measure it
_FEW_STEPS = 8
_MISFIT = 0.3  # in events
_MOST_TIED = 0.25  # of the steps; with more, the points are taken to skip steps


@dataclass(frozen=True, eq=False)
class Steps:
    times: Floats
    events: Ints
    at_risk: Floats


def _fewest_events(heights: Floats, followed: float) -> Ints:
    """A step holds one event, unless the steps after it show that more patients than that implies were followed."""
    events = np.ones(len(heights), dtype=np.intp)
    for k in reversed(range(len(heights))):
        events[k] = max(np.ceil(followed * heights[k] - _MISFIT), 1)
        followed = max(followed, events[k] / (heights[k] + _LEAST_HEIGHT / 4))
    return events


def _is_coarse(arm: Arm) -> bool:
    """A few readings of a curve, such as one a year, could each pass for a step."""
    most_events = arm.at_risk[0] * (1 - arm.survival[-1])
    return bool(np.count_nonzero(np.diff(arm.survival)) <= min(_FEW_STEPS, most_events / 2 + 0.1))


def visible_steps(arm: Arm, levels: tuple[float, float], followed: tuple[float, float]) -> Steps | None:
    """The steps between two levels of the curve, if their heights suit a G that falls between these values."""
    top, bottom = levels
    most, least = followed
    if 1 / most < _LEAST_HEIGHT or _is_coarse(arm):
        return None
    survival = arm.survival.clip(bottom, top)
    below = np.flatnonzero(-np.diff(survival) * most > 0.4) + 1  # the first point after each step
    if not len(below):
        return None
    plateaus = np.array([top, *(np.median(own) for own in np.split(survival, below)[1:-1]), bottom])
    heights = -np.diff(plateaus)
    events = _fewest_events(heights, least)
    fitted = isotonic_regression(events / heights, weights=heights**4, increasing=False).x.clip(least, most)
    if np.abs(fitted * heights - events).max() > _MISFIT or np.mean(events > 1) > _MOST_TIED:
        return None
    return Steps(arm.time[below], events, fitted * plateaus[:-1])
