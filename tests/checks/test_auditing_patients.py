"""The checks of any network are right for a model of patients, and every refit is for the same population."""

import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from audited import found, only, outcome

import polyarm as pa
from polyarm.checks.adjustment import interactions
from polyarm.checks.auditee import Auditee
from polyarm.checks.refitting import constants, influence
from polyarm.refits.outliers import observed
from validation.adjusted_networks import FORMULA, Trials, line, population

COMMON = pa.Model(regression="~ severity", effects="common")
EFFECTS = {"Placebo": line(0), "A": line(0.6, 1.5)}


def trials(outcome, means, forms):
    made = Trials(np.random.default_rng(1), outcome)
    for mean, form in zip(means, forms, strict=True):
        made.add(EFFECTS, mean, form)
    return made


@cache
def spread_out():
    """The effect is -0.9, 0.6 and 2.1 in the three studies, so that any change of population shows."""
    patients, arms = trials("continuous", (-1, 0, 1), ("patients", "patients", "arms")).tables()
    tables = [patients.assign(region=np.where(patients["study"] == "S1", "East", "West")), arms.assign(region="North")]
    return pa.fit(pa.read(tables, better="higher"), COMMON, draws=500)


@pytest.mark.parametrize(
    ("kind", "last", "options"),
    [
        ("binary", "contrasts", {"regression": FORMULA, "population": population(0.5), "important": 1.2}),
        ("ordered", "arms", {"regression": "~ severity", "interactions": "independent", "population": "S3"}),
        ("count", "arms", {"prognostic": "~ severity"}),
    ],
)
def test_the_audit_completes(kind, last, options):
    made, slope = Trials(np.random.default_rng(0), kind), 0.3 if "regression" in options else 0.0
    effects = {"Placebo": line(0), "A": line(0.6, slope), "B": line(0.9, slope)}
    for names, form in (("Placebo A", "patients"), ("Placebo B", "patients"), ("A B", last)):
        made.add({name: effects[name] for name in names.split()}, 0.2, form, 100)
    skip = ["prior"] if kind == "count" else ["prior", "inconsistency", "influence"]
    audit = pa.audit(pa.fit(made.network(), pa.Model(effects="common", **options), draws=300), skip=skip)
    codes = {item.code for item in audit.findings}
    assert not codes & {"sampling.check_failed", "sampling.refits_failed", "inconsistency.unrelated_failed"}
    assert not codes & {"fit.poor_point", "fit.poor_whole"}
    assert audit.tables["thresholds"]["bias"].isna().all()
    assert "nan" not in repr(audit).split()
    assert json.dumps(audit.to_dict(), allow_nan=False)
    assert max(map(len, audit.tables.values())) < 100


def test_leaving_out_a_study_keeps_the_population():
    fit = spread_out()
    table = outcome(influence.CHECK, Auditee(fit)).tables["influence"]
    assert table["without_mean"].to_numpy() == pytest.approx(0.6, abs=0.4)
    assert table["p_value"].min() > 0.01


def test_a_study_is_predicted_at_its_own_covariates():
    assert [study.estimate.item() for study in observed(spread_out())] == pytest.approx([0.9, -0.6, -2.1], abs=0.4)


def test_a_sweep_keeps_the_population_and_needs_patients():
    result = pa.sweep(spread_out(), exclude=["S1", "S3", ("S1", "S2")])
    assert list(result.cells["status"]) == ["fitted", "fitted", "refused"]
    assert result.effects.query("treatment == 'A'")["mean"].to_numpy() == pytest.approx(0.6, abs=0.4)


def test_subgroups_keep_a_population_that_they_lack():
    fit = spread_out().reported(by="region", population="S2")
    assert fit.variations.subgroup_effects()["mean"].to_numpy() == pytest.approx(0.6, abs=0.6)
    assert "patient rows" in only(fit.findings, "subgroup.failed").message


def test_no_claim_holds_without_the_only_patient_rows():
    fit = pa.fit(trials("continuous", (0, 0, 0), ("patients", "arms", "arms")).network(), COMMON, draws=300)
    result = outcome(influence.CHECK, Auditee(fit))
    assert [item.status for item in result.judgements] == ["open"]
    assert only(result.findings, "influence.only_patient_rows").subjects == ("S1",)


def test_a_zero_cell_needs_no_correction():
    patients = trials("binary", (0, 0), ("patients", "patients")).tables()[0]
    patients.loc[(patients["study"] == "S1") & (patients["treatment"] == "Placebo"), "events"] = 0
    fit = pa.fit(pa.read(patients), COMMON, draws=300)
    assert found(fit.findings, "data.zero_cells")
    assert [item.status for item in outcome(constants.CHECK, Auditee(fit)).judgements] == ["holds"]
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).residual_deviance(), fit.residual_deviance())


def test_survival_curves_leave_out_their_shapes():
    """A study's shape has no part in predicting its effect, nor in the slopes within studies."""
    patients = trials("count", (0, 0.5, 1), ["patients"] * 3).tables()[0]
    rates = np.exp(0.4 * patients["severity"] * (1 + (patients["treatment"] == "A")))
    times = np.random.default_rng(0).exponential(1 / rates)
    table = patients[["study", "treatment", "severity"]].assign(time=np.minimum(times, 1), status=1 * (times < 1))
    auditee = Auditee(pa.fit(pa.read(table), COMMON, draws=300))
    assert outcome(influence.CHECK, auditee).tables["influence"]["p_value"].min(skipna=False) > 0.01
    (row,) = outcome(interactions.CHECK, auditee).tables["interactions"].itertuples()
    assert row.within_lower < 0.4 < row.within_upper < row.within_lower + 0.4
