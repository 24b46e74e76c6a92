"""The errors of the `hazards` check on simulated networks of curves: `python -m validation.survival_audit`.

A network has 2 to 5 treatments and 2 to 7 studies of 60 to 400 patients an arm. Its hazards are Weibull, log-logistic
or bathtub-shaped, with a median of about 12 months. Censoring is light or heavy. A third of the networks have times in
whole months, a quarter delayed entry, and half a tau of 0.2; half of those are fitted with common effects all the same.

Crossing curves each lie above the other by at least 8 points. That is less than a standard error in the smallest
trials, so they count as clear if both gaps are also 1.5 standard errors of one trial. With "no gain" the restricted
means are equal at the end of follow-up, but so many patients drop out that the hazard ratio favours B.

Only this check is run. Its refits are made for the false claims, and for `--refits` of the proportional networks.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import polyarm as pa
from polyarm.arrays import Floats
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import run_checks
from polyarm.checks.survival import hazards
from polyarm.model.options import Sampling
from polyarm.results.fitting import fit_with
from validation.coverage import markdown_head, markdown_line

RESULTS = Path(__file__).parent / "results" / "survival_audit.json"
MOST_FALSE, LEAST_FOUND = 0.1, 0.9
GRID = np.concatenate([[0.0], np.geomspace(1e-3, 1, 60)[:-1], np.linspace(1, 300, 1200)])  # months
LEAST_GAP, CLEAR_ERRORS = 0.08, 1.5
BASELINES: dict[str, Callable[[Floats, float], Floats]] = {  # cumulative hazards, of time over the median and a shape
    "Weibull": lambda t, shape: np.log(2) * t**shape,
    "log-logistic": lambda t, shape: np.log1p(t ** (1 + shape)),
    "bathtub": lambda t, shape: 0.5 * t**0.5 + 0.2 * t ** (1 + shape),
}
KINDS = {  # and how many networks of each
    "proportional": 200,
    "proportional, adjusted": 50,
    "constant time ratio": 50,
    "crossing": 100,
    "crossing in one study": 100,
    "no gain": 30,
}
_SOUND = ("proportional", "proportional, adjusted", "constant time ratio")


@dataclass(frozen=True)
class Setting:
    baseline: str
    size: int
    length: float  # of follow-up, of which the last half is lost to some
    has_ties: bool
    has_entry: bool
    tau: float
    effects: str
    dropout: float = 100.0  # its mean time
    gap: float = 0.0  # the largest of its crossing studies

    @classmethod
    def drawn(cls, random: np.random.Generator) -> "Setting":
        tau = float(random.choice([0.0, 0.2]))
        return cls(
            baseline=str(random.choice(list(BASELINES))),
            size=int(random.choice([60, 150, 400])),
            length=float(random.choice([24, 48])),
            has_ties=random.random() < 1 / 3,
            has_entry=random.random() < 1 / 4,
            tau=tau,
            effects="random" if tau and random.random() < 0.5 else "common",
        )


def _changed(control: Floats, early: float, late: float, turn: float) -> Floats:
    """With one hazard ratio until the control's cumulative hazard is `turn`, and another after."""
    return np.asarray(early * np.minimum(control, turn) + late * np.maximum(control - turn, 0))


def _gap(control: Floats, treated: Floats, length: float) -> float:
    """The lesser of the most by which each curve is above the other, in the first three quarters of follow-up."""
    gaps = (np.exp(-treated) - np.exp(-control))[0.75 * length >= GRID]
    return float(min(gaps.max(), -gaps.min()))


def _crossing(control: Floats, length: float, random: np.random.Generator) -> Floats:
    while True:
        ratios = np.exp(random.uniform([0.3, -1.6], [1.1, -0.4]) * random.choice([-1, 1]))
        treated = _changed(control, ratios[0], ratios[1], random.uniform(0.05, 0.6))
        if _gap(control, treated, length) >= LEAST_GAP:
            return treated


def _without_gain(control: Floats, length: float, random: np.random.Generator) -> Floats:
    """Early benefit, and just the later harm that undoes it."""
    early, within = random.uniform(0.4, 0.7), length >= GRID
    low, high = 1.0, 100.0
    for _ in range(30):
        middle = (low + high) / 2
        gaps = np.exp(-_changed(control, early, middle, 0.7)) - np.exp(-control)
        low, high = (middle, high) if np.trapezoid(gaps[within], GRID[within]) > 0 else (low, middle)
    return _changed(control, early, high, 0.7)


def patients(cumulative: Floats, setting: Setting, random: np.random.Generator, slope: float = 0.0) -> pd.DataFrame:
    """Of one arm. `slope` is the log hazard ratio of a standard normal covariate."""
    x = random.normal(size=setting.size)
    event = np.interp(random.exponential(size=setting.size) * np.exp(-slope * x), cumulative, GRID)
    end = np.minimum(
        random.uniform(0.5, 1, setting.size) * setting.length, random.exponential(setting.dropout, setting.size)
    )
    table = pd.DataFrame({"time": np.minimum(event, end), "status": 1 * (event <= end), "x": x})
    if setting.has_ties:
        table["time"] = np.ceil(table["time"])
    if setting.has_entry and not slope:
        table["entry"] = random.integers(0, 5, setting.size).astype(float)
        table = table[table["entry"] < table["time"]]
    return table


def _designs(random: np.random.Generator, least: int) -> list[list[int]]:
    """A tree, and then any pairs or triples."""
    count = int(random.integers(2, 6))
    designs = [[int(random.integers(t)), t] for t in range(1, count)]
    for _ in range(max(int(random.integers(1, 4)), least - len(designs))):
        designs.append(sorted(random.choice(count, min(random.choice([2, 2, 3]), count), replace=False).tolist()))
    return designs


def simulated(kind: str, seed: int) -> tuple[pa.Network, pa.Model, Setting]:
    """Any fault is in treatment B. With "no gain", every study compares it with A."""
    random = np.random.default_rng([seed, list(KINDS).index(kind)])
    setting, tables, summaries = Setting.drawn(random), [], []
    designs, effects = _designs(random, 4 if kind == "crossing in one study" else 2), random.normal(-0.3, 0.3, 5)
    effects[0] = 0.0
    if kind == "no gain":
        designs = [[0, 1]] * len(designs)
        setting = replace(setting, size=400, length=48.0, effects="common", dropout=12.0)
    crossing_seed = int(random.integers(2**32))
    for s, design in enumerate(designs):
        times, shape = GRID / random.uniform(9, 15), random.uniform(0.7, 1.5)
        control = BASELINES[setting.baseline](times, shape)
        for t in design:
            ratio = np.exp(effects[t] + random.normal(0, setting.tau / 2**0.5))
            cumulative = ratio * control
            if kind == "constant time ratio":
                cumulative = BASELINES[setting.baseline](ratio * times, shape)
            elif kind == "no gain":
                cumulative = (
                    _without_gain(control, setting.length, np.random.default_rng(crossing_seed)) if t else control
                )
            elif kind == "crossing" or (kind == "crossing in one study" and s == 0):
                if t == 1:
                    cumulative = _crossing(control, setting.length, np.random.default_rng(crossing_seed))
                    if 0 in design:
                        setting = replace(setting, gap=max(setting.gap, _gap(control, cumulative, setting.length)))
                elif t == 0:
                    cumulative = control
            labels = {"study": f"S{s + 1}", "treatment": "ABCDE"[t]}
            is_adjusted = kind == "proportional, adjusted"
            table = patients(cumulative, setting, random, 1.0 if is_adjusted else 0.0).assign(**labels)
            if is_adjusted and s % 2:
                summaries.append(labels | {"x_mean": table["x"].mean(), "x_sd": table["x"].std()})
            tables.append(table if is_adjusted and not s % 2 else table.drop(columns="x"))
    options: dict[str, Any] = {"effects": setting.effects}
    sources = [pd.concat(tables)]
    if summaries:
        sources = [pd.concat([own for own in tables if ("x" in own) == has]) for has in (True, False)]
        sources.append(pd.DataFrame(summaries))
        options["prognostic"] = "~ x"
    if kind == "constant time ratio":
        options["survival"] = str(random.choice(["log_normal", "log_logistic", "generalised_gamma"]))
    return pa.read(sources, reference="A", better="lower"), pa.Model(**options), setting


def examined(kind: str, seed: int, refits: bool) -> dict[str, Any]:
    network, model, setting = simulated(kind, seed)
    sampling = Sampling(draws=500, seed=seed, ess=200, threads=1)
    if not refits:  # the tests take a few draws at most
        sampling = replace(sampling, chains=1, draws=50)
    auditee = Auditee(fit_with(network, model, sampling))
    outcome = run_checks([hazards.TESTS], auditee)
    record = {"kind": kind, "size": setting.size, "unasked": bool(outcome.findings)}
    record["clear"] = setting.gap >= CLEAR_ERRORS * (0.5 / setting.size) ** 0.5
    statuses = []
    if refits:
        refitted = run_checks([hazards.REFITS], auditee)
        outcome.findings += refitted.findings
        statuses = [item.status for item in refitted.judgements if item.claim.sign]
        record["fails"] = any(item.status == "fails" for item in refitted.judgements)
    own = [item for item in outcome.findings if item.check == "hazards"]
    return record | {
        "found": bool(own) or record.get("fails", False),
        "serious": any(item.severity == "serious" for item in own),
        "named": any("B" in item.subjects for item in own),
        "refitted": refits,
        "claims": len(statuses),
        "hold": statuses.count("holds"),
        "incomplete": bool(auditee.lost) or len(own) < len(outcome.findings),
    }


def _summary(name: str, rows: pd.DataFrame) -> dict[str, Any]:
    counts = rows[["unasked", "found", "serious", "named", "refitted", "claims", "hold", "incomplete"]].sum()
    return {"networks": name, "count": len(rows), **{str(key): int(value) for key, value in counts.items()}}


def table(records: Sequence[dict[str, Any]]) -> str:
    header = ["Networks", "Count", "In the fit", "With the audit", "Serious", "Naming B"]
    header += ["Refitted", "Claims", "Hold", "Incomplete"]
    return "\n".join([markdown_head(*header), *(markdown_line(list(record.values())) for record in records)])


def main(command: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="Of the networks. A run of fewer is not kept.")
    parser.add_argument("--first", type=int, default=0, help="The first seed. A run from another is not kept.")
    parser.add_argument("--refits", type=int, default=KINDS["proportional"], help="Proportional networks to refit.")
    arguments = parser.parse_args(command)
    records, passed = [], True
    for kind, count in KINDS.items():
        seeds = range(arguments.first, arguments.first + round(count * arguments.share))
        most = {"proportional": arguments.refits, "no gain": count}.get(kind, 0)
        with ProcessPoolExecutor() as executor:
            rows = pd.DataFrame(executor.map(partial(examined, kind), seeds, np.arange(len(seeds)) < most))
        records.append(_summary(kind, rows))
        print(f"{kind}: {rows['found'].sum()} of {len(rows)}", flush=True)
        if kind in _SOUND:
            passed &= rows["found"].mean() <= MOST_FALSE
        elif kind != "no gain":
            passed &= rows["found"][rows["clear"]].mean() >= LEAST_FOUND
            records.append(_summary(f"{kind}, clear", rows[rows["clear"]]))
            records += [_summary(f"{kind}, {size} an arm", own) for size, own in rows.groupby("size")]
    print(table(records))
    if arguments.share == 1 and not arguments.first:
        RESULTS.write_text(json.dumps(records, indent=1) + "\n", "utf-8")
    return int(not passed)


if __name__ == "__main__":
    raise SystemExit(main())
