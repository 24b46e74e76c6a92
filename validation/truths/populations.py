"""The rows of the coverage table on population adjustment: effects in a target population unlike every study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from polyarm.arrays import Floats
from validation.truths import cohorts
from validation.truths.cohorts import CENTRE, Arm, Binary, Continuous, Count, Ordered, Outcome, Study
from validation.truths.judging import Options, Row, Simulation
from validation.truths.networks import REFERENCE
from validation.truths.quantities import estimate_in, short_fit

_TARGET_SIZE = 400_000


class Plan(NamedTuple):
    """So many studies of these `treatments`, whose covariates have about this `shift`."""

    gives: Literal["patients", "arms", "contrasts"]
    treatments: tuple[str, ...]
    studies: int
    size: int
    shift: float


@dataclass(frozen=True, eq=False)
class Truth:
    """`effects` and `baseline` hold at the centre. Every active treatment has the same `interactions`."""

    plans: Sequence[Plan]
    outcome: Outcome = field(default_factory=Binary)
    effects: Mapping[str, float] = field(default_factory=lambda: {REFERENCE: 0.0, "A": 0.8, "B": 0.5})
    prognostic: tuple[float, ...] = (-0.05, -0.08, -0.6)
    interactions: tuple[float, ...] = (0.03, 0.0, 0.4)
    baseline: float = -0.5
    tau: float = 0.0
    allocation: Mapping[str, int] = field(default_factory=dict)
    target_shift: float = 1.0

    def predictors(self, covariates: Floats, treatment: str) -> Floats:
        slopes = np.add(self.prognostic, self.interactions if treatment != REFERENCE else 0.0)
        return np.asarray(self.baseline + self.effects[treatment] + (covariates - CENTRE) @ slopes)

    def _study(self, name: str, plan: Plan, random: np.random.Generator) -> Study:
        shift, baseline, arms = random.normal(plan.shift, 0.3), random.normal(0, 0.3), []
        for treatment in plan.treatments:
            covariates = cohorts.draw_covariates(random, plan.size * self.allocation.get(treatment, 1), shift)
            predictors = self.predictors(covariates, treatment) + random.normal(baseline, self.tau / np.sqrt(2))
            arms.append(Arm(treatment, covariates, self.outcome.draw(random, predictors, treatment)))
        return Study(name, plan.gives, arms)

    def simulate(self, random: np.random.Generator) -> list[Study]:
        plans = [plan for plan in self.plans for _ in range(plan.studies)]
        return [self._study(f"Trial {k}", plan, random) for k, plan in enumerate(plans, 1)]

    @cached_property
    def target(self) -> Floats:
        return cohorts.draw_covariates(np.random.default_rng(0), _TARGET_SIZE, self.target_shift)

    @cached_property
    def summaries(self) -> cohorts.Columns:
        return cohorts.summarise_covariates(self.target)

    @cached_property
    def rates(self) -> dict[str, float]:
        return {name: float(self.outcome.mean(self.predictors(self.target, name)).mean()) for name in self.effects}

    @cached_property
    def _at_means(self) -> dict[str, float]:
        return {name: float(self.predictors(self.target.mean(axis=0), name)) for name in self.effects}

    def conditional(self, treatment: str, versus: str) -> float:
        return self._at_means[treatment] - self._at_means[versus]

    def marginal(self, treatment: str, versus: str) -> float:
        return self.outcome.link(self.rates[treatment]) - self.outcome.link(self.rates[versus])


def _row(name: str, truth: Truth, treatment: str = "B", **stated: object) -> Row:
    """The analyst knows the target's summaries, and its baseline. The unadjusted analysis has the same studies."""
    pair = {"treatment": treatment, "versus": REFERENCE}
    loosest = {"outcome": "good+fair"} if isinstance(truth.outcome, Ordered) else {}

    def simulate(random: np.random.Generator, options: Options) -> Simulation:
        studies = truth.simulate(random)
        shared = {"reference": REFERENCE, "seed": random.integers(2**32), **truth.outcome.options, **stated, **options}
        baseline = {"absolute_baseline": f"normal({truth.baseline}, 1e-6)"} if loosest else {}
        adjustment = {
            "regression": cohorts.FORMULA,
            "centre": dict(zip(cohorts.COVARIATES, CENTRE, strict=True)),
            "population": truth.summaries,
            **(baseline or {"absolute_rate": truth.rates[REFERENCE]}),
        }
        fit = short_fit(cohorts.tables_of(studies, truth.outcome), shared | adjustment)
        unadjusted = short_fit(cohorts.arm_table(studies, truth.outcome), shared).relative_effects()
        conditional = f"{treatment} vs {REFERENCE}, conditional"
        marginal = f"{treatment} vs {REFERENCE}, marginal"
        truths = {conditional: truth.conditional(**pair), marginal: truth.marginal(**pair)}
        slopes = fit.coefficients()
        estimates = {
            conditional: estimate_in(fit.relative_effects(), pair, truths[conditional]),
            marginal: estimate_in(fit.marginal_effects(), pair | loosest, truths[marginal]),
            "interaction with age": estimate_in(slopes, {"parameter": "age"}, truth.interactions[0]),
            "prognostic slope on age": estimate_in(slopes, {"parameter": "prognostic[age]"}, truth.prognostic[0]),
        }
        compared = {quantity: estimate_in(unadjusted, pair, value) for quantity, value in truths.items()}
        return Simulation(estimates, compared, fit.reliable)

    return Row(f"adjusted {name}", simulate, "unadjusted", is_foil=True)


OWN = Plan("patients", (REFERENCE, "A"), 2, 200, 0.0)
OTHERS = Plan("arms", (REFERENCE, "B"), 2, 300, -1.0)
_LARGE = {REFERENCE: 0.0, "A": 0.8, "B": 1.5}
_WEAKER = {"prognostic": (-0.025, -0.04, -0.3), "interactions": (0.015, 0.0, 0.2)}

POPULATION_ROWS = [
    _row(
        "or: 1 trial of patients, 10 of arms, common",
        Truth([OWN._replace(studies=1), OTHERS._replace(studies=10, size=100)], effects=_LARGE),
        effects="common",
    ),
    _row(
        "or: 2 trials of patients, 2 of crude contrasts, common",
        Truth([OWN, OTHERS._replace(gives="contrasts")], effects=_LARGE),
        effects="common",
        measure="or",
        diff_scale="link",
    ),
    _row(
        "or: 40 trials of 10 patients an arm, common", Truth([OWN._replace(studies=40, size=10)]), "A", effects="common"
    ),
    _row("ordered: 2 trials of patients, 2 of arms, common", Truth([OWN, OTHERS], Ordered()), effects="common"),
    _row("irr: 2 trials of patients, 2 of arms, common", Truth([OWN, OTHERS], Count(), **_WEAKER), effects="common"),
    _row(
        "md: SDs 2:1, allocated 1:3; patients, arms and contrasts",
        Truth(
            [
                OWN._replace(studies=4, size=30),
                OTHERS._replace(studies=3, size=40),
                OTHERS._replace(gives="contrasts", studies=3, size=40),
            ],
            Continuous(factors={REFERENCE: 2.0}),
            tau=0.2,
            allocation={"A": 3, "B": 3},
        ),
        measure="md",
    ),
]
