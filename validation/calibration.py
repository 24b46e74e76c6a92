"""Simulation-based calibration (Talts et al. 2018): `python -m validation.calibration [--simulations N] [NAME ...]`.

Parameters are drawn from the prior, and data from them. If the posterior is right, the rank of each true value among
its draws is uniform. Each quantity's ranks get three tests: of their mean, of their spread, and by chi-squared.
"""

import argparse
import json
import zlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

import polyarm as pa
from polyarm.model.options import Sampling
from polyarm.results.fitting import fit_with
from validation import simulating, simulating_patients, survival_calibration
from validation.simulating import SCENARIOS, Scenario
from validation.simulating_patients import PATIENT_SCENARIOS
from validation.survival_calibration import SURVIVAL_SCENARIOS, timing_held

RESULTS = Path(__file__).parent / "results" / "calibration.json"
RANKS = 100  # from 99 draws, thinned
FEWEST_KEPT = 400  # simulations
LEVEL = 0.01  # for all the tests of a run together

# Without the Jacobian of log tau, a gamma prior acts as one whose shape is 1 less. So this fit is that error, exactly.
PLANTED = "planted error: no Jacobian for tau"
_PLANTED_TRUTH = Scenario(tau=pa.Gamma(2, 6), patients=30)
_PLANTED_MODEL = replace(_PLANTED_TRUTH, tau=pa.Gamma(1, 6)).model
NAMES = [*SCENARIOS, *PATIENT_SCENARIOS, *SURVIVAL_SCENARIOS, PLANTED]


@dataclass(frozen=True)
class Calibration:
    """`p_value` is the smallest over the scenario's tests, times their number. `coverage` is of the central 90%."""

    scenario: str
    simulations: int
    quantities: list[str]
    p_value: float
    worst: str
    coverage: float
    unreliable: int


def _p_values(ranks: np.ndarray) -> list[float]:
    scores = stats.norm.ppf((np.arange(RANKS) + 0.5) / RANKS)
    moments = [(power[ranks].mean() - power.mean()) / power.std() for power in (scores, scores**2)]
    counts = np.bincount(ranks * 10 // RANKS, minlength=10)
    return [*(2 * stats.norm.sf(np.abs(moments) * np.sqrt(len(ranks)))), stats.chisquare(counts).pvalue]


def calibrate(name: str, simulations: int, draws: int = 750) -> Calibration:
    scenario = {**SCENARIOS, **PATIENT_SCENARIOS, **SURVIVAL_SCENARIOS, PLANTED: _PLANTED_TRUTH}[name]
    model = _PLANTED_MODEL if name == PLANTED else scenario.model
    simulator = simulating_patients if name in PATIENT_SCENARIOS else simulating
    if name in SURVIVAL_SCENARIOS:
        simulator = survival_calibration
    ranks: dict[str, list[int]] = {}
    unreliable = 0
    for seed in range(simulations):
        network, truth = simulator.simulate(scenario, np.random.default_rng([zlib.crc32(name.encode()), seed]))
        with timing_held(name):
            fit = fit_with(network, model, Sampling(draws=draws, chains=2, seed=seed, threads=1, ess=100))
        unreliable += not fit.reliable
        for quantity, value in truth.items():
            flat = simulator.draws_of(fit, quantity).ravel()
            ranks.setdefault(quantity, []).append(int((flat[:: len(flat) // (RANKS - 1)][: RANKS - 1] < value).sum()))
    p_values = {quantity: _p_values(np.array(found)) for quantity, found in ranks.items()}
    worst = min(p_values, key=lambda quantity: min(p_values[quantity]))
    inside = np.abs(np.array(list(ranks.values())) - (RANKS - 1) / 2) < 0.45 * RANKS
    adjusted = min(float(min(p_values[worst])) * sum(map(len, p_values.values())), 1.0)
    return Calibration(name, simulations, list(ranks), adjusted, worst, float(inside.mean()), unreliable)


def _keep(result: Calibration) -> None:
    kept = {item["scenario"]: item for item in [*json.loads(RESULTS.read_text("utf-8")), asdict(result)]}
    RESULTS.write_text(json.dumps([kept[name] for name in NAMES if name in kept], indent=1) + "\n", "utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="Scenarios; by default all.")
    parser.add_argument("--simulations", type=int, default=1000, help=f"A run of under {FEWEST_KEPT} is not kept.")
    parser.add_argument("--workers", type=int, help="Processes. Default: one a core.")
    arguments = parser.parse_args()
    names, results = arguments.names or NAMES, []
    with ProcessPoolExecutor(arguments.workers) as pool:
        for result in pool.map(partial(calibrate, simulations=arguments.simulations), names):
            print(result, flush=True)
            results.append(result)
            if arguments.simulations >= FEWEST_KEPT:
                _keep(result)
    return int(any((result.p_value < LEVEL / len(names)) != (result.scenario == PLANTED) for result in results))


if __name__ == "__main__":
    raise SystemExit(main())
