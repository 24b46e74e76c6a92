import json

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import polyarm as pa
from polyarm.cli.main import main
from polyarm.examples import FOLDER
from tests.helpers import findings_of
from tests.trial.trials import patients, three_arms

TABLE = patients()
COMMAND = ["trial", str(FOLDER / "three_arm.csv"), "--formula", "events ~ arm", "--n", "n"]


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ((1, 0), {}),
        ((True, False), {}),
        (("Yes", "no"), {}),
        (("dead", "alive"), {"event": "dead"}),
        ((1, 2), {"event": 1}),
    ],
)
def test_patient_rows_collapse_to_the_counts(labels, options):
    outcomes = [labels[k >= events] for events in (5, 8, 2) for k in range(10)]
    fit = pa.fit_trial(
        "outcome ~ arm", pd.DataFrame({"arm": np.repeat(list("ABC"), 10), "outcome": outcomes}), **options
    )
    assert len(fit.data.arm) == 3
    pd.testing.assert_frame_equal(fit.contrasts(), three_arms().contrasts())


def test_means_with_their_sds_are_as_good_as_the_patients():
    arms = TABLE.groupby("arm")["score"].agg(["mean", "std", "size"]).reset_index()
    summarised, full = pa.fit_trial("mean ~ arm", arms, n="size", sd="std"), pa.fit_trial("score ~ arm", TABLE)
    pd.testing.assert_frame_equal(summarised.maximum_likelihood(), full.maximum_likelihood())


def test_cost_follows_the_distinct_rows():
    table = patients(30_000)
    assert len(pa.fit_trial("cured ~ arm + sex + I(age > 60)", table).design.observations.x) == 12
    assert len(pa.fit_trial("score ~ arm + sex + age", table).design.observations.x) == 12


@pytest.mark.parametrize(
    ("arms", "expected"),
    [(["10 mg", "Placebo", "5 mg"], ("Placebo", "5 mg", "10 mg")), ([10, 2.5, 0], ("0", "2.5", "10"))],
)
def test_the_control_comes_first_and_doses_in_order(arms, expected):
    assert pa.fit_trial("cured ~ C(dose)", TABLE.assign(dose=arms * 30)).data.arms == expected


def test_the_arms_are_found_by_name_or_the_choice_is_stated():
    table = TABLE.rename(columns={"arm": "what they got"})
    (note,) = findings_of(pa.fit_trial("cured ~ sex + `what they got`", table), "data.arms_from_formula")
    assert "'sex'" in note.message
    assert pa.fit_trial("cured ~ sex + `what they got`", table, treatment="what they got").data.arms == ("A", "B", "C")


def test_an_outcome_may_be_an_expression():
    direct = pa.fit_trial("change ~ arm", TABLE.assign(change=TABLE["score"] - TABLE["age"]))
    pd.testing.assert_frame_equal(pa.fit_trial("I(score - age) ~ arm", TABLE).contrasts(), direct.contrasts())


def test_incomplete_rows_are_left_out_aloud():
    table = TABLE.assign(cured=TABLE["cured"].where(TABLE.index > 0), sex=TABLE["sex"].where(TABLE.index != 3))
    fit = pa.fit_trial("cured ~ arm + sex", table)
    assert list(fit.absolute()["patients"]) == [28, 30, 30]
    assert "2 rows without sex or the outcome: 2 in A" in findings_of(fit, "data.incomplete_rows", "caution")[0].message


@pytest.mark.parametrize(
    ("formula", "changes", "options", "message"),
    [
        ("falls ~ arm", {}, {}, "--n; .*--likelihood poisson; .*--likelihood normal"),
        ("sex ~ arm", {}, {}, "which is the event with --event"),
        ("cured ~ arm", {"cured": TABLE["cured"] + 1}, {}, "always 1 or 2"),
        ("sex ~ arm", {}, {"event": "x"}, "no outcome 'x'"),
        ("score ~ arm", {"score": ["<5", *TABLE["score"][1:]]}, {}, "should be a number, unlike '<5'"),
        ("cured ~ arm + age", {"age": ["old", *TABLE["age"][1:]]}, {}, "should be a number, unlike 'old'"),
        ("falls ~ arm", {"n": 2}, {"n": "n"}, "more events than patients"),
        ("score ~ arm", {"n": 200}, {"n": "n"}, "give --sd as well"),
        ("falls ~ arm", {"years": 0}, {"exposure": "years"}, "--exposure should be above 0"),
        ("cured ~ arm", {}, {"exposure": "years", "likelihood": "binomial"}, "no meaning"),
        ("cured ~ arm", {"arm": "A"}, {}, "two arms or more"),
        ("cured ~ arm", {"arm": ["", *TABLE["arm"][1:]]}, {}, "names no arm"),
        ("cured ~ age", {}, {}, "too many for arms"),
        ("cured ~ arm + weight", {}, {}, "no column 'weight'"),
        ("cured ~ arm + site", {"site": TABLE["arm"]}, {}, "cannot tell the slope on site"),
        ("cured ~ arm + log(age - 60)", {}, {}, "not a finite number"),
        ("cured ~ arm + (1 | sex)", {}, {}, "no random term"),
        ("cured ~ arm + open('x')", {}, {}, "may use columns"),
        ("open('x') ~ arm", {}, {}, "may use columns"),
        ("cured", {}, {}, "should have the form"),
        ("score ~ arm", {"score": [0.1, 0.7, 2.3] * 30}, {}, "fits every outcome exactly"),
        ("cured ~ arm", {}, {"reference": "D"}, "no arm 'D'"),
        ("cured ~ arm", {}, {"prior_effects": "normal(0, 1)"}, "needs --prior-on intercept"),
        ("cured ~ arm", {}, {"prior_residual_sd": "half_normal(1)"}, "nothing for --prior-residual-sd"),
        ("score ~ arm", {}, {"prior_residual_sd": "normal(0, 1)"}, "allows negative values"),
        ("cured ~ arm", {}, {"threshold": 10, "threshold_on": "difference"}, "For 10% give 0.1"),
        ("cured ~ arm", {}, {"prior_of": "arms"}, "Did you mean prior_on"),
    ],
)
def test_what_is_faulty_or_ambiguous_is_refused(formula, changes, options, message):
    with pytest.raises(pa.InputError, match=message):
        pa.fit_trial(formula, TABLE.assign(**changes), **options)


def test_a_table_of_frequencies_is_not_taken_for_events_and_patients():
    table = pd.DataFrame({"arm": list("AABB"), "outcome": [1, 0, 1, 0], "n": [5, 5, 8, 2]})
    with pytest.raises(pa.DataError, match="number of patients with that outcome"):
        pa.fit_trial("outcome ~ arm", table, n="n")


def test_the_command_prints_one_json_object_that_repeats_in_python(capsys):
    assert main([*COMMAND, "--prior-on", "centred", "--method", "ml", "--better", "higher", "--leak", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    keys = "treatment versus outcome mean sd lower median upper mcse ess_bulk ess_tail rhat contraction"
    assert set(keys.split()) <= set(record["relative_effects"][0])
    assert [(row["treatment"], row["versus"]) for row in record["contrasts"]] == [("B", "A"), ("C", "A"), ("C", "B")]
    assert record["maximum_likelihood"][0]["p_value"] == pytest.approx(0.171, abs=5e-4)
    assert (record["leak"]["leaks"], record["leak"]["flips"], len(record["leak"]["table"])) == (True, False, 11)
    again = pa.fit_trial(**record["analysis"] | {"data": FOLDER / record["analysis"]["data"]})
    assert again.to_dict()["contrasts"] == record["contrasts"]


def test_the_command_says_what_each_prior_sits_on(capsys):
    assert main([*COMMAND, "--method", "ml"]) == 0
    text = capsys.readouterr().out
    for part in ("student_t(3, 0, 2.5)  log odds of C  default", "No leak", "1.386 (-0.508 to 3.598)  0.171"):
        assert part in text


def test_the_command_draws_the_sweep(tmp_path, capsys):
    assert main([*COMMAND, "--leak-figure", str(tmp_path / "leak.txt")]) == 2
    assert main([*COMMAND, "--leak-figure", str(tmp_path / "leak.svg")]) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["leak.svg"]
    assert "<svg" in (tmp_path / "leak.svg").read_text()
    assert "Leak from C into B against A" in capsys.readouterr().out


def test_the_command_refuses_with_status_2(capsys):
    assert main(COMMAND[:-2]) == 2
    assert "--n" in capsys.readouterr().err


def test_a_trials_file_is_filtered_and_its_hidden_rows_noted_as_a_networks_are(tmp_path):
    rows = [["arm", "events", "n", "age"], ["A", 5, 10, 60], ["B", 8, 10, 60], ["A", 1, 9, 30], ["B", 2, 9, 30]]
    with xlsxwriter.Workbook(tmp_path / "trial.xlsx") as book:
        sheet = book.add_worksheet()
        for place, row in enumerate(rows):
            sheet.write_row(place, 0, row)
        sheet.set_row(3, options={"hidden": True})
    whole, older = (
        pa.fit_trial("events ~ arm", tmp_path / "trial.xlsx", n="n", where=w, draws=100) for w in ((), "age>=50")
    )
    assert (whole.data.patients.sum(), older.data.patients.sum()) == (38, 20)
    assert "row 4" in findings_of(whole, "data.hidden_rows")[0].message
    assert not findings_of(older, "data.hidden_rows")
