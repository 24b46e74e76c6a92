"""The summaries of many pairs, which are binned, against those of each difference by itself, which is sorted."""

import numpy as np
import pytest
from scipy.signal import lfilter

from polyarm.engine.diagnostics.summaries import Differences, summarise


@pytest.fixture(scope="module")
def draws():
    """Of 34 quantities, with an odd number a chain. The first few are awkward."""
    random = np.random.default_rng(1)
    draws = lfilter([1], [1, -0.4], random.standard_normal((4, 501, 34)), axis=1)
    draws[:, :, 0] = 0.0
    draws[:, :, 1] = draws[:, :, 2]
    draws[:, :, 3] = random.standard_cauchy((4, 501))
    draws[:, :, 4] = 30 * np.abs(draws[:, :, 4])
    draws[0, :, 5] += 3.0  # a chain that lies apart
    draws[1, :, 6] *= 4.0  # and one that only the folded R-hat sees
    draws[:, :, 7] = draws[:, :, 7].round()
    draws[:, :, 8] = draws[:, :, 9] + 1e-9 * draws[:, :, 8] + 1e3
    draws[:, :, 10] = np.nan
    return draws


def test_many_pairs_get_the_summaries_that_each_would_alone(draws):
    pairs = np.column_stack(np.triu_indices(draws.shape[2], 1))
    alone = summarise(draws[:, :, pairs[:, 0]] - draws[:, :, pairs[:, 1]])
    together = Differences(draws, pairs, threads=2).summary()
    assert (together.ess_bulk != alone.ess_bulk).mean() > 0.8  # they were binned
    for name in ("mean", "sd", "lower", "median", "upper"):
        np.testing.assert_allclose(getattr(together, name), getattr(alone, name), rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(together.rhat - 1, alone.rhat - 1, rtol=0.05, atol=5e-4)  # its own error is 2e-3
    assert np.nanmax(together.rhat[pairs[:, 1] == 6]) > 1.1
    own_error = np.sqrt(20 / draws[:, :, 0].size)  # of an ESS that sums five lags
    for name in ("mcse", "ess_bulk", "ess_tail"):
        gaps = np.log(getattr(together, name)[alone.sd > 0] / getattr(alone, name)[alone.sd > 0])
        assert np.sqrt(np.mean(gaps**2)) < own_error / 2
    np.testing.assert_array_equal(Differences(draws, pairs).quantiles(), [alone.lower, alone.median, alone.upper])
    np.testing.assert_array_equal(Differences(draws, pairs).summary(), together)
