"""The data and model of each line of the comparison."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

import polyarm as pa
from benchmarks import simulated
from benchmarks.measuring import EXAMPLES, NETWORKS, SHARED

STUDENT_DF = 4
_FORMS = tomllib.loads(Path(__file__).with_name("forms.toml").read_text())


@dataclass(frozen=True)
class Case:
    """Baselines, effects and slopes are normal(0, `prior_sd`) and each SD is half_normal(1), as by default."""

    name: str
    label: str
    source: Path | Callable[[], pd.DataFrame]
    reference: str
    likelihood: str = "logit"  # a binomial link; or poisson, normal, patients, contrast, ordered or multinomial
    spread: str = "shared"  # or common, lkj, student or by_class
    categories: tuple[str, ...] = ()
    covariate: str | None = None
    centre: float = 0.0
    classes: bool = False
    components: bool = False
    correction: float = 0.0
    prior_sd: float = 10.0
    effects_on: str = "pairs"
    baseline_on: str = "mean"  # otherwise on each study's first row
    is_published: bool = False  # so polyarm is timed on this very model

    @property
    def forms(self) -> Mapping[str, str]:
        """For each peer that fits it, the best form."""
        return _FORMS[self.name]

    @property
    def baseline_risk(self) -> bool:
        return self.covariate == "baseline_risk"

    @property
    def available(self) -> bool:
        return not isinstance(self.source, Path) or self.source.exists()

    def table(self) -> pd.DataFrame:
        """A covariate is standardised, without which the peers warm up slowly."""
        table = pd.read_csv(self.source) if isinstance(self.source, Path) else self.source()
        if self.covariate in table:
            table[self.covariate] = (table[self.covariate] - table[self.covariate].mean()) / table[self.covariate].std()
        return table

    def network(self) -> pa.Network:
        return pa.read(
            self.table(),
            reference=self.reference,
            categories=self.categories,
            likelihood=self.likelihood if self.likelihood in ("ordered", "poisson") else None,
            components="+" if self.components else None,
        )

    def model(self) -> pa.Model:
        """What polyarm is timed on: the peers' model with polyarm's own defaults, where those are dearer."""
        model, usual = self.peers_model(), pa.Model()
        if self.is_published:
            return model
        return replace(
            model,
            priors=replace(model.priors, baseline_on=usual.priors.baseline_on),
            baselines=usual.baselines,
            arm_sd=usual.arm_sd if model.arm_sd == "known" else model.arm_sd,
        )

    def peers_model(self) -> pa.Model:
        """The priors are spelt out, since the defaults for continuous outcomes and slopes depend on the data."""
        wide, half = pa.Normal(0, self.prior_sd), pa.HalfNormal(1)
        priors = pa.Priors(
            effects=wide,
            baseline=wide,
            coefficients=wide if self.covariate else None,
            tau=half if self.spread != "common" else None,
            class_sd=half if self.classes else None,
            residual_sd=pa.HalfStudentT(3, 2.5) if self.likelihood == "patients" else None,
            effects_on=self.effects_on,
            baseline_on=self.baseline_on,
        )
        return pa.Model(
            effects="common" if self.spread == "common" else "random",
            heterogeneity=self.spread if self.spread in ("lkj", "by_class") else "shared",
            student_df=STUDENT_DF if self.spread == "student" else None,
            link={"probit": "probit", "ordered": "probit", "log": "log"}.get(self.likelihood),
            zero_correction=self.correction,
            regression=self.covariate and f"~ {self.covariate}",
            centre={self.covariate: self.centre} if self.covariate else {},
            class_effects="exchangeable" if self.classes else None,
            arm_sd="shared" if self.likelihood == "patients" else "known",
            baselines="independent",
            priors=priors,
        )


@dataclass(frozen=True)
class Group:
    """polyarm should be `target` times the fastest peer on each case."""

    title: str
    cases: tuple[Case, ...]
    target: float


def _shipped(name: str, label: str) -> Case:
    return Case(name, label, NETWORKS / f"{name}.csv", "T01")


def _shape(name: str, label: str, design: simulated.Design, tau: float) -> Case:
    return Case(name, label, partial(simulated.binary, design, tau, seed=len(design)), simulated.REFERENCE)


_SMOKING, _SOCIAL_ANXIETY = (EXAMPLES / "smoking.csv", "No intervention"), (SHARED / "social_anxiety.csv", "Waitlist")

_NETWORKS = (
    _shipped("four_trials", "Four trials"),
    Case("smoking", "Smoking, 24 trials", *_SMOKING),
    _shipped("rare_events", "Rare events, 40 trials"),
    _shipped("low_heterogeneity", "Low heterogeneity, 50 trials"),
    _shipped("large", "Large, 500 trials"),
)
_MODELS = (
    Case(
        "multinomial",
        "Multinomial (myeloma, as published)",
        EXAMPLES / "myeloma.csv",
        "Dex",
        likelihood="multinomial",
        spread="common",
        categories=("complete", "partial", "less_than_partial"),
        correction=1,
        prior_sd=31.62,
        effects_on="reference",
        baseline_on="first",
        is_published=True,
    ),
    Case(
        "ordered",
        "Ordered probit (psoriasis)",
        SHARED / "hta_psoriasis.csv",
        "Supportive care",
        likelihood="ordered",
        categories=("pasi_90_100", "pasi_75_90", "pasi_50_75", "pasi_0_50"),
    ),
    Case("contrast", "Contrasts (social anxiety)", *_SOCIAL_ANXIETY, "contrast"),
    Case("lkj", "LKJ (multi-arm example)", EXAMPLES / "multiarm_binary.csv", "Control", spread="lkj"),
    Case("regression", "Regression (BCG)", SHARED / "bcg_vaccine.csv", "Unvaccinated", covariate="latitude"),
    Case("classes", "Classes (social anxiety)", *_SOCIAL_ANXIETY, "contrast", classes=True),
)
_SHAPES = (
    _shape("star", "Star, 36 trials of 13 treatments", simulated.star(36, 13), 0.2),
    _shape("chain", "Chain, 27 trials of 10 treatments", simulated.chain(27, 10), 0.4),
    _shape("multi_arm", "All multi-arm, 20 trials of 7 treatments", simulated.web(20, 7, (3, 4, 5)), 0.3),
    _shape("many", "Many treatments, 120 trials of 60", simulated.web(120, 60), 0.3),
)
_OTHERS = (
    Case("probit", "Probit link (smoking)", *_SMOKING, "probit"),
    Case("log", "Log link (smoking)", *_SMOKING, "log"),
    Case("cloglog", "Cloglog link (diabetes)", SHARED / "diabetes.csv", "Diuretic", "cloglog"),
    Case("poisson", "Poisson (dietary fat)", SHARED / "dietary_fat.csv", "Control", "poisson"),
    Case("normal", "Arm means (Parkinson's)", SHARED / "parkinsons_arm.csv", "Placebo", "normal"),
    Case(
        "patients",
        "Patient rows (simulated)",
        partial(simulated.patients, simulated.web(20, 5)),
        simulated.REFERENCE,
        "patients",
    ),
    Case(
        "baseline_risk",
        "Baseline risk (certolizumab)",
        SHARED / "certolizumab.csv",
        "Placebo",
        covariate="baseline_risk",
        centre=-2.42,
        baseline_on="reference",
    ),
    Case("components", "Components (simulated)", partial(simulated.combinations, 40), "Placebo", components=True),
    Case("student", "Student t effects (smoking)", *_SMOKING, spread="student"),
    Case(
        "by_class",
        "Heterogeneity by class (smoking, two-arm trials)",
        SHARED / "smoking_two_arm.csv",
        "No intervention",
        spread="by_class",
    ),
)

GROUPS = {
    "networks": Group("The benchmark networks", _NETWORKS, 20),
    "models": Group("Other models", _MODELS, 12),
    "shapes": Group("Simulated networks of other shapes", _SHAPES, 12),
    "others": Group("The remaining likelihoods and models", _OTHERS, 12),
}
CASES = {case.name: case for group in GROUPS.values() for case in group.cases}
