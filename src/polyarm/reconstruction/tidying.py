"""Mend what digitising does to a curve, and refuse what it cannot have done."""

from dataclasses import replace

import numpy as np

from polyarm.data.limits import LIMITS
from polyarm.findings import counted
from polyarm.reading.problems import Log
from polyarm.reconstruction.arms import PLAINLY_PERCENT, SURVIVAL_SLACK, Arm

_MOST_PATIENTS = LIMITS["rows"]
_MOST_STRAY = 0.05  # in survival, or in time as a share of the curve's length
_UNLIKE_UNITS = 3.3  # the closest usual units, weeks and months, differ by 4.3


def _check_table(arm: Arm) -> None:
    time, at_risk = arm.table_time, arm.at_risk
    if not len(time) or time[0] != 0 or at_risk[0] == 0:
        raise arm.error("the numbers at risk must start at time 0, with the number of patients in the arm.")
    if (twice := np.diff(time) == 0).any():
        raise arm.error(f"there are two different numbers at risk at time {time[twice.argmax()]:g}. Keep one.")
    if (rises := np.diff(at_risk) > 0).any():
        k = rises.argmax()
        raise arm.error(
            f"the number at risk rises from {at_risk[k]:.0f} at time {time[k]:g} to {at_risk[k + 1]:.0f} at time "
            f"{time[k + 1]:g}. Check them against the figure. A curve with delayed entry cannot be rebuilt."
        )
    if at_risk[0] > _MOST_PATIENTS:
        raise arm.error(f"{at_risk[0]:,.0f} patients are more than the {_MOST_PATIENTS:,} rows that polyarm reads.")


def _in_proportions(arm: Arm, log: Log) -> Arm:
    """A value under 1 among percentages is a proportion if, as one, it would carry on from those before it."""
    if arm.survival.max() <= PLAINLY_PERCENT:
        return arm
    small = (arm.survival > 0.1) & (arm.survival <= 1.05)
    large = arm.survival > PLAINLY_PERCENT
    comes_first = small & (arm.time < arm.time[large].max() - arm.time_slack)
    carries_on = small.sum() > 2 and arm.survival[large].min() > 20 and arm.survival[~large].min() > 0.1
    if (comes_first.any() and arm.survival[large].min() > 5) or carries_on:
        k = np.flatnonzero(small)[arm.time[small].argmin()]
        raise arm.error(
            f"survival is {arm.survival[k]:g} at time {arm.time[k]:g}, but elsewhere up to {arm.survival.max():g}. "
            "Give all percentages or all proportions."
        )
    log.note("reconstruction.percentages", "Survival is read as percentages.")
    return replace(arm, survival=arm.survival / 100)


def _check_range(arm: Arm) -> None:
    if arm.time.max() <= 0:
        raise arm.error("the curve has no point after time 0. Are the times and the survival swapped?")
    outside = (np.abs(arm.survival - 0.5) > 0.5 + _MOST_STRAY) | (arm.time < -_MOST_STRAY * arm.time.max())
    if outside.any():
        k = outside.argmax()
        raise arm.error(
            f"the point at time {arm.time[k]:g}, with survival {arm.survival[k]:.1%}, is off the axes. Check the "
            "digitiser's calibration, and that the columns are not swapped."
        )


def _check_rises(arm: Arm, log: Log) -> None:
    """Points at nearly the same time may be the corners of one step, in either order."""
    order = np.argsort(arm.time, kind="stable")
    time, survival = arm.time[order], arm.survival[order]
    lowest = np.append(np.inf, np.minimum.accumulate(survival))[np.searchsorted(time, time - 1.001 * arm.time_slack)]
    rise = survival - lowest
    k = np.argmax(rise > _MOST_STRAY) if rise.max() > _MOST_STRAY else rise.argmax()
    said = f"survival rises from {lowest[k]:.1%} to {survival[k]:.1%} at time {time[k]:g}"
    if rise[k] > _MOST_STRAY:
        if survival[-1] > survival[0] + _MOST_STRAY:
            raise arm.error(f"{said}. If the figure shows 1 minus the Kaplan-Meier estimate, subtract it from 1.")
        raise arm.error(f"{said}. Remove any stray points, and give each curve its own treatment.")
    if rise[k] > SURVIVAL_SLACK:
        message = (
            f"{arm.name}: {said}. That is taken for an error of digitising; check that no other curve is mixed in."
        )
        log.note("reconstruction.rises", message, arm.subjects, "caution")
    elif rise[k] > 0:
        log.note("reconstruction.small_rises", "Small rises of survival are taken for errors of digitising.")


def _falling(arm: Arm, log: Log) -> Arm:
    """Times and survival are sorted apart. Unlike a running minimum, that does not drag a noisy curve down."""
    time = np.sort(arm.time.clip(0))
    survival = np.sort(arm.survival.clip(0, 1))[::-1]
    if arm.time.min() < 0 or arm.survival.min() < 0 or arm.survival.max() > 1:
        log.note("reconstruction.off_the_axes", "Points just off the axes are moved onto them.")
    return replace(arm, time=np.append(0.0, time), survival=np.append(1.0, survival))


def _check_units(arm: Arm) -> None:
    """A table that stops early is told from one in a larger unit by how many patients the curve leaves unexplained."""
    last = np.flatnonzero(arm.at_risk)[-1]
    table_end, curve_end = arm.table_time[last], arm.time[-1]
    unexplained = arm.at_risk[last] < 0.5 * arm.at_risk[0] * np.interp(table_end, arm.time, arm.survival)
    too_long = curve_end > _UNLIKE_UNITS * arm.table_time[-1] and unexplained
    if too_long or table_end > _UNLIKE_UNITS * curve_end:
        raise arm.error(
            f"the curve ends at time {curve_end:g} and the numbers at risk at time {arm.table_time[-1]:g}. Give both "
            "in the same unit of time, and up to their ends."
        )


def _to_the_tables_end(arm: Arm, log: Log) -> Arm:
    """The curve lasts while the table has patients, and no longer."""
    followed = arm.table_time[arm.at_risk > 0][-1]
    if arm.time[-1] < followed:
        if arm.time[-1] + arm.time_slack < followed and arm.survival[-1] > SURVIVAL_SLACK:
            message = (
                f"{arm.name}: the curve ends at time {arm.time[-1]:g}, but patients are at risk at time {followed:g}. "
                "It is taken as level in between; if the figure has more steps, digitise them."
            )
            log.note("reconstruction.short_curve", message, arm.subjects, "caution")
        return replace(arm, time=np.append(arm.time, followed), survival=np.append(arm.survival, arm.survival[-1]))
    if arm.at_risk[-1] > 0:
        return arm
    empty = arm.table_time[arm.at_risk == 0][0]
    late = arm.time > empty + arm.time_slack
    if late.any():
        if arm.survival[~late][-1] - arm.survival[-1] > SURVIVAL_SLACK:
            raise arm.error(
                f"nobody is at risk at time {empty:g}, but the curve falls after it, up to time {arm.time[-1]:g}. "
                "Check that both are of this arm, and in the same unit of time."
            )
        message = (
            f"{arm.name}: nobody is at risk at time {empty:g}, so {counted(late.sum(), 'later point')} had no use."
        )
        log.note("reconstruction.long_curve", message, arm.subjects)
    return replace(arm, time=arm.time.clip(max=empty), survival=arm.survival.clip(arm.survival[~late][-1]))


def tidied(arm: Arm, log: Log) -> tuple[Arm, Arm]:
    """The points as given but in proportions; and a curve that falls from 1 at time 0 for as long as the table."""
    _check_table(arm)
    given = _in_proportions(arm, log)
    _check_range(given)
    _check_rises(given, log)
    falling = _falling(given, log)
    _check_units(falling)
    return given, _to_the_tables_end(falling, log)
