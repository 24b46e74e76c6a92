"""Saving and exporting a single trial, in Python and from the command line."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import polyarm as pa
from polyarm.cli.main import main
from polyarm.examples import FOLDER
from polyarm.options import homes_of
from polyarm.saving import container
from polyarm.trial import design
from polyarm.trial.options import TRIAL_GROUPS
from tests.trial.trials import patients, three_arms

FROZEN = Path(__file__).with_name("format2.nc")  # never regenerate it
FIT = ["three_arm.csv", "--formula", "events ~ arm", "--n", "n", "--draws", "300", "--ess", "100"]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(FOLDER / "three_arm.csv", tmp_path)
    pa.fit_trial("events ~ arm", "three_arm.csv", n="n", draws=300, ess=100).save("t.nc")
    return tmp_path


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("cured ~ arm", {"better": "higher", "method": "ml", "threshold": 0.1, "threshold_on": "difference"}),
        ("cured ~ arm + site", {"where": "age>45"}),
        ("falls ~ arm * age", {"exposure": "years", "reference": "B"}),
        ("score ~ arm + age + sex", {"prior_on": "centred", "prior_effects": "normal(0, 3.3)"}),
        ("score ~ arm", {"residual_sd": "shared"}),
    ],
)
def test_a_saved_trial_has_the_same_results(formula, options, tmp_path):
    table = patients().assign(site=np.resize(list("pqrstuv"), 90), falls=lambda table: 3 * table["falls"])
    table.loc[3, ["cured", "falls", "score"]] = np.nan
    trial = pa.fit_trial(formula, table, draws=100, **options)
    trial.save(tmp_path / "t.nc")
    loaded = pa.load(tmp_path / "t.nc")
    assert isinstance(loaded, pa.TrialFit)
    assert bool(loaded.design.strata) == ("site" in formula)
    assert loaded.to_dict() == trial.to_dict()
    assert str(loaded) == str(trial)
    pd.testing.assert_frame_equal(pa.joint_draws(loaded), pa.joint_draws(trial))


def test_the_file_has_named_draws_every_option_and_no_folder(here):
    with xr.open_datatree("t.nc") as tree:
        assert set(tree.children) == set(container.GROUPS) - {"patient_rows", "population"}
        assert tree.attrs["polyarm_format"] == 2
        mean = float(tree["posterior"]["effect"].sel(comparison="B vs A").mean())
    assert mean == pytest.approx(pa.load("t.nc").contrast("B", "A")["mean"].item())
    record = json.loads(container.read_container(here / "t.nc")["polyarm/record"].tobytes())
    assert set(record["options"]) == set(homes_of(*TRIAL_GROUPS.values())) - {"threads"}
    assert here.name.encode() not in (here / "t.nc").read_bytes()


def test_a_default_that_changes_does_not_change_a_saved_trial(here, monkeypatch):
    before = pa.load("t.nc").to_dict()
    monkeypatch.setattr(design, "_intercept_default", lambda *_: pa.Normal(0, 1))
    assert pa.load("t.nc").to_dict() == before


def test_the_frozen_trial_opens():
    trial = pa.load(FROZEN)
    expected = json.loads(FROZEN.with_suffix(".json").read_text())
    found = trial.to_dict()
    assert found["analysis"] == expected["analysis"]
    for key in ("contrasts", "absolute", "coefficients"):
        assert [row["mean"] for row in found[key]] == pytest.approx(expected[key], rel=1e-9)


def test_the_data_behind_a_saved_trial_are_known_by_their_hash(here):
    (here / "three_arm.csv").rename(here / "moved.csv")
    with pytest.raises(pa.InputError, match="is the input"):
        pa.export_draws(pa.load("t.nc"), "moved.csv")
    assert main(["export", "t.nc", "--tables", "tables", "--joint-draws", "moved.csv"]) == 2
    assert sorted(path.name for path in here.iterdir()) == ["moved.csv", "t.nc"]
    assert (here / "moved.csv").read_bytes() == (FOLDER / "three_arm.csv").read_bytes()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("kind", "survival", "Upgrade polyarm"),
        ("options", {"frailty": 1}, "frailty.*Upgrade polyarm"),
        ("options", {"level": 7}, "--level"),
        ("options", {"prior_on": "intercept"}, "another effect"),
        ("likelihood", "gamma", "damaged"),
        ("arms", ["A", "B"], "do not match"),
        ("arms", ["A", "B", 3], "should be text"),
        ("arms", list(map(str, range(10_000))), "at most 50"),
        ("covariates", ["age"], "do not match"),
        ("dispersion", [1, 0, 1], "impossible"),
        ("priors", [], "priors do not match"),
        ("strata", {"site": [0, 10**9]}, "priors do not match"),
        ("notes", [{"code": "data"}], "lacks"),
        ("run", None, "damaged"),
        ("observed_data/outcome", [5.0, 11.0, 2.0], "impossible"),
        ("observed_data/size", [10.0, np.nan, 10.0], "impossible"),
        ("parameters/coefficient", np.zeros((4, 300, 2)), "draws do not match"),
    ],
)
def test_a_changed_file_is_refused_even_with_a_new_checksum(here, name, value, message):
    with h5py.File("t.nc", "r+") as file:
        if "/" not in name:
            record = json.loads(file["polyarm/record"][()].tobytes()) | {name: value}
            name, value = "polyarm/record", np.frombuffer(json.dumps(record).encode(), "S1")
        del file[name]
        file[name] = value
    with pytest.raises(pa.DataError, match="checksum"):
        pa.load("t.nc")
    container.seal(here / "t.nc", 2)
    with pytest.raises(pa.DataError, match=message):
        pa.load("t.nc")


def test_joint_draws_have_the_means_of_the_tables_and_mark_what_is_not_bounded():
    trial = pa.fit_trial("score ~ arm + age", patients(), draws=100)
    means = pa.joint_draws(trial).mean().iloc[2:]
    assert list(means.index[[0, 2, 5, 6]]) == [
        "mean_difference[B vs A]",
        "mean[A]",
        "coefficient[age]",
        "residual_sd[A]",
    ]
    tables = pd.concat([trial.relative_effects(), trial.absolute(), trial.coefficients()])
    np.testing.assert_allclose(means, tables["mean"])
    draws = pa.joint_draws(three_arms(0, draws=100), 10)
    assert list(draws.columns[2:5]) == ["log_odds_ratio[B vs A]", "log_odds_ratio[C vs A] (not bounded)", "risk[A]"]
    assert len(draws) == 10


def test_a_saved_trial_is_the_source_of_the_command_and_its_rule_may_change(here, capsys):
    def record(*words):
        assert main(["trial", *words, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    assert record(*FIT, "--save", "again.nc") == record("again.nc") == record("again.nc", *FIT[1:], "--threads", "1")
    rule = ["--better", "lower", "--level", "0.8", "--method", "ml"]
    assert record("again.nc", *rule) == record(*FIT, *rule)


@pytest.mark.parametrize("source", [FIT, ["t.nc"]])
def test_a_trial_is_exported(here, source):
    words = ["--tables", "tables", "--leak", "--joint-draws", "draws.csv", "--count", "7", "--save", "again.nc"]
    assert main(["export", *source, *words]) == 0
    assert {"contrasts.csv", "leak.csv"} <= {path.name for path in (here / "tables").iterdir()}
    pd.testing.assert_frame_equal(pd.read_csv("draws.csv"), pa.joint_draws(pa.load("again.nc"), 7))


def test_a_saved_trial_is_reported(here):
    assert main(["report", "t.nc", "--better", "higher"]) == 0
    assert "The success rule is met by no arm" in (here / "t.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["trial", "t.nc", "--prior-on", "centred", "--seed", "2"], "--prior-on and --seed would change"),
        (["trial", "t.nc", "--formula", "events ~ arm + n"], "original data, three_arm.csv"),
        (["trial", "t.nc", "--threshold-on", "difference", "--threshold", "5"], "between -1 and 1"),
        (["trial", "t.nc", "--save", "t.nc"], "is the input"),
        (["trial", "three_arm.csv"], "need a --formula"),
        (["trial", str(Path(__file__).parents[1] / "results" / "format1.nc")], "Use polyarm fit"),
        (["trial", *FIT, "--save", "t.csv"], "ends in .nc"),
        (["export", *FIT, "--save", "u.nc", "--joint-draws", "three_arm.csv"], "is the input"),
        (["export", *FIT, "--jags", "jags"], "no use for --jags"),
        (["export", "t.nc", "--tables", "tables", "--audit"], "no use for --audit"),
        (["report", "t.nc", "--effects", "common"], "no use for --effects"),
        (["fit", "t.nc"], "Use polyarm trial"),
        (["audit", "t.nc"], "Use polyarm trial"),
        (["check", "t.nc"], "Use polyarm trial"),
        (["sweep", "t.nc", "--vary", "seed=1,2"], "Use polyarm trial"),
    ],
)
def test_a_command_refuses_before_it_writes(here, capsys, words, message):
    assert main(words) == 2
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in here.iterdir()) == ["t.nc", "three_arm.csv"]
