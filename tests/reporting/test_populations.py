"""What is printed, drawn and exported of a model of the patients' own covariates."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import polyarm as pa
from polyarm.rendering.columns import Label, Status
from polyarm.rendering.html.page import as_html
from polyarm.rendering.pages import tables_of
from polyarm.rendering.sections import Section
from polyarm.results.description import describe_condition, describe_each

STUDIES = {"S1": ("AB", 45), "S2": ("AC", 60), "S3": ("ABC", 52), "S4": ("AB", 66)}
TARGET = {"age_mean": 64, "age_sd": 7, "male": 0.3}
SAMPLING = {"draws": 300, "ess": 100}


def simulated():
    """Treatment adds 1 at age 55, and 0.05 more for each year. The outcome's residual SD is 0.5."""
    random, arms = np.random.default_rng(5), []
    for study, (treatments, mean) in STUDIES.items():
        for treatment in treatments:
            age, male = random.normal(mean, 9, 60).round(5), random.integers(0, 2, 60)
            level = 0.1 * (age - 55) + 0.4 * male + (treatment != "A") * (1 + 0.05 * (age - 55))
            outcomes = {"outcome": level + random.normal(0, 0.5, 60), "events": 1 * (level > random.logistic(size=60))}
            arms.append(pd.DataFrame({"study": study, "treatment": treatment, "age": age, "male": male, **outcomes}))
    return pd.concat(arms, ignore_index=True)


PATIENTS = simulated()
OWN = PATIENTS[PATIENTS["study"] != "S4"].drop(columns="outcome")
TOTALS = (
    PATIENTS[PATIENTS["study"] == "S4"]
    .groupby(["study", "treatment"], as_index=False)
    .agg(
        events=("events", "sum"),
        n=("age", "size"),
        age_mean=("age", "mean"),
        age_sd=("age", "std"),
        male=("male", "mean"),
    )
)


def fitted(data, **options):
    return pa.fit(pa.read(data, reference="A", better="higher"), pa.Model(effects="common", **options), **SAMPLING)


@pytest.fixture(scope="module")
def fit():
    return fitted([OWN, TOTALS], regression="~ age + male")


@pytest.fixture(scope="module")
def continuous():
    return fitted(PATIENTS.drop(columns="events"), regression="~ age")


def words(section):
    return " ".join([*section.above, *section.below])


def prose(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text))


def drawn(figure, gid):
    return figure.findobj(lambda artist: artist.get_gid() == gid)


def test_every_table_says_which_effect_it_has_and_for_whom(fit):
    further = {"league": True, "contrast": "B,C", "threshold": 0.1, "absolute_effects": True, "rank_among": "B,C"}
    document = fit.reported(population="S4").document(**further)
    told = {section.key: words(section) for section in document.sections()}
    sheets = document.sheets()
    estimands = {
        "conditional": ["relative_effects", "ranks", "ranks_among", "league", "contrast", "probability_above"],
        "marginal": ["marginal_effects", "absolute", "absolute_effects"],
    }
    for estimand, keys in estimands.items():
        for key in keys:
            assert estimand in told[key], key
            assert "the patients of S4" in told[key], key
            assert set(sheets[key]["estimand"] + ": " + sheets[key]["population"]) == {
                f"{estimand}: the patients of S4"
            }
    assert "conditional, at the mean covariates of the patients of S4" in sheets["league_table"].columns[0]


@pytest.mark.parametrize("name", ["relative_effects", "league", "ranks", "comparisons", "marginal_effects", "absolute"])
def test_so_does_every_figure(fit, name):
    told = prose(getattr(pa.plots, name)(fit.reported(population="S4")))
    assert ("marginal" if name in ("marginal_effects", "absolute") else "conditional") in told
    assert "S4." in told


def test_fits_for_other_populations_are_told_apart(fit):
    other = fit.reported(population="S1")
    assert describe_condition(other) == " (conditional, at the mean covariates of the patients of S1)"
    assert "Both" not in describe_each({"Both": fit, "alike": fit})
    assert "Young: effects are conditional, at the mean covariates of the patients of S1." in describe_each(
        {"Base case": fit, "Young": other}
    )


def test_the_json_has_the_population_and_the_error_of_integration(fit):
    there = fit.reported(population=TARGET, absolute_rate=0.3)
    record = json.loads(json.dumps(there.to_dict(), allow_nan=False))
    assert record["population"]["means"] == pytest.approx({"age": 64, "male": 0.3}, abs=1e-3)
    assert record["at"] == record["population"]["means"]
    assert 0 < record["integration"]["error"] == fit.integration_error
    assert [row["mean"] for row in record["marginal_effects"]] == list(there.marginal_effects()["mean"])
    assert [row["kind"] for row in record["coefficients"]] == ["interaction"] * 2 + ["prognostic"] * 2


def test_without_a_baseline_it_says_how_to_give_one(fit):
    there = fit.reported(population=TARGET)
    assert there.to_dict()["marginal_effects"] == []
    assert "--absolute-rate" in words(next(item for item in there.sections() if item.key == "marginal_effects"))
    assert not [name for name in pa.joint_draws(there, 2) if name.startswith(("marginal", "risk"))]


def test_a_risk_that_was_given_adds_no_decimals(fit):
    rates = next(item for item in fit.reported(absolute_rate=0.05).sections() if item.key == "absolute")
    assert rates.rows[-1][1] == "5.0% (5.0% to 5.0%)"


def test_the_covariates_are_those_of_the_studies(fit):
    table = pd.DataFrame(fit.to_dict()["covariates"]).dropna(subset="study").query("covariate == 'age'")
    ages = PATIENTS.groupby("study")["age"]
    assert list(table["source"]) == ["patient rows"] * 3 + ["summaries"]
    assert list(table["mean"]) == pytest.approx(list(ages.mean()))
    assert list(table["sd"][:3]) == pytest.approx(list(ages.std()[:3]))
    assert table["sd"].iloc[3] == pytest.approx(ages.std()["S4"], rel=0.01)  # which is pooled from its arms'
    figure = pa.plots.covariates(fit)
    assert list(drawn(figure, "patient rows")[0].get_xdata()) == pytest.approx(list(ages.mean()[:3]))
    assert list(drawn(figure, "population")[0].get_xdata()) == pytest.approx([PATIENTS["age"].mean()])


def test_an_sd_that_was_not_given_is_not_shown():
    arms = pd.DataFrame(
        {"study": "S4", "treatment": ["A", "B"], "mean": [1, 2], "sd": 1, "n": 50, "age_mean": [60, 62]}
    )
    patients = PATIENTS.query("study != 'S4'").drop(columns="events")
    sds = {row["study"]: row["sd"] for row in fitted([patients, arms], regression="~ age").to_dict()["covariates"]}
    assert [study for study, sd in sds.items() if sd is None] == [None, "S4"]


def test_draws_are_named_by_their_estimand_and_population(fit):
    there = fit.reported(population="S4")
    draws = pa.joint_draws(there)
    assert set(draws["population"]) == {"the patients of S4"}
    logits = np.log(draws[["risk[A]", "risk[B]"]] / (1 - draws[["risk[A]", "risk[B]"]]))
    assert draws["marginal_log_odds_ratio[B vs A]"].to_numpy() == pytest.approx(logits["risk[B]"] - logits["risk[A]"])
    assert draws["conditional_log_odds_ratio[B vs A]"].mean() == pytest.approx(there.contrast("B", "A")["mean"][0])


def test_a_bubble_is_a_studys_adjusted_estimate_at_its_mean_age(continuous):
    figure = pa.plots.bubble(continuous.reported(population="S4"), among=["B"])
    places, estimates = np.asarray(drawn(figure, "studies")[0].get_offsets()).T
    assert places == pytest.approx(PATIENTS.groupby("study")["age"].mean()[["S1", "S3", "S4"]].to_numpy())
    error = 0.54 * np.sqrt(2 / 60)  # with the variance that `male` leaves
    assert np.abs(estimates - (1 + 0.05 * (places - 55))).max() < 3 * error
    ages, line = drawn(figure, "fit")[0].get_data()
    assert np.abs(np.asarray(line) - (1 + 0.05 * (np.asarray(ages) - 55))).max() < 3 * error


def test_covariates_that_only_predict_have_no_bubble():
    only = fitted(OWN, prognostic="~ age")
    assert "Effects are conditional, for any patient." in words(next(s for s in only.sections() if s.key == "ranks"))
    with pytest.raises(pa.ModelError, match="needs a fit with --regression"):
        pa.plots.bubble(only)


def test_the_methods_describe_the_adjustment(fit):
    told = " ".join(fit.document().methods())
    for phrase in ("Phillippo", "came from S1, S2 and S3", "Gaussian copula", "two-parameter", "error of integration"):
        assert phrase in told


def test_no_output_holds_a_patients_own_row(tmp_path):
    """Not even that of a patient who is a whole arm, or of one in the population's file."""
    alone = OWN.iloc[[0]].assign(treatment="C", age=71.23456)
    population = OWN[["age", "male"]].iloc[:40].assign(age=lambda rows: rows["age"] + 0.5)
    result = fitted([pd.concat([OWN, alone]), TOTALS], regression="~ age", population=population, absolute_rate=0.3)
    pa.export(result, tmp_path / "tables.xlsx", loo=True)
    pa.export_draws(result, tmp_path / "draws.csv", count=2)
    with zipfile.ZipFile(tmp_path / "tables.xlsx") as book:
        texts = [book.read(name).decode() for name in book.namelist()]
    page = as_html(result.document().page(), lambda *_: None)
    text = " ".join([*texts, page.decode(), (tmp_path / "draws.csv").read_text(), json.dumps(result.to_dict(loo=True))])
    ages = [repr(age) for age in (71.23456, *OWN["age"], *population["age"].round(5)) if len(repr(age)) == 8]
    assert len(ages) > 300
    assert [age for age in ages if f">{age}<" in text or f" {age}," in text or f",{age}," in text] == []
    assert repr(float(TOTALS["age_mean"][0].round(4)))[:6] in text


def test_jags_is_refused(fit, tmp_path):
    with pytest.raises(pa.ModelError, match="would need their rows"):
        pa.export_jags(fit, tmp_path / "program")
    assert not list(tmp_path.iterdir())


def test_only_fits_of_the_same_patients_are_compared():
    gaps = OWN.assign(male=OWN["male"].mask(OWN.index < 5))
    whole, fewer = (fitted(gaps, prognostic=text, complete_cases=True) for text in ("~ age", "~ age + male"))
    assert "415 patients, leaving out 5 with a missing covariate" in fewer.document().description()["data"]
    with pytest.raises(pa.ModelError, match="not fitted to the same patients"):
        pa.compare(whole, fewer)
    with pytest.raises(pa.ModelError, match="only adjusted has a likelihood for each patient"):
        pa.compare(adjusted=whole, plain=fitted(gaps))


def test_dic_and_loo_agree_on_what_a_covariate_explains(continuous):
    """Each model's own deviance is near the number of patients, however well it predicts them."""
    table = pa.compare(age=continuous, male=fitted(PATIENTS.drop(columns="events"), prognostic="~ male"))
    worse = table.iloc[1]
    assert worse["model"] == "male"
    assert worse["dic_difference"] == pytest.approx(-2 * worse["elpd_difference"], rel=0.05)
    assert 0 < worse["elpd_difference_se"] < -worse["elpd_difference"] / 5


def test_a_grid_of_many_threats_takes_several_tables():
    threats = list("abcdefghijk")
    cells = pd.DataFrame([{"claim": "B is better", **{name: name for name in threats}}])
    tables = tables_of(Section("Claims", (), cells, [Label("claim"), *map(Status, threats)]))
    assert [[cell.text for cell in table.rows[0][1]] for table in tables] == [
        ["B is better", *threats[:6]],
        ["B is better", *threats[6:]],
    ]
