import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import errors_apart, findings_of

import polyarm as pa
from polyarm.cli.main import main
from polyarm.data.network import ARM_COLUMNS

FOLDER = Path(__file__).with_name("format1")
NAMES = sorted(path.stem for path in FOLDER.glob("*.nc"))
PROSE = {"polyarm", "analysis", "findings", "absolute_baseline", "priors"}
# Figures that need the model and not only its draws. A faulty model is not kept, so these follow the corrected one.
OF_THE_SMD = {"model_fit", "residual_deviance", "i_squared"}
RECOMPUTED = dict.fromkeys(["smd", "patient_rows_smd", "rhodes_unnamed", "unstated_contrasts"], OF_THE_SMD)
RECOMPUTED |= {"raw_ratios": {"i_squared"}}  # it is withheld, as it was only the prior's
RECOMPUTED |= {"by_class": {"contraction"}}
RECOMPUTED |= {"split": {"absolute", "absolute_effects"}}  # their baseline is sampled on opening; see its own test
SERIOUS = {
    **dict.fromkeys(["smd", "patient_rows_smd", "rhodes_unnamed", "unstated_contrasts"], "refit.smd_variance"),
    **dict.fromkeys(["baseline_risk", "baseline_risk_normal"], "refit.independent_baselines"),
    "by_class": "refit.class_taus",
    "ratios_from_arm_sizes": "refit.covariance_from_sizes",
    **dict.fromkeys(
        ["guessed_reference", "caret", "observed_baseline", "averaged_covariate", "empty_component"], "refit.refused"
    ),
}


def assert_holds(saved, now, where, apart=()):
    """Everything saved is there still; keys may have been added."""
    if isinstance(saved, dict):
        for key, value in saved.items():
            if key not in apart:
                assert_holds(value, now[key], f"{where}.{key}", apart)
    elif isinstance(saved, list):
        assert len(saved) == len(now), where
        for k, (one, other) in enumerate(zip(saved, now, strict=True)):
            assert_holds(one, other, f"{where}[{k}]", apart)
    elif isinstance(saved, float):
        assert now == pytest.approx(saved, rel=1e-6, abs=1e-9), where
    else:
        assert now == saved, where


def test_no_frozen_file_is_missing():
    assert len(NAMES) == 45


@pytest.mark.parametrize("name", NAMES)
def test_it_opens_with_the_tables_that_it_was_saved_with(name):
    saved = json.loads((FOLDER / f"{name}.json").read_text("utf-8"))
    now = json.loads(json.dumps(pa.load(FOLDER / f"{name}.nc").to_dict()))
    assert_holds({key: value for key, value in saved.items() if key not in PROSE}, now, name, RECOMPUTED.get(name, ()))
    assert [row["prior"] for row in now["priors"]] == [row["prior"] for row in saved["priors"]]


@pytest.mark.parametrize("table", ["absolute", "absolute_effects"])
def test_a_separate_baseline_model_gives_the_saved_rates_within_monte_carlo_error(table):
    saved = pd.DataFrame(json.loads((FOLDER / "split.json").read_text("utf-8"))[table])
    now = pd.DataFrame(pa.load(FOLDER / "split.nc").to_dict()[table])
    has_mean = saved["mean"].notna()  # a number needed to treat has none
    assert errors_apart(saved[has_mean], now[has_mean]) < 4


@pytest.mark.parametrize("name", NAMES)
def test_its_data_and_draws_are_those_in_the_file(name):
    fit = pa.load(FOLDER / f"{name}.nc")
    with h5py.File(FOLDER / f"{name}.nc") as file:
        np.testing.assert_array_equal(fit.posterior.predictors, file["parameters/predictor"])
        np.testing.assert_array_equal(fit.posterior.coefficients, file["parameters/coefficient"])
        for column in set(file["observed_data"]) & set(ARM_COLUMNS):
            np.testing.assert_array_equal(getattr(fit.network, column), file["observed_data"][column])


@pytest.mark.parametrize("name", NAMES)
def test_only_a_corrected_model_is_told_to_refit(name):
    codes = {item.code for item in findings_of(pa.load(FOLDER / f"{name}.nc"), "refit", "serious")}
    assert SERIOUS[name] in codes if name in SERIOUS else not codes


@pytest.mark.parametrize(
    ("name", "code"), [("raw_ratios", "refit.possible_ratios"), ("normal_sd", "refit.small_arm_sd")]
)
def test_what_may_be_wrong_is_a_caution(name, code):
    assert findings_of(pa.load(FOLDER / f"{name}.nc"), code, "caution")


@pytest.mark.parametrize("name", ["smd", "ratios_from_arm_sizes", "guessed_reference"])
def test_saving_it_again_keeps_the_finding(name, tmp_path):
    fit = pa.load(FOLDER / f"{name}.nc")
    fit.save(tmp_path / "again.nc")
    assert pa.load(tmp_path / "again.nc").findings == fit.findings


@pytest.mark.parametrize(
    ("name", "flags"), [("baseline_risk", ["--baselines", "exchangeable"]), ("normal_sd", ["--arm-sd", "estimated"])]
)
def test_the_advice_works_on_the_saved_file(name, flags, capsys):
    main(["fit", str(FOLDER / f"{name}.nc"), *flags, "--draws", "1000", "--json"])
    findings = json.loads(capsys.readouterr().out)["findings"]
    assert "refit" not in {item["check"] for item in findings}
    # Six studies say so little of the baselines' SD that so short a run may call itself unreliable.
    assert {item["check"] for item in findings if item["severity"] == "serious"} <= {"sampling"}


@pytest.mark.parametrize("name", ["smd", "by_class", "baseline_risk", "guessed_reference"])
def test_a_corrected_one_can_still_be_audited(name):
    assert "refit" in {item.check for item in pa.audit(pa.load(FOLDER / f"{name}.nc")).findings}
