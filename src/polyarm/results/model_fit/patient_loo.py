"""Leave-one-out for single patients, given their study's own parameters, which no one patient sets."""

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.rows.kernel import RowKernel
from polyarm.jobs.threads import stretches
from polyarm.results.model_fit.smoothing import log_sum_exp, smoothed_weights

_TAME = 0.3  # an SD of the log weights below which their tail needs no smoothing
_NUMBERS_AT_ONCE = 4_000_000


def patient_densities(kernel: RowKernel, place: int, eta: Floats) -> tuple[Floats, Floats, Floats]:
    """For each patient of an arm: the log predictive density without them and with them, and the Pareto k.

    The densities lack the kernel's constant. `eta` is (draw, predictor).
    """
    parts = [eta[some] for some in stretches(len(eta), kernel.arm_data_points(place), _NUMBERS_AT_ONCE)]
    sums = 0.0
    squares = 0.0
    totals = []
    inverses = []
    for some in parts:
        logs = kernel.each_patient(place, some)
        sums += logs.sum(axis=0)
        squares += np.einsum("dp,dp->p", logs, logs)
        totals.append(log_sum_exp(logs, 0))
        inverses.append(log_sum_exp(-logs, 0))
    within = log_sum_exp(np.array(totals), 0) - np.log(len(eta))
    without = np.log(len(eta)) - log_sum_exp(np.array(inverses), 0)
    pareto_k = np.zeros(len(within))
    if len(wild := np.flatnonzero(squares / len(eta) - (sums / len(eta)) ** 2 > _TAME**2)):
        logs = np.vstack([kernel.each_patient(place, some)[:, wild] for some in parts]).T
        log_weights, pareto_k[wild] = smoothed_weights(-logs)
        without[wild] = log_sum_exp(log_weights + logs, 1)
    return without, within, pareto_k
