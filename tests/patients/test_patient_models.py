"""Whole models of patients: gradients, known answers, boundedness, and what must not matter."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import errors_apart
from scipy import special
from studies import PLANS, fitted, model, read, tables

import polyarm as pa
from polyarm.engine.coordinates.approximation import choose_coordinates
from polyarm.engine.sampler import target
from polyarm.engine.sampler.packing import lay_out
from polyarm.examples import EXAMPLES
from polyarm.model.design import build_design
from polyarm.results.support import Support, rows_bounded
from validation import example
from validation.simulating_patients import PATIENT_SCENARIOS, simulate
from validation.truths.cohorts import COVARIATES, Continuous
from validation.truths.populations import OTHERS, OWN

FAULTS = Path(__file__).parents[1] / "faults" / "models"
PATIENTS, ARMS = tables()


@pytest.fixture(scope="module")
def fit():
    return fitted([PATIENTS, ARMS], 1000)


def figures(fit):
    return pd.concat([fit.relative_effects("Placebo"), fit.marginal_effects("Placebo"), fit.absolute()]).sort_values(
        "treatment", kind="stable"
    )


@pytest.mark.parametrize("name", PATIENT_SCENARIOS)
def test_the_whole_density_has_the_gradient_it_reports(name):
    scenario, random = PATIENT_SCENARIOS[name], np.random.default_rng(7)
    pooled = replace(scenario.model, priors=replace(scenario.model.priors, baseline_on="pooled"))
    problem = build_design(simulate(scenario, random)[0], pooled).problem
    layout = lay_out(problem, choose_coordinates(problem))
    z = random.normal(0, 0.7, len(layout.free))
    moved = [
        target.evaluate(layout, z + move)[0] - target.evaluate(layout, z - move)[0] for move in 1e-5 * np.eye(len(z))
    ]
    np.testing.assert_allclose(target.evaluate(layout, z)[1], np.array(moved) / 2e-5, rtol=1e-4, atol=1e-4)


def test_an_interaction_comes_from_within_studies_but_for_the_little_that_their_means_add():
    table = pd.read_csv(FAULTS / "ipd_age.csv")
    fit = pa.fit(pa.read(table), pa.Model(regression="~ age", arm_sd="shared"))
    estimates, weights = [], []
    for _, study in table.groupby("study"):
        lines = [np.polyfit(arm["age"], arm["outcome"], 1, cov=True) for _, arm in study.groupby("treatment")]
        estimates.append(lines[0][0][0] - lines[1][0][0])
        weights.append(1 / sum(covariance[0, 0] for _, covariance in lines))
    means = table.groupby(["treatment", "study"]).mean()
    ages, effects = means["age"]["Drug"], means["outcome"]["Drug"] - means["outcome"]["Placebo"]
    estimates.append(np.polyfit(ages, effects, 1)[0])
    weights.append((len(ages) - 1) * ages.var() * (fit.posterior.taus**-2.0).mean())
    found = fit.coefficients().iloc[0]
    assert found["mean"] == pytest.approx(np.average(estimates, weights=weights), abs=0.1 * found["sd"])
    assert found["sd"] == pytest.approx(sum(weights) ** -0.5, rel=0.05)
    default = pa.fit(fit.network, pa.Model(regression="~ age")).coefficients().iloc[0]
    assert abs(default["mean"] - 0.238) < default["sd"] / 2  # by least squares within studies


def test_a_baseline_score_is_adjusted_for():
    fit = pa.fit(pa.read(FAULTS / "ipd_ancova.csv"), pa.Model(regression="~ pre", effects="common"))
    found = fit.relative_effects().iloc[0]
    assert found[["mean", "lower", "upper"]].tolist() == pytest.approx([-0.01, -0.21, 0.20], abs=0.02)


def test_slopes_are_as_uncertain_as_the_arm_with_the_larger_sd_makes_them():
    random, plans = np.random.default_rng(2), {"Placebo": (150, 3.0), "A": (450, 1.0)}
    arms = [
        pd.DataFrame({"study": "S", "treatment": name, "age": random.normal(0, 1, n), "y": random.normal(0, sd, n)})
        for name, (n, sd) in plans.items()
    ]
    variances = [np.polyfit(arm["age"], arm["y"], 1, cov=True)[1][0, 0] for arm in arms]
    found = fitted([pd.concat(arms)], 2000, regression="~ age").coefficients()["sd"]
    assert found.tolist() == pytest.approx(np.sqrt([sum(variances), variances[0]]), rel=0.07)


def test_aggregate_studies_that_fit_any_slopes_do_not_move_them():
    """Each has its own baseline and its own treatment, so only their baselines' priors could speak of the slopes."""
    patients, arms = tables(plans=[OWN._replace(studies=1, size=100), OTHERS._replace(studies=12)])
    arms["treatment"] = arms["treatment"].where(arms["treatment"] == "Placebo", arms["study"])
    arms["n"], arms["events"] = 100 * arms["n"], 100 * arms["events"]
    network, prognostic = read([patients, arms]), model(regression=None, prognostic="~ age")
    alone = pa.fit(read([patients]), prognostic, draws=1000, chains=2).coefficients().iloc[0]
    shifts = {}
    for placement in ("pooled", "mean"):
        both = pa.fit(network, replace(prognostic, priors=pa.Priors(baseline_on=placement)), draws=1000, chains=2)
        shifts[placement] = (alone["mean"] - both.coefficients()["mean"][0]) / alone["sd"]
    assert shifts["pooled"] < 0.65 * shifts["mean"]


def test_marginal_and_conditional_effects_are_those_of_the_patients_given(fit):
    population = PATIENTS[PATIENTS["age"] > 55][list(COVARIATES)]
    fit = fit.reported(population=population, absolute_rate=0.3)
    terms, centre = fit.design.terms, pd.Series(fit.design.adjustment.centre)
    named = {name: fit.posterior.terms @ row for name, row in terms.reported.items()}
    prognostic, interactions = (
        np.column_stack([named[pattern.format(name)] for name in COVARIATES]) @ (population - centre).to_numpy().T
        for pattern in ("prognostic[{}]", "{}")
    )
    index = fit.network.treatments.index
    effects = (fit.posterior.terms @ (terms.levels[index("A")] - terms.levels[index("Placebo")]))[
        :, None
    ] + interactions
    baselines = np.zeros((len(effects), 1))
    for _ in range(12):
        baselines += special.logit(0.3) - special.logit(
            special.expit(baselines + prognostic).mean(axis=1, keepdims=True)
        )
    marginal = special.logit(special.expit(baselines + prognostic + effects).mean(axis=1)) - special.logit(0.3)
    assert fit.relative_effects().set_index("treatment")["mean"]["A"] == pytest.approx(effects.mean())
    found = fit.marginal_effects().set_index("treatment").loc["A"]
    assert (found["mean"], found["sd"]) == pytest.approx((marginal.mean(), marginal.std()), abs=0.01 * marginal.std())


def test_a_study_whose_arms_are_alike_has_its_observed_events_in_its_own_population():
    covariates = list(COVARIATES)
    patients = PATIENTS.assign(**{name: np.tile(PATIENTS[name][:100], 4) for name in covariates})
    arms = ARMS.assign(**ARMS.filter(regex="|".join(covariates)).iloc[0])
    fit = fitted([patients, arms], 1000)
    for study, rows in pd.concat([patients.assign(n=1), arms]).groupby("study"):
        observed = rows.groupby("treatment")[["events", "n"]].sum()
        found = fit.absolute(population=study).set_index("treatment").loc[observed.index]
        assert abs(found["mean"] @ observed["n"] - observed["events"].sum()) < 4 * found["mcse"] @ observed["n"]


def test_the_order_of_rows_arms_studies_and_files_does_not_matter(fit):
    shuffled = [table.sample(frac=1, random_state=0)[table.columns[::-1]] for table in (ARMS, PATIENTS)]
    assert errors_apart(figures(fit), figures(fitted(shuffled, 1000, regression="~ severe + duration + age"))) < 4


def test_a_covariates_unit_and_origin_and_the_centre_do_not_matter(fit):
    patients = PATIENTS.assign(
        age=PATIENTS["age"] - 60, duration=365 * PATIENTS["duration"], severe=1 - PATIENTS["severe"]
    )
    days = {name: 365 * ARMS[name] for name in ("duration_mean", "duration_sd")}
    arms = ARMS.assign(age_mean=ARMS["age_mean"] - 60, severe=1 - ARMS["severe"], **days)
    assert errors_apart(figures(fit), figures(fitted([patients, arms], 1000, centre={"age": 15, "severe": 0}))) < 4


def test_with_a_slope_for_each_treatment_the_reference_does_not_matter():
    patients = tables(plans=[PLANS[0], OWN._replace(treatments=("A", "B"), size=100)])[0]
    one, other = (
        pa.fit(read([patients], reference=name), model(interactions="independent"), draws=1000, chains=2)
        for name in ("Placebo", "B")
    )
    assert errors_apart(figures(one), figures(other)) < 4


def test_a_continuous_outcomes_unit_and_origin_only_rescale_the_results():
    patients, arms = tables(Continuous())
    plain = figures(fitted([patients, arms], effects="random"))
    moved = [
        patients.assign(y=1000 * patients["y"] + 5e4),
        arms.assign(mean=1000 * arms["mean"] + 5e4, sd=1000 * arms["sd"]),
    ]
    other = figures(fitted(moved, effects="random"))
    other["mean"] -= 5e4 * other["versus"].isna()
    assert errors_apart(plain, other.assign(mean=other["mean"] / 1000, mcse=other["mcse"] / 1000)) < 4


def bounded(sources, **options):
    """Each slope's, and each treatment's against the most patients."""
    design = build_design(read(sources), model(**options))
    rows = design.terms.reported
    slopes = dict(zip(rows, rows_bounded(design, np.array(list(rows.values()))), strict=True))
    return slopes | dict(zip(design.network.treatments, Support.of(design, model(**options)).bounded, strict=True))


def test_a_covariate_that_separates_the_outcomes_leaves_its_slope_and_the_effect_unbounded():
    assert all(bounded([PATIENTS]).values())
    never = PATIENTS.assign(
        events=PATIENTS["events"].mask((PATIENTS["treatment"] == "A") & (PATIENTS["severe"] == 1), 0)
    )
    found = bounded([never])
    assert [found[name] for name in ("severe", "age", "prognostic[severe]", "A")] == [False, True, True, False]
    assert bounded([never], at={"severe": 0})["A"]
    assert not bounded([PATIENTS.assign(events=1 * (PATIENTS["age"] > 55))])["prognostic[age]"]


def test_an_interaction_that_only_aggregate_arms_inform_needs_enough_of_them():
    one_study = [PATIENTS, ARMS[ARMS["study"] == "Trial 3"]]
    own = {"regression": "~ age", "interactions": "independent"}
    found = bounded(one_study, **own)
    assert [found[name] for name in ("age[A]", "A", "age[B]", "B")] == [True, True, False, False]
    assert all(bounded(one_study, regression="~ age").values())
    assert all(bounded([PATIENTS, ARMS], **own).values())


def test_far_more_points_change_the_log_likelihood_as_little_as_the_fit_says(fit):
    finer = build_design(fit.network, fit.model, refinement=2).rows
    arms, rows = np.flatnonzero(finer.is_averaged), fit.design.rows
    eta = fit.posterior.thinned(200).predictors[:, :, arms]
    used, better = (own.averaged.evaluate(rows.places[arms], eta)[0].sum(axis=2) for own in (rows, finer))
    assert 0 < np.std(used - better) < 2 * fit.integration_error < 0.1


def test_a_stated_risk_is_met_exactly(fit):
    assert np.ptp(fit.reported(absolute_rate=0.29).posterior.rates[:, :, fit.network.reference_index]) == 0


def test_the_bundled_example_is_what_its_simulation_gives():
    for name, table in example.tables().items():
        bundled = pd.read_csv(EXAMPLES["patients"].folder / name)
        pd.testing.assert_frame_equal(bundled, table, check_dtype=False)
