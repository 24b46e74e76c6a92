"""The screen of covariates that differ between comparisons and go with the effects."""

import numpy as np
import pandas as pd
import pytest
from audited import outcome
from scipy.special import expit
from test_auditing_any_model import MODELS

import polyarm as pa
from polyarm import plots
from polyarm.checks.auditee import Auditee
from polyarm.checks.certainty.transitivity import CHECK
from polyarm.refits.jobs import Audited

STUDY = np.repeat(np.arange(24), 2)
IS_ACTIVE = np.arange(48) % 2 == 1
SPREAD = np.tile([-1.6, 0.9, -0.2, 1.3, -0.7, 0.4, -1.1, 1.8, 0.1, -0.5, 0.6, -1.0], 2)[STUDY]  # alike for A and B
APART = SPREAD + 2 * (STUDY >= 12)


def trials(modifier=0.0, **columns):
    """Twelve trials of A against placebo, then twelve of B, whose log odds ratios are `modifier`."""
    random = np.random.default_rng(0)
    n = random.integers(150, 400, 24)[STUDY]
    events = random.binomial(n, expit(random.normal(-1, 0.5, 24)[STUDY] + modifier * IS_ACTIVE))
    treatment = np.where(IS_ACTIVE, np.where(STUDY < 12, "A", "B"), "Placebo")
    return pd.DataFrame({"study": [f"S{k}" for k in STUDY], "treatment": treatment, "events": events, "n": n} | columns)


def screened(table, read=None, **model):
    fit = pa.fit(pa.read(table, **read or {}), pa.Model(**model), draws=20, chains=1)
    return outcome(CHECK, Auditee(fit)), fit


def named(table, **model):
    return [(item.subjects[0], item.severity) for item in screened(table, **model)[0].findings]


def test_a_finding_needs_both_imbalance_and_association():
    assert named(trials(0.4 * APART, severity=APART, age=SPREAD[::-1])) == [("severity", "serious")]
    assert named(trials(0.4 * SPREAD, severity=SPREAD)) == []
    assert named(trials(severity=APART)) == []


def test_a_category_and_a_modifier_of_one_treatment_are_found():
    setting = np.where(APART > 0.8, "hospital", "clinic")
    assert named(trials(1.0 * (setting == "hospital"), setting=setting))[0][0] == "setting"
    assert named(trials(0.5 * APART * (STUDY < 12), severity=APART))[0][0] == "severity"


def test_a_covariate_in_the_regression_is_allowed_for():
    proxy = APART + np.random.default_rng(1).normal(0, 0.4, 24)[STUDY]
    table = trials(0.4 * APART, severity=APART, proxy=proxy)
    assert {name for name, _ in named(table)} == {"severity", "proxy"}
    assert named(table, regression="~ severity") == []


def test_the_p_allows_for_the_number_of_covariates():
    def p_value(**others):
        tests = screened(trials(0.15 * APART, severity=APART, **others))[0].tables["transitivity_tests"]
        return tests["p_association"][0]

    assert p_value(x1=SPREAD[::-1], x2=SPREAD**2) == pytest.approx(3 * p_value())


def test_the_summaries_count_what_is_missing():
    age = np.where(STUDY < 3, np.nan, 50 + 5 * APART)
    result, fit = screened(trials(age=age, setting=np.where(STUDY < 6, "Clinic", np.where(STUDY < 9, "", "hospital"))))
    table = result.tables["transitivity"].sort_values("treatment", kind="stable")
    numbers = table[table["covariate"] == "age"].set_index("treatment")
    assert numbers.loc["A", ["versus", "studies", "missing"]].tolist() == ["Placebo", 12, 3]
    assert numbers["mean"].tolist() == pytest.approx([age[6:24].mean(), age[24:].mean()])
    levels = table[table["covariate"] == "setting"]
    assert levels["missing"].tolist() == [3, 3, 0, 0]
    assert levels["share"].tolist() == pytest.approx([2 / 3, 1 / 3, 0, 1])
    assert len(plots.transitivity(Audited(fit, result.tables)).axes) == 2


def test_only_covariates_of_studies_are_screened():
    table, random = trials(0.4 * APART), np.random.default_rng(2)
    risk = table["events"] / table["n"]
    log_odds = np.log(risk / (1 - risk)).to_numpy()
    covariates = {
        "year": 2000 + STUDY,
        "age_mean": (60 + 5 * SPREAD + random.normal(0, 1, 48)).round(1),
        "female": (50 + 9 * SPREAD + random.normal(0, 1, 48)).round(),
        "blinded": np.where(SPREAD > 0, "yes", "no"),
    }
    others = {
        "PMID": 10**7 + 977 * STUDY,
        "serial": STUDY + 1,
        "Author": np.where(SPREAD > 0, "Lee", "Kim"),
        "population": [f"Adults of kind {k}" for k in STUDY],
        "rob": np.where(SPREAD > 0, "low", "high"),
        "relevance": np.where(SPREAD > 1, 1, 2),
        "age_sd": 10 + SPREAD,
        "nausea": random.binomial(table["n"], 0.1),
        "pain_mean": 5 + SPREAD,
        "pain_sd": 2 + SPREAD / 10,
        "milligrams": 50.5 * IS_ACTIVE,
        "route": np.where(IS_ACTIVE, "oral", "none"),
        "background": np.repeat(100 * risk[~IS_ACTIVE].to_numpy(), 2).round(1),
        "finding": np.repeat(np.exp(log_odds[IS_ACTIVE] - log_odds[~IS_ACTIVE]), 2).round(2),
        "phase": 3,
    }
    result, _ = screened(table.assign(**covariates, **others), risk_of_bias="rob", indirectness="relevance")
    tests = result.tables["transitivity_tests"]
    assert list(tests["covariate"][tests["status"] == "screened"]) == list(covariates)
    assert list(tests["covariate"][tests["reason"].notna()]) == list(others)


def test_another_outcome_side_by_side_is_not_screened():
    arms = trials(relapsed=np.random.default_rng(3).integers(5, 40, 48)).drop(columns="study")
    sides = [arms[side == IS_ACTIVE].reset_index(drop=True).add_suffix(str(side + 1)) for side in (0, 1)]
    table = pd.concat(sides, axis=1).assign(study=[f"S{k}" for k in range(24)], age=50 + SPREAD[::2])
    tests = screened(table)[0].tables["transitivity_tests"]
    assert list(tests["covariate"][tests["status"] == "screened"]) == ["age"]


def test_nothing_depends_on_order_names_or_the_reference():
    setting = np.array(["x", "y", "z"])[np.digitize(APART, [0, 1.5])]
    table = trials(0.15 * APART, severity=np.where(STUDY == 4, np.nan, APART), setting=setting)
    renamed = {"treatment": {"Placebo": "M", "A": "Z", "B": "C"}, "setting": {"x": "q", "y": "b", "z": "k"}}
    other = table.sample(frac=1, random_state=0).replace(renamed)
    first, second = (
        screened(own, read)[0].tables["transitivity_tests"][["p_imbalance", "p_association"]]
        for own, read in ((table, {}), (other, {"reference": "Z"}))
    )
    assert (first < 1).all(axis=None)
    assert second.to_numpy() == pytest.approx(first.to_numpy(), rel=1e-6)


def test_a_covariate_that_follows_the_comparison_is_said_to_be_untestable():
    result, fit = screened(trials(severity=10 + 5.0 * (STUDY >= 12)))
    (section,) = CHECK.views[0].show(Audited(fit, result.tables))
    assert "differ in severity, whose bearing on the effects these studies cannot test" in " ".join(section.above)


def test_without_covariates_it_is_not_assessable():
    assert [item.code for item in screened(trials())[0].findings] == ["transitivity.not_assessable"]


@pytest.mark.parametrize("name", [name for name in MODELS if name != "one study"])
def test_every_model_is_screened(name):
    table, read, options = MODELS[name]
    table = table.assign(age=table["study"].map({"S0": 50, "S1": 61, "S2": None, "S3": 47, "S4": 55}))
    result, _ = screened(table, read, **options)
    assert result.tables["transitivity_tests"].set_index("covariate").loc["age", "status"] == "screened"
