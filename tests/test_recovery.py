"""Quick checks of the models that no published analysis covers. `python -m validation.independent` is the long one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import polyarm as pa
from polyarm.engine.diagnostics.summaries import mcse
from validation.scenarios import SCENARIOS, fitted_draws, simulate, truth

ERRORS_ALLOWED = 4


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_large_network_recovers_the_truth(name):
    scenario = replace(SCENARIOS[name], repeats=25)
    fit, draws = fitted_draws(scenario, simulate(scenario, np.random.default_rng(1)), draws=500, chains=2, ess=100)
    assert not fit.unbounded
    for quantity, value in truth(scenario).items():
        assert draws[quantity].std() < 0.15, quantity
        assert abs(draws[quantity].mean() - value) < ERRORS_ALLOWED * draws[quantity].std(), quantity


def test_components_with_student_t_effects_agree_with_nutpie():
    """Eight two-arm studies, one of them outlying, that leave two halves of the network unlinked."""
    nutpie = pytest.importorskip("nutpie")
    from nutpie.compiled_pyfunc import from_pyfunc

    pairs = [("A", "Placebo")] * 3 + [("A+B", "A")] * 2 + [("B+C", "B")] * 2 + [("A+C", "B+C")]
    y, se, df = np.array([0.4, 0.6, 3.0, -0.2, -0.5, 0.9, 0.6, 0.7]), np.linspace(0.3, 0.5, 8), 4
    x = np.array([[(part in one) - (part in other) for part in "ABC"] for one, other in pairs])

    def log_density(point):
        beta, tau, t = point[:3], np.exp(point[3]), point[4:]
        residual = (y - x @ beta - tau * t) / se
        prior = -beta @ beta / 200 - tau**2 / 2 + point[3] - (df + 1) / 2 * np.log1p(t**2 / df).sum()
        pull = residual / se
        slopes = pull @ x - beta / 100, [tau * pull @ t - tau**2 + 1], tau * pull - (df + 1) * t / (df + t**2)
        return prior - residual @ residual / 2, np.concatenate(slopes)

    def expand(point):
        return {"kept": np.r_[point[:3], np.exp(point[3])]}

    model = from_pyfunc(12, lambda: log_density, lambda *_: expand, [np.dtype(float)], [(4,)], ["kept"])
    trace = nutpie.sample(model, draws=1500, chains=2, cores=1, seed=1, target_accept=0.9, progress_bar=False)
    theirs = trace.posterior["kept"].to_numpy()

    data = pd.DataFrame(pairs, columns=["treatment", "versus"]).assign(study=list("abcdefgh"), diff=y, se=se)
    fit = pa.fit(pa.read(data, components="+", measure="or", diff_scale="link"), pa.Model(student_df=df))
    ours = np.dstack([fit.posterior.coefficients, fit.posterior.taus])
    for one, other in [(ours, theirs), [np.abs(draws - ours.mean(axis=(0, 1))) for draws in (ours, theirs)]]:
        difference = one.mean(axis=(0, 1)) - other.mean(axis=(0, 1))
        assert (np.abs(difference) < ERRORS_ALLOWED * np.hypot(mcse(one), mcse(other))).all()
