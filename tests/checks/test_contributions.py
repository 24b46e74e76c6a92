"""What each comparison and study contributes to each estimate."""

import numpy as np
import pytest
from audited import binary, example, outcome

import polyarm as pa
from polyarm.checks.auditee import Auditee
from polyarm.checks.certainty import contributions
from polyarm.checks.evidence.contributions import walked

COMMON = pa.Model(effects="common")
NONE, SELF, ONE, GROUP = "No intervention", "Self-help", "Individual counselling", "Group counselling"


def tables(fit):
    return outcome(contributions.CHECK, Auditee(fit)).tables


def shares(table, treatment, versus):
    own = table[(table["treatment"] == treatment) & (table["versus"] == versus)]
    if "study" in own:
        return dict(zip(own["study"], own["share"], strict=True))
    return {frozenset((row.from_treatment, row.from_versus)): row.share for row in own.itertuples()}


def test_they_are_netmetas():
    """From netcontrib(method = "randomwalk") of netmeta 3.2-0, as `validation/contributions.py` calls it."""
    expected = {(GROUP, ONE): 0.30407, (GROUP, NONE): 0.09047, (GROUP, SELF): 0.14646}
    expected |= {(ONE, NONE): 0.31253, (ONE, SELF): 0.00846, (NONE, SELF): 0.13800}
    found = shares(tables(example("smoking", effects="common"))["contributions"], GROUP, NONE)
    assert found == pytest.approx({frozenset(pair): share for pair, share in expected.items()}, abs=1e-5)


def test_each_path_gives_its_flow_in_equal_parts():
    flows = np.zeros((4, 4))
    flows[0, 3] = 0.4
    flows[0, 1] = flows[1, 2] = flows[2, 3] = 0.6
    assert walked(flows, 0, 3) == pytest.approx(np.where(flows == 0.6, 0.2, flows))


def test_a_comparisons_studies_share_it_by_their_precision():
    network = binary("P 20/100, A 30/100", "P 60/300, A 90/300", "P 20/100, B 35/100", reference="P")
    found = tables(pa.fit(network, pa.Model(effects="common", focus="A"), draws=200))["study_contributions"]
    assert shares(found, "A", "P") == pytest.approx({"S1": 0.25, "S2": 0.75})
    assert shares(found, "A", "B") == pytest.approx({"S1": 0.125, "S2": 0.375, "S3": 0.5})


def test_components_carry_evidence_that_no_path_does():
    studies = ("Placebo 20/100, A 30/100", "B 20/100, A+B 30/100", "Placebo 20/100, B 25/100")
    found = tables(pa.fit(binary(*studies, components="+"), COMMON, draws=200))["study_contributions"]
    assert shares(found, "A", "Placebo") == pytest.approx({"S1": 0.5, "S2": 0.5})


def test_an_unbounded_effect_has_none():
    found = tables(pa.fit(binary("P 20/100, A 30/100", "P 20/100, B 0/100", reference="P"), COMMON, draws=500))
    assert set(found["contributions"]["treatment"]) == {"A"}


@pytest.mark.parametrize(("count", "estimates"), [(20, 190), (21, 20)])
def test_every_pair_is_given_up_to_twenty_treatments(count, estimates):
    studies = [f"T{k // 2} {20 + k}/100, T{k} 30/{100 + k}" for k in range(1, count)]
    network = binary(*studies, "T1 20/80, T5 25/80, T9 30/80")
    for table in tables(pa.fit(network, COMMON, draws=500)).values():
        totals = table.groupby(["treatment", "versus"])["share"].sum()
        assert totals.to_numpy() == pytest.approx(np.ones(estimates))
