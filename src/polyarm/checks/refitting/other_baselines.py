"""Beside a regression on independent baselines, the slope that exchangeable ones give.

Independent baselines scatter more widely than the true ones, and their error is in the effects too, so they pull the
slope towards -1 however many studies there are. This is the one short refit that comes with a fit.
"""

from collections.abc import Iterator

import numpy as np

from polyarm.arrays import Floats
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check
from polyarm.engine.sampler.converging import BIASING_DIVERGENCES
from polyarm.findings import Finding, listed
from polyarm.model.effects.regression import BASELINE_RISK
from polyarm.model.options import Sampling
from polyarm.rendering.numbers import interval
from polyarm.results.fitting import fit_with
from polyarm.results.posterior import Posterior
from polyarm.results.wording import in_words

_MATERIAL = 0.5  # a move of the median, in posterior SDs
_MOST_GRADIENTS = 1e6
_LEAST_ESS = 400


def _slopes(posterior: Posterior) -> tuple[list[str], Floats]:
    """Their names, and (slope, 3): each one's median and 95% interval."""
    rows = {item.name: item.row for item in posterior.design.terms.combinations if item.column == BASELINE_RISK}
    draws = posterior.combine(np.array(list(rows.values())))[..., 0]
    return list(rows), np.quantile(draws, [0.5, 0.025, 0.975], axis=(0, 1)).T


def _applies(auditee: Auditee) -> bool:
    design = auditee.fit.design
    return bool(design.regression and design.regression.on_baseline_risk and not design.baselines.exchangeable)


def _run(auditee: Auditee) -> Iterator[Finding]:
    sampling = Sampling(seed=auditee.fit.sampling.seed, ess=_LEAST_ESS, threads=1)
    model = auditee.model(baselines="exchangeable")
    other = fit_with(auditee.fit.network, model, sampling, is_refit=True, most_gradients=_MOST_GRADIENTS)
    start = "Independent baselines can find a slope on baseline risk where there is none."
    if other.run.ess < _LEAST_ESS or other.run.divergences > BIASING_DIVERGENCES * other.diverged.size:
        message = f"{start} Exchangeable ones did not converge in a short run. Compare --baselines exchangeable."
        yield Finding("baselines.not_compared", "caution", (), message)
        return
    names, here = _slopes(auditee.fit.posterior)
    there = _slopes(other.posterior)[1]
    told = [
        f"{in_words(name)} is {interval(*own)} with them and {interval(*theirs)} with exchangeable ones"
        for name, own, theirs in zip(names, here, there, strict=True)
    ]
    moved = np.abs(here[:, 0] - there[:, 0]) > _MATERIAL * (here[:, 2] - here[:, 1]) / 3.92
    lost = (here[:, 1] * here[:, 2] > 0) & (there[:, 1] * there[:, 2] <= 0)
    message = (
        f"{start} The slope {listed(told, 3)}. Use --baselines exchangeable unless you are reproducing an analysis."
    )
    yield Finding("baselines.independent", "serious" if (moved | lost).any() else "caution", (), message)


CHECK = Check("baselines", _run, applies=_applies, links={"baselines": ["coefficients"]})
