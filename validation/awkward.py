"""Fit random networks of awkward shapes under the defaults: `python -m validation.awkward [--networks N]`.

Every fit must meet its convergence targets or say that it did not. None may crash, hang or give NaN.
"""

import argparse
import json
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import polyarm as pa

RESULTS = Path(__file__).parent / "results" / "awkward.json"
SHAPES = ("one study", "star", "chain", "all multi-arm", "random")
DATA = (
    "ordinary",
    "rare events",
    "all-zero studies",
    "events equal to n",
    "arms of a million",
    "huge tau",
    "tiny arms",
    "mixed sizes",
)
OUTCOMES = ("logit", "logit", "logit", "probit", "cloglog", "log", "poisson", "normal", "multinomial", "ordered")


def _designs(shape: str, random: np.random.Generator) -> list[list[int]]:
    count = int(random.integers(2, 9))
    if shape == "one study":
        return [list(range(min(count, 5)))]
    if shape == "all multi-arm":
        count += 2
        extra = [list(random.choice(count, random.integers(3, 5), replace=False)) for _ in range(random.integers(8))]
        return [[t, t + 1, t + 2] for t in range(count - 2)] + extra
    parents = {"star": lambda t: 0, "chain": lambda t: t - 1, "random": lambda t: int(random.integers(t))}[shape]
    designs = [[parents(t), t] for t in range(1, count) for _ in range(random.integers(1, 4))]
    return designs + [
        list(random.choice(count, 2, replace=False)) for _ in range(random.integers(12) * (shape == "random"))
    ]


def _arm(outcome: str, eta: float, n: int, random: np.random.Generator) -> dict[str, float]:
    if outcome == "normal":
        return {"mean": random.normal(np.clip(eta, -20, 20), n**-0.5), "sd": 1.0, "n": n}
    if outcome == "poisson":
        return {"events": random.poisson(n * np.exp(min(eta, 3))), "exposure": n}
    if outcome in ("multinomial", "ordered"):
        counts = random.multinomial(n, np.diff(special.expit(eta + np.array([-1.0, 0.0])), prepend=0, append=1))
        return dict(zip(("good", "fair", "poor"), counts, strict=True))
    return {"events": random.binomial(n, special.expit(eta)), "n": n}


def awkward_network(seed: int) -> tuple[pa.Network, pa.Model, tuple[str, str, str]]:
    random = np.random.default_rng(seed)
    shape, data = list(product(SHAPES, DATA))[seed % (len(SHAPES) * len(DATA))]
    outcome, designs = str(random.choice(OUTCOMES)), _designs(shape, random)
    levels, tau = random.normal(0, 0.7, 12), 4.0 if data == "huge tau" else abs(random.normal(0, 0.4))
    rows = []
    for study, design in enumerate(designs):
        baseline = random.normal(-5.5 if data == "rare events" else -1, 0.7)
        if data in ("all-zero studies", "events equal to n") and random.random() < 0.4:
            baseline = -40 if data == "all-zero studies" else 40
        sizes = {
            "arms of a million": 10**6,
            "tiny arms": random.integers(2, 7),
            "mixed sizes": 10 ** random.uniform(1, 6),
        }
        n = int(sizes.get(data, random.integers(20, 300)))
        for t in design:
            arm = _arm(outcome, baseline + levels[t] + random.normal(0, tau / np.sqrt(2)), n, random)
            rows.append({"study": f"S{study}", "treatment": f"T{t}", **arm})
    options: dict[str, Any] = {"better": "higher", "repeated_arms": True}
    if outcome in ("multinomial", "ordered"):
        options |= {"categories": ["good", "fair", "poor"], "likelihood": outcome}
    link = outcome if outcome in ("probit", "cloglog", "log") else None
    model = pa.Model(effects="common" if random.random() < 0.2 else "random", link=link)
    return pa.read(pd.DataFrame(rows), **options), model, (shape, data, outcome)


def try_network(seed: int) -> dict[str, Any]:
    """`status` is converged, flagged (it said that it fell short), unreliable (it said not to use it) or fault."""
    network, model, (shape, data, outcome) = awkward_network(seed)
    record, started = {"seed": seed, "shape": shape, "data": data, "outcome": outcome}, time.process_time()
    try:
        fit = pa.fit(network, model, threads=1)
        record |= {"seconds": time.process_time() - started, "run": str(fit.run)}
        tables = [fit.relative_effects(), fit.heterogeneity(), fit.absolute()]
        finite = all(
            np.isfinite(table[["mean", "sd", "lower", "upper", "rhat"]].to_numpy(float)).all() for table in tables
        )
        finite &= bool(np.isfinite(list(fit.dic().values())).all() and np.isfinite(fit.ranks()["sucra"]).all())
        json.dumps(fit.to_dict(), allow_nan=False), repr(fit)
    except Exception:
        return record | {"status": "fault", "run": traceback.format_exc()}
    met = fit.run.ess >= 1000 and fit.run.rhat <= 1.01 and fit.reliable
    said = any(finding.check == "sampling" for finding in fit.findings)
    status = (
        "fault"
        if not finite or not (met or said)
        else "converged"
        if met
        else "flagged"
        if fit.reliable
        else "unreliable"
    )
    return record | {"status": status, "diverged": fit.run.divergences > 0, "unbounded": bool(fit.unbounded)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="The first seed.")
    arguments, records = parser.parse_args(), []
    with ProcessPoolExecutor() as pool:
        for record in pool.map(try_network, range(arguments.first, arguments.first + arguments.networks)):
            records.append(record)
            if record["status"] != "converged" or record["seconds"] > 5:
                print(record, flush=True)
    seconds = [record["seconds"] for record in records if "seconds" in record]
    summary = {
        "networks": len(records),
        "first_seed": arguments.first,
        **Counter(record["status"] for record in records),
        "with_divergences": sum(record.get("diverged", False) for record in records),
        "with_unbounded_effects": sum(record.get("unbounded", False) for record in records),
        "median_seconds": float(np.median(seconds)),
        "longest_seconds": max(seconds),
    }
    print(summary)
    if len(records) >= 1000:
        RESULTS.write_text(json.dumps(summary, indent=1) + "\n")
    return int("fault" in summary)


if __name__ == "__main__":
    raise SystemExit(main())
