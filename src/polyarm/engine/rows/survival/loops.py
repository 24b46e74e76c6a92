"""The log likelihood of an arm's times, for any clock and law. Its packs of events come first, then censored times."""

from collections.abc import Callable

from polyarm.engine.rows.arms import WEIGHT, Arm, covariate_part, pull_covariates
from polyarm.engine.rows.survival.clocks import Clock
from polyarm.engine.rows.survival.laws import Law, floored_exp
from polyarm.engine.simd.compiling import inlined, kernel
from polyarm.engine.simd.elementary import clear, exp, log
from polyarm.engine.simd.lanes import LANES, Lanes, Tile, after, fma, matrix, numbers, splat, total, where

_HUGE = 1e150
_VALUE, _SCALED, _POWER, _SHARE = range(4)  # rows of numbers, one for each point: x, c x, exp(c x), weight


def work_size(law: Law, own: int, points: int) -> int:
    return 2 * own + law.work_size + 3 * (points + LANES)  # the table is half an entry a point; then two each


@inlined
def _capped(value: Lanes) -> Lanes:
    return where(value > _HUGE, _HUGE, value)


def of_patients(clock: Clock, law: Law) -> Callable[[Arm], Lanes]:
    """Rows with their own covariates, or none."""
    start, read, pull, finish = clock
    prepare, chance, law_shapes, _ = law

    @inlined
    def rows(arm: Arm, c: Lanes, first: int, last: int, is_event: bool) -> tuple[Lanes, Lanes]:
        law_work, first_covariate = after(arm.work, 2 * arm.own), arm.fields - arm.covariates
        value, c_slope = splat(0.0), splat(0.0)
        for pack in range(first, last):
            at, weight = read(arm, arm.work, pack, is_event), arm.rows[pack, WEIGHT]
            x = arm.eta[0] + covariate_part(arm, arm.rows, pack, first_covariate)
            w = fma(c, x, at.u)
            own = chance(law_work, w, _capped(exp(w)), is_event)
            term, slope = own.exponent + log(own.factor), weight * own.slope
            if is_event:
                term += at.log_rate
            pull(arm, arm.work, pack, is_event, at, slope, weight if is_event else splat(0.0))
            arm.slope[0] += c * slope
            pull_covariates(arm, arm.rows, pack, first_covariate, c * slope)
            if law_shapes:
                arm.slope[arm.own - 1] += weight * own.shape_slope
            c_slope = fma(slope, x, c_slope)
            value = fma(weight, term, value)
            if arm.keeps_each:
                arm.each[pack] = term
        return value, c_slope

    @kernel
    def log_likelihood(arm: Arm) -> Lanes:
        c, events = start(arm, arm.work), int(arm.facts[0])
        prepare(arm, after(arm.work, 2 * arm.own))
        of_events, event_slope = rows(arm, c, 0, events, True)
        of_censored, censored_slope = rows(arm, c, events, arm.row_packs, False)
        finish(arm, arm.work, event_slope + censored_slope)
        return of_events + of_censored

    return log_likelihood


def averaged(clock: Clock, law: Law) -> Callable[[Arm], Lanes]:
    """Rows without covariates: each one's likelihood is its mean over the arm's points."""
    start, read, pull, finish = clock
    prepare, chance, law_shapes, law_size = law

    @inlined
    def rows(arm: Arm, table: Tile, slopes: Tile, first: int, last: int, is_event: bool) -> Lanes:
        """Adds to `slopes` the slope in each point's c x."""
        count, law_work = arm.point_packs * LANES, after(arm.work, 2 * arm.own)
        points, kept, value = numbers(table), after(slopes, count), splat(0.0)
        for pack in range(first, last):
            at, weight = read(arm, arm.work, pack, is_event), arm.rows[pack, WEIGHT]
            power, mean, slope, shape_slope = _capped(exp(at.u)), splat(1e-300), splat(0.0), splat(0.0)
            for p in range(count):
                w = at.u + points[_SCALED * count + p]
                own = chance(law_work, w, power * points[_POWER * count + p], is_event)
                share = points[_SHARE * count + p] * own.factor * floored_exp(own.exponent)
                kept[p] = share * own.slope
                mean += share
                slope += kept[p]
                if law_shapes:
                    shape_slope = fma(share, own.shape_slope, shape_slope)
            scale = weight / mean
            for p in range(count):
                slopes[p] = fma(kept[p], scale, slopes[p])
            pull(arm, arm.work, pack, is_event, at, slope * scale, weight if is_event else splat(0.0))
            if law_shapes:
                arm.slope[arm.own - 1] += shape_slope * scale
            term = log(mean) + at.log_rate if is_event else log(mean)
            value = fma(weight, term, value)
            if arm.keeps_each:
                arm.each[pack] = term
        return value

    @kernel
    def log_likelihood(arm: Arm) -> Lanes:
        c, events, packs = start(arm, arm.work), int(arm.facts[0]), arm.point_packs
        prepare(arm, after(arm.work, 2 * arm.own))
        table = matrix(arm.work, 2 * arm.own + law_size, packs)
        slopes = after(table, 4 * packs)
        for pack in range(packs):
            table[_VALUE, pack] = arm.eta[0] + covariate_part(arm, arm.points, pack, 1)
            table[_SCALED, pack] = c * table[_VALUE, pack]
            table[_POWER, pack] = _capped(exp(table[_SCALED, pack]))
            table[_SHARE, pack] = arm.points[pack, WEIGHT]
        clear(slopes, packs * LANES)
        value = rows(arm, table, slopes, 0, events, True) + rows(arm, table, slopes, events, arm.row_packs, False)
        for p in range(packs * LANES):
            numbers(table)[_SHARE * packs * LANES + p] = total(slopes[p])
        c_slope = splat(0.0)
        for pack in range(packs):
            slope = table[_SHARE, pack]
            arm.slope[0] += c * slope
            pull_covariates(arm, arm.points, pack, 1, c * slope)
            c_slope = fma(slope, table[_VALUE, pack], c_slope)
        finish(arm, arm.work, c_slope)
        return value

    return log_likelihood
