import hashlib
import json
import subprocess
import sys
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import tables

import polyarm as pa
from polyarm.cli.main import main
from polyarm.model import heterogeneity
from polyarm.model.effects import terms
from polyarm.model.priors.distributions import parse_prior
from polyarm.model.priors.empirical import _table
from polyarm.results import posterior
from polyarm.saving import container
from validation.cases import load_cases, model_of, network_of

EXAMPLES = files("polyarm.examples")
FORMAT_1 = Path(__file__).with_name("format1.nc")  # never to be written again
ARMS = pd.DataFrame(
    {
        "study": ["s1", "s1", "s2", "s2", "s2", "s3", "s3", "s4", "s4"],
        "treatment": ["None", "=B", "=B", "None", "=B+é/C", "é/C", "=B+é/C", "é/C", "None"],
        "events": [3, 8, 5, 0, 9, 4, 15, 7, 2],
        "n": [20, 22, 15, 14, 16, 25, 24, 12, 13],
        "dose": [0.1, 0.1, 1 / 3, 1 / 3, 1 / 3, 2, 2, 7, 7],
        "site": ["x", "x", "y", "y", "y", "y", "y", "x", "x"],
    }
)


def patients():
    rows = ARMS.loc[ARMS.index.repeat(6), ["study", "treatment"]]
    return pa.read(rows.assign(outcome=np.random.default_rng(1).normal(50, 7, len(rows))), patient_rows=True)


def categories():
    counts = ARMS.assign(fair=2, poor=ARMS.n - ARMS.events - 2).rename(columns={"events": "good"})
    return pa.read(counts, categories=["good", "fair", "poor"])


MODELS = {
    "lkj": (lambda: pa.read(ARMS, better="lower"), pa.Model(heterogeneity="lkj")),
    "components": (lambda: pa.read(ARMS, components="+"), pa.Model(component_interactions=["=B+é/C"])),
    "student": (lambda: pa.read(ARMS, exclude="s1"), pa.Model(student_df=4, heterogeneity="by_class", link="log")),
    "slopes": (
        lambda: pa.read(ARMS),
        pa.Model(regression="~ log(dose) + site", interactions="exchangeable", at="dose=3"),
    ),
    "split": (lambda: pa.read(ARMS), pa.Model(split=("é/C", "None"), absolute_from="random_new", zero_correction=0.5)),
    "patients": (patients, pa.Model()),
    "multinomial": (categories, pa.Model(priors=pa.Priors(tau=pa.Turner()))),
    "multinomial unrelated": (categories, pa.Model(consistency="unrelated")),
}


@pytest.fixture(scope="module")
def fit():
    return pa.fit(pa.read(ARMS, better="higher"), draws=300, chains=2, ess=100)


@pytest.fixture
def saved(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def assert_same(loaded, fit):
    assert (loaded.network, loaded.model, loaded.sampling, loaded.run) == (
        fit.network,
        fit.model,
        fit.sampling,
        fit.run,
    )
    assert (loaded.findings, repr(loaded)) == (fit.findings, repr(fit))
    assert loaded.network.options == fit.network.options
    np.testing.assert_array_equal(loaded.diverged, fit.diverged)
    for (name, table), original in zip(tables(loaded).items(), tables(fit).values(), strict=True):
        pd.testing.assert_frame_equal(table, original, check_exact=True, obj=name)


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_fit_has_identical_tables_and_findings(name, tmp_path):
    network, model = MODELS[name]
    fit = pa.fit(network(), model, draws=40, chains=2, seed=2**63)
    fit.save(tmp_path / "fit.nc")
    assert_same(pa.load(tmp_path / "fit.nc"), fit)


@pytest.mark.parametrize(
    "name", ["hta_psoriasis_random", "parkinsons_mixed_random", "dietary_fat_random", "diabetes_common"]
)
def test_so_has_each_other_likelihood(name, shared, tmp_path):
    case = load_cases()[name]
    fit = pa.fit(network_of(case), model_of(case), draws=40, chains=2)
    fit.save(tmp_path / "fit.nc")
    assert_same(pa.load(tmp_path / "fit.nc"), fit)


def test_every_published_prior_reads_back_from_its_text():
    priors = [pa.Turner(row["outcome"], row["comparison"]) for row in _table("turner")]
    priors += [pa.Rhodes(row["outcome"], row["comparison"], row["medical_area"]) for row in _table("rhodes")]
    assert [parse_prior(str(prior)) for prior in priors] == priors


def test_format_1_still_opens():
    assert hashlib.sha256(FORMAT_1.read_bytes()).hexdigest().startswith("3003560be6ca2408")
    fit = pa.load(FORMAT_1)
    assert fit.network.treatments == ("None", "=B", "=B+é/C", "é/C")
    assert list(fit.priors()["prior"]) == [
        "normal(0, 10)",
        "normal(0, 3.7098343403592233)",
        "normal(0, 10)",
        "half_normal(1)",
    ]
    assert list(fit.relative_effects()["mean"]) == pytest.approx(
        [2.0848075, 1.9609982, 3.5760027, 3.2033519, 1.3536955, 1.1015199], abs=1e-6
    )
    assert list(fit.absolute()["mean"]) == pytest.approx(
        [0.1155536, 0.2547837, 0.4920922, 0.6825237, 0.801338, 0.8774982, 0.3448608, 0.5033168], abs=1e-6
    )
    assert list(fit.heterogeneity()["mean"]) == pytest.approx([0.5553398], abs=1e-6)
    assert fit.dic()["residual_deviance"] == pytest.approx(17.3205012, abs=1e-6)


def test_arviz_opens_it(fit, saved):
    arviz = pytest.importorskip("arviz")
    data = arviz.from_netcdf(saved)
    effect = data.posterior["effect"].sel(comparison="=B vs None")
    assert float(effect.mean()) == pytest.approx(fit.contrast("=B", "None")["mean"][0])
    assert float(data.posterior["tau"].mean()) == pytest.approx(fit.heterogeneity()["mean"][0])
    assert data.sample_stats["diverging"].dtype == bool
    assert list(data.observed_data["events"]) == list(ARMS.events)
    assert "absolute[é/C]" in arviz.summary(data).index


def test_a_later_default_does_not_change_a_saved_fit(fit, saved, monkeypatch):
    monkeypatch.setattr(heterogeneity, "HalfNormal", lambda sd: pa.HalfNormal(sd / 2))
    assert "half_normal(0.5)" in list(pa.fit(fit.network, draws=20).priors()["prior"])
    loaded = pa.load(saved)
    assert loaded.model.priors.tau == pa.HalfNormal(1)
    pd.testing.assert_frame_equal(loaded.heterogeneity(), fit.heterogeneity())


def test_nor_does_a_later_order_of_parameters(fit, saved, monkeypatch):
    add = terms._Builder.add
    monkeypatch.setattr(
        terms._Builder, "add", lambda self, names, prior, matrix: add(self, names[::-1], prior, matrix[:, ::-1])
    )
    loaded = pa.load(saved)
    assert loaded.design.coefficient_names == fit.design.coefficient_names[::-1]
    pd.testing.assert_frame_equal(loaded.relative_effects(), fit.relative_effects())


def test_a_later_meaning_of_the_parameters_is_refused(saved, monkeypatch):
    combine = posterior.Posterior.combine
    monkeypatch.setattr(posterior.Posterior, "combine", lambda self, rows: -combine(self, rows))
    with pytest.raises(pa.DataError, match="gets another effect"):
        pa.load(saved)


@pytest.mark.parametrize("kept", [0.001, 0.5, 0.999])
def test_a_truncated_file_is_refused(saved, kept):
    saved.write_bytes(saved.read_bytes()[: int(kept * saved.stat().st_size)])
    with pytest.raises(pa.DataError, match="is damaged"):
        pa.load(saved)


def test_foreign_and_later_files_are_refused(saved, tmp_path):
    with h5py.File(tmp_path / "other.nc", "w") as file:
        file["posterior/effect"] = [1.0]
    (tmp_path / "empty.nc").touch()
    for foreign in (tmp_path / "other.nc", tmp_path / "empty.nc", EXAMPLES / "smoking.csv"):
        with pytest.raises(pa.DataError, match="is not a fit that polyarm saved"):
            pa.load(foreign)
    with h5py.File(saved, "r+") as file:
        file.attrs["polyarm_format"] = 3
    with pytest.raises(pa.DataError, match=r"has format 3.*Upgrade"):
        pa.load(saved)


@pytest.mark.parametrize("name", ["parameters/predictor", "posterior/absolute", "observed_data/events"])
def test_a_changed_number_is_noticed(saved, name):
    with h5py.File(saved, "r+") as file:
        file[name][0] += 1
    with pytest.raises(pa.DataError, match="checksum"):
        pa.load(saved)


@pytest.mark.parametrize("written", [False, True])
def test_a_huge_shape_is_not_read(saved, written):
    with h5py.File(saved, "r+") as file:
        huge = file.create_dataset("parameters/huge", (10**6, 10**6), float, chunks=(1, 1000), compression="gzip")
        if written:
            huge[0, 0] = 1
        del file["parameters/predictor"]
        file.move("parameters/huge", "parameters/predictor")
    with pytest.raises(pa.DataError, match="is damaged"):
        pa.load(saved)


@pytest.mark.parametrize(
    ("part", "name", "value", "message"),
    [
        ("network", "treatments", [str(k) for k in range(100_000)], "at most 500"),
        ("network", "categories", [str(k) for k in range(10_000)], "too many"),
        ("network", "study", {"integer": [10**12] * 9}, "do not match"),
        ("network", "reference", None, "is damaged"),
        ("run", "draws", 10**12, "do not match"),
        ("model", "regression", "~ print(dose)", "A formula may use"),
        ("model", "novelty", 1, "novelty.*Upgrade"),
        ("names", "coefficient", ["a"], "other parameters"),
        ("resolved", "corrected_total", 3.0, "cannot rebuild"),
    ],
)
def test_a_rewritten_record_with_a_true_checksum_is_refused(saved, part, name, value, message):
    with h5py.File(saved, "r+") as file:
        record = json.loads(file["polyarm/record"][()].tobytes())
        record[part][name] = value
        del file["polyarm/record"]
        file["polyarm/record"] = np.frombuffer(json.dumps(record).encode(), "S1")
    container.seal(saved)
    with pytest.raises(pa.DataError, match=message):
        pa.load(saved)


def test_a_failed_save_leaves_the_earlier_file(fit, saved, monkeypatch):
    before = saved.read_bytes()
    monkeypatch.setattr(container, "checksum", lambda arrays: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        replace(fit, values=fit.values + 1).save(saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


def command(capsys, *words):
    assert main(["fit", *map(str, words), "--json"]) == 0
    out, err = capsys.readouterr()
    return json.loads(out), "refitted" in err


@pytest.fixture
def smoking(tmp_path, capsys):
    first, _ = command(capsys, EXAMPLES / "smoking.toml", "--save", tmp_path / "smoking.fit")
    return tmp_path / "smoking.fit", first


@pytest.mark.parametrize(
    ("flags", "refits"),
    [
        ([], False),
        (["--better", "lower", "--absolute-rate", "0.1", "--effects", "random", "--threads", "1"], False),
        (["--effects", "common"], True),
        (["--seed", "2"], True),
        (["--reference", "Self-help", "--exclude", "Slama et al. 1990"], True),
    ],
)
def test_a_saved_fit_as_source_gives_what_the_data_would(smoking, capsys, flags, refits):
    found, refitted = command(capsys, smoking[0], *flags)
    expected, _ = command(capsys, EXAMPLES / "smoking.toml", *flags)
    assert (found, refitted) == (expected, refits)
    assert (found == smoking[1]) == (not flags)


def test_what_needs_the_original_file_or_would_replace_an_input_is_refused(smoking, tmp_path, capsys):
    saved, data = smoking[0], tmp_path / "smoking.csv"
    data.write_bytes((EXAMPLES / "smoking.csv").read_bytes())
    (tmp_path / "analysis.toml").write_text('data = "smoking.csv"')
    for words, message in [
        ([saved, "--events", "n"], "Start from the original file, smoking.csv"),
        ([saved, "--save", saved], "would be overwritten"),
        ([tmp_path / "analysis.toml", "--save", data], "would be overwritten"),
        ([tmp_path / "absent.nc"], "There is no file"),
    ]:
        assert main(["fit", *map(str, words)]) == 2
        assert message in capsys.readouterr().err
    assert data.read_bytes() == (EXAMPLES / "smoking.csv").read_bytes()


def test_the_export_command_imports_nothing_heavy_for_its_help():
    code = "import sys, polyarm.cli.commands.export; print({'numpy', 'pandas', 'h5py'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
