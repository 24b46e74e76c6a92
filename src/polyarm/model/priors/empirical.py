"""Priors for tau from the heterogeneity of past reviews.

The figures are those of Turner et al. (Stat Med 2015;34:984-998, Table IV) for log odds ratios, and of Rhodes et al.
(J Clin Epidemiol 2015;68:52-60, Tables 3, A.3.1 and A.3.2) for standardised mean differences. Both describe
log(tau^2), so their parameters are halved for log(tau). Lilienthal et al. (Res Synth Methods 2024,
doi:10.1002/jrsm.1685) give one half-normal prior for each measure, from health technology assessments.
"""

import csv
import re
from dataclasses import dataclass, fields
from functools import cache
from importlib.resources import files
from typing import ClassVar

from polyarm.engine.families import Density
from polyarm.errors import InputError
from polyarm.model.priors.distributions import HalfNormal, LogNormal, LogStudentT, Prior


@cache
def _table(name: str) -> list[dict[str, str]]:
    return list(
        csv.DictReader((files("polyarm.model.priors") / "tables" / f"{name}2015.csv").read_text("utf-8").splitlines())
    )


def _words(label: str) -> str:
    return " ".join(re.findall("[a-z]+", str(label).lower().replace("non-", "non").replace("non_", "non")))


def _choose(what: str, given: str, rows: list[dict[str, str]]) -> str:
    """The published label that `given` is, or is the only one to contain."""
    labels = list(dict.fromkeys(row[what] for row in rows))
    exact = [label for label in labels if _words(label) == _words(given)]
    if not exact and _words(given) in ("", "any"):
        raise InputError(f"give the {what.replace('_', ' ')} too, as the prior depends on it: {'; '.join(labels)}.")
    matches = exact or [label for label in labels if f" {_words(given)} " in f" {_words(label)} "]
    if len(matches) != 1:
        problem = "is ambiguous" if matches else "is not in the table"
        raise InputError(
            f"the {what.replace('_', ' ')} {given!r} {problem}. Choose from: {'; '.join(matches or labels)}."
        )
    return matches[0]


@dataclass(frozen=True)
class EmpiricalPrior(Prior):
    """Its fields name a row of a published table."""

    measure: ClassVar[str]

    def __post_init__(self) -> None:
        rows = _table(self.name)
        for key in fields(self):
            unnamed = "other" if key.name == "medical_area" and rows[0]["outcome"] != "any" else "any"
            label = _choose(key.name, getattr(self, key.name) or unnamed, rows)
            object.__setattr__(self, key.name, label)
            rows = [row for row in rows if row[key.name] == label]

    @property
    def row(self) -> dict[str, str]:
        return next(row for row in _table(self.name) if all(row[k.name] == getattr(self, k.name) for k in fields(self)))

    @property
    def on_tau(self) -> Prior:
        row = self.row
        if "df" in row:
            return LogStudentT(float(row["df"]), float(row["location"]) / 2, float(row["scale"]) / 2)
        return LogNormal(float(row["meanlog"]) / 2, float(row["sdlog"]) / 2)

    @property
    def density(self) -> Density:
        return self.on_tau.density

    @property
    def moments(self) -> tuple[float, float]:
        return self.on_tau.moments

    def widened(self, factor: float) -> Prior:
        return self.on_tau.widened(factor)


@dataclass(frozen=True)
class Turner(EmpiricalPrior, name="turner"):
    """For log odds ratios. Any unambiguous words of a published label will do."""

    outcome: str = "any"
    comparison: str = "any"
    measure = "or"


@dataclass(frozen=True)
class Rhodes(EmpiricalPrior, name="rhodes"):
    """For standardised mean differences. An outcome needs its comparison.

    The medical area is cancer, respiratory or, by default, other: that of the paper's main table.
    """

    outcome: str = "any"
    comparison: str = "any"
    medical_area: str = ""
    measure = "smd"


@dataclass(frozen=True)
class Lilienthal(Prior, name="lilienthal"):
    """For tau with very few studies. It stands for a half-normal prior whose scale follows from the measure."""

    scales: ClassVar[dict[str, float]] = {"hr": 0.1, "rr": 0.1, "or": 0.2, "smd": 0.3}

    def for_measure(self, measure: str) -> Prior:
        return HalfNormal(self.scales[measure])

    @property
    def density(self) -> Density:
        raise InputError("lilienthal priors are for the tau of a network; they belong in --prior-tau.")
