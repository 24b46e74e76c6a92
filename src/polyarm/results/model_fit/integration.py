"""How far two approximations of the likelihood could move any result: averaging, and the compression of times."""

import numpy as np

from polyarm.engine.rows.survival.kernel import SurvivalPatients
from polyarm.results.posterior import Posterior

_DRAWS, _WHOLE_DRAWS = 200, 40


def integration_error(posterior: Posterior) -> float:
    """In posterior SDs: the SD, over draws, of the change in the log likelihood under more and other points.

    Adding e to the log likelihood moves the mean of any figure f by cov(f, e) to first order, which is at most
    SD(f) SD(e). So this bounds the move of every figure at once.
    """
    design = posterior.design
    rows = design.rows
    if rows is None or not rows.integrates:
        return 0.0
    arms = np.flatnonzero(rows.is_averaged)
    finer = rows.averaging_kernel(rows.refinement + 1)
    assert finer is not None
    assert rows.averaged is not None
    eta = posterior.thinned(_DRAWS).predictors[:, :, arms]
    used, better = (kernel.evaluate(rows.places[arms], eta)[0].sum(axis=2) for kernel in (rows.averaged, finer))
    return float(np.nan_to_num(np.std(better - used), nan=np.inf))


def compression_error(posterior: Posterior) -> float:
    """The most, over some draws, by which the log likelihood differs from that of every patient's own time."""
    rows = posterior.design.rows
    predictors = posterior.thinned(_WHOLE_DRAWS).predictors
    if rows is None:
        return 0.0
    errors = np.zeros(predictors.shape[:2])
    for kernel, marked in ((rows.own, ~rows.is_averaged), (rows.averaged, rows.is_averaged)):
        if isinstance(kernel, SurvivalPatients) and kernel.uncompressed is not kernel:
            arms = np.flatnonzero(marked & ~posterior.design.network.is_contrast)
            used, whole = (
                own.evaluate(rows.places[arms], predictors[:, :, arms])[0] for own in (kernel, kernel.uncompressed)
            )
            errors += (used - whole).sum(axis=2)
    return float(np.nan_to_num(np.abs(errors).max(), nan=np.inf))
