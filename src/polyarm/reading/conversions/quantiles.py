"""A sample's mean and SD from its median, quartiles and range, if it is normal.

Means follow Luo et al. 2018 (Stat Methods Med Res 27:1785-805), and SDs Wan et al. 2014 (BMC Med Res Methodol 14:135).
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from polyarm.arrays import Bools, Floats

# Wan et al. give expected order statistics up to these sizes, and Blom's approximation beyond them.
_EXACT_RANGE = 50
_EXACT_QUARTILES = 201
_PLAIN_SKEW = 0.2  # at which one side of the median is 1.5 times as long as the other


@cache
def _expected_order(rank: int, n: int, *, exact: bool) -> float:
    """The mean of the `rank`-th smallest of `n` standard normal values."""
    from scipy.special import log_ndtr, ndtri

    if not exact:
        return float(ndtri((rank - 0.375) / (n + 0.25)))
    z = np.linspace(-8, 8, 801)
    log_density = (rank - 1) * log_ndtr(z) + (n - rank) * log_ndtr(-z) - z**2 / 2
    return float(np.average(z, weights=np.exp(log_density - log_density.max())))


def _range_in_sds(n: int) -> float:
    return 2 * _expected_order(n, n, exact=n <= _EXACT_RANGE)


def _iqr_in_sds(n: int) -> float:
    """Quartiles are order statistics in samples of 4 Q + 1, so a small `n` is rounded up to such a size."""
    if n > _EXACT_QUARTILES:
        from scipy.special import ndtri

        return float(2 * ndtri((0.75 * n - 0.125) / (n + 0.25)))
    quarter = -((1 - n) // 4)
    return 2 * _expected_order(3 * quarter + 1, 4 * quarter + 1, exact=True)


@dataclass(frozen=True, eq=False)
class Quantiles:
    """Of each arm, with NaN for what it lacks. `iqr` is the quartiles' distance, used if they are not given."""

    n: Floats  # whole and at least 2
    minimum: Floats
    q1: Floats
    median: Floats
    q3: Floats
    maximum: Floats
    iqr: Floats

    def mean(self) -> Floats:
        """The median, moved towards the middles of the quartiles and of the range."""
        n = self.n
        to_quartiles = (self.q1 + self.q3) / 2 - self.median
        to_range = (self.minimum + self.maximum) / 2 - self.median
        from_both = (0.7 - 0.72 / n**0.55) * to_quartiles + 2.2 / (2.2 + n**0.75) * to_range
        from_quartiles = (0.7 + 0.39 / n) * to_quartiles
        from_range = 4 / (4 + n**0.75) * to_range
        return self.median + _first_known(from_both, from_quartiles, from_range, np.zeros(len(n)))

    def sd(self) -> Floats:
        """NaN without a pair of quartiles, their distance or a range."""
        sizes = self.n.astype(int).tolist()
        from_quartiles = _first_known(self.q3 - self.q1, self.iqr) / np.array(list(map(_iqr_in_sds, sizes)))
        from_range = (self.maximum - self.minimum) / np.array(list(map(_range_in_sds, sizes)))
        return _first_known((from_quartiles + from_range) / 2, from_quartiles, from_range)

    def is_skewed(self) -> Bools:
        """Whether the median is far off the middle of the quartiles or range, as in under 5% of normal samples each."""
        skewed = np.zeros(len(self.n), dtype=bool)
        by_chance = (2.65 / np.sqrt(self.n), 1 / np.log(self.n + 9) + 2.5 / (self.n + 1))
        for (low, high), limit in zip(((self.q1, self.q3), (self.minimum, self.maximum)), by_chance, strict=True):
            skewed |= np.abs(low + high - 2 * self.median) > np.maximum(limit, _PLAIN_SKEW) * (high - low)
        return skewed


def _first_known(*choices: Floats) -> Floats:
    return np.select([~np.isnan(choice) for choice in choices], choices, np.nan)
