import re
from dataclasses import replace

import numpy as np
import pytest
from audited import binary, example, example_audit, found, only, outcome

import polyarm as pa
from polyarm.checks.auditee import Auditee
from polyarm.checks.refitting import effects_model, inconsistency
from polyarm.checks.refitting.splitting import directed_splits
from validation.cases import load_cases, model_of, network_of

COMMON = pa.Model(effects="common")


def checked(fit, explicit=()):
    return outcome(
        inconsistency.CHECK,
        Auditee(fit, splits=directed_splits(fit.network, fit.model, explicit), given_splits=explicit),
    )


def reference_rows(case, quantity):
    return [row for source in case["expected"] for row in source["values"] if row["quantity"] == quantity]


@pytest.mark.parametrize("name", ["smoking_node_split", "thrombolytics_node_split_other_order"])
def test_the_splits_match_the_reference_in_its_own_directions(shared, name):
    case = load_cases()[name]
    wanted = [(row["treatment"], row["versus"]) for row in reference_rows(case, "split_direct")]
    table = checked(pa.fit(network_of(case), model_of(case)), wanted).tables["node_splits"]
    assert len(table) == len(set(wanted))
    table = table.set_index(["treatment", "versus"])
    for part in ("direct", "indirect"):
        for row in reference_rows(case, f"split_{part}"):
            # Four Monte Carlo errors of two runs with about 1,000 effective draws each, and the rounding.
            allowed = 4 * row["sd"] * np.sqrt(2 / 1000) + 0.005
            assert table.loc[(row["treatment"], row["versus"]), f"{part}_mean"] == pytest.approx(
                row["mean"], abs=allowed
            )


def test_anistreplase_is_found_after_allowing_for_every_test(shared):
    case = load_cases()["thrombolytics_node_split"]
    result = checked(pa.fit(network_of(case), model_of(case)))
    conflict = only(result.findings, "inconsistency", "serious")
    assert set(conflict.subjects) == {"Anistreplase", "Accelerated alteplase"}
    assert int(re.search(r"allowing for (\d+) tests", conflict.message)[1]) > len(result.tables["node_splits"]) == 14
    worst = result.tables["node_splits"].sort_values("p_value").iloc[0]
    assert worst["p_value"] == pytest.approx(0.001, abs=0.0007)
    assert worst["draws"] > 10 * result.tables["node_splits"]["draws"].median()


def test_smoking_is_consistent():
    audit = example_audit("smoking")
    assert {item.severity for item in found(audit.findings, "inconsistency")} == {"note"}
    assert not [item for item in audit.findings if item.severity == "serious"]
    assert audit.tables["design_by_treatment"]["p_value"][0] > 0.1
    assert audit.tables["deviance"]["consistency"].sum() == pytest.approx(audit.fit.dic()["residual_deviance"])
    unrelated = audit.tables["models"].set_index("model").loc["unrelated mean effects", "residual_deviance"]
    assert audit.tables["deviance"]["unrelated"].sum() == pytest.approx(unrelated)


def test_a_loop_that_contradicts_itself_is_serious_under_every_form_of_the_model():
    network = binary("A 50/500, B 120/500", "B 50/500, C 120/500", "A 120/500, C 50/500")
    for model in (COMMON, replace(COMMON, consistency="unrelated"), replace(COMMON, split=("B", "A"))):
        findings = checked(pa.fit(network, model, draws=500)).findings
        assert set(only(findings, "inconsistency", "serious").subjects) == {"A", "B", "C"}
        assert only(findings, "inconsistency", "caution").code == "inconsistency.unrelated_better"


@pytest.mark.parametrize(
    ("studies", "why"),
    [(["A 5/50, B 9/50", "A 6/60, C 9/60"], "no loop"), (["A 5/50, B 9/50, C 7/50"], "within multi-arm trials")],
)
def test_without_a_loop_inconsistency_is_not_assessable(studies, why):
    note = only(checked(pa.fit(binary(*studies), COMMON, draws=200)).findings, "inconsistency.not_assessable", "note")
    assert why in note.message


def test_order_and_direction_can_be_given():
    network, order = example("smoking").network, ("Self-help", "Group counselling")
    assert order not in directed_splits(network, pa.Model())
    assert order in directed_splits(network, pa.Model(treatment_order=order[::-1]))
    assert order in directed_splits(network, pa.Model(), [order])
    with pytest.raises(pa.ModelError, match="no independent indirect evidence"):
        directed_splits(binary("A 5/50, B 9/50", "A 6/60, C 9/60"), pa.Model(), [("A", "B")])


def test_common_effects_on_smoking_are_serious():
    finding = only(
        outcome(effects_model.CHECK, Auditee(example("smoking", effects="common"))).findings, "heterogeneity", "serious"
    )
    assert finding.code == "heterogeneity.common_too_narrow"
