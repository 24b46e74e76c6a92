"""What a prior on a study's pooled risk says of the slopes; see `kernels/pooling.py` for what it says of the effects.

The more patients differ, the less their mean risk moves with the baseline. So a vague prior on the baseline favours
steep slopes, and over many studies that adds up, even if they are large aggregate ones. The prior on the pooled risk
does not, since its Jacobian has that flattening. With V the variance of an arm's predictors and f the link's density,
an arm's factor is (1 + c V)^(-1/2), where c = -(log f)''. That is exact for the probit, and to first order in V for
the others. A study has the geometric mean of its arms' factors.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from polyarm.arrays import Floats
from polyarm.engine.rows.arms import Arm
from polyarm.engine.simd.compiling import kernel
from polyarm.engine.simd.lanes import LANES, Lanes, splat, total

_CURVATURES: dict[str, Callable[[Floats], Floats]] = {
    "logit": lambda x: 2 * expit(x) * expit(-x),
    "probit": np.ones_like,
    "cloglog": np.exp,
}


def flattening_facts(link: str, share: float, crude: Floats, rows: Floats) -> Floats:
    """The arm's share of its study, then c times the covariance of its `rows` (row, weight or covariate).

    `crude` are the links of its observed risks.
    """
    weights, covariates = rows[:, 0] / rows[:, 0].sum(), rows[:, 1:]
    matrix = _CURVATURES[link](crude).mean() * (covariates.T * weights) @ covariates
    return np.concatenate([[share], matrix.ravel()])


def log_flattening(facts: Floats, slopes: Floats) -> Floats:
    """For `facts` (..., fact) and `slopes` (..., covariate)."""
    matrix = facts[..., 1:].reshape(*facts.shape[:-1], slopes.shape[-1], slopes.shape[-1])
    return np.asarray(-0.5 * facts[..., 0] * np.log1p(np.einsum("...j,...jk,...k->...", slopes, matrix, slopes)))


@kernel
def add_flattening(arm: Arm, first: int) -> Lanes:
    """The same, from the arm's facts that begin at `first`, a share of it in each lane. Adds its slopes."""
    share, count, square = arm.facts[first], arm.covariates, splat(0.0)
    for j in range(count):
        product = splat(0.0)
        for k in range(count):
            product += arm.facts[first + 1 + j * count + k] * arm.eta[arm.own + k]
        arm.work[j] = product
        square += product * arm.eta[arm.own + j]
    spread = 1.0 + total(square) / LANES
    for j in range(count):
        arm.slope[arm.own + j] -= (share / spread / LANES) * arm.work[j]
    return splat(-0.5 * share * math.log(spread) / LANES)
