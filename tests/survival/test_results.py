"""The tables of survival curves, against closed forms and a known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import gamma, gammainc

import polyarm as pa
from polyarm.examples import FOLDER
from polyarm.results.survival.medians import median_times
from polyarm.results.survival.tables import summarise_times
from validation import survival_example
from validation.survival_example import true_survival


def arm(study, treatment, count, level, shape, end, cured=0.0):
    random = np.random.default_rng(list(f"{study}{treatment}".encode()))
    times = 12 * (random.exponential(size=count) / level) ** (1 / shape)
    times[random.random(count) < cured] = np.inf
    ends = end * random.uniform(0.6, 1, count)
    return pd.DataFrame(
        {"study": study, "treatment": treatment, "time": np.minimum(times, ends), "status": 1 * (times <= ends)}
    )


def fitted(rows, draws=200, better="lower", **model):
    network = pa.read(rows, reference="Placebo", better=better)
    return pa.fit(network, pa.Model(effects="common", **model), draws=draws, chains=2)


@pytest.fixture(scope="module")
def rows():
    """A study with a steep start and one with a late fall, of very different risks."""
    steep = [arm("Steep", "Placebo", 120, 1.5, 0.4, 30), arm("Steep", "A", 120, 0.9, 0.4, 30)]
    return pd.concat([*steep, arm("Late", "Placebo", 80, 0.1, 3, 40), arm("Late", "B", 80, 0.02, 3, 20)])


@pytest.fixture(scope="module")
def weibull(rows):
    return fitted(rows, survival="weibull")


def weibull_parts(fit, place):
    """An arm's cumulative hazard at time 1, and its shape, from the draws of its predictors."""
    level, log_shape = fit.posterior.predictors[:, :, place].reshape(-1, 2).T
    reference = fit.design.shapes.curves.timings[fit.network.study[place]].reference
    return np.exp(level) / reference ** np.exp(log_shape), np.exp(log_shape)


@pytest.mark.parametrize("place", range(4))
def test_a_weibull_has_its_closed_forms(weibull, place):
    network = weibull.network
    draws = weibull.reported(population=network.studies[network.study[place]]).curves.draws
    rate, shape = weibull_parts(weibull, place)
    treatment = network.treatment[place]
    assert draws.survival(np.array([0.0, 7.0]))[:, treatment, 1] == pytest.approx(np.exp(-rate * 7**shape))
    assert draws.median[:, treatment] == pytest.approx((np.log(2) / rate) ** (1 / shape))
    for horizon in (0.5, 25, 600):
        exact = gamma(1 + 1 / shape) * gammainc(1 / shape, rate * horizon**shape) / rate ** (1 / shape)
        assert np.abs(draws.restricted_mean(horizon)[:, treatment] - exact).max() < 0.02 * exact.std()


def test_a_mixture_of_piecewise_curves_has_the_area_and_median_of_a_fine_grid(rows):
    draws = fitted(rows, draws=20, survival="piecewise").curves.draws
    grid = np.append(0, np.geomspace(1e-6, 200, 6000))
    survival = draws.survival(grid)
    areas = np.trapezoid(survival, grid)
    assert (np.abs(draws.restricted_mean(200) - areas) < 0.01 * areas.std(axis=0)).all()
    assert draws.restricted_mean(15) + draws.restricted_mean(200, 15) == pytest.approx(areas, rel=1e-3)
    medians = np.array([[np.interp(-0.5, -curve, grid) for curve in draw] for draw in survival])
    assert (np.abs(np.minimum(draws.median, grid[-1]) - medians) < 0.05 * medians.std(axis=0)).all()


def test_medians_are_found_far_from_those_of_the_few_draws():
    true = np.array([1.0, 1.1, 1e-3, 500.0, np.inf])

    def curves(medians):
        return lambda times: 0.5 ** (times / medians[:, None])

    assert median_times(curves(true[:2]), curves(true), 2.0) == pytest.approx(true)


def test_a_curve_that_levels_off_above_a_half_has_no_median():
    rows = pd.concat([arm("S", "Placebo", 300, 2, 1, 60, cured=0.2), arm("S", "A", 300, 2, 1, 60, cured=0.75)])
    fit = fitted(rows, survival="gompertz")
    placebo, cured = fit.median_survival().itertuples()
    assert placebo.upper < 12
    assert not placebo.beyond_follow_up
    assert (cured.lower, cured.p_reached, cured.beyond_follow_up) == (np.inf, 0, True)
    assert np.isnan(cured.mean)
    assert fit.to_dict()["median_survival"][1]["median"] is None
    assert "∞ (∞ to ∞)" in str(fit)
    assert fit.hazard_ratios(times=5000)["median"].item() == pytest.approx(fit.relative_effects()["median"].item())


def test_a_difference_of_two_infinite_medians_could_be_anything():
    draws = np.tile(np.linspace(1, 2, 100), (2, 1))[:, :, None]
    draws[:, ::10] = np.nan
    summary = summarise_times(draws)
    assert (summary.lower[0], summary.upper[0]) == (-np.inf, np.inf)
    assert np.isnan(summary.median[0])


def test_proportional_hazards_give_one_ratio_in_a_mixture_of_studies(weibull):
    effects = weibull.relative_effects().set_index("treatment")["median"]
    table = weibull.hazard_ratios(times=[0, 1, 10, 100])
    assert table["time"].tolist() == [1, 10, 100] * 2
    assert table["median"].to_numpy() == pytest.approx(effects[table["treatment"]].to_numpy())
    logs = weibull.curves.draws.log_hazards(np.array([1.0, 30.0]))
    assert logs[:, 1, 0] - logs[:, 0, 0] == pytest.approx(logs[:, 1, 1] - logs[:, 0, 1])


def test_defaults_are_within_follow_up_and_later_rows_are_marked(weibull, rows):
    end = rows[rows["treatment"] == "B"]["time"].max()
    assert weibull.survival()["time"].max() == weibull.restricted_mean()["horizon"].max() == end
    assert not pd.concat([weibull.survival(), weibull.restricted_mean()])["beyond_follow_up"].any()
    for table in (weibull.survival(times=22), weibull.hazard_ratios(times=22), weibull.restricted_mean(horizon=22)):
        assert table["treatment"][table["beyond_follow_up"]].tolist() == ["B"]
    assert weibull.survival(times=35)["beyond_follow_up"].all()
    assert weibull.survival(times=35, population="Late")["beyond_follow_up"].tolist() == [False, True, True]


def test_the_unit_of_time_changes_only_the_unit(weibull, rows):
    days = fitted(rows.assign(time=rows["time"] * 30.4), survival="weibull")
    assert days.survival()["time"].to_numpy() == pytest.approx(30.4 * weibull.survival()["time"].to_numpy())
    for name, factor in (("survival", 1), ("restricted_mean", 30.4), ("median_survival", 30.4)):
        one, other = getattr(weibull, name)(), getattr(days, name)()
        assert (abs(other["mean"] / factor - one["mean"]) < 4 * np.hypot(one["mcse"], other["mcse"] / factor)).all()


def test_differences_follow_the_focus_and_ranks_follow_better(weibull):
    means = weibull.restricted_mean().set_index("treatment")["mean"]
    table = weibull.survival_differences(focus="A").query("measure == 'restricted_mean'")
    assert table["mean"].to_numpy() == pytest.approx((means["A"] - means[["Placebo", "B"]]).to_numpy())
    assert weibull.restricted_mean_ranks()["treatment"].tolist() == ["B", "A", "Placebo"]
    assert weibull.restricted_mean_ranks()["sucra"].tolist() == weibull.ranks()["sucra"].tolist()


def test_time_ratios_and_hazard_ratios_point_opposite_ways(rows):
    fit = fitted(rows, draws=100, better="higher", survival="log_logistic")
    assert (fit.relative_effects()["lower"] > 0).all()
    assert (fit.hazard_ratios()["median"] < 0).all()
    assert fit.restricted_mean_ranks()["treatment"][0] == fit.ranks()["treatment"][0] == "Placebo"
    text = " ".join(str(fit).split())
    assert "a shorter time to the event, is better" in text
    assert "A time ratio above 1 means a longer time" in text


def test_a_treatment_without_events_has_no_figures(rows):
    fit = fitted(rows.assign(status=rows["status"].where(rows["treatment"] != "B", 0)), draws=50, survival="weibull")
    for table in (fit.survival(), fit.median_survival(), fit.survival_differences(), fit.hazard_ratios()):
        assert (table["bounded"] == (table["treatment"] != "B")).all()
    assert "B" not in fit.restricted_mean_ranks(bounded=True)["treatment"].tolist()
    assert pa.joint_draws(fit, 2).columns[-1].endswith("(not bounded)")


def test_a_shape_for_each_arm_gives_curves_only_where_there_are_arms(rows):
    fit = fitted(rows, survival="weibull", hazards="by_arm")
    assert set(fit.survival()["treatment"]) == {"Placebo"}
    assert "There is no curve for A and B" in str(fit)
    own = fit.reported(population="Steep", horizon=15)
    record = own.to_dict()
    assert record["curves"]["without_curve"] == ["B"]
    assert record["study_restricted_means"][0]["mean"] == pytest.approx(record["survival_differences"][0]["mean"])
    assert [row["median"] for row in record["shapes"]] == pytest.approx([0.4, 0.4, 3, 3], rel=0.4)
    assert pa.joint_draws(own, 2)["survival[B] (no curve in this population)"].isna().all()


def test_the_example_gives_back_its_truth():
    tables = survival_example.tables()
    for name, table in tables.items():
        pd.testing.assert_frame_equal(pd.read_csv(FOLDER / "survival" / name), table, check_dtype=False)
    rebuilt = pa.reconstruct(tables["survival_curves.csv"], tables["survival_at_risk.csv"])
    network = pa.read(pd.concat([tables["survival_patients.csv"], rebuilt]), reference="Standard")
    fit = pa.fit(network, pa.Model(effects="common", survival="weibull", hazards="varying"), draws=200, chains=2)
    grid = np.linspace(0, 30, 3001)
    for row in fit.restricted_mean(population="Alder", horizon=30).itertuples():
        assert abs(row.mean - np.trapezoid(true_survival("Alder", row.treatment, grid), grid)) < 3 * row.sd
    for row in fit.hazard_ratios(times=[2, 24]).query("treatment == 'Immune'").itertuples():
        assert abs(row.mean - np.log(0.85 * 0.75 / 1.3 * (row.time / 12) ** -0.55)) < 3 * row.sd
    assert "cumulative_hazards_at_time" in pa.joint_draws(fit, 1).columns[3]


@pytest.mark.parametrize(
    ("given", "times"),
    [("0:3:1", (0, 1, 2, 3)), ("0:0.3:0.1, 7", (0, 0.1, 0.2, 0.3, 7)), ("1:1.5:1/4", (1, 1.25, 1.5)), (6, (6,))],
)
def test_times_may_be_a_grid(given, times):
    assert pa.Model(times=given).times == times


@pytest.mark.parametrize("given", ["0:480", "5:1:1", "0:1:0", "0:1:1/0", "0:1e9:1", "-1:5:1", "a:b:c"])
def test_a_bad_grid_is_refused(given):
    with pytest.raises(pa.InputError, match="--times"):
        pa.Model(times=given)


def test_other_data_have_no_curves(smoking, weibull):
    with pytest.raises(pa.ModelError, match="time and a status"):
        pa.fit(smoking, draws=20).survival()
    with pytest.raises(pa.ModelError, match="Unrelated"):
        pa.fit(weibull.network, replace(weibull.model, consistency="unrelated"), draws=20).median_survival()
