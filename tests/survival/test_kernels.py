"""Every family's kernel beside SciPy's distributions, and its gradient beside differences."""

import numpy as np
import pytest
from scipy import integrate, interpolate, special, stats

from polyarm.engine.rows.survival.clocks import Basis, SplineTiming, Timing
from polyarm.engine.rows.survival.kernel import Survival, SurvivalArm, SurvivalPatients, Times
from polyarm.model.survival.compression import compressed
from polyarm.model.survival.families import FAMILIES

REFERENCE = 1.7
KNOTS = np.array([0, 0.3, 0.8, 1.1, 2.5, 4.0])
ARM = np.zeros((1, 1))
QS = [-4, -2.2, -1, -0.3, -0.05, 0.05, 0.2, 0.23, 1, 2.2, 4]


def timing_of(name):
    degree = FAMILIES[name].degree
    if degree is None:
        return Timing(REFERENCE)
    basis = Basis(KNOTS, degree, shape_count(name) + 1)
    return SplineTiming(REFERENCE, basis, basis.at(np.array([REFERENCE]))[0][0])


def shape_count(name):
    family = FAMILIES[name]
    return len(family.shapes) if family.degree is None else len(KNOTS) + family.degree - 2


def log_gamma(w, q):
    """The log density and log survival of log(q^2 G) / q, for G ~ gamma(1 / q^2)."""
    law, value = stats.loggamma(q**-2), q * w - 2 * np.log(abs(q))
    return law.logpdf(value) + np.log(abs(q)), law.logsf(value) if q > 0 else law.logcdf(value)


def hazards(name, shape, times):
    """The log hazard and the cumulative hazard, in any unit."""
    degree = FAMILIES[name].degree
    if degree is not None:
        spline = interpolate.BSpline(np.pad(KNOTS, degree, "edge"), np.exp([0, *shape]), degree)
        within = np.minimum(times, KNOTS[-1])
        return np.log(spline(within)), spline.antiderivative()(within) + spline(within) * (times - within)
    if name == "gompertz":
        growth = shape[0] / REFERENCE
        return growth * times, times * special.exprel(growth * times)
    power = np.exp(shape[0]) if len(shape) else 1.0
    return np.log(power) + (power - 1) * np.log(times), times**power


def expected(name, shape, level, times):
    """The log density and the log survival."""
    if not FAMILIES[name].is_accelerated:
        scale = np.exp(level) / hazards(name, shape, np.array(REFERENCE))[1]
        log_hazard, cumulative = hazards(name, shape, times)
        return np.log(scale) + log_hazard - scale * cumulative, -scale * cumulative
    sigma = np.exp(shape[0])
    w = (np.log(times / REFERENCE) - level) / sigma
    law = stats.norm if name == "log_normal" else stats.logistic
    density, survival = log_gamma(w, shape[1]) if name == "generalised_gamma" else (law.logpdf(w), law.logsf(w))
    return density - np.log(sigma * times), survival


def kernel_of(name, events, censored, points=None):
    return Survival(FAMILIES[name].curve, shape_count(name), [SurvivalArm(timing_of(name), events, censored, points)])


def at_times(name, times, eta, points=None):
    found = kernel_of(name, Times.plain(times), Times.plain(times), points).each_time(0, np.array([eta], float))
    return found[0][0], found[1][0]


def some_times(random, count, covariates, weights=1.0):
    times = np.exp(random.uniform(-3, 1.7, count))
    return Times(times, weights * np.ones(count), random.normal(size=(count, covariates)))


def some_points(random):
    return np.column_stack([random.dirichlet(np.ones(11)), random.normal(size=(11, 2))])


def some_predictors(random, name):
    return random.normal(size=(12, shape_count(name) + 3)) * [1, *[0.6] * shape_count(name), 0.3, 0.3]


def assert_gradient(kernel, etas, tolerance=1e-6):
    for eta in np.asarray(etas, float):
        value, slope = kernel.evaluate(ARM, eta[None])
        steps = 1e-5 * np.eye(len(eta))
        up, down = (kernel.evaluate(ARM, eta + sign * steps)[0] for sign in (1, -1))
        assert slope[0] == pytest.approx((up - down) / 2e-5, rel=tolerance, abs=tolerance * (1 + abs(value[0])))


@pytest.mark.parametrize("name", FAMILIES)
def test_patients_with_their_own_covariates(name):
    random = np.random.default_rng(1)
    events, censored = some_times(random, 13, 2), some_times(random, 21, 2, random.choice([-1.0, 1.0, 2.5], 21))
    kernel, etas = kernel_of(name, events, censored), some_predictors(random, name)
    for eta, *found in zip(etas, *kernel.each_time(0, etas), strict=True):
        for k, part in enumerate((events, censored)):
            wanted = expected(name, eta[1:-2], eta[0] + part.covariates @ eta[-2:], part.times)[k]
            known = np.isfinite(wanted)  # SciPy's far tail underflows
            assert found[k][known] == pytest.approx(wanted[known], rel=1e-6, abs=1e-6)
        assert kernel.evaluate(ARM, eta[None])[0] == pytest.approx(found[0].sum() + found[1] @ censored.weights)
    assert_gradient(kernel, etas)


@pytest.mark.parametrize("name", FAMILIES)
def test_patients_averaged_over_points(name):
    random = np.random.default_rng(2)
    events, censored, points = some_times(random, 13, 0), some_times(random, 21, 0, 1.5), some_points(random)
    kernel, etas = kernel_of(name, events, censored, points), some_predictors(random, name) / 2
    for eta, *found in zip(etas, *kernel.each_time(0, etas), strict=True):
        levels = eta[0] + points[:, 1:] @ eta[-2:]
        for k, part in enumerate((events, censored)):
            logs = expected(name, eta[1:-2], levels[:, None], part.times)[k]
            assert found[k] == pytest.approx(special.logsumexp(logs, 0, points[:, :1]), rel=1e-6, abs=1e-6)
    assert_gradient(kernel, etas)


@pytest.mark.parametrize("name", FAMILIES)
def test_each_patient_is_conditional_on_entry_and_they_sum_to_the_whole(name):
    random = np.random.default_rng(3)
    exits = np.exp(random.uniform(-2, 1.3, 900))
    late = np.flatnonzero(random.random(900) < 0.5)
    entries = exits[late] * random.random(len(late))
    signs = np.repeat([1.0, -1.0], [300, len(late)])
    others = Times(np.concatenate([exits[600:], entries]), signs, np.zeros((len(signs), 0)))
    whole = SurvivalArm(timing_of(name), Times.plain(exits[:600]), others)
    in_logs = FAMILIES[name].is_smooth_in_log_time
    fewer = [compressed(part, KNOTS[1:-1], 0, in_logs=in_logs) for part in (whole.events, whole.censored)]
    assert len(fewer[0].times) + len(fewer[1].times) <= 75
    arms = [whole], [SurvivalArm(whole.timing, *fewer)]
    kernel = SurvivalPatients(FAMILIES[name].curve, shape_count(name), *arms, [late])

    eta = some_predictors(random, name)[:1, :-2] / 2
    density, survival = expected(name, eta[0, 1:], eta[0, 0], exits)
    wanted = np.concatenate([density[:600], survival[600:]])
    wanted[late] -= expected(name, eta[0, 1:], eta[0, 0], entries)[1]
    assert kernel.each_patient(0, eta)[0] == pytest.approx(wanted, abs=1e-6)
    assert kernel.evaluate(ARM, eta)[0] == pytest.approx(wanted.sum(), abs=1e-3)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        *(("gompertz", growth) for growth in (-30, -2, -0.011, -0.009, -1e-9, 0, 1e-5, 0.011, 0.3)),
        *((name, shape) for name in ("weibull", "log_normal", "log_logistic") for shape in (-5, -2, 2.5)),
    ],
)
def test_extreme_shapes_over_six_orders_of_time(name, shape):
    times = np.geomspace(1e-3, 1e3, 25)
    for level in (-20.0, 0.0, 5.0):
        density, survival = expected(name, [shape], level, times)
        found = at_times(name, times, [level, shape])
        assert found[0] == pytest.approx(density, rel=1e-9, abs=1e-9)
        assert found[1] == pytest.approx(survival, rel=1e-9, abs=1e-9)
    some = Times.plain(times[6:16])
    assert_gradient(kernel_of(name, some, some), [[0.3, shape]])


def log_gamma_tail(w, q):
    """By quadrature of the density, for where SciPy's survival underflows."""
    width = q / np.expm1(q * w)

    def ratio(x):
        step = x * width
        return np.exp((q * step - np.exp(q * w) * np.expm1(q * step)) / q**2)

    return log_gamma(w, q)[0] + np.log(width * integrate.quad(ratio, 0, 60)[0])


@pytest.mark.parametrize("q", [-8, *QS, 8])
def test_the_generalised_gamma_in_both_tails(q):
    ws = np.sinh(np.linspace(-6.2, 6.2, 301))
    ws = ws[q * ws < 25]
    density, survival = log_gamma(ws, q)
    far = survival < -200
    survival[far] = [log_gamma_tail(w, q) for w in ws[far]]
    times = REFERENCE * np.exp(ws)
    found = at_times("generalised_gamma", times, [0, 0, q])
    assert found[0] == pytest.approx(density - np.log(times), rel=1e-8, abs=1e-8)
    assert found[1] == pytest.approx(survival, rel=1e-9, abs=1e-5 if abs(q) <= 4 else 1e-3)
    for time in times[::7]:
        kernel = kernel_of("generalised_gamma", Times.plain(times[:0]), Times.plain(np.array([time])))
        assert_gradient(kernel, [[0, 0, q]], 1e-4 if abs(q) <= 4 else 1e-2)


@pytest.mark.parametrize("q", [-1e-8, 0, 1e-8])
def test_the_generalised_gamma_passes_smoothly_through_the_log_normal(q):
    times = np.exp(np.linspace(-12, 12, 49))
    for found, wanted in zip(
        at_times("generalised_gamma", times, [0.2, 0, q]), expected("log_normal", [0], 0.2, times), strict=True
    ):
        assert found == pytest.approx(wanted, rel=1e-6, abs=1e-7)
    assert_gradient(kernel_of("generalised_gamma", Times.plain(times), Times.plain(times)), [[0.2, 0, q]])


@pytest.mark.parametrize(("name", "side"), [("weibull", -1), ("log_normal", 1)])
def test_an_arm_without_events_is_free_on_the_side_of_longer_survival(name, side):
    kernel = kernel_of(name, Times.plain(np.zeros(0)), Times.plain(np.ones(3)))
    assert kernel.arm_limits(0).slack.tolist() == [[side, 0]]
