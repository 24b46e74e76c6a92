"""Every model can be audited, and no check breaks down on it."""

import json

import numpy as np
import pandas as pd
import pytest
from audited import arms, binary, found, only

import polyarm as pa
from polyarm.checks.quick import leak

TABLE = arms(["Placebo A", "Placebo B", "A B", "Placebo A A+B", "B A+B"], tau=0.1)
LABELS, COUNTS = TABLE[["study", "treatment"]], TABLE.drop(columns="true")
MEANS = LABELS.assign(mean=10 + TABLE["true"], sd=2.0, n=TABLE["n"])
_LATER = TABLE["study"].duplicated()
_DIFFERENCES = (TABLE["true"] - TABLE.groupby("study")["true"].transform("first")).where(_LATER)
CONTRASTS = LABELS.assign(diff=_DIFFERENCES, se=np.where(_LATER, 0.28, 0.2))
CATEGORIES = LABELS.assign(a=TABLE["events"] // 2, b=TABLE["events"] // 2, c=TABLE["n"] - TABLE["events"])
PATIENTS = LABELS.loc[LABELS.index.repeat(12)].assign(outcome=np.random.default_rng(0).normal(size=12 * len(LABELS)))
CLASSES = {"Placebo": "none", "A": "one", "B": "one", "A+B": "two"}
COMMON = {"effects": "common"}
MODELS = {
    "log link": (COUNTS, {}, {"link": "log", **COMMON}),
    "cloglog": (COUNTS.assign(time=2.0), {}, COMMON),
    "poisson": (COUNTS.rename(columns={"n": "exposure"}), {}, COMMON),
    "smd": (MEANS, {"measure": "smd"}, COMMON),
    "patient rows": (PATIENTS, {"patient_rows": True}, COMMON),
    "contrasts": (CONTRASTS, {}, {}),
    "mixed": (pd.concat([CONTRASTS[:4], COUNTS[4:]]), {"measure": "or", "diff_scale": "link"}, COMMON),
    "ordered": (CATEGORIES, {"categories": "a,b,c", "likelihood": "ordered"}, COMMON),
    "lkj": (COUNTS, {}, {"heterogeneity": "lkj"}),
    "regression": (COUNTS.assign(dose=pd.factorize(COUNTS["study"])[0] % 3), {}, {"regression": "~ dose", **COMMON}),
    "classes": (
        COUNTS.assign(**{"class": COUNTS["treatment"].map(CLASSES)}),
        {},
        {"class_effects": "common", **COMMON},
    ),
    "components": (COUNTS, {"components": "+"}, COMMON),
    "unrelated": (COUNTS, {}, {"consistency": "unrelated", **COMMON}),
    "one study": (COUNTS[6:9], {}, {}),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_audit_completes(name):
    table, read, options = MODELS[name]
    audit = pa.audit(pa.fit(pa.read(table, better="higher", **read), pa.Model(**options), draws=500))
    assert not found(audit.findings, "sampling.check_failed") + found(audit.findings, "sampling.refits_failed")
    assert audit.tables["prior"]["variant"].nunique() > 2
    assert len(audit.tables["influence"]) == len(audit.fit.network.studies)
    assert len(audit.tables["node_splits"]) or name == "one study"
    assert "nan" not in repr(audit).split()
    assert json.loads(json.dumps(audit.to_dict(), allow_nan=False))["verdict"] == audit.verdict


def test_components_that_do_not_add_up_are_serious():
    studies = ("Placebo 100/1000, A 200/1000", "Placebo 100/1000, B 200/1000", "Placebo 100/1000, A+B 100/1000")
    audit = pa.audit(pa.fit(binary(*studies, components="+"), pa.Model(**COMMON), draws=500))
    assert only(audit.findings, "fit", "serious").code == "fit.structure_unsuited"


def test_a_check_that_breaks_down_is_reported_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(leak, "expansions", lambda posterior: np.linalg.inv(np.zeros((2, 2))))
    audit = pa.audit(pa.fit(binary("A 5/50, B 9/50, C 7/50"), pa.Model(**COMMON), draws=200))
    assert "Singular matrix" in only(audit.findings, "sampling.check_failed", "caution").message
    assert len(audit.tables["prior"])
