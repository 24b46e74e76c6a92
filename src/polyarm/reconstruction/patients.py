"""The events of each interval as a whole number, and then a time for each patient."""

import numpy as np
from scipy.optimize import brentq

from polyarm.arrays import Floats, Ints
from polyarm.reconstruction.arms import SURVIVAL_SLACK, Arm
from polyarm.reconstruction.intervals import Interval, intervals_of
from polyarm.reconstruction.steps import Steps

_FREE_TILT, _FORCED_TILT = 1.5, 12.0  # the largest log of the power in `_followed`
_SHIFT = 1e-7  # settles ties alike in every unit of time


def _counted_events(arm: Arm, intervals: list[Interval]) -> Floats:
    """What the table's counts of the censored leave for each interval; NaN where they do not say."""
    censored = np.append(arm.censored, np.nan)[: len(intervals) + 1]
    if not np.isnan(censored).all():
        censored[0] = 0  # anybody censored at time 0 is among the first number at risk
    events = np.array([interval.leaving for interval in intervals]) - np.diff(censored)
    for interval, count in zip(intervals, events, strict=True):
        least, most = interval.bounds
        if count < max(least - interval.doubt, 0) or count > min(most + interval.doubt, _capacity(interval)):
            raise arm.error(
                f"from time {interval.start:g} to {interval.end:g} the censored leave {count:.0f} events, "
                f"but the curve shows about {interval.expected:.0f}. Brackets must count all censored so far; if "
                "they count something else, such as events, remove them."
            )
    return np.asarray(events)


def _capacity(interval: Interval) -> int:
    """A level curve has no events."""
    return interval.leaving if len(interval.drops) else 0


def _moved(events: Floats, total: int, least: Floats, most: Floats) -> Floats:
    """Towards the total, each in proportion to its room."""
    short = total - events.sum()
    room = (most if short > 0 else least) - events
    return events + room * min(short / room.sum(), 1) if short * room.sum() > 0 else events


def _event_counts(arm: Arm, intervals: list[Interval]) -> Ints:
    counted = _counted_events(arm, intervals)
    is_open = np.isnan(counted)
    events = np.where(is_open, [interval.expected for interval in intervals], counted)
    if arm.events is None:
        return np.floor(events + 0.5 + _SHIFT).astype(np.intp)
    least, most = np.where(is_open, np.transpose([interval.bounds for interval in intervals]), counted)
    floor = np.where(is_open, 0, counted)
    ceiling = np.where(is_open, [_capacity(interval) for interval in intervals], counted)
    slack = 2 + 0.02 * arm.at_risk[0]
    if not max(least.sum() - slack, floor.sum()) <= arm.events <= min(most.sum() + slack, ceiling.sum()):
        raise arm.error(
            f"{arm.events} events cannot be reached: up to time {arm.time[-1]:g} the curve and the numbers at risk "
            f"allow {least.sum():.0f} to {most.sum():.0f}. Check that the total is of this arm and this follow-up, or "
            "leave it out."
        )
    is_seen = np.array([interval.steps is not None for interval in intervals])
    events = _moved(events, arm.events, np.where(is_seen, events, least), np.where(is_seen, events, most))
    events = _moved(events, arm.events, least, most)
    events = _moved(events, arm.events, floor, np.minimum(ceiling, 2 * events + 1))
    events = _moved(events, arm.events, floor, ceiling).round(7)
    whole = np.floor(events).astype(np.intp)
    whole[np.argsort(whole - events, kind="stable")[: arm.events - whole.sum()]] += 1
    return whole


def _followed(interval: Interval, shares: Floats, tilt: float) -> Floats:
    """G at these shares of the interval's length. It falls evenly at a tilt of 0, and later at a greater one."""
    first, last = interval.followed
    return np.asarray(first - (first - last) * shares ** np.exp(tilt))


def _tilt(interval: Interval, shares: Floats, events: int) -> float:
    """That at which the drops hold these events, so that the rebuilt curve ends the interval where the figure does."""

    def excess(tilt: float) -> float:
        return float(_followed(interval, shares, tilt) @ interval.drops) - events

    least, most = interval.bounds
    if most - least < 0.01:
        return 0.0
    limit = _FORCED_TILT if most - least > 2 else _FREE_TILT
    if excess(-limit) >= 0:
        return -limit
    return limit if excess(limit) <= 0 else round(float(brentq(excess, -limit, limit)), 6)


def _middles(count: int, total: float) -> Floats:
    return (np.arange(count) + 0.5 - _SHIFT) * total / max(count, 1)


def _exits_by_step(interval: Interval, steps: Steps) -> tuple[Floats, Floats]:
    """Between two steps, as many are censored as leave the next one its patients at risk."""
    times = steps.times.clip(interval.start, interval.end)
    censored = interval.leaving - steps.events.sum()
    before = interval.at_risk - (np.cumsum(steps.events) - steps.events) - np.floor(steps.at_risk + 0.5 + _SHIFT)
    so_far = np.maximum.accumulate([0, *before.clip(0, censored), censored])
    censorings = np.interp(_middles(censored, censored), so_far, [interval.start, *times, interval.end])
    return np.repeat(times, steps.events), censorings


def _exits(interval: Interval, events: int) -> tuple[Floats, Floats]:
    """The times of its events and of its censorings, at the quantiles of G dS and of S dG."""
    if interval.steps and interval.steps.events.sum() == events:
        return _exits_by_step(interval, interval.steps)
    length = interval.end - interval.start
    shares = ((interval.times - interval.start) / (length or 1)).clip(0, 1 - 1e-3)
    tilt = _tilt(interval, shares, events)
    so_far = np.cumsum(_followed(interval, shares, tilt) * interval.drops)
    event_times = interval.times[np.searchsorted(so_far, _middles(events, so_far[-1] if events else 0))]

    lost = np.concatenate([[0], shares ** np.exp(tilt), [1]])  # the share of G's fall
    levels = (interval.level - np.append(0, np.cumsum(interval.drops))).clip(1e-6)
    censored_so_far = np.append(0, np.cumsum(levels * np.diff(lost)))
    quantiles = np.interp(_middles(interval.leaving - events, censored_so_far[-1]), censored_so_far, lost)
    return event_times, interval.start + length * quantiles ** np.exp(-tilt)


def _intervals(arm: Arm) -> list[Interval]:
    """A tall step at a time of the table, if digitised a pixel early, hides censoring. A total of events shows that."""
    intervals = intervals_of(arm)
    total = arm.events
    if total is None or total >= sum(interval.bounds[0] for interval in intervals) - 2:
        return intervals
    led = intervals_of(arm, lead=0.2501 * arm.time_slack)
    return min(intervals, led, key=lambda own: abs(sum(interval.expected for interval in own) - total))


def rebuild(arm: Arm) -> tuple[Floats, Ints]:
    """The time and status of each patient of a tidied arm, in order of time."""
    intervals = _intervals(arm)
    instant = 1e-6 * min(np.diff(arm.table_time).min(initial=np.inf), arm.time[-1])
    earliest = min(arm.time[arm.time > 0][0] / 2, 1000 * instant)
    times, statuses = [], []
    for interval, count in zip(intervals, _event_counts(arm, intervals), strict=True):
        events, censorings = _exits(interval, int(count))
        is_last = interval is intervals[-1]
        if is_last:
            _last_to_the_end(arm, events, censorings)
        still_counted = not is_last or interval.end in arm.table_time[arm.at_risk == 0]
        latest = interval.end - instant if still_counted else interval.end
        times.append(np.concatenate([events, censorings]).clip(max(interval.start, earliest), latest))
        statuses.append(np.repeat([1, 0], [len(events), len(censorings)]))
    time, status = np.concatenate(times), np.concatenate(statuses)
    order = np.lexsort((-status, time))
    return time[order], status[order]


def _last_to_the_end(arm: Arm, events: Floats, censorings: Floats) -> None:
    """A curve ends with a censored patient, unless it falls to 0."""
    if arm.survival[-1] > SURVIVAL_SLACK / 2:
        censorings[-1:] = arm.time[-1]
    elif len(events):
        censorings.clip(max=events[-1] * (1 - 1e-6), out=censorings)
