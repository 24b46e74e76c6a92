"""The measurements behind the engine's choices: its own diagnostics, quarter turns, and its form of LKJ."""

import time
from collections.abc import Callable
from dataclasses import replace
from statistics import median

import numpy as np

import polyarm as pa
from benchmarks import simulated
from benchmarks.measuring import (
    choice_parser,
    duration,
    figure,
    print_header,
    print_machine,
    print_row,
    smallest_ess,
    verdict,
)
from benchmarks.peers.cases import GROUPS
from polyarm.engine.coordinates.approximation import choose_coordinates
from polyarm.engine.diagnostics.summaries import summarise
from polyarm.engine.sampler.chains import Sampler, Tuning
from polyarm.engine.sampler.converging import tunings
from polyarm.engine.sampler.packing import lay_out
from polyarm.results.posterior import Posterior

_CASES = GROUPS["networks"].cases
_CHAINS, _SEEDS = 4, 3


def _timed(work: Callable[[np.ndarray], object], draws: np.ndarray) -> float:
    start = time.process_time()
    work(draws)
    return time.process_time() - start


def _by_arviz(draws: np.ndarray) -> np.ndarray:
    """The last four figures of polyarm's summary, which are the costly ones."""
    from arviz_stats.base import array_stats

    axes = {"chain_axis": 0, "draw_axis": 1}
    bulk, tail = (
        array_stats.ess(draws, method="bulk", **axes),
        array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes),
    )
    return np.array([array_stats.mcse(draws, method="mean", **axes), bulk, tail, array_stats.rhat(draws, **axes)])


def _diagnostics(draws: int) -> None:
    columns = "Network", "Quantities", "polyarm", "arviz-stats", "Times as fast", "Largest relative difference"
    print_header("CPU time for MCSE, bulk and tail ESS and R-hat", *columns)
    for case in _CASES:
        watched = pa.fit(case.network(), case.model(), draws=draws).posterior.watched()
        difference = np.abs(np.array(summarise(watched)[-4:]) / _by_arviz(watched) - 1).max()
        own, theirs = (median(_timed(work, watched) for _ in range(5)) for work in (summarise, _by_arviz))
        cells = duration(own), duration(theirs), figure(theirs / own), f"{difference:.1e}"
        print_row(case.label, watched.shape[2], *cells)


def _efficiency(fit: pa.Fit, tuning: Tuning, draws: int) -> tuple[float, float]:
    """ESS per CPU second and gradients per ESS, of warm-up and sampling alone."""
    layout = lay_out(fit.design.problem, choose_coordinates(fit.design.problem))
    ess = seconds = gradients = 0.0
    for seed in range(_SEEDS):
        start = time.process_time()
        sampler = Sampler(layout, tuning, np.random.SeedSequence(seed), _CHAINS)
        values = sampler.draw(draws, threads=1).values
        seconds += time.process_time() - start
        ess += smallest_ess(Posterior(fit.design, fit.model, values, seed).watched())
        gradients += sampler.gradients
    return ess / seconds, gradients / ess


def _samplers(draws: int) -> None:
    print_header("Smallest ESS per CPU second (gradients per ESS)", "Network", "Turns", "NUTS", "Times as fast")
    for case in _CASES:
        fit = pa.fit(case.network(), case.model())
        quick = tunings(fit.design.problem, None, False)[0]
        usual = replace(quick, target_accept=0.8, max_depth=10)
        _efficiency(fit, usual, 10)  # loads it
        turns, nuts = (_efficiency(fit, tuning, draws) for tuning in (quick, usual))
        cells = (f"{figure(speed)} ({figure(cost)})" for speed, cost in (turns, nuts))
        print_row(case.label, *cells, figure(turns[0] / nuts[0]))


def _correlated(draws: int) -> None:
    """The model with the most hyperparameters: a tau for each of 19 treatments, and 171 correlations."""
    network = pa.read(simulated.binary(simulated.web(100, 20)), reference=simulated.REFERENCE)
    model = pa.Model(heterogeneity="lkj")
    pa.fit(network, model, draws=draws)  # loads the kernels
    start = time.process_time()
    run = pa.fit(network, model, draws=draws).run
    seconds = time.process_time() - start
    print_header("LKJ with 20 treatments in 100 studies", "CPU time", "Smallest ESS", "Divergent", "Target")
    print_row(duration(seconds), figure(run.ess), run.divergences, verdict("under 10 s", seconds < 10))


def main(words: list[str] | None = None) -> None:
    tables = {"diagnostics": _diagnostics, "samplers": _samplers, "lkj": _correlated}
    parser = choice_parser(__doc__, tables)
    parser.add_argument("--draws", type=int, default=2500, help="for each of four chains (default: 2500)")
    arguments = parser.parse_args(words)
    print_machine()
    for name in arguments.names:
        tables[name](arguments.draws)


if __name__ == "__main__":
    main()
