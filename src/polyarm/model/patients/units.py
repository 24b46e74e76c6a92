"""Refuse summaries of a covariate that are plainly not in the patients' units."""

from collections.abc import Callable

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.errors import DataError

_FAR, _VERY_FAR = 3.0, 10.0  # SDs of the patients, between the two means
_MANY_TIMES = 4.0
_SAME_RATIO = np.log(1.6)
_MANY_PATIENTS = 50


def check_units(
    name: str, patients: Floats, means: Floats, sds: Floats, sizes: Floats, named: Callable[[Bools], str]
) -> None:
    """Another unit multiplies the mean and the SD alike, as another population seldom does. An SD may be NaN."""
    mean, sd = patients.mean(), patients.std()
    with np.errstate(divide="ignore", invalid="ignore"):
        distance = np.abs(means - mean) / sd
        of_means, of_sds = np.log(means / mean), np.log(sds / sd)
        is_error = (sizes >= _MANY_PATIENTS) & (np.abs(of_sds + np.log(sizes) / 2) < _SAME_RATIO)
    has_ratios = mean > sd / 2
    in_step = ~(np.abs(of_means - of_sds) > _SAME_RATIO)
    rescaled = has_ratios & (np.abs(of_means) > np.log(_MANY_TIMES)) & ~(np.abs(of_means - of_sds) > 2 * _SAME_RATIO)
    rescaled |= (distance > _FAR) & in_step & np.isfinite(of_sds)
    rescaled |= of_sds > np.log(2 * _MANY_TIMES)
    theirs = f"The patients' {name} has mean {mean:.3g} and SD {sd:.3g}"
    if sd and (wrong := rescaled | (distance > _VERY_FAR)).any():
        k = int(wrong.argmax())
        spread = f" and SD {sds[k]:.3g}" if np.isfinite(sds[k]) else ""
        raise DataError(
            f"{theirs}, against {means[k]:.3g}{spread} in {named(wrong)}, which looks like another unit. Convert one to "
            "the other's. If the patients really differ so much, no adjustment for it can be trusted."
        )
    if (wrong := is_error & (distance < _FAR) & (of_sds < -np.log(1.5 * _MANY_TIMES))).any():
        raise DataError(
            f"{theirs}, but {name}_sd is {sds[wrong][0]:.3g} in {named(wrong)}, which looks like a standard error. "
            "Multiply it by the square root of n."
        )
