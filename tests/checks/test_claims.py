"""What is claimed, how it is told, and that neither depends on order or names."""

import numpy as np
import pandas as pd
import pytest
from audited import arms, binary, example, example_audit
from scipy import stats
from scipy.special import ndtr

import polyarm as pa
from polyarm.checks.claims import THREATS
from polyarm.checks.evidence.designs import Designs
from polyarm.checks.evidence.normal import Arms
from polyarm.checks.evidence.selection import _Selection

COMMON = pa.Model(effects="common")
LARGE = ("Placebo 300/1000, A 500/1000", "Placebo 310/1001, A 495/1002", "Placebo 290/990, A 489/985")


def claims(audit):
    return {(row.treatment, row.versus): row.claim for row in audit.tables["claims"].itertuples()}


def test_each_claim_meets_each_threat():
    table = example_audit("smoking").tables["claims"]
    assert list(table) == ["treatment", "versus", "outcome", "claim", "check", "status", "evidence"]
    assert (
        list(table["check"])
        == ["prior", "correction", "influence", "heterogeneity", "inconsistency", "small_study"] * 4
    )
    assert list(claims(example_audit("smoking")).values()) == ["better", "better", "undecided", "best"]


def test_a_plain_effect_holds_and_two_treatments_get_no_ranks():
    audit = pa.audit(pa.fit(binary(*LARGE), COMMON))
    ratio = np.exp(audit.fit.relative_effects()["median"][0])
    assert ratio == pytest.approx(1484 / 1503 / (900 / 2091), rel=0.005)
    assert audit.verdict.startswith(f"A is better than Placebo: odds ratio {ratio:.2f}")
    assert set(audit.tables["claims"].query("check != 'heterogeneity'")["status"]) == {"holds"}
    assert "best" not in audit.verdict
    assert not [item for item in audit.findings if item.check == "ranking"]


@pytest.mark.parametrize(
    ("better", "options", "expected"),
    [
        ("lower", {}, {("A", "Placebo"): "worse"}),
        (None, {}, {("A", "Placebo"): "higher"}),
        ("higher", {"focus": "Placebo"}, {("Placebo", "A"): "worse"}),
        ("higher", {"important": 3}, {("A", "Placebo"): "equivalent"}),
        ("higher", {"important": 1 / 3}, {("A", "Placebo"): "equivalent"}),
        ("higher", {"important": 2.3}, {("A", "Placebo"): "better"}),
    ],
)
def test_the_claim_follows_the_options(better, options, expected):
    fit = pa.fit(binary(*LARGE, better=better), COMMON, draws=500)
    assert claims(pa.audit(fit, skip=list(THREATS), **options)) == expected


@pytest.mark.parametrize(("options", "why"), [({"focus": "Z"}, "no treatment 'Z'"), ({"important": 1}, "no effect")])
def test_options_that_no_claim_could_use_are_refused(options, why):
    with pytest.raises(pa.ModelError, match=why):
        pa.fit(binary(*LARGE), pa.Model(**options))


def test_the_options_of_claims_are_saved(tmp_path):
    fit = pa.fit(binary(*LARGE), pa.Model(effects="common", focus="A", important=1.2, outcome_name="Cure"), draws=100)
    fit.save(tmp_path / "fit.nc")
    assert pa.load(tmp_path / "fit.nc").model == fit.model


def test_a_skipped_check_leaves_its_threat_open():
    table = pa.audit(pa.fit(binary(*LARGE), COMMON), skip="influence").tables["claims"]
    assert list(table.query("check == 'influence'")["status"]) == ["open"]


def test_an_indirect_claim_without_a_loop_is_open():
    network = binary(*LARGE, *(text.replace("A", "B").replace("Placebo", "A") for text in LARGE), reference="Placebo")
    table = pa.audit(pa.fit(network, COMMON), skip="prior,influence").tables["claims"].query("check == 'inconsistency'")
    assert list(table["status"]) == ["holds", "open", "open"]


def test_after_failed_sampling_the_verdict_has_no_estimate():
    audit = pa.audit(pa.fit(example("smoking").network, draws=20), skip=list(THREATS))
    assert "do not use" in audit.verdict
    assert not any(character.isdigit() for character in audit.verdict)
    assert audit.tables["claims"].empty


def test_under_a_regression_the_verdict_gives_the_condition():
    table = arms(["Placebo A"] * 8).drop(columns="true").assign(age=np.repeat(np.arange(50, 58), 2))
    fit = pa.fit(pa.read(table), pa.Model(effects="common", regression="~ age", at={"age": 52}))
    assert " at age = 52: odds ratio" in pa.audit(fit, skip=list(THREATS)).sentences[0]


def test_claims_do_not_depend_on_rows_names_or_the_order_of_treatments():
    table = arms(["P A", "P B", "A B", "P A B", "P C", "B C"] * 3, seed=3, tau=0.1).drop(columns="true")
    names = {"P": "Q", "A": "Z", "B": "M", "C": "D"}
    other = table.assign(treatment=table["treatment"].map(names)).sample(frac=1, random_state=1)
    one = pa.audit(pa.fit(pa.read(table, reference="P", better="higher"), draws=5000), skip="influence,prior")
    model = pa.Model(treatment_order="D,M,Z,Q")
    two = pa.audit(pa.fit(pa.read(other, reference="Q", better="higher"), model, draws=5000), skip="influence,prior")
    columns = ["treatment", "claim", "check", "status"]
    renamed = one.tables["claims"].assign(treatment=one.tables["claims"]["treatment"].map(names))
    assert sorted(renamed[columns].to_numpy().tolist()) == sorted(two.tables["claims"][columns].to_numpy().tolist())
    for key, name in (("design_by_treatment", "q"), ("small_study", "slope")):
        assert one.tables[key][name][0] == pytest.approx(two.tables[key][name][0])


def test_the_design_test_has_its_level_when_the_network_is_consistent():
    table = arms(["P A", "P B", "A B", "P A B"] * 3, tau=0).drop(columns="true")
    own, random = Arms.of(pa.fit(pa.read(table), COMMON, draws=20)), np.random.default_rng(0)
    statistics = []
    for _ in range(100):
        simulated = Arms(**vars(own) | {"y": random.normal(0, np.sqrt(own.variance))})
        designs = Designs(simulated)
        statistics.append(simulated.solve(0.0).q - designs._within(0.0)[0])
    assert designs.test.df == 3
    assert stats.kstest(statistics, "chi2", (3,)).pvalue > 0.01


@pytest.mark.parametrize("eta", [10, 100])
def test_the_selection_model_finds_the_maximum_of_its_likelihood(eta):
    y, se = np.array([0.5, 0.62, 0.1, 0.9, 0.45, 0.41]), np.array([0.2, 0.3, 0.25, 0.4, 0.15, 0.2])
    fit = pa.fit(pa.read(pd.DataFrame({"study": range(6), "yi": y, "sei": se})), COMMON, draws=20)
    levels = fit.design.levels(fit.model)
    rows = (levels[1 - fit.network.reference_index] - levels[fit.network.reference_index])[None]
    mode, variance, _ = _Selection(Arms.of(fit).solve(0.1), rows).fitted(eta)
    means, sds = np.linspace(-1, 1, 4001)[:, None], np.hypot(se, 0.1)
    logs = (stats.norm.logpdf(y, means, sds) - np.log1p((eta - 1) * ndtr((means - 1.959964 * se) / sds))).sum(axis=1)
    top = logs.argmax()
    assert mode[0] == pytest.approx(means[top, 0], abs=0.003)
    assert variance[0] == pytest.approx(-(0.0005**2) / np.diff(logs, 2)[top - 1], rel=0.02)
