"""Leave-one-out for single patients, given their study's own parameters, which no one patient sets."""

import numpy as np
from scipy.special import logsumexp

from polyarm.arrays import Floats
from polyarm.engine.rows.kernel import RowKernel
from polyarm.results.model_fit.smoothing import smoothed_weights

_TAME = 0.3  # an SD of the log weights below which their tail needs no smoothing
_NUMBERS_AT_ONCE = 4_000_000


def patient_densities(kernel: RowKernel, place: int, eta: Floats) -> tuple[Floats, Floats, Floats]:
    """For each patient of an arm: the log predictive density without them and with them, and the Pareto k.

    The densities lack the kernel's constant. `eta` is (draw, predictor).
    """
    step = max(_NUMBERS_AT_ONCE // kernel.arm_data_points(place), 1)
    stretches = [eta[first : first + step] for first in range(0, len(eta), step)]
    sums, squares, totals, inverses = 0.0, 0.0, [], []
    for some in stretches:
        logs = kernel.each_patient(place, some)
        sums += logs.sum(axis=0)
        squares += np.einsum("dp,dp->p", logs, logs)
        totals.append(logsumexp(logs, axis=0))
        inverses.append(logsumexp(-logs, axis=0))
    within, without = (
        sign * (logsumexp(own, axis=0) - np.log(len(eta))) for sign, own in ((1, totals), (-1, inverses))
    )
    pareto_k = np.zeros(len(within))
    if len(wild := np.flatnonzero(squares / len(eta) - (sums / len(eta)) ** 2 > _TAME**2)):
        logs = np.vstack([kernel.each_patient(place, some)[:, wild] for some in stretches]).T
        log_weights, pareto_k[wild] = smoothed_weights(-logs)
        without[wild] = logsumexp(log_weights + logs, axis=1)
    return without, within, pareto_k
