"""Pareto-smoothed importance sampling."""

import numpy as np

from polyarm.arrays import Floats
from polyarm.errors import ModelError

_FEWEST_DRAWS = 30


def smoothed_weights(log_ratios: Floats) -> tuple[Floats, Floats]:
    """Normalised Pareto-smoothed log importance weights for each row of (case, draw), and each row's Pareto k."""
    from arviz_stats.base import array_stats

    if log_ratios.shape[1] < _FEWEST_DRAWS:
        raise ModelError(f"Importance sampling needs at least {_FEWEST_DRAWS} draws in all. Ask for more --draws.")
    varying = np.ptp(log_ratios, axis=1) > 1e-9  # equal ratios have no tail to fit
    log_weights, pareto_k = np.full(log_ratios.shape, -np.log(log_ratios.shape[1])), np.zeros(len(log_ratios))
    if varying.any():
        with np.errstate(all="ignore"):
            log_weights[varying], pareto_k[varying] = array_stats.psislw(-log_ratios[varying], axis=-1)  # it negates
    return log_weights, pareto_k
