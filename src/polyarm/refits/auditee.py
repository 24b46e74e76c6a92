"""Refits as jobs that pickle, carry their seed and use one thread, so that no result depends on where they run."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import pandas as pd

from polyarm import thresholds
from polyarm.analysis import Analysis
from polyarm.arrays import Floats
from polyarm.data.network import Network
from polyarm.findings import Finding, counted, listed
from polyarm.jobs.parallel import Failure, run_jobs
from polyarm.model.effects.terms import ordered_treatments
from polyarm.model.options import Model, Sampling
from polyarm.refits.answers import Answer, answer
from polyarm.refits.published import Published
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


def _why(failure: Failure) -> str:
    return failure.message.removeprefix(f"{UnreliableError.__name__}: ")


def _answer(network: Network, model: Model, sampling: Sampling, **wanted: Any) -> Answer:
    return answer(refit(network, model, sampling), **wanted)


@dataclass(frozen=True, eq=False)
class Auditee:
    """A fit under audit, and the means to refit it."""

    fit: Fitted
    executor: Executor | None = None
    published: Published | None = None
    splits: Sequence[tuple[str, str]] = ()  # each comparison to split, as treatment and versus
    lost: list[Finding] = field(default_factory=list)  # a finding for each set of refits that failed
    known: dict[Model, Answer | Failure] = field(default_factory=dict)

    @property
    def _figures(self) -> Callable[[Fitted], Floats] | None:
        return self.published.figures if self.published else None

    @cached_property
    def answer(self) -> Answer:
        return answer(self.fit, figures=self._figures)

    def sampling(self, draws: int = thresholds.REFIT_DRAWS) -> Sampling:
        own = self.fit.sampling
        return Sampling(draws=draws, seed=own.seed, target_accept=own.target_accept, ess=2 * thresholds.REFIT_ESS)

    def model(self, **options: Any) -> Model:
        """The fit's model with options changed, named as in a sweep. Covariates keep their centre."""
        fit, regression = self.fit, self.fit.design.regression
        model = replace(fit.model, centre=tuple(regression.centre.items())) if regression else fit.model
        if not fit.is_consistent:  # so that each comparison keeps its direction
            model = replace(model, treatment_order=tuple(ordered_treatments(fit.network, model)))
        return Analysis(model=model).with_options(options).model

    def run(self, check: str, jobs: Mapping[str, Callable[[], Value]]) -> dict[str, Value | Failure]:
        """Each job's result by its label. Failures are recorded; a refusal, of a variant that cannot exist, is not."""
        done = run_jobs(list(jobs.values()), self.executor, f"Audit: {check}", self.fit.sampling.threads)
        results = dict(zip(jobs, done, strict=True))
        failed = {label: item for label, item in results.items() if isinstance(item, Failure) and not item.refused}
        if failed:
            message = (
                f"{len(failed)} of {counted(len(jobs), 'refit')} for the {check} check failed, so it is incomplete: "
                f"{listed([f'{label} ({_why(item)})' for label, item in failed.items()], 3)}. The others stand. "
                "Fit these alone, which allows them far more work."
            )
            self.lost.append(Finding("sampling.refits_failed", "caution", (), message))
        return results

    def answers(
        self, check: str, models: Mapping[str, Model], draws: int = thresholds.REFIT_DRAWS, *, dic: bool = False
    ) -> dict[str, Answer | Failure]:
        job = partial(_answer, self.fit.network, sampling=self.sampling(draws), figures=self._figures, dic=dic)
        new = {label: partial(job, model) for label, model in models.items() if dic or model not in self.known}
        self.known.update({models[label]: item for label, item in self.run(check, new).items()})
        return {label: self.known[model] for label, model in models.items()}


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
