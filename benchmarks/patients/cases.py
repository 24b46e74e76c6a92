"""The data and model of each line of the comparison."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import pandas as pd

from benchmarks.measuring import SHARED
from benchmarks.patients import simulated
from benchmarks.patients.simulated import ARM, Tables, Trials
from benchmarks.simulated import REFERENCE

Family = Literal["probit", "logit", "poisson", "m_spline", "weibull"]


@dataclass(frozen=True, eq=False)
class Case:
    """Baselines, effects and slopes are normal(0, `prior_sd`). The scales are half_normal(`scale_sd`).

    The scales are tau, or each study's spline SD, or each study's Weibull shape.
    """

    name: str
    label: str
    tables: Callable[[], Tables]
    reference: str
    family: Family
    target: int  # times the faster peer
    margins: Mapping[str, str] = field(default_factory=dict)  # of each covariate
    interactions: Literal["common", "class"] = "common"
    effects: Literal["common", "random"] = "common"
    prior_sd: float = 10.0
    scale_sd: float = 1.0
    typical_scale: float = 1.0  # at which the peers start
    shared: bool = False  # whether its data are other people's

    @property
    def available(self) -> bool:
        return not self.shared or SHARED.exists()

    @property
    def is_survival(self) -> bool:
        return self.family in ("m_spline", "weibull")

    def model_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"effects": self.effects}
        if self.is_survival:
            options["survival"] = self.family
        if self.family == "probit":
            options["link"] = self.family
        if self.margins:
            options["regression"] = "~ " + " + ".join(self.margins)
            options |= {"interactions": self.interactions, "margins": dict(self.margins), "complete_cases": True}
        return options

    def prior_options(self) -> dict[str, str]:
        wide, scale = f"normal(0, {self.prior_sd})", f"half_normal({self.scale_sd})"
        priors = {"effects": wide, "baseline": wide, "effects_on": "reference", "baseline_on": "reference"}
        if self.margins:
            priors["coefficients"] = wide
        if self.effects == "random":
            priors["tau"] = scale
        if self.family == "m_spline":
            priors["spline_sd"] = scale
        if self.family == "weibull":  # polyarm's is on the log of the shape; both are all but flat
            priors["shape"] = wide
        return priors


_PSORIASIS = {
    "duration": "gamma",
    "previous_systemic": "bernoulli",
    "body_surface_area": "logit_normal",
    "weight": "gamma",
    "psoriatic_arthritis": "bernoulli",
}
_DIVISORS = {"duration": 10, "body_surface_area": 100, "weight": 10}
_NDMM = {"age": "gamma", "iss_stage_3": "bernoulli", "good_response": "bernoulli", "male": "bernoulli"}


def _read(file: str, outcomes: list[str], covariates: Mapping[str, str]) -> pd.DataFrame:
    """Only the columns in use, on the scales of the published analyses."""
    table = pd.read_csv(SHARED / file)
    kept = table[[*ARM, "class", *outcomes]].copy()
    for name in covariates:
        kept = kept.join(table.filter([name, f"{name}_mean", f"{name}_sd"]) / _DIVISORS.get(name, 1))
    return kept


def _psoriasis() -> Tables:
    patients = _read("plaque_psoriasis_ipd.csv", ["events"], _PSORIASIS)
    arms = _read("plaque_psoriasis_aggregate.csv", ["events", "n"], _PSORIASIS)
    return Tables(patients[patients["study"] != "IXORA-S"], arms[arms["study"] == "FIXTURE"])


def _ndmm(covariates: Mapping[str, str]) -> Tables:
    def times(file: str) -> pd.DataFrame:
        table = _read(file, ["time", "events"], covariates).rename(columns={"events": "status"})
        return table.assign(time=table["time"] / 12)

    arms = _read("ndmm_covariates.csv", ["n"], covariates) if covariates else None
    return Tables(times("ndmm_ipd.csv"), arms, times("ndmm_aggregate.csv"))


def _simulated_case(
    name: str, label: str, outcome: Callable[[Trials], Tables], trials: Trials, family: Family, **rest: Any
) -> Case:
    margins = {covariate: simulated.MARGINS[covariate] for covariate in trials.covariates}
    return Case(name, label, partial(outcome, trials), REFERENCE, family, margins=margins, **rest)


_BINARY = Trials(
    design=[[0, 1], [0, 2], [0, 1, 2], [1, 3], [0, 3], [0, 1], [0, 2], [1, 2], [0, 3], [0, 2, 3], [2, 3], [0, 1]],
    sizes=[180, 420, 1150, 310, 740, 260, 520, 340, 610, 870, 230, 450],
    with_rows=5,
    covariates=("age", "duration", "male"),
    tau=0.25,
    seed=1,
)
_COUNTS = Trials(
    design=[[0, 1], [0, 2], [0, 1, 3], [2, 3], [0, 4], [1, 4], [0, 2, 4], [0, 3]],
    sizes=[640, 380, 1210, 470, 560, 720, 900, 330],
    with_rows=4,
    covariates=("age", "weight", "male", "treated"),
    seed=2,
)
WEIBULL = Trials(
    design=[[0, 1], [0, 2], [0, 1, 2], [0, 3], [1, 3], [0, 2]],
    sizes=[420, 360, 690, 610, 480, 440],
    with_rows=3,
    covariates=("age", "duration", "treated"),
    seed=3,
)

_psoriasis_case = partial(
    Case,
    tables=_psoriasis,
    reference="Placebo",
    family="probit",
    target=50,
    margins=_PSORIASIS,
    interactions="class",
    shared=True,
)
_ndmm_case = partial(Case, reference="Placebo", family="m_spline", prior_sd=100.0, typical_scale=0.9, shared=True)

CASES = {
    case.name: case
    for case in (
        _psoriasis_case("psoriasis_common", "Psoriasis, common effects"),
        _psoriasis_case(
            "psoriasis_random", "Psoriasis, random effects", effects="random", scale_sd=2.5, typical_scale=0.15
        ),
        _simulated_case(
            "binary",
            "Simulated binary, 12 studies, random effects",
            simulated.binary,
            _BINARY,
            "logit",
            target=50,
            effects="random",
            typical_scale=0.25,
        ),
        _simulated_case("counts", "Simulated counts, 8 studies", simulated.counts, _COUNTS, "poisson", target=50),
        _ndmm_case("ndmm_unadjusted", "Myeloma curves, unadjusted", partial(_ndmm, {}), target=20),
        _ndmm_case(
            "ndmm_adjusted",
            "Myeloma curves, adjusted",
            partial(_ndmm, _NDMM),
            target=100,
            margins=_NDMM,
            interactions="class",
        ),
        _simulated_case(
            "weibull",
            "Simulated Weibull, 6 studies, adjusted",
            simulated.survival,
            WEIBULL,
            "weibull",
            target=100,
            scale_sd=10.0,
        ),
    )
}
