"""The measurements behind two choices in the engine: its own diagnostics, and the split integrator."""

import time
from collections.abc import Callable
from dataclasses import replace
from statistics import median

import numpy as np

import polyarm as pa
from benchmarks.measuring import choice_parser, duration, figure, print_header, print_machine, print_row, smallest_ess
from benchmarks.peers.cases import GROUPS, Case
from polyarm.engine.coordinates.approximation import choose_coordinates
from polyarm.engine.diagnostics.summaries import summarise
from polyarm.engine.sampler.chains import Sampler, Tuning
from polyarm.engine.sampler.converging import tunings
from polyarm.engine.sampler.packing import lay_out
from polyarm.results.posterior import Posterior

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


def _diagnostics(cases: tuple[Case, ...], draws: int) -> None:
    columns = "Network", "Quantities", "polyarm", "arviz-stats", "Times as fast", "Largest relative difference"
    print_header("CPU time for MCSE, bulk and tail ESS and R-hat", *columns)
    for case in cases:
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


def _integrators(cases: tuple[Case, ...], draws: int) -> None:
    """Leapfrog is given the better of two limits on a trajectory: the split integrator's, and the usual none."""
    print_header("Smallest ESS per CPU second (gradients per ESS)", "Network", "Split", "Leapfrog", "Times as fast")
    for case in cases:
        fit = pa.fit(case.network(), case.model())
        quick = tunings(fit.design.problem, None, False)[0]
        plain = replace(quick, split=False, longest_step=1.5, max_depth=10)
        split = _efficiency(fit, quick, draws)
        leapfrog = max(_efficiency(fit, tuning, draws) for tuning in (plain, replace(plain, longest_path=np.inf)))
        cells = (f"{figure(speed)} ({figure(cost)})" for speed, cost in (split, leapfrog))
        print_row(case.label, *cells, figure(split[0] / leapfrog[0]))


def main(words: list[str] | None = None) -> None:
    tables = {"diagnostics": _diagnostics, "integrators": _integrators}
    parser = choice_parser(__doc__, tables)
    parser.add_argument("--draws", type=int, default=2500, help="for each of four chains (default: 2500)")
    arguments = parser.parse_args(words)
    print_machine()
    for name in arguments.names:
        tables[name](GROUPS["networks"].cases, arguments.draws)


if __name__ == "__main__":
    main()
