import numpy as np
import pandas as pd
import pytest
from studies import fitted, model, read, tables

import polyarm as pa
from polyarm.model.design import build_design
from polyarm.model.patients.units import check_units
from polyarm.results.absolute.reporting import check_reporting
from validation.truths.cohorts import Continuous

PATIENTS, ARMS = tables()
TARGET = {"age_mean": 60, "age_sd": 9, "duration_mean": 9, "duration_sd": 7, "severe": 0.5}


def built(patients=PATIENTS, arms=ARMS, **options):
    design = build_design(read([patients, arms]), model(**options))
    check_reporting(design, model(**options))
    return design


def test_missing_values_stop_the_fit_with_counts_by_study_unless_complete_cases_are_asked_for():
    lacking = PATIENTS.assign(age=PATIENTS["age"].mask(PATIENTS.index.isin([0, 1, 150, 399])))
    with pytest.raises(
        pa.DataError, match=r"age is missing for 3 of 200 in Trial 1.* 1 of 200 in Trial 2.*--complete-cases"
    ):
        built(lacking)
    kept, dropped = built(lacking, complete_cases=True), built(lacking.dropna())
    assert kept.adjustment.left_out.tolist() == [3, 1, 0, 0]
    np.testing.assert_array_equal(kept.network.events, dropped.network.events)
    np.testing.assert_array_equal(kept.network.n, dropped.network.n)
    np.testing.assert_allclose(kept.adjustment.arm_means, dropped.adjustment.arm_means)
    assert built(lacking, regression="~ duration").network.n.sum() == built().network.n.sum()


def test_complete_cases_cannot_empty_an_arm():
    lacking = PATIENTS.assign(age=PATIENTS["age"].mask(PATIENTS.index < 100))
    with pytest.raises(pa.DataError, match="arm with no patients in Trial 1"):
        built(lacking, complete_cases=True)


@pytest.mark.parametrize(
    ("arms", "words"),
    [
        (ARMS.assign(severe=100 * ARMS["severe"]), "severe.*percentage"),
        (ARMS.drop(columns="age_sd"), "age_sd in Trial 3.*Trial 4"),
        (ARMS.assign(age_mean=ARMS["age_mean"].mask(ARMS.index == 3)), "age_mean in Trial 4"),
        (ARMS.assign(duration_mean=12 * ARMS["duration_mean"], duration_sd=12 * ARMS["duration_sd"]), "another unit"),
        (ARMS.assign(age_sd=ARMS["age_sd"] / np.sqrt(ARMS["n"])), "standard error"),
    ],
)
def test_arms_whose_summaries_cannot_be_right(arms, words):
    with pytest.raises(pa.DataError, match=words):
        built(arms=arms)


@pytest.mark.parametrize(
    ("population", "words"),
    [
        ("Trial 9", "no study 'Trial 9'.*Trial 1"),
        (TARGET | {"severe": 50}, "percentage, write 0.5"),
        (TARGET | {"age_mean": 720, "age_sd": 108}, "another unit"),
        ({name: value for name, value in TARGET.items() if name != "severe"}, "severe"),
        (pd.DataFrame([TARGET, TARGET]), "taken as patients"),
        (PATIENTS.assign(age=PATIENTS["age"] / 100), "another unit"),
        (PATIENTS.assign(severe=PATIENTS["severe"] + 1), "severe is 0 or 1"),
        (PATIENTS.assign(age=PATIENTS["age"].mask(PATIENTS.index < 2)), "missing for 2 of the 400"),
    ],
)
def test_populations_that_cannot_be_right(population, words):
    with pytest.raises(pa.InputError, match=words):
        built(population=population)


def check(name, patients, arm, size=200):
    values = patients[0] + patients[1] * np.array([-1.0, 1.0])
    check_units(name, values, *np.array([[arm[0]], [arm[1]], [size]], float), lambda _: "a study")


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("weight", (89, 22), (190, 44)),
        ("wt", (70, 16), (165, np.nan)),
        ("duration", (18, 12), (200, 150)),
        ("duration", (6, 7), (60, 80)),
        ("height", (1.7, 0.1), (168, 9)),
        ("height", (67, 4), (171, 10)),
        ("surface", (0.29, 0.17), (33, 18)),
        ("glucose", (9, 2.5), (170, 50)),
        ("hba1c", (8.1, 0.9), (65, 10)),
        ("age", (0, 1), (55, 10)),
    ],
)
def test_real_mix_ups_of_units_are_refused_either_way_round(name, one, other):
    for patients, arm in [(one, other), (other, one)]:
        if np.isfinite(patients[1]) and arm[0]:
            with pytest.raises(pa.DataError, match="another unit"):
                check(name, patients, arm)


@pytest.mark.parametrize("size", [25, 100, 2000])
def test_a_standard_error_is_not_an_sd(size):
    with pytest.raises(pa.DataError, match="standard error"):
        check("age", (55, 11), (58, 11 / np.sqrt(size)), size)


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("age", (45, 13), (76, 5)),
        ("age", (15, 2), (32, 11)),
        ("weight", (62, 11), (98, 24)),
        ("weight", (75, 14), (125, 22)),
        ("duration", (1.8, 1.6), (8, 7)),
        ("crp", (5, 6), (24, 28)),
        ("score", (12, 4), (22, 8)),
        ("ejection_fraction", (28, 6), (58, 8)),
        ("change", (-0.1, 2), (1.5, 2.5)),
    ],
)
def test_populations_that_really_differ_are_accepted_either_way_round(name, one, other):
    assert check(name, one, other) is None
    assert check(name, other, one) is None


def staged(**shares):
    stage = pd.cut(PATIENTS["duration"], [0, 4, 9, np.inf], labels=["I", "II", "III"]).astype(str)
    return built(PATIENTS.assign(stage=stage), ARMS.assign(**shares), regression="~ age + stage").adjustment


def test_levels_take_their_proportions_and_one_may_be_left_out():
    adjustment = staged(stage_I=0.5, stage_III=0.2)
    shares = adjustment.cohort(model(population="Trial 3")).frame["stage"].value_counts(normalize=True)
    assert shares[["I", "II", "III"]].tolist() == pytest.approx([0.5, 0.3, 0.2], abs=1e-3)


@pytest.mark.parametrize(
    ("shares", "words"),
    [
        ({"stage_I": 0.5}, "stage_II"),
        ({"stage_I": 50, "stage_II": 30}, "percentage"),
        ({"stage_I": 0.7, "stage_II": 0.6}, "sum to 1"),
    ],
)
def test_proportions_of_levels_that_cannot_be_right(shares, words):
    with pytest.raises(pa.DataError, match=words):
        staged(**shares)


def test_a_logarithm_is_averaged_over_an_arm_and_needs_a_positive_margin():
    adjustment = built(regression="~ log(duration)").adjustment
    logs = adjustment.arm_means[4:, 0] + np.log(adjustment.centre["duration"])
    mean, sd = ARMS[["duration_mean", "duration_sd"]].to_numpy().T
    assert np.log(mean) - logs == pytest.approx(np.log1p((sd / mean) ** 2) / 2, rel=0.25)  # were they log-normal
    with pytest.raises(pa.DataError, match=r"log\(duration\) cannot be computed.*Trial 3.*--margins"):
        built(regression="~ log(duration)", margins={"duration": "normal"})


def test_a_covariate_of_studies_modifies_the_effects_and_has_no_prognostic_slope():
    patients, arms = (table.assign(year=2000 + table["study"].str[-1].astype(int) ** 2) for table in (PATIENTS, ARMS))
    fit = fitted([patients, arms], 100, regression="~ age + year")
    assert fit.coefficients()["parameter"].tolist() == ["age", "year", "prognostic[age]"]
    with pytest.raises(pa.DataError, match="needs a value of year"):
        fit.reported(population=TARGET)
    with pytest.raises(pa.ModelError, match="do not differ in year"):
        built(patients, arms, prognostic="~ year")
    with pytest.raises(pa.ModelError, match="--prognostic needs patient rows"):
        built(patients, arms, regression=None, prognostic="~ year")
    with pytest.raises(pa.ModelError, match="--population needs"):
        built(patients, arms, regression="~ year", population="Trial 1")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"link": "log"}, "risk above 1"),
        ({"zero_correction": 0.5}, "single patients"),
        ({"regression": "~ age + baseline_risk"}, "cannot be combined"),
        ({"margins": {"severe": "gamma"}}, "has levels"),
        ({"margins": {"weight": "gamma"}}, "not among"),
        ({"absolute_from": "rate_mean"}, "--absolute-from"),
    ],
)
def test_options_that_a_model_of_patients_cannot_take(options, words):
    with pytest.raises(pa.ModelError, match=words):
        built(**options)


@pytest.mark.parametrize("measure", ["smd", "rom"])
def test_a_continuous_outcome_is_adjusted_only_as_a_mean_difference(measure):
    patients, arms = tables(Continuous())
    network = read([patients.assign(y=patients["y"] + 20), arms.assign(mean=arms["mean"] + 20)], measure=measure)
    with pytest.raises(pa.ModelError, match="mean differences"):
        build_design(network, model())
