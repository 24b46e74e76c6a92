"""Networks of patients and aggregate arms drawn from a model's prior, written from the model's definition.

An aggregate arm is real patients, summarised. So these also test the margins, the copula and the averaging.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

import polyarm as pa
from polyarm.arrays import Floats
from validation import simulating
from validation.truths import cohorts
from validation.truths.cohorts import CENTRE, COVARIATES, Arm, Binary, Continuous, Count, Ordered, Outcome, Study

TREATMENTS = ("Control", "A", "B")
_STUDIES = (("patients", (0, 1)), ("patients", (0, 1, 2)), ("arms", (0, 2)), ("arms", (1, 2)))
_SCALES = np.array([10.0, 6.0, 1.0])  # so that one prior suits every slope
_TERMS = ("I(age / 10)", "I(duration / 6)", "severe")
_SIZES = {"patients": 50, "arms": 150}
_SLOPE_SD = 0.3


@dataclass(frozen=True)
class PatientScenario:
    outcome: Outcome
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def model(self) -> pa.Model:
        plain = simulating.Scenario().model
        return pa.Model(
            regression="~ " + " + ".join(_TERMS),
            centre=dict(zip(COVARIATES, CENTRE, strict=True)),
            at=dict(zip(COVARIATES, CENTRE, strict=True)),
            priors=replace(plain.priors, coefficients=pa.Normal(0, _SLOPE_SD), baseline_on="mean"),
            **self.options,
        )


PATIENT_SCENARIOS = {
    "patients and arms: binary, logit": PatientScenario(Binary()),
    "patients and arms: ordered, probit": PatientScenario(Ordered(mean=special.ndtr), {"link": "probit"}),
    "patients and arms: counts": PatientScenario(Count()),
    "patients and arms: continuous": PatientScenario(Continuous(), {"arm_sd": "shared"}),
}


def simulate(scenario: PatientScenario, random: np.random.Generator) -> tuple[pa.Network, dict[str, float]]:
    """A network, and the true values of some quantities."""
    levels = random.normal(0, simulating.EFFECT_SD / np.sqrt(2), len(TREATMENTS))
    prognostic, interactions = random.normal(0, _SLOPE_SD, (2, len(_TERMS)))
    tau = simulating.draw_positive(simulating.TAU, random, 1)[0]
    truth = {
        "A vs Control": levels[1] - levels[0],
        "B vs A": levels[2] - levels[1],
        "tau": tau,
        _TERMS[0]: interactions[0],
        f"prognostic[{_TERMS[1]}]": prognostic[1],
    }
    outcome, studies = scenario.outcome, []
    if isinstance(outcome, Ordered):
        truth["gap"] = simulating.draw_positive(simulating.GAP, random, 1)[0]
        outcome = replace(outcome, gap=truth["gap"])
    for k, (gives, design) in enumerate(_STUDIES):
        if isinstance(outcome, Continuous):
            outcome = replace(outcome, sd=simulating.draw_positive(simulating.RESIDUAL_SD, random, 1)[0])
            truth.setdefault("residual_sd", outcome.sd)
        covariates = np.array([cohorts.draw_covariates(random, _SIZES[gives], k / 2 - 1) for _ in design])
        slopes = prognostic + np.outer(np.array(design) > 0, interactions)
        parts = np.einsum("apc,ac->ap", (covariates - CENTRE) / _SCALES, slopes)
        if gives == "arms" and isinstance(outcome, Continuous):  # the SD of such a study is its patients' whole SD
            parts[:] = parts.mean(axis=1, keepdims=True)
        predictors = parts + random.normal(levels[list(design)], tau / np.sqrt(2))[:, None]
        predictors += random.normal(simulating.Scenario.baseline, simulating.BASELINE_SD) - predictors.mean()
        arms = [
            Arm(TREATMENTS[t], own, outcome.draw(random, eta, TREATMENTS[t]))
            for t, own, eta in zip(design, covariates, predictors, strict=True)
        ]
        studies.append(Study(f"S{k}", gives, arms))
    return pa.read(cohorts.tables_of(studies, outcome), reference=TREATMENTS[0], **outcome.options), truth


def draws_of(fit: pa.Fit, quantity: str) -> Floats:
    """The posterior draws (chain, draw) of a quantity that `simulate` names."""
    reported = fit.design.terms.reported
    if quantity in reported:
        return fit.posterior.combine(reported[quantity][None])[:, :, 0, 0]
    return simulating.draws_of(fit, quantity)
