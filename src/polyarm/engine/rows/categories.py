"""Binary and ordered outcomes. Category j has probability F(eta[j] + part) - F(eta[j - 1] + part).

`part` is that of the covariates. A binary outcome has two categories, the event first.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from polyarm.arrays import Floats, Ints
from polyarm.engine.kernels.traits import ordered_move
from polyarm.engine.problem import NEVER
from polyarm.engine.rows.arms import WEIGHT, Arm, ArmRows, covariate_part, in_whole_packs, pull_covariates, row_kernel
from polyarm.engine.rows.flattening import add_flattening, flattening_facts, log_flattening
from polyarm.engine.rows.kernel import RowKernel, places
from polyarm.engine.rows.limits import ArmLimits, limits_of
from polyarm.engine.simd.compiling import Callback, inlined, kernel
from polyarm.engine.simd.elementary import clear, digamma, exp, log, one_minus_exp, scaled_normal_tail
from polyarm.engine.simd.lanes import LANES, Lanes, after, fma, matrix, splat, total, where
from polyarm.jobs.threads import stretches

# Facts: the log of any follow-up time; each category's packs, or its patients; then those of the flattening.
_SHIFT, _FIRST_CATEGORY = 0, 1
_COVARIATES = 1
_PACKS_A_LOGARITHM = 64
_GAIN_STRIDE = 4  # a difference at the same draws needs fewer of them
_NUMBERS_AT_ONCE = 500_000


class Tail(NamedTuple):
    """The probability beyond x, on the side of zero that x is on, and the density at x; both divided by `scale`."""

    log_scale: Lanes
    scale: Lanes
    chance: Lanes
    density: Lanes


@inlined
def _logit(x: Lanes) -> Tail:
    odds = exp(-abs(x))
    chance = 1.0 / (1.0 + odds)
    return Tail(-abs(x), odds, chance, chance * chance)


@inlined
def _probit(x: Lanes) -> Tail:
    exponent = -0.5 * x * x
    return Tail(exponent, exp(exponent), scaled_normal_tail(abs(x)), splat(1 / math.sqrt(2 * math.pi)))


@inlined
def _cloglog(x: Lanes) -> Tail:
    hazard = exp(where(x > 600.0, 600.0, x))
    risk, survival, high = one_minus_exp(-hazard), exp(-hazard), x > 0.0
    return Tail(
        where(high, -hazard, x),
        where(high, survival, hazard),
        where(high, 1.0, risk / hazard),
        where(high, hazard, survival),
    )


@inlined
def _sides(x: Lanes, tail: Tail) -> tuple[Lanes, Lanes, Lanes]:
    """F(x), 1 - F(x) and the density."""
    small = tail.scale * tail.chance
    return where(x > 0.0, 1.0 - small, small), where(x > 0.0, small, 1.0 - small), tail.scale * tail.density


@inlined
def _between(low_below: Lanes, low_above: Lanes, high_below: Lanes, high_above: Lanes) -> Lanes:
    """From the nearer tail, to keep its precision."""
    return where(low_below > 0.5, low_above - high_above, high_below - low_below)


@kernel
def _two_parameter(events: float, patients: float, mean: float, square: float) -> tuple[float, float, float]:
    """The binomial with the mean and variance of a sum of unequal risks (Le Cam 1960), and its slopes in their moments.

    Its size is n mean^2 / square, and its risk square / mean.
    """
    risk = square / mean
    size = patients * mean / risk
    others = size - events
    if not (others > -1.0 and 0.0 < risk < 1.0):
        return -math.inf, 0.0, 0.0
    ways = math.lgamma(size + 1) - math.lgamma(others + 1) - math.lgamma(patients + 1)
    value = ways + math.lgamma(patients - events + 1) + events * math.log(risk) + others * math.log1p(-risk)
    log_size_slope = size * (digamma(size + 1) - digamma(others + 1) + math.log1p(-risk))
    log_risk_slope = events - others * risk / (1 - risk)
    return value, (2 * log_size_slope - log_risk_slope) / mean, (log_risk_slope - log_size_slope) / square


def _of_patients(link: Callable[[Lanes], Tail]) -> Callable[[Arm], Lanes]:
    @kernel
    def end_category(arm: Arm, first: int, last: int, cut: int, sign: float) -> Lanes:
        """The first, with a sign of 1, or the last. Factors are multiplied, since a logarithm costs far more."""
        level = arm.eta[cut] + arm.facts[_SHIFT]
        value, product, pull = splat(0.0), splat(1.0), splat(0.0)
        for pack in range(first, last):
            x = level + covariate_part(arm, arm.rows, pack, _COVARIATES)
            tail, weight = link(x), arm.rows[pack, WEIGHT]
            in_tail = where(x > 0.0, sign, -sign) < 0.0
            exponent = where(in_tail, tail.log_scale, 0.0)
            factor = where(in_tail, tail.chance, 1.0 - tail.scale * tail.chance)
            slope = (sign * weight) * where(in_tail, tail.density, tail.scale * tail.density) / factor
            pull += slope
            pull_covariates(arm, arm.rows, pack, _COVARIATES, slope)
            value = fma(weight, exponent, value)
            product *= where(weight > 0.0, factor, 1.0)
            if pack % _PACKS_A_LOGARITHM == 0:
                value += log(product)
                product = splat(1.0)
            if arm.keeps_each:
                arm.each[pack] = exponent + log(factor)
        arm.slope[cut] += pull
        return value + log(product)

    @kernel
    def middle_category(arm: Arm, first: int, last: int, cut: int) -> Lanes:
        value = splat(0.0)
        for pack in range(first, last):
            part, weight = covariate_part(arm, arm.rows, pack, _COVARIATES), arm.rows[pack, WEIGHT]
            low, high = arm.eta[cut - 1] + part, arm.eta[cut] + part
            low_below, low_above, low_density = _sides(low, link(low))
            high_below, high_above, high_density = _sides(high, link(high))
            chance = _between(low_below, low_above, high_below, high_above)
            pull = weight / chance
            arm.slope[cut] += pull * high_density
            arm.slope[cut - 1] -= pull * low_density
            pull_covariates(arm, arm.rows, pack, _COVARIATES, pull * (high_density - low_density))
            term = log(chance)
            value = fma(weight, term, value)
            if arm.keeps_each:
                arm.each[pack] = term
        return value

    @kernel
    def patients(arm: Arm) -> Lanes:
        value, first = splat(0.0), 0
        for category in range(arm.own + 1):
            last = first + int(arm.facts[_FIRST_CATEGORY + category])
            if 0 < category < arm.own:
                value += middle_category(arm, first, last, category)
            else:
                value += end_category(arm, first, last, max(category - 1, 0), -1.0 if category else 1.0)
            first = last
        return value + add_flattening(arm, _FIRST_CATEGORY + arm.own + 1)

    return patients


def _averaged(link: Callable[[Lanes], Tail]) -> Callable[[Arm], Lanes]:
    @kernel
    def binary(arm: Arm) -> Lanes:
        """The rarer outcome is the one counted, as the binomial's size must not fall below that count."""
        events, others = arm.facts[_FIRST_CATEGORY], arm.facts[_FIRST_CATEGORY + 1]
        counts_events = events <= others
        kept, mean, square = matrix(arm.work, 0, 2), splat(0.0), splat(0.0)
        for pack in range(arm.point_packs):
            x = arm.eta[0] + arm.facts[_SHIFT] + covariate_part(arm, arm.points, pack, _COVARIATES)
            below, above, density = _sides(x, link(x))
            risk, weight = below if counts_events else above, arm.points[pack, WEIGHT]
            kept[pack, 0] = risk
            kept[pack, 1] = weight * (density if counts_events else -density)
            mean = fma(weight, risk, mean)
            square = fma(weight * risk, risk, square)
        floor = 1e-150  # so that the square cannot underflow
        value, mean_slope, square_slope = _two_parameter(
            min(events, others), events + others, total(mean) + floor, total(square) + floor * floor
        )
        for pack in range(arm.point_packs):
            slope = kept[pack, 1] * fma(kept[pack, 0], 2.0 * square_slope, mean_slope)
            arm.slope[0] += slope
            pull_covariates(arm, arm.points, pack, _COVARIATES, slope)
        return splat(value / LANES)

    @kernel
    def ordered(arm: Arm) -> Lanes:
        """Multinomial, with each category's mean probability."""
        chances, pulls = arm.work, after(arm.work, arm.own + 1)
        densities = matrix(arm.work, 2 * (arm.own + 1), arm.own)
        clear(chances, arm.own + 1)
        for pack in range(arm.point_packs):
            part, weight = covariate_part(arm, arm.points, pack, _COVARIATES), arm.points[pack, WEIGHT]
            last_below, last_above = splat(0.0), splat(1.0)
            for cut in range(arm.own):
                x = arm.eta[cut] + part
                below, above, density = _sides(x, link(x))
                densities[pack, cut] = weight * density
                chances[cut] += weight * _between(last_below, last_above, below, above)
                last_below, last_above = below, above
            chances[arm.own] += weight * last_above
        value = 0.0
        for category in range(arm.own + 1):
            count, chance = arm.facts[_FIRST_CATEGORY + category], total(chances[category])
            pulls[category] = 0.0
            if count > 0:
                value += count * math.log(chance)
                pulls[category] = count / chance
        for pack in range(arm.point_packs):
            slope = splat(0.0)
            for cut in range(arm.own):
                own = densities[pack, cut] * (pulls[cut] - pulls[cut + 1])
                arm.slope[cut] += own
                slope += own
            pull_covariates(arm, arm.points, pack, _COVARIATES, slope)
        return splat(value / LANES)

    @kernel
    def averaged(arm: Arm) -> Lanes:
        value = binary(arm) if arm.own == 1 else ordered(arm)
        return value + add_flattening(arm, _FIRST_CATEGORY + arm.own + 1)

    return averaged


_LINKS = {"logit": _logit, "probit": _probit, "cloglog": _cloglog}
_OF_PATIENTS = {name: row_kernel(f"{name}_patients", _of_patients(link)) for name, link in _LINKS.items()}
_AVERAGED = {name: row_kernel(f"{name}_averaged", _averaged(link)) for name, link in _LINKS.items()}


class Settings(NamedTuple):
    """The link, and what else is known of each arm."""

    link: str
    start: Floats  # (arm, cut-point); `NEVER` where an arm did not report a cut-off
    shifts: Floats  # the logs of follow-up times
    shares: Floats  # of the study's pooled risk; zero unless the baseline prior sits on that


class _Categories(RowKernel):
    def __init__(
        self, callback: Callback, settings: Settings, sizes: Floats, rows: Sequence[Floats], field: str
    ) -> None:
        """For each arm, the `sizes` of its categories, and the `rows` that are this `field` of its `ArmRows`."""
        link, start, shifts, shares = settings
        self._reported = start > NEVER / 2
        each = zip(shares, start + shifts[:, None], self._reported, rows, strict=True)
        self._flattening = np.array(
            [flattening_facts(link, share, crude[known], own) for share, crude, known, own in each]
        )
        facts = np.column_stack([shifts, sizes, self._flattening])
        arms = [ArmRows(own, **{field: part}) for own, part in zip(facts, rows, strict=True)]
        own, covariates = start.shape[1], rows[0].shape[1] - 1
        packs = max(len(arm.points) for arm in arms) // LANES + 1
        super().__init__(callback, arms, own, covariates, 2 * (own + 1) * (packs + 1) + covariates)
        self._sizes = sizes

    def prior_part(self, data: Floats, eta: Floats) -> Floats:
        return log_flattening(self._flattening[places(data)], eta[..., self.own :])

    @property
    def level(self) -> Floats:
        return (np.arange(self.width) < self.own).astype(float)

    def _limits_from(self, place: int, category: Ints, covariates: Floats) -> ArmLimits:
        """A patient's own cut-point may not fall, nor the one before it rise."""
        cuts, rows = np.eye(self.own), []
        for sign, cut in ((1.0, category), (-1.0, category - 1)):
            exists = np.isin(cut, np.flatnonzero(self._reported[place]))
            rows.append(sign * np.hstack([cuts[cut[exists]], covariates[exists]]))
        return limits_of(np.vstack(rows))

    def allowed_move(self, eta: Floats, move: Floats) -> Floats:
        return ordered_move(eta[:, :, : self.own], super().allowed_move(eta, move))


class CategoryPatients(_Categories):
    """For each arm, `categories` (patient) and `covariates` (patient, covariate)."""

    def __init__(self, settings: Settings, categories: Sequence[Ints], covariates: Sequence[Floats]) -> None:
        packs, rows = [], []
        for category, own in zip(categories, covariates, strict=True):
            weighted = np.column_stack([np.ones(len(own)), own])
            parts = [in_whole_packs(weighted[category == k]) for k in range(settings.start.shape[1] + 1)]
            packs.append([len(part) // LANES for part in parts])
            rows.append(np.vstack(parts))
        super().__init__(_OF_PATIENTS[settings.link], settings, np.array(packs), rows, "rows")

    def arm_limits(self, place: int) -> ArmLimits:
        arm = self.arms[place]
        category = np.repeat(np.arange(self.own + 1), LANES * self._sizes[place].astype(np.intp))
        return self._limits_from(place, category, arm.rows[:, _COVARIATES:])

    def gain_at_mean_fitted(self, data: Floats, eta: Floats) -> Floats:
        """A patient's likelihood is a fitted probability, so its mean over the draws is the mean fitted value's."""
        gains = np.empty(data.shape[:2])
        for cell in np.ndindex(gains.shape):
            place = int(places(data[cell]))
            draws = eta[::_GAIN_STRIDE, *cell]
            parts = stretches(len(draws), len(self.arms[place].rows), _NUMBERS_AT_ONCE)
            at_mean = self.each_patient(place, draws.mean(axis=0, keepdims=True))
            ratios = sum(np.exp(self.each_patient(place, draws[some]) - at_mean).sum(axis=0) for some in parts)
            gains[cell] = np.log(ratios / len(draws)).sum()
        return gains

    def arm_saturated(self, place: int) -> float:
        return 0.0

    def arm_constant(self, place: int) -> float:
        return 0.0

    def arm_data_points(self, place: int) -> int:
        return int(self.arms[place].rows[:, WEIGHT].sum() * self._reported[place].sum())


class AveragedCategories(_Categories):
    """For each arm, `counts` (category) and `points` (point, weight or covariate)."""

    def __init__(self, settings: Settings, counts: Floats, points: Sequence[Floats]) -> None:
        super().__init__(_AVERAGED[settings.link], settings, counts, points, "points")

    def arm_limits(self, place: int) -> ArmLimits:
        seen = np.flatnonzero(self._sizes[place])
        return self._limits_from(place, seen, np.zeros((len(seen), self.covariates)))

    def arm_saturated(self, place: int) -> float:
        counts = self._sizes[place]
        return float(xlogy(counts, counts / counts.sum()).sum())

    def arm_constant(self, place: int) -> float:
        counts = self._sizes[place]
        return float(gammaln(counts.sum() + 1) - gammaln(counts + 1).sum())

    def arm_data_points(self, place: int) -> int:
        return int(self._reported[place].sum())
