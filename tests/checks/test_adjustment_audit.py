"""The threats to a population adjustment, each against a known truth or an answer from elsewhere."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from audited import found, only, outcome
from scipy.optimize import minimize
from scipy.stats import linregress

import polyarm as pa
from polyarm.checks.adjustment import interactions, margins, overlap, patients, unadjusted
from polyarm.checks.adjustment.balance import effective_size
from polyarm.checks.auditee import Auditee
from polyarm.checks.claims import threats_to
from polyarm.results.fitted import Fitted
from validation.adjusted_networks import FORMULA, Trials, line, population
from validation.adjustment import borrowed, ecological

FAULTS = Path(__file__).parents[1] / "faults" / "models"


def fit(network, **options):
    return pa.fit(network, pa.Model(**{"regression": "~ severity", "effects": "common", **options}), draws=500)


def made(effect, *studies, kind="continuous", **options):
    """Each study is a mean severity and a form."""
    trials = Trials(np.random.default_rng(2), kind, **options)
    for mean, form in studies or [(0, "patients")] * 2:
        trials.add({"Placebo": line(0), "Drug": effect}, mean, form, 400)
    return trials


def run(check, fitted):
    return outcome(check, Auditee(fitted))


def status(check, fitted):
    return next(item.status for item in run(check, fitted).judgements if item.claim.treatment == "Drug")


@cache
def straight():
    return fit(made(line(1, 0.5)).network())


def test_only_the_threats_that_a_model_can_meet():
    new = {"adjustment", "overlap", "interactions", "margins"}
    network = straight().network
    assert new & set(threats_to(straight())) == new - {"margins"}
    assert new & set(threats_to(fit(network, regression=None, prognostic="~ severity"))) == {"adjustment"}
    assert not new & set(threats_to(fit(network, regression=None)))


def pooled_slope(treatment):
    """The arms' least-squares slopes on age, pooled by inverse variance; and the variance of that."""
    arms = pd.read_csv(FAULTS / "ipd_age.csv").query("treatment == @treatment").groupby("study")
    lines = [linregress(arm["age"], arm["outcome"]) for _, arm in arms]
    weights = np.array([own.stderr**-2 for own in lines])
    return np.average([own.slope for own in lines], weights=weights), 1 / weights.sum()


def test_a_plain_fit_tells_of_a_conflict_between_the_slopes():
    fitted = fit(pa.read(FAULTS / "ipd_age.csv"), regression="~ age")
    assert only(fitted.findings, "interactions.conflict").severity == "serious"
    (row,) = run(interactions.CHECK, fitted).tables["interactions"].itertuples()
    (drug, drug_variance), (placebo, placebo_variance) = map(pooled_slope, ("Drug", "Placebo"))
    sd = np.sqrt(drug_variance + placebo_variance)
    assert row.within_median == pytest.approx(drug - placebo, abs=0.25 * sd)
    assert (row.within_upper - row.within_lower) / 3.92 == pytest.approx(sd, rel=0.1)
    assert not found(straight().findings, "interactions")


@pytest.mark.parametrize("kind", ["binary", "ordered"])
def test_the_approximate_slopes_are_those_of_a_refit_with_the_studies_means(kind):
    trials = Trials(np.random.default_rng(3), kind)
    for mean in (-1.0, -0.3, 0.4, 1.0):
        trials.add({"Placebo": line(0), "Drug": line(0.5 - 0.6 * mean, 0.4)}, mean)
    trials.patients = [
        pd.concat(trials.patients).assign(site=lambda rows: rows.groupby("study")["severity"].transform("mean"))
    ]
    (row,) = run(interactions.CHECK, fit(trials.network())).tables["interactions"].itertuples()
    refit = fit(trials.network(), regression="~ severity + site")
    slopes = refit.design.terms.reported
    draws = refit.posterior.combine(np.array([slopes["severity"], slopes["severity"] + slopes["site"]]))[..., 0]
    means, sds = draws.mean(axis=(0, 1)), draws.std(axis=(0, 1))
    assert (np.abs([row.within_median, row.between_median] - means) < 0.25 * sds).all()
    widths = np.array([row.within_upper - row.within_lower, row.between_upper - row.between_lower])
    assert widths / 3.92 == pytest.approx(sds, rel=0.1)


def test_a_claim_from_ecological_bias_fails():
    assert status(interactions.THREAT, ecological(Trials(np.random.default_rng(0), "continuous"))) == "fails"
    assert status(interactions.THREAT, straight()) == "holds"


def test_a_borrowed_slope_matters_only_away_from_the_treatments_own_studies():
    fitted = borrowed(0.8, 0.0, Trials(np.random.default_rng(0), "continuous"))
    assert only(fitted.findings, "interactions.borrowed", "caution").subjects == ("Drug",)
    assert status(interactions.THREAT, fitted) != "holds"
    (row,) = run(interactions.CHECK, fitted.reported(population="S3")).tables["borrowed_interactions"].itertuples()
    assert row.own_upper - row.own_lower < 1.3 * (row.upper - row.lower)


def test_a_slope_that_no_patients_give():
    trials = made(line(1, 0.5))
    for mean in (-0.5, 0, 0.5):
        trials.add({"Placebo": line(0), "Other": line(1, 0.5)}, mean, "arms")
    fitted = fit(trials.network(), interactions="independent")
    assert only(fitted.findings, "interactions").code == "interactions.only_between"
    assert only(fitted.findings, "interactions").subjects == ("Other",)


def test_the_effective_sample_size_is_that_of_the_method_of_moments():
    gaps = np.random.default_rng(0).gamma(4, 0.5, (500, 3)) - [2.6, 1.8, 2.3]
    weights = np.exp(gaps @ minimize(lambda a: np.exp(gaps @ a).sum(), np.zeros(3)).x)
    assert effective_size(gaps) == pytest.approx(weights.sum() ** 2 / (weights @ weights), rel=0.01)
    assert effective_size(gaps - [20, 0, 0]) == 0
    assert effective_size(np.repeat([[0.0], [1.0]], [30, 70], axis=0)) == pytest.approx(30, rel=0.01)


@pytest.mark.parametrize(("mean", "expected"), [(0.3, "holds"), (1.2, "holds"), (2.8, "open")])
def test_no_claim_holds_far_beyond_the_patients(mean, expected):
    fitted = straight().reported(population=population(mean))
    assert status(overlap.THREAT, fitted) == expected
    assert bool(found(fitted.findings, "overlap.target")) == (expected == "open")
    assert run(overlap.CHECK, fitted).tables["overlap"]["distance"].item() == pytest.approx(mean, abs=0.1)


def test_a_claim_that_only_a_straight_line_makes_fails():
    fitted = fit(made(lambda severity: 0.5 * (severity - 1.6) ** 2).network(), population=population(1.6))
    assert status(overlap.THREAT, fitted) == "fails"


def test_a_study_beyond_the_patients_is_named():
    fitted = fit(made(line(1, 0.5), (0, "patients"), (0.2, "arms"), (2.6, "arms")).network(), population="S1")
    assert only(fitted.findings, "overlap").subjects == ("S3",)
    assert status(overlap.THREAT, fitted) == "open"


def test_a_claim_that_exists_only_through_the_adjustment():
    result = run(unadjusted.CHECK, fit(made(line(0, 0.6)).network(), population=population(1)))
    assert [item.status for item in result.judgements] == ["open"]
    assert found(result.findings, "adjustment.makes_claim")


def test_an_odds_ratio_does_not_move_by_being_conditional():
    fitted = fit(made(line(1.5), kind="binary", prognostic=2.0).network())
    (row,) = run(unadjusted.CHECK, fitted).tables["adjustment"].itertuples()
    assert row.conditional_median > row.unadjusted_upper
    assert abs(row.shift) < 2
    share = patients.attenuation(fitted, fitted.design.adjustment)
    assert share == pytest.approx(row.marginal_median / row.conditional_median, abs=0.04)


def test_other_margins_are_refitted_only_where_they_can_matter():
    studies = (0, "patients"), (0.5, "arms")
    result = run(margins.CHECK, fit(made(line(1), *studies, kind="binary").network(), regression=FORMULA))
    assert {"normal margins", "correlations of 0"} < set(result.tables["margins"]["variant"])
    linear = run(margins.CHECK, fit(made(line(1), *studies).network()))
    assert not linear.tables
    assert [item.status for item in (*result.judgements, *linear.judgements)] == ["holds", "holds"]


@pytest.mark.parametrize("slope", [0.2, 1.5])
def test_marginal_contrasts_beside_strong_prognostic_slopes(slope):
    fitted = fit(made(line(1), (0, "patients"), (0, "contrasts"), kind="binary", prognostic=slope).network())
    assert bool(found(fitted.findings, "data.marginal_contrasts")) == (slope > 1)


@pytest.mark.parametrize(
    ("frailty", "formula", "is_found"), [(0.0, FORMULA, False), (0.8, FORMULA, True), (0.0, None, True)]
)
def test_overdispersed_counts(frailty, formula, is_found):
    fitted = fit(made(line(0.5), kind="count", frailty=frailty, prognostic=0.7).network(), regression=formula)
    assert bool(found(fitted.findings, "fit.overdispersed")) == is_found


@pytest.mark.parametrize(("missing", "severity"), [(2, "note"), (60, "caution")])
def test_incomplete_cases_are_counted(missing, severity):
    (table,) = made(line(1)).tables()
    table.loc[: missing - 1, "severity"] = np.nan
    finding = only(fit(pa.read(table), complete_cases=True).findings, "data.incomplete_cases", severity)
    assert f"{missing} of 800 in S1" in finding.message


def test_an_error_of_integration_that_remains_is_serious(monkeypatch):
    monkeypatch.setattr(Fitted, "integration_error", 0.06)
    assert only(run(patients.CHECK, straight().reported(important=1)).findings, "fit.integration_error", "serious")
