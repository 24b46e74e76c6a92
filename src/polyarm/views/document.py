"""`Document`: all that is told of a fit or an audit, arranged for each medium."""

import hashlib
import platform
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Protocol

import pandas as pd

from polyarm.files import PathLike, expanded, file_hash
from polyarm.findings import Finding, listed, sentences
from polyarm.rendering.characters import harmless
from polyarm.rendering.columns import Datum, Label, labels
from polyarm.rendering.pages import Page, Part
from polyarm.rendering.records import plain
from polyarm.rendering.sections import Place, Section, findings_section
from polyarm.results.description import describe_run, priors_section
from polyarm.results.sampled import Sampled
from polyarm.version import __version__
from polyarm.views.arranging import Arrangement, Links, arrange, is_failed_claim, tells_nothing
from polyarm.views.catalogue import Catalogue
from polyarm.views.estimates import prior_drawing
from polyarm.views.plain_words import INTERVALS, SERIOUS, TOPICS, Editor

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


def provenance(seed: int, data: Mapping[str, pd.DataFrame], inputs: Sequence[PathLike]) -> Section:
    """`data` are the tables that were analysed, each under a phrase."""
    from importlib.metadata import version

    files = [path for path in dict.fromkeys(map(expanded, inputs)) if path.is_file()]
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    rows = [
        ("Seed", str(seed)),
        *((f"SHA-256 of {name}", data_hash(table)) for name, table in data.items()),
        *((f"SHA-256 of {harmless(path.name)}", file_hash(path)) for path in files),
        ("Software for this report", f"polyarm {__version__}, Python {platform.python_version()}, {libraries}"),
        ("Platform", f"{platform.system()} {platform.machine()}"),
    ]
    below = ["With other versions or hardware the results agree to within the error of simulation."]
    table = pd.DataFrame(rows, columns=["item", "value"])
    return Section("Seed, hashes and versions", (), table, [Label("item"), Label("value")], below)


def findings_sheet(findings: Sequence[Finding]) -> pd.DataFrame:
    return pd.DataFrame(list(map(asdict, findings)), columns=["severity", "check", "subjects", "message", "code"])


class Told(Protocol):
    """What a medium needs of a `Document`, or of a review's."""

    @property
    def verdict(self) -> Sequence[str]: ...

    @property
    def is_reliable(self) -> bool: ...

    def record(self) -> dict[str, Any]: ...

    def sections(self, *, verbose: bool = False) -> list[Section]: ...

    def cover_sheets(self) -> dict[str, pd.DataFrame]: ...

    def sheets(self) -> dict[str, pd.DataFrame]: ...

    def page(self, title: str | None = None, inputs: Sequence[PathLike] = ()) -> Page: ...


def _in_place(place: Place, sections: Sequence[Section]) -> list[Section]:
    return [section for section in sections if section.place == place]


@dataclass(frozen=True, kw_only=True)
class Document(ABC):
    """`checks`, `verdict` and `checked_by`, the phrases for the methods, are an audit's."""

    fit: Sampled
    findings: Sequence[Finding]
    links: Links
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
    def report_results(self) -> Catalogue:
        """The results as a report has them."""

    @abstractmethod
    def diagnostics(self) -> Catalogue:
        """What a report has after the checks. It includes the view `convergence`."""

    @property
    @abstractmethod
    def treatments(self) -> Sequence[str]: ...

    @property
    def outcome_name(self) -> str:
        return ""

    @property
    def is_reliable(self) -> bool:
        return self.fit.reliable

    def priors(self) -> Section:
        return priors_section(self.fit.design)

    def _of_severity(self, severity: str) -> list[Finding]:
        return [item for item in self.findings if item.severity == severity]

    def record(self) -> dict[str, Any]:
        """For JSON."""
        verdict = {"verdict": " ".join(self.verdict)} if self.verdict else {}
        head = {**verdict, "polyarm": __version__, **self.facts(), "sampling": self.fit.run}
        return plain(head | self.results.frames() | {"findings": self.findings} | self.checks.frames())

    @property
    def _verdict_title(self) -> str:
        return f"Verdict on {self.outcome_name}" if self.outcome_name else "Verdict"

    def _arranged(self, sections: Sequence[Section], *, verbose: bool = False) -> Arrangement:
        """The columns of diagnostics are shown where sampling gives concern."""
        if verbose or any(item.check == "sampling" and item.severity != "note" for item in self.findings):
            sections = [section.with_diagnostics() for section in sections]
        named = [replace(item, outcome=self.outcome_name) if item.frame is not None else item for item in sections]
        return arrange(named, self.findings, self.links, self.treatments)

    def sections(self, *, verbose: bool = False) -> list[Section]:
        """For a terminal or a notebook. Serious findings come before the numbers that they are about.

        Checks that held and diagnostics that passed need `verbose`.
        """
        arranged = self._arranged([*self.results.sections(), *self.checks.sections()], verbose=verbose)
        serious = self._of_severity("serious")
        title = f"Analysis of {self.source}" if self.source else "Analysis"
        found = [Section(self._verdict_title, [" ".join(self.verdict)])] if self.verdict else []
        found += _in_place("first", arranged.sections)
        found += [Section(title, [*self.description().values(), describe_run(self.fit)]), self.priors()]
        if serious:
            found.append(findings_section(serious, "Read this first"))
        found += _in_place("main", arranged.sections)
        others = list(self.findings[len(serious) :])
        held = [item for item in arranged.sections if item.place in ("appendix", "aside")]
        if verbose:
            found += held
        else:
            quiet = {item for item, target in arranged.targets.items() if target in held and item not in self.notes}
            quiet |= {item for item in others if tells_nothing(item, self.links)}
            others = [item for item in others if item.severity != "note" or item not in quiet]
        last = findings_section(others, "Other findings" if serious else "Findings")
        if held and self.verdict and not verbose:
            last = replace(last, below=["--verbose adds the checks that held and the diagnostics that passed."])
        return [*found, last]

    def cover_sheets(self) -> dict[str, pd.DataFrame]:
        """What was fitted, and what was found."""
        lines = [
            ("verdict", " ".join(self.verdict)),
            *(("serious", finding.message) for finding in self._of_severity("serious")),
            ("source", self.source),
            ("outcome", self.outcome_name),
            *self.description().items(),
            ("sampling", describe_run(self.fit)),
            *self.key_to_tables().items(),
            ("intervals", "lower and upper bound the central 95%."),
            ("bounded", "Where false, the data do not limit the quantity and its figures are the prior's."),
            ("polyarm", __version__),
            ("analysis", self.recipe().code.strip()),
        ]
        return {
            "about": pd.DataFrame([(item, text) for item, text in lines if text], columns=["item", "text"]),
            "findings": findings_sheet(self.findings),
        }

    def sheets(self) -> dict[str, pd.DataFrame]:
        """For a workbook or a folder: the tables that are not empty, under their JSON keys."""
        found = self.cover_sheets() | self.results.sheets() | self.checks.sheets()
        found["about"].loc[len(found["about"])] = ["tables", ", ".join(list(found)[1:])]
        return found

    def _report_sections(self) -> tuple[list[Section], list[Section]]:
        """The results and the checks, with their figures. After failed sampling there is no estimate to give."""
        diagnostics = self.diagnostics().sections(illustrated=True)
        if not self.fit.reliable:
            return [], [section for section in diagnostics if section.key == "convergence"]
        checks = [*self.checks.sections(illustrated=True), *diagnostics]
        return self.report_results().sections(illustrated=True), checks

    def _reported_findings(self, severity: str) -> list[Finding]:
        found = [item for item in self._of_severity(severity) if not tells_nothing(item, self.links)]
        return [item for item in found if self.fit.reliable or item in (*self.fit.sampling_findings, *self.notes)]

    def _reader_parts(self, arranged: Sequence[Section], result_keys: Collection[str]) -> list[Part]:
        def findings(title: str, items: Sequence[Finding]) -> list[Section]:
            return [Section(title, findings=items)] if items else []

        main, appendix = _in_place("main", arranged), _in_place("appendix", arranged)
        result_keys = {*result_keys, "summary_of_findings"}
        results = [section for section in main if section.key in result_keys]
        if results:
            results.insert(0, Section("", [f"The model: {self.description()['model']}"]))
        cautions = findings("Cautions", self._reported_findings("caution"))
        unjudged = "No program can judge these from the numbers, and nothing in this report vouches for them."
        methods = [
            Section("Statistical analysis", self.methods()),
            Section("For the author to complete", [unjudged], tasks=list(self.tasks().items())),
        ]
        notes = findings("Notes", [item for item in self._reported_findings("note") if item not in self.notes])
        unchanged = [] if self.notes else ["Nothing was left out, merged or derived in reading the data."]
        exclusions = Section("Exclusions and changes", unchanged, findings=self.notes)
        data = [section for section in appendix if section.key == "arms"]
        return [
            Part("results", "Results", results),
            Part("audit", "What needs care", [*cautions, *(item for item in main if item.key not in result_keys)]),
            Part("methods", "Methods", methods, is_appendix=True),
            Part("appendix", "Appendix", [*notes, *(item for item in appendix if item not in data)], is_appendix=True),
            Part("data", "Data and exclusions", [exclusions, *data], is_appendix=True),
        ]

    def _verdict_part(self, arranged: Sequence[Section], editor: Editor) -> Part:
        """The grid, the terms that it and the verdict use, and the serious findings."""
        grid = next(iter(_in_place("first", arranged)), Section(""))
        if self.fit.reliable:
            grid = replace(grid, below=[*grid.below, INTERVALS])
        sections = [editor.edited(grid, " ".join(self.verdict))]
        if serious := self._reported_findings("serious"):
            sections.append(editor.edited(Section("Serious findings", findings=serious)))
        return Part("verdict", self._verdict_title, sections)

    def page(self, title: str | None = None, inputs: Sequence[PathLike] = ()) -> Page:
        """For a report, which gives the hashes of the files in `inputs`. Only its last part names flags."""
        return replace(self, findings=list(map(self._in_brief, self.findings)))._page(title, inputs)

    def _in_brief(self, finding: Finding) -> Finding:
        """A caution that claims fail keeps their treatments and its advice. It links to the evidence on each."""
        if finding.severity != "caution" or not is_failed_claim(finding):
            return finding
        names = [name for name in finding.subjects if name in self.treatments]
        advice = sentences(finding.message, finding.subjects)[-1]
        return replace(finding, message=f"Claims about {listed(names)} fail against this threat. {advice}")

    def _page(self, title: str | None, inputs: Sequence[PathLike]) -> Page:
        results, checks = self._report_sections()
        priors = replace(priors_section(self.fit.design, "the analyst"), figures=[prior_drawing(self.fit)])
        fixed = [replace(priors, key="priors", place="appendix"), replace(self.data(), key="arms", place="appendix")]
        sections = [*results, *checks, *fixed]
        arranged = self._arranged(sections)
        editor = Editor([*self.treatments, *(name for item in self.findings for name in item.subjects)])
        in_grid = [SERIOUS + item.message for item in self._of_severity("serious") if is_failed_claim(item)]
        unrepeated = [text for text in self.verdict if not any(message.startswith(text) for message in in_grid)]
        verdict = editor.statements(unrepeated, "Verdict")
        parts = [self._verdict_part(arranged.sections, editor)]
        for part in self._reader_parts(arranged.sections, {section.key for section in results}):
            if part.sections:
                parts.append(replace(part, sections=[editor.edited(section) for section in part.sections]))
        steps = [Section("Options to try", editor.advice, key="advice")] if editor.advice else []
        parts.append(
            Part(
                "repeat",
                "For the analyst",
                [
                    *steps,
                    self.recipe(),
                    provenance(self.fit.sampling.seed, {"the data as analysed": self.hashed_data()}, inputs),
                ],
                is_appendix=True,
            )
        )
        return Page(
            title=title or self.report_title(),
            summary=self.description()["data"],
            verdict=verdict,
            severity=self.findings[0].severity if self.findings else "note",
            parts=parts,
            topics=TOPICS,
            targets=arranged.targets,
            threats=arranged.threats,
            drawings=[drawing for section in sections for drawing in section.figures],
        )
