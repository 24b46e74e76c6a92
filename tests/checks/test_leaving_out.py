"""Leaving a study out by importance weights must give what a refit without it gives."""

import numpy as np
import pandas as pd
import pytest
from audited import arms, binary, example, found, only, outcome

import polyarm as pa
from polyarm.checks.auditee import Auditee
from polyarm.checks.refitting import influence
from polyarm.engine.diagnostics.summaries import mcse
from polyarm.refits.reweighting import log_ratios

TABLE = arms(["P A", "P B", "A B", "P A B"] * 4, tau=0.5)
COUNTS = TABLE[["study", "treatment", "n", "events"]]
CATEGORIES = COUNTS.drop(columns="events").assign(
    a=COUNTS["events"] // 3, b=COUNTS["events"] - COUNTS["events"] // 3, c=COUNTS["n"] - COUNTS["events"]
)
NARROW = pa.Priors(baseline="student_t(3, 0, 1)", baseline_on="first")
MODELS = {
    "common": (arms(["P A", "P B", "A B", "P A B"] * 4, tau=0).drop(columns="true"), {}, {"effects": "common"}),
    "random": (COUNTS, {}, {}),
    "narrow baseline": (COUNTS, {}, {"priors": NARROW}),
    "lkj": (COUNTS, {}, {"heterogeneity": "lkj"}),
    "student": (COUNTS, {}, {"student_df": 3}),
    "multinomial": (CATEGORIES, {"categories": ["a", "b", "c"]}, {}),
    "ordered": (CATEGORIES, {"categories": ["a", "b", "c"], "likelihood": "ordered"}, {}),
}


def shared_draws(fit):
    return np.dstack([fit.posterior.levels[:, :, 1:].reshape(*fit.values.shape[:2], -1), fit.posterior.taus])


@pytest.mark.parametrize("name", MODELS)
def test_weights_agree_with_a_refit(name):
    table, read, options = MODELS[name]
    model, network = pa.Model(**options), pa.read(table, reference="P", **read)
    fit = pa.fit(network, model, draws=4000)
    draws = shared_draws(fit).reshape(16_000, -1)
    weights = {study: np.exp(ratios - np.logaddexp.reduce(ratios)) for study, ratios in log_ratios(fit.posterior)}
    steady = [study for study, own in weights.items() if 1 / (own @ own) > 3000]
    assert len(steady) > len(weights) / 2
    study = max(steady, key=lambda study: np.abs((weights[study] @ draws - draws.mean(0)) / draws.std(0)).max())
    mean = weights[study] @ draws
    error = mcse((16_000 * weights[study][:, None] * (draws - mean)).reshape(4, 4000, -1))
    refitted = shared_draws(pa.fit(network.select(network.study != study), model, draws=4000))
    error = np.hypot(error, mcse(refitted))
    assert np.abs((mean - refitted.mean(axis=(0, 1))) / error).max() < 4
    assert np.abs((draws.mean(axis=0) - refitted.mean(axis=(0, 1))) / error).max() > 8  # so the study did matter


def test_the_table_gives_what_an_exclusion_gives():
    row = outcome(influence.CHECK, Auditee(example("smoking"))).tables["influence"].sort_values("shift").iloc[-1]
    assert row["method"] == "reweighted"
    effect = example("smoking", exclude=row["study"]).contrast(row["treatment"], row["versus"]).iloc[0]
    assert row["without_mean"] == pytest.approx(effect["mean"], abs=4 * effect["sd"] / np.sqrt(1000))


def test_swapped_arms_are_an_outlier_even_under_random_effects():
    sound = [f"Placebo {20 + k}/{200 + k}, A {60 - k}/{201 + k}" for k in range(8)]
    result = outcome(influence.CHECK, Auditee(pa.fit(binary(*sound, "Placebo 60/200, A 20/200"))))
    assert only(result.findings, "fit", "caution").subjects == ("S9",)
    assert result.tables["influence"]["method"].iloc[-1] == "refitted"
    assert not outcome(influence.CHECK, Auditee(pa.fit(binary(*sound)))).findings


def test_a_decisive_study_and_a_cutting_one_are_named():
    network = binary("Placebo 100/1000, A 200/1000", "Placebo 12/100, A 10/100", "A 20/100, B 5/100")
    result = outcome(influence.CHECK, Auditee(pa.fit(network, pa.Model(effects="common"))))
    assert only(result.findings, "influence", "caution").subjects[0] == "S1"
    assert found(result.findings, "influence", "note")[0].subjects == ("S3",)
    assert list(result.tables["influence"]["cuts_off"]) == [[], [], ["B"]]


@pytest.mark.parametrize("seed", range(1, 9))
def test_a_limit_that_moves_beyond_the_fits_draws_is_found_by_a_refit(seed):
    """Without the first study the upper limit is -0.38 + 1.96 * 0.21 = 0.03, which is 3.5 SDs from the fit's mean."""
    studies = pd.DataFrame({"study": list("ABCDE"), "yi": [-0.75] + [-0.38] * 4, "sei": [0.25] + [0.42] * 4})
    fit = pa.fit(pa.read(studies, measure="md"), pa.Model(effects="common"), seed=seed)
    audit = pa.audit(fit)
    assert audit.tables["influence"]["method"].tolist() == ["refitted"] + ["reweighted"] * 4
    assert audit.tables["claims"].query("check == 'influence'")["status"].tolist() == ["fails"]
