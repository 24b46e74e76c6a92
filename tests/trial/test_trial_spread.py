"""Unequal SDs, overdispersed counts and repeated patients, none of which may narrow an interval."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import polyarm as pa
from tests.helpers import assert_moments, findings_of
from tests.trial.trials import design_matrix, patients
from validation.truths.trials import ROWS

FAULTS = Path(__file__).parents[1] / "faults" / "models"
INTERVAL = ["estimate", "lower", "upper"]


def likelihood_interval(formula, table, **options):
    return list(pa.fit_trial(formula, table, draws=50, **options).maximum_likelihood().iloc[0][INTERVAL])


def test_a_small_arm_that_varies_more_gets_welchs_interval_and_no_success():
    options = {"n": "n", "sd": "sd", "better": "higher"}
    fit = pa.fit_trial("mean ~ arm", FAULTS / "welch.csv", **options)
    row = fit.maximum_likelihood().iloc[0]
    assert list(row[INTERVAL]) == pytest.approx([1.6, -0.91, 4.11], abs=0.005)
    assert row["p_value"] == pytest.approx(stats.ttest_ind_from_stats(10, 6, 25, 11.6, 2, 75, equal_var=False).pvalue)
    assert not fit.success()["success"].item()
    assert pa.fit_trial("mean ~ arm", FAULTS / "welch.csv", residual_sd="shared", **options).success()["success"].item()


def test_under_flat_priors_the_contrast_is_a_difference_of_two_t_variables():
    fit = pa.fit_trial("mean ~ arm", FAULTS / "welch.csv", n="n", sd="sd", prior_residual_sd="flat", draws=5000)
    variance = sum(sd**2 * (n - 1) / n / (n - 4) for sd, n in ((6, 25), (2, 75)))  # each has n - 2 df
    assert_moments(fit.contrasts().iloc[0], 1.6, np.sqrt(variance))


def test_with_a_shared_slope_the_variances_maximise_the_restricted_likelihood():
    table = patients(30)
    table["score"] += np.where(table["arm"] == "B", np.random.default_rng(1).normal(0, 12, 30), 0)
    x, y, arm = design_matrix(table, "age"), table["score"].to_numpy(), pd.factorize(table["arm"])[0]

    def solved(logs):
        weights = np.exp(-logs[arm])
        covariance = np.linalg.inv(x.T * weights @ x)
        beta = covariance @ (x.T * weights) @ y
        return beta, covariance, logs[arm].sum() - np.linalg.slogdet(covariance)[1] + weights @ (y - x @ beta) ** 2

    beta, covariance, _ = solved(optimize.minimize(lambda logs: solved(logs)[2], np.full(3, 3.0)).x)
    row = pa.fit_trial("score ~ arm + age", table, draws=50).maximum_likelihood().iloc[0]
    assert [row["estimate"], row["se"]] == pytest.approx([beta[1], covariance[1, 1] ** 0.5], rel=1e-4)


@pytest.mark.parametrize(("outcome", "options"), [("score", {}), ("falls", {"exposure": "years"})])
def test_the_spread_of_a_third_arm_cannot_move_a_contrast(outcome, options):
    table = patients(30)
    wider = table.assign(**{outcome: table[outcome] * np.where(table["arm"] == "C", 9, 1)})
    leaks = [pa.fit_trial(f"{outcome} ~ arm", data, draws=50, **options).leak(values=[]) for data in (table, wider)]
    assert leaks[1].link == "none"
    for name in ("mean", "lower", "ml_lower"):
        assert leaks[1].table[name].item() == pytest.approx(leaks[0].table[name].item(), abs=4 * leaks[0].error)


def test_an_arm_with_no_spread_of_its_own_needs_the_shared_sd():
    table = pd.DataFrame({"arm": list("AAAB"), "y": [1.5, 2.5, 2.0, 4.0]})
    with pytest.raises(pa.DataError, match=r"outcome of B exactly.*--residual-sd shared"):
        pa.fit_trial("y ~ arm", table)
    assert likelihood_interval("y ~ arm", table, residual_sd="shared")[0] == pytest.approx(2)
    with pytest.raises(pa.ModelError, match="--residual-sd has no meaning"):
        pa.fit_trial("cured ~ arm", patients(), residual_sd="shared")


def test_overdispersed_counts_get_the_variance_of_their_arms_means():
    counts = np.random.default_rng(2).negative_binomial(1, [[0.2], [0.4]], (2, 400))
    table = pd.DataFrame({"arm": np.repeat(["A", "B"], 400), "y": counts.ravel()})
    fit = pa.fit_trial("y ~ arm", table, likelihood="poisson", prior_intercept="flat", draws=5000)
    dispersion = counts.var(axis=1, ddof=1) / counts.mean(axis=1) * (1 + 5 / 399)
    shape = counts.sum(axis=1) / dispersion  # of each rate's gamma posterior
    mean = np.diff(special.digamma(shape) + np.log(dispersion)).item()
    assert_moments(fit.contrasts().iloc[0], mean, np.sqrt(special.polygamma(1, shape).sum()))
    assert fit.maximum_likelihood()["se"].item() == pytest.approx(np.sqrt((1 / shape).sum()))
    assert findings_of(fit, "fit.dispersion_allowed_for")[0].subjects == ("A", "B")
    plain = pa.fit_trial("y ~ arm", table, likelihood="poisson", dispersion="none", draws=50)
    assert plain.maximum_likelihood()["se"].item() == pytest.approx(np.sqrt((1 / counts.sum(axis=1)).sum()))


def test_totals_and_clusters_are_pointed_out_and_strata_in_the_formula_are_not():
    totals = pd.DataFrame({"arm": ["A", "B"], "y": [30, 20], "years": 50})
    assert findings_of(pa.fit_trial("y ~ arm", totals, exposure="years", draws=50), "fit.totals_only")
    groups = pd.DataFrame({"arm": list("AAABBB"), "site": list("xyzxyz"), "y": [10, 50, 80, 14, 57, 85], "n": 100})
    assert findings_of(pa.fit_trial("y ~ arm", groups, n="n", draws=50), "fit.overdispersed", "serious")
    assert not findings_of(pa.fit_trial("y ~ arm + site", groups, n="n", draws=50), "fit")


@pytest.mark.parametrize("header", ["patient", "Subject ID", "USUBJID", "pt_no", "id"])
def test_repeated_patients_stop_the_fit(header):
    table = pd.read_csv(FAULTS / "visits.csv").rename(columns={"patient": header})
    with pytest.raises(pa.DataError, match=r'40 values in 200 rows.*--where "visit=4".*--repeated-patients combine'):
        pa.fit_trial("y ~ arm", table)


def test_each_way_past_repeated_patients_works():
    path = FAULTS / "visits.csv"
    assert likelihood_interval("y ~ arm", path, repeated_patients="combine")[1:] == pytest.approx(
        [-0.59, 0.93], abs=0.005
    )
    for options, count in (({"where": "visit=4"}, 40), ({"repeated_patients": "separate"}, 200)):
        assert pa.fit_trial("y ~ arm", path, draws=50, **options).absolute()["patients"].sum() == count
    with pytest.raises(pa.DataError, match="differ in visit"):
        pa.fit_trial("y ~ arm + visit", path, repeated_patients="combine")


def test_a_patients_counts_and_exposures_add_up():
    table = patients(60).assign(patient=np.arange(60) % 30)
    totals = table.groupby(["patient", "arm"], as_index=False)[["falls", "years"]].sum()
    combined = likelihood_interval("falls ~ arm", table, exposure="years", repeated_patients="combine")
    assert combined == pytest.approx(likelihood_interval("falls ~ arm", totals, exposure="years"))


def test_a_crossover_trial_is_sent_to_the_paired_analysis():
    random = np.random.default_rng(3)
    y = random.normal(0, 5, 12) + random.normal([[0], [1]], 1, (2, 12))
    table = pd.DataFrame({"subject": np.tile(np.arange(12), 2), "arm": np.repeat(["A", "B"], 12), "y": y.ravel()})
    with pytest.raises(pa.DataError, match=r"add C\(subject\) to the formula and give --residual-sd shared"):
        pa.fit_trial("y ~ arm", table)
    paired = likelihood_interval("y ~ arm + C(subject)", table, residual_sd="shared")
    assert paired[1:] == pytest.approx(list(stats.ttest_rel(y[1], y[0]).confidence_interval()))
    with pytest.raises(pa.DataError, match="several arms"):
        pa.fit_trial("y ~ arm + C(subject)", table.assign(y=table["y"] > 0))


@pytest.mark.parametrize("row", ROWS, ids=[row.name for row in ROWS])
def test_every_row_of_the_coverage_table_aims_at_its_truth(row):
    truth, mean, sd, lower, upper = row.estimate(np.random.default_rng(1))
    assert lower < mean < upper
    assert abs(mean - truth) < 4 * sd
