"""The approximation that stands in for node splits far from any level, against the refits themselves."""

import numpy as np
import pytest

import polyarm as pa
from benchmarks.review import extraction_sheet
from polyarm import thresholds

SKIPPED = ["influence", "prior", "heterogeneity", "small_study", "thresholds", "contributions", "transitivity"]


def splits(sheet, **options):
    fit = pa.fit(pa.read(sheet[["study", "treatment", "n", "responders"]], events="responders"))
    return pa.audit(fit, skip=SKIPPED, **options).tables["node_splits"].set_index(["treatment", "versus"]).sort_index()


@pytest.fixture(scope="module")
def sheet():
    return extraction_sheet(40, 6, seed=2)


def test_it_agrees_with_the_refits(sheet, monkeypatch):
    quick = splits(sheet)
    monkeypatch.setattr(thresholds, "ALL_SPLITS", 1000)
    full = splits(sheet)
    same = (quick["draws"] == 0) & (quick["freed"] == full["freed"])
    assert same.sum() > 5
    assert (full["draws"] > 0).all()
    assert np.abs(quick["p_value"] - full["p_value"]).max() < 0.1
    for part in ("lower", "median", "upper"):
        assert ((quick[f"indirect_{part}"] - full[f"indirect_{part}"]).abs() / full["indirect_sd"])[same].max() < 0.25


def test_a_conflict_and_a_split_that_was_asked_for_are_refitted(sheet):
    last = sheet.groupby("study")["treatment"].transform(lambda own: set(own) >= {"Placebo", "Drug A"})
    biased = sheet.assign(responders=sheet["responders"].mask(last & (sheet["treatment"] == "Drug A"), 5))
    table = splits(biased, splits=[("Drug C", "Placebo")])
    assert table.loc[("Drug A", "Placebo"), "p_value"] < 0.01
    assert (table[table["p_adjusted"] < 0.5]["draws"] > 0).all()
    assert table.loc[("Drug C", "Placebo"), "draws"] > 0
