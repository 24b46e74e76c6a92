"""From a network and a model to a `Fit`."""

import math
import sys
from collections.abc import Callable
from dataclasses import asdict

from polyarm import thresholds
from polyarm.arrays import Floats
from polyarm.data.network import Network
from polyarm.engine.problem import Problem
from polyarm.engine.sampler.chains import Draws
from polyarm.engine.sampler.converging import Request, Run, sample
from polyarm.engine.simd.compiling import on_first_compilation
from polyarm.errors import ModelError
from polyarm.jobs.blas import one_blas_thread
from polyarm.jobs.deadlines import stop_if_late
from polyarm.jobs.progress import progress_bar
from polyarm.model.design import Design, build_design
from polyarm.model.objections import objections
from polyarm.model.options import Model, Sampling
from polyarm.model.propriety import check_proper
from polyarm.results.absolute.reporting import check_reporting
from polyarm.results.fitted import Fitted, check_claiming
from polyarm.results.posterior import Posterior
from polyarm.results.support import leaves_unbounded

on_first_compilation(lambda: print("polyarm: compiling the sampler for this kind of model, once.", file=sys.stderr))


def run_sampler(
    problem: Problem,
    sampling: Sampling,
    watched: Callable[[Floats], Floats],
    *,
    unbounded: bool,
    most_gradients: float = math.inf,
) -> tuple[Draws, Run]:
    request = Request(**asdict(sampling), most_gradients=most_gradients)
    with progress_bar("Sampling") as show:

        def progress(done: int, planned: int) -> None:
            stop_if_late()
            show(done, planned)

        return sample(problem, request, watched, unbounded=unbounded, progress=progress)


@one_blas_thread()
def fit_with(
    network: Network, model: Model, options: Sampling, *, is_refit: bool = False, most_gradients: float = math.inf
) -> Fitted:
    """`fit`, for callers that report unreliable sampling in their own way.

    A refit varies a model that has been accepted, so it meets no objections.
    """
    design = build_design(network, model)
    if not is_refit and (found := objections(network, model, design)):
        raise ModelError("\n".join(found))
    check_proper(design)
    check_reporting(design, model)
    if not is_refit:
        check_claiming(design, model)
    fit = _sampled(network, model, options, design, most_gradients)
    while _needs_more_points(fit, thresholds.REFIT_INTEGRATION_ERROR if is_refit else thresholds.INTEGRATION_ERROR):
        design = build_design(network, model, design.refinement + 1)
        fit = _sampled(network, model, options, design, most_gradients)
    return fit


def _needs_more_points(fit: Fitted, allowed: float) -> bool:
    """No number of points would do for slopes that only the prior bounds."""
    if fit.design.refinement == thresholds.MOST_REFINEMENTS:
        return False
    if fit.compression_error > thresholds.COMPRESSION_ERROR:
        return True
    return fit.integration_error > allowed and not fit.leaves_unbounded


def _sampled(network: Network, model: Model, options: Sampling, design: Design, most_gradients: float) -> Fitted:
    draws, run = run_sampler(
        design.problem,
        options,
        lambda values: Posterior(design, model, values, options.seed).watched(),
        unbounded=leaves_unbounded(design, model),
        most_gradients=most_gradients,
    )
    return Fitted(
        network=network,
        model=model,
        sampling=options,
        design=design,
        values=draws.values,
        run=run,
        diverged=draws.diverged,
    )
