"""Inputs on which a default model once gave a plausible wrong answer, with the right one from elsewhere."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import binary, errors_apart, findings_of
from scipy import special

import polyarm as pa
from polyarm.model.design import build_design

FAULTS = Path(__file__).parents[1] / "faults" / "models"
ON_RISK = pa.Model(regression="~ baseline_risk")
ENDS = ["median", "lower", "upper"]


def ends(table):
    return table[ENDS].to_numpy()[0]


def assert_near(found, wanted, table, rounding):
    """Within `rounding` and four Monte Carlo errors of a 2.5% quantile, which has 2.7 times those of a mean."""
    row = table.iloc[0]
    assert found == pytest.approx(wanted, abs=rounding + 4 * 2.7 * row["sd"] / np.sqrt(row["ess_tail"]))


def test_one_true_baseline_gives_no_slope():
    fit = pa.fit(pa.read(FAULTS / "baseline_risk.csv"), ON_RISK)
    assert fit.reliable
    assert_near(ends(fit.coefficients()), [-0.8, -12, 11], fit.coefficients(), 1.0)  # JAGS


def test_baselines_that_differ_by_treatment_give_no_slope():
    """Every log odds ratio is 0. With one mean for all baselines, B against A comes out near 1."""
    random, rows = np.random.default_rng(1), []
    for study in range(200):
        active, baseline = ("A", -2.5) if study % 2 else ("B", -0.5)
        risk = special.expit(random.normal(baseline, 0.3))
        rows += [(study, name, random.binomial(60, risk), 60) for name in ("Placebo", active)]
    fit = pa.fit(binary(*rows), ON_RISK, draws=1000)
    for table in (fit.contrast("B", "A"), fit.coefficients()):
        assert abs(table["mean"].item()) < 2.5 * table["sd"].item()


def test_a_year_and_its_square_give_the_curve_of_centred_ones():
    year = np.arange(1990, 2021)
    effects = pd.DataFrame({"study": year, "year": year, "yi": 0.008 * (year - 2005) ** 2 - 0.8, "sei": 0.2})
    fit = pa.fit(pa.read(effects, measure="or"), pa.Model(effects="common", regression="~ year + I(year**2)"))
    square = fit.coefficients().iloc[1]
    assert abs(square["mean"] - 0.008) < 0.2 * square["sd"]


def test_standardised_means_have_no_baseline_risk():
    with pytest.raises(pa.ModelError, match="--measure md"):
        pa.fit(pa.read(FAULTS / "smd_big.csv", measure="smd"), ON_RISK)


def test_covariates_made_from_the_controls_counts_are_caught():
    table, model = pd.read_csv(FAULTS / "baseline_risk.csv"), pa.Model(regression="~ x")
    events = table.groupby("study")["events"].transform("first")
    with pytest.raises(pa.ModelError, match="baseline_risk"):
        pa.fit(pa.read(table.assign(x=events)), model)
    halves = pa.fit(pa.read(table.assign(x=np.where(events > events.median(), "high", "low"))), model)
    assert findings_of(halves, "data.splits_controls", "serious")
    assert not findings_of(pa.fit(pa.read(table.assign(x=np.arange(40) // 20)), model), "data", "serious")


def test_sds_that_plainly_depart_from_the_pattern_are_kept():
    sds = np.tile([3.0, 1.0, 1.0, 3.0], 10)
    arms = pd.DataFrame(
        {"study": np.arange(40) // 2, "treatment": ["Placebo", "Drug"] * 20, "mean": 0, "sd": sds, "n": 20}
    )
    se = 1 / build_design(pa.read(arms), pa.Model()).observations.data[:, 1]
    assert (np.abs(np.log(se[::2] / se[1::2])) > np.log(2.5)).all()  # of the true 3; the pattern has 1


def test_independent_baselines_come_with_the_other_answer():
    fit = pa.fit(pa.read(FAULTS / "baseline_risk.csv"), replace(ON_RISK, baselines="independent"))
    assert ends(fit.coefficients())[2] < 0
    (finding,) = findings_of(fit, "baselines", "serious")
    assert finding.code == "baselines.independent"


def test_many_small_trials_agree_with_the_conditional_likelihood():
    network = pa.read(FAULTS / "small_arms.csv")
    table = pa.fit(network, pa.Model(effects="common")).relative_effects()
    assert_near(ends(table), np.log([3.14, 2.37, 4.17]), table, 0.15 * table["sd"].item())
    old = pa.fit(network, pa.Model(effects="common", priors=pa.Priors(baseline_on="mean"))).relative_effects()
    assert old["median"].item() - np.log(3.14) > 0.8 * table["sd"].item()


def test_the_stroke_units_agree_with_metafor(shared):
    network = pa.read(shared / "reference" / "data" / "stroke_units.csv", measure="smd")
    table = pa.fit(network, pa.Model(effects="common")).relative_effects()
    assert_near(ends(table), [-0.411, -0.531, -0.290], table, 0.005)


def test_a_large_smd_does_not_pass_for_heterogeneity():
    tau = pa.fit(pa.read(FAULTS / "smd_big.csv", measure="smd")).heterogeneity()
    assert ends(tau)[1] < 0.05
    assert abs(ends(tau)[0] - 0.27) < 0.5 * tau["sd"].item()  # metafor


def test_the_weights_of_smds_do_not_follow_their_estimates():
    network = pa.read(FAULTS / "smd_big.csv", measure="smd")
    assert np.ptp((build_design(network, pa.Model()).observations.data[:, 1] ** -2).reshape(-1, 2).sum(axis=1)) < 0.03


def test_sds_from_five_patients_do_not_pass_for_heterogeneity():
    """The reference is the same data with their true SD, which leaves only the noise in the means."""
    random, taus = np.random.default_rng(1), []
    for _ in range(30):
        patients = random.normal(size=(40, 5))
        arms = pd.DataFrame({"study": np.arange(40) // 2, "treatment": ["Placebo", "Drug"] * 20, "n": 5})
        arms = arms.assign(mean=patients.mean(axis=1), sd=patients.std(axis=1, ddof=1))
        fits = [(arms, "estimated"), (arms.assign(sd=1.0), "known"), (arms, "known")]
        taus.append([pa.fit(pa.read(a), pa.Model(arm_sd=how), draws=300).posterior.taus.mean() for a, how in fits])
    estimated, true, as_known = np.mean(taus, axis=0)
    assert abs(estimated - true) < 0.25 * (as_known - true)
    assert ends(pa.fit(pa.read(FAULTS / "md_n5.csv")).heterogeneity())[1] < 0.1


def test_taus_by_class_are_told_apart_within_three_arm_trials():
    fit = pa.fit(pa.read(FAULTS / "by_class.csv"), pa.Model(heterogeneity="by_class"))
    _, lower, upper = ends(fit.heterogeneity().query("parameter == 'tau[other vs other]'"))
    assert lower < 0.05 < upper < 0.2
    assert np.exp(ends(fit.contrast("B", "A"))) == pytest.approx([0.83, 0.78, 0.88], abs=0.01)


def test_three_classes_in_one_study_are_refused():
    table = pd.read_csv(FAULTS / "by_class.csv")
    with pytest.raises(pa.ModelError, match="three classes"):
        pa.fit(pa.read(table.assign(**{"class": table["treatment"]})), pa.Model(heterogeneity="by_class"))


@pytest.mark.parametrize(
    ("name", "read", "model"),
    [
        ("small_arms.csv", {}, pa.Model()),
        ("md_n5.csv", {}, pa.Model()),
        ("smd_big.csv", {"measure": "smd"}, pa.Model()),
        ("by_class.csv", {}, pa.Model(heterogeneity="by_class")),
    ],
)
def test_rows_names_and_the_reference_change_nothing(name, read, model):
    table = pd.read_csv(FAULTS / name)
    table["class"] = table["treatment"] == "Placebo"
    active = table["treatment"].iloc[-1]
    other = table.sample(frac=1, random_state=1).replace({"treatment": {"Placebo": "Z"}})
    one = pa.fit(pa.read(table, **read), model)
    two = pa.fit(pa.read(other, reference=active, **read), model, seed=2)
    assert errors_apart(one.contrast(active, "Placebo"), two.contrast(active, "Z")) < 4
    assert errors_apart(one.heterogeneity(), two.heterogeneity()) < 4
