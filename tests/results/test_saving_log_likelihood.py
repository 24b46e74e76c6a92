"""ArviZ's PSIS-LOO of a saved log likelihood is the fit's own, which test_loo.py holds to exact answers."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from arviz_stats.base import array_stats
from helpers import binary

import polyarm as pa
from polyarm.cli.main import main
from polyarm.examples import FOLDER
from polyarm.saving import networks

AGREEING = [(study, name, 5 + study, 40) for study in range(6) for name in ("Placebo", "Drug")]


def saved_loo(path):
    """ArviZ's elpd of each point, with its study and treatment."""
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        logs = tree["log_likelihood"]["outcome"].load()
        assert logs.shape[:2] == tree["posterior"]["effect"].shape[:2]
    elpd = array_stats.loo(logs.values, chain_axis=0, draw_axis=1)[0]
    return pd.DataFrame({"study": logs["study"], "treatment": logs["treatment"], "elpd": elpd})


def test_arviz_gets_the_loo_of_a_random_effects_fit_and_the_file_loads(tmp_path, capsys):
    path = tmp_path / "fit.nc"
    assert main(["fit", str(FOLDER / "smoking.csv"), "--draws", "500", "--save", str(path), "--log-likelihood"]) == 0
    own = pa.load(path).loo()
    theirs = saved_loo(path)
    assert theirs[["study", "treatment"]].to_numpy().tolist() == own[["study", "treatment"]].to_numpy().tolist()
    np.testing.assert_allclose(theirs["elpd"], own["elpd"], rtol=1e-9)


def test_patients_are_points_beside_aggregate_arms(tmp_path):
    random = np.random.default_rng(2)
    patients = pd.DataFrame(
        {"study": "P", "treatment": ["C", "A"] * 20, "events": random.integers(0, 2, 40), "age": range(40, 80)}
    )
    arms = pd.DataFrame(
        {"study": "G", "treatment": ["C", "A"], "events": [20, 31], "n": 80, "age_mean": 58, "age_sd": 7}
    )
    fit = pa.fit(pa.read([patients, arms]), pa.Model(effects="common", regression="~ age"), draws=250)
    fit.save(tmp_path / "fit.nc", log_likelihood=True)
    by_arm = saved_loo(tmp_path / "fit.nc").groupby(["study", "treatment"])["elpd"]
    own = pa.load(tmp_path / "fit.nc").loo().set_index(["study", "treatment"])["elpd"].sort_index()
    assert list(by_arm.size()) == [1, 1, 20, 20]
    assert fit.deviance.loo_point_count() == 42
    np.testing.assert_allclose(by_arm.sum(), own, atol=0.02)  # ArviZ also smooths the tails that need none


def test_it_is_left_out_unless_asked_for_and_refused_if_too_large(tmp_path, monkeypatch):
    fit = pa.fit(binary(*AGREEING), pa.Model(effects="common"), draws=100)
    monkeypatch.setattr(networks, "_MOST_LOG_LIKELIHOODS", 12 * 400 - 1)
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(pa.ModelError, match="12 points with 400 draws"):
        fit.save(tmp_path / "fit.nc", log_likelihood=True)
    with xr.open_datatree(tmp_path / "fit.nc", engine="h5netcdf") as tree:
        assert "log_likelihood" not in tree


def test_an_arm_that_nothing_predicts_is_refused(tmp_path):
    network = binary(*AGREEING, ("Sparse", "Placebo", 0, 20), ("Sparse", "Drug", 2, 20))
    fit = pa.fit(network, pa.Model(effects="common", priors=pa.Priors(baseline="flat")), draws=100)
    with pytest.raises(pa.ModelError, match="arm of Sparse cannot be predicted"):
        fit.save(tmp_path / "fit.nc", log_likelihood=True)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["fit", FOLDER / "smoking.csv"], "Give --save"),
        (["export", FOLDER / "three_arm.csv", "--formula", "events ~ arm", "--save", "trial.nc"], "has no use for"),
    ],
)
def test_the_flag_is_refused_where_it_would_do_nothing(words, said, capsys):
    assert main([*map(str, words), "--log-likelihood"]) == 2
    assert said in capsys.readouterr().err
