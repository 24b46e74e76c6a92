"""From a formula and a table to a `TrialFit`."""

from dataclasses import replace
from typing import Any

from polyarm.errors import ModelError
from polyarm.fitting import run_sampler
from polyarm.trial.design import build_trial_design
from polyarm.trial.posterior import TrialPosterior, check_rule
from polyarm.trial.reading import read_trial
from polyarm.trial.result import TrialFit, TrialOptions

_MANY_ROWS = 20_000  # beyond this a draw is dear, and the posterior so near to normal that few are needed


def fit_trial(formula: str, data: Any, **options: Any) -> TrialFit:
    """Analyse one trial from a file or a pandas or polars data frame: `fit_trial("outcome ~ arm + age", patients)`.

    Rows are patients, or groups of them if `n` names the column of their sizes. The keywords are the flags of
    `polyarm trial`, such as `reference`, `likelihood`, `prior_on`, `prior_effects`, `better`, `threshold`, `method`,
    `draws` and `seed`. By default each arm has a prior of its own, so no arm can move the contrast of two others
    through a prior. Read `TrialFit.findings` before the estimates.
    """
    chosen = TrialOptions.of(**options)
    design = build_trial_design(read_trial(formula, data, chosen.reading), chosen.priors)
    check_rule(chosen.rule, design.data.likelihood)
    if design.impropriety:
        raise ModelError(design.impropriety)
    sampling, unbounded = chosen.sampling, bool(design.recession.directions.size)
    if len(design.observations.x) > _MANY_ROWS and sampling.draws is None and not unbounded:
        sampling = replace(sampling, draws=max(2 * sampling.ess // sampling.chains, 100))
    draws, run = run_sampler(
        design.problem, sampling, lambda values: TrialPosterior(design, values).watched(), unbounded=unbounded
    )
    return TrialFit(chosen, design, draws.values, run)
