"""Format 2 for a network: its patient rows and its population are saved, and nothing else shows them."""

import json
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import polyarm as pa
from polyarm.errors import DataError, InputError
from polyarm.saving import container

FROZEN = Path(__file__).with_name("format2_network.nc")  # never to be written again
ODD_AGE = 61.37291
ARMS = pd.DataFrame(
    {
        "study": "G",
        "treatment": ["Placebo", "B"],
        "events": [20, 31],
        "n": 80,
        "age_mean": 58,
        "age_sd": 7,
        "sex_F": 0.4,
    }
)


def patients():
    random = np.random.default_rng(5)
    return pd.DataFrame(
        {
            "study": "P",
            "treatment": ["Placebo", "A"] * 60,
            "events": random.integers(0, 2, 120),
            "age": np.r_[ODD_AGE, random.normal(55, 8, 119).round(1)],
            "sex": random.choice(["F", "M"], 120),
            "bmi": np.r_[np.nan, random.normal(27, 3, 119).round(1)],
        }
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    patients().to_csv(folder / "patients.csv", index=False)
    ARMS.to_csv(folder / "arms.csv", index=False)
    patients()[["age", "sex"]][:40].to_csv(folder / "registry.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def fit(folder):
    network = pa.read([folder / "patients.csv", folder / "arms.csv"])
    model = pa.Model(
        effects="common", regression="~ age + sex", interactions="common", population=folder / "registry.csv"
    )
    return pa.fit(network, model)


@pytest.fixture
def saved(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_rows_and_population_come_back(fit, saved, folder):
    loaded = pa.load(saved)
    assert loaded.network == fit.network
    assert loaded.model == fit.model
    assert loaded.to_dict() == fit.to_dict()
    with h5py.File(saved) as file:
        assert file.attrs["polyarm_format"] == 2
        assert str(ODD_AGE) not in file["polyarm/record"][()].tobytes().decode()
    assert str(folder).encode() not in saved.read_bytes()


def test_a_population_from_a_mapping_comes_back_and_is_in_the_analysis_file(fit, tmp_path):
    summaries = {"age_mean": 60, "age_sd": 5, "sex_F": 0.5}
    fit.reported(population=summaries).save(tmp_path / "fit.nc")
    loaded = pa.load(tmp_path / "fit.nc")
    assert loaded.model.population == pa.Model(population=summaries).population
    assert loaded.to_dict()["analysis"]["population"] == summaries


@pytest.mark.parametrize("name", ["patients.csv", "arms.csv", "registry.csv"])
def test_a_saved_fit_knows_each_input_wherever_it_is(saved, folder, tmp_path, name):
    (tmp_path / "moved.csv").write_bytes((folder / name).read_bytes())
    with pytest.raises(InputError, match="is the input of this analysis"):
        pa.export_draws(pa.load(saved), tmp_path / "moved.csv")


def test_several_files_of_arms_stay_in_format_1(tmp_path):
    pa.fit(pa.read([ARMS, ARMS.assign(study="H", events=[9, 12])]), pa.Model(effects="common")).save(tmp_path / "a.nc")
    with h5py.File(tmp_path / "a.nc") as file:
        assert file.attrs["polyarm_format"] == 1
    assert len(pa.load(tmp_path / "a.nc").origins()) == 1


@pytest.mark.parametrize(
    ("variable", "value"),
    [("arm", -1), ("arm", 3), ("outcome", 0.5), ("outcome", np.nan), ("column_0", np.inf), ("column_1", 7)],
)
def test_rows_that_cannot_be_are_refused(saved, variable, value):
    with h5py.File(saved, "r+") as file:
        file[f"patient_rows/{variable}"][0] = value
    container.seal(saved, container.FORMAT_WITH_ROWS)
    with pytest.raises(DataError, match="is damaged"):
        pa.load(saved)


def test_loading_opens_no_file_that_the_record_names(saved, folder):
    with h5py.File(saved, "r+") as file:
        record = json.loads(file["polyarm/record"][()].tobytes())
        record["model"]["population"] = str(folder / "registry.csv")
        del file["polyarm/record"]
        file["polyarm/record"] = np.bytes_(json.dumps(record))
    container.seal(saved, container.FORMAT_WITH_ROWS)
    with pytest.raises(DataError, match="its population is not a study"):
        pa.load(saved)


def test_no_report_or_export_holds_a_patients_row(fit, folder, tmp_path):
    pa.export(fit, tmp_path / "tables.xlsx")
    with zipfile.ZipFile(tmp_path / "tables.xlsx") as workbook:
        texts = [workbook.read(name).decode() for name in workbook.namelist()]
    texts += [repr(fit), repr(fit.network), repr(fit.model), json.dumps(fit.to_dict()), fit.document().recipe().code]
    texts += [fit.document().hashed_data().to_csv(), pa.joint_draws(fit, count=10).to_csv()]
    assert len(fit.network.to_frame()) == 4
    assert not [text for text in texts if "61.3729" in text or str(folder) in text]
    assert fit.to_dict()["analysis"]["data"] == ["patients.csv", "arms.csv"]


def test_a_file_that_an_earlier_version_wrote_gives_its_results():
    loaded = pa.load(FROZEN)
    with h5py.File(FROZEN) as file:
        saved = file["posterior/effect"][()].mean(axis=(0, 1))
    assert sorted(loaded.relative_effects()["mean"]) == pytest.approx(sorted(saved))
    assert (len(loaded.network.patient_rows), len(loaded.model.population)) == (120, 40)
    assert loaded.network.patient_rows.covariates["age"][0] == ODD_AGE
    assert [origin.name for origin in loaded.origins()] == ["patients.csv", "arms.csv", "registry.csv"]
