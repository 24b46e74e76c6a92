"""Each row of the verdict's faults, with the right answer. The files are invented, and each shows one kind of fault."""

import json
import re
import shlex
from functools import cache
from pathlib import Path

import pytest
from audited import example, example_audit, found, only

import polyarm as pa
from polyarm.cli.main import main
from polyarm.examples import FOLDER

FAULTS = Path(__file__).parents[1] / "faults" / "verdict"


@cache
def audited(name, **options):
    return pa.audit(pa.analyse(FAULTS / f"{name}.csv", better="lower", **options))


def statuses(audit, check, **chosen):
    """By treatment, of the claims on effects unless `claim` chooses others."""
    table = audit.tables["claims"].query("check == @check")
    table = table if "claim" in chosen else table.query("claim != 'best'")
    for name, value in chosen.items():
        table = table[table[name] == value]
    return dict(zip(table["treatment"], table["status"], strict=True))


def advised(finding):
    return shlex.split(" ".join(re.findall(r"--[a-z-]+ [\w.]*\w", finding.message)))


def test_the_magnesium_claim_fails(shared):
    audit = pa.audit(pa.analyse(shared / "reference" / "data" / "magnesium.csv", better="lower"))
    assert statuses(audit, "small_study", claim="better") == statuses(audit, "heterogeneity") == {"Magnesium": "fails"}
    assert audit.tables["small_study"]["p_value"][0] < 0.002
    assert only(audit.findings, "small_study.claim_fails", "serious").subjects == ("Magnesium",)
    assert "with common effects it is 1.0" in audit.sentences[0]


def test_a_claim_from_selected_trials_does_not_hold():
    audit = audited("selected")
    assert statuses(audit, "small_study", claim="better") == {"Drug": "open"}
    assert re.match(r"Drug is better than Placebo: odds ratio 0\.6.*, but .* published", audit.sentences[0])


@pytest.mark.parametrize(
    ("name", "q", "df"), [("split_direction", 38.2, 2), ("triangle", 176.5, 1), ("design", 98.6, 1)]
)
def test_designs_that_disagree_are_found(name, q, df):
    audit = audited(name)
    test = audit.tables["design_by_treatment"].iloc[0]
    assert (test["q"], test["df"]) == (pytest.approx(q, abs=0.06), df)
    assert found(audit.fit.findings, "inconsistency.designs", "serious")
    assert "fails" in statuses(audit, "inconsistency").values()
    assert not found(audit.findings, "inconsistency.not_assessable")


@pytest.mark.parametrize("name", ["triangle", "triangle_edge"])
def test_tau_does_not_absorb_a_conflict(name):
    assert found(audited(name).findings, "inconsistency.designs", "serious")
    assert statuses(audited(name), "inconsistency") == {"A": "fails", "B": "fails"}


@pytest.mark.parametrize("order", ["A,B", "B,A"])
def test_a_split_finds_the_conflict_whichever_way_the_treatments_are_ordered(order):
    audit = audited("split_direction", treatment_order=order)
    assert found(audit.findings, "inconsistency.conflict", "serious")
    row = audit.tables["node_splits"].sort_values("p_value").iloc[0]
    assert (row["freed"], row["p_value"] < 0.002) == ("A", True)
    direct = audit.tables["direct"].set_index(["treatment", "versus"]).loc[row["treatment"], row["versus"]]
    assert row[["direct_median", "direct_lower"]].tolist() == direct[["direct_median", "direct_lower"]].tolist()


def test_a_split_with_no_indirect_evidence_has_no_p():
    fit = pa.analyse(FAULTS / "no_indirect.csv", better="lower", split="A,B")
    assert fit.node_split()["p_value"].isna().all()
    assert "p =" not in next(section.title for section in fit.sections() if section.title.startswith("Direct and"))


def test_with_two_trials_the_prior_on_tau_is_said_to_set_the_interval():
    audit = audited("two_trials")
    assert "common effect is 0.78" in only(audit.fit.findings, "prior.sets_intervals", "caution").message
    assert statuses(audit, "prior") == {"Drug": "fails"}
    assert audit.fit.i_squared().empty
    assert "Q = 0.0" in only(audit.findings, "heterogeneity.i_squared_withheld").message


def test_with_one_trial_each_the_interval_is_the_priors_and_the_advice_works():
    audit = audited("one_trial_each")
    assert found(audit.findings, "prior.claim_fails", "serious")
    assert re.search(r"Zorin.*prior on tau sets the interval, and with common effects it is 0\.5[78]", audit.verdict)
    flags = advised(only(audit.findings, "unidentified.tau"))
    assert flags == ["--prior-tau", "lilienthal", "--effects", "common"]
    for advice in (flags[:2], flags[2:]):
        assert main(["fit", str(FAULTS / "one_trial_each.csv"), *advice]) == 0


@pytest.mark.parametrize(("name", "options"), [("bp_arms", {}), ("bp_contrasts", {"measure": "md"})])
def test_the_prior_on_tau_decides_the_claim_from_arms_and_from_contrasts(name, options):
    audit = audited(name, **options)
    assert list(statuses(audit, "prior").values()) == ["fails"]
    assert found(audit.findings, "prior.sets_intervals", "caution")


def test_a_prior_scaled_from_the_estimates_is_no_evidence():
    audit = audited("unnamed_scale")
    assert found(audit.findings, "prior.scaled_from_estimates", "caution")
    assert "holds" not in statuses(audit, "prior", claim="better").values()
    assert not found(audited("unnamed_scale", measure="or").findings, "prior.scaled_from_estimates")


def test_one_study_decides_group_counsellings_claims():
    audit = example_audit("smoking")
    for claim in ("better", "best"):
        assert statuses(audit, "influence", claim=claim)["Group counselling"] == "fails"
    assert statuses(audit, "influence")["Individual counselling"] == "holds"
    assert any("Williams and Hall 1988" in item.subjects for item in found(audit.findings, "influence", "caution"))


def test_the_advice_on_myelomas_correction_keeps_its_rates(capsys):
    flags = advised(only(example("myeloma").findings, "correction.made"))
    assert main(["fit", str(FOLDER / "myeloma.toml"), "--json", *flags]) == 0
    rates = {
        (row["treatment"], row["outcome"]): row["median"] for row in json.loads(capsys.readouterr().out)["absolute"]
    }
    assert 0.3 < rates["PomBorDex", "complete"] < 0.7


@pytest.mark.parametrize("correction", [0, 1])
def test_pomdex_is_judged_on_each_outcome(correction):
    fit = example("myeloma", zero_correction=correction, absolute_from="studies")
    audit = pa.audit(fit, skip="inconsistency,influence,heterogeneity")
    check = "correction" if correction else "prior"
    assert statuses(audit, check, outcome="complete")["PomDex"] == "fails"
    assert statuses(audit, check, outcome="complete+partial", claim="better")["PomDex"] == "holds"
    crude = audit.tables["crude"].query("treatment == 'PomDex' and outcome == 'complete+partial'").iloc[0]
    told = re.search(r"([\d.]+) \([^)]*\) for PomDex", only(fit.findings, "unidentified.bounded_alone").message)
    assert float(told[1]) == pytest.approx(2.718281828 ** crude["estimate"], rel=0.06)
