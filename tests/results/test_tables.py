import json

import numpy as np
import pandas as pd
import pytest
from helpers import assert_moments, binary, errors_apart, findings_of
from scipy import special, stats

import polyarm as pa
from polyarm.rendering.numbers import interval
from validation.simulating import SCENARIOS, simulate

GROUP, NONE = "Group counselling", "No intervention"


@pytest.fixture(scope="module")
def fit(smoking):
    return pa.fit(smoking)


def test_a_contrast_is_the_first_minus_the_second_and_the_league_is_row_against_column(fit):
    row = fit.contrast(GROUP, NONE).iloc[0]
    assert row["mean"] == pytest.approx(-fit.contrast(NONE, GROUP).iloc[0]["mean"])
    assert row["lower"] > 0
    assert fit.league().loc[GROUP, NONE] == interval(row["median"], row["lower"], row["upper"], "ratio")
    assert fit.league().loc[NONE, GROUP] == interval(-row["median"], -row["upper"], -row["lower"], "ratio")
    assert fit.probability_above(row["upper"], GROUP).iloc[0]["probability"] == pytest.approx(0.025, abs=2e-4)


def test_ranks_follow_the_direction_and_the_subset(fit, smoking):
    ranks = fit.ranks().set_index("treatment")
    assert ranks.index[0] == GROUP
    np.testing.assert_allclose(np.sum(ranks["probabilities"].tolist(), axis=0), 1)
    np.testing.assert_allclose(ranks["sucra"], np.cumsum(ranks["probabilities"].tolist(), axis=1)[:, :-1].mean(axis=1))
    lower = pa.fit(pa.read(smoking.to_frame(), better="lower")).ranks().set_index("treatment")
    np.testing.assert_allclose(lower["sucra"][ranks.index], 1 - ranks["sucra"])
    two = fit.ranks(["Self-help", GROUP]).set_index("treatment")
    assert two.loc[GROUP, "p_best"] == fit.probability_above(0, GROUP, "Self-help").iloc[0]["probability"]
    unranked = pa.fit(pa.read(smoking.to_frame()))
    assert unranked.to_dict()["ranks"] == []
    assert "--better higher" in repr(unranked)


def test_treatments_with_one_class_effect_share_their_ranks():
    network, _ = simulate(SCENARIOS["binomial, logit"], np.random.default_rng(1))
    ranks = pa.fit(network, pa.Model(class_effects="common")).ranks().set_index("treatment")
    assert ranks.loc["A", "probabilities"] == ranks.loc["B", "probabilities"]
    assert not findings_of(pa.fit(network, pa.Model(class_effects="exchangeable")), "unidentified")


def test_each_baseline_for_absolute_rates(fit, smoking):
    def baseline(**options):
        return fit.absolute(**options).set_index("treatment").loc[NONE]

    arms = smoking.treatment == smoking.reference_index
    eta = fit.posterior.predictors[:, :, arms, 0]
    pooled = np.average(special.expit(eta), 2, smoking.n[arms]).mean()
    assert baseline(absolute_from="rate_mean")["mean"] == pytest.approx(pooled)
    assert abs(baseline()["mean"] - pooled) < 4 * baseline()["mcse"]
    assert baseline(absolute_from="link_mean")["mean"] == pytest.approx(special.expit(eta.mean(axis=2)).mean())
    assert baseline(absolute_studies=[smoking.studies[0]])["mean"] == pytest.approx(special.expit(eta[:, :, 0]).mean())
    assert baseline(absolute_rate=0.2)["median"] == pytest.approx(0.2)
    given = stats.norm(-2, 0.5)
    mean = given.expect(special.expit)
    assert_moments(
        baseline(absolute_baseline="normal(-2, 0.5)"),
        mean,
        np.sqrt(given.expect(lambda x: (special.expit(x) - mean) ** 2)),
    )


def test_the_separate_baseline_model_matches_quadrature(fit, smoking):
    arms = smoking.treatment == smoking.reference_index
    mean, sd = np.meshgrid(np.linspace(-4, -1, 61), np.linspace(0.05, 1.5, 59))
    eta = np.linspace(-8, 1, 451)
    studies = stats.binom.pmf(smoking.events[arms, None], smoking.n[arms, None], special.expit(eta))
    total = np.log(stats.norm.pdf(eta, mean[..., None], sd[..., None]) @ studies.T).sum(axis=2)
    weights = special.softmax(total + stats.norm.logpdf(mean, 0, 10) + stats.norm.logpdf(sd, 0, 2.5))
    row = fit.absolute(absolute_from="random_mean").set_index("treatment").loc[NONE]
    assert abs(row["mean"] - (weights * special.expit(mean)).sum()) < 4 * row["mcse"]
    assert fit.absolute(absolute_from="random_new").set_index("treatment").loc[NONE, "sd"] > 3 * row["sd"]


def test_risk_difference_ratio_and_number_needed_to_treat(fit):
    table = fit.absolute_effects(absolute_rate=0.1).query("treatment == @GROUP").set_index("measure")
    risk = special.expit(
        special.logit(0.1) + fit.contrast(GROUP, NONE).iloc[0][["lower", "median", "upper"]].to_numpy(float)
    )
    expected = [risk - 0.1, risk / 0.1, 1 / (risk - 0.1)[::-1]]
    np.testing.assert_allclose(
        table.loc[["difference", "ratio", "nnt"], ["lower", "median", "upper"]], expected, rtol=1e-5
    )


def test_loo_matches_leaving_each_study_out_exactly():
    y, se = np.array([0.1, 0.5, -0.2, 0.4, 0.3, 0.0]), np.array([0.3, 0.35, 0.3, 0.4, 0.3, 0.25])
    network = pa.read(pd.DataFrame({"study": list("abcdef"), "yi": y, "sei": se}), measure="or")
    common = pa.fit(network, pa.Model(effects="common"))
    others = (se**-2).sum() - se**-2 + 0.01
    exact = stats.norm.logpdf(y, ((y / se**2).sum() - y / se**2) / others, np.sqrt(1 / others + se**2))
    np.testing.assert_allclose(common.loo()["elpd"], exact, atol=0.03)
    assert common.dic()["pd"] == pytest.approx(1, abs=0.08)
    table = pa.compare(common=common, random=pa.fit(network))
    assert table["model"].tolist() == ["common", "random"]
    assert table["elpd_loo"][0] == pytest.approx(exact.sum(), abs=0.1)


def test_fits_to_other_numbers_are_not_compared(fit, smoking):
    with pytest.raises(pa.ModelError, match="same numbers"):
        pa.compare(fit, pa.fit(smoking, pa.Model(zero_correction=1)))


def test_effects_at_other_covariate_values_equal_those_of_a_model_centred_there():
    network, _ = simulate(SCENARIOS["regression"], np.random.default_rng(2))
    wide = pa.Priors(effects=pa.Normal(0, 1000))
    moved = pa.fit(network, pa.Model(regression="~ dose + I(dose**2)", priors=wide)).relative_effects(at={"dose": 0.8})
    centred = pa.fit(network, pa.Model(regression="~ dose + I(dose**2)", centre="dose=0.8", priors=wide))
    assert errors_apart(moved, centred.relative_effects()) < 4
    assert "dose = 0.8" in repr(centred)


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_model_prints_and_gives_json(name):
    network, _ = simulate(SCENARIOS[name], np.random.default_rng(5))
    fit = pa.fit(network, SCENARIOS[name].model, draws=500)
    record = json.loads(json.dumps(fit.to_dict(), allow_nan=False))
    keys = "treatment versus outcome mean sd lower median upper mcse ess_bulk ess_tail rhat contraction bounded"
    assert list(record["relative_effects"][0]) == keys.split()
    assert len(record["ranks"]) == 4 * len(fit.posterior.effect_outcomes)
    assert all(use["sits_on"] in repr(fit) for use in record["priors"])


def test_labels_stay_text_in_a_notebook_and_a_terminal():
    fit = pa.fit(binary(("1", "<b>x</b>", 5, 20), ("1", "[red]y\x1b[2J", 8, 20)))
    assert "<b>" not in fit._repr_html_()
    assert "[red]y" in repr(fit)
    assert "\x1b" not in repr(fit)


def test_changing_a_table_does_not_change_the_next_one():
    fit = pa.fit(binary((1, "Placebo", 5, 40), (1, "Drug", 9, 40), better="higher"), draws=100)
    for table in (fit.relative_effects, fit.absolute, fit.ranks):
        first = table()
        kept = first.copy()
        first.loc[:, "mcse"] = 0.0
        assert table().equals(kept)
