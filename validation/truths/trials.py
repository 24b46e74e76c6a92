"""Rows of the coverage table for single trials: patients are simulated, and given to `pa.fit_trial` as they are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import polyarm as pa
from polyarm import TrialFit
from polyarm.arrays import Floats

Estimate: TypeAlias = tuple[float, float, float, float, float]  # truth; posterior mean, SD, lower and upper

_SAMPLING = {"draws": 1000, "chains": 2, "ess": 100, "threads": 1}


class TrialRow(NamedTuple):
    name: str
    estimate: Callable[[np.random.Generator], Estimate]


@dataclass(frozen=True)
class _Patients:
    """Control and Drug, with a standard normal covariate `x` and a `site`."""

    table: pd.DataFrame

    @classmethod
    def of(cls, random: np.random.Generator, sizes: Sequence[int], sites: int = 1) -> "_Patients":
        arm = np.repeat(["Control", "Drug"], sizes)
        site = np.concatenate([np.arange(size) % sites for size in sizes])
        return cls(pd.DataFrame({"arm": arm, "x": random.normal(size=len(arm)), "site": site}))

    @property
    def x(self) -> Floats:
        return self.table["x"].to_numpy()

    def by_arm(self, control: float, drug: float) -> Floats:
        return np.where(self.table["arm"] == "Drug", drug, control)

    def of_sites(self, random: np.random.Generator) -> Floats:
        """A standard normal value for each patient's site; zero if there is only one."""
        site = self.table["site"].to_numpy()
        return random.normal(size=site.max() + 1)[site] if site.any() else np.zeros(len(site))

    def fit(self, random: np.random.Generator, terms: str, columns: dict[str, Any], **options: Any) -> TrialFit:
        seed = int(random.integers(2**62))
        return pa.fit_trial(f"y ~ {terms}", self.table.assign(**columns), seed=seed, **_SAMPLING, **options)


def _estimate(truth: float, table: pd.DataFrame) -> Estimate:
    mean, sd, lower, upper = table.iloc[0][["mean", "sd", "lower", "upper"]]
    return truth, mean, sd, lower, upper


def _binary(
    random: np.random.Generator,
    sizes: Sequence[int],
    risk: float,
    effect: float,
    *,
    slope: float = 0.0,
    sites: int = 1,
    site_sd: float = 0.5,
    terms: str = "arm",
    difference: bool = False,
) -> Estimate:
    """The log odds ratio, or the risk difference in the trial's own patients."""
    patients = _Patients.of(random, sizes, sites)
    untreated = logit(risk) + slope * patients.x + site_sd * patients.of_sites(random)
    outcome = random.binomial(1, expit(untreated + patients.by_arm(0, effect)))
    fit = patients.fit(random, terms, {"y": outcome})
    if difference:
        return _estimate(float(np.mean(expit(untreated + effect) - expit(untreated))), fit.absolute_effects())
    return _estimate(effect, fit.relative_effects())


def _counts(
    random: np.random.Generator,
    sizes: Sequence[int],
    rate: float,
    effect: float,
    *,
    frailty: float = 0.0,
    immune: float = 0.0,
    slope: float = 0.0,
    terms: str = "arm",
) -> Estimate:
    """Patients' own rates are gamma with variance `frailty`, and a share of them is `immune`."""
    patients = _Patients.of(random, sizes)
    count = sum(sizes)
    years = random.uniform(0.3, 1.7, count)
    own = random.gamma(1 / frailty, frailty, count) if frailty else np.ones(count)
    own *= random.random(count) >= immune
    outcome = random.poisson(rate * own * years * np.exp(slope * patients.x + patients.by_arm(0, effect)))
    fit = patients.fit(random, terms, {"y": outcome, "years": years}, exposure="years")
    return _estimate(effect, fit.relative_effects())


def _continuous(
    random: np.random.Generator,
    sizes: Sequence[int],
    sds: Sequence[float],
    effect: float,
    *,
    slopes: Sequence[float] = (0.0, 0.0),
    skewed: bool = False,
    terms: str = "arm",
) -> Estimate:
    """The truth is the mean effect in the trial's own patients."""
    patients = _Patients.of(random, sizes)
    noise = random.exponential(size=sum(sizes)) - 1 if skewed else random.normal(size=sum(sizes))
    outcome = patients.by_arm(50, 50 + effect) + patients.by_arm(*slopes) * patients.x + patients.by_arm(*sds) * noise
    truth = effect + (slopes[1] - slopes[0]) * float(patients.x.mean())
    return _estimate(truth, patients.fit(random, terms, {"y": outcome}).relative_effects())


def _row(name: str, simulate: Callable[..., Estimate], sizes: Sequence[int], **truth: Any) -> TrialRow:
    return TrialRow(f"One trial of {sizes[0]} and {sizes[1]}: {name}", partial(simulate, sizes=sizes, **truth))


_ADJUSTED = "arm + x"

ROWS = [
    _row("binary, log OR 1", _binary, (12, 12), risk=0.3, effect=1.0),
    _row("binary, log OR 3", _binary, (30, 30), risk=0.2, effect=3.0),
    _row("binary, risk 0.5%, no effect", _binary, (400, 1200), risk=0.005, effect=0.0),
    _row("binary, risk 1%, log OR -1", _binary, (1000, 1000), risk=0.01, effect=-1.0),
    _row("binary, adjusted", _binary, (40, 40), risk=0.3, effect=1.0, slope=1.0, terms=_ADJUSTED),
    _row(
        "binary, adjusted risk difference",
        _binary,
        (30, 60),
        risk=0.2,
        effect=1.0,
        slope=1.5,
        terms=_ADJUSTED,
        difference=True,
    ),
    _row("binary, adjusted for 10 sites", _binary, (60, 60), risk=0.3, effect=1.0, sites=10, terms="arm + C(site)"),
    _row(
        "binary, adjusted for 30 unlike sites",
        _binary,
        (120, 120),
        risk=0.4,
        effect=1.0,
        sites=30,
        site_sd=1.2,
        terms="arm + C(site)",
    ),
    _row("Poisson counts", _counts, (10, 10), rate=2.0, effect=-0.5),
    _row("rare counts", _counts, (200, 600), rate=0.02, effect=0.0),
    _row("overdispersed counts", _counts, (100, 100), rate=2.0, effect=-0.5, frailty=1.0),
    _row("overdispersed counts", _counts, (15, 15), rate=3.0, effect=-0.5, frailty=0.5),
    _row("slightly overdispersed counts", _counts, (40, 40), rate=2.0, effect=-0.3, frailty=0.15),
    _row("overdispersed counts, log ratio -2", _counts, (40, 120), rate=6.0, effect=-2.0, frailty=0.8),
    _row("counts with extra zeros", _counts, (60, 60), rate=4.0, effect=-0.5, immune=0.4),
    _row(
        "overdispersed counts, adjusted",
        _counts,
        (60, 60),
        rate=2.0,
        effect=-0.5,
        frailty=0.7,
        slope=0.6,
        terms=_ADJUSTED,
    ),
    _row("continuous", _continuous, (3, 3), sds=(1, 1), effect=1.0),
    _row("continuous, SDs 3 and 1", _continuous, (25, 75), sds=(3, 1), effect=1.0),
    _row("continuous, SDs 4 and 1, large effect", _continuous, (4, 16), sds=(4, 1), effect=20.0),
    _row("continuous and skewed", _continuous, (20, 60), sds=(2, 1), effect=1.0, skewed=True),
    _row(
        "continuous, SDs 3 and 1, adjusted",
        _continuous,
        (10, 30),
        sds=(3, 1),
        effect=1.0,
        slopes=(2, 2),
        terms=_ADJUSTED,
    ),
    _row(
        "continuous, adjusted, unequal slopes",
        _continuous,
        (20, 60),
        sds=(1, 1),
        effect=1.0,
        slopes=(2, 0.5),
        terms=_ADJUSTED,
    ),
    _row(
        "continuous, a slope for each arm",
        _continuous,
        (10, 20),
        sds=(2, 1),
        effect=1.0,
        slopes=(2, 0.5),
        terms="arm * x",
    ),
]
