"""Small models whose posterior is known by quadrature or in closed form."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_moments, binary, errors_apart, findings_of, moments
from scipy import special, stats

import polyarm as pa

ONE_STUDY = (("S", "Control", 3, 20), ("S", "Drug", 9, 22))
GRID = np.linspace(-9, 7, 801)
CONTROL, DRUG = np.meshgrid(GRID, GRID + 0.005, indexing="ij")


def log_likelihood(inverse=special.expit):
    return stats.binom.logpmf(3, 20, inverse(CONTROL)) + stats.binom.logpmf(9, 22, inverse(DRUG))


def effect(network, **options):
    return pa.fit(network, pa.Model(effects="common", **options), draws=5000).relative_effects().iloc[0]


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        ("normal(-1, 0.7)", stats.norm(-1, 0.7)),
        ("student_t(3, 0.2, 0.5)", stats.t(3, 0.2, 0.5)),
        ("cauchy(0, 0.3)", stats.cauchy(0, 0.3)),
        ("half_normal(0.8)", stats.halfnorm(0, 0.8)),
        ("half_cauchy(0.5)", stats.halfcauchy(0, 0.5)),
        ("uniform(-0.5, 1)", stats.uniform(-0.5, 1.5)),
        ("exponential(2)", stats.expon(0, 0.5)),
        ("gamma(3, 4)", stats.gamma(3, 0, 0.25)),
        ("log_normal(-0.5, 0.6)", stats.lognorm(0.6, 0, np.exp(-0.5))),
        ("truncated_normal(0.3, 0.4)", stats.truncnorm(-0.75, np.inf, 0.3, 0.4)),
        ("flat", stats.uniform(-50, 100)),
    ],
)
def test_each_prior_on_an_effect(prior, density):
    priors = pa.Priors(effects=prior, effects_on="reference", baseline="flat", baseline_on="mean")
    row = effect(binary(*ONE_STUDY), priors=priors)
    gap = np.arange(-4.995, 8, 0.01)[:, None]  # cell midpoints, so that every bound falls between two of them
    total = stats.binom.logpmf(3, 20, special.expit(GRID)) + stats.binom.logpmf(9, 22, special.expit(GRID + gap))
    total += density.logpdf(gap)
    assert_moments(row, *moments(gap, total))
    if prior != "flat" and np.isfinite(density.std()):
        assert row["contraction"] == pytest.approx(1 - row["sd"] / density.std())
    else:
        assert np.isnan(row["contraction"])


@pytest.mark.parametrize(("placement", "weight"), [("mean", 0.5), ("first", 1), ("reference", 0)])
def test_each_placement_of_the_baseline_prior(placement, weight):
    row = effect(binary(*ONE_STUDY[::-1]), priors=pa.Priors(baseline=pa.Normal(1, 0.5), baseline_on=placement))
    prior = stats.norm.logpdf(weight * DRUG + (1 - weight) * CONTROL, 1, 0.5) + stats.norm.logpdf(DRUG - CONTROL, 0, 10)
    assert_moments(row, *moments(DRUG - CONTROL, log_likelihood() + prior))


@pytest.mark.parametrize("prior", [pa.Normal(1, 0.5), pa.Normal(0, 10)])
def test_the_default_baseline_prior_is_on_the_pooled_risk(prior):
    risks = special.expit([CONTROL, DRUG])
    pooled = np.average(risks, axis=0, weights=[20, 22])
    jacobian = np.average(risks * (1 - risks), axis=0, weights=[20, 22]) / (pooled * (1 - pooled))
    density = stats.norm.logpdf(special.logit(pooled), *prior.moments) + np.log(jacobian)
    total = log_likelihood() + density + stats.norm.logpdf(DRUG - CONTROL, 0, 10)
    assert_moments(effect(binary(*ONE_STUDY), priors=pa.Priors(baseline=prior)), *moments(DRUG - CONTROL, total))


@pytest.mark.parametrize("prior", ["normal(0, 1000)", "cauchy(0, 10)"])
def test_a_pooled_risk_may_underflow(prior):
    alone = effect(binary(*ONE_STUDY), priors=pa.Priors(baseline=prior))
    network = binary(*ONE_STUDY, ("None", "Control", 0, 30), ("None", "Drug", 0, 30))
    fit = pa.fit(network, pa.Model(effects="common", priors=pa.Priors(baseline=prior)), draws=5000)
    assert fit.posterior.predictors.min() < -800
    row = fit.relative_effects().iloc[0]
    assert abs(row["mean"] - alone["mean"]) < 4 * np.hypot(row["mcse"], alone["mcse"])


def test_a_third_arm_does_not_move_a_contrast():
    trials = [binary(("S", "A", 5, 10), ("S", "B", 8, 10), ("S", "C", events, 10)) for events in (1, 5, 9)]
    rows = [pa.fit(trial, pa.Model(effects="common"), draws=20_000).contrast("B", "A") for trial in trials]
    assert np.ptp([row["mean"].item() for row in rows]) < 0.02 + 4 * np.sqrt(2) * rows[0]["mcse"].item()


@pytest.mark.parametrize(
    ("link", "inverse"),
    [("logit", special.expit), ("probit", special.ndtr), ("cloglog", lambda x: -np.expm1(-np.exp(x))), ("log", np.exp)],
)
def test_a_uniform_prior_on_the_risk_under_each_link(link, inverse):
    priors = pa.Priors(baseline=pa.Uniform(0, 1), baseline_scale="natural", baseline_on="first")
    with np.errstate(all="ignore"):
        prior = np.log(inverse(CONTROL + 1e-5) - inverse(CONTROL - 1e-5)) + stats.norm.logpdf(DRUG - CONTROL, 0, 10)
        total = np.nan_to_num(log_likelihood(inverse) + prior, nan=-np.inf)
    assert_moments(effect(binary(*ONE_STUDY), link=link, priors=priors), *moments(DRUG - CONTROL, total))


def test_the_log_link_keeps_every_risk_below_one_and_reports_a_predicted_one_above():
    network = binary(("1", "Control", 18, 20), ("1", "A", 20, 20), ("2", "A", 5, 100), ("2", "B", 20, 100))
    fit = pa.fit(network, pa.Model(effects="common", link="log"))
    assert fit.posterior.predictors.max() < 0
    assert fit.absolute().set_index("treatment").loc["B", "median"] > 1
    assert "B" in findings_of(fit, "fit.risk_above_one")[0].subjects


def test_the_default_on_rare_events():
    """Forty trials of 100 an arm: tau is absent, so each study's baseline integrates out on a grid."""
    random = np.random.default_rng(2)
    counts = random.binomial(100, 0.005, (40, 2))
    network = binary(*((s, name, counts[s, k], 100) for s in range(40) for k, name in enumerate(("Control", "Drug"))))
    gap, baseline = np.linspace(-3, 3, 121)[:, None], np.linspace(-60, 0, 1201)
    total = stats.norm.logpdf(gap[:, 0], 0, 10)
    risks = special.expit([baseline - gap / 2, baseline + gap / 2])
    pooled = risks.mean(axis=0)
    prior = stats.norm.logpdf(special.logit(pooled), 0, 10)
    prior += np.log((risks * (1 - risks)).mean(axis=0) / (pooled * (1 - pooled)))
    for control, drug in counts:
        arms = stats.binom.logpmf(control, 100, risks[0]) + stats.binom.logpmf(drug, 100, risks[1])
        total += special.logsumexp(arms + prior, axis=1)
    assert_moments(effect(network), *moments(gap[:, 0], total))


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        ("half_normal(0.5)", stats.halfnorm(0, 0.5)),
        ("half_student_t(4, 0.3)", stats.t(4, 0, 0.3)),
        ("uniform(0, 0.6)", stats.uniform(0, 0.6)),
        ("turner(all-cause mortality, pharmacological vs. placebo / control)", stats.lognorm(0.67, 0, np.exp(-1.975))),
        ("flat", stats.uniform(0, 100)),
    ],
)
def test_two_stage_meta_analysis(prior, density):
    y = np.array([0.1, 0.9, -0.3, 0.5, 1.4, 0.2, 0.6, -0.1, 0.3, 0.8])
    se = np.array([0.2, 0.3, 0.25, 0.1, 0.5, 0.15, 0.4, 0.3, 0.2, 0.35])
    network = pa.read(pd.DataFrame({"study": list("abcdefghij"), "yi": y, "sei": se}), measure="or")
    fit = pa.fit(network, pa.Model(priors=pa.Priors(tau=prior)), draws=5000)
    mean, tau = np.meshgrid(np.linspace(-2, 3, 501), np.arange(0.001, 4, 0.002))
    variance = se**2 + tau[..., None] ** 2
    total = stats.norm.logpdf(y, mean[..., None], np.sqrt(variance)).sum(axis=2)
    total += stats.norm.logpdf(mean, 0, 10) + density.logpdf(tau)
    assert_moments(fit.relative_effects().iloc[0], *moments(mean, total))
    assert_moments(fit.heterogeneity().iloc[0], *moments(tau, total))
    assert_moments(
        fit.predictions().iloc[0],
        moments(mean, total)[0],
        np.sqrt(moments(mean, total)[1] ** 2 + moments(tau**2, total)[0]),
    )
    shrunken = fit.study_effects().iloc[4]
    assert (
        abs(shrunken["mean"] - moments(mean + (y[4] - mean) * tau**2 / variance[..., 4], total)[0])
        < 4 * shrunken["mcse"]
    )
    weights = se**-2
    typical = 9 * weights.sum() / (weights.sum() ** 2 - (weights**2).sum())
    assert_moments(fit.i_squared().iloc[0], *moments(tau**2 / (tau**2 + typical), total))


MEANS = pd.DataFrame(
    {"study": "S", "treatment": ["Control", "Drug"], "mean": [10.0, 13.0], "sd": [4.0, 5.0], "n": [12, 15]}
)
SE = np.array([4 / np.sqrt(12), 5 / np.sqrt(15)])
HEDGES = (1 - 3 / (4 * 25 - 1)) / np.sqrt((11 * 16 + 14 * 25) / 25)


@pytest.mark.parametrize(
    ("measure", "mean", "sd"),
    [
        ("md", 3, np.hypot(*SE)),
        ("rom", np.log(1.3), np.hypot(*SE / [10, 13])),
    ],
)
def test_each_continuous_measure_with_known_sds(measure, mean, sd):
    priors = pa.Priors(effects=pa.Normal(0, 1e4))
    assert_moments(effect(pa.read(MEANS, measure=measure), priors=priors, arm_sd="known"), mean, sd)


def test_estimated_sds_give_the_difference_of_two_t_variables():
    row = effect(pa.read(MEANS), priors=pa.Priors(effects=pa.Normal(0, 1e4)))
    assert_moments(row, 3, np.sqrt(SE**2 @ [11 / 9, 14 / 12]))


def test_hedges_g_has_the_variance_of_a_noncentral_t():
    g, root = 3 * HEDGES, np.sqrt(1 / 12 + 1 / 15)
    row = effect(pa.read(MEANS.assign(sd=np.sqrt((11 * 16 + 14 * 25) / 25)), measure="smd"))
    assert_moments(row, g, (1 - 3 / 99) * root * stats.nct.std(25, g / root))


def test_patient_rows_give_a_student_t_posterior():
    control, drug = np.array([1.0, 3, 2, 6, 4]), np.array([5.0, 9, 4, 7, 8, 6])
    rows = pd.DataFrame({"study": "S", "treatment": ["Control"] * 5 + ["Drug"] * 6, "outcome": [*control, *drug]})
    priors = pa.Priors(effects="flat", baseline="flat", effects_on="reference", residual_sd=pa.LogNormal(0.5, 15))
    test = stats.ttest_ind(drug, control)
    assert_moments(effect(pa.read(rows), priors=priors, arm_sd="shared"), 3.3, 3.3 / test.statistic * np.sqrt(9 / 7))


def test_two_categories_give_the_binomial_model(smoking):
    table = smoking.to_frame().assign(others=lambda rows: rows["n"] - rows["events"]).rename(columns={"events": "quit"})
    binomial, multinomial = pa.fit(smoking), pa.fit(pa.read(table, categories=["quit", "others"]))
    for name in ("relative_effects", "heterogeneity", "absolute"):
        assert errors_apart(getattr(binomial, name)(), getattr(multinomial, name)()) < 4


def test_splitting_a_three_arm_trial_falsely_narrows_the_effect_and_the_joint_fit_does_not():
    control, active = ("Control", 30, 100), [("Drug", 45, 100), ("Drug", 47, 100)]
    flat = pa.Priors(baseline_on="mean")  # under which each arm's posterior is known
    joint = effect(binary(("S", *control), *(("S", *arm) for arm in active)), priors=flat)
    split = effect(binary(("S1", *control), ("S1", *active[0]), ("S2", *control), ("S2", *active[1])), priors=flat)
    variance = special.polygamma(1, [30, 70]).sum(), special.polygamma(1, [92, 108]).sum()
    mean = special.digamma([92, 108, 30, 70]) @ [1, -1, -1, 1]
    assert_moments(joint, mean, np.sqrt(sum(variance)))
    assert_moments(split, mean, np.sqrt(variance[0] / 2 + variance[1]))
    assert split["sd"] < 0.87 * joint["sd"]
