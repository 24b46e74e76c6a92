"""LOO against leaving each point out exactly, by quadrature over everything else."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import binary
from scipy import special, stats

import polyarm as pa
from polyarm.results.model_fit.loo import predictive_densities
from polyarm.results.model_fit.smoothing import smoothed_weights

FAULTS = Path(__file__).parents[1] / "faults" / "models"
TAUS = np.linspace(0.01, 3.99, 200)


def normal_evidence(y, fixed, per_tau):
    """The log density of `y`, whose covariance is `fixed` + tau^2 `per_tau`, under the default prior of tau."""
    covariances = fixed + TAUS[:, None, None] ** 2 * per_tau
    squares = np.linalg.solve(covariances, y[:, None])[:, :, 0] @ y
    logs = -(squares + np.linalg.slogdet(2 * np.pi * covariances)[1]) / 2
    return special.logsumexp(logs + stats.norm.logpdf(TAUS))


def normal_loo(y, fixed, per_tau):
    rests = [np.delete(np.arange(len(y)), k) for k in range(len(y))]
    without = [normal_evidence(y[rest], fixed[np.ix_(rest, rest)], per_tau[np.ix_(rest, rest)]) for rest in rests]
    return normal_evidence(y, fixed, per_tau) - np.array(without)


def assert_agrees(table, exact):
    """Within four errors of importance sampling from 2,000 effective draws, whose ratios have a variance near p_loo."""
    reliable = table["pareto_k"] < 0.7
    errors = np.sqrt(np.expm1(table["p_loo"].clip(lower=0) + 0.05) / 2000)
    assert reliable.mean() > 0.8
    assert (np.abs(table["elpd"] - exact) < 4 * errors)[reliable].all()


def test_a_study_of_contrasts_is_predicted_without_its_own_deviation():
    table = pd.read_csv(FAULTS / "loo.csv")
    fit = pa.fit(pa.read(table), pa.Model(priors=pa.Priors(effects="normal(0, 10)", tau="half_normal(1)")))
    exact = normal_loo(table["yi"].to_numpy(), 100 + np.diag(table["sei"] ** 2), np.eye(len(table)))
    assert exact.sum() == pytest.approx(-11.4, abs=0.1)
    assert_agrees(fit.loo(), exact)
    default = pa.fit(pa.read(table)).loo()
    assert default["elpd"].sum() == pytest.approx(-11.4, abs=0.2)
    assert default["p_loo"].sum() == pytest.approx(2, abs=0.5)  # the mean and tau


def test_normal_arms_of_multi_arm_studies():
    random, designs = np.random.default_rng(1), ["AB", "AC", "BC", "ABC"] * 4
    study = np.repeat(np.arange(len(designs)), [len(design) for design in designs])
    treatment, se = np.array(list("".join(designs))), random.uniform(0.1, 0.4, len(study))
    y = random.normal(0, 1, len(designs))[study] + (treatment == "B") + random.normal(0, np.hypot(se, 0.4))
    priors = pa.Priors(effects="normal(0, 2)", baseline="normal(0, 3)", baseline_on="first", tau="half_normal(1)")
    network = pa.read(pd.DataFrame({"study": study, "treatment": treatment, "mean": y, "se": se}), reference="A")
    from_first = np.eye(len(y)) - np.eye(len(y))[np.searchsorted(study, study)]
    levels = from_first @ (treatment[:, None] == np.array(list("ABC")))
    fixed = np.diag(se**2) + 9 * (study[:, None] == study) + 2 * levels @ levels.T
    per_tau = from_first @ from_first.T / 2
    assert_agrees(pa.fit(network, pa.Model(priors=priors)).loo(), normal_loo(y, fixed, per_tau))


# Each study's arms as (is the drug, events, n). One has three arms, and one has an arm without events.
COUNTS = [
    [(0, 10, 50), (1, 18, 50)],
    [(0, 4, 40), (1, 5, 40)],
    [(0, 0, 15), (1, 3, 15)],
    [(0, 20, 60), (1, 15, 60)],
    [(0, 8, 45), (1, 20, 45), (1, 12, 45)],
    [(0, 6, 30), (1, 13, 35)],
    [(0, 14, 50), (1, 16, 40)],
    [(0, 7, 60), (1, 19, 60)],
]


def binomial_study(arms, effects, taus):
    """p(arms | effect, tau) as (arm, effect, tau) without each arm, and then with all. The first is the placebo's.

    Arms deviate independently, each with half the variance, and the baseline is the first arm's predictor.
    """
    baselines, (nodes, weights) = np.linspace(-12, 5, 141), special.roots_hermitenorm(11)
    weights, spread = weights / weights.sum(), np.multiply.outer(taus, nodes - nodes[:, None]) / np.sqrt(2)
    risks = (
        special.expit(baselines)[:, None, None, None],
        special.expit(np.add.outer(np.add.outer(effects, baselines), spread)),
    )
    each = [
        (special.comb(n, events) * risks[drug] ** events * (1 - risks[drug]) ** (n - events) * weights).sum(axis=-1)
        for drug, events, n in arms
    ]  # (effect, baseline, tau, the first arm's deviation)
    each = np.array(np.broadcast_arrays(*each))
    products = [np.delete(each, k, axis=0).prod(axis=0) for k in range(len(arms))] + [each.prod(axis=0)]
    return np.einsum("aebtd,b,d->aet", products, stats.norm.pdf(baselines, 0, 3), weights)


@pytest.mark.parametrize("effects", ["random", "common"])
def test_binomial_arms_with_a_zero_cell_and_a_multi_arm_study(effects):
    rows = [(s, ("Placebo", "Drug")[drug], events, n) for s, arms in enumerate(COUNTS) for drug, events, n in arms]
    priors = pa.Priors(baseline="normal(0, 3)", baseline_on="first", tau="uniform(0, 1.2)")
    # The outlying study's ratios have a heavy tail, so that one fit's error is half as large again as `assert_agrees`
    # takes it to be. That of the mean of three is not.
    fits = [pa.fit(binary(*rows), pa.Model(effects=effects, priors=priors), seed=seed) for seed in (1, 2, 3)]
    table = sum(fit.loo()[["elpd", "p_loo", "pareto_k"]] for fit in fits) / len(fits)
    grid, taus = np.linspace(-1, 2.2, 21), np.linspace(0.06, 1.14, 10) if effects == "random" else [0.0]
    studies = [binomial_study(arms, grid, taus) for arms in COUNTS]
    posterior = np.prod([study[-1] for study in studies], axis=0) * stats.norm.pdf(grid, 0, 10)[:, None]
    exact = [-np.log(np.average(others / study[-1], weights=posterior)) for study in studies for others in study[:-1]]
    assert_agrees(table, np.array(exact))


def test_student_t_deviations_with_an_outlier():
    y = np.r_[np.random.default_rng(2).normal(0, 0.3, 14), 2.5]
    network = pa.read(pd.DataFrame({"study": range(len(y)), "yi": y, "sei": 0.2}), measure="or")
    fit = pa.fit(network, pa.Model(student_df=3))
    mean, tau = np.meshgrid(np.linspace(-0.7, 0.7, 57), np.linspace(0.01, 1.19, 60))
    deviations = np.linspace(-1, 1, 201) + y[:, None]
    densities = stats.t.pdf(deviations, 3, mean[..., None, None], tau[..., None, None])
    own = densities @ stats.norm.pdf(np.linspace(-1, 1, 201), 0, 0.2) * 0.01
    posterior = own.prod(axis=2) * stats.norm.pdf(tau)
    assert_agrees(fit.loo(), -np.log(np.einsum("tm,tms->s", posterior / posterior.sum(), 1 / own)))


def test_random_effects_gain_nothing_from_studies_that_agree():
    rows = [(s, name, events + s, 200) for s in range(10) for name, events in (("Placebo", 40), ("Drug", 25))]
    fits = {effects: pa.fit(binary(*rows), pa.Model(effects=effects)) for effects in ("common", "random")}
    table = pa.compare(fits).set_index("model")
    by_study = (fits["random"].loo()["elpd"] - fits["common"].loo()["elpd"]).to_numpy().reshape(10, 2).sum(axis=1)
    assert table.loc["random", "elpd_difference"] < 0
    assert table.loc["random", "elpd_difference_se"] == pytest.approx(by_study.std() * np.sqrt(10))
    assert not table["high_pareto_k"].any()


def test_an_arm_that_nothing_predicts_is_marked():
    rows = [(s, name, 5 + s, 40) for s in range(6) for name in ("Placebo", "Drug")]
    network = binary(*rows, (6, "Placebo", 0, 20), (6, "Drug", 2, 20))
    table = pa.fit(network, pa.Model(effects="common", priors=pa.Priors(baseline="flat"))).loo()
    assert list(table["pareto_k"] > 0.7) == [False] * 13 + [True]


@pytest.mark.parametrize("regression", [None, "~ baseline_risk"])
def test_the_default_baselines_are_integrated_out_under_their_own_prior(regression):
    """At one value of what is shared, beside a grid over the first study's two log odds."""
    counts = [(1, 7), (4, 5), (2, 9), (6, 8)]
    network = binary(
        *((s, name, r, 10) for s, own in enumerate(counts) for name, r in zip("PA", own, strict=True)), reference="P"
    )
    fit = pa.fit(network, pa.Model(regression=regression), draws=1000)
    shared = np.median(fit.values, axis=(0, 1), keepdims=True)
    posterior = replace(fit.posterior, values=np.tile(shared, (1, 3000, 1)))
    control, active = np.meshgrid(np.linspace(-12, 8, 801), np.linspace(-12, 12, 961), indexing="ij")
    risks = special.expit([control, active])
    effect = posterior.levels[0, 0, network.treatments.index("A"), 0]
    if regression:
        *_, slope, mean = posterior.coefficients[0, 0]
        effect = effect + slope * (control - fit.design.problem.baseline_centre)
        prior = stats.norm.pdf(control, mean, posterior.hyperparameters[0, 0, -1])
    else:
        pooled = risks.mean(axis=0)
        jacobian = (risks * (1 - risks)).mean(axis=0) / (pooled * (1 - pooled))
        prior = stats.norm.pdf(special.logit(pooled), 0, 10) * jacobian
    others = (
        prior * stats.norm.pdf(active - control, effect, posterior.taus[0, 0, 0]) * stats.binom.pmf(1, 10, risks[0])
    )
    exact = (others * risks[1] ** 7 * (1 - risks[1]) ** 3).sum() / others.sum()
    _, arms, densities, _ = next(predictive_densities(posterior))
    found = np.exp(densities[list(arms).index(1)])
    assert abs(found.mean() - exact) < 4 * found.std() / np.sqrt(len(found))


@pytest.mark.parametrize("count", [30, 224, 4000])
def test_pareto_smoothing_is_that_of_arviz(count):
    from arviz_stats.base import array_stats

    random = np.random.default_rng(count)
    logs = np.geomspace(0.01, 5, 12)[:, None] * random.standard_t(5, (12, count))
    for own, theirs in zip(smoothed_weights(logs), array_stats.psislw(-logs, axis=-1), strict=True):  # it negates
        np.testing.assert_allclose(own, theirs, atol=1e-8)


def test_equal_ratios_are_exact_and_a_tail_of_ties_is_not_trusted():
    logs = np.array([np.zeros(100), np.arange(100) // 50])
    log_weights, pareto_k = smoothed_weights(logs)
    assert list(pareto_k) == [0, np.inf]
    np.testing.assert_allclose(log_weights, special.log_softmax(logs, axis=1))


def test_loo_does_not_depend_on_the_threads():
    rows = [(s, name, 5 + s % 7, 40) for s in range(20) for name in ("Placebo", "Drug")]
    one, two = (pa.fit(binary(*rows), draws=500, threads=threads).loo() for threads in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)
