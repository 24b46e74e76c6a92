"""Refuse summaries of a covariate that are plainly not in the patients' units.

Another unit multiplies the mean and the SD alike. So can another population, as with early and established disease, so
a small factor counts only if it also takes the two groups apart, or if it is that of pounds and the name is a weight's.
"""

import re
from collections.abc import Callable

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.errors import DataError

_FAR, _VERY_FAR = 3.0, 10.0  # SDs of the patients, between the two means
_APART = 1.5  # of the larger SD
_SAME_RATIO = np.log(1.6)
_SMALL_FACTOR, _LARGE_FACTOR = np.log(1.7), np.log(6.0)
_WIDER = np.log(8.0)  # an SD that no population has
_NARROWER, _MANY_PATIENTS = np.log(4.0), 20  # from which a standard error can be told from an SD
_WEIGHT = re.compile(r"weight|(?<![a-z])wt(?![a-z])", re.IGNORECASE)
_POUNDS, _NEAR_POUNDS = np.log(2.205), np.log(1.2)


def _is_rescaled(name: str, mean: float, sd: float, means: Floats, sds: Floats) -> Bools:
    of_means, of_sds = np.log(means / mean), np.log(sds / sd)
    factor, distance = np.abs(of_means), np.abs(means - mean)
    out_of_step = np.nan_to_num(np.abs(of_means - of_sds))
    is_large = (mean > sd / 2) & (factor > _LARGE_FACTOR) & (out_of_step < 2 * _SAME_RATIO)
    is_apart = (np.minimum(factor, np.abs(of_sds)) > _SMALL_FACTOR) & (distance > np.maximum(_FAR * sd, _APART * sds))
    if _WEIGHT.search(name) and mean > 2 * sd:
        is_apart |= np.abs(factor - _POUNDS) < _NEAR_POUNDS
    is_absurd = (of_sds > _WIDER) | (distance > _VERY_FAR * sd)
    return np.asarray(is_large | (is_apart & (out_of_step < _SAME_RATIO)) | is_absurd)


def check_units(
    name: str, patients: Floats, means: Floats, sds: Floats, sizes: Floats, named: Callable[[Bools], str]
) -> None:
    """An SD or a size may be NaN."""
    mean, sd = patients.mean(), patients.std()
    with np.errstate(divide="ignore", invalid="ignore"):
        is_rescaled = _is_rescaled(name, mean, sd, means, sds)
        narrowing = np.log(sd / sds)
    theirs = f"The patients' {name} has mean {mean:.3g} and SD {sd:.3g}"
    if is_rescaled.any():
        k = int(is_rescaled.argmax())
        spread = f" and SD {sds[k]:.3g}" if np.isfinite(sds[k]) else ""
        raise DataError(
            f"{theirs}, against {means[k]:.3g}{spread} in {named(is_rescaled)}, which looks like another unit. Convert "
            "one to the other's. If the patients really differ so much, no adjustment for it can be trusted."
        )
    is_error = (
        (sizes >= _MANY_PATIENTS) & (narrowing > _NARROWER) & (np.abs(narrowing - np.log(sizes) / 2) < _SAME_RATIO)
    )
    if is_error.any():
        raise DataError(
            f"{theirs}, but {name}_sd is {sds[is_error][0]:.3g} in {named(is_error)}, which looks like a standard "
            "error. Multiply it by the square root of n."
        )
