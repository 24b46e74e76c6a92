"""From a formula and a table to a `TrialFit`."""

from dataclasses import replace
from typing import Any

from polyarm.errors import ModelError
from polyarm.jobs.blas import one_blas_thread
from polyarm.results.fitting import run_sampler
from polyarm.trial.design import build_trial_design
from polyarm.trial.fitted import FittedTrial, TrialOptions
from polyarm.trial.posterior import TrialPosterior, check_rule
from polyarm.trial.reading.patients import read_trial

_MANY_ROWS = 20_000  # beyond this a draw is dear, and the posterior so near to normal that few are needed


@one_blas_thread()
def fit_trial_with(formula: str, data: Any, chosen: TrialOptions) -> FittedTrial:
    design = build_trial_design(read_trial(formula, data, chosen.reading), chosen.priors)
    check_rule(chosen.rule, design.data.scale)
    if design.impropriety:
        raise ModelError(design.impropriety)
    sampling = chosen.sampling
    unbounded = design.leaves_unbounded
    if len(design.observations.x) > _MANY_ROWS and sampling.draws is None and not unbounded:
        sampling = replace(sampling, draws=max(2 * sampling.ess // sampling.chains, 100))
    draws, run = run_sampler(
        design.problem, sampling, lambda values: TrialPosterior(design, values).watched(), unbounded=unbounded
    )
    return FittedTrial(
        options=chosen, design=design, sampling=chosen.sampling, values=draws.values, run=run, diverged=draws.diverged
    )
