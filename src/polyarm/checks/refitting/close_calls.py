"""Which answers without a study are too rough to say on which side of its limit a claim lies."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from polyarm import thresholds
from polyarm.arrays import Floats
from polyarm.checks.claims import Claim
from polyarm.refits.answers import Answer

_TAIL = float(ndtr(-thresholds.Z_95))
_DENSITY = math.exp(-(thresholds.Z_95**2) / 2) / math.sqrt(2 * math.pi)
_WORTHWHILE = 1.5  # the factor by which a refit must cut the error


@dataclass(frozen=True, eq=False)
class Without:
    """`ess` is that of the draws. Any weights keep the share `kept` of it."""

    answer: Answer
    p_value: float
    ess: float
    kept: float | None = None


def _limit_errors(ess: Floats | float, kept: Floats | float = 1.0, reach: Floats | float = 0.0) -> Floats:
    """The Monte Carlo error of a 95% limit of a normal posterior, in its SDs.

    Weights must find a limit that has moved outwards by `reach` SDs in a tail where few draws lie.
    """
    return np.asarray(np.sqrt((ndtr(reach - thresholds.Z_95) / kept - _TAIL**2) / ess) / _DENSITY)


def close_calls(claims: Sequence[Claim], base: Answer, results: Mapping[str, Without], draws: int) -> list[str]:
    """The studies, closest first, without which a refit of so many draws in all could decide a claim otherwise."""
    answers = [without.answer for without in results.values()]
    ess = np.array([without.ess for without in results.values()])
    kept = np.array([without.kept or 1.0 for without in results.values()])
    is_weighted = np.array([without.kept is not None for without in results.values()], bool)
    closest = np.full(len(results), np.inf)
    for claim in claims:
        slack = claim.under_each(answers)[0]
        # A decided claim is lost when a limit moves outwards by its slack, and an undecided one when it moves inwards.
        reach = claim.under_each([base])[0] if claim.is_decided else 0.0
        errors = _limit_errors(ess, kept, np.where(is_weighted, reach, 0.0))
        distances = slack / errors
        if not (np.isfinite(distances) & (distances < -thresholds.NOISE)).any():
            is_rough = errors > _WORTHWHILE * _limit_errors(draws)
            closest = np.fmin(closest, np.where(is_rough, np.abs(distances), np.inf))
    studies = list(results)
    return [studies[k] for k in np.argsort(closest, kind="stable") if closest[k] < thresholds.NOISE]
