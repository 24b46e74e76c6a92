"""Checks judge a fit by the variances, priors and defaults that its model has."""

import numpy as np
import pandas as pd
import pytest
from audited import arms, binary, found, only, outcome
from scipy import stats

import polyarm as pa
from polyarm.checks.auditee import Auditee
from polyarm.checks.refitting import prior
from polyarm.refits.outliers import observed

COMMON = pa.Model(effects="common")


def patients(studies, sizes, effect, sds):
    random = np.random.default_rng(0)
    rows = [
        (f"S{k}", name, value)
        for k in range(studies)
        for name, mean, sd, size in zip(("Placebo", "A"), (10, 10 + effect), sds, sizes, strict=True)
        for value in random.normal(mean, sd, size)
    ]
    return pd.DataFrame(rows, columns=["study", "treatment", "outcome"])


def summaries(rows):
    return rows.groupby(["study", "treatment"])["outcome"].agg(mean="mean", sd="std", n="size").reset_index()


@pytest.mark.parametrize(
    ("sizes", "effect", "sds", "measure", "reported"),
    [
        ((3, 3), 0.5, (1, 1), "md", summaries),
        ((15, 15), 3.0, (1, 1), "smd", summaries),
        ((10, 40), 0.5, (2, 1), "smd", summaries),
        ((10, 40), 0.5, (2, 1), "md", pd.DataFrame),
    ],
)
def test_sound_continuous_studies_are_outliers_no_more_often_than_by_chance(sizes, effect, sds, measure, reported):
    studies = 300
    network = pa.read(reported(patients(studies, sizes, effect, sds)), measure=measure)
    fit = pa.fit(network, COMMON, draws=250, chains=2, ess=100)
    surprising = sum(study.p_value(fit.posterior) < 0.05 for study in observed(fit))
    assert stats.binom.ppf(0.001, studies, 0.05) <= surprising <= stats.binom.ppf(0.999, studies, 0.05)


def test_i_squared_of_an_smd_allows_for_unequal_sds():
    table = summaries(patients(12, (100, 900), 0.1, (3, 1)))
    fit = pa.fit(pa.read(table, measure="smd"), draws=500)
    within = (9 / 100 + 1 / 900) / (0.1 * 9 + 0.9 * 1)
    tau = fit.heterogeneity()["median"].iloc[0]
    assert fit.i_squared()["median"].iloc[0] == pytest.approx(tau**2 / (tau**2 + within), rel=0.1)


def test_a_narrow_prior_on_the_mean_of_exchangeable_baselines_is_not_said_to_set_each():
    model = pa.Model(regression="~ baseline_risk", priors=pa.Priors(baseline="normal(-1, 0.15)"))
    fit = pa.fit(pa.read(arms(["Placebo A"] * 8).drop(columns="true")), model, draws=500)
    assert not found(fit.findings, "contraction.baseline")
    assert len([label for label in prior.variants(Auditee(fit)) if label.startswith("baseline SD")]) == 2


def test_a_conclusion_that_the_default_placement_overturns_is_serious(monkeypatch):
    sparse = ["Placebo 0/40, A 1/40", "Placebo 1/40, A 0/40"] * 10
    priors = pa.Priors(baseline="normal(0, 2.5)", baseline_on="first")
    fit = pa.fit(binary(*sparse, repeated_arms=True), pa.Model(effects="common", priors=priors), draws=500)
    monkeypatch.setattr(prior, "_scales", lambda _: ())  # leaves only the other placements
    finding = only(outcome(prior.CHECK, Auditee(fit)).findings, "prior.moves_effect", "serious")
    assert "baseline prior on pooled" in finding.message


def test_studies_of_one_size_are_named_as_the_reason_for_no_funnel_test():
    network = binary(*(f"Placebo {20 + k}/100, A {40 - k}/100" for k in range(12)))
    assert "all of one size" in only(pa.fit(network, COMMON, draws=500).findings, "small_study.not_assessable").message
