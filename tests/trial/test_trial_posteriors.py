"""Posteriors and maximum likelihood, against answers from elsewhere."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import polyarm as pa
from polyarm.trial import posterior
from tests.helpers import assert_moments, errors_apart, findings_of
from tests.trial.trials import PLACEMENTS, design_matrix, patients, three_arms

SUMMARIES = ["mean", "sd", "lower", "median", "upper"]


def test_every_exact_three_arm_posterior_is_met(shared):
    exact = pd.read_csv(shared / "reference/data/three_arm_exact.csv")
    assert len(exact) == 53
    scores = []
    for row in exact.itertuples():
        fit = three_arms(row.successes_c, seed=row.Index, **PLACEMENTS[row.prior])
        found = fit.contrast("B", "A").iloc[0]
        assert_moments(found, row.mean, row.sd)
        scores.append((found["mean"] - row.mean) / found["mcse"])
        for name, above in (("lower", 0.975), ("median", 0.5), ("upper", 0.025)):
            share = fit.probability_above(getattr(row, name), "B").iloc[0]
            assert abs(share["probability"] - above) < 4 * share["mcse"], (row, name)
    assert abs(np.mean(scores)) < 4 / np.sqrt(53)


@pytest.mark.parametrize(("c", "why"), [(0, "no events"), (10, "an event in every patient")])
def test_an_improper_posterior_is_refused_with_the_arm_and_the_way_out(c, why):
    with pytest.raises(pa.ModelError, match=rf"improper.* moves arm C \({why}\), .*--prior-on arms.*--prior-effects"):
        three_arms(c, prior_on="intercept")


def test_opposite_zero_cells_escape_a_prior_on_the_mean_and_like_ones_do_not():
    with pytest.raises(pa.ModelError, match=r"arm B .* and arm C"):
        three_arms(0, b=10, prior_on="centred")
    assert three_arms(0, b=0, prior_on="centred").reliable


@pytest.mark.parametrize("c", [2, 8])
def test_maximum_likelihood_does_not_depend_on_the_third_arm(c):
    row = three_arms(c).maximum_likelihood().iloc[0]
    assert list(row[["estimate", "lower", "upper", "p_value"]]) == pytest.approx(
        [1.386, -0.508, 3.598, 0.171], abs=5e-4
    )


def test_separation_is_reported_and_keeps_the_finite_end_of_its_interval():
    fit = three_arms(0, method="ml")
    row = fit.maximum_likelihood().iloc[1]
    assert (row["estimate"], row["lower"], row["bounded"], np.isnan(row["p_value"])) == (-np.inf, -np.inf, False, True)

    def fall(a):
        risks = special.expit([a, a + row["upper"]])
        return 2 * (stats.binom.logpmf(5, 10, 0.5) - stats.binom.logpmf([5, 0], 10, risks).sum())

    assert optimize.minimize_scalar(fall).fun == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-4)
    assert [item.subjects for item in findings_of(fit, "unidentified.separation")] == [("C",)]
    assert list(fit.contrasts()["bounded"]) == [True, False, False]
    assert "separation (0 to" in repr(fit)
    assert "not bounded" in repr(fit)


def _log_likelihood(kind, table, eta):
    if kind == "cured":
        return (table["cured"].to_numpy() * eta - np.logaddexp(0, eta)).sum(axis=-1)
    return (table["falls"].to_numpy() * eta - table["years"].to_numpy() * np.exp(eta)).sum(axis=-1)


@pytest.mark.parametrize(("kind", "options"), [("cured", {}), ("falls", {"exposure": "years"})])
def test_an_adjusted_fit_matches_an_optimiser_and_importance_sampling(kind, options):
    table = patients().assign(age=lambda t: (t["age"] - 50) / 10)
    x = design_matrix(table, "age")
    fit = pa.fit_trial(f"{kind} ~ age + arm", table, prior_on="intercept", prior_intercept="flat", **options)
    top = optimize.minimize(lambda beta: -_log_likelihood(kind, table, x @ beta), np.zeros(4), tol=1e-9)
    row = fit.maximum_likelihood().iloc[0]
    assert row["estimate"] == pytest.approx(top.x[1], abs=1e-4)
    for bound in (row["lower"], row["upper"]):
        rest, fixed = np.delete(x, 1, axis=1), bound * x[:, 1]
        best = optimize.minimize(lambda b, r=rest, f=fixed: -_log_likelihood(kind, table, r @ b + f), np.zeros(3))
        assert 2 * (best.fun - top.fun) == pytest.approx(3.8415, abs=1e-3)

    inverse = special.expit if kind == "cured" else np.exp
    fitted = inverse(x @ top.x)
    covariance = np.linalg.inv(x.T * (fitted * (1 - fitted if kind == "cured" else table["years"].to_numpy())) @ x)
    assert row["se"] == pytest.approx(covariance[1, 1] ** 0.5, rel=1e-3)
    proposal = stats.multivariate_t(top.x, covariance, df=8, seed=1)
    beta = proposal.rvs(100_000)
    weights = special.softmax(_log_likelihood(kind, table, beta @ x.T) - proposal.logpdf(beta))
    on_a, on_b = (inverse(beta @ design_matrix(table.assign(arm=arm), "age").T).mean(axis=1) for arm in "AB")
    absolute = fit.absolute_effects()
    rows = fit.contrasts().iloc[0], fit.coefficients().iloc[0], absolute.iloc[0], absolute.iloc[3]
    for found, values in zip(rows, (beta[:, 1], beta[:, 3], on_b - on_a, on_b / on_a), strict=True):
        assert_moments(found, weights @ values, np.sqrt(weights @ values**2 - (weights @ values) ** 2))


def test_a_continuous_outcome_has_the_t_posterior_and_the_t_test():
    table = patients(24)
    fit = pa.fit_trial(
        "score ~ arm + age",
        table,
        prior_coefficients="flat",
        prior_residual_sd="flat",
        residual_sd="shared",
        draws=5000,
    )
    x = design_matrix(table, "age")
    beta, (squares,) = np.linalg.lstsq(x, table["score"])[:2]
    spread = np.sqrt(squares * np.linalg.inv(x.T @ x)[1, 1])
    assert_moments(fit.contrasts().iloc[0], beta[1], spread / np.sqrt(19 - 2))  # a flat prior on the SD costs one df
    row, exact = fit.maximum_likelihood().iloc[0], stats.t(20, beta[1], spread / np.sqrt(20))
    assert list(row[["lower", "upper", "p_value"]]) == pytest.approx([*exact.interval(0.95), 2 * exact.cdf(0)])


@pytest.mark.parametrize("prior", ["uniform(0, 1e6)", "half_normal(1e6)", "half_cauchy(1e6)"])
def test_a_vague_prior_on_the_residual_sd_acts_as_a_flat_one(prior):
    fit = pa.fit_trial("score ~ arm", patients(12), prior_residual_sd=prior, residual_sd="shared")
    row = fit.maximum_likelihood().iloc[0]
    assert_moments(fit.contrasts().iloc[0], row["estimate"], row["se"] * np.sqrt(9 / (8 - 2)))


def test_an_interaction_with_the_arm_is_a_regression_in_each_arm():
    table = patients()
    fit = pa.fit_trial("score ~ arm * age", table)
    lines = {arm: np.polyfit(rows["age"], rows["score"], 1) for arm, rows in table.groupby("arm")}
    expected = np.polyval(lines["B"] - lines["A"], table["age"].mean())
    assert fit.maximum_likelihood()["estimate"][0] == pytest.approx(expected)
    assert list(fit.coefficients()["parameter"]) == [
        "age in A",
        "age in B",
        "age in C",
        *(f"residual_sd[{arm}]" for arm in "ABC"),
    ]


@pytest.mark.parametrize("placement", ["arms", "intercept", "centred"])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_change_of_unit_rescales_a_continuous_result_and_nothing_else(unit, placement):
    table = patients(18)
    plain = pa.fit_trial("score ~ arm + age", table, prior_on=placement)
    changed = table.assign(score=(table["score"] + 5000) * unit, age=table["age"] * 365)
    other = pa.fit_trial("score ~ arm + age", changed, prior_on=placement)
    scaled = other.contrasts()
    scaled[["mean", "mcse"]] /= unit
    assert errors_apart(plain.contrasts(), scaled) < 4
    exact = [fit.leak(values=[]).table[["mean", "sd", "lower", "upper"]].to_numpy() for fit in (plain, other)]
    assert exact[1] / unit == pytest.approx(exact[0], abs=1e-3)


def test_the_unit_of_exposure_changes_no_rate_ratio():
    table = pd.DataFrame({"arm": list("ABC"), "falls": [1, 4, 2], "time": [3.0, 4.0, 5.0]})
    fits = [pa.fit_trial("falls ~ arm", table.assign(time=table["time"] * k), exposure="time") for k in (1, 1e5)]
    means = [fit.leak(values=[]).table["mean"].item() for fit in fits]
    assert means[0] == pytest.approx(means[1], abs=1e-4)


@pytest.mark.parametrize(("outcome", "options"), [("score", {}), ("falls", {"exposure": "years"})])
def test_an_arms_default_prior_uses_no_other_arm(outcome, options):
    table = patients()
    other = table.copy()
    other.loc[other["arm"] == "C", [outcome, "years"]] *= 7
    priors = [pa.fit_trial(f"{outcome} ~ arm", data, **options).priors()[:2] for data in (table, other)]
    pd.testing.assert_frame_equal(*priors)


def test_the_reference_and_the_order_of_rows_do_not_matter():
    table = patients()
    fit = pa.fit_trial("cured ~ arm + sex", table)
    pd.testing.assert_frame_equal(fit.contrasts(), pa.fit_trial("cured ~ arm + sex", table[::-1]).contrasts())
    other = pa.fit_trial("cured ~ arm + sex", table, reference="C")
    assert list(other.relative_effects()["versus"]) == ["C", "C"]
    assert errors_apart(fit.contrast("B", "A"), other.contrast("B", "A")) < 4


def test_the_success_rule_and_its_errors_match_independent_runs():
    tables = pd.concat(three_arms(seed=seed, draws=500, better="higher", level=0.8).success("B") for seed in range(40))
    for name, error in (("probability", "mcse"), ("bound", "bound_mcse")):
        assert 0.65 < tables[name].std() / tables[error].mean() < 1.4
    assert (tables["success"] == (tables["probability"] > 0.9)).all()


def test_the_success_rule_follows_direction_threshold_and_measure():
    fit = three_arms(better="higher")
    assert list(fit.success()["success"]) == [False, False]
    assert list(fit.success(threshold=-1)["success"]) == [True, False]
    assert list(fit.success(better="lower", threshold=0.2, threshold_on="difference")["success"]) == [False, True]
    assert fit.success(threshold_on="ratio")["probability"].equals(fit.success()["probability"])
    assert fit.success()["bound"][0] == pytest.approx(fit.contrasts()["lower"][0], abs=0.01)


def test_a_verdict_within_monte_carlo_error_is_flagged():
    fit = three_arms(better="higher", threshold=-0.5044)
    assert not fit.success("B")["settled"].item()
    assert findings_of(fit, "sampling.rule_unsettled")


def test_a_long_run_is_summarised_from_every_draw():
    draws = np.random.default_rng(1).normal(size=(2, 100_000, 1))
    summary = posterior.summarise_long(draws)
    assert (summary.mean[0], summary.upper[0]) == pytest.approx((draws.mean(), np.quantile(draws, 0.975)), abs=2e-4)
    assert summary.mcse[0] == pytest.approx(200_000**-0.5, rel=0.05)


def test_grouping_many_covariate_patterns_barely_moves_a_standardised_risk(monkeypatch):
    table = patients(900)
    exact = pa.fit_trial("cured ~ arm + age + years", table, draws=300).absolute()
    monkeypatch.setattr(posterior, "_MOST_PATTERNS", 300)
    grouped = pa.fit_trial("cured ~ arm + age + years", table, draws=300).absolute()
    assert 0 < ((grouped[SUMMARIES] - exact[SUMMARIES]).abs().max(axis=1) / exact["sd"]).max() < 0.01


def test_overdispersed_counts_and_a_dominant_prior_are_pointed_out():
    table = patients(300)
    assert not findings_of(pa.fit_trial("falls ~ arm + age", table, exposure="years"), "fit")
    clumped = table.assign(falls=table["falls"] * 4)
    assert findings_of(
        pa.fit_trial("falls ~ arm + age", clumped, exposure="years", dispersion="none"), "fit.overdispersed", "serious"
    )
    tight = three_arms(prior_intercept="normal(0, 0.2)")
    assert findings_of(tight, "contraction.effect")
    assert findings_of(tight, "prior.pulls")
    assert not three_arms().findings


def test_many_small_sites_do_not_inflate_an_odds_ratio_whatever_their_names():
    random = np.random.default_rng(5)
    site, arm = np.repeat(np.arange(120), 4), np.resize([0, 1], 480)
    events = random.binomial(1, special.expit(random.normal(-0.5, 0.8, 120)[site] + 1.5 * arm))
    table = pd.DataFrame({"arm": arm, "site": site, "y": events})
    # The conditional likelihood, which eliminates the sites: each has two patients on each arm.
    treated, total = np.bincount(site, events * arm), np.bincount(site, events)
    ways = special.comb(2, np.arange(3)) * special.comb(2, total[:, None] - np.arange(3))
    exact = optimize.minimize_scalar(lambda d: np.log(ways @ np.exp(d * np.arange(3))).sum() - d * treated.sum()).x
    fit = pa.fit_trial("y ~ arm + C(site)", table, draws=100, chains=2)
    row = fit.contrasts().iloc[0]
    assert abs(row["mean"] - exact) < row["sd"] < (fit.maximum_likelihood()["estimate"].item() - exact)
    renamed = pa.fit_trial("y ~ arm + site", table.assign(site=[f"s{119 - k}" for k in site]), draws=100, chains=2)
    assert renamed.design.priors[-1].prior.sd == pytest.approx(fit.design.priors[-1].prior.sd, rel=1e-4)
    assert errors_apart(fit.contrasts(), renamed.contrasts()) < 4


def test_many_other_slopes_under_a_binary_outcome_are_pointed_out():
    labs = {f"lab{k}": values for k, values in enumerate(np.random.default_rng(6).normal(size=(6, 90)))}
    fit = pa.fit_trial(f"cured ~ arm + {' + '.join(labs)}", patients().assign(**labs), draws=100)
    assert findings_of(fit, "fit.many_slopes")
