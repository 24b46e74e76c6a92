from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import polyarm as pa
from polyarm.engine.coordinates.approximation import choose_coordinates
from polyarm.engine.maps.constants import KNOTS
from polyarm.engine.sampler import target
from polyarm.engine.sampler.packing import lay_out
from polyarm.model.design import build_design
from validation.simulating import SCENARIOS, Scenario, simulate

OTHER_PRIORS = {
    "heavy tails": {"effects": "student_t(3, 0.5, 2)", "baseline": "cauchy(-1, 2)", "tau": "half_cauchy(1)"},
    "bounded": {"effects": "uniform(-3, 3)", "baseline": "uniform(-4, 2)", "tau": "uniform(0.01, 2)"},
    "positive": {"effects": "gamma(2, 3)", "baseline": "flat", "tau": "log_normal(-1, 0.7)"},
    "empirical": {"effects": "log_normal(0, 1)", "tau": "log_student_t(5, -1, 1)"},
}
NATURAL = [
    ("binomial, logit", "uniform(0, 0.9)"),
    ("binomial, probit", "uniform(0, 1)"),
    ("binomial, cloglog", "half_normal(0.5)"),
    ("binomial, log", "uniform(0, 1)"),
    ("Poisson", "gamma(0.5, 2)"),
]


def problem_of(scenario, model=None):
    network, _ = simulate(scenario, np.random.default_rng(7))
    return build_design(network, model or scenario.model).problem


def jacobian(function, z, step=1e-5):
    return np.array([(function(z + move) - function(z - move)) / (2 * step) for move in step * np.eye(len(z))])


def assert_gradient(problem, coordinates, spread=0.7):
    layout = lay_out(problem, coordinates)
    z = np.random.default_rng(1).normal(0, spread, len(layout.free))
    value, gradient, _ = target.evaluate(layout, z)
    assert np.isfinite(value)
    np.testing.assert_allclose(gradient, jacobian(lambda x: target.evaluate(layout, x)[0], z), rtol=1e-5, atol=1e-5)


def gaps_from(textbook, layout):
    """At a few points, the density in z less the `textbook` density of the draw and the log Jacobian."""
    gaps = []
    for z in np.random.default_rng(4).normal(size=(4, len(layout.free))):
        value, _, draw = target.evaluate(layout, z)
        volume = np.linalg.slogdet(jacobian(lambda x: target.evaluate(layout, x)[2], z))[1]
        gaps.append(value - textbook(draw) - volume)
    return gaps


def without_map(coordinates):
    """Coordinates that only shift, so that z is the model's own parameters."""
    studies = tuple(
        replace(
            part,
            precision=0 * part.precision,
            pull=0 * part.pull,
            pull_slope=0 * part.pull_slope,
            baseline_slope=0 * part.baseline_slope,
            baseline_root=np.broadcast_to(np.eye(part.baseline.shape[1]), part.baseline_root.shape),
            bend=None,
        )
        for part in coordinates.studies
    )
    shared = coordinates.coefficients
    coefficients = replace(
        shared, root=np.eye(len(shared.centre)), growth=0 * shared.growth, drift=0 * shared.drift, mixing=None
    )
    splines = np.tile(KNOTS - 1, (len(coordinates.splines), 1))
    return replace(coordinates, studies=studies, coefficients=coefficients, splines=splines)


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_density_alone_has_the_gradient_it_reports(name):
    problem = problem_of(SCENARIOS[name])
    assert_gradient(problem, without_map(choose_coordinates(problem)), spread=0.2)


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_map_carries_the_gradient_back(name):
    problem = problem_of(SCENARIOS[name])
    assert_gradient(problem, choose_coordinates(problem))


@pytest.mark.parametrize("name", OTHER_PRIORS)
def test_every_family_of_prior_has_its_gradient(name):
    priors = pa.Priors(**OTHER_PRIORS[name], effects_on="reference", baseline_on="reference")
    problem = problem_of(Scenario(), pa.Model(priors=priors))
    assert_gradient(problem, choose_coordinates(problem))


@pytest.mark.parametrize(("name", "prior"), NATURAL)
def test_priors_on_the_natural_scale_have_their_gradient(name, prior):
    priors = pa.Priors(baseline=prior, baseline_scale="natural", baseline_on="first")
    problem = problem_of(SCENARIOS[name], replace(SCENARIOS[name].model, priors=priors))
    assert_gradient(problem, choose_coordinates(problem))


@pytest.mark.parametrize("name", ["binomial, logit", "rare events", "binomial, log", "exchangeable classes"])
def test_the_density_in_z_is_the_models_density_times_the_jacobian(name):
    scenario = SCENARIOS[name]
    network, _ = simulate(scenario, np.random.default_rng(3))
    design = build_design(network, scenario.model)
    layout, count = lay_out(design.problem, choose_coordinates(design.problem)), design.problem.coefficient_count

    def baseline_prior(eta, risk):
        pooled, is_log = risk.mean(), "log" in scenario.options.values()
        if len(eta) > 2:
            entropy = 0.0 if is_log else stats.bernoulli.entropy(risk).mean()
            return stats.norm.logpdf(eta.mean(), scenario.baseline, 0.8) + 2 * entropy
        if is_log:
            return stats.norm.logpdf(np.log(pooled), scenario.baseline, 0.8)
        jacobian = (risk * (1 - risk)).mean() / (pooled * (1 - pooled))
        return stats.norm.logpdf(np.log(pooled / (1 - pooled)), scenario.baseline, 0.8) + np.log(jacobian)

    def textbook(draw):
        beta, (tau, *class_sd), eta = np.split(draw, [count, len(draw) - len(network.study)])
        risk = np.exp(eta) if "log" in scenario.options.values() else 1 / (1 + np.exp(-eta))
        sds = [class_sd[0] if name.startswith("deviation") else 0.5**0.5 for name in design.coefficient_names]
        total = stats.binom.logpmf(network.events, network.n, risk).sum() + stats.norm.logpdf(beta, 0, sds).sum()
        total += stats.halfnorm.logpdf([tau, *class_sd], 0, 0.5).sum()
        level = design.terms.levels @ beta
        for study in range(len(network.studies)):
            own, effect = eta[network.study == study], level[network.treatment[network.study == study]]
            covariance = tau**2 * (np.eye(len(own) - 1) + 1) / 2
            total += stats.multivariate_normal.logpdf(own[1:] - own[0], effect[1:] - effect[0], covariance)
            total += baseline_prior(own, risk[network.study == study])
        return total

    assert np.ptp(gaps_from(textbook, layout)) < 1e-5


def test_both_maps_agree_where_both_apply():
    pairwise = Scenario(designs=((0, 1),) * 11)
    layouts, shared = [], choose_coordinates(problem_of(pairwise))  # an eigenvector's sign is arbitrary, so fix beta's
    for heterogeneity in ("shared", "lkj"):
        problem = problem_of(pairwise, replace(pairwise.model, heterogeneity=heterogeneity))
        if heterogeneity == "shared":  # Helmert's contrast runs the other way
            problem = replace(problem, studies=tuple(replace(group, z=-group.z) for group in problem.studies))
        layouts.append(lay_out(problem, replace(choose_coordinates(problem), coefficients=shared.coefficients)))
    z = np.random.default_rng(5).normal(size=len(layouts[0].free))
    for diagonal, general in zip(*(target.evaluate(layout, z) for layout in layouts), strict=True):
        np.testing.assert_allclose(diagonal, general, rtol=1e-6, atol=1e-6)


def test_lkj_in_z_is_the_full_models_density_with_the_unseen_deviations_integrated_out():
    scenario = replace(SCENARIOS["LKJ"], designs=((0, 1), (1, 2), (0, 2, 3), (1, 2, 3), (0, 1, 2, 3)))
    network, _ = simulate(scenario, np.random.default_rng(3))
    model = replace(scenario.model, priors=replace(scenario.model.priors, baseline_on="mean", correlation="lkj(1)"))
    design = build_design(network, model)
    problem, places = design.problem, design.problem.places
    layout, size = lay_out(problem, choose_coordinates(problem)), len(problem.taus)

    def textbook(draw):
        beta, taus, eta = draw[places.coefficients], draw[places.taus], draw[places.predictors]
        partials = np.eye(size)
        partials[np.tril_indices(size, -1)] = draw[places.partial_correlations]
        left = np.cumprod(np.sqrt(1 - np.tril(partials, -1) ** 2), axis=1)
        factor = np.zeros((size + 1, size))
        factor[list(design.heterogeneity.active)] = taus[:, None] * partials * np.insert(left[:, :-1], 0, 1, axis=1)
        shapes = 1 + (size - 2 - np.tril_indices(size, -1)[1]) / 2
        total = stats.beta.logpdf((draw[places.partial_correlations] + 1) / 2, shapes, shapes).sum()
        total += stats.binom.logpmf(network.events, network.n, special.expit(eta)).sum()
        total += stats.norm.logpdf(beta, 0, 0.5**0.5).sum() + stats.halfnorm.logpdf(taus, 0, 0.5).sum()
        for study in range(len(network.studies)):
            own, treatments = eta[network.study == study], network.treatment[network.study == study]
            effect, contrasts = (design.terms.levels @ beta)[treatments], np.diff(factor[treatments], axis=0)
            total += stats.multivariate_normal.logpdf(np.diff(own), np.diff(effect), contrasts @ contrasts.T)
            total += stats.norm.logpdf(own.mean(), scenario.baseline, 0.8)
        return total

    assert np.ptp(gaps_from(textbook, layout)) < 1e-5
