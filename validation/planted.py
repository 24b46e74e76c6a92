"""Networks in which Drug is no better than Placebo, and a planted fault makes it likely to seem so."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import polyarm as pa

Arms = dict[str, tuple[int, int]]  # each treatment's events and patients


@dataclass
class Trials:
    """Binary trials, whose arms' true log odds ratios vary between studies with an SD of `tau` for each pair."""

    random: np.random.Generator
    tau: float
    studies: list[Arms] = field(default_factory=list)

    def draw(self, effects: dict[str, float], n: int | None = None) -> Arms:
        baseline, n = self.random.normal(-0.6, 0.4), n or int(self.random.lognormal(4.9, 0.6)) + 20
        risks = expit(baseline + self.random.normal(list(effects.values()), self.tau / np.sqrt(2)))
        return {name: (self.random.binomial(n, risk), n) for name, risk in zip(effects, risks, strict=True)}

    def add(self, effects: dict[str, float], count: int, n: int | None = None) -> None:
        self.studies += [self.draw(effects, n) for _ in range(count)]

    def network(self) -> pa.Network:
        rows = [(f"S{k}", name, *arm) for k, arms in enumerate(self.studies) for name, arm in arms.items()]
        table = pd.DataFrame(rows, columns=["study", "treatment", "events", "n"])
        return pa.read(table, reference="Placebo", better="lower")


def _favours_drug(arms: Arms) -> bool:
    cells = np.array([[events, n - events] for events, n in (arms["Drug"], arms["Placebo"])]) + 0.5
    return bool(np.log(cells[0, 0] * cells[1, 1] / (cells[0, 1] * cells[1, 0])) < -1.96 * np.sqrt((1 / cells).sum()))


def selected(random: np.random.Generator) -> pa.Fit:
    """12 or 24 published trials. Those that favour the drug significantly all appear, and one in ten of the others."""
    trials, count = Trials(random, random.uniform(0, 0.3)), random.choice([12, 24])
    while len(trials.studies) < count:
        arms = trials.draw({"Placebo": 0.0, "Drug": 0.0})
        if _favours_drug(arms) or random.random() < 0.1:
            trials.studies.append(arms)
    return pa.fit(trials.network(), threads=1)


def loop(random: np.random.Generator) -> pa.Fit:
    """A triangle with 3 to 8 trials a side. One side, the direct one or another, is biased by 0.8 to 1.5."""
    trials, other = Trials(random, random.uniform(0, 0.2)), random.normal(0, 0.3)
    bias = random.uniform(0.8, 1.5) * (np.arange(3) == random.integers(3))
    trials.add({"Placebo": 0.0, "Drug": -bias[0]}, random.integers(3, 9))
    trials.add({"Placebo": 0.0, "Other": other - bias[1]}, random.integers(3, 9))
    trials.add({"Other": other, "Drug": -bias[2]}, random.integers(3, 9))
    return pa.fit(trials.network(), pa.Model(effects=random.choice(["common", "random"])), threads=1)


def designs(random: np.random.Generator) -> pa.Fit:
    """3 to 8 two-arm and three-arm trials each. The drug's arm is biased by 0.6 to 1.2 in one of the two designs."""
    trials = Trials(random, random.uniform(0, 0.2))
    bias = random.uniform(0.6, 1.2) * (np.arange(2) == random.integers(2))
    trials.add({"Placebo": 0.0, "Drug": -bias[0]}, random.integers(3, 9))
    trials.add({"Placebo": 0.0, "Drug": -bias[1], "Other": random.normal(0, 0.3)}, random.integers(3, 9))
    return pa.fit(trials.network(), pa.Model(effects=random.choice(["common", "random"])), threads=1)


def outlier(random: np.random.Generator) -> pa.Fit:
    """4 to 10 sound trials, and one of 400 to 1,500 an arm that is biased by 0.6 to 1.2, under common effects."""
    trials = Trials(random, 0.0)
    trials.add({"Placebo": 0.0, "Drug": 0.0}, random.integers(4, 11))
    trials.add({"Placebo": 0.0, "Drug": -random.uniform(0.6, 1.2)}, 1, random.integers(400, 1501))
    return pa.fit(trials.network(), pa.Model(effects="common"), threads=1)


def narrow_tau(random: np.random.Generator) -> pa.Fit:
    """Two or three large trials with a tau of 0.3 to 0.8, under a prior that expects about 0.1."""
    trials = Trials(random, random.uniform(0.3, 0.8))
    trials.add({"Placebo": 0.0, "Drug": 0.0}, random.integers(2, 4), 1000)
    return pa.fit(trials.network(), pa.Model(priors=pa.Priors(tau="half_normal(0.1)")), threads=1)


class Fault(NamedTuple):
    name: str
    check: str  # the threat that it is
    plant: Callable[[np.random.Generator], pa.Fit]


FAULTS = (
    Fault("One null result in ten published", "small_study", selected),
    Fault("An inconsistent loop", "inconsistency", loop),
    Fault("A conflict between designs", "inconsistency", designs),
    Fault("One outlying study", "influence", outlier),
    Fault("A prior on tau that decides the interval", "prior", narrow_tau),
)
_REFITTING: Iterable[str] = ("correction", "prior", "heterogeneity", "inconsistency", "influence", "small_study")


def false_claim(fault: Fault, seed: int) -> str:
    """The status against its threat of a claim that the drug differs from placebo; "none" if no such claim is made."""
    fit = fault.plant(np.random.default_rng([seed, 3]))
    claims = pa.audit(fit, skip=[name for name in _REFITTING if name != fault.check]).tables["claims"]
    own = claims[(claims["treatment"] == "Drug") & (claims["check"] == fault.check)]
    return next(iter(own.loc[own["claim"].isin(["better", "worse"]), "status"]), "none")
