"""Networks of survival curves drawn from a model's prior, written from the model's definition.

polyarm takes its knots, and the time at which a study's level is measured, from the data. Its prior then depends on
the data, and nothing can be drawn from it. So they are held fixed here, which makes the test exact. One scenario leaves
them to polyarm, and judges only the quantities that do not depend on them.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
import pandas as pd
from scipy import interpolate, special

import polyarm as pa
from polyarm.arrays import Floats
from polyarm.engine.rows.survival.clocks import Basis, SplineTiming, Timing
from polyarm.model.options import SurvivalFamily
from polyarm.model.survival.curves import Curves
from validation import simulating

TREATMENTS = ("Control", "A", "B")
_DESIGNS = ((0, 1), (0, 2), (1, 2))
_SIZE, _LATE_SHARE = 40, 0.3
_KNOTS = np.array([0, 0.1, 0.25, 0.4, 0.6, 0.9, 1.3, 1.8, 3.0])
_GRID = np.concatenate([[0], np.geomspace(1e-20, 0.0099, 300), np.linspace(0.01, _KNOTS[-1], 1200)])
_LEVEL_SD, _SHAPE_SD = 0.5, 0.4
_DEGREES = {"m_spline": 3, "piecewise": 0}
_SHAPES: dict[SurvivalFamily, int] = {
    "m_spline": 10,
    "piecewise": 7,
    "exponential": 0,
    "weibull": 1,
    "gompertz": 1,
    "log_normal": 1,
    "log_logistic": 1,
    "generalised_gamma": 2,
}


def _fixed_timing(curves: Curves, study: int) -> Timing:
    """Levels are measured at time 1."""
    if curves.family.degree is None:
        return Timing(1.0)
    basis = Basis(_KNOTS, curves.family.degree, 1 + curves.shape_count)
    return SplineTiming(1.0, basis, basis.at(np.ones(1))[0][0])


@dataclass(frozen=True)
class SurvivalScenario:
    family: SurvivalFamily
    has_own_knots: bool = False

    @property
    def model(self) -> pa.Model:
        priors = replace(simulating.Scenario().model.priors, baseline=pa.Normal(0, _LEVEL_SD), baseline_on="mean")
        if self.family not in _DEGREES and _SHAPES[self.family]:
            priors = replace(priors, shape=pa.Normal(0, _SHAPE_SD))
        return pa.Model(survival=self.family, priors=replace(priors, baseline=None) if self.has_own_knots else priors)


SURVIVAL_SCENARIOS = {f"survival: {family}": SurvivalScenario(family) for family in _SHAPES} | {
    "survival: m_spline, knots from the data": SurvivalScenario("m_spline", has_own_knots=True)
}


def timing_held(name: str) -> AbstractContextManager[object]:
    """For the fits of any scenario."""
    if name not in SURVIVAL_SCENARIOS or SURVIVAL_SCENARIOS[name].has_own_knots:
        return nullcontext()
    return mock.patch.object(Curves, "_timing", _fixed_timing)


def _walk(degree: int, sd: float, random: np.random.Generator) -> Floats:
    knots = np.pad(_KNOTS, degree, "edge")
    gaps = (knots[degree + 1 : -1] - knots[1 : -degree - 1]) / degree if degree else (knots[2:] - knots[:-2]) / 2
    return np.cumsum(random.normal(0, sd * np.sqrt(gaps / _KNOTS[-1])))


def _accelerated(family: str, shape: Floats, level: float, times: Floats) -> Floats:
    w = (np.log(times.clip(1e-300)) - level) / np.exp(shape[0])
    if family != "generalised_gamma":
        return np.asarray(-(special.log_ndtr if family == "log_normal" else special.log_expit)(-w))
    q = shape[1]
    tail = special.gammaincc if q > 0 else special.gammainc
    return np.asarray(-np.log(tail(q**-2, np.exp((q * w).clip(max=500)) / q**2).clip(1e-300)))


def cumulative_hazard(family: str, shape: Floats, level: float, times: Floats) -> Floats:
    integral: Callable[[Floats], Floats]
    if family in _DEGREES:
        degree = _DEGREES[family]
        integral = interpolate.BSpline(np.pad(_KNOTS, degree, "edge"), np.exp([0, *shape]), degree).antiderivative()
        return np.asarray(np.exp(level) * integral(times) / integral(np.ones(1)))
    if family == "gompertz":
        return np.asarray(np.exp(level) * np.expm1(shape[0] * times) / np.expm1(shape[0]))
    if family in ("exponential", "weibull"):
        return np.asarray(np.exp(level) * times ** np.exp(shape.sum()))
    return _accelerated(family, shape, level, times)


def _patients(cumulative: Floats, random: np.random.Generator) -> pd.DataFrame:
    """Some enter late, having survived so far."""
    entry = np.where(random.random(_SIZE) < _LATE_SHARE, random.uniform(0, 0.4, _SIZE), 0.0)
    event = np.interp(np.interp(entry, _GRID, cumulative) + random.exponential(size=_SIZE), cumulative, _GRID)
    end = random.uniform(0.5, _KNOTS[-1], _SIZE)
    return pd.DataFrame({"entry": entry, "time": np.minimum(event, end), "status": 1 * (event < end)})


def simulate(scenario: SurvivalScenario, random: np.random.Generator) -> tuple[pa.Network, dict[str, float]]:
    """A network, and the true values of some quantities. Those of an arm or a study are the first's."""
    family = scenario.family
    effects = random.normal(0, simulating.EFFECT_SD / np.sqrt(2), len(TREATMENTS))
    tau = simulating.draw_positive(simulating.TAU, random, 1)[0]
    truth = {"A vs Control": effects[1] - effects[0], "B vs A": effects[2] - effects[1], "tau": tau}
    of_first: dict[str, float] = {}
    arms = []
    for k, design in enumerate(_DESIGNS):
        if family in _DEGREES:
            sd = abs(random.normal())
            of_first.setdefault("spline_sd[S0]", sd)
            shape = _walk(_DEGREES[family], sd, random)
        else:
            shape = random.normal(0, _SHAPE_SD, _SHAPES[family])
        levels = random.normal(effects[list(design)], tau / np.sqrt(2))
        levels += random.normal(0, _LEVEL_SD) - levels.mean()
        of_first.setdefault("level", levels[0])
        if len(shape):
            of_first.setdefault("first shape", shape[0])
        if len(shape) > 1:
            of_first.setdefault("last shape", shape[-1])
        for t, level in zip(design, levels, strict=True):
            patients = _patients(cumulative_hazard(family, shape, level, _GRID), random)
            arms.append(patients.assign(study=f"S{k}", treatment=TREATMENTS[t]))
    network = pa.read(pd.concat(arms, ignore_index=True), reference=TREATMENTS[0])
    return network, truth if scenario.has_own_knots else truth | of_first


def draws_of(fit: pa.Fit, quantity: str) -> Floats:
    """The posterior draws (chain, draw) of a quantity that `simulate` names."""
    predictors = {"level": 0, "first shape": 1, "last shape": -1}
    if quantity in predictors:
        return fit.posterior.predictors[:, :, 0, predictors[quantity]]
    if quantity.startswith("spline_sd"):
        return fit.posterior.spread(next(spread for spread in fit.design.spreads if spread.name == quantity))
    return simulating.draws_of(fit, quantity)
