"""How far the error of averaging over aggregate arms' covariates could move any result."""

import numpy as np

from polyarm.results.posterior import Posterior

_DRAWS = 200


def integration_error(posterior: Posterior) -> float:
    """In posterior SDs: the SD, over draws, of the change in the log likelihood under more and other points.

    Adding e to the log likelihood moves the mean of any figure f by cov(f, e) to first order, which is at most
    SD(f) SD(e). So this bounds the move of every figure at once.
    """
    design = posterior.design
    rows = design.rows
    if rows is None or not rows.integrates:
        return 0.0
    arms, finer = np.flatnonzero(rows.is_averaged), rows.averaging_kernel(rows.refinement + 1)
    assert finer is not None and rows.averaged is not None
    eta = posterior.thinned(_DRAWS).predictors[:, :, arms]
    used, better = (kernel.evaluate(rows.places[arms], eta)[0].sum(axis=2) for kernel in (rows.averaged, finer))
    return float(np.nan_to_num(np.std(better - used), nan=np.inf))
