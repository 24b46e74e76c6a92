"""`Auditee`: a fit under audit, its claims, and the means to refit it."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from polyarm import thresholds
from polyarm.analysis import Analysis
from polyarm.arrays import Floats
from polyarm.checks.claims import Claim, claims_of
from polyarm.checks.evidence.contributions import Contributions
from polyarm.checks.evidence.designs import Designs
from polyarm.checks.evidence.normal import Arms
from polyarm.checks.evidence.selection import Asymmetry, asymmetry
from polyarm.data.network import Network
from polyarm.data.outcomes import collapsed, outcome_names
from polyarm.findings import Finding, counted, listed
from polyarm.jobs.deadlines import OutOfTimeError, is_late
from polyarm.jobs.parallel import Failure, attempt, run_jobs
from polyarm.model.design import Design, build_design
from polyarm.model.effects.terms import ordered_treatments
from polyarm.model.options import Model, Sampling
from polyarm.refits.answers import Answer, answer, weighed_answers
from polyarm.refits.jobs import UnreliableError, refit, refit_answer, succeeded
from polyarm.refits.other_priors import log_prior_ratios
from polyarm.refits.published import Published
from polyarm.refits.weighing import Importance
from polyarm.results.direct import spare_contrasts
from polyarm.results.fitted import Fitted

Value = TypeVar("Value")

_NUMBERS_WEIGHTED = 4_000_000
_FEWEST_WEIGHTED = 5000  # draws; thinning to this leaves about as many as a refit has


def _why(failure: Failure) -> str:
    return failure.message.removeprefix(f"{UnreliableError.__name__}: ").removeprefix(f"{OutOfTimeError.__name__}: ")


@dataclass(frozen=True, eq=False)
class Auditee:
    fit: Fitted
    executor: Executor | None = None
    published: Published | None = None
    splits: Sequence[tuple[str, str]] = ()  # each comparison to split, as treatment and versus
    given_splits: Sequence[tuple[str, ...]] = ()  # those of them that the user or the model named
    lost: list[Finding] = field(default_factory=list)  # a finding for each set of refits that failed
    known: dict[Model, Answer | Failure] = field(default_factory=dict)

    @property
    def _figures(self) -> Callable[[Fitted], Floats] | None:
        return self.published.figures if self.published else None

    @cached_property
    def answer(self) -> Answer:
        return answer(self.fit, figures=self._figures)

    @cached_property
    def claims(self) -> list[Claim]:
        return claims_of(self.fit, self.answer)

    @cached_property
    def alone(self) -> dict[str, "Auditee"]:
        """A binomial fit of each outcome in the fit's `bounded_alone`."""
        outcomes, model = outcome_names(self.fit.network), self.model(absolute_rate=())
        sampling = self.sampling(thresholds.CAREFUL_DRAWS)
        jobs = {
            name: partial(refit, collapsed(self.fit.network, outcomes.index(name)), model, sampling)
            for name in self.fit.bounded_alone
        }
        fits = succeeded(self.run("unidentified", jobs))
        return {name: Auditee(fit, self.executor, splits=self.splits, lost=self.lost) for name, fit in fits.items()}

    def claims_alone(self, outcome: str) -> list[Claim]:
        """Those that only the fit of that outcome alone can make."""
        names = set(self.fit.bounded_alone[outcome])
        return [
            claim
            for claim in self.alone[outcome].claims
            if claim.kind != "best" and claim.is_bounded and names & {claim.treatment, claim.versus}
        ]

    def claims_on(self, outcome: str | None) -> list[Claim]:
        return [claim for claim in self.claims if claim.outcome == outcome and claim.is_bounded]

    @cached_property
    def designs(self) -> dict[str | None, Designs]:
        """The studies' own estimates on each outcome that has an effect, if any tells something of it."""
        arms = {name: Arms.of(self.fit, k) for k, name in enumerate(self.fit.posterior.effect_outcomes)}
        return {name: Designs(own) for name, own in arms.items() if own.contrast_count}

    @cached_property
    def contributions(self) -> dict[str | None, Contributions]:
        """On each outcome of `designs`, at the posterior median of tau."""
        tau = float(np.nan_to_num(self.answer.tau[0]))
        return {name: Contributions(self.fit.network, own.arms, tau) for name, own in self.designs.items()}

    def study_contributions(self, claim: Claim) -> Floats | None:
        """(rival, study of the network): shares that sum to 1. None if the studies' own estimates do not give it."""
        if not claim.is_bounded or claim.outcome not in self.contributions:
            return None
        rows = []
        for rival, row in zip(claim.rivals, claim.rows, strict=True):
            shares = self.contributions[claim.outcome].of(claim.treatment, rival, row)
            if shares is None:
                return None
            rows.append(shares.studies)
        return np.array(rows)

    @cached_property
    def asymmetries(self) -> dict[str | None, Asymmetry]:
        """For the outcomes that have enough studies for a test."""
        enough = {
            name: own for name, own in self.designs.items() if own.arms.repeated_studies >= thresholds.FUNNEL_STUDIES
        }
        return {name: test for name, own in enough.items() if (test := asymmetry(self.fit, own))}

    @cached_property
    def spare_contrasts(self) -> int:
        return spare_contrasts(self.fit)

    def sampling(self, draws: int = thresholds.REFIT_DRAWS) -> Sampling:
        own = self.fit.sampling
        return Sampling(draws=draws, seed=own.seed, target_accept=own.target_accept, ess=2 * thresholds.REFIT_ESS)

    def model(self, **options: Any) -> Model:
        """The fit's model with options changed, named as in a sweep. Covariates keep their centre."""
        fit, regression = self.fit, self.fit.design.regression
        model = replace(fit.model, centre=tuple(regression.centre.items())) if regression else fit.model
        if fit.design.shapes:
            model = replace(model, effect_time=fit.design.shapes.curves.effect_time)
        if not fit.is_consistent:  # so that each comparison keeps its direction
            model = replace(model, treatment_order=tuple(ordered_treatments(fit.network, model)))
        return Analysis(model=model).with_options(options).model

    def model_for(self, part: Network) -> Model:
        """The fit's model, for its own population, naming only the studies and treatments of a part of its network."""
        model, adjustment = self.model(), self.fit.design.adjustment
        if adjustment and self.fit.is_consistent:
            model = replace(model, population=adjustment.pinned(model), absolute_studies=())
        else:  # any population is only a baseline hazard, which no effect depends on
            model = replace(model, population=None)
        return replace(
            model,
            absolute_studies=tuple(name for name in model.absolute_studies if name in part.studies),
            treatment_order=tuple(name for name in model.treatment_order if name in part.treatments),
        )

    def run(self, check: str, jobs: Mapping[str, Callable[[], Value]]) -> dict[str, Value | Failure]:
        """Each job's result by its label. Failures are recorded; a refusal, of a variant that cannot exist, is not."""
        done = run_jobs(list(jobs.values()), self.executor, f"Audit: {check}", self.fit.sampling.threads)
        results = dict(zip(jobs, done, strict=True))
        failed = {label: item for label, item in results.items() if isinstance(item, Failure) and not item.refused}
        if failed:
            message = (
                f"{len(failed)} of {counted(len(jobs), 'refit')} for the {check} check failed, so it is incomplete: "
                f"{listed([f'{label} ({_why(item)})' for label, item in failed.items()], 3)}. The others stand. "
            )
            message += "Raise --time-limit." if is_late() else "Fit these alone, which allows them far more work."
            self.lost.append(Finding("sampling.refits_failed", "caution", (), message))
        return results

    def _reweighted(self, models: Sequence[Model]) -> dict[Model, Answer]:
        """Those that weights give surely. What only a prior bounds has tails that no weights could reach."""
        fit = self.fit
        if fit.leaves_unbounded or self.published or fit.run.ess < thresholds.WEIGHTED_ESS:
            return {}
        most = np.clip(
            _NUMBERS_WEIGHTED // fit.design.problem.places.width, _FEWEST_WEIGHTED, thresholds.WEIGHTED_DRAWS
        )
        fit = fit.with_draws(fit.posterior.thinned(int(most)))
        built = {model: attempt(partial(build_design, fit.network, model)) for model in models}
        designs = {model: own for model, own in built.items() if isinstance(own, Design)}
        ratios = zip(designs, log_prior_ratios(fit.posterior, list(designs.values())), strict=True)
        usable = {model: own for model, own in ratios if own is not None}
        if not usable:
            return {}
        importance = Importance.of(np.array(list(usable.values())))
        is_sure = importance.are_reliable(fit.run.ess, thresholds.PRIOR_PARETO_K)
        is_sure &= importance.weighted.kept >= thresholds.PRIOR_KEPT
        answers = weighed_answers(fit, importance.of_cases(is_sure))
        return dict(zip(compress(usable, is_sure), answers, strict=True))

    def under_priors(self, models: Mapping[str, Model]) -> dict[str, Answer | Failure]:
        """As `answers`, for models that differ from the fit's only in their priors: by weights, where those will do."""
        if new := [model for model in models.values() if model not in self.known]:
            self.known.update(self._reweighted(new))
        return self.answers("prior", models)

    def answers(
        self, check: str, models: Mapping[str, Model], draws: int = thresholds.REFIT_DRAWS, *, dic: bool = False
    ) -> dict[str, Answer | Failure]:
        job = partial(refit_answer, self.fit.network, sampling=self.sampling(draws), figures=self._figures, dic=dic)
        new = {label: partial(job, model) for label, model in models.items() if dic or model not in self.known}
        self.known.update({models[label]: item for label, item in self.run(check, new).items()})
        return {label: self.known[model] for label, model in models.items()}
