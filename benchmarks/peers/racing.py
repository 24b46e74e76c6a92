"""One sampler's speed on one case, and how far two samplers' posteriors differ.

The work between runs keeps to one BLAS thread, since idle ones would spin on into the next run's CPU time.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import polyarm as pa
from benchmarks.measuring import smallest_ess
from benchmarks.peers.cases import Case
from benchmarks.peers.formulation import Arrays, Sampled
from polyarm.jobs.blas import one_blas_thread

CHAINS = 4
MOST_SEEDS = 5
MOST_ERRORS = 4.5  # a whole run compares about 5,000 means and SDs, so chance passes this in 3% of runs
_FEW_DIVERGENCES = 0.0005  # of the draws
LEAST_ESS = 200  # below which a Monte Carlo error is itself too rough to judge by


@dataclass(frozen=True)
class Result:
    """Of one or more seeds. `draws` has the chains of them all."""

    draws: Arrays
    ess: float
    seconds: float
    divergences: int

    @property
    def speed(self) -> float:
        return self.ess / self.seconds

    @property
    def sound(self) -> bool:
        """Whether to hold polyarm's posterior to this one. Its speed counts either way."""
        count = next(iter(self.draws.values())).size
        return self.ess >= LEAST_ESS and self.divergences <= _FEW_DIVERGENCES * count


def _stacked(draws: Arrays) -> np.ndarray:
    return np.dstack([draws[name] for name in sorted(draws)])


def measure(run: Callable[[int], Sampled], seconds: float) -> Result:
    """Run further seeds until they have taken `seconds` together, since one short run is a noisy measure."""
    runs = [run(1)]
    while len(runs) < MOST_SEEDS and sum(done.seconds for done in runs) < seconds:
        runs.append(run(len(runs) + 1))
    return Result(
        draws={name: np.vstack([done.draws[name] for done in runs]) for name in runs[0].draws},
        ess=sum(smallest_ess(_stacked(done.draws)) for done in runs),
        seconds=sum(done.seconds for done in runs),
        divergences=sum(done.divergences for done in runs),
    )


def _moments(draws: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Means and SDs, and their MCSEs. That of an SD needs the ESS of the squares, which arviz-stats 0.8 omits."""
    from arviz_stats.base import array_stats

    values = _stacked(draws)
    mean, sd = values.mean(axis=(0, 1)), values.std(axis=(0, 1))
    series = values, (values - mean) ** 2 / (2 * sd)
    errors = [array_stats.mcse(each, chain_axis=0, draw_axis=1, method="mean") for each in series]
    return np.array([mean, sd]), np.array(errors)


@one_blas_thread()
def differences(one: Result, other: Result) -> np.ndarray:
    """Of the posterior means and then SDs, by the quantities' sorted names, in combined Monte Carlo standard errors."""
    if one.draws.keys() != other.draws.keys():
        raise ValueError(f"Only one of the samplers reports {sorted(one.draws.keys() ^ other.draws.keys())}.")
    (first, first_error), (second, second_error) = _moments(one.draws), _moments(other.draws)
    return np.abs(first - second) / np.hypot(first_error, second_error)


def disagreement(one: Result, other: Result) -> float:
    """The largest of the `differences`."""
    return float(differences(one, other).max())


@one_blas_thread()
def _quantities(fit: pa.Fit) -> Arrays:
    posterior, network, regression = fit.posterior, fit.network, fit.design.regression
    names, spreads = [spread.name for spread in fit.design.spreads], posterior.spreads()
    found = {name: spreads[:, :, k] for k, name in enumerate(names) if not name.startswith("correlation")}
    width = fit.design.effect_width
    for t, name in enumerate(network.treatments):
        if name != network.reference:
            found |= {name + f"[{k}]" * (width > 1): posterior.levels[:, :, t, k] for k in range(width)}
    if regression:
        for name, row in fit.design.terms.reported.items():
            found[name] = posterior.combine(row[None])[:, :, 0, 0]
    return found


def polyarm_runner(case: Case, draws: int) -> Callable[[int], Sampled]:
    return fit_runner(case.network(), case.model(), draws)


def check_runner(case: Case, draws: int) -> Callable[[int], Sampled]:
    """polyarm on the peers' own model, so that the posteriors can be compared."""
    return fit_runner(case.network(), case.peers_model(), draws)


def fit_runner(network: pa.Network, model: pa.Model, draws: int) -> Callable[[int], Sampled]:
    """Times the whole of `polyarm.fit`, after a first call that loads the compiled engine."""
    pa.fit(network, model, draws=draws, threads=1)

    def run(seed: int) -> Sampled:
        start = time.process_time()
        fit = pa.fit(network, model, chains=CHAINS, draws=draws, seed=seed, threads=1)
        seconds = time.process_time() - start
        return Sampled(_quantities(fit), seconds, fit.run.divergences)

    return run
