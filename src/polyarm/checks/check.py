"""A `Check` declares one test of a fit. It runs as a generator of what it finds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import pandas as pd

from polyarm.checks.claims import Judgement
from polyarm.findings import Finding
from polyarm.jobs.blas import one_blas_thread
from polyarm.jobs.deadlines import OutOfTimeError
from polyarm.refits.jobs import Audited
from polyarm.rendering.sections import Section
from polyarm.views.arranging import Links
from polyarm.views.catalogue import View, always, nothing

Subject = TypeVar("Subject")


class Table(NamedTuple):
    """Rows of the audit's table `key`. Several checks may add to one."""

    key: str
    rows: pd.DataFrame


class Headline(NamedTuple):
    """For the verdict: a whole sentence."""

    sentence: str


class Method(NamedTuple):
    """For the methods: a phrase for a test that could be made, as in "We checked the model by node-splitting"."""

    phrase: str


Output: TypeAlias = Finding | Table | Judgement | Headline | Method


@dataclass
class Outcome:
    """All that some checks gave."""

    findings: list[Finding] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    judgements: list[Judgement] = field(default_factory=list)
    headlines: list[str] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)

    def add(self, output: Output) -> None:
        match output:
            case Finding():
                self.findings.append(output)
            case Table(key, rows):
                self.tables[key] = (
                    pd.concat([self.tables[key], rows], ignore_index=True) if key in self.tables else rows
                )
            case Judgement():
                self.judgements.append(output)
            case Headline(sentence):
                self.headlines.append(sentence)
            case Method(phrase):
                self.methods.append(phrase)


@dataclass(frozen=True)
class Check(Generic[Subject]):
    """`views` declare its tables and figures. If it `refits`, only an audit runs it, and `--skip` takes its `name`.

    `links` say which views show each of its findings, and its threat to the claims. By default its own views do.
    """

    name: str
    run: Callable[[Subject], Iterable[Output]]
    views: Sequence[View[Audited]] = ()
    applies: Callable[[Subject], Any] = always
    refits: bool = False
    can_be_serious: bool = False  # of a quick check of the data and model, which scenarios and subgroups then get too
    links: Links = field(default_factory=dict)


def links_of(checks: Sequence[Check[Any]]) -> Links:
    own = {check.name: [view.key for view in check.views] for check in checks if check.views and not check.links}
    return own | {code: keys for check in checks for code, keys in check.links.items()}


def table_view(key: str, show: Callable[[Audited], Iterable[Section]] = nothing, **fields: Any) -> View[Audited]:
    """The view of one of an audit's tables, which applies if that has rows."""
    fields.setdefault("place", "check")
    return View(key, lambda audit: audit.tables[key], show, lambda audit: len(audit.tables[key]), **fields)


@one_blas_thread()
def run_checks(checks: Iterable[Check[Subject]], subject: Subject) -> Outcome:
    """A check that breaks down must not lose the fit or the other checks, so it becomes a finding."""
    outcome = Outcome()
    for check in checks:
        try:
            outputs = list(check.run(subject)) if check.applies(subject) else []
        except (ArithmeticError, ValueError, OutOfTimeError) as error:
            topic = check.name.replace("_", " ")
            message = f"One check ({topic}) could not be completed, so its silence means nothing: {error}"
            outputs = [Finding("sampling.check_failed", "caution", (), message)]
        for output in outputs:
            outcome.add(output)
    return outcome
