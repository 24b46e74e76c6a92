"""Beside a regression on independent baselines, the slope that exchangeable ones give.

Independent baselines scatter more widely than the true ones, and their error is in the effects too, so they pull the
slope towards -1 however many studies there are.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from polyarm.arrays import Floats
from polyarm.display import interval
from polyarm.engine.sampler.converging import BIASING_DIVERGENCES, Request, sample
from polyarm.findings import Finding, listed
from polyarm.model.design import build_design
from polyarm.model.effects.regression import BASELINE_RISK
from polyarm.results.posterior import Posterior
from polyarm.results.support import leaves_unbounded

_MATERIAL = 0.5  # a move of the median, in posterior SDs
_MOST_GRADIENTS = 1e6
_LEAST_ESS = 400


def _slopes(posterior: Posterior) -> tuple[list[str], Floats]:
    """Their names, and (slope, 3): each one's median and 95% interval."""
    terms = posterior.design.terms
    is_slope = terms.slopes[-1].any(axis=0)
    rows = {name: row for name, row in terms.reported.items() if row[is_slope].any()}
    draws = posterior.combine(np.array(list(rows.values())))[..., 0]
    return list(rows), np.quantile(draws, [0.5, 0.025, 0.975], axis=(0, 1)).T


def other_baselines(posterior: Posterior) -> Iterator[Finding]:
    design, regression = posterior.design, posterior.design.regression
    if regression is None or not regression.on_baseline_risk or design.baselines.exchangeable:
        return
    model = replace(
        posterior.model, baselines="exchangeable", zero_correction=0.0, centre=tuple(regression.centre.items())
    )
    other = build_design(design.network, model)
    draws, run = sample(
        other.problem,
        Request(seed=posterior.seed, ess=_LEAST_ESS, threads=1, most_gradients=_MOST_GRADIENTS),
        lambda values: Posterior(other, model, values, posterior.seed).watched(),
        unbounded=leaves_unbounded(other, model),
    )
    start = f"Independent baselines can find a slope on {BASELINE_RISK} where there is none."
    if run.ess < _LEAST_ESS or run.divergences > BIASING_DIVERGENCES * draws.diverged.size:
        message = f"{start} Compare it with that of --baselines exchangeable, which did not converge in a short run."
        yield Finding("baselines", "caution", (), message)
        return
    names, here = _slopes(posterior)
    there = _slopes(Posterior(other, model, draws.values, posterior.seed))[1]
    told = [
        f"{name} is {interval(*own)} with them and {interval(*theirs)} with exchangeable ones"
        for name, own, theirs in zip(names, here, there, strict=True)
    ]
    moved = np.abs(here[:, 0] - there[:, 0]) > _MATERIAL * (here[:, 2] - here[:, 1]) / 3.92
    lost = (here[:, 1] * here[:, 2] > 0) & (there[:, 1] * there[:, 2] <= 0)
    message = (
        f"{start} The slope {listed(told, 3)}. Use --baselines exchangeable unless you are reproducing an analysis."
    )
    yield Finding("baselines", "serious" if (moved | lost).any() else "caution", (), message)
