"""`review`: every outcome and scenario of an analysis file."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from polyarm.analysis import GROUPS, Analysis, analysis_at
from polyarm.api import audits
from polyarm.api.audits import Audit
from polyarm.api.fits import Fit, fit_analysis
from polyarm.api.result import Result
from polyarm.api.sources import Source
from polyarm.checks.auditing import check_request
from polyarm.data.network import Network
from polyarm.errors import InputError
from polyarm.files import Origin, Paths, origin_of
from polyarm.findings import Finding, most_serious_first
from polyarm.jobs.parallel import Failure, core_count, run_jobs
from polyarm.options import keywords_of, names
from polyarm.refits.jobs import succeeded
from polyarm.refits.outcomes import Outcomes
from polyarm.reviewing.judgements import with_own_judgements
from polyarm.reviewing.subsets import names_in, read_outcomes
from polyarm.reviewing.verdict import review_findings, review_verdict
from polyarm.thresholds import AUDIT_SECONDS
from polyarm.views.document import Document, Told
from polyarm.views.further import FurtherTables
from polyarm.views.review.document import ReviewDocument


def fit_of(result: Fit | Audit) -> Fit:
    return result.fit if isinstance(result, Audit) else result


@dataclass(frozen=True, eq=False, repr=False)
class Review(Result):
    """The result of `polyarm.review`. `outcomes` has each one's `Audit`, or its `Fit`; `failures` says why not.

    `findings` are those on the review as a whole, and each outcome's serious ones.
    """

    analysis: Analysis
    outcomes: Mapping[str, Fit | Audit]
    failures: Mapping[str, str]

    def __getitem__(self, name: str) -> Fit | Audit:
        if name in self.failures:
            raise KeyError(f"{name} could not be analysed. {self.failures[name]}")
        return self.outcomes[name]

    @cached_property
    def together(self) -> Outcomes:
        """Its tables are `reporting` and `benefits_and_harms`."""
        claims = {name: own.tables["claims"] for name, own in self.outcomes.items() if isinstance(own, Audit)}
        return Outcomes({name: fit_of(own) for name, own in self.outcomes.items()}, claims)

    @cached_property
    def _shared_findings(self) -> tuple[Finding, ...]:
        return most_serious_first(review_findings(self.together, self.failures))

    @cached_property
    def findings(self) -> tuple[Finding, ...]:  # type: ignore[override]
        serious = [
            replace(item, message=f"{name}: {item.message}")
            for name, own in self.outcomes.items()
            for item in own.findings
            if item.severity == "serious"
        ]
        return most_serious_first([*self._shared_findings, *serious])

    @property
    def _sentences(self) -> tuple[str, ...]:
        if not self.together.claims:
            return ()
        findings = {name: own.findings for name, own in self.outcomes.items()}
        return review_verdict(self.together, findings, self.failures)

    @property
    def verdict(self) -> str:
        """Empty without an audit."""
        return " ".join(self._sentences)

    def audited(
        self, *, executor: Executor | None = None, skip: Sequence[str] | str = (), time_limit: float = AUDIT_SECONDS
    ) -> "Review":
        """With an `Audit` of each outcome. The keywords are those of `polyarm.audit`."""
        check_request(names(skip), time_limit)
        fits = {name: own for name, own in self.outcomes.items() if isinstance(own, Fit)}
        audit = partial(audits.audit, executor=executor, skip=skip, time_limit=time_limit)
        jobs = {name: partial(audit, fit) for name, fit in fits.items()}
        done, failures = _each(jobs, "Audits", self.analysis)
        outcomes = {name: done.get(name, own) for name, own in self.outcomes.items() if name not in failures}
        return _review(self.analysis, outcomes, {**self.failures, **failures})

    def origins(self) -> list[Origin]:
        read = [origin for fit in self.together.fits.values() for origin in fit.network.origins]
        return [*map(origin_of, self.analysis.data_files), *self.analysis.population_files, *read]

    def _documents(self, further: Mapping[str, Any]) -> dict[str, Document]:
        """A further table is left out where an outcome lacks its treatments, and refused if all do."""
        documents: dict[str, Document] = {}
        refusals = []
        for name, own in self.outcomes.items():
            try:
                documents[name] = own.document(**further)
            except InputError as error:
                documents[name] = own.document()
                refusals.append(error)
        if len(refusals) == len(documents):
            raise refusals[0]
        return documents

    @keywords_of(FurtherTables)
    def document(self, **further: Any) -> Told:
        """All that is told of it, for any medium. Without [[outcome]] blocks, that of its one outcome."""
        documents = self._documents(further)
        if not self.analysis.outcomes:
            return next(iter(documents.values()))
        return ReviewDocument(
            analysis=self.analysis,
            outcomes=self.together,
            documents=documents,
            failures=self.failures,
            findings=self._shared_findings,
            verdict=self._sentences,
        )


def _each(
    jobs: Mapping[str, Callable[[], Any]], description: str, analysis: Analysis
) -> tuple[dict[str, Any], dict[str, str]]:
    """The result of each outcome's job, and why any other has none.

    Each job has threads of its own. Two run at once, so that one samples while the other holds Python's lock.
    """
    at_once = min(analysis.sampling.threads or core_count(), 2)
    results = dict(zip(jobs, run_jobs(list(jobs.values()), None, description, at_once), strict=True))
    return succeeded(results), {name: own.message for name, own in results.items() if isinstance(own, Failure)}


def _review(analysis: Analysis, outcomes: Mapping[str, Fit | Audit], failures: Mapping[str, str]) -> Review:
    if not outcomes:
        reasons = "".join(f"\n  {name}: {why}" for name, why in failures.items())
        raise InputError(f"No outcome could be analysed.{reasons}")
    return Review(analysis, outcomes, failures)


def _with_findings(network: Network, analysis: Analysis, known: set[str]) -> Fit:
    """They are made now, while a failure can be kept to its outcome."""
    fit = fit_analysis(network, analysis, known)
    _ = fit.findings
    return fit


def fit_outcomes(analysis: Analysis) -> Review:
    """Of an analysis with [[outcome]] blocks."""
    analyses = analysis.of_outcomes()
    networks, unread = read_outcomes(analyses)
    known = names_in(networks.values())
    analyses = {  # so that an outcome's scenarios too leave the other outcomes' columns alone
        name: own.with_options({"ignore": networks[name].options.ignore})
        for name, own in with_own_judgements(analyses, networks).items()
    }
    jobs = {name: partial(_with_findings, network, analyses[name], known) for name, network in networks.items()}
    fits, failures = _each(jobs, "Outcomes", analysis)
    return _review(analysis, fits, unread | failures)


@keywords_of(*GROUPS)
def review(
    source: Paths,
    *,
    audit: bool = True,
    executor: Executor | None = None,
    skip: Sequence[str] | str = (),
    time_limit: float = AUDIT_SECONDS,
    **options: Any,
) -> Review:
    """Fit and audit every outcome of an analysis file, each with every scenario. One that fails loses no other.

    Parameters
    ----------
    source
        An analysis file (.toml) with [[outcome]] or [[scenario]] blocks. Further keywords override its options.
    audit
        If false, the outcomes are only fitted, as by `polyarm fit`.
    executor, skip, time_limit
        As for `polyarm.audit`. Each outcome has its own time.
    """
    analysis = analysis_at(source).with_flags(options)
    if analysis.outcomes:
        fitted = fit_outcomes(analysis)
    else:
        fit = Source.open(source, options).fit()
        fitted = Review(analysis, {fit.model.outcome_name or "Outcome": fit}, {})
    return fitted.audited(executor=executor, skip=skip, time_limit=time_limit) if audit else fitted
