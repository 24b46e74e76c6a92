"""The rows of the coverage table on survival curves. No true curve is of the family that is fitted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

import polyarm as pa
from polyarm.arrays import Floats
from validation.truths import cohorts
from validation.truths.judging import Estimate, Options, Row, Simulation
from validation.truths.networks import REFERENCE
from validation.truths.quantities import estimate_in, short_fit

HORIZON = 24.0
_END = 36.0
_GRID = np.linspace(0, _END, 721)
_MIDDLES = (_GRID[1:] + _GRID[:-1]) / 2
_PROGNOSTIC, _INTERACTIONS = np.array([0.03, 0.0, 0.5]), np.array([0.02, 0.0, 0.3])
_FORMULA = "~ age + severe"


def _humped(times: Floats) -> Floats:
    """A hazard, by the month, that rises and then falls."""
    return np.asarray(0.03 + 0.04 * np.exp(-(np.log(times / 9) ** 2)))


class Plan(NamedTuple):
    """A trial against the reference. One with a `shift` has covariates, which a figure's patients lack."""

    treatment: str
    size: int
    shift: float | None = None
    is_figure: bool = False


@dataclass(frozen=True)
class _Trial:
    plan: Plan
    baseline: float
    covariates: Floats  # of the reference's arm, then the other's


@dataclass(frozen=True)
class Truth:
    """`effects` give each treatment's log hazard ratio over time."""

    plans: Sequence[Plan]
    effects: Mapping[str, Callable[[Floats], Floats | float]] = field(default_factory=lambda: {"A": lambda _: -0.5})
    tau: float = 0.0

    def cumulative(self, treatment: str) -> Floats:
        effect = 0.0 if treatment == REFERENCE else self.effects[treatment](_MIDDLES)
        return np.append(0.0, np.cumsum(_humped(_MIDDLES) * np.exp(effect) * np.diff(_GRID)))

    def trial(self, plan: Plan, random: np.random.Generator) -> _Trial:
        covariates = np.tile(cohorts.CENTRE, (2 * plan.size, 1))
        if plan.shift is not None:
            covariates = cohorts.draw_covariates(random, 2 * plan.size, plan.shift)
        return _Trial(plan, random.normal(0, 0.3), covariates)

    def arms(self, name: str, trial: _Trial, random: np.random.Generator) -> list[pd.DataFrame]:
        arms = []
        for treatment, covariates in zip((REFERENCE, trial.plan.treatment), np.split(trial.covariates, 2), strict=True):
            level = trial.baseline + (0.0 if treatment == REFERENCE else random.normal(0, self.tau))
            wanted = random.exponential(size=len(covariates)) / _risks(level, covariates, treatment)
            event = np.interp(wanted, self.cumulative(treatment), _GRID)
            end = random.uniform(12, _END, len(covariates))
            columns = {
                "study": name,
                "treatment": treatment,
                "time": np.minimum(event, end),
                "status": 1 * (event < end),
            }
            own = {} if trial.plan.shift is None else {"age": covariates[:, 0], "severe": covariates[:, 2]}
            arms.append(pd.DataFrame(columns | own))
        return arms

    def restricted_mean(self, trials: Sequence[_Trial], treatment: str) -> float:
        """Over these trials' patients, at the mean effect."""
        risks = np.concatenate([_risks(trial.baseline, trial.covariates, treatment) for trial in trials])
        risks, counts = np.unique(risks, return_counts=True)
        within = _GRID <= HORIZON
        survival = counts @ np.exp(-np.outer(risks, self.cumulative(treatment)[within])) / counts.sum()
        return float(np.trapezoid(survival, _GRID[within]))


def _risks(level: float, covariates: Floats, treatment: str) -> Floats:
    slopes = _PROGNOSTIC if treatment == REFERENCE else _PROGNOSTIC + _INTERACTIONS
    return np.asarray(np.exp(level + (covariates - cohorts.CENTRE) @ slopes))


def _summaries(arm: pd.DataFrame) -> dict[str, object]:
    names = {"study": arm["study"].iloc[0], "treatment": arm["treatment"].iloc[0], "n": len(arm)}
    return names | {"age_mean": arm["age"].mean(), "age_sd": arm["age"].std(), "severe": arm["severe"].mean()}


def _tables(truth: Truth, trials: Sequence[_Trial], random: np.random.Generator) -> list[pd.DataFrame]:
    own: list[pd.DataFrame] = []
    figures: list[pd.DataFrame] = []
    for k, trial in enumerate(trials, 1):
        (figures if trial.plan.is_figure else own).extend(truth.arms(f"Trial {k}", trial, random))
    tables = [pd.concat(own, ignore_index=True)]
    if figures:
        tables.append(pd.concat(figures, ignore_index=True).drop(columns=["age", "severe"]))
        tables.append(pd.DataFrame(map(_summaries, figures)))
    return tables


def _estimates(fit: pa.Fit, treatment: str, own: float, reference: float) -> dict[str, Estimate]:
    areas = fit.curves.areas[:, [fit.network.treatments.index(name) for name in (treatment, REFERENCE)]]
    gain = areas[:, 0] - areas[:, 1]
    return {
        f"restricted mean on {treatment}": estimate_in(fit.restricted_mean(), {"treatment": treatment}, own),
        f"restricted mean, {treatment} minus {REFERENCE}": Estimate(
            own - reference, gain.mean(), gain.std(), *np.quantile(gain, [0.025, 0.975])
        ),
    }


def _row(name: str, truth: Truth, **stated: object) -> Row:
    """On the last treatment. Under `hazards`, the same fit with proportional ones is set beside it."""
    treatment = truth.plans[-1].treatment

    def simulate(random: np.random.Generator, options: Options) -> Simulation:
        trials = [truth.trial(plan, random) for plan in truth.plans]
        tables = _tables(truth, trials, random)
        chosen = {"reference": REFERENCE, "seed": random.integers(2**32), "horizon": HORIZON, **stated, **options}
        population = trials[:1] if "population" in stated else trials
        means = [truth.restricted_mean(population, name) for name in (treatment, REFERENCE)]
        fit = short_fit(tables, chosen)
        estimates = _estimates(fit, treatment, *means)
        if "hazards" in stated:
            compared = _estimates(short_fit(tables, chosen | {"hazards": "proportional"}), treatment, *means)
            return Simulation(estimates, compared, fit.reliable)
        covariates = np.vstack([trial.covariates for trial in population]).mean(axis=0)
        effect = float(truth.effects[treatment](_MIDDLES[0]) + (covariates - cohorts.CENTRE) @ _INTERACTIONS)
        estimates[f"{treatment} vs {REFERENCE}"] = estimate_in(fit.relative_effects(), {"treatment": treatment}, effect)
        return Simulation(estimates, {}, fit.reliable)

    return Row(f"survival: {name}", simulate, "proportional" if "hazards" in stated else "", is_foil=True)


SURVIVAL_ROWS = [
    _row("proportional hazards, 2 trials, common", Truth([Plan("A", 150)] * 2), effects="common"),
    _row("proportional hazards, 5 trials", Truth([Plan("A", 80)] * 5, tau=0.25)),
    _row(
        "crossing hazards, 2 trials, common, `--hazards varying`",
        Truth([Plan("A", 200)] * 2, {"A": lambda times: -0.9 + 1.6 * np.exp(-times / 6)}),
        effects="common",
        hazards="varying",
    ),
    _row(
        "adjusted, 1 trial of patients, 1 of a figure, common",
        Truth([Plan("A", 150, 1.0), Plan("B", 200, -0.5, is_figure=True)], {"A": lambda _: -0.5, "B": lambda _: -0.8}),
        effects="common",
        regression=_FORMULA,
        population="Trial 1",
    ),
]
