"""Networks drawn from a model's prior, written from the models' definitions and not from polyarm's arrays."""

from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import polyarm as pa
from polyarm.arrays import Floats

TREATMENTS = ("Control", "A", "B", "C")
CLASSES = ("control", "drug", "drug", "therapy")
CATEGORIES = ("good", "fair", "poor")
FEW_CLASSES = ((0, 1), (0, 1), (0, 2), (1, 2), (0, 3), (0, 1, 2), (1, 2, 3), (1, 3), (0, 1, 2), (0, 1, 1))
MIXED = ((0, 1), (0, 1), (0, 2), (1, 2), (0, 3), (0, 1, 2), (0, 2, 3), (1, 3), (0, 1, 2, 3), (0, 1, 1))
SPARSE = ((0, 1), (1, 2), (2, 3))
CONTROLLED = ((0, 1), (0, 1), (0, 2), (0, 2), (0, 3), (0, 1, 2), (0, 3), (0, 2, 3))

EFFECT_SD, BASELINE_SD, SLOPE_SD, CLASS_SD, RESIDUAL_SD = 1.0, 0.8, 0.4, 0.5, pa.Gamma(8, 4)
TAU, GAP = pa.HalfNormal(0.5), pa.Gamma(4, 4)
_INVERSE = {"logit": special.expit, "probit": special.ndtr, "log": np.exp, "cloglog": lambda x: -np.expm1(-np.exp(x))}


@dataclass(frozen=True)
class Scenario:
    """`options` are those of `Model`. `designs` lists each study's treatments."""

    outcome: str = "binomial"  # or poisson, normal, student, patients, contrast, multinomial, ordered
    options: dict[str, Any] = field(default_factory=dict)
    designs: tuple[tuple[int, ...], ...] = MIXED
    baseline: float = -0.5
    patients: int = 60
    tau: Any = TAU
    allocation: tuple[int, ...] = (1, 1, 1, 1)  # each treatment's multiple of `patients`

    @property
    def model(self) -> pa.Model:
        priors = pa.Priors(
            effects=pa.Normal(0, EFFECT_SD),
            baseline=pa.Normal(self.baseline, BASELINE_SD),
            tau=self.tau,
            correlation=pa.LKJ(2),
            coefficients=pa.Normal(0, SLOPE_SD),
            class_sd=pa.HalfNormal(CLASS_SD),
            baseline_sd=pa.HalfNormal(BASELINE_SD),
            cutpoints=GAP,
            residual_sd=RESIDUAL_SD,
        )
        centre = {"dose": 0.0} if self.options.get("regression") == "~ dose" else {}
        centre = {"baseline_risk": self.baseline} if self.options.get("regression") == "~ baseline_risk" else centre
        return pa.Model(priors=priors, centre=centre, **self.options)


SCENARIOS = {
    "binomial, logit": Scenario(),
    "binomial, probit": Scenario(options={"link": "probit"}),
    "binomial, cloglog": Scenario(options={"link": "cloglog"}),
    "binomial, log": Scenario(options={"link": "log"}, baseline=-1.5, designs=MIXED[:7]),
    "Poisson": Scenario("poisson", baseline=-2),
    "normal": Scenario("normal"),
    "normal patient rows": Scenario("patients", {"arm_sd": "shared"}, patients=6),
    "contrasts": Scenario("contrast"),
    "multinomial": Scenario("multinomial", baseline=0),
    "ordered, logit": Scenario("ordered", baseline=0.5),
    "ordered, probit": Scenario("ordered", {"link": "probit"}, baseline=0.5),
    "common effects": Scenario(options={"effects": "common"}),
    "LKJ": Scenario(options={"heterogeneity": "lkj"}),
    "LKJ, normal": Scenario("normal", {"heterogeneity": "lkj"}),
    "tau by class": Scenario(options={"heterogeneity": "by_class"}, designs=FEW_CLASSES),
    "Student t": Scenario(options={"student_df": 4}),
    "exchangeable classes": Scenario(options={"class_effects": "exchangeable"}),
    "regression": Scenario(options={"regression": "~ dose"}),
    "baseline risk": Scenario(options={"regression": "~ baseline_risk"}, designs=CONTROLLED),
    "baseline risk, common": Scenario(
        options={"regression": "~ baseline_risk", "effects": "common"}, designs=CONTROLLED
    ),
    "baseline risk, LKJ": Scenario(
        options={"regression": "~ baseline_risk", "heterogeneity": "lkj"}, designs=CONTROLLED
    ),
    "baseline risk, Student t": Scenario(
        options={"regression": "~ baseline_risk", "student_df": 4}, designs=CONTROLLED
    ),
    "independent baselines": Scenario(
        options={"regression": "~ baseline_risk", "baselines": "independent"}, designs=CONTROLLED
    ),
    "unequal arms": Scenario(patients=8, allocation=(1, 3, 2, 1)),
    "estimated SDs": Scenario("student", patients=5, designs=((0, 1), (1, 2), (2, 3))),
    "sparse chain": Scenario(designs=SPARSE, patients=20),
    "rare events": Scenario(baseline=-4.5),
    "rare events, Poisson": Scenario("poisson", baseline=-4.5),
}


def draw_positive(prior: Any, random: np.random.Generator, size: int) -> Floats:
    if isinstance(prior, pa.Gamma):
        return random.gamma(prior.shape, 1 / prior.rate, size)
    return np.abs(random.normal(0, prior.sd, size))


def _lkj(eta: float, random: np.random.Generator) -> Floats:
    """Three by three, by rejection from the cube with probability det^(eta - 1)."""
    while True:
        matrix = np.eye(3)
        matrix[np.triu_indices(3, 1)] = matrix[np.tril_indices(3, -1)] = random.uniform(-1, 1, 3)
        determinant = np.linalg.det(matrix)
        if determinant > 0 and random.random() < determinant ** (eta - 1):
            return matrix


def _follow_up(study: int) -> int:
    return 1 + study % 3


def _lacks_a_cut_off(study: int) -> bool:
    return study % 4 == 1


class _Truth:
    """Multinomial data have a column for each category, of which only differences matter; other data have one."""

    def __init__(self, scenario: Scenario, random: np.random.Generator) -> None:
        self.scenario, self.random, options = scenario, random, scenario.options
        self.width, self.split = (3, np.sqrt(2)) if scenario.outcome == "multinomial" else (1, 1.0)
        self.levels = random.normal(0, EFFECT_SD / np.sqrt(2) / self.split, (4, self.width))
        self.values: dict[str, float] = {}
        if options.get("class_effects"):
            self.values["class_sd"] = abs(random.normal(0, CLASS_SD))
            self.levels[2] = self.levels[1]
            self.levels[1:3, 0] += random.normal(0, self.values["class_sd"], 2)
        self.slope = random.normal(0, SLOPE_SD) if "regression" in options else 0.0
        self.taus = draw_positive(scenario.tau, random, 4) * (options.get("effects") != "common")
        self.mean_baselines = np.full(len(scenario.designs), scenario.baseline)
        self.baseline_sd = BASELINE_SD
        if options.get("regression") == "~ baseline_risk" and "baselines" not in options:
            shares = np.array([np.bincount(design[1:], minlength=4) / (len(design) - 1) for design in scenario.designs])
            shares -= shares.mean(axis=0)
            shifts = shares @ np.linalg.pinv(shares, 1e-8) @ random.normal(0, 2.5 * np.sqrt(len(shares)), len(shares))
            self.mean_baselines = random.normal(scenario.baseline, BASELINE_SD) + shifts
            self.baseline_sd = self.values["baseline_sd"] = abs(random.normal(0, BASELINE_SD))
        self.possible = True  # false if the prior, which is cut off or tilted, rejects this draw
        self.correlation = _lkj(2, random)
        self.gap = draw_positive(GAP, random, 1)[0]
        self.doses = np.linspace(-1, 1, len(scenario.designs))
        self.predictors = [self._study(study) for study in range(len(scenario.designs))]
        self._name()

    def _deviations(self, design: list[int]) -> Floats:
        options, random = self.scenario.options, self.random
        if options.get("heterogeneity") == "lkj":
            own = self.taus[:3] * random.multivariate_normal(np.zeros(3), self.correlation)
            return np.r_[0.0, own][design, None]
        tau = self.taus[0]
        if options.get("heterogeneity") == "by_class":
            order = [("control", "drug"), ("control", "therapy"), ("drug", "drug"), ("drug", "therapy")]
            squares = np.zeros((len(design), len(design)))
            for j, k in combinations(range(len(design)), 2):
                kind = tuple(sorted((CLASSES[design[j]], CLASSES[design[k]])))
                squares[j, k] = squares[k, j] = self.taus[order.index(kind)] ** 2  # type: ignore[arg-type]
            covariance = (squares[0, 1:, None] + squares[0, 1:] - squares[1:, 1:]) / 2
            self.possible &= bool(np.linalg.eigvalsh(covariance).min() > 0)
            return np.r_[0.0, random.multivariate_normal(np.zeros(len(covariance)), covariance, check_valid="ignore")][
                :, None
            ]
        if "student_df" in options:
            tau /= np.sqrt(random.chisquare(options["student_df"]) / options["student_df"])
        return random.normal(0, tau / np.sqrt(2) / self.split, (len(design), self.width))

    def _study(self, study: int) -> Floats:
        design, dose = self.scenario.designs[study], self.doses[study]
        baseline = self.random.normal(self.mean_baselines[study], self.baseline_sd / self.split, self.width)
        effects, active = self.levels[list(design)] + self._deviations(list(design)), np.array(design)[:, None] > 0
        if self.scenario.options.get("regression") == "~ baseline_risk":
            return baseline + effects - effects[0] + active * self.slope * (baseline - self.scenario.baseline)
        effects = effects + active * self.slope * dose
        shares = (
            np.array(self.scenario.allocation)[list(design)] / np.array(self.scenario.allocation)[list(design)].sum()
        )
        eta = baseline + effects - shares @ effects
        if self.scenario.outcome not in ("binomial", "poisson", "ordered", "multinomial"):
            return eta
        if self.scenario.outcome == "multinomial":
            entropy = shares @ special.entr(special.softmax(eta, axis=1)).sum(axis=1)
            self.possible &= bool(self.random.random() < np.exp(2 * entropy) / 9)
            return eta
        return self._pooled(eta, shares, float(baseline[0]), study)

    def _pooled(self, eta: Floats, shares: Floats, baseline: float, study: int) -> Floats:
        """Two arms move until their pooled risk is the baseline's. More are kept with a chance that follows entropy."""
        link = "log" if self.scenario.outcome == "poisson" else self.scenario.options.get("link", "logit")
        if link == "log":
            return eta + (baseline - np.log(shares @ np.exp(eta)) if len(eta) == 2 else 0.0)
        steepness = {"logit": 1.0, "probit": 1.3, "cloglog": 1.6}[link]
        offset = steepness * np.log(_follow_up(study)) - 1.7 if link == "cloglog" else 0.0
        cuts = np.zeros(1)
        if self.scenario.outcome == "ordered":
            cuts = np.array([self.gap] if _lacks_a_cut_off(study) else [self.gap, 0.0])

        def risks(shift: float) -> Floats:
            return np.asarray(special.expit(steepness * (eta + shift - cuts) + offset))

        if len(eta) == 2:
            wanted = special.expit(steepness * baseline + offset)
            return eta + optimize.brentq(lambda shift: shares @ risks(shift).mean(axis=1) - wanted, -50, 50)
        entropy = shares @ (special.entr(risks(0.0)) + special.entr(1 - risks(0.0))).mean(axis=1)
        self.possible &= bool(self.random.random() < np.exp(2 * entropy) / 4)
        return eta

    def _name(self) -> None:
        options, values = self.scenario.options, self.values

        def relative(row: Floats) -> float:
            return float(row[-1] - row[0] if self.width > 1 else row[0])

        values["A vs Control"] = relative(self.levels[1] - self.levels[0])
        values["C vs B"] = relative(self.levels[3] - self.levels[2])
        values["an arm"] = relative(self.predictors[0][1])
        if options.get("effects") != "common":
            values["tau"] = self.taus[0]
        if options.get("heterogeneity") == "lkj":
            values["correlation"] = self.correlation[1, 2]
        if options.get("heterogeneity") == "by_class":
            values["within tau"] = self.taus[2]
        if "regression" in options:
            values["slope"] = self.slope
        if self.scenario.outcome == "ordered":
            values["gap"] = self.gap


def _outcomes(truth: _Truth, study: int) -> dict[str, Any]:
    scenario, random, eta = truth.scenario, truth.random, truth.predictors[study]
    n, first, inverse = scenario.patients, eta[:, 0], _INVERSE[scenario.options.get("link", "logit")]
    if scenario.outcome == "binomial":
        n = n * np.array(scenario.allocation)[list(scenario.designs[study])]
        time = _follow_up(study) if scenario.options.get("link") == "cloglog" else None
        return {"events": random.binomial(n, inverse(first + np.log(time or 1))), "n": n} | (
            {"time": time} if time else {}
        )
    if scenario.outcome == "poisson":
        return {"events": random.poisson(n * np.exp(first)), "exposure": float(n)}
    if scenario.outcome == "multinomial":
        return dict(zip(CATEGORIES, random.multinomial(n, special.softmax(eta, axis=1)).T, strict=True))
    if scenario.outcome == "ordered":
        cumulative = inverse(first[:, None] - [truth.gap, 0])
        good, fair, poor = random.multinomial(n, np.diff(cumulative, prepend=0, append=1)).T
        if _lacks_a_cut_off(study):  # only the stricter cut-off is reported
            fair, poor = np.nan, fair + poor
        return dict(zip(CATEGORIES, (good, fair, poor), strict=True))
    if scenario.outcome == "patients":
        sd = draw_positive(RESIDUAL_SD, random, 1)[0]
        truth.values.setdefault("residual_sd", sd)
        spread = sd * np.sqrt(stats.chi2.rvs(n - 1, size=len(first), random_state=random) / (n - 1))
        return {"mean": random.normal(first, sd / np.sqrt(n)), "sd": spread, "n": n}
    se = 0.2 + 0.1 * np.arange(len(first))
    if scenario.outcome == "student":  # no comparison is made twice, so each arm has its own SD and n - 1 degrees
        return {"mean": first + se * random.standard_t(n - 1, len(first)), "sd": se * np.sqrt(n), "n": n}
    mean = random.normal(first, se)
    if scenario.outcome == "normal":
        return {"mean": mean, "se": se}
    return {"diff": np.r_[np.nan, mean[1:] - mean[0]], "se": np.r_[se[0], np.hypot(se[0], se[1:])]}


def simulate(scenario: Scenario, random: np.random.Generator) -> tuple[pa.Network, dict[str, float]]:
    """A network, and the true values of some quantities."""
    truth = _Truth(scenario, random)
    is_log = scenario.options.get("link") == "log"
    while not truth.possible or (is_log and max(eta.max() for eta in truth.predictors) >= 0):
        truth = _Truth(scenario, random)
    rows = []
    for study, design in enumerate(scenario.designs):
        outcomes = {name: np.broadcast_to(values, len(design)) for name, values in _outcomes(truth, study).items()}
        for arm, t in enumerate(design):
            labels = {"study": f"S{study}", "arm": arm, "treatment": TREATMENTS[t], "class": CLASSES[t]}
            rows.append(
                labels | {"dose": truth.doses[study]} | {name: values[arm] for name, values in outcomes.items()}
            )
    options: dict[str, Any] = {"repeated_arms": True, "better": "higher"}
    if scenario.outcome in ("multinomial", "ordered"):
        options |= {"categories": CATEGORIES, "likelihood": scenario.outcome}
    network = replace(pa.read(pd.DataFrame(rows), **options), from_patients=scenario.outcome == "patients")
    if scenario.outcome == "contrast":
        del truth.values["an arm"]
    return network, truth.values


def draws_of(fit: pa.Fit, quantity: str) -> Floats:
    """The posterior draws (chain, draw) of a quantity that `simulate` names."""
    posterior, index = fit.posterior, fit.network.treatments.index
    if " vs " in quantity:
        first, second = quantity.split(" vs ")
        return np.asarray(posterior.levels[:, :, index(first), -1] - posterior.levels[:, :, index(second), -1])
    found = {
        "an arm": lambda: posterior.arm_predictors(np.array([1]))[:, :, 0, -1],
        "tau": lambda: posterior.taus[:, :, 0],
        "correlation": lambda: posterior.correlations[:, :, 1, 2],
        "class_sd": lambda: posterior.hyperparameters[:, :, -1],
        "baseline_sd": lambda: posterior.hyperparameters[:, :, -1],
        "within tau": lambda: posterior.taus[:, :, 2],
        "slope": lambda: posterior.combine(np.array(list(fit.design.terms.reported.values())))[:, :, 0, 0],
        "gap": lambda: posterior.cutpoints[:, :, 0],
        "residual_sd": lambda: np.exp(posterior.predictors[:, :, 0, 1]),
    }
    return np.asarray(found[quantity]())
