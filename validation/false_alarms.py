"""How often the audit cries wolf on sound networks, reassures falsely on faulty ones, and names a planted fault.

Run as `python -m validation.false_alarms`. It fails if more than 5% of the sound networks get a serious finding, if
fewer than 70% of their plainly true claims hold against every threat, or if a false claim holds in more than 5% of the
networks with any planted fault. A run with the default counts is kept, for `python -m validation.page kept`.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

import polyarm as pa
from benchmarks.simulated import web
from polyarm.arrays import Floats
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import run_checks
from polyarm.checks.quick import designs
from polyarm.checks.refitting import inconsistency, influence
from polyarm.checks.refitting.splitting import directed_splits
from polyarm.data.geometry import studies_per_treatment
from polyarm.findings import most_serious_first
from polyarm.jobs.parallel import Failure, core_count, run_jobs
from validation.coverage import markdown_table
from validation.planted import FAULTS, false_claim

Value = TypeVar("Value")
Record = dict[str, Any]

RESULTS = Path(__file__).parent / "results" / "false_alarms.json"
MOST_FALSE_ALARMS, MOST_FALSE_REASSURANCE, LEAST_HOLDING = 0.05, 0.05, 0.7
PLAIN_Z, PLAIN_STUDIES = 5, 10
INCONSISTENCIES, OUTLIERS = (0.5, 1.0), (1.0, 2.0)  # on the link scale; the patients' SD is 2 for means
_STATUSES = ("holds", "open", "fails")
_KINDS = ("binomial", "normal", "binomial", "poisson", "contrast")


@dataclass(frozen=True, eq=False)
class Simulation:
    """4 to 8 treatments in 3 to 5 times as many studies, a fifth of them with three arms.

    A `rich` one has 2 to 5 treatments in 6 to 12 times as many studies.

    One network in four has no heterogeneity and is fitted with common effects; the rest have a tau of up to 0.4.
    """

    seed: int
    arms: pd.DataFrame
    predictor: Floats
    effects: Floats
    covariates: dict[str, NDArray[Any]] = field(default_factory=dict)  # each with a value for each arm

    @classmethod
    def of(cls, seed: int, *, rich: bool = False) -> "Simulation":
        random = np.random.default_rng([seed, 0])
        treatments = int(random.integers(2, 6) if rich else random.integers(4, 9))
        studies = treatments * int(random.integers(6, 13) if rich else random.integers(3, 6))
        design = web(studies, treatments, (2,) if treatments == 2 else (2, 2, 2, 2, 3), seed)
        study, treatment = np.repeat(np.arange(len(design)), list(map(len, design))), np.concatenate(design)
        tau = random.uniform(0, 0.4) * (seed % 4 > 0)
        baselines, effects = random.normal(-0.8, 0.5, len(design)), random.normal(0, 0.4, treatments)
        predictor = baselines[study] + effects[treatment]
        n = random.integers(50, 300, len(design))[study] + random.integers(0, 6, len(study))
        arms = pd.DataFrame({"study": [f"S{s}" for s in study], "treatment": [f"T{t}" for t in treatment], "n": n})
        return cls(seed, arms, predictor + random.normal(0, tau / np.sqrt(2), len(study)), effects)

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
        return pa.read(arms.assign(**self.covariates), better="higher", reference="T0")

    def fit(self) -> pa.Fit:
        return pa.fit(self.network(), pa.Model(effects="random" if self.seed % 4 else "common"), threads=1)

    def shifted(self, studies: Sequence[str], treatment: str, size: float) -> "Simulation":
        chosen = self.arms["study"].isin(studies) & (self.arms["treatment"] == treatment)
        return replace(self, predictor=self.predictor + size * (-1) ** (self.seed // 20) * chosen.to_numpy())


class Sound(NamedTuple):
    """Its findings' checks and severities; and for each plainly true claim, the threats that it is not safe from."""

    findings: set[tuple[str, str]]
    unmet: list[set[str]]


def sound(seed: int, *, rich: bool = False) -> Sound:
    simulation = Simulation.of(seed, rich=rich)
    audit = pa.audit(simulation.fit())
    direct = audit.tables["direct"].query("versus == 'T0'").set_index("treatment")["studies"]
    claims, unmet = audit.tables["claims"].query("claim != 'best' and status != 'holds'"), []
    for row in audit.fit.relative_effects().itertuples():
        truth = simulation.effects[int(row.treatment[1:])] - simulation.effects[0]
        if np.sign(truth) * row.mean / row.sd > PLAIN_Z and direct.get(row.treatment, 0) >= PLAIN_STUDIES:
            unmet.append(set(claims.loc[claims["treatment"] == row.treatment, "check"]))
    return Sound({(finding.check, finding.severity) for finding in audit.findings}, unmet)


def planted_inconsistency(size: float, seed: int) -> str | None:
    """One comparison's direct evidence is shifted. The severity of a finding that names it; None without a loop."""
    simulation = Simulation.of(seed)
    if not (splits := directed_splits(simulation.network(), pa.Model())):
        return None
    pair = splits[np.random.default_rng([seed, 2]).integers(len(splits))]
    studies = [str(name) for name, own in simulation.arms.groupby("study") if set(pair) <= set(own["treatment"])]
    findings = run_checks(
        [designs.CHECK, inconsistency.CHECK], Auditee(simulation.shifted(studies, pair[0], size).fit(), splits=splits)
    ).findings
    return next((item.severity for item in most_serious_first(findings) if set(pair) <= set(item.subjects)), "note")


def planted_outlier(size: float, seed: int) -> str:
    """One arm is shifted, in a study whose treatments are all in other studies too."""
    simulation = Simulation.of(seed)
    network, arms = simulation.network(), simulation.arms
    alone = arms["treatment"].isin(np.array(network.treatments)[studies_per_treatment(network) == 1])
    study, treatment, _ = arms[~alone.groupby(arms["study"]).transform("any")].sample(random_state=seed).iloc[0]
    findings = run_checks([influence.CHECK], Auditee(simulation.shifted([study], treatment, size).fit())).findings
    return next((item.severity for item in findings if item.check == "fit" and study in item.subjects), "note")


def each_seed(job: Callable[[int], Value], count: int) -> list[Value]:
    with ProcessPoolExecutor(core_count()) as executor:
        results = run_jobs([partial(job, seed) for seed in range(count)], executor, "Simulating")
    if failures := [f"{seed}: {item.message}" for seed, item in enumerate(results) if isinstance(item, Failure)]:
        raise RuntimeError("\n".join(failures))
    return [item for item in results if item is not None and not isinstance(item, Failure)]


def _false_alarms(name: str, found: list[Sound]) -> Record:
    counts = Counter(pair for item in found for pair in item.findings)
    checks = sorted({check for check, severity in counts if severity != "note"})
    unmet = [threats for item in found for threats in item.unmet]
    return {
        "name": name,
        "networks": len(found),
        "alarms": sum(any(severity == "serious" for _, severity in item.findings) for item in found),
        "checks": {check: [counts[check, "serious"], counts[check, "caution"]] for check in checks},
        "true_claims": len(unmet),
        "holding": unmet.count(set()),
        "unmet": dict(sorted(Counter(check for threats in unmet for check in threats).items())),
    }


def _false_reassurance(count: int) -> Iterator[Record]:
    for fault in FAULTS:
        seen = Counter(each_seed(partial(false_claim, fault), count))
        statuses = {status: seen[status] for status in _STATUSES}
        yield {"fault": fault.name, "networks": count, "false_claims": count - seen["none"], **statuses}


def _detection(count: int) -> Iterator[Record]:
    faults = {
        "One comparison's direct evidence is shifted": (planted_inconsistency, INCONSISTENCIES),
        "One arm of one study is shifted": (planted_outlier, OUTLIERS),
    }
    for name, (plant, sizes) in faults.items():
        for size in sizes:
            seen = Counter(each_seed(partial(plant, size), count))
            named = seen.total() - seen["note"]
            yield {"fault": name, "size": size, "networks": seen.total(), "named": named, "serious": seen["serious"]}


def measure(counts: dict[str, int]) -> Record:
    """A list of records for each part. A part with no networks has none."""
    results: Record = {"sound": [], "reassurance": [], "detection": []}
    for name in ("sound", "rich"):
        if counts[name]:
            results["sound"].append(_false_alarms(name, each_seed(partial(sound, rich=name == "rich"), counts[name])))
    if counts["faulty"]:
        results["reassurance"] = list(_false_reassurance(counts["faulty"]))
    if counts["planted"]:
        results["detection"] = list(_detection(counts["planted"]))
    return results


def passes(results: Record) -> bool:
    is_quiet = all(item["alarms"] <= MOST_FALSE_ALARMS * item["networks"] for item in results["sound"])
    holding = sum(item["holding"] for item in results["sound"])
    is_useful = holding >= LEAST_HOLDING * sum(item["true_claims"] for item in results["sound"])
    is_wary = all(item["holds"] <= MOST_FALSE_REASSURANCE * item["networks"] for item in results["reassurance"])
    return is_quiet and is_useful and is_wary


def _share(part: int, whole: int) -> str:
    return f"{part} ({part / whole:.1%})" if whole else "0"


def _sound_tables(records: list[Record]) -> Iterator[str]:
    header = ["Networks", "Count", "With a serious finding", "Plainly true claims", "Hold against every threat"]
    rows = []
    for item in records:
        alarms = _share(item["alarms"], item["networks"])
        holding = _share(item["holding"], item["true_claims"])
        rows.append([item["name"], item["networks"], alarms, item["true_claims"], holding])
    yield "False alarms and true claims, in networks without a fault."
    yield markdown_table(header, rows)

    header = ["Networks", "Check", "With a serious finding", "With a caution", "True claims that do not hold"]
    rows = [
        [item["name"], f"`{check}`", *item["checks"].get(check, [0, 0]), item["unmet"].get(check, 0)]
        for item in records
        for check in sorted({*item["checks"], *item["unmet"]})
    ]
    yield "The same networks, by check."
    yield markdown_table(header, rows)


def _reassurance_table(records: list[Record]) -> Iterator[str]:
    rows = []
    for item in records:
        holds = _share(item["holds"], item["false_claims"])
        rows.append([item["fault"], item["networks"], item["false_claims"], holds, item["open"], item["fails"]])
    yield "False reassurance: the answer on each false claim, against the threat that was planted."
    yield markdown_table(["Fault", "Networks", "False claims", "Hold", "Open", "Fail"], rows)


def _detection_table(records: list[Record]) -> Iterator[str]:
    rows = [[item["fault"], f"{item['size']:g}", item["networks"], item["named"], item["serious"]] for item in records]
    yield "Faults that are found. A size is on the link scale; for means, the patients' SD is 2."
    yield markdown_table(["Fault", "Size", "Networks", "Named in a finding", "In a serious one"], rows)


def tables(results: Record) -> str:
    """Of what `measure` gave, each under its caption."""
    parts = {"sound": _sound_tables, "reassurance": _reassurance_table, "detection": _detection_table}
    return "\n\n".join(text for name, show in parts.items() if results[name] for text in show(results[name]))


def main(command: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sound", type=int, default=200, help="networks without a fault (default: 200)")
    parser.add_argument("--rich", type=int, default=200, help="and with many studies a comparison (default: 200)")
    parser.add_argument("--faulty", type=int, default=200, help="networks for each false claim (default: 200)")
    parser.add_argument("--planted", type=int, default=100, help="networks for each fault to name (default: 100)")
    counts = vars(parser.parse_args(command))
    results = measure(counts)
    if all(count == parser.get_default(name) for name, count in counts.items()):
        RESULTS.write_text(json.dumps(results, indent=1) + "\n", "utf-8")
    print(tables(results))
    return int(not passes(results))


if __name__ == "__main__":
    sys.exit(main())
