"""The checks that need no refit: each speaks when its fault is there, and is silent when it is not."""

import numpy as np
import pandas as pd
import pytest
from audited import arms, binary, example, found, only, outcome

import polyarm as pa
from polyarm.checks.auditee import Auditee
from polyarm.checks.auditing import findings_without_refits
from polyarm.checks.quick import direct, leak, residuals, small_study

COMMON = pa.Model(effects="common")
SOUND = ("Placebo 20/100, A 30/100", "Placebo 25/120, A 41/120", "Placebo 18/90, B 25/90", "A 33/110, B 30/110")


def quick(network, model=COMMON):
    return pa.fit(network, model, draws=1000).findings


def test_a_sound_network_gets_only_notes():
    assert {item.severity for item in quick(binary(*SOUND))} == {"note"}


@pytest.mark.parametrize("name", ["Aaa", "Zzz"])
@pytest.mark.parametrize("events", [0, 2])
def test_a_new_drug_with_no_control_events_never_leads_unmarked(name, events):
    network = binary(*SOUND, f"{name} {events}/100, Placebo 0/100")
    findings = quick(network)
    assert only(findings, "unidentified", "serious").subjects == (name,)
    claim = only(findings, "ranking")
    assert name not in claim.subjects
    assert f"leaving out {name}" in claim.message
    assert bool(found(findings, "data.no_information")) == (events == 0)

    corrected = quick(network, pa.Model(effects="common", zero_correction=0.5))
    assert only(corrected, "correction", "serious").subjects == (name,)
    claim = only(corrected, "ranking")
    assert claim.subjects[0] != name or "only through the zero correction" in claim.message


def test_equal_treatments_are_a_tie():
    claim = only(quick(binary("Placebo 10/200, A 50/200", "Placebo 10/200, B 50/200")), "ranking", "caution")
    assert set(claim.subjects) == {"A", "B"}
    assert "tied" in claim.message


def test_a_study_entered_twice_with_other_counts_is_suspected():
    twice = ("Placebo 43/213, A 61/219", "Placebo 45/213, A 60/219")
    assert only(quick(binary(*twice, *SOUND)), "data.duplicate", "caution").subjects == (
        "S1",
        "S2",
    )
    reused = ("Placebo 143/613, A 161/619", "Placebo 143/613, B 150/605")
    assert only(quick(binary(*reused, *SOUND)), "data.duplicate", "caution").subjects == ("S1", "S2")
    assert not found(quick(binary("Placebo 22/100, A 28/100", *SOUND)), "data", "caution")


def test_the_share_of_direct_evidence_in_a_triangle():
    """With one variance for every contrast: two thirds in separate trials, and all of it in one three-arm trial."""
    for studies, share in (("1 1 2 2 3 3", 2 / 3), ("1 1 1", 1.0)):
        labels = studies.split()
        table = pd.DataFrame({"study": labels, "treatment": list("ABCABC"[: len(labels)]), "mean": 0.1, "se": 1.0})
        result = outcome(direct.CHECK, Auditee(pa.fit(pa.read(table), COMMON, draws=200)))
        assert list(result.tables["direct"]["direct_share"]) == pytest.approx([share] * 3)


def test_direct_estimates_pool_by_inverse_variance_and_expose_a_narrow_prior():
    network = pa.read(pd.DataFrame({"study": ["1", "2"], "yi": [1.0, 2.0], "sei": [0.1, 0.2]}))
    result = outcome(direct.CHECK, Auditee(pa.fit(network, COMMON, draws=200)))
    assert result.tables["direct"]["direct_median"][0] == pytest.approx(1.2)
    assert not result.findings
    findings = quick(network, pa.Model(effects="common", priors=pa.Priors(effects="normal(0, 0.1)")))
    assert found(findings, "direct", "caution")
    assert only(findings, "contraction", "caution").subjects
    assert "effects prior" in only(findings, "prior.conflict", "caution").message


def test_tau_without_a_repeated_comparison_is_called_the_priors():
    assert only(quick(binary(*SOUND[1:3]), pa.Model()), "unidentified", "caution").code == "unidentified.tau"
    assert only(quick(binary(*SOUND[:3]), pa.Model()), "contraction", "caution").code == "contraction.spread"
    assert not found(findings_without_refits(example("smoking")), "contraction", "caution")


def test_a_prediction_interval_across_no_effect_is_a_caution():
    assert (
        "Individual counselling"
        in only(findings_without_refits(example("smoking")), "heterogeneity", "caution").subjects
    )


def test_the_leak_is_the_one_that_quadrature_gives():
    """Under normal(0, 2.5) on A and on the effects, C going from 2 to 8 of 10 moves B against A from 1.408 to 1.262."""
    network = binary("A 5/10, B 8/10, C 5/10", reference="A")
    narrow = pa.Priors(
        effects="normal(0, 2.5)", baseline="student_t(3, 0, 2.5)", effects_on="reference", baseline_on="first"
    )
    result = outcome(leak.CHECK, Auditee(pa.fit(network, pa.Model(effects="common", priors=narrow))))
    row = result.tables["leak"].query("treatment == 'B' and versus == 'A'").iloc[0]
    crossing = 2 * 1.96 / np.sqrt(10 * 0.25)
    assert row["leak"] / crossing == pytest.approx((1.408 - 1.262) / (2 * np.log(4)), rel=0.15)
    assert found(result.findings, "leak", "caution")
    assert not found(quick(network), "leak", "caution")


def test_common_effects_fail_the_predictive_check_on_smoking():
    result = outcome(residuals.CHECK, Auditee(example("smoking", effects="common")))
    deviance = result.tables["predictive_checks"].iloc[0]
    assert (deviance["real"], deviance["simulated"]) == pytest.approx((267, 50), abs=3)
    assert len(found(result.findings, "fit", "caution")) == 2
    assert not outcome(residuals.CHECK, Auditee(example("smoking"))).findings


def test_the_funnel_slope_is_eggers():
    random = np.random.default_rng(0)
    se = np.linspace(0.05, 0.6, 20)
    noise = random.normal(0, se)
    for bias, expected in ((2.0, 1), (0.0, 0)):
        estimates = 0.2 + bias * se + noise
        network = pa.read(pd.DataFrame({"study": range(20), "yi": estimates, "sei": se}))
        result = outcome(small_study.CHECK, Auditee(pa.fit(network, COMMON, draws=200)))
        assert result.tables["small_study"]["slope"][0] == pytest.approx(np.polyfit(se, estimates, 1, w=1 / se)[0])
        assert len(found(result.findings, "small_study", "caution")) == expected
    few = pa.read(arms(["P A"] * 9))
    assert not outcome(small_study.CHECK, Auditee(pa.fit(few, COMMON, draws=200))).tables
