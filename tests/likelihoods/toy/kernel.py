"""The data are the mean of some exponential times and their number; the predictor is the log of the true mean."""

import numpy as np
from scipy.special import gammaln

from polyarm.engine.kernels.traits import Continuous
from polyarm.engine.simd.compiling import kernel
from polyarm.engine.simd.elementary import exp, log


@kernel
def log_likelihood(width, data, eta, slope):
    ratio = data[0] * exp(-eta[0])
    slope[0] = data[1] * (ratio - 1.0)
    return data[1] * (log(data[0]) - eta[0] + 1.0 - ratio)


class Exponential(Continuous):
    def constant(self, data, width):
        mean, n = data[..., 0], data[..., 1]
        return n * np.log(n) - n - gammaln(n) - np.log(mean)

    def simulated_deviance(self, data, eta, random):
        n = data[..., 1]
        ratio = random.gamma(n, 1 / n, eta.shape[:3])
        return (2 * n * (ratio - 1 - np.log(ratio))).sum(axis=(1, 2))
