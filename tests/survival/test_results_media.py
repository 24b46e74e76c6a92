"""What the commands print and write for a survival model."""

import json

import numpy as np
import pandas as pd
import pytest

import polyarm as pa
from polyarm.cli.main import main
from polyarm.examples import FOLDER
from polyarm.results.survival import joint_draws

QUICK = ["--effects", "common", "--draws", "500", "--ess", "100", "--better", "lower", "--reference", "Standard"]


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Patient rows, and a study that gives only a hazard ratio."""
    monkeypatch.chdir(tmp_path)
    rows = pd.read_csv(FOLDER / "survival" / "survival_patients.csv")
    rows.assign(time=rows["time"] + np.linspace(1e-4, 9e-4, len(rows)).round(7)).to_csv("rows.csv", index=False)
    (tmp_path / "ratio.csv").write_text("study,treatment,versus,hr,lower,upper\nElm,Other,Standard,0.5,0.35,0.71\n")
    return ["rows.csv", "ratio.csv"]


def test_the_json_has_the_curves_of_a_treatment_with_only_a_hazard_ratio(files, capsys):
    main(["fit", *files, *QUICK, "--times", "12,60", "--json"])
    record = json.loads(capsys.readouterr().out)
    survival = {(row["treatment"], row["time"]): row for row in record["survival"]}
    ratio = np.log(survival["Other", 12]["median"]) / np.log(survival["Standard", 12]["median"])
    assert ratio == pytest.approx(0.5, rel=0.05)
    assert [row["beyond_follow_up"] for row in record["survival"]] == [False, True] * 3
    assert record["curves"]["scales"]["hazard_ratios"].startswith("log hazard ratio")
    assert record["heterogeneity"] == []
    assert [row["parameter"] for row in record["shapes"]] == ["spline_sd[Alder]"]


def test_exported_draws_are_whole_curves_that_go_with_their_effects(files):
    main(["export", *files, *QUICK, "--times", "0:48:1", "--count", "50", "--joint-draws", "draws.csv"])
    draws = pd.read_csv("draws.csv")
    standard, other = (draws.filter(like=f"survival[{name},") for name in ("Standard", "Other"))
    assert standard.shape == (50, 49)
    assert (standard.iloc[:, 0] == 1).all()
    assert (np.diff(standard) < 0).all()
    assert [name.endswith("(beyond follow-up)") for name in standard] == [month > 35 for month in range(49)]
    ratios = np.log(np.log(other.iloc[:, 20]) / np.log(standard.iloc[:, 20]))
    assert ratios.to_numpy() == pytest.approx(draws["log_hazard_ratio[Other vs Standard]"].to_numpy())


def test_too_many_draws_are_refused_with_a_count_that_fits(files, monkeypatch):
    monkeypatch.setattr(joint_draws, "MOST_NUMBERS", 1000)
    fit = pa.analyse(files[0], reference="Standard", effects="common", draws=50, times="1:10:1")
    with pytest.raises(pa.InputError, match="--count 50 "):
        pa.joint_draws(fit)
    assert pa.joint_draws(fit, 50).filter(regex=r"^survival").size == 1000


def test_no_medium_has_a_patients_time(files, tmp_path):
    fit = pa.analyse(files, reference="Standard", better="lower", effects="common", draws=500, ess=100)
    pa.export(fit, "tables")
    page = fit.document().page()
    sections = [section for part in page.parts for section in part.sections]
    words = [text for section in sections for text in [*section.above, *map(str, section.rows)]]
    text = " ".join([str(fit), json.dumps(fit.to_dict()), *words, *map(str, fit.document().sheets().values())])
    text += "".join(path.read_text("utf-8") for path in (tmp_path / "tables").iterdir())
    rows = pd.read_csv(files[0])
    ends_of_follow_up = set(rows.groupby("treatment")["time"].max())
    assert {time for time in rows["time"] if len(str(time)) > 8 and str(time) in text} <= ends_of_follow_up
    assert {"survival", "kaplan_meier", "log_cumulative_hazards"} <= {drawing.name for drawing in page.drawings}
    assert "7 internal knots" in text


def test_jags_is_refused_by_name(files, capsys):
    assert main(["export", files[0], *QUICK, "--jags", "program"]) != 0
    assert "survival" in capsys.readouterr().err
