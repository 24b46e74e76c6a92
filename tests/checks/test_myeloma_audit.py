"""The audit finds, unasked, what a replication of the myeloma network found by hand."""

import json
import re

import pandas as pd
import pytest
from audited import PUBLISHED, example, example_audit, found, only

import polyarm as pa
from polyarm.checks.auditing import findings_without_refits
from polyarm.examples import FOLDER

MADE = {"OblDex", "PomDex"}


def percents(finding):
    return [float(text) for text in re.findall(r"([\d.]+)%", finding.message)]


@pytest.fixture(scope="module")
def audit():
    return example_audit("myeloma")


def test_the_lead_is_called_weak_with_its_numbers(audit):
    claim = found(audit.findings, "ranking.weak_lead", "caution")[0]
    assert claim.subjects == ("PomBorDex", "CarLenDex", "DaraLenDex")
    assert percents(claim)[:4] == pytest.approx([47.1, 38.5, 90, 93], abs=1.5)


def test_a_treatment_that_moves_between_outcomes_is_named(audit):
    change = only(audit.findings, "ranking.depends_on_outcome")
    assert change.subjects in (("EloLenDex",), ("EloLenDex", "PomDex"))  # PomDex moves by 25 points, the threshold
    assert percents(change)[:2] == pytest.approx([31, 74], abs=1)


def test_a_narrower_prior_changes_the_leader(audit):
    change = only(audit.findings, "prior.moves_leader", "serious")
    assert change.subjects[:2] == ("PomBorDex", "CarLenDex")
    assert "normal(0, 2.5)" in change.message
    assert "with the effects prior" in change.message
    table = audit.tables["prior"].query("variant == 'effects and baseline normal(0, 2.5)' and outcome == 'complete'")
    assert list(table.set_index("treatment")["p_best"][["PomBorDex", "CarLenDex"]]) == pytest.approx(
        [0.217, 0.635], abs=0.03
    )


def test_the_correction_makes_two_estimates_and_decides_the_lead(audit):
    assert set(only(audit.findings, "correction.made", "serious").subjects) == MADE
    assert re.search(
        "At K = 3 the (lead becomes a tie|leader changes)",
        only(audit.findings, "correction.depends", "caution").message,
    )
    table = audit.tables["correction"]
    assert sorted(set(table["zero_correction"])) == [0, 0.5, 1, 2, 3]
    assert set(table.query("not bounded")["treatment"]) == MADE
    assert set(table.query("not bounded")["zero_correction"]) == {0}


def test_the_shape_of_the_network_is_reported_and_its_loop_tested(audit):
    assert len(only(audit.findings, "data.single_trial", "caution").subjects) == 12
    tested = only(audit.findings, "inconsistency.no_conflict_found", "note")
    assert set(tested.subjects) == {"Dex", "Bor/BorDex", "Thal/ThalDex"}
    assert audit.tables["node_splits"]["p_value"].between(0.1, 1).all()
    assert (audit.tables["influence"]["method"] == "cuts").sum() == 12


def test_crude_estimates_match_the_replication(audit):
    crude = audit.tables["crude"].query("outcome == 'complete'").set_index("study")["estimate"]
    assert list(2.718281828 ** crude[["APEX", "ASPIRE", "MM-009", "MM-010"]]) == pytest.approx(
        [9.30, 4.53, 18.50, 5.96], abs=0.01
    )


def test_the_verdict_comes_first_and_the_record_is_plain_json(audit):
    record = json.loads(json.dumps(audit.to_dict(), allow_nan=False))
    assert set(record) >= {"verdict", "relative_effects", "ranks", "findings", *audit.tables}
    assert not set(audit.tables) & set(audit.fit.to_dict())
    assert repr(audit).startswith("Verdict")
    assert "OblDex and PomDex on complete exist only because" in audit.verdict
    assert set(audit.fit.findings) <= set(audit.findings)


def test_the_uncorrected_fit_is_traced_to_the_missing_correction():
    audit = pa.audit(example("myeloma", zero_correction=0), published=PUBLISHED, skip="prior,inconsistency,influence")
    assert 100 * audit.tables["replication"].query("figure == 'rate'")["error"].abs().mean() == pytest.approx(
        19.6, abs=1
    )
    assert set(only(audit.findings, "data", "serious").subjects) == {"GMY302", "MM-003"}
    assert "reproduced with K = 1:" in only(audit.findings, "correction.published_setting", "caution").message
    assert list(audit.tables["replication_settings"].query("mismatch <= 1")["setting"]) == ["K = 1"]
    assert "With K = 1 it does" in audit.verdict
    assert "prior, inconsistency and influence were skipped" in audit.verdict
    assert audit.tables["prior"].empty
    assert set(audit.tables["replication"].query("not bounded")["treatment"]) == MADE
    collapsed = audit.tables["collapsed_contraction"]
    assert set(collapsed.query("not binomial_bounded")["treatment"]) == MADE


@pytest.mark.parametrize("sd", [100, 1])
def test_no_prior_hides_that_complete_response_leaves_two_treatments_unbounded(sd):
    network = pa.read(pd.read_csv(FOLDER / "myeloma.csv"), events="complete", reference="Dex", better="higher")
    priors = pa.Priors(effects=pa.Normal(0, sd), baseline=pa.Normal(0, sd), effects_on="reference", baseline_on="first")
    findings = findings_without_refits(pa.fit(network, pa.Model(effects="common", priors=priors), draws=1000))
    assert set(only(findings, "unidentified", "serious").subjects) == MADE
    assert not MADE & set(found(findings, "ranking")[0].subjects)
