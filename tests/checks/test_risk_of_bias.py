"""Claims against the studies' risk of bias, and each estimate's evidence by it."""

import numpy as np
import pandas as pd
import pytest
from audited import outcome
from matplotlib.colors import to_hex
from test_auditing_any_model import MODELS

import polyarm as pa
from polyarm import plots
from polyarm.checks.auditee import Auditee
from polyarm.checks.certainty.risk_of_bias import CHECK
from polyarm.data.ratings import HIGH, LOW, SHARE_COLUMNS, UNKNOWN
from polyarm.plots.drawing.style import RATING_COLOURS

OTHERS = ["prior", "correction", "influence", "heterogeneity", "inconsistency", "small_study"]


def rated(*studies, **model):
    """Each study is its rating, two treatments, the second's mean less the first's, and each mean's SE."""
    rows = []
    for k, (rating, first, second, difference, se) in enumerate(studies):
        rows += [(f"S{k}", first, 0.0, se, rating), (f"S{k}", second, difference, se, rating)]
    table = pd.DataFrame(rows, columns=["study", "treatment", "mean", "se", "rob"])
    network = pa.read(table, better="higher", reference="P")
    return pa.fit(network, pa.Model(**{"effects": "common", "risk_of_bias": "rob", **model}))


def judged(fit):
    judgements = outcome(CHECK, Auditee(fit)).judgements
    return {(item.claim.treatment, item.claim.versus): item for item in judgements}


def test_a_claim_that_high_risk_studies_made_fails_seriously():
    fit = rated(*[("high", "P", "A", 1.0, 0.1)] * 3, *[("low", "P", "A", 0.0, 0.1)] * 3)
    audit = pa.audit(fit, skip=OTHERS)
    (row,) = audit.tables["claims"].query("check == 'risk_of_bias'").itertuples()
    assert (row.claim, row.status) == ("better", "fails")
    assert [item.severity for item in audit.findings if item.code == "risk_of_bias.claim_fails"] == ["serious"]


def test_the_threat_is_in_the_grid_only_with_the_option():
    fit = rated(("low", "P", "A", 1.0, 0.1), ("high", "P", "A", 1.0, 0.1), risk_of_bias=None)
    audit = pa.audit(fit, skip=OTHERS)
    assert list(audit.tables["claims"]["check"]) == OTHERS
    assert audit.tables["risk_of_bias"].empty


def test_a_move_that_chance_explains_is_not_material():
    """The estimate moves by over 1 SD, but the one study that is left has three times its SD."""
    item = judged(rated(*[("high", "P", "A", 0.4, 0.2)] * 8, ("low", "P", "A", 0.2, 0.2)))["A", "P"]
    assert (item.status, item.is_material) == ("fails", False)


@pytest.mark.parametrize(
    ("ratings", "status"),
    [
        (("low", "some concerns"), "holds"),
        (("high", "low"), "holds"),
        (("", "low"), "holds"),
        (("low", "high"), "fails"),
        (("low", ""), "open"),
        (("high", "high"), "open"),
        (("high", ""), "open"),
        (("", ""), "open"),
    ],
)
def test_a_claim_that_rests_on_its_second_study(ratings, status):
    fit = rated((ratings[0], "P", "A", 0.5, 0.5), (ratings[1], "P", "A", 0.5, 0.1), ("low", "P", "B", 0.0, 0.1))
    assert judged(fit)["A", "P"].status == status


def test_when_the_network_falls_apart_each_claim_is_judged_in_its_part():
    studies = [("low", "P", "B", 0.2, 0.1), ("high", "P", "A", 2.0, 0.1), ("high", "A", "C", -1.0, 0.1)]
    studies.append(("low", "A", "C", -1.0, 0.1))
    statuses = {pair: item.status for pair, item in judged(rated(*studies)).items()}
    assert statuses == {("B", "P"): "holds", ("A", "P"): "open", ("C", "P"): "open", ("A", None): "open"}
    focused = judged(rated(*studies, focus="A"))
    assert focused["A", "C"].status == "holds"
    assert focused["A", "C"].evidence.startswith("without the 2 studies at high risk")


def test_a_class_carries_bias_to_a_treatment_that_no_such_study_holds():
    arms = [(f"S{k}", name, 0.0 if name == "P" else 1.0, 0.05, "high") for k in range(5) for name in ("P", f"A{k}")]
    arms += [("Low", "P", 0.0, 1.0, "low"), ("Low", "B", 0.5, 1.0, "low")]
    table = pd.DataFrame(arms, columns=["study", "treatment", "mean", "se", "rob"])
    table["class"] = np.where(table["treatment"] == "P", "none", "drug")
    model = pa.Model(effects="common", class_effects="exchangeable", risk_of_bias="rob")
    item = judged(pa.fit(pa.read(table, better="higher", reference="P"), model))["B", "P"]
    assert (item.claim.kind, item.status) == ("better", "fails")


def test_shares_follow_the_weights_along_each_path():
    studies = [("low", "P", "A", 1, 0.1), ("high", "P", "A", 1, 0.2), ("", "A", "B", 1, 0.3)]
    audit = pa.audit(rated(*studies), skip=OTHERS)
    shares = audit.tables["risk_of_bias"].set_index("treatment")[list(SHARE_COLUMNS)]
    assert shares.loc["A"].tolist() == pytest.approx([0.8, 0, 0.2, 0])
    assert shares.loc["B"].tolist() == pytest.approx([0.4, 0, 0.1, 0.5])
    widths = [bar.get_width() for bar in plots.risk_of_bias(audit).axes[0].patches]
    assert widths == pytest.approx([0.8, 0.4, 0.2, 0.1, 0, 0.5])


@pytest.mark.parametrize("name", MODELS)
def test_every_model_is_judged(name):
    table, read, options = MODELS[name]
    table = table.assign(rob=table["study"].map({"S0": "high", "S1": "low", "S2": "", "S3": "low", "S4": "high"}))
    fit = pa.fit(pa.read(table, better="higher", **read), pa.Model(risk_of_bias="rob", **options), draws=500)
    auditee = Auditee(fit)
    result = outcome(CHECK, auditee)
    assert [item.claim for item in result.judgements] == auditee.claims
    assert not any("refitted" in item.evidence for item in result.judgements)
    assert result.tables["risk_of_bias"][list(SHARE_COLUMNS)].sum(axis=1).to_numpy() == pytest.approx(1)


def test_a_claim_that_holds_at_half_the_size_gets_a_caution():
    fit = rated(*[("high", "P", "A", 1.5, 0.1)] * 2, *[("low", "P", "A", 0.5, 0.1)] * 3)
    result = outcome(CHECK, Auditee(fit))
    assert [item.status for item in result.judgements] == ["holds"]
    assert [item.code for item in result.findings] == ["risk_of_bias.moves_estimate"]


def test_the_networks_edges_are_divided_by_their_studies_ratings():
    fit = rated(*[("low", "P", "A", 1, 0.1)] * 3, ("high", "P", "A", 1, 0.2), ("", "A", "B", 1, 0.3))
    (lines,) = plots.network(fit).axes[0].collections
    low, high, _ = (np.linalg.norm(end - start) for start, end in lines.get_segments())
    assert 2 * high < low < 3 * high  # each also runs under a node
    assert list(map(to_hex, lines.get_colors())) == [RATING_COLOURS[k].lower() for k in (LOW, HIGH, UNKNOWN)]
