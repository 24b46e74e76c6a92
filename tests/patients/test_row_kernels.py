"""Each kernel of patients or of an averaged arm, beside its definition in NumPy and SciPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import special, stats

from polyarm.engine.problem import NEVER
from polyarm.engine.rows.categories import AveragedCategories, CategoryPatients, Settings
from polyarm.engine.rows.counts import AveragedCounts, CountPatients
from polyarm.engine.rows.limits import limits_of
from polyarm.engine.rows.means import Means
from polyarm.model.patients.quadrature import Rule

INVERSES = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda x: -np.expm1(-np.exp(x))}
SLOPES = np.array([0.7, -0.4, 0.2])
FIRST = np.zeros((1, 1))  # the `data` of a kernel's first arm
CUTS = [
    *((link, [cut], np.log(2.5) if link == "cloglog" else 0.0) for link in INVERSES for cut in (-1.5, 0.4)),
    *((link, cuts, 0.0) for link in ("logit", "probit") for cuts in ([-1.0, 0.2, 1.4], [NEVER, -0.5, 0.6])),
]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def centred(random, count):
    covariates = random.gamma(3, 0.5, (count, 3)) + random.normal(0, 0.5, (count, 1))
    return covariates - covariates.mean(axis=0)


def points_of(random):
    return np.column_stack([random.dirichlet(np.ones(37) * 5), centred(random, 37)])


def log_likelihood(kernel, eta):
    """With its constant. Checks the gradient on the way."""
    moves = 1e-6 * np.eye(len(eta))[eta > NEVER / 2]
    values, slopes = kernel.evaluate(FIRST, np.vstack([eta, eta + moves, eta - moves])[:, None])
    above, below = values[1:, 0].reshape(2, -1)
    np.testing.assert_allclose(slopes[0, 0, eta > NEVER / 2], (above - below) / 2e-6, rtol=1e-5, atol=1e-5)
    return values[0, 0] + kernel.arm_constant(0) - kernel.prior_part(FIRST, eta[None])[0]


def settings(link, cuts, shift=0.0, share=0.4):
    return Settings(link, np.array([cuts]), np.array([shift]), np.array([share]))


def chances(link, cuts, shift, covariates):
    cumulative = INVERSES[link](np.add.outer(covariates @ SLOPES, cuts) + shift)
    return np.diff(cumulative, prepend=0.0, append=1.0)


@pytest.mark.parametrize("count", [3, 700])
@pytest.mark.parametrize(("link", "cuts", "shift"), CUTS)
def test_patients_in_categories(random, link, cuts, shift, count):
    covariates = centred(random, count)
    own = chances(link, cuts, shift, covariates)
    category = random.multinomial(1, own).argmax(axis=1)
    kernel, eta = CategoryPatients(settings(link, cuts, shift), [category], [covariates]), np.r_[cuts, SLOPES]
    expected = np.log(own[np.arange(count), category])
    assert log_likelihood(kernel, eta) == pytest.approx(expected.sum(), rel=1e-7)
    np.testing.assert_allclose(np.sort(kernel.each_patient(0, eta[None])[0]), np.sort(expected), atol=1e-7)


@pytest.mark.parametrize(("link", "log_cdf"), [("logit", special.log_expit), ("probit", special.log_ndtr)])
def test_a_patient_far_in_the_tail_keeps_a_finite_likelihood(link, log_cdf):
    covariates = np.array([[-60.0, 0, 0], [60.0, 0, 0]])
    kernel = CategoryPatients(settings(link, [0.0]), [np.array([0, 1])], [covariates])
    assert log_likelihood(kernel, np.r_[0.0, SLOPES]) == pytest.approx(2 * log_cdf(-42.0), rel=1e-7)


@pytest.mark.parametrize(("link", "cuts", "shift"), CUTS)
def test_an_averaged_arm_of_categories(random, link, cuts, shift):
    points = points_of(random)
    weights, own = points[:, 0], chances(link, cuts, shift, points[:, 1:])
    counts = random.multinomial(200, weights @ own)
    kernel = AveragedCategories(settings(link, cuts, shift), counts[None].astype(float), [points])
    expected = stats.multinomial.logpmf(counts, 200, weights @ own)
    if len(cuts) == 1:
        rarer, risks = counts.min(), own[:, counts.argmin()]
        risk = (weights @ risks**2) / (weights @ risks)
        size = 200 * (weights @ risks) / risk
        expected = np.log(special.binom(size, rarer)) + rarer * np.log(risk) + (size - rarer) * np.log1p(-risk)
    assert log_likelihood(kernel, np.r_[cuts, SLOPES]) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("link", INVERSES)
def test_the_prior_part_is_the_slope_of_the_pooled_risks_link_in_the_baseline(random, link):
    covariates, cut = 0.6 * random.standard_normal((20_000, 3)), -0.8
    kernel = CategoryPatients(settings(link, [cut], share=1.0), [np.zeros(20_000, int)], [covariates])
    grid = np.linspace(-4, 2, 6001)
    pooled = [
        np.interp(chances(link, [cut], step, covariates)[:, 0].mean(), INVERSES[link](grid), grid)
        for step in (-0.05, 0.05)
    ]
    exact = np.log((pooled[1] - pooled[0]) / 0.1)
    assert kernel.prior_part(FIRST, np.r_[cut, SLOPES][None])[0] == pytest.approx(exact, rel=0.15)


def test_patients_with_counts(random):
    covariates, exposure = centred(random, 29), random.uniform(0.2, 3, 29)
    means = exposure * np.exp(-0.3 + covariates @ SLOPES)
    events = random.poisson(means).astype(float)
    kernel = CountPatients([events], [exposure], [covariates])
    assert log_likelihood(kernel, np.r_[-0.3, SLOPES]) == pytest.approx(stats.poisson.logpmf(events, means).sum())


def test_an_averaged_arm_of_counts(random):
    points = points_of(random)
    kernel = AveragedCounts(np.array([41.0]), np.array([55.0]), [points])
    mean = 55 * points[:, 0] @ np.exp(-0.3 + points[:, 1:] @ SLOPES)
    assert log_likelihood(kernel, np.r_[-0.3, SLOPES]) == pytest.approx(stats.poisson.logpmf(41, mean))


@pytest.mark.parametrize("precision", [1.0, 0.3])
def test_patients_with_a_continuous_outcome(random, precision):
    covariates, outcomes, eta = centred(random, 29), random.normal(2, 1.5, 29), np.r_[1.8, np.log(1.3), SLOPES]
    summaries = np.array([[outcomes.mean(), 29, np.nan, 29 * precision]])
    kernel = Means(summaries, np.ones(1), np.array([precision]), 3, [np.column_stack([outcomes, covariates])])
    expected = stats.norm.logpdf(outcomes, 1.8 + covariates @ SLOPES, 1.3 / np.sqrt(precision))
    assert log_likelihood(kernel, eta) == pytest.approx(expected.sum())
    np.testing.assert_allclose(kernel.each_patient(0, eta[None])[0] + kernel.arm_constant(0) / 29, expected)


def test_an_aggregate_mean_says_nothing_of_the_slopes(random):
    outcomes = random.normal(2, 1.5, 29)
    kernel = Means(np.array([[outcomes.mean(), 29, 29 * outcomes.var(), 29]]), np.ones(1), np.ones(1), 3, None)
    expected = stats.norm.logpdf(outcomes, 1.8, 1.3).sum()
    assert log_likelihood(kernel, np.r_[1.8, np.log(1.3), SLOPES]) == pytest.approx(expected)


def test_a_rule_is_exact_for_quadratics_anywhere_and_for_high_powers_along_its_direction(random):
    covariates, weights = centred(random, 3000), random.dirichlet(np.ones(3000))
    points = Rule.of(covariates, weights, SLOPES).points()
    for power in range(12):
        exact = weights @ (covariates @ SLOPES) ** power
        assert points[:, 0] @ (points[:, 1:] @ SLOPES) ** power == pytest.approx(exact, rel=1e-6, abs=1e-9)
    np.testing.assert_allclose((points[:, 1:].T * points[:, 0]) @ points[:, 1:], (covariates.T * weights) @ covariates)


def test_a_rule_beats_a_thousand_random_points_near_its_direction_and_refinement_improves_it(random):
    covariates, weights = centred(random, 3000), np.full(3000, 1 / 3000)
    slopes = SLOPES + random.normal(0, 0.2, (50, 3))
    exact, errors = special.expit(slopes @ covariates.T - 1) @ weights, []
    for refinement in (0, 2):
        rule = Rule.of(covariates, weights, SLOPES, refinement)
        points, (values, shares) = rule.points(), rule.parts(slopes)
        found = [special.expit(slopes @ points[:, 1:].T - 1) @ points[:, 0], special.expit(values - 1) @ shares]
        errors.append(np.abs(found - exact).max())
    of_random_points = special.expit(slopes @ covariates.T - 1).std(axis=1).mean() / np.sqrt(1000)
    assert 3 * errors[1] < errors[0] < of_random_points


def test_limits_allow_just_the_directions_that_separate_the_outcomes(random):
    design = np.column_stack([np.ones(500), centred(random, 500)])
    mixed = limits_of(design * random.choice([-1, 1], (500, 1)))
    assert (len(mixed.tight), len(mixed.slack)) == (4, 0)
    direction = np.r_[0.3, SLOPES]
    separated = limits_of(design * np.sign(design @ direction)[:, None])
    assert not len(separated.tight)
    assert (separated.slack @ direction > 0).all()
    assert (separated.slack @ np.r_[0.3, -SLOPES] < 0).any()


PROGRAM = """
import numpy as np
from polyarm.engine.rows import categories, counts, means
from polyarm.engine.simd.compiling import _CALLBACKS

means.Means(np.ones((1, 4)), np.ones(1), np.ones(1), 1, None).function
print({name: own._compiled.cache_hits for name, own in _CALLBACKS.items() if "_compiled" in vars(own)})
"""


def test_a_kernel_is_compiled_only_when_used_and_then_found_in_the_cache(tmp_path):
    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, env=environment).stdout

    assert [run(), run()] == ["{'normal': 0}\n", "{'normal': 1}\n"]
