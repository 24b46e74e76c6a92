"""The time at which each draw of a curve reaches a half.

All the draws are evaluated at the same times, so those are placed where a few draws' medians lie. Between two times
the log cumulative hazard is taken as a line in log time, as a Weibull's is.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from polyarm.arrays import Floats

Curve: TypeAlias = Callable[[Floats], Floats]  # from times to survival (draw, time)

_WIDE = 2.0 ** np.concatenate([np.arange(-30, -8, 4), np.arange(-8, 4, 0.5), np.arange(4, 21, 2)])  # of follow-up
_SHARES = np.linspace(0, 1, 13)  # of the few draws' medians
_EVEN = np.arange(1, 12) / 12  # of the range of their logs, as a long tail has few quantiles
_FURTHER = np.array([0.07, 0.15, 0.4, 1.0])  # beyond those, in ranges of their logs
_HALF = np.log(np.log(2))


def _crossings(survival: Floats, times: Floats) -> Floats:
    """Infinity if a curve is above a half at the last time, and 0 if it is below at the first."""
    heights = np.log(-np.log(np.clip(survival, 1e-300, 1 - 1e-16)))
    passed = heights >= _HALF
    after = np.maximum(passed.argmax(axis=1), 1)
    draws = np.arange(len(survival))
    logs = np.log(times)
    below, above = heights[draws, after - 1], heights[draws, after]
    share = np.clip((_HALF - below) / np.maximum(above - below, 1e-300), 0, 1)
    found = np.exp(logs[after - 1] + share * (logs[after] - logs[after - 1]))
    return np.where(passed[:, 0], 0.0, np.where(passed.any(axis=1), found, np.inf))


def median_times(few: Curve, every: Curve, follow_up: float) -> Floats:
    """For each draw. It is infinite where a curve has not reached a half after a million times the follow-up."""
    wide = follow_up * _WIDE
    rough = _crossings(few(wide), wide)
    logs = np.log(rough[np.isfinite(rough) & (rough > 0)])
    if len(logs) < len(rough):
        times = np.union1d(wide, np.exp(np.quantile(logs, _SHARES))) if len(logs) else wide
        return _crossings(every(times), times)
    reach = _FURTHER * max(np.ptp(logs), 0.01)
    inside = [np.quantile(logs, _SHARES), logs.min() + np.ptp(logs) * _EVEN]
    times = np.exp(np.concatenate([logs.min() - reach, *inside, logs.max() + reach]))
    times = np.unique(np.clip(times, wide[0], wide[-1]))
    survival = every(times)
    outside = wide[:0]
    if (survival[:, 0] <= 0.5).any():
        outside = wide[wide < times[0]]
    if (survival[:, -1] > 0.5).any():
        outside = np.append(outside, wide[wide > times[-1]])
    if len(outside):
        order = np.argsort(np.append(times, outside))
        survival = np.hstack([survival, every(outside)])[:, order]
        times = np.append(times, outside)[order]
    return _crossings(survival, times)
