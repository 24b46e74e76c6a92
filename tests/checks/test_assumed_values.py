import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyarm as pa
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import run_checks
from polyarm.checks.refitting.assumed_values import CHECK, variants
from polyarm.views.network.conversions import conversion_sentences

ARMS = {"study": np.repeat(["Ames", "Bell", "Cole", "Dunn"], 2), "treatment": ["Placebo", "Drug"] * 4}
EVERYTHING = pd.DataFrame(
    {
        **ARMS,
        "n": [60, 62, 45, 47, 210, 220, 33, 36],
        "mean": [11, 8, None, None, 40, 43, 12, 9],
        "sd": [4, 4.2, None, None, 5, 5.1, None, None],
        "median": [None, None, 10, 7, *[None] * 4],
        "iqr": [None, None, 5, 6, *[None] * 4],
        "cluster_size": [*[None] * 4, 21, 21, None, None],
    }
)
COMMON = pa.Model(effects="common")
OPTIONS = {"icc": 0.05, "impute_sd": True, "reverse": "Cole", "better": "lower"}


def checked(frame, **options):
    return run_checks([CHECK], Auditee(pa.fit(pa.read(frame, **options), COMMON, seed=1)))


def test_each_variant_moves_only_its_own_values():
    network = pa.read(EVERYTHING, **OPTIONS)
    found = variants(network)
    assert len(found) == 8
    assert_allclose(found["borrowed SDs multiplied by 1.5"].se / network.se, [1] * 6 + [1.5] * 2)
    assert_allclose(found["estimated SDs divided by 1.5"].sd / network.sd, [1, 1, 2 / 3, 2 / 3, 1, 1, 1, 1])
    assert_allclose(
        (found["estimated means 0.25 SD lower"].mean - network.mean) / network.sd, [0, 0, -0.25, -0.25] + [0] * 4
    )
    doubled = pa.read(EVERYTHING, **OPTIONS | {"icc": 0.1})
    for name in ("n", "mean", "se"):
        assert_allclose(getattr(found["ICCs multiplied by 2"], name), getattr(doubled, name))


@pytest.mark.parametrize(("difference", "changes"), [(0.48, True), (1.0, False)])
def test_a_claim_that_rests_on_the_icc_is_found(difference, changes):
    """The se is 0.214 as assumed and 0.282 with the ICC doubled, so 0.48 is 2.2 and then 1.7 of them."""
    frame = pd.DataFrame({**ARMS, "n": 400, "sd": 2.3, "cluster_size": 41})
    frame["mean"] = np.repeat([5, 6, 7, 8], 2) - np.tile([0, difference], 4)
    outcome = checked(frame, icc=0.15, better="lower")
    assert [item.status for item in outcome.judgements] == ["fails" if changes else "holds"]
    table = outcome.tables["assumed_values"].query("treatment == 'Drug'").set_index("variant")
    assert table.loc["ICCs multiplied by 2", "sd"] == pytest.approx(2.3 * (2 * 13 / 1600) ** 0.5, rel=0.08)


def test_nothing_is_varied_where_nothing_is_assumed():
    assert not checked(EVERYTHING.iloc[[0, 1, 4, 5], :5], reverse="Cole").tables


def test_a_saved_fit_keeps_what_was_assumed(tmp_path):
    fit = pa.fit(pa.read(EVERYTHING, **OPTIONS), COMMON, seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = pa.load(tmp_path / "fit.nc")
    assert loaded.network.options == fit.network.options
    for name, values in fit.network.conversions.arrays.items():
        assert_array_equal(loaded.network.conversions.arrays[name], values)
    tables = pa.audit(loaded).tables
    assert tables["assumed_values_refits"]["variant"].nunique() == 9
    assert "assumed_values" in set(tables["claims"]["check"])
    assert len(list(conversion_sentences(loaded.network))) == 5


@pytest.mark.parametrize("measure", ["md", "smd"])
def test_a_reversed_scale_gives_the_effect_of_its_mirror_image(measure):
    frame = EVERYTHING.iloc[[0, 1, 4, 5], :5]
    networks = (
        pa.read(frame, reverse="Cole", measure=measure),
        pa.read(frame.assign(mean=[11, 8, 12, 9]), measure=measure),
    )
    turned, mirrored = (
        pa.fit(network, COMMON, seed=1).relative_effects().query("treatment == 'Drug'").iloc[0] for network in networks
    )
    assert abs(turned["mean"] - mirrored["mean"]) < 4 * np.hypot(turned["mcse"], mirrored["mcse"])


def test_results_keep_one_direction_and_the_real_patients():
    network = pa.read(EVERYTHING, **OPTIONS)
    fit = pa.fit(network, COMMON, seed=1)
    assert "713 patients" in str(fit)
    assert 10 < fit.absolute().set_index("treatment").loc["Placebo", "median"] < 12
    with pytest.raises(pa.ModelError, match="Cole is reversed"):
        pa.fit(network, pa.Model(regression="~ baseline_risk"))
