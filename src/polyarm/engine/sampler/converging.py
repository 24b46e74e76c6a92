"""Sample until the draws are adequate: quarter turns, then NUTS if need be, and only then a longer run."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.coordinates.approximation import choose_coordinates
from polyarm.engine.diagnostics.summaries import summarise
from polyarm.engine.problem import Problem
from polyarm.engine.sampler.chains import Draws, Progress, Sampler, Tuning
from polyarm.engine.sampler.packing import lay_out
from polyarm.errors import InputError
from polyarm.jobs.parallel import core_count

RHAT_LIMIT = 1.01
BIASING_DIVERGENCES = 0.005  # from about 1% of draws, divergences came with a biased tau in testing
MOST_BYTES = 4e9  # of draws that a user may ask for
_BUDGET_DRAWS, _BUDGET_BYTES = 40_000, 1e9  # a chain's draws, and all draws' size, up to which a run is extended
_BUDGET_WORK = 1e10  # gradients times free parameters: a few minutes of one core
JUDGED_DRAWS = 25_000  # of each chain; diagnostics of a longer run are scaled up from these
_POOR_EFFICIENCY = 0.1  # effective draws a draw, below which the quick attempt has failed
_FEW_DIVERGENCES = 0.001
_QUICK_ACCEPT = 0.85


@dataclass(frozen=True)
class Request:
    """With `draws` for each chain given, the run has that length. Otherwise it goes on until the ESS reaches `ess`."""

    draws: int | None = None
    chains: int = 4
    seed: int = 1
    target_accept: float | None = None
    ess: int = 1000
    threads: int | None = None
    most_gradients: float = math.inf  # no further attempt or doubling is begun that would probably pass this


@dataclass(frozen=True)
class Run:
    """How the draws were made, and the worst diagnostics over the quantities that were watched."""

    chains: int
    draws: int
    warm_up: int
    target_accept: float
    step: float
    gradients: int
    divergences: int
    rhat: float
    ess: float


def tunings(problem: Problem, target_accept: float | None, unbounded: bool) -> list[Tuning]:
    """The attempts, in order. Each is more patient with a posterior that the coordinates leave far from normal."""
    careful = Tuning(max(target_accept or 0.0, 0.95), (100, 150, 250, 150), max_depth=10)
    if unbounded:
        return [careful]
    is_simple = len(problem.hyperpriors) <= 1 and not problem.student_df and all(g.g is None for g in problem.studies)
    quick = Tuning(target_accept or _QUICK_ACCEPT, (75, 100) if is_simple else (75, 150, 150))
    slowest = Tuning(max(target_accept or 0.0, 0.995), careful.windows, max_depth=11)
    return [quick, careful, slowest]


def _judge(sampler: Sampler, draws: Draws, watched: Callable[[Floats], Floats], most: int | None, threads: int) -> Run:
    summary = summarise(watched(draws.values[:, :most]), threads)
    chains, count = draws.diverged.shape
    ess = np.nan_to_num(np.minimum(summary.ess_bulk, summary.ess_tail)).min(initial=np.inf)
    return Run(
        chains=chains,
        draws=count,
        warm_up=sum(sampler.tuning.windows),
        target_accept=sampler.tuning.target_accept,
        step=sampler.step,
        gradients=sampler.gradients,
        divergences=int(draws.diverged.sum()),
        rhat=float(np.nan_to_num(summary.rhat, nan=np.inf, posinf=np.inf).max(initial=1.0)),
        ess=float(ess) * count / min(count, most or count),
    )


def _first_length(problem: Problem, request: Request, width: int) -> int:
    """A small trial keeps no predictors and costs next to nothing, so it gets bounds that are good to two decimals."""
    small = not problem.predictor_count and sum(group.x.size for group in problem.studies) <= 400
    usual = 25_000 if small else 2500 if width <= 2000 else 1000
    count = request.draws or max(usual, math.ceil(2 * request.ess / request.chains))
    needed = 8 * count * request.chains * width
    if needed > MOST_BYTES:
        raise InputError(
            f"{request.chains} chains of {count:,} draws would take {needed / 1e9:,.1f} GB, and the limit is "
            f"{MOST_BYTES / 1e9:.0f} GB. Ask for at most --draws {int(MOST_BYTES / 8 / request.chains / width)}."
        )
    return count


def sample(
    problem: Problem,
    request: Request,
    watched: Callable[[Floats], Floats],
    *,
    unbounded: bool = False,
    progress: Progress | None = None,
) -> tuple[Draws, Run]:
    """`watched` turns `Draws.values` into the quantities that must converge.

    `unbounded` says that the data leave some of them to the prior, beside which divergences are to be expected.
    """
    width = problem.places.width
    count, threads = _first_length(problem, request, width), request.threads or core_count()
    layout = lay_out(problem, choose_coordinates(problem))
    most = JUDGED_DRAWS if request.draws else None
    spent = 0
    for attempt, tuning in enumerate(tunings(problem, request.target_accept, unbounded)):
        sampler = Sampler(layout, tuning, np.random.SeedSequence([request.seed, attempt]), request.chains)
        draws = sampler.draw(count, threads, progress)
        run, total = _judge(sampler, draws, watched, most, threads), count * request.chains
        if spent + 2 * run.gradients > request.most_gradients:
            return draws, run
        if not tuning.is_nuts:
            enough = run.ess >= max(_POOR_EFFICIENCY * total, 0 if request.draws else request.ess)
            if enough and run.rhat <= RHAT_LIMIT and not run.divergences:
                break
        elif run.divergences <= _FEW_DIVERGENCES * total:
            break
        spent += run.gradients

    budget = min(_BUDGET_DRAWS, int(_BUDGET_BYTES / 8 / request.chains / width))
    while not request.draws and run.draws < budget and (run.ess < request.ess or run.rhat > RHAT_LIMIT):
        hopeless = not unbounded and run.divergences > BIASING_DIVERGENCES * run.chains * run.draws
        too_dear = spent + 2 * run.gradients > request.most_gradients
        if hopeless or too_dear or run.gradients * len(layout.free) > _BUDGET_WORK:
            break
        more = sampler.draw(min(run.draws, budget - run.draws), threads, progress)
        draws = Draws(np.hstack([draws.values, more.values]), np.hstack([draws.diverged, more.diverged]))
        run = _judge(sampler, draws, watched, most, threads)
    return draws, run
