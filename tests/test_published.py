import numpy as np
import pytest

from validation import published
from validation.agreement import AT_THE_EDGE, check_case
from validation.cases import load_cases
from validation.survival_cases import as_its_source

CASES = load_cases()


@pytest.mark.parametrize("name", CASES or ["none found"])
def test_reference_case(shared, name):
    with as_its_source(CASES[name]):
        figures = check_case(CASES[name])
    assert figures
    second_opinions = AT_THE_EDGE if name == "atrial_fibrillation_class_interactions" else {}
    for item in (figure for figure in figures if not figure.agrees):
        key = item.origin, item.quantity, item.label, item.statistic
        assert key in second_opinions, item
        assert item.low < second_opinions[key] < item.high


def test_a_case_fails_under_a_model_that_is_not_its_own(shared):
    figures = check_case(
        {**CASES["smoking_random"], "priors": {**CASES["smoking_random"]["priors"], "tau": "half_normal(0.3)"}}
    )
    assert {figure.origin for figure in figures if not figure.agrees} == {"publication", "multinma"}


def test_a_case_of_patients_fails_in_another_population(shared):
    case = CASES["plaque_psoriasis_binary_common"]
    heavier = {"target": case["populations"]["target"] | {"weight_mean": 120}}
    missed = [figure for figure in check_case({**case, "populations": heavier}) if not figure.agrees]
    assert missed
    assert all(figure.label.endswith("target") for figure in missed)


def test_the_spline_prior_as_stated_gives_the_effects_but_not_the_sds_of_the_source(shared):
    figures = check_case(CASES["ndmm_unadjusted"])
    assert all(figure.agrees for figure in figures if figure.quantity == "relative_effect")
    means = {item.label: item for item in figures if (item.quantity, item.statistic) == ("spline_sd", "mean")}
    assert not means["Jackson2019"].agrees
    by_stan = {"Attal2012": 0.91, "McCarthy2012": 1.60, "Palumbo2014": 0.66, "Jackson2019": 0.59, "Morgan2012": 1.20}
    for study, mean in by_stan.items():
        assert means[study].low < mean < means[study].high


def test_myeloma_matches_the_paper():
    table = published.myeloma_beside_paper(published.fit_myeloma())
    assert len(table) == 16
    assert (table["mean"] - table["rate_percent"]).abs().mean() < 0.5
    assert (
        np.abs(table[["lower", "upper"]].to_numpy() - table[["lower_percent", "upper_percent"]].to_numpy()).mean() < 1.5
    )
    assert (table["sucra"] - table["sucra_percent"]).abs().max() < 1.5
    assert table["p_best"][["PomBorDex", "CarLenDex"]].tolist() == pytest.approx([47, 38.5], abs=1.5)


@pytest.mark.parametrize("correction", [0, 0.5, 1, 2, 3])
@pytest.mark.parametrize("prior_sd", [31.62, 2.5])
def test_myeloma_matches_an_independent_refit(shared, prior_sd, correction):
    refit = published.myeloma_refits()[prior_sd, correction]
    ours = published.rates_and_ranks(published.fit_myeloma(prior_sd, correction, draws=10_000)).loc[refit.index]
    allowed = 0.05 if (prior_sd, correction) == (31.62, 0) else 0.015  # the refit's own allowance
    assert (ours["p_best"] - refit["p_best"]).abs().max() < allowed
    assert (ours["sucra"] - refit["sucra"]).abs().max() < allowed
    if allowed < 0.05:  # the refit gives no MCSE, so take it as 10,000 effective draws of its 100,000
        assert ((ours["mean"] - refit["rate"]).abs() < 4 * np.hypot(ours["mcse"], ours["sd"] / 100)).all()


@pytest.mark.parametrize(("data", "eta"), [("multiarm_binary", 1), ("multiarm_binary", 4), ("multiarm_continuous", 1)])
def test_the_lkj_model_matches_an_independent_refit(shared, data, eta):
    table = published.multiarm_beside_refit(data, eta)
    assert len(table) == 12
    assert table["z"].abs().max() < 4
    error = np.hypot(
        table["mcse"] / table["sd"], table["our_ess_tail"] ** -0.5
    )  # in SDs; a 2.5% quantile has 2.7 of it
    assert ((table["sd_ratio"] - 1).abs() < 4 * error).all()
    for bound in ("lower", "upper"):
        assert ((table[f"our_{bound}"] - table[bound]).abs() < 4 * 2.7 * error * table["sd"]).all()
