import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal as filters
from scipy import special, stats

import polyarm as pa
from polyarm.engine.coordinates.approximation import choose_coordinates
from polyarm.engine.diagnostics.summaries import mcse, summarise
from polyarm.engine.kernels import likelihoods
from polyarm.engine.problem import Kernel
from polyarm.engine.sampler.chains import Sampler, Tuning
from polyarm.engine.sampler.packing import lay_out
from polyarm.examples import FOLDER
from polyarm.model.design import build_design
from validation import awkward, calibration


def test_the_same_seed_gives_the_same_draws_on_any_number_of_threads(smoking):
    one, several, other = (pa.fit(smoking, seed=seed, threads=threads) for seed, threads in ((5, 1), (5, 4), (6, 4)))
    assert np.array_equal(one.values, several.values)
    assert not np.array_equal(one.values, other.values)
    assert len({chain.tobytes() for chain in one.values}) == 4


def test_a_second_process_compiles_nothing_and_repeats_the_draws(tmp_path):
    program = (
        "import hashlib, sys, polyarm as pa\n"
        "for options in ({}, {'heterogeneity': 'lkj', 'link': 'probit'}):\n"
        "    print(hashlib.sha256(pa.fit(pa.read(sys.argv[1]), pa.Model(**options), draws=500).values).hexdigest())"
    )
    command, environment = [sys.executable, "-c", program, FOLDER / "smoking.csv"], {"NUMBA_CACHE_DIR": str(tmp_path)}
    cold, warm = (
        subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True) for _ in "12"
    )
    assert cold.stderr.count("compiling") == 1
    assert warm.stderr == ""
    assert cold.stdout == warm.stdout != ""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_an_interrupt_stops_the_chains(smoking):
    problem = build_design(smoking, pa.Model()).problem
    layout, tuning = lay_out(problem, choose_coordinates(problem)), Tuning(0.9999, (100,), max_depth=10)
    sampler, threads = Sampler(layout, tuning, np.random.SeedSequence(1), 4), threading.active_count()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        with pytest.raises(KeyboardInterrupt):
            sampler.draw(100_000, 2, lambda done, planned: os.kill(os.getpid(), signal.SIGINT))
    finally:
        signal.signal(signal.SIGINT, handler)
    assert 0 < sampler.gradients < 10_000_000  # the whole run takes over 100 million
    assert threading.active_count() <= threads


def test_a_run_is_extended_until_its_target_or_says_that_it_fell_short(smoking):
    assert pa.fit(smoking, ess=20_000).run.ess >= 20_000
    with pytest.warns(RuntimeWarning, match="Do not use these results"):
        short = pa.fit(smoking, draws=30)
    assert short.run.draws == 30
    assert not short.reliable


def test_draws_that_would_not_fit_in_memory_are_refused(smoking):
    with pytest.raises(pa.InputError, match=r"GB.*--draws \d+"):
        pa.fit(smoking, draws=10**9)


@pytest.mark.parametrize("persistence", [-0.5, 0.0, 0.6, 0.97])
def test_diagnostics_match_arviz(persistence):
    noise = np.random.default_rng(1).normal(size=(4, 2000, 3))
    draws = filters.lfilter([1], [1, -persistence], noise, axis=1)
    draws[:, :, 1] = np.exp(draws[:, :, 1] / draws[:, :, 1].std()).round(1)  # skewed, with ties
    draws[0, :, 2] += 0.2 * draws[:, :, 2].std()
    ours, theirs = summarise(draws), np.moveaxis(draws, 2, 0)
    np.testing.assert_allclose(ours.rhat, array_stats.rhat(theirs), rtol=1e-6)
    np.testing.assert_allclose(ours.ess_bulk, array_stats.ess(theirs, method="bulk"), rtol=0.01)
    np.testing.assert_allclose(ours.ess_tail, array_stats.ess(theirs, method="tail", prob=(0.05, 0.95)), rtol=0.01)
    np.testing.assert_allclose([ours.mcse, mcse(draws)], [array_stats.mcse(theirs)] * 2, rtol=0.01)
    np.testing.assert_allclose([ours.lower, ours.median, ours.upper], np.quantile(draws, [0.025, 0.5, 0.975], (0, 1)))


def test_draws_that_differ_only_in_their_last_bits_keep_their_ranks():
    steps = np.random.default_rng(1).integers(-2000, 2000, (4, 500)).astype(float)
    plain, crowded = summarise(steps), summarise(1.5 + steps * np.finfo(float).eps)
    assert crowded.ess_bulk == pytest.approx(plain.ess_bulk, rel=1e-9)
    assert crowded.lower < crowded.median < crowded.upper


def test_chains_that_never_move_are_not_called_converged():
    assert summarise(np.repeat(np.arange(4.0)[:, None], 100, axis=1)).rhat[0] > 2


ETA = np.linspace(-6, 2, 41)[:, None]
DENSITIES = {
    Kernel.BINOMIAL_LOGIT: ([3, 7], ETA * 6, lambda x: 3 * special.log_expit(x) + 7 * special.log_expit(-x)),
    Kernel.ORDERED_PROBIT: ([3, 7], ETA * 4, lambda x: 3 * special.log_ndtr(x) + 7 * special.log_ndtr(-x)),
    Kernel.BINOMIAL_CLOGLOG: ([3, 7, 2], ETA * 2, lambda x: 3 * np.log(-np.expm1(-2 * np.exp(x))) - 14 * np.exp(x)),
    Kernel.BINOMIAL_LOG: ([3, 7], ETA - 2.0001, lambda x: stats.binom.logpmf(3, 10, np.exp(x))),
    Kernel.POISSON: ([3, 7], ETA, lambda x: stats.poisson.logpmf(3, 7 * np.exp(x))),
    Kernel.NORMAL: ([1, 4], ETA, lambda x: stats.norm.logpdf(1, x, 0.25)),
    Kernel.NORMAL_SD: (
        [2, 2, 2, 2],
        ETA * [1, 0.3],
        lambda x: stats.norm.logpdf([1, 3], x[:, :1], np.exp(x[:, 1:])),
    ),
    Kernel.STUDENT: ([1, 4, 6], ETA, lambda x: stats.t.logpdf(1, 6, x, 0.25)),
    Kernel.MULTINOMIAL: (
        [1, 0, 4],
        ETA * [1, -2],
        lambda x: special.log_softmax(np.insert(x, 0, 0, 1), 1) * [1, 0, 4],
    ),
    Kernel.ORDERED_LOGIT: (
        [1, 2, 4],
        ETA + np.array([0, 1]),
        lambda x: np.log(np.diff(special.expit(x), prepend=0, append=1)) * [1, 2, 4],
    ),
}


@pytest.mark.parametrize("likelihood", Kernel)
def test_each_likelihood_is_its_textbook_density(likelihood):
    data, eta, textbook = DENSITIES[likelihood]
    values, _ = likelihoods.evaluate(likelihood, np.array([data], float), eta)
    assert np.ptp(values - textbook(eta).sum(axis=1)) < 1e-9


@pytest.mark.parametrize("name", ["binomial, logit", "multinomial", "LKJ", "rare events"])
def test_the_sampler_is_calibrated(name):
    assert calibration.calibrate(name, 120).p_value > calibration.LEVEL / 4


def test_calibration_catches_a_missing_jacobian():
    assert calibration.calibrate(calibration.PLANTED, 120).p_value < calibration.LEVEL / 4


def test_awkward_networks_converge_or_say_so():
    records = [awkward.try_network(seed) for seed in range(len(awkward.SHAPES) * len(awkward.DATA))]
    assert [record for record in records if record["status"] == "fault"] == []
