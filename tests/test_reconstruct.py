import json

import numpy as np
import pandas as pd
import pytest

import polyarm as pa
from polyarm.cli.main import main
from polyarm.data.kaplan_meier import kaplan_meier
from polyarm.reading.sources import read_table
from polyarm.rendering.screens import narrow_screen
from validation import reconstruction as validation

TIME = [2, 3, 7, 9, 14, 18]
SURVIVAL = [0.9, 0.8, 0.686, 0.571, 0.381, 0.381]
NAMES = {"study": "S", "treatment": "A"}


def curve(time=TIME, survival=SURVIVAL, **more):
    return pd.DataFrame({**NAMES, "time": time, "survival": survival, **more})


def table(time=(0, 6, 12), at_risk=(10, 7, 3), **more):
    return pd.DataFrame({**NAMES, "time": time, "at_risk": at_risk, **more})


TWO_CURVES = pd.concat([curve(), curve(treatment="B")])
TWO_TABLES = pd.concat([table(), table(treatment="B")])


def codes(result):
    return {finding.code.removeprefix("reconstruction.") for finding in result.findings}


def trial(seed, size=150, style="both corners"):
    random = np.random.default_rng(seed)
    patients = validation.simulated(random, size, heavy=True)
    return patients, *validation.digitised(patients, random, style, 6)


def test_kaplan_meier_with_delayed_entry_agrees_with_r():
    # summary(survfit(Surv(entry, time, status) ~ 1))
    found = kaplan_meier([2, 3, 3, 5, 6, 8, 9], [1, 1, 0, 1, 0, 1, 1], [0, 0, 0, 2, 0, 3, 1])
    assert found.survival == pytest.approx([0.8, 0.64, 0.48, 0.24, 0])
    assert np.sqrt(found.variance[:4]) == pytest.approx([0.179, 0.202, 0.206, 0.198], abs=5e-4)
    assert found.at_risk([0, 2, 3, 5, 8, 9, 10]).tolist() == [4, 5, 5, 4, 2, 1, 0]
    assert found.median == 5


def test_a_small_curve_gives_back_its_patients():
    rows = pa.reconstruct(curve(), at_risk=table())
    assert list(rows) == ["study", "treatment", "time", "status"]
    assert rows["status"].tolist() == [1, 1, 0, 1, 1, 0, 0, 1, 0, 0]
    assert rows.query("status == 1")["time"].tolist() == TIME[:5]
    assert rows["time"].max() == 18


@pytest.mark.filterwarnings("ignore:.*no later numbers at risk")
def test_the_number_of_patients_may_be_a_float_as_it_is_in_r():
    assert pa.reconstruct(curve(), 10.0).equals(pa.reconstruct(curve(), 10))
    with pytest.raises(pa.DataError, match="is not a count"):
        pa.reconstruct(curve(), 10.5)


def test_the_rows_are_read_as_a_network():
    assert pa.read(pa.reconstruct(TWO_CURVES, TWO_TABLES)).treatments == ("A", "B")


def test_digitised_curves_give_back_the_hazard_ratio():
    errors = validation.simulated_errors(16)
    assert errors["matched"].all()
    assert errors["error"].quantile(0.9) < validation.MOST_ERROR
    assert errors["gap"].median() < 0.01


@pytest.mark.parametrize("style", validation.STYLES)
def test_the_unit_of_time_and_the_order_of_points_change_nothing_else(style):
    _, points, at_risk = trial(1, 60, style)
    months = pa.Reconstruction.of(points, at_risk).patients
    points = points.sample(frac=1, random_state=0).sort_values("treatment")
    days = pa.Reconstruction.of(*(own.assign(time=own["time"] * 30.4375) for own in (points, at_risk))).patients
    assert days["status"].equals(months["status"])
    assert days["time"].to_numpy() == pytest.approx(30.4375 * months["time"], rel=1e-5)
    assert (months["time"] > 0).all()


def test_a_total_of_events_makes_up_for_a_missing_table():
    patients, points, at_risk = trial(2)
    totals = patients.groupby("treatment")["status"].sum()
    start = at_risk.query("time == 0")
    with pytest.warns(UserWarning, match="overstate the events"):
        assert pa.reconstruct(points, start)["status"].sum() > 1.2 * totals.sum()
    result = pa.Reconstruction.of(points, start, events=f"A={totals['A']},S/B={totals['B']}")
    assert result.agreement["events"].tolist() == totals.tolist()
    for gap, rebuilt in zip(result.agreement["largest_gap"], result.curves, strict=True):
        assert gap < -np.diff(rebuilt.survival).min() / 2  # whole patients cannot come closer
    assert "no_numbers_at_risk" in codes(result)


def test_counts_of_the_censored_settle_the_events():
    patients, points, at_risk = trial(3)
    censored = patients.query("status == 0")
    at_risk["at_risk"] = [
        f"{row.at_risk} ({((censored['treatment'] == row.treatment) & (censored['time'] < row.time)).sum()})"
        for row in at_risk.itertuples()
    ]
    rows = pa.reconstruct(points, at_risk)
    true, rebuilt = (
        np.histogram(own.query("status == 1")["time"], at_risk["time"].unique()) for own in (patients, rows)
    )
    assert rebuilt[0].tolist() == true[0].tolist()


def test_a_few_readings_are_not_taken_for_single_events():
    result = pa.Reconstruction.of(curve([12, 24], [0.7, 0.5]), 20)
    assert result.agreement["events"].tolist() == [10]
    assert codes(result) == {"no_numbers_at_risk", "sparse_points"}


def test_a_total_shows_that_a_step_just_before_a_time_of_the_table_is_at_that_time():
    points = curve([2, 2, 5.98, 5.98, 18], [1, 0.9, 0.9, 0.45, 0.45])
    result = pa.Reconstruction.of(points, table(at_risk=[100, 40, 10]), events=30)
    assert result.patients.query("status == 1 and time > 3")["time"].tolist() == [6] * 20


def test_what_digitising_does_is_mended_and_told():
    time = [-0.1, 2, 2, 3, 3, 5, 7, 7, 9, 9, 14, 14, 18]
    percent = [100.4, 90, 100, 90, 80, 80.3, 80, 68.6, 68.6, 57.1, 57.1, 38.1, 38.1]
    result = pa.Reconstruction.of(curve(time, percent, colour="red")[::-1], table())
    assert result.patients.equals(pa.reconstruct(curve(), table()))
    assert codes(result) == {"percentages", "small_rises", "off_the_axes", "unused_columns"}


def test_a_curve_that_ends_before_its_table_is_level():
    result = pa.Reconstruction.of(curve(), table([0, 6, 12, 24], [10, 7, 3, 1]))
    assert result.patients["time"].max() == 24
    assert codes(result) == {"short_curve"}


@pytest.mark.parametrize(
    ("points", "at_risk"),
    [
        ("", "0,10\n6,7\n12,3\n"),
        ("X,Y\n", "0,6,12\n10,7,3\n"),
        ("time,survival\n", ",0,6,12,24\nA,10 (0),7 (1),3 (3),\n"),
        ("Months,OS\n", "study,arm,Month 0,Month 6,Month 12\nS,A,10,7,3\n"),
    ],
)
def test_files_as_people_save_them(tmp_path, points, at_risk):
    (tmp_path / "c.csv").write_text(points + "".join(f"{t}, {s}\n" for t, s in zip(TIME, SURVIVAL, strict=True)))
    (tmp_path / "n.csv").write_text(at_risk)
    assert pa.reconstruct(tmp_path / "c.csv", tmp_path / "n.csv", **NAMES).equals(pa.reconstruct(curve(), table()))


@pytest.mark.parametrize(
    ("points", "at_risk", "events", "message"),
    [
        (curve(survival=1 - np.array(SURVIVAL)), table(), None, "S, A: .* at time 3.* subtract it from 1"),
        (curve(survival=[0.9, 0.7, 0.85, 0.6, 0.4, 0.4]), table(), None, "S, A: .* at time 7.* its own treatment"),
        (curve(), table(at_risk=[10, 7, 8]), None, "S, A: .* rises from 7 at time 6 to 8"),
        (curve(), table(at_risk=[100, 95, 30]), None, "S, A: between times 0 and 6 .* only 5 patients leave"),
        (curve(), table(time=[0, 180, 360]), None, "S, A: .* same unit"),
        (curve(), table(time=[0, 0.5, 1]), None, "S, A: .* same unit"),
        (curve(), table(at_risk=[10, 7, 0]), None, "S, A: nobody is at risk at time 12"),
        (curve(), table(time=[3, 6, 12]), None, "S, A: .* must start at time 0"),
        (curve(), table(at_risk=[10, 7.5, 3]), None, "Row 2, at_risk: 7.5 is not a count"),
        (curve(), table(at_risk=["100 (0)", "70 (29)", "30 (50)"]), None, "S, A: from time 0 to 6 the censored"),
        (curve(), table(at_risk=[100, 70, 30]), 90, "S, A: 90 events cannot be reached"),
        (curve(), table(at_risk=[100, 70, 30]), 20, "S, A: 20 events cannot be reached"),
        (curve(), table(events=4), 5, "S, A: .* given as 4 and 5"),
        (curve(survival=[0.9, 0.8, 68.6, 57.1, 38.1, 38.1]), table(), None, "S, A: .* all percentages"),
        (curve(survival=[90, 80, 68.6, 0.571, 0.381, 0.381]), table(), None, "S, A: .* all percentages"),
        (pd.concat([curve(), curve(survival=100 * np.array(SURVIVAL), treatment="B")]), TWO_TABLES, None, "one scale"),
        (TWO_CURVES, table(), None, "No numbers at risk for 'S, B'"),
        (curve(), TWO_TABLES, None, "No curve for 'S, B'"),
        (TWO_CURVES, TWO_TABLES, 5, "5 could be of 2 arms"),
        (TWO_CURVES, TWO_TABLES, {"C": 5}, "no arm 'C'"),
    ],
)
def test_contradictions_are_refused(points, at_risk, events, message):
    with pytest.raises(pa.InputError, match=message):
        pa.reconstruct(points, at_risk, events=events)


def test_the_command_writes_rows_that_read_back_and_replaces_only_its_own(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    curve(treatment="=1+1").to_csv("curve.csv", index=False)
    table(treatment="=1+1").to_csv("risk.csv", index=False)
    command = ["reconstruct", "curve.csv", "--at-risk", "risk.csv", "--json", "-o"]
    for name in ("rows.csv", "rows.csv", "rows.xlsx"):
        assert main([*command, name]) == 0
        assert json.loads(capsys.readouterr().out)["agreement"][0]["events"] == 5
        assert set(read_table(name)["treatment"]) == {"=1+1"}
    assert ",=" not in (tmp_path / "rows.csv").read_text("utf-8")
    assert "Rebuilt curve" in (tmp_path / "rows-reconstruction.svg").read_text("utf-8")

    (tmp_path / "real.csv").write_bytes(b"study,treatment,time,status\r\nS,A,3,1\r\nS,A,5,0\r\n")
    for name in ("curve.csv", "risk.csv", "real.csv"):
        before = (tmp_path / name).read_bytes()
        assert main([*command, name]) == 2
        assert (tmp_path / name).read_bytes() == before


def test_the_figure_stacks_its_panels_on_a_phone():
    result = pa.Reconstruction.of(TWO_CURVES, TWO_TABLES)
    with narrow_screen():
        first, second = pa.plots.reconstruction(result).axes
    assert first.get_position().x0 == second.get_position().x0
    given, rebuilt, _ = first.lines
    assert given.get_ydata().tolist() == SURVIVAL
    assert rebuilt.get_ydata()[1:] == pytest.approx(SURVIVAL, abs=0.001)
