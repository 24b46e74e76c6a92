"""Networks of patient rows, arms and contrasts whose truth is known, for the audit of population adjustment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import expit

import polyarm as pa
from polyarm.arrays import Floats

Form = Literal["patients", "arms", "contrasts"]
Effect = Callable[[Floats], Floats | float]  # of each patient's severity, on the link scale

OUTCOMES = ("binary", "continuous", "count", "ordered")
CATEGORIES = ("full", "partial", "none")
FORMULA = "~ severity + male"
_CUTPOINT = 1.0


def line(effect: float, slope: float = 0.0) -> Effect:
    return lambda severity: effect + slope * severity


@dataclass
class Trials:
    """Severity has an SD of 1 within each study. Being male is prognostic, and modifies nothing."""

    random: np.random.Generator
    outcome: str = "binary"
    tau: float = 0.0
    prognostic: float = 0.4
    frailty: float = 0.0  # the SD of what the covariates leave out of a patient's predictor
    patients: list[pd.DataFrame] = field(default_factory=list)
    arms: list[dict[str, Any]] = field(default_factory=list)
    count: int = 0

    def _outcomes(self, predictor: Floats) -> dict[str, Any]:
        if self.outcome == "continuous":
            return {"outcome": self.random.normal(predictor, 1.5)}
        if self.outcome == "count":
            return {"events": self.random.poisson(np.exp(predictor)), "exposure": 1.0}
        latent = self.random.logistic(predictor)
        if self.outcome == "binary":
            return {"events": (latent > 0).astype(int)}
        place = np.digitize(-latent, [-_CUTPOINT, 0.0])
        return {name: (place == k).astype(int) for k, name in enumerate(CATEGORIES)}

    def _totals(self, rows: pd.DataFrame) -> dict[str, Any]:
        if self.outcome == "continuous":
            return {"mean": rows["outcome"].mean(), "sd": rows["outcome"].std(), "n": len(rows)}
        totals = rows.drop(columns=["study", "treatment", "severity", "male"]).sum()
        return {str(name): total for name, total in totals.items()} | ({"n": len(rows)} if "events" in rows else {})

    def _estimate(self, rows: pd.DataFrame) -> tuple[float, float]:
        """A binary arm's log odds, and its variance."""
        risk = (rows["events"].sum() + 0.5) / (len(rows) + 1)
        return float(np.log(risk / (1 - risk))), float(1 / (len(rows) * risk * (1 - risk)))

    def add(self, effects: Mapping[str, Effect], mean: float, form: Form = "patients", n: int = 200) -> None:
        """A study whose patients have that `mean` severity. Contrasts are for a binary outcome."""
        self.count += 1
        baseline, first = self.random.normal(-0.5, 0.3), (np.nan, 0.0)
        for k, (treatment, effect) in enumerate(effects.items()):
            severity = self.random.normal(mean, 1.0, n)
            male = (self.random.random(n) < expit(0.3 * (severity - mean))).astype(int)
            predictor = baseline + self.prognostic * (severity - mean) + 0.3 * male + effect(severity)
            predictor += self.random.normal(0, self.tau / np.sqrt(2)) + self.random.normal(0, self.frailty, n)
            labels = {"study": f"S{self.count}", "treatment": treatment}
            rows = pd.DataFrame(labels | self._outcomes(predictor) | {"severity": severity, "male": male})
            summaries = {"severity_mean": severity.mean(), "severity_sd": severity.std(), "male": male.mean()}
            if form == "patients":
                self.patients.append(rows)
            elif form == "arms":
                self.arms.append(labels | self._totals(rows) | summaries)
            else:
                level, variance = self._estimate(rows)
                numbers = {"diff": level - first[0], "se": np.sqrt(variance + first[1]), "n": n}
                self.arms.append(labels | numbers | summaries)
                first = (level, variance) if k == 0 else first

    def tables(self) -> list[pd.DataFrame]:
        return [pd.concat(self.patients, ignore_index=True), *([pd.DataFrame(self.arms)] if self.arms else [])]

    def network(self, **options: Any) -> pa.Network:
        if self.outcome == "ordered":
            options |= {"categories": CATEGORIES, "likelihood": "ordered"}
        if any("diff" in arm for arm in self.arms):
            options |= {"measure": "or", "diff_scale": "link"}
        return pa.read(self.tables(), reference="Placebo", better="higher", **options)


def population(mean: float) -> pd.DataFrame:
    return pd.DataFrame({"severity_mean": [mean], "severity_sd": 1.0, "male": 0.5})
