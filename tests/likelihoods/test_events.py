import numpy as np
import pytest

from polyarm.engine.kernels.likelihoods import evaluate
from polyarm.likelihoods.registry import likelihood_named

SIZE, RATE, DRAWS = np.array([40.0]), np.array([0.3]), 20_000


@pytest.mark.parametrize("name", ["binomial", "poisson"])
def test_simulated_events_agree_with_the_variance_and_the_kernel(name):
    likelihood = likelihood_named(name)
    events = likelihood.draw(np.random.default_rng(1), SIZE, RATE, (DRAWS,)).astype(float)
    variance = likelihood.variance(SIZE, RATE)[0]
    assert events.var() == pytest.approx(variance, rel=4 * np.sqrt(2 / DRAWS))
    eta = np.full((DRAWS, 1), likelihood.usual_scale().function.of(RATE))
    slopes = evaluate(likelihood.usual_kernel, likelihood.kernel_data(events, np.repeat(SIZE, DRAWS)), eta)[1]
    assert abs(slopes.mean()) < 4 * np.sqrt(variance / DRAWS)
