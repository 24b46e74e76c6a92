"""Outcomes that share a sheet keep to their own columns."""

import numpy as np
import pandas as pd
import pytest

import polyarm as pa

SHEET = pd.DataFrame(
    {
        "study": np.repeat(["Ames", "Bell", "Cole"], 2),
        "treatment": ["Placebo", "Drug"] * 3,
        "n": [60, 62, 80, 83, 71, 70],
        "events": [12, 20, 18, 31, 11, 19],
        "mean": [10.1, 8.9, 11.0, 9.7, 10.4, 9.9],
        "sd": [3.1, 3.3, 2.9, 3.0, 3.4, 3.2],
        "pain": [51.0, 44.0, 55.0, 47.0, 49.0, 46.0],
        "pain_sd": [20.0, 21.0, 19.0, 22.0, 20.5, 19.5],
    }
)
MARKED = SHEET.assign(to_reverse=["yes", "yes", "", "", "", ""])


def outcome(name, **options):
    return "\n".join(["[[outcome]]", f'name = "{name}"', *(f'{key} = "{value}"' for key, value in options.items()), ""])


RESPONSE, SCORE = outcome("Response", events="events"), outcome("Score", mean="mean")
PAIN = outcome("Pain", mean="pain", sd="pain_sd")


def fitted(folder, analysis, sheet=SHEET):
    sheet.to_csv(folder / "sheet.csv", index=False)
    (folder / "review.toml").write_text(f'data = "sheet.csv"\n{analysis}', "utf-8")
    return pa.review(folder / "review.toml", audit=False)


def test_an_outcome_with_its_own_columns_inherits_no_others(tmp_path):
    review = fitted(tmp_path, 'mean = "mean"\nsd = "sd"\n' + outcome("Score") + RESPONSE + outcome("Pain", mean="pain"))
    assert review["Score"].network.likelihood == "normal"
    assert review["Response"].network.likelihood == "binomial"
    assert "'sd' (of Score)" in review.failures["Pain"]


def test_a_mean_does_not_take_another_outcomes_sd(tmp_path):
    review = fitted(tmp_path, SCORE + outcome("Pain", mean="pain"))
    assert list(review.outcomes) == ["Score"]
    assert "'sd' (of Score)" in review.failures["Pain"]


def test_another_outcomes_person_time_makes_no_rate_even_in_a_scenario(tmp_path):
    sheet = SHEET.assign(falls=2 * SHEET["events"], exposure=1.5 * SHEET["n"])
    scenario = '[[scenario]]\nname = "Common"\neffects = "common"\n'
    review = fitted(tmp_path, RESPONSE + outcome("Falls", events="falls", exposure="exposure") + scenario, sheet)
    assert review["Falls"].network.likelihood == "poisson"
    assert review["Response"].network.likelihood == "binomial"
    assert review["Response"].scenarios[0].fit.network.likelihood == "binomial"


def test_a_study_without_counts_does_not_take_another_outcomes_contrast(tmp_path):
    sheet = pd.DataFrame(
        {"study": ["Ames", "Bell", "Cole"], "treatment": "Drug", "comparator": "Placebo"}
        | {"HR": [0.8, 0.7, 0.9], "lower": [0.6, 0.5, 0.7], "upper": [1.07, 0.98, 1.16]}
        | {"ae1": ["3", "4", ""], "n1": [100, 90, 80], "ae2": ["5", "6", ""], "n2": [101, 92, 83]}
    )
    review = fitted(tmp_path, outcome("Death", diff="HR") + outcome("Harm", events="ae1,ae2", n="n1,n2"), sheet)
    assert review["Harm"].network.studies == ("Ames", "Bell")
    assert len(review["Death"].network.studies) == 3
    assert not review["Death"].network.covariates


def test_a_reversed_scale_leaves_counts_alone(tmp_path):
    review = fitted(tmp_path, RESPONSE + SCORE, MARKED)
    assert not review["Response"].network.is_reversed.any()
    assert review["Score"].network.is_reversed.sum() == 2


def test_of_two_scales_only_the_one_that_names_the_column_is_reversed(tmp_path):
    assert set(fitted(tmp_path, RESPONSE + SCORE + PAIN, MARKED).failures) == {"Score", "Pain"}
    review = fitted(tmp_path, outcome("Score", mean="mean", reverse_column="to_reverse") + PAIN, MARKED)
    assert review["Score"].network.is_reversed.sum() == 2
    assert not review["Pain"].network.is_reversed.any()


def test_a_scenario_cannot_give_every_outcome_one_column(tmp_path):
    with pytest.raises(pa.InputError, match="every outcome would read the same column"):
        fitted(tmp_path, SCORE + PAIN + '[[scenario]]\nname = "Other"\nmean = "pain"\n')


def test_an_outcome_without_the_reference_is_told_the_way_out(tmp_path):
    sheet = SHEET.astype({"events": object}).assign(treatment=["Placebo", "Drug"] * 2 + ["Other", "Drug"])
    sheet.loc[:3, "events"] = ""
    review = fitted(tmp_path, 'reference = "Placebo"\n' + RESPONSE + SCORE, sheet)
    assert "its own reference" in review.failures["Response"]


def test_two_outcomes_from_the_same_numbers_are_a_serious_finding(tmp_path):
    def repeats(second):
        return [item for item in fitted(tmp_path, RESPONSE + second).findings if item.code == "review.same_data"]

    assert [item.severity for item in repeats(outcome("Dropouts", events="events", better="lower"))] == ["serious"]
    assert not repeats(outcome("Risk ratio", events="events", measure="rr"))


def test_an_important_difference_in_points_is_not_one_in_sds(tmp_path):
    scenarios = '[[scenario]]\nname = "SMD"\nmeasure = "smd"\n[[scenario]]\nname = "Seed"\nseed = 2\n'
    review = fitted(tmp_path, 'effects = "common"\n' + SCORE + "important = 3\n" + scenarios)
    rows = review["Score"].variations.scenario_effects()
    assert list(rows["claim"]) == ["lower", "equivalent"]
    assert not rows["changed"].any()
