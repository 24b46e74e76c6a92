"""The coverage command's own parts. `python -m validation.coverage` is the long run."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import polyarm as pa
from validation import conditional, coverage
from validation.truths import reports as report
from validation.truths.comparators import CONDITIONAL_COMMON, CONDITIONAL_RANDOM, hartung_knapp
from validation.truths.judging import AS_COMPARATOR, FAILS, PASSES, Estimate, Row, Simulation, judge
from validation.truths.networks import REFERENCE, Simulated, Truth
from validation.truths.patients import Arm, Continuous, LogNormal, Plan, Recurrent, Survival
from validation.truths.populations import POPULATION_ROWS
from validation.truths.quantities import population_risk
from validation.truths.rows import CONDITIONAL_ROWS, NETWORK_ROWS, PAIR


def normal_estimate(random, bias=0.0, sd=1.0):
    """Its true SD is 1, whatever it claims."""
    mean = random.normal(bias)
    return Estimate(0.0, mean, sd, mean - 1.96 * sd, mean + 1.96 * sd)


def judged(simulate, simulations=2000):
    row = Row("planted", simulate)
    return judge(row, {}, row.run(range(simulations), {}))


@pytest.mark.parametrize(
    ("fault", "expected"),
    [({}, PASSES), ({"sd": 0.8}, FAILS), ({"bias": 0.5, "sd": 1.2}, FAILS), ({"bias": -0.5, "sd": 1.2}, FAILS)],
)
def test_narrow_intervals_and_bias_each_fail(fault, expected):
    result = judged(Row.of_one_effect("planted", lambda random: normal_estimate(random, **fault)).simulate)
    assert result.judgements[0].verdict == expected
    assert result.fails == (expected == FAILS)


def test_an_estimate_that_is_not_a_number_fails():
    assert judged(lambda random, _: Simulation({"effect": Estimate(0.0, np.nan, 1.0, -2.0, 2.0)})).fails


@pytest.mark.parametrize(
    ("theirs", "expected"), [({"bias": 0.9}, AS_COMPARATOR), ({}, FAILS), ({"sd": 0.5}, FAILS)], ids=str
)
def test_a_comparator_excuses_only_the_limit_that_it_misses_too(theirs, expected):
    def simulate(random, _):
        return Simulation({"effect": normal_estimate(random, 0.7)}, {"effect": normal_estimate(random, **theirs)})

    assert judged(simulate).judgements[0].verdict == expected


def test_a_foil_excuses_nothing():
    def simulate(random, _):
        return Simulation({"effect": normal_estimate(random, 0.7)}, {"effect": normal_estimate(random, 3.0)})

    row = Row("planted", simulate, "unadjusted", is_foil=True)
    assert judge(row, {}, row.run(range(400), {})).fails


def test_refusals_count_as_misses_and_unreliable_fits_are_kept():
    def simulate(random, _):
        if random.random() < 0.2:
            raise pa.ModelError("Not these data.")
        return Simulation({"effect": Estimate(0.0, 0.0, 1.0, -2.0, 2.0)}, reliable=False)

    result = judged(simulate, 200)
    assert result.refused + result.unreliable == 200
    assert result.judgements[0].own.coverage == result.unreliable / 200
    assert result.refusal == "Not these data."
    assert result.fails


def test_the_command_keeps_each_row_beside_the_others_and_exits_on_a_failure(monkeypatch, tmp_path, capsys):
    rows = [
        Row.of_one_effect("sound", normal_estimate),
        Row.of_one_effect("biased", lambda random: normal_estimate(random, 1.0)),
    ]
    monkeypatch.setattr(coverage, "ROWS", {row.name: row for row in rows})
    path = tmp_path / "coverage.json"

    def run(*words):
        return coverage.main([*words, "--workers", "1", "--results", str(path)])

    assert run("biased") == 1
    assert run("sound") == 0
    assert run("sound", "--option", "effects=common") == 1  # all refused
    assert run("sound", "--simulations", "50") == 0  # too few to keep
    kept = [(item["row"], item["options"], item["simulations"]) for item in json.loads(path.read_text())]
    assert kept == [("sound", {}, 400), ("sound", {"effects": "common"}, 400), ("biased", {}, 400)]
    assert "400 refused" in coverage.table(path)
    assert set(coverage.table(path).splitlines()) <= set(capsys.readouterr().out.splitlines())


def test_a_simulation_depends_only_on_its_row_and_number():
    row = coverage.ROWS["or: 3 trials"]
    first, second = row.run([0, 1], {})
    assert row.run([1], {}) == [second]
    assert first != second
    assert replace(row, name="another").run([1], {}) != [second]


@pytest.mark.parametrize("row", [*NETWORK_ROWS, *POPULATION_ROWS], ids=lambda row: row.name)
def test_each_row_is_fitted_and_gives_its_quantities(row):
    [simulation] = row.run([0], {})
    assert not simulation.refusal
    assert simulation.estimates
    for estimate in [*simulation.estimates.values(), *simulation.compared.values()]:
        assert np.isfinite(estimate).all()
        assert estimate.lower < estimate.mean < estimate.upper


def test_the_placement_of_the_baseline_prior_shows_against_the_conditional_likelihood():
    assert conditional.distances(CONDITIONAL_ROWS[0], "mean", 3).min() > conditional.MOST_DISTANCE


def binary_trials(*tables):
    return [[Arm(name, np.arange(n) < count) for name, (count, n) in zip(PAIR, table, strict=True)] for table in tables]


def test_the_conditional_likelihoods_match_scipys_distribution():
    tables = [((3, 10), (14, 20)), ((0, 8), (2, 8)), ((9, 30), (8, 30))]
    effects = np.linspace(-6, 6, 241)
    likelihoods = np.array(
        [stats.nchypergeom_fisher.pmf(b, m + n, n, a + b, np.exp(effects)) for (a, m), (b, n) in tables]
    )
    taus = np.linspace(0, 4, 81)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    own = effects[:, None, None] + taus[:, None] * nodes
    averaged = np.prod([np.interp(own, effects, likelihood) @ weights for likelihood in likelihoods], axis=0)
    marginal = integrate.trapezoid(averaged * stats.halfnorm.pdf(taus), taus)
    for comparator, likelihood in [(CONDITIONAL_COMMON, likelihoods.prod(axis=0)), (CONDITIONAL_RANDOM, marginal)]:
        density = likelihood * stats.norm.pdf(effects, 0, 10)
        exact = stats.rv_histogram((density, np.linspace(-6.025, 6.025, 242)), density=True)
        found = comparator.estimate(binary_trials(*tables))
        assert found == pytest.approx((exact.mean(), exact.std(), *exact.interval(0.95)), abs=0.02)


def test_hartung_knapp_is_a_t_test_where_trials_weigh_the_same():
    differences = [0.1, 2.0, -1.5, 4.0]
    residuals = np.array([-1.0, 0.0, 1.0])
    trials = [[Arm(REFERENCE, residuals), Arm("A", residuals + difference)] for difference in differences]
    found = hartung_knapp(report.mean_differences).estimate(trials)
    assert (found.lower, found.upper) == pytest.approx(stats.ttest_1samp(differences, 0).confidence_interval())


def test_cox_maximises_the_partial_likelihood():
    arms = Survival(1.5)(np.random.default_rng(0), [Plan("C", 30, 0.0), Plan("A", 20, -0.5), Plan("B", 40, 0.5)])
    times = np.concatenate([arm.times for arm in arms])
    had_event = np.concatenate([arm.outcomes for arm in arms])

    def loss(effects):
        predictors = np.repeat([0.0, *effects], [30, 20, 40])
        return (np.log((times >= times[:, None]) @ np.exp(predictors)) - predictors)[had_event].sum()

    assert report.cox(arms).differences == pytest.approx(optimize.minimize(loss, [0.0, 0.0]).x, abs=1e-4)


@pytest.mark.parametrize(
    ("patients", "estimator"),
    [
        (Survival(1.5), report.cox),
        (Survival(), report.log_rate_ratios),
        (Recurrent(0.1), report.log_rate_ratios),
        (Continuous(skewness=2.0), report.mean_differences),
        (Continuous(own_units=True), report.hedges_g),
        (LogNormal(1.0), report.log_ratios_of_means),
    ],
)
def test_large_trials_find_their_effect_with_an_honest_standard_error(patients, estimator):
    random = np.random.default_rng(0)
    plans = [Plan(REFERENCE, 300, -0.5), Plan("A", 600, 0.3)]
    found = [estimator(patients(random, plans)) for _ in range(300)]
    errors = np.concatenate([(trial.differences - 0.8) / np.sqrt(trial.variances) for trial in found])
    assert stats.kstest(errors, "norm").pvalue > 0.001


def test_the_true_population_risk_is_that_of_simulated_patients():
    truth = Truth({PAIR: 3000}, 20, {"A": -1.0}, baseline_sd=1.0, tau=0.8, baseline_slope=-0.3)
    simulated = Simulated(truth, np.random.default_rng(0))
    for treatment, arms in simulated.table.groupby("treatment"):
        risks = arms["events"] / arms["n"]
        assert abs(risks.mean() - population_risk(simulated, treatment)) < 4 * risks.sem()
