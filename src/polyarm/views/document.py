"""`Document`: all that is told of a fit or an audit, arranged for each medium."""

import hashlib
import platform
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import pandas as pd

from polyarm.files import PathLike, expanded, file_hash
from polyarm.findings import Finding
from polyarm.rendering.columns import Datum, Label, labels
from polyarm.rendering.html.page import Page, Part
from polyarm.rendering.records import plain
from polyarm.rendering.sections import Section, findings_section
from polyarm.results.description import describe_run, priors_section
from polyarm.results.sampled import Sampled
from polyarm.version import __version__
from polyarm.views.catalogue import Catalogue
from polyarm.views.estimates import prior_drawing

_LIBRARIES = ("numpy", "scipy", "numba", "pandas", "matplotlib")
_MOST_DATA_ROWS, _MOST_DATA_COLUMNS = 1200, 12


def data_section(table: pd.DataFrame, label_count: int, above: str) -> Section:
    names = list(table.columns)[:_MOST_DATA_COLUMNS]
    columns = [*labels(*names[:label_count]), *map(Datum, names[label_count:])]
    below = []
    if len(names) < table.shape[1]:
        below.append(f"Only the first {len(names)} of {table.shape[1]:,} columns are shown.")
    return Section("The data as analysed", [above], table, columns, below, most=_MOST_DATA_ROWS)


def data_hash(table: pd.DataFrame) -> str:
    """Twelve digits, so that the last bit of a derived standard error does not change it."""
    return hashlib.sha256(table.to_csv(index=False, lineterminator="\n", float_format="%.12g").encode()).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Document(ABC):
    """`checks`, `verdict` and `checked_by`, the phrases for the methods, are an audit's."""

    fit: Sampled
    findings: Sequence[Finding]
    checks: Catalogue = field(default_factory=Catalogue)
    verdict: Sequence[str] = ()
    checked_by: Sequence[str] = ()

    @property
    @abstractmethod
    def results(self) -> Catalogue: ...

    @property
    @abstractmethod
    def source(self) -> str:
        """The name of the data's file, if they came from one."""

    @property
    @abstractmethod
    def notes(self) -> Sequence[Finding]:
        """The findings of reading."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """What the JSON has before the tables."""

    @abstractmethod
    def description(self) -> dict[str, str]:
        """The `data` and the `model`, in sentences."""

    @abstractmethod
    def key_to_tables(self) -> dict[str, str]:
        """What the figures of a spreadsheet are."""

    @abstractmethod
    def recipe(self) -> Section:
        """How to repeat the analysis."""

    @abstractmethod
    def hashed_data(self) -> pd.DataFrame: ...

    @abstractmethod
    def data(self) -> Section:
        """What a report shows of them."""

    @abstractmethod
    def methods(self) -> list[str]:
        """The paragraphs of a paper."""

    @abstractmethod
    def tasks(self) -> dict[str, str]:
        """What a report leaves to its author."""

    @abstractmethod
    def report_title(self) -> str: ...

    @abstractmethod
    def report_sections(self) -> tuple[list[Section], list[Section]]:
        """Of the results and of the audit, with their figures."""

    def priors(self) -> Section:
        return priors_section(self.fit.design)

    def _of_severity(self, severity: str) -> list[Finding]:
        return [item for item in self.findings if item.severity == severity]

    def record(self) -> dict[str, Any]:
        """For JSON."""
        verdict = {"verdict": " ".join(self.verdict)} if self.verdict else {}
        head = {**verdict, "polyarm": __version__, **self.facts(), "sampling": self.fit.run}
        return plain(head | self.results.frames() | {"findings": self.findings} | self.checks.frames())

    def sections(self) -> list[Section]:
        """For a terminal or a notebook. Serious findings come before the numbers that they are about."""
        serious = self._of_severity("serious")
        title = f"Analysis of {self.source}" if self.source else "Analysis"
        found = [Section("Verdict", [" ".join(self.verdict)])] if self.verdict else []
        found += [Section(title, [*self.description().values(), describe_run(self.fit)]), self.priors()]
        if serious:
            found.append(findings_section(serious, "Read this first"))
        others = findings_section(self.findings[len(serious) :], "Other findings" if serious else "Findings")
        return [*found, *self.results.sections(), *self.checks.sections(), others]

    def cover_sheets(self) -> dict[str, pd.DataFrame]:
        """What was fitted, and what was found."""
        lines = [
            ("verdict", " ".join(self.verdict)),
            *(("serious", finding.message) for finding in self._of_severity("serious")),
            ("source", self.source),
            *self.description().items(),
            ("sampling", describe_run(self.fit)),
            *self.key_to_tables().items(),
            ("intervals", "lower and upper bound the central 95%."),
            ("bounded", "Where false, the data do not limit the quantity and its figures are the prior's."),
            ("polyarm", __version__),
            ("analysis", self.recipe().code.strip()),
        ]
        columns = ["severity", "check", "subjects", "message", "code"]
        return {
            "about": pd.DataFrame([(item, text) for item, text in lines if text], columns=["item", "text"]),
            "findings": pd.DataFrame(list(map(asdict, self.findings)), columns=columns),
        }

    def sheets(self) -> dict[str, pd.DataFrame]:
        """For a workbook or a folder: the tables that are not empty, under their JSON keys."""
        found = self.cover_sheets() | self.results.sheets() | self.checks.sheets()
        found["about"].loc[len(found["about"])] = ["tables", ", ".join(list(found)[1:])]
        return found

    def _provenance(self, inputs: Sequence[PathLike]) -> Section:
        from importlib.metadata import version

        files = [path for path in dict.fromkeys(map(expanded, inputs)) if path.is_file()]
        libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
        rows = [
            ("Seed", str(self.fit.sampling.seed)),
            ("SHA-256 of the data as analysed", data_hash(self.hashed_data())),
            *((f"SHA-256 of {path.name}", file_hash(path)) for path in files),
            ("Software for this report", f"polyarm {__version__}, Python {platform.python_version()}, {libraries}"),
            ("Platform", f"{platform.system()} {platform.machine()}"),
        ]
        below = ["With other versions or hardware the results agree to within their Monte Carlo error (MCSE)."]
        table = pd.DataFrame(rows, columns=["item", "value"])
        return Section("Seed, hashes and versions", (), table, [Label("item"), Label("value")], below)

    def page(self, title: str | None = None, inputs: Sequence[PathLike] = ()) -> Page:
        """For a report, which gives the hashes of the files in `inputs`. Serious findings stand with the verdict."""
        results, checks = self.report_sections()
        lesser = {
            "Cautions": self._of_severity("caution"),
            "Notes": [item for item in self._of_severity("note") if item not in self.notes],
        }
        findings = [Section(heading, findings=items) for heading, items in lesser.items() if items]
        unjudged = "No program can judge these from the numbers, and nothing in this report vouches for them."
        methods = [
            Section("Statistical analysis", self.methods()),
            replace(priors_section(self.fit.design, "the analyst"), figures=[prior_drawing(self.fit)]),
            Section("For the author to complete", [unjudged], tasks=list(self.tasks().items())),
        ]
        unchanged = [] if self.notes else ["Nothing was left out, merged or derived in reading the data."]
        exclusions = Section("Exclusions and changes", unchanged, findings=self.notes)
        parts = [
            Part("results", "Results", results),
            Part("audit", "Audit", [*findings, *checks]),
            Part("methods", "Methods", methods),
            Part("data", "Data and exclusions", [exclusions, self.data()]),
            Part("repeat", "To repeat this analysis", [self.recipe(), self._provenance(inputs)]),
        ]
        summary = "{data} {model}".format(**self.description())
        return Page(title or self.report_title(), summary, self.verdict, self.findings, parts)
