"""Absolute rates under the default: each arm's own baseline, averaged over patients."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import binary, errors_apart, findings_of
from scipy import special, stats

import polyarm as pa
from polyarm.engine.links import LINKS
from polyarm.results.absolute import averaging
from polyarm.views.network.absolute import show_rate_contrasts, show_rates
from validation.simulating import SCENARIOS, simulate

FAULTS = Path(__file__).parents[1] / "faults" / "models"
COMMON = pa.Model(effects="common")


def risks(fit, **options):
    return fit.absolute(**options).set_index("treatment")


def nnt(fit):
    return -fit.absolute_effects().set_index("measure").loc["nnt", "median"]


def exact_trials(baselines, effect=-0.7, n=20_000, **covariates):
    """Two-arm trials whose counts are their expected values."""
    table = pd.DataFrame({"study": range(len(baselines)), "baseline": baselines, "n": n, **covariates})
    arms = [table.assign(treatment="Placebo"), table.assign(treatment="Drug", baseline=table["baseline"] + effect)]
    table = pd.concat(arms).sort_values("study", kind="stable")
    return table.assign(events=(table["n"] * special.expit(table["baseline"])).round()).drop(columns="baseline")


@pytest.mark.parametrize("measure", ["irr", "hr"])
def test_rates_over_person_time_give_no_number_needed_to_treat(measure):
    """One over a difference of rates is person-time, and changes with its unit."""
    table = pd.DataFrame({"study": "Ash", "treatment": ["Placebo", "Drug"], "events": [60, 40], "exposure": 1000})
    fit = pa.fit(pa.read(table, measure=measure), COMMON, seed=1)
    assert list(fit.absolute_effects()["measure"]) == ["difference", "ratio"]


def test_trials_at_low_and_high_risk_give_what_they_observed():
    fit = pa.fit(pa.read(FAULTS / "absolute.csv"))
    table = risks(fit)
    assert table.loc["Drug", "mean"] == pytest.approx(0.159, abs=0.005)
    assert -1 / fit.absolute_effects()["mean"][0] == pytest.approx(8.6, abs=0.3)
    assert nnt(fit) == pytest.approx(8.6, abs=0.6)
    assert list(table.loc["Placebo", ["lowest_study", "highest_study"]]) == pytest.approx([0.02, 0.7], abs=0.005)
    assert "Placebo ranges from 2.0% to 70.0%" in repr(fit)
    assert pa.joint_draws(fit)["risk[Drug]"].mean() == pytest.approx(table.loc["Drug", "mean"])
    assert risks(fit, absolute_from="rate_mean").loc["Drug", "median"] == pytest.approx(0.112, abs=0.003)


@pytest.mark.parametrize("count", [4, 12, 40])
def test_the_spread_is_that_of_a_t_interval_or_for_few_studies_of_rubins_bootstrap(count):
    observed = np.linspace(0.05, 0.6, count)
    row = risks(pa.fit(pa.read(exact_trials(special.logit(observed), n=10**6)), COMMON)).loc["Placebo"]
    student = stats.sem(observed) * stats.t.ppf(0.975, count - 1) / stats.norm.ppf(0.975)
    rubin = observed.std() / np.sqrt(count + 1)
    assert abs(row["mean"] - observed.mean()) < 4 * row["mcse"]
    assert row["sd"] == pytest.approx(student if count > 5 else rubin, rel=4 / np.sqrt(row["ess_bulk"]))


def test_one_study_gives_its_own_risks_and_says_so():
    fit = pa.fit(binary(("S", "Placebo", 30, 100), ("S", "Drug", 20, 100)), COMMON)
    np.testing.assert_allclose(fit.posterior.rates, special.expit(fit.posterior.predictors))
    assert "for that study's patients" in repr(fit)


@pytest.mark.parametrize(
    "name", [name for name in SCENARIOS if name not in ("contrasts", "regression", "sparse chain", "estimated SDs")]
)
def test_every_likelihood_averages_each_arms_own_rate(name):
    network, _ = simulate(SCENARIOS[name], np.random.default_rng(3))
    fit = pa.fit(network, SCENARIOS[name].model, draws=1000)
    posterior, arms = fit.posterior, np.flatnonzero(network.treatment == network.reference_index)
    sizes = next(size for size in (network.exposure, network.n, network.se**-2) if np.isfinite(size).all())[arms]
    baselines = (posterior.arm_predictors(arms) - posterior.cutpoints[:, :, None])[:, :, :, None]
    eta = baselines + posterior.levels[:, :, None]
    if SCENARIOS[name].options.get("regression") == "~ baseline_risk":
        slope = posterior.combine(fit.design.terms.reported["baseline_risk"][None])[:, :, None]
        active = np.arange(4)[:, None] != network.reference_index
        eta = eta + active * slope * (baselines - SCENARIOS[name].baseline)
    if name == "binomial, cloglog":
        eta = eta + np.log(np.average(network.time[arms], weights=sizes))
    own = LINKS[fit.design.scale.link].inverse(eta)
    if name == "multinomial":
        own = special.softmax(np.insert(eta, 0, 0.0, axis=4), axis=4).cumsum(axis=4)[..., :-1]
    table = fit.absolute()
    expected = np.average(own, axis=2, weights=sizes).mean(axis=(0, 1)).ravel()
    assert (np.abs(table["mean"] - expected) < 4 * table["mcse"]).all()
    assert (table["lowest_study"] < table["median"]).all()
    assert (table["median"] < table["highest_study"]).all()


def test_two_categories_give_the_effects_and_risks_of_the_binomial_model():
    table = pd.read_csv(FAULTS / "absolute.csv")
    counts = table.assign(others=table["n"] - table["events"]).drop(columns="n").rename(columns={"events": "ill"})
    first, second = pa.fit(pa.read(table), COMMON), pa.fit(pa.read(counts, categories="ill,others"), COMMON, seed=2)
    assert errors_apart(first.relative_effects(), second.relative_effects()) < 4
    assert errors_apart(first.absolute(), second.absolute()) < 4


def test_the_spread_does_not_depend_on_the_order_of_rows(smoking):
    first = risks(pa.fit(smoking))
    second = risks(pa.fit(pa.read(smoking.to_frame()[::-1]), seed=2)).loc[first.index]
    assert errors_apart(first, second) < 4
    assert (np.abs(first["sd"] / second["sd"] - 1) < 4 * np.sqrt(2 / first["ess_tail"])).all()


def test_a_level_takes_the_baseline_of_its_own_studies():
    fit = pa.fit(pa.read(FAULTS / "subgroup.csv"), pa.Model(effects="common", regression="~ severity"))
    mild = fit.reported(at={"severity": "mild"})
    assert risks(mild).loc["Placebo", "mean"] == pytest.approx(37 / 750, abs=0.001)
    assert nnt(mild) == pytest.approx(47, abs=2)
    assert risks(fit, at={"severity": "severe"}).loc["Placebo", "mean"] == pytest.approx(370 / 750, abs=0.002)
    pd.testing.assert_frame_equal(fit.absolute(), mild.absolute())  # the centre is one level too
    assert risks(mild, absolute_studies="D").loc["Placebo", "mean"] == pytest.approx(0.5, abs=0.02)


def test_a_number_takes_the_baseline_along_the_studies_trend_and_none_beyond_them():
    age = np.array([40, 44, 47, 52, 58, 63, 70.0])
    fit = pa.fit(pa.read(exact_trials(-2 + 0.1 * (age - 50), age=age)), pa.Model(effects="common", regression="~ age"))
    for wanted in (40, 50, 67):
        expected = special.expit(-2 + 0.1 * (wanted - 50) + np.array([0, -0.7]))
        assert list(risks(fit, at={"age": wanted})["median"]) == pytest.approx(expected, rel=0.02)
    beyond = fit.reported(at={"age": 80})
    with pytest.raises(pa.ModelError, match=r"age = 80 \(their age runs from 40 to 70\).*--absolute-rate"):
        beyond.absolute()
    assert beyond.to_dict()["absolute"] == []
    assert not [name for name in pa.joint_draws(beyond) if name.startswith("risk")]
    assert "No absolute rates" in next(show_rate_contrasts(beyond)).above[0]
    assert risks(beyond, absolute_rate=0.3).loc["Placebo", "median"] == pytest.approx(0.3)


def test_many_studies_follow_a_trend_that_bends():
    age = np.linspace(30, 80, 60)
    network = pa.read(exact_trials(-3 + 0.003 * (age - 55) ** 2, age=age))
    fit = pa.fit(network, pa.Model(effects="common", regression="~ age"), draws=500)
    overall = risks(fit, absolute_from="rate_mean").loc["Placebo", "median"]
    assert abs(risks(fit).loc["Placebo", "median"] - special.expit(-3)) < (overall - special.expit(-3)) / 4


def test_an_arm_without_events_does_not_tilt_the_trend():
    age = np.arange(40, 70, 3.0)
    table = exact_trials(np.full(len(age), -3.0), n=np.r_[10, np.full(len(age) - 1, 2000)], age=age)
    fit = pa.fit(pa.read(table), pa.Model(effects="common", regression="~ age"))
    assert table["events"].iloc[0] == 0
    assert risks(fit, at={"age": 44}).loc["Placebo", "median"] == pytest.approx(special.expit(-3), rel=0.05)


def test_a_placebos_dose_does_not_describe_its_study():
    table = exact_trials([-3, -3, -1, -1], dose=[10, 10, 20, 20])
    table["dose"] *= table["treatment"] == "Drug"
    fit = pa.fit(pa.read(table), pa.Model(effects="common", regression="~ dose", at={"dose": 20}))
    assert risks(fit).loc["Placebo", "median"] == pytest.approx(special.expit(-1), rel=0.01)


def test_levels_that_no_study_combines_give_multinomial_effects_but_no_rates(tmp_path):
    table = exact_trials([-3, -2, -1, 0], sex=list("ffmm"), site=list("abaa"))
    table = table.assign(a=table["events"] // 2, b=table["events"], c=table["n"]).drop(columns=["events", "n"])
    model = pa.Model(effects="common", regression="~ sex + site", at={"sex": "m", "site": "b"})
    fit = pa.fit(pa.read(table, categories="a,b,c"), model, draws=300)
    assert "has sex = m, site = b" in findings_of(fit, "data.no_baseline")[0].message
    assert len(fit.relative_effects()) == 2
    fit.save(tmp_path / "fit.nc")
    assert repr(pa.load(tmp_path / "fit.nc")) == repr(fit)


def test_a_stated_baseline_risk_is_the_baseline():
    baselines = np.linspace(-3, 0, 8)
    table = exact_trials(baselines, effect=-1 - 0.3 * baselines)
    fit = pa.fit(pa.read(table), pa.Model(effects="common", regression="~ baseline_risk"))
    stated = risks(fit, at={"baseline_risk": -2})["median"]
    assert list(stated) == pytest.approx(special.expit([-2, -2.4]), rel=0.01)
    assert risks(fit).loc["Drug", "mean"] == pytest.approx(special.expit(0.7 * baselines - 1).mean(), rel=0.02)
    assert "baseline_risk" not in next(show_rates(fit)).above[0]


def test_a_risk_above_one_in_one_study_is_found_although_the_average_is_below():
    rows = [("1", "Placebo", 100, 1000), ("1", "A", 200, 1000), ("2", "Placebo", 70, 100), ("2", "B", 60, 100)]
    fit = pa.fit(binary(*rows, ("3", "Placebo", 100, 1000), ("3", "B", 90, 1000)), pa.Model("common", link="log"))
    assert risks(fit).loc["A", "median"] < 0.5
    assert findings_of(fit, "fit.risk_above_one")[0].subjects == ("A",)


def test_risks_beyond_every_follow_up_are_a_caution():
    fit = pa.fit(pa.read(exact_trials([-2, -1], time=[1, 3])), COMMON)
    assert not findings_of(fit.reported(follow_up=3), "data.follow_up_extrapolated")
    assert findings_of(fit.reported(follow_up=10), "data.follow_up_extrapolated", "caution")


@pytest.mark.parametrize("likelihood", ["binomial", "ordered", "multinomial"])
def test_stand_ins_for_many_baselines_change_little(likelihood, monkeypatch):
    random = np.random.default_rng(1)
    table = exact_trials(random.normal(-1.5, 1.2, 400), n=random.integers(100, 400, 400))
    options = {}
    if likelihood != "binomial":
        rest = table["n"] - table["events"]
        middle = (rest * random.uniform(0.1, 0.9, 400).repeat(2)).round()
        table = table.assign(a=table["events"], b=middle, c=rest - middle).drop(columns=["events", "n"])
        options = {"categories": "a,b,c", "likelihood": likelihood}
    fit = pa.fit(pa.read(table, **options), COMMON, draws=500)
    exact = fit.absolute()
    monkeypatch.setattr(averaging, "_MOST_PAIRS", 1)
    stood_in = fit.absolute(absolute_from="studies")
    assert not exact["mean"].equals(stood_in["mean"])
    assert errors_apart(exact, stood_in) < 4
    assert (np.abs(stood_in["sd"] / exact["sd"] - 1) < 4 / np.sqrt(exact["ess_bulk"])).all()


def test_draws_are_marked_where_no_arm_bounds_the_baseline():
    rows = [("1", "Placebo", 0, 50), ("1", "Drug", 2, 50), ("2", "Placebo", 0, 40), ("2", "Drug", 1, 40)]
    assert "risk[Placebo] (not bounded)" in pa.joint_draws(pa.fit(binary(*rows), COMMON))
