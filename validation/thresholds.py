"""Each threshold beside refits with that bias: `python -m validation.thresholds`.

A claim should stand with 0.9 times its reported bias and be changed with 1.1 times it. Each refit has 40,000 draws, as
has the fit. A threshold is `unresolved` if it misses by no more than three Monte Carlo errors of the claim's edge, as
happens where a claim is already at its edge; any other miss fails the run.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import polyarm as pa
from polyarm.checks.auditee import Auditee
from polyarm.checks.certainty import bias_thresholds
from polyarm.checks.check import run_checks
from polyarm.likelihoods.means.continuous import pooled_sd
from validation.cases import REFERENCE
from validation.coverage import markdown_head, markdown_line

DRAWS = 10_000
# The file, how it is read, and the model's options.
NETWORKS: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "smoking: odds": ("smoking", {"better": "higher"}, {}),
    "smoking: equivalence": ("smoking", {"better": "higher"}, {"important": 2.5, "focus": "Self-help"}),
    "smoking: risk ratios": ("smoking", {"better": "higher", "measure": "rr"}, {}),
    "blocker: pairwise": ("blocker", {"better": "lower"}, {}),
    "magnesium: few events": ("magnesium", {"better": "lower"}, {}),
    "thrombolytics: large trials": ("thrombolytics", {"better": "lower"}, {}),
    "diabetes: hazards": ("diabetes", {"better": "lower"}, {}),
    "dietary fat: rates": ("dietary_fat", {"better": "lower"}, {}),
    "BCG: regression": ("bcg_vaccine", {"better": "lower"}, {"regression": "~ latitude"}),
    "Parkinson's: means": ("parkinsons_arm", {"better": "lower"}, {}),
    "Parkinson's: standardised": ("parkinsons_arm", {"better": "lower", "measure": "smd"}, {}),
    "Parkinson's: contrasts": ("parkinsons_contrast", {"better": "lower"}, {}),
    "Parkinson's: mixed": ("parkinsons_mixed", {"better": "lower"}, {}),
}


KINDS = ("counts", "counts", "sparse counts", "means", "contrasts", "ratios of means")


def simulated(seed: int) -> pa.Network:
    """Of 2 to 5 treatments and up to 24 studies, with 20 to 400 patients an arm. The seed chooses its kind in turn."""
    random, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    count = random.integers(2, 6)
    studies = random.integers(count + 2, 25)
    tau = random.choice([0, 0.15, 0.4])
    effects, rows = np.r_[0, random.normal(0, 0.5, count - 1)], []
    for study in range(studies):
        arms = [0, study + 1]
        if study >= count - 1:
            arms = random.choice(count, min(count, 2 + (random.random() < 0.2)), replace=False)
        baseline = random.normal(-3 if kind == "sparse counts" else -1, 0.5)
        n = int(np.exp(random.uniform(3, 6)))
        estimates = []
        for treatment in arms:
            true = effects[treatment] + random.normal(0, tau / np.sqrt(2))
            if "counts" in kind:
                numbers = {"events": random.binomial(n, expit(baseline + true)), "n": n}
            elif kind == "contrasts":
                estimates.append(true + random.normal(0, 2 / np.sqrt(n)))
                numbers = {"diff": estimates[-1] - estimates[0], "se": np.sqrt(8 / n)}
                if len(estimates) == 1:
                    numbers = {"diff": np.nan, "se": np.sqrt(4 / n)}
            else:
                patients = random.normal(10 + 2 * true, 4, n)
                numbers = {"mean": patients.mean(), "sd": patients.std(ddof=1), "n": n}
            rows.append({"study": f"S{study}", "treatment": f"T{treatment}", **numbers})
    measure = "rom" if kind == "ratios of means" else None
    return pa.read(pd.DataFrame(rows), reference="T0", better="higher", measure=measure)


def _networks(names: Sequence[str], simulations: int) -> Iterator[tuple[str, pa.Network, dict[str, Any]]]:
    for name in names:
        file, reading, options = NETWORKS[name]
        yield name, pa.read(REFERENCE / "data" / f"{file}.csv", **reading), options
    for seed in range(simulations):
        yield f"simulated {seed}: {KINDS[seed % len(KINDS)]}", simulated(seed), {}


def thresholds_of(fit: pa.Fit) -> pd.DataFrame:
    return run_checks([bias_thresholds.CHECK], Auditee(fit)).tables["thresholds"]


def with_bias(fit: pa.Fit, row: Any, multiple: float) -> pa.Network:
    """The bias applied as the manual says. Events are left fractional."""
    network, scale, bias = fit.network, fit.design.scale, multiple * row.bias
    in_study = network.study == network.studies.index(row.study)
    arm = in_study & (network.treatment == network.treatments.index(row.arm))
    if row.quantity == "contrast":
        diff = network.diff + bias * arm
        return replace(network, diff=diff - diff[network.first_arm][network.study])
    arm &= getattr(network, row.quantity) == row.observed
    if row.quantity == "events":
        size = fit.design.likelihood.sizes(network)
        events = network.events.copy()
        events[arm] = size[arm] * scale.function.inverse(scale.function.of(events[arm] / size[arm]) + bias)
        return replace(network, events=np.minimum(events, size) if scale.gives_risks else events)
    if scale.is_ratio:
        factor = np.exp(bias * arm)
        return replace(network, mean=network.mean * factor, sd=network.sd * factor, se=network.se * factor)
    return replace(network, mean=network.mean + bias * arm * (pooled_sd(network) if scale.is_standardised else 1))


def past_the_edge(fit: pa.Fit, row: Any, multiple: float, draws: int = DRAWS) -> tuple[float, float]:
    """How far a refit is past the edge at which the claim changes, and the Monte Carlo error of that."""
    refit = pa.fit(with_bias(fit, row, multiple), fit.model, draws=draws)
    (effect,) = refit.contrast(row.treatment, row.rival).itertuples()
    (before,) = fit.contrast(row.treatment, row.rival).itertuples()
    important = fit.model.important or 1.0
    margin = np.log(important) if fit.design.scale.is_ratio else important
    inside = min(effect.lower + margin, margin - effect.upper)
    past = {
        "overtaken": -np.sign(before.median) * effect.median,
        "undecided": -effect.lower if before.median > 0 else effect.upper,
        "equivalent": inside,
        "not equivalent": -inside,
    }.get(row.becomes, max(effect.lower, -effect.upper))
    # The error of a normal's 2.5% quantile is 2.67 SDs over the root of the effective draws; the fit has its own.
    errors = [2.67 * each.sd / np.sqrt(each.ess_tail) for each in (effect, before)]
    return float(past), float(np.hypot(*errors))


def judged(fit: pa.Fit) -> Iterator[dict[str, Any]]:
    for row in thresholds_of(fit).itertuples():
        record = {"treatment": row.treatment, "claim": row.claim, "bias": row.bias, "result": "none"}
        if row.study is not None:
            (short, error), (long, _) = (past_the_edge(fit, row, multiple) for multiple in (0.9, 1.1))
            miss = max(short, -long)
            record["result"] = "within" if miss <= 0 else "unresolved" if miss < 3 * error else "missed"
            record["error"] = 0.2 * short / (short - long) - 0.1
        yield record


def main(command: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(NETWORKS), metavar="NETWORK")
    parser.add_argument("--simulated", type=int, default=24, help="How many simulated networks follow those named.")
    parser.add_argument("--each", action="store_true", help="Print every threshold.")
    arguments = parser.parse_args(command)
    results = ("within", "unresolved", "missed", "none")
    print(markdown_head("Network", "Effects", "Within 10%", "Unresolved", "Missed", "No threshold", "Median error"))
    missed = 0
    for name, network, options in _networks(arguments.names, arguments.simulated):
        for effects in ("common", "random"):
            table = pd.DataFrame(judged(pa.fit(network, pa.Model(effects=effects, **options), draws=DRAWS)))
            counts = [int((table["result"] == result).sum()) for result in results]
            error = f"{table['error'].abs().median():.1%}" if "error" in table else ""
            print(markdown_line([name, effects, *counts, error]), flush=True)
            if arguments.each:
                print(table.to_string(header=False))
            missed += counts[2]
    return int(missed > 0)


if __name__ == "__main__":
    raise SystemExit(main())
