"""The speed of single trials: a long run and the leak sweep of the three-arm example, large trials, and planning."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import polyarm as pa
from benchmarks.measuring import EXAMPLES, duration, print_header, print_machine, print_row, verdict


def _patients(count: int) -> pd.DataFrame:
    random = np.random.default_rng(1)
    arm, age = random.choice(list("ABC"), count), random.normal(60, 10, count)
    effect = 0.5 * (arm == "B") + 0.03 * (age - 60)
    outcomes = {"cured": random.binomial(1, 1 / (1 + np.exp(-effect))), "score": random.normal(effect)}
    return pd.DataFrame({"arm": arm, "age": age, "years": age.round(), **outcomes})


def _measure(name: str, work: Callable[[], object], target: float | None = None) -> None:
    start, processor = time.perf_counter(), time.process_time()
    work()
    seconds = time.perf_counter() - start
    met = verdict(f"under {target:g} s", seconds < target) if target else ""
    print_row(name, duration(seconds), duration(time.process_time() - processor), met)


def main() -> None:
    print_machine()
    three_arms = partial(pa.fit_trial, "events ~ arm", EXAMPLES / "three_arm.csv", n="n")
    three_arms(prior_on="centred").to_dict()  # so that every figure is warm
    print_header("Single trials", "Task", "Elapsed", "CPU", "Target")
    for placement in ("arms", "centred"):
        fit = partial(three_arms, prior_on=placement)
        _measure(
            f"Three arms, `{placement}`: 4,000,000 draws and every contrast",
            lambda fit=fit: fit(draws=10**6).contrasts(),
            5,
        )
        _measure(f"Three arms, `{placement}`: a fit and the eleven-point sweep", lambda fit=fit: fit().leak(), 1)
    patients = _patients(10**6)
    for formula, rows in (("cured ~ arm + years", 10**6), ("score ~ arm + age", 10**6), ("cured ~ arm + age", 10**4)):
        work = partial(pa.fit_trial, formula, patients[:rows], method="ml")
        _measure(f"`{formula}`, {rows:,} patients, every table", lambda work=work: work().to_dict())
    plan = partial(pa.plan_trial, {"Control": 0.3, "A": 0.4, "B": 0.45}, 150, better="higher")
    _measure("Power and type I error of three arms, 2,000 trials each", plan)


if __name__ == "__main__":
    main()
