"""How often the audit cries wolf on sound networks, and how often it finds a planted fault.

Run as `python -m validation.false_alarms`. It fails if more than 5% of the sound networks get a serious finding.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy.special import expit

import polyarm as pa
from benchmarks.simulated import web
from polyarm.arrays import Floats
from polyarm.checks.check import run_checks
from polyarm.checks.refitting import inconsistency, influence
from polyarm.checks.refitting.splitting import directed_splits
from polyarm.data.geometry import studies_per_treatment
from polyarm.jobs.parallel import Failure, run_jobs
from polyarm.refits.auditee import Auditee

Value = TypeVar("Value")

MOST_FALSE_ALARMS = 0.05
INCONSISTENCIES, OUTLIERS = (0.5, 1.0), (1.0, 2.0)  # on the link scale; the patients' SD is 2 for means
_KINDS = ("binomial", "normal", "binomial", "poisson", "contrast")


@dataclass(frozen=True, eq=False)
class Simulation:
    """4 to 8 treatments in 3 to 5 times as many studies, a fifth of them with three arms.

    One network in four has no heterogeneity and is fitted with common effects; the rest have a tau of up to 0.4.
    """

    seed: int
    arms: pd.DataFrame
    predictor: Floats

    @classmethod
    def of(cls, seed: int) -> "Simulation":
        random = np.random.default_rng([seed, 0])
        treatments = int(random.integers(4, 9))
        design = web(treatments * int(random.integers(3, 6)), treatments, seed=seed)
        study, treatment = np.repeat(np.arange(len(design)), list(map(len, design))), np.concatenate(design)
        tau = random.uniform(0, 0.4) * (seed % 4 > 0)
        predictor = random.normal(-0.8, 0.5, len(design))[study] + random.normal(0, 0.4, treatments)[treatment]
        n = random.integers(50, 300, len(design))[study] + random.integers(0, 6, len(study))
        arms = pd.DataFrame({"study": [f"S{s}" for s in study], "treatment": [f"T{t}" for t in treatment], "n": n})
        return cls(seed, arms, predictor + random.normal(0, tau / np.sqrt(2), len(study)))

    def network(self) -> pa.Network:
        random, arms, kind = np.random.default_rng([self.seed, 1]), self.arms, _KINDS[self.seed % len(_KINDS)]
        n, se = arms["n"].to_numpy(), 2 / np.sqrt(arms["n"])
        if kind == "binomial":
            arms = arms.assign(events=random.binomial(n, expit(self.predictor)))
        elif kind == "poisson":
            arms = arms.drop(columns="n").assign(events=random.poisson(n / 2 * np.exp(self.predictor)), exposure=n / 2)
        else:
            arms = arms.assign(mean=random.normal(self.predictor, se), se=se)
        if kind == "contrast":
            first, later = arms.groupby("study")[["mean", "se"]].transform("first"), arms["study"].duplicated()
            arms = arms[["study", "treatment"]].assign(
                diff=(arms["mean"] - first["mean"]).where(later), se=np.hypot(se, first["se"]).where(later, se)
            )
        return pa.read(arms, better="higher")

    def fit(self) -> pa.Fit:
        return pa.fit(self.network(), pa.Model(effects="random" if self.seed % 4 else "common"), threads=1)

    def shifted(self, studies: Sequence[str], treatment: str, size: float) -> "Simulation":
        chosen = self.arms["study"].isin(studies) & (self.arms["treatment"] == treatment)
        return replace(self, predictor=self.predictor + size * (-1) ** (self.seed // 20) * chosen.to_numpy())


def sound(seed: int) -> set[tuple[str, str]]:
    """The checks and severities of a sound network's findings."""
    return {(finding.check, finding.severity) for finding in pa.audit(Simulation.of(seed).fit()).findings}


def planted_inconsistency(size: float, seed: int) -> str | None:
    """One comparison's direct evidence is shifted. The severity of a finding that names it; None without a loop."""
    simulation = Simulation.of(seed)
    if not (splits := directed_splits(simulation.network(), pa.Model())):
        return None
    pair = splits[np.random.default_rng([seed, 2]).integers(len(splits))]
    studies = [str(name) for name, own in simulation.arms.groupby("study") if set(pair) <= set(own["treatment"])]
    findings = run_checks(
        [inconsistency.CHECK], Auditee(simulation.shifted(studies, pair[0], size).fit(), splits=splits)
    ).findings
    return next((item.severity for item in findings if set(pair) <= set(item.subjects)), "note")


def planted_outlier(size: float, seed: int) -> str:
    """One arm is shifted, in a study whose treatments are all in other studies too."""
    simulation = Simulation.of(seed)
    network, arms = simulation.network(), simulation.arms
    alone = arms["treatment"].isin(np.array(network.treatments)[studies_per_treatment(network) == 1])
    study, treatment, _ = arms[~alone.groupby(arms["study"]).transform("any")].sample(random_state=seed).iloc[0]
    findings = run_checks([influence.CHECK], Auditee(simulation.shifted([study], treatment, size).fit())).findings
    return next((item.severity for item in findings if item.check == "fit" and study in item.subjects), "note")


def _each(job: Callable[[int], Value], count: int) -> list[Value]:
    results = run_jobs([partial(job, seed) for seed in range(count)], None, "Simulating")
    if failures := [f"{seed}: {item.message}" for seed, item in enumerate(results) if isinstance(item, Failure)]:
        raise RuntimeError("\n".join(failures))
    return [item for item in results if item is not None and not isinstance(item, Failure)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sound", type=int, default=200, help="networks without a fault (default: 200)")
    parser.add_argument("--planted", type=int, default=100, help="networks for each planted fault (default: 100)")
    arguments = parser.parse_args()
    found = _each(sound, arguments.sound)
    counts = Counter(pair for pairs in found for pair in pairs)
    alarms = sum(any(severity == "serious" for _, severity in pairs) for pairs in found)
    print(
        f"{alarms} of {len(found)} sound networks have a serious finding.\n\n| Check | serious | caution "
        "|\n|---|---|---|"
    )
    for check in sorted({check for check, severity in counts if severity != "note"}):
        print(f"| `{check}` | {counts[check, 'serious']} | {counts[check, 'caution']} |", flush=True)
    print("\n| Planted | Size | Networks | Named in a finding | Of which serious |\n|---|---|---|---|---|")
    faults = {"inconsistency": (planted_inconsistency, INCONSISTENCIES), "outlier": (planted_outlier, OUTLIERS)}
    for name, (plant, sizes) in faults.items():
        for size in sizes if arguments.planted else ():
            seen = Counter(_each(partial(plant, size), arguments.planted))
            print(
                f"| {name} | {size:g} | {seen.total()} | {seen.total() - seen['note']} | {seen['serious']} |",
                flush=True,
            )
    return int(alarms > MOST_FALSE_ALARMS * len(found))


if __name__ == "__main__":
    sys.exit(main())
