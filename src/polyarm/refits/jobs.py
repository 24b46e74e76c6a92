"""Refits as jobs that pickle, carry their seed and use one thread, so that no result depends on where they run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pandas as pd

from polyarm import thresholds
from polyarm.data.network import Network
from polyarm.findings import counted
from polyarm.jobs.parallel import Failure
from polyarm.model.options import Model, Sampling
from polyarm.refits.answers import Answer, answer
from polyarm.results.convergence import sampling_findings
from polyarm.results.fitted import Fitted
from polyarm.results.fitting import fit_with

Value = TypeVar("Value")

_GRADIENTS_A_DRAW = 500  # a usual refit takes under ten, and a hard one about a hundred
_DRAWS_AN_EFFECTIVE_DRAW = 10
_LONGER = 2.5  # times the work of a short run that a full one takes, at the least


class UnreliableError(RuntimeError):
    """A refit's draws cannot be trusted."""


def _is_reliable(fit: Fitted) -> bool:
    found = sampling_findings(fit.run, thresholds.REFIT_ESS, unbounded=fit.leaves_unbounded)
    return all(item.severity != "serious" for item in found)


def refit(network: Network, model: Model, sampling: Sampling) -> Fitted:
    """A short run, and a full one if that falls short. Each is limited in gradients, so that its outcome repeats."""
    asked = max(sampling.chains * (sampling.draws or 0), _DRAWS_AN_EFFECTIVE_DRAW * sampling.ess)
    most = _GRADIENTS_A_DRAW * asked
    for draws in dict.fromkeys((sampling.draws, None)):
        fit = fit_with(network, model, replace(sampling, draws=draws, threads=1), is_refit=True, most_gradients=most)
        if _is_reliable(fit):
            return fit
        longer = max(_LONGER, thresholds.REFIT_ESS / max(fit.run.ess, 1.0))
        if longer * fit.run.gradients > most:
            break
    run = fit.run
    raise UnreliableError(
        f"given up at R-hat {run.rhat:.2f}, ESS {run.ess:.0f} and {counted(run.divergences, 'divergence')}"
    )


@dataclass(frozen=True, eq=False, repr=False)
class Audited:
    """A fit, and the tables that its checks gave."""

    fit: Fitted
    tables: Mapping[str, pd.DataFrame]


def succeeded(results: Mapping[str, Value | Failure]) -> dict[str, Value]:
    return {label: item for label, item in results.items() if not isinstance(item, Failure)}


def refusals(results: Mapping[str, Any]) -> Sequence[str]:
    """A sentence for each variant that gave no result."""
    return [f"Not fitted, {label}: {item.message}" for label, item in results.items() if isinstance(item, Failure)]


def is_refused(result: Any) -> bool:
    """Whether a variant cannot exist, as against one whose refit failed."""
    return isinstance(result, Failure) and result.refused


def refit_answer(network: Network, model: Model, sampling: Sampling, **wanted: Any) -> Answer:
    return answer(refit(network, model, sampling), **wanted)
