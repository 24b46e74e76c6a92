"""Both samplers are exact whatever their steps, and quarter turns hand a hard posterior on to NUTS."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import polyarm as pa
from benchmarks.peers.cases import CASES
from polyarm.engine.coordinates.approximation import choose_coordinates
from polyarm.engine.diagnostics.summaries import mcse
from polyarm.engine.sampler import converging
from polyarm.engine.sampler.chains import Sampler, Tuning
from polyarm.engine.sampler.packing import lay_out
from polyarm.model.design import build_design

ONE_STEP, MANY_STEPS, NUTS = Tuning(0.0, (100,)), Tuning(0.999, (200,)), Tuning(0.8, (200,), max_depth=8)


def one_effect(rows):
    priors = pa.Priors(effects="normal(0, 2)", effects_on="reference")
    return build_design(pa.read(pd.DataFrame(rows), reference="A"), pa.Model(effects="common", priors=priors)).problem


def stretched(coordinates, factor):
    return replace(
        coordinates, coefficients=replace(coordinates.coefficients, root=factor * coordinates.coefficients.root)
    )


@pytest.fixture(scope="module")
def conjugate():
    """A mean difference of 1 with variance 4, under a normal(0, 2) prior: the posterior is normal(0.5, sqrt(2))."""
    return one_effect({"study": "S", "treatment": ["A", "B"], "diff": [np.nan, 1.0], "se": [np.nan, 2.0]})


@pytest.mark.parametrize("tuning", [ONE_STEP, MANY_STEPS, NUTS])
@pytest.mark.parametrize("error", [0.7, 1.0, 1.2])
def test_draws_have_the_exact_quantiles_in_coordinates_that_are_wrong(conjugate, tuning, error):
    layout = lay_out(conjugate, stretched(choose_coordinates(conjugate), error))
    draws = Sampler(layout, tuning, np.random.SeedSequence(1), 4).draw(20_000, 1).values[:, :, :1]
    levels = np.array([0.002, 0.025, 0.25, 0.5, 0.75, 0.975, 0.998])
    below = draws < stats.norm.ppf(levels, 0.5, 2**0.5)
    assert (np.abs(below.mean(axis=(0, 1)) - levels) < 4 * mcse(below)).all()


def test_a_normal_posterior_takes_one_gradient_a_draw(conjugate):
    _, run = converging.sample(conjugate, converging.Request(draws=5000), lambda values: values[:, :, :1])
    assert run.gradients < 1.1 * 4 * 5000
    assert run.ess > 0.85 * 4 * 5000


def test_turns_that_diverge_say_so_and_nuts_takes_over(conjugate, monkeypatch):
    coordinates = stretched(choose_coordinates(conjugate), 300.0)
    sampler = Sampler(lay_out(conjugate, coordinates), MANY_STEPS, np.random.SeedSequence(1), 2)
    assert sampler.draw(100, 1).diverged.all()

    monkeypatch.setattr(converging, "choose_coordinates", lambda _: coordinates)
    monkeypatch.setattr(converging, "tunings", lambda *_: [MANY_STEPS, NUTS])
    draws, run = converging.sample(conjugate, converging.Request(draws=2000), lambda values: values[:, :, :1])
    assert (run.target_accept, run.divergences) == (NUTS.target_accept, 0)
    assert abs(draws.values[:, :, 0].mean() - 0.5) < 4 * mcse(draws.values[:, :, :1])[0]


@pytest.mark.skipif(not CASES["baseline_risk"].available, reason="needs ../shared")
def test_baselines_that_differ_widely_leave_no_funnel_in_the_effects():
    case = CASES["baseline_risk"]
    run = pa.fit(case.network(), case.model()).run
    assert run.gradients < 40 * run.ess
    assert not run.divergences
