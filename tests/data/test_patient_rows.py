"""Patient rows are kept beside their arms' totals, whatever is done to the network."""

import numpy as np
import pandas as pd
import pytest

import polyarm as pa
from polyarm.data.comparing import compare
from polyarm.data.outcomes import collapsed
from polyarm.errors import DataError
from polyarm.reading.revising import revise


@pytest.fixture(scope="module")
def patients():
    """In no order. `age` tells each one's study, treatment and outcome."""
    random = np.random.default_rng(3)
    study, treatment, events = random.integers(0, [[3], [3], [2]], (3, 240))
    return pd.DataFrame(
        {
            "study": [f"S{k}" for k in study],
            "treatment": np.array(["A", "B", "C"])[treatment],
            "events": events,
            "age": 100 * study + 10 * treatment + events + random.random(240) / 2,
            "sex": random.choice(["F", "M", ""], 240),
            "year": 2000 + study,
            "Patient no.": np.arange(240),
            "contact": [f"ward {k}" for k in range(240)],
        }
    )


@pytest.mark.parametrize(
    "change", [{}, {"exclude": "S1"}, {"exclude_treatments": "A"}, {"merge": "A=Z,C=Z"}, {"reference": "C"}]
)
def test_rows_stay_with_their_arms(patients, change):
    for network in (pa.read(patients, **change), revise(pa.read(patients), **change)):
        rows = network.patient_rows
        code = rows.covariates["age"].astype(int)
        assert (np.diff(rows.arm) >= 0).all()
        assert [network.studies[s] for s in network.study[rows.arm]] == [f"S{k}" for k in code // 100]
        merged = dict(network.options.merge)
        expected = [merged.get("ABC"[k], "ABC"[k]) for k in code // 10 % 10]
        assert [network.treatments[t] for t in network.treatment[rows.arm]] == expected
        assert (rows.outcome == code % 10).all()
        assert (np.bincount(rows.arm) == network.n).all()
        assert np.allclose(np.bincount(rows.arm, rows.covariates["age"]) / network.n, network.covariates["age"])


def test_text_is_kept_and_identifiers_are_not(patients):
    network = pa.read(patients)
    assert list(network.patient_rows.covariates) == ["age", "sex"]
    assert list(network.covariates) == ["age", "year"]
    assert set(network.patient_rows.covariates["sex"]) == {"F", "M", ""}


def test_a_study_with_one_arm_takes_its_patients_with_it(patients):
    kept = patients[(patients.study != "S0") | (patients.treatment == "A")]
    assert sorted(pa.read(kept).patient_rows.covariates["age"]) == sorted(kept.age[kept.study != "S0"])


def test_a_reversed_scale_reverses_each_patient(patients):
    scores = patients.drop(columns="events").assign(score=patients.age + 1)
    network = pa.read(scores, reverse="S1")
    rows = network.patient_rows
    assert np.allclose(np.bincount(rows.arm, rows.outcome) / network.n, network.mean)
    assert np.allclose(network.as_reported().patient_rows.outcome, rows.covariates["age"] + 1)
    assert (rows.outcome < 0).sum() == (patients.study == "S1").sum()


def test_counts_keep_their_exposure(patients):
    rows = pa.read(patients.assign(events=3 * patients.events, exposure=patients.age + 1)).patient_rows
    assert np.allclose(rows.time, rows.covariates["age"] + 1)
    assert (pa.read(patients, likelihood="poisson").patient_rows.time == 1).all()


CATEGORIES = "study,treatment,good,fair,poor\nS,A,1,0,0\nS,A,0,1,0\nS,B,0,0,1\nS,B,0,1,0\n"
ORDERED = {"categories": "good,fair,poor", "likelihood": "ordered"}


def test_a_category_is_its_place_and_a_blank_for_a_whole_arm_is_unreported(read_text):
    network = read_text(CATEGORIES + "T,A,,1,0\nT,A,,0,1\nT,B,,1,0\nT,B,,1,0\n", **ORDERED)
    assert network.patient_rows.outcome.tolist() == [0, 1, 2, 1, 1, 2, 1, 1]
    assert np.array_equal(network.counts[2:], [[np.nan, 1, 1], [np.nan, 2, 0]], equal_nan=True)
    assert collapsed(network, 1).patient_rows is None


def test_zeros_may_all_be_left_blank(read_text):
    assert read_text(CATEGORIES.replace("0", ""), **ORDERED) == read_text(CATEGORIES, **ORDERED)


def test_a_blank_that_may_hide_a_better_category_is_refused(read_text):
    with pytest.raises(DataError, match=r"Row 6 .*blank, but not for the arm's other patients"):
        read_text(CATEGORIES + "S,A,,1,0\n", **ORDERED)


def test_patients_are_compared_even_where_their_totals_agree(patients):
    assert compare(pa.read(patients), pa.read(patients[::-1])).empty
    arm = patients[(patients.study == "S0") & (patients.treatment == "A")]
    pair = [arm.index[arm.events == 0][0], arm.index[arm.events == 1][0]]
    swapped = patients.assign(events=patients.events.mask(patients.index.isin(pair), 1 - patients.events))
    assert compare(pa.read(patients), pa.read(swapped)).to_numpy().tolist() == [
        ["S0", "A", "patients with no match", 2, 2]
    ]


def test_a_value_that_is_only_sometimes_missing_is_the_patients_own(read_text):
    network = read_text("study,treatment,events,dose\nS,A,1,2.5\nS,A,0,NA\nS,B,1,7.5\nS,B,0,7.5\n")
    assert np.array_equal(network.patient_rows.covariates["dose"], [2.5, np.nan, 7.5, 7.5], equal_nan=True)
