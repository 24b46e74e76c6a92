import numpy as np
import pandas as pd
import pytest

import polyarm as pa
from tests.helpers import assert_moments, findings_of
from tests.trial.trials import PLACEMENTS, patients, three_arms

SUMMARIES = ["mean", "sd", "lower", "upper"]


@pytest.fixture(scope="module")
def leaks():
    return {name: three_arms(**options).leak() for name, options in PLACEMENTS.items()}


@pytest.fixture(scope="module")
def exact(shared):
    return pd.read_csv(shared / "reference/data/three_arm_exact.csv", index_col=["prior", "successes_c"])


@pytest.mark.parametrize("name", PLACEMENTS)
def test_the_sweep_matches_the_exact_posteriors_within_its_stated_error(leaks, exact, name):
    table = leaks[name].table.set_index("value").loc[exact.loc[name].index]
    for summary in SUMMARIES:
        rounding = 5e-5
        assert ((table[summary] - exact.loc[name, summary]).abs() < 4 * table[f"{summary}_error"] + rounding).all()
    assert leaks[name].error < 0.001


def test_under_the_defaults_the_third_arm_moves_nothing(leaks):
    table = leaks["per_arm_student_t"].table
    assert list(table["value"]) == list(range(11))
    assert set(table["mean"].round(3)) == {1.393}
    assert set(table["ml_estimate"].round(3)) == {1.386}


@pytest.mark.parametrize(
    ("name", "leaking"),
    [
        ("centred_student_t", True),
        ("uncentred_normal_effects", True),
        ("per_arm_student_t", False),
        ("uncentred_flat_effects", False),
    ],
)
def test_a_leak_is_reported_unasked_exactly_where_the_contrast_moves(leaks, name, leaking):
    assert leaks[name].leaks == leaking == (leaks[name].movement > 0.001)
    found = findings_of(three_arms(**PLACEMENTS[name]), "leak")
    assert [item.subjects for item in found] == [("B", "A", "C"), ("C", "A", "B")] * leaking


@pytest.mark.parametrize("name", ["centred_student_t", "uncentred_normal_effects"])
def test_the_predicted_change_is_within_a_fifth_of_the_exact_one(leaks, exact, name):
    others = [1, 3, 4, 5, 6, 7, 8, 9]
    change = exact.loc[name, "mean"][others] - exact.loc[name, "mean"][2]
    assert list(leaks[name].table["predicted_change"][others]) == pytest.approx(list(change), rel=0.2)


def test_the_explanation_is_exact_where_likelihood_and_priors_are_normal():
    table = pd.DataFrame({"arm": list("ABC"), "mean": [1.0, 3.0, -4.0], "n": 10**5, "sd": 300})
    priors = {"prior_on": "intercept", "prior_intercept": "normal(0, 3)", "prior_effects": "normal(0, 2)"}
    leak = pa.fit_trial("mean ~ arm", table, n="n", sd="sd", residual_sd="shared", **priors).leak(values=[])
    assert leak.prediction.flat == pytest.approx(2)
    assert leak.explanation()["shift"].abs().min() > 0.01
    assert leak.explanation()["shift"].sum() == pytest.approx(leak.table["mean"].item() - 2, abs=1e-3)


def test_a_sweep_marks_improper_points_and_goes_on(leaks):
    leak = leaks["uncentred_flat_effects"]
    assert list(leak.table["value"][leak.table["improper"]]) == [0, 10]
    assert leak.table["mean"].isna().equals(leak.table["improper"])
    assert "improper at 0 and 10" in leak.verdict


def test_a_success_rule_that_flips_is_serious():
    fit = three_arms(better="higher", threshold=-0.42, **PLACEMENTS["uncentred_normal_effects"])
    leak = fit.leak()
    assert list(leak.table["success"]) == [True] * 4 + [False] * 7  # the exact bound passes -0.42 between 3 and 4
    assert (
        "is met as observed, but would not be at 4, 5" in findings_of(fit, "leak.through_prior", "serious")[0].message
    )
    assert three_arms(better="lower", prior_on="centred").leak().flips is False


@pytest.mark.parametrize(
    ("formula", "options", "shared_"),
    [("score ~ arm", {"residual_sd": "shared"}, "residual SD"), ("cured ~ arm + age", {}, "slope on age")],
)
def test_a_link_by_design_is_not_called_a_fault(formula, options, shared_):
    fit = pa.fit_trial(formula, patients(45), **options)
    for finding in (*findings_of(fit, "leak"), fit.leak().finding):
        assert finding.severity == "note"
        assert shared_ in finding.message
        assert finding.code == "leak.by_design"


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("cured ~ arm + age + sex", {"prior_on": "centred"}),
        ("falls ~ arm * age", {"exposure": "years", "prior_on": "intercept", "prior_effects": "normal(0, 0.5)"}),
        ("score ~ arm + age", {"prior_on": "intercept", "prior_effects": "normal(0, 2)"}),
        ("score ~ arm + age", {"prior_on": "centred", "residual_sd": "shared"}),
        ("score ~ arm * age", {}),
        ("cured ~ arm", {"prior_on": "intercept", "prior_effects": "uniform(-2, 2)"}),
    ],
)
def test_integration_agrees_with_sampling(formula, options):
    fit = pa.fit_trial(formula, patients(45), **options)
    row = fit.leak("B", "C", "A", values=[]).table.iloc[0]
    assert_moments(fit.contrast("B", "C").iloc[0], row["mean"], row["sd"])
    share = fit.probability_above(row["lower"], "B", "C").iloc[0]
    assert abs(share["probability"] - 0.975) < 4 * share["mcse"]


def test_a_swept_point_is_the_fit_of_those_data():
    table, options = patients(30), {"prior_on": "intercept", "prior_effects": "normal(0, 2)"}
    fit = pa.fit_trial("score ~ arm", table, **options)
    moved = table.assign(score=table["score"] + 6 * (table["arm"] == "C"))
    swept = fit.leak(values=[fit.data.observed[2] + 6]).table
    refit = pa.fit_trial("score ~ arm", moved, **options).contrasts().iloc[0]
    assert_moments(refit, swept["mean"][1], swept["sd"][1])
    assert abs(swept["change"][1]) > 10 * refit["mcse"]


def test_events_are_swept_from_none_to_all_over_the_covariates():
    data = pa.fit_trial("cured ~ arm + age", patients(30)).data
    for value in range(11):
        changed = data.with_outcome(2, value)
        assert changed.observed == pytest.approx([*data.observed[:2], value])
        assert np.all((changed.outcome >= 0) & (changed.outcome <= changed.size))


@pytest.mark.parametrize(
    ("arms", "keywords", "message"),
    [(("B", "B"), {}, "three different"), (("D",), {}, "no arm 'D'"), ((), {"values": [11]}, "could have had")],
)
def test_a_faulty_sweep_is_refused(arms, keywords, message):
    with pytest.raises(pa.InputError, match=message):
        three_arms().leak(*arms, **keywords)
