"""The drafted certainty of each estimate, the author's overrides, and the summary of findings."""

import json
import tomllib
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import lxml.html
import numpy as np
import pytest
from audited import arms, binary, example

import polyarm as pa
from polyarm.analysis import Analysis
from polyarm.checks.auditing import CHECKS
from polyarm.checks.certainty import domains
from polyarm.checks.certainty.drafting import overall
from polyarm.checks.evidence.normal import Intervals
from polyarm.cli.main import main
from polyarm.data.overrides import DOMAINS
from polyarm.data.ratings import HIGH, LOW, SOME_CONCERNS, UNKNOWN
from polyarm.errors import InputError
from polyarm.likelihoods.measures import Scale

SKIP = [check.name for check in CHECKS if check.refits and check.name not in ("small_study", "inconsistency")]
BLOCK = {"treatment": "A", "versus": "P", "domain": "indirectness", "judgement": "major concerns", "reason": "Adults"}


@cache
def rated():
    table = arms(["P A"] * 4 + ["P B"] * 3 + ["A B"] * 2 + ["B C"], tau=0.05).drop(columns="true")
    table = table.assign(rob=np.where(table["study"] == "S9", "high", "low"), applies="low")
    model = pa.Model(important=1.25, risk_of_bias="rob")
    return pa.fit(pa.read(table, reference="P", better="higher"), model, draws=500)


def drafted(fit=None, **options):
    return pa.audit((fit or rated()).reported(**options), skip=SKIP)


def judgement(audit, treatment, domain):
    table = audit.tables["certainty"]
    return next(table[(table["treatment"] == treatment) & (table["domain"] == domain)].itertuples())


def summary(audit, treatment):
    table = audit.tables["summary_of_findings"]
    return next(table[table["treatment"] == treatment].itertuples())


def intervals(median, lower, upper):
    return Intervals(*np.array([[median], [lower], [upper]]))


def claim(*estimate):
    design = SimpleNamespace(scale=Scale.of("md"), problem=SimpleNamespace(taus=(1,)))
    return SimpleNamespace(fit=SimpleNamespace(design=design), fitted=intervals(*estimate), margin=1.0, shown="")


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("median", "lower", "upper", "level"),
    [(3, 2, 4, 0), (1, 0.1, 1.9, 0), (0.1, -0.7, 0.9, 0), (1, -0.5, 2.5, 1), (1, -1.5, 3.5, 2)],
)
def test_imprecision(median, lower, upper, level, sign):
    assert domains.imprecision(claim(sign * median, *sorted((sign * lower, sign * upper)))).level == level


@pytest.mark.parametrize(
    ("lower", "predicted", "level"),
    [(1, 0.1, 0), (1, -0.5, 1), (1, -1.5, 2), (-0.5, -0.9, 0), (-0.5, -1.5, 1), (-1.5, -3, 0)],
)
def test_heterogeneity(lower, predicted, level):
    assert domains.heterogeneity(claim(2, lower, 4 - lower), intervals(2, predicted, 4 - predicted), 9).level == level


@pytest.mark.parametrize(
    ("p_value", "indirect", "level"),
    [(0.11, (-3, -2), 0), (0.09, (4, 6), 0), (0.09, (0.5, 1.5), 1), (0.09, (-0.5, 0.5), 2), (np.nan, (4, 6), None)],
)
def test_incoherence_of_mixed_evidence(p_value, indirect, level):
    ends = {"direct_lower": 2, "direct_upper": 3, "indirect_lower": indirect[0], "indirect_upper": indirect[1]}
    split = SimpleNamespace(treatment="A", versus="P", p_value=p_value, direct_median=2, indirect_median=1, **ends)
    assert domains.by_split(claim(2, 1, 3), split).level == level


@pytest.mark.parametrize(("p_value", "level"), [(0.11, 0), (0.07, 1), (0.04, 2), (None, 2)])
def test_incoherence_of_other_evidence(p_value, level):
    designs = SimpleNamespace(cells=[], can_disagree=True, test=p_value and SimpleNamespace(p_value=p_value))
    assert domains.by_designs(designs, is_direct=False).level == level


@pytest.mark.parametrize(
    ("shares", "ratings", "level"),
    [
        ([0.8, 0.2], [LOW, HIGH], 0),
        ([0.5, 0.5], [LOW, SOME_CONCERNS], 1),
        ([0.2, 0.8], [LOW, HIGH], 2),
        ([0.9, 0.1], [LOW, UNKNOWN], 0),
        ([0.6, 0.4], [LOW, UNKNOWN], None),
    ],
)
def test_ratings_are_averaged_by_contribution(shares, ratings, level):
    assert domains.by_contributions(np.array(shares), np.array(ratings), "risk of bias").level == level


@pytest.mark.parametrize(
    ("status", "is_decided", "p_value", "level"),
    [
        ("holds", True, 0.5, 0),
        ("holds", True, 0.02, 1),
        ("fails", True, 0.001, 1),
        ("open", True, 0.9, None),
        ("holds", False, 0.9, None),
    ],
)
def test_a_test_that_finds_nothing_does_not_clear_reporting_bias(status, is_decided, p_value, level):
    threat = SimpleNamespace(status=status, evidence="so", claim=SimpleNamespace(is_decided=is_decided))
    assert domains.reporting_bias(threat, p_value).level == level


@pytest.mark.parametrize(
    ("changed", "certainty"),
    [
        ({}, "high"),
        ({"imprecision": "some concerns"}, "moderate"),
        ({"imprecision": "major concerns", "indirectness": "not judged"}, "at most low"),
        ({"imprecision": "major concerns", "incoherence": "major concerns"}, "very low"),
    ],
)
def test_the_overall_certainty(changed, certainty):
    assert overall(dict.fromkeys(DOMAINS, "no concerns") | changed)[0] == certainty


def test_each_claim_has_six_domains_and_what_is_unknown_is_left():
    audit = drafted()
    assert audit.tables["certainty"]["domain"].tolist() == list(DOMAINS) * 3
    assert judgement(audit, "A", "within_study_bias").judgement == "no concerns"
    assert judgement(audit, "C", "within_study_bias").judgement == "some concerns"
    assert "directly" in judgement(audit, "A", "incoherence").reason
    assert "all indirect" in judgement(audit, "C", "incoherence").reason
    assert judgement(audit, "A", "indirectness")[5:8:2] == ("not judged", None)
    assert audit.tables["summary_of_findings"]["certainty"].str.startswith("at most ").all()
    assert judgement(drafted(indirectness="applies"), "A", "indirectness").judgement == "no concerns"


def test_the_summary_has_the_fits_own_figures():
    fit = rated().reported(absolute_rate=0.2)
    audit, rates = drafted(fit), fit.absolute().set_index("treatment")
    row, effect = summary(audit, "A"), fit.contrast("A", "P").iloc[0]
    network = fit.network.to_frame()
    assert (row.studies, row.patients) == (4, network["n"][:8].sum())
    assert (row.lower, row.upper) == pytest.approx((effect["lower"], effect["upper"]))
    assert (row.comparator_median, row.absolute_upper) == pytest.approx((200, 1000 * rates.loc["A", "upper"]))
    assert row.difference_upper == pytest.approx(row.absolute_upper - 200)
    assert summary(audit, "C").studies == 0


def test_common_effects_are_judged_by_a_random_effects_refit():
    network = binary("P 20/200, A 80/200", "P 40/200, A 35/200", "P 20/200, A 70/200", reference="P")
    audit = drafted(pa.fit(network, pa.Model(effects="common", important=1.25), draws=500))
    assert judgement(audit, "A", "heterogeneity").judgement == "major concerns"
    assert judgement(audit, "A", "incoherence").judgement == "no concerns"


@pytest.mark.parametrize("correction", [0, 0.5])
def test_an_unbounded_effect_is_not_rated(correction):
    network = binary("P 20/100, A 30/100", "P 20/100, B 0/100", reference="P")
    model = pa.Model(effects="common", important=1.25, zero_correction=correction)
    audit = drafted(pa.fit(network, model, draws=500))
    assert set(audit.tables["certainty"]["treatment"]) == {"A"}
    assert summary(audit, "B").certainty is None
    assert np.isnan(summary(audit, "B").median) == np.isnan(summary(audit, "B").difference_median) == (not correction)


def test_nothing_is_drafted_without_an_important_effect_or_after_failed_sampling():
    failed = replace(rated(), run=replace(rated().run, rhat=2.0))
    for audit in (drafted(important=None), drafted(failed)):
        assert audit.tables["certainty"].empty
        assert audit.tables["summary_of_findings"].empty


def test_an_outcome_that_is_bounded_alone_is_rated_by_that_fit():
    audit = drafted(example("myeloma"), important=1.25)
    table = audit.tables["summary_of_findings"]
    assert table["certainty"].notna().tolist() == (table["bounded"] & ~table["corrected"]).tolist()
    assert table["outcome"].nunique() > 1


def test_the_author_overrides_a_domain_and_the_overall_rating():
    whole = BLOCK | {"treatment": "P", "versus": "B", "domain": "overall", "judgement": "Very low"}
    audit = drafted(judgement=[BLOCK, whole])
    row = judgement(audit, "A", "indirectness")
    assert (row.judgement, row.reason, row.by, row.drafted) == ("major concerns", "Adults", "author", "not judged")
    assert summary(audit, "A").certainty.endswith("low")
    assert "indirectness (the author's judgement)" in summary(audit, "A").reason
    assert (summary(audit, "B").certainty, summary(audit, "B").by) == ("very low", "author")
    assert "very low (author's)" in repr(audit)


def test_a_block_for_this_outcome_wins_and_one_for_another_is_passed_over():
    own = BLOCK | {"outcome": "Response", "judgement": "some concerns"}
    other = BLOCK | {"outcome": "Harm", "treatment": "Z"}
    audit = drafted(outcome_name="Response", judgement=[own, BLOCK, other])
    assert judgement(audit, "A", "indirectness").judgement == "some concerns"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"judgement": BLOCK | {"versus": "B"}}, "matches no comparison.*A against P"),
        ({"judgement": BLOCK | {"outcome": "Harm"}}, "'Harm', which is no outcome"),
        ({"judgement": BLOCK, "important": None}, "only --important"),
        ({"judgement": BLOCK | {"domain": "size"}}, "no domain 'size'"),
        ({"judgement": BLOCK | {"judgement": "low"}}, "'no concerns' or"),
        ({"judgement": BLOCK | {"reason": " "}}, "lacks its reason"),
        ({"judgement": BLOCK | {"why": "so"}}, "has no 'why'"),
        ({"judgement": [BLOCK, BLOCK | {"treatment": "P", "versus": "A"}]}, "given twice"),
        ({"judgement": [3]}, "expected a"),
    ],
)
def test_an_override_that_cannot_be_used_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        drafted(**options)


def test_overrides_are_written_back_and_saved(tmp_path):
    fit = rated().reported(judgement=[BLOCK, BLOCK | {"outcome": "Harm"}], indirectness="applies")
    assert Analysis.from_dict(tomllib.loads(Analysis(model=fit.model).to_toml())).model == fit.model
    fit.save(tmp_path / "fit.nc")
    assert pa.load(tmp_path / "fit.nc").model == fit.model


def test_the_command_line_takes_overrides(tmp_path, capsys):
    rated().save(tmp_path / "fit.nc")
    first = 'treatment=A,versus=P,domain=overall,judgement=low,"reason=Small, old trials"'
    second = "treatment=B,versus=P,domain=risk of bias,judgement=some concerns,reason=Unblinded"
    flags = ["--judgement", first, "--judgement", second, "--skip", ",".join(SKIP), "--json"]
    assert main(["audit", str(tmp_path / "fit.nc"), *flags]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["summary_of_findings"][0]["reason"] == "Small, old trials"
    assert [row["domain"] for row in record["certainty"] if row["by"] == "author"] == ["within_study_bias"]


def test_it_is_a_draft_in_every_medium(tmp_path):
    audit = drafted(judgement=BLOCK | {"domain": "overall", "judgement": "low", "reason": "<b>Adults</b>"})
    assert "Summary of findings (DRAFT)" in repr(audit)
    for key in ("certainty", "summary_of_findings"):
        assert {row["status"] for row in audit.to_dict()[key]} == {"DRAFT"}
    text = lxml.html.parse(pa.report(audit, tmp_path / "report.html")).getroot().text_content()
    assert "Summary of findings (DRAFT)" in text
    assert "<b>Adults</b>" in text
