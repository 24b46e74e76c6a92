"""The document of a review: its outcomes together, and then each one's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from polyarm.analysis import Analysis, without_folders
from polyarm.files import PathLike, expanded
from polyarm.findings import Finding, counted, listed
from polyarm.refits.outcomes import Outcomes
from polyarm.rendering.characters import harmless
from polyarm.rendering.pages import Page, Part
from polyarm.rendering.records import plain
from polyarm.rendering.sections import Section, findings_section
from polyarm.results.wording import rows_of
from polyarm.version import __version__
from polyarm.views.catalogue import Catalogue
from polyarm.views.document import Document, findings_sheet, provenance
from polyarm.views.plain_words import INTERVALS, TOPICS, Editor
from polyarm.views.review.catalogue import REVIEW_VIEWS
from polyarm.views.review.chapters import Chapter, chapter_prefix
from polyarm.views.review.summary import summary_of_findings

INDEPENDENT = (
    "Outcomes are fitted and drawn independently. The same patients gave them, so in truth they are correlated, and a "
    "row of draws does not carry that."
)
_SHARED_ROWS = ["polyarm", "analysis", "intervals", "bounded", "tables"]


def _stacked(sheets: Mapping[str, Mapping[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    """A sheet for each key, with the rows of every outcome. A treatment in a league may be named like a column."""
    parts: dict[str, list[pd.DataFrame]] = {}
    for name, own in sheets.items():
        for key, table in own.items():
            named = pd.concat([pd.Series(name, table.index, name="outcome_name", dtype=object), table], axis=1)
            named.columns = named.columns.where(~named.columns.duplicated(), named.columns.astype(str) + " ")
            parts.setdefault(key, []).append(named)
    return {key: pd.concat(tables, ignore_index=True) for key, tables in parts.items()}


@dataclass(frozen=True, kw_only=True)
class ReviewDocument:
    """`findings` are those that belong to no one outcome's `documents`."""

    analysis: Analysis
    outcomes: Outcomes
    documents: Mapping[str, Document]
    failures: Mapping[str, str]
    findings: Sequence[Finding]
    verdict: Sequence[str]

    @property
    def is_reliable(self) -> bool:
        return all(document.is_reliable for document in self.documents.values())

    @property
    def _results(self) -> Catalogue:
        return Catalogue(self.outcomes, REVIEW_VIEWS)

    @property
    def _sources(self) -> str:
        return listed([harmless(expanded(path).name) for path in self.analysis.data_files])

    @property
    def _recipe(self) -> Analysis:
        """It tells none of the user's folders."""
        return replace(self.analysis, data=without_folders(self.analysis.data))

    @property
    def _summary(self) -> str:
        treatments = {name for fit in self.outcomes.fits.values() for name in fit.network.treatments}
        sizes = [
            counted(len(self.outcomes.studies), "study", "studies"),
            counted(len(treatments), "treatment"),
            counted(len(self.analysis.outcomes), "outcome"),
            *([counted(len(self.analysis.scenarios), "scenario")] if self.analysis.scenarios else []),
        ]
        return f"{listed(sizes)}."

    def record(self) -> dict[str, Any]:
        verdict = {"verdict": " ".join(self.verdict)} if self.verdict else {}
        head = {**verdict, "polyarm": __version__, "analysis": self._recipe.to_dict(), "failures": self.failures}
        outcomes = {name: document.record() for name, document in self.documents.items()}
        return plain(head | self._results.frames() | {"findings": self.findings}) | {"outcomes": outcomes}

    def sections(self, *, verbose: bool = False) -> list[Section]:
        found = [Section("Verdict", self.verdict)] if self.verdict else []
        found.append(Section(f"Review of {self._sources}", [self._summary]))
        found += [findings_section(self.findings)] if self.findings else []
        for section in self._results.sections():
            found.append(section if verbose or section.place == "main" else Section(section.title, section.above[:1]))
        for name, document in self.documents.items():
            own = document.sections(verbose=verbose)
            found += [item if item.title.endswith(name) else replace(item, outcome=name) for item in own]
        return found

    def _with_cover(self, sheets: Mapping[str, Mapping[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
        found = _stacked(sheets)
        about = found["about"]
        first = next(iter(sheets.values()))["about"]
        lines = [
            ("verdict", " ".join(self.verdict)),
            *(("serious", item.message) for item in self.findings if item.severity == "serious"),
            ("outcomes", INDEPENDENT),
            *first[first["item"].isin(["intervals", "bounded", "polyarm"])].itertuples(index=False, name=None),
            ("analysis", self._recipe.to_toml().strip()),
        ]
        shared = pd.DataFrame([("", item, text) for item, text in lines if text], columns=about.columns)
        found["about"] = pd.concat([shared, about[~about["item"].isin(_SHARED_ROWS)]], ignore_index=True)
        own = _stacked({"": {"findings": findings_sheet(self.findings)}})["findings"]
        found["findings"] = pd.concat([own, found["findings"]], ignore_index=True)
        return found

    def cover_sheets(self) -> dict[str, pd.DataFrame]:
        return self._with_cover({name: document.cover_sheets() for name, document in self.documents.items()})

    def sheets(self) -> dict[str, pd.DataFrame]:
        """Each table of the outcomes is one sheet, whose first column names the outcome."""
        stacked = self._with_cover({name: document.sheets() for name, document in self.documents.items()})
        return {name: stacked[name] for name in ("about", "findings")} | self._results.sheets() | stacked

    def _methods(self, chapters: Sequence[Chapter]) -> list[Section]:
        """Each paragraph once, under the outcomes that it is true of."""
        holders: dict[str, list[str]] = {}
        tasks: dict[str, Section] = {}
        for chapter in chapters:
            for section in chapter.sections("methods"):
                if section.tasks:
                    tasks.setdefault(section.title, section)
                    continue
                for paragraph in section.above:
                    holders.setdefault(paragraph, []).append(chapter.name)
        titled: dict[str, list[str]] = {"Every outcome": ["Each outcome was analysed by itself."]}
        for paragraph, names in holders.items():
            title = "Every outcome" if len(names) == len(chapters) else listed(names, len(names))
            titled.setdefault(title, []).append(paragraph)
        return [*(Section(title, paragraphs) for title, paragraphs in titled.items()), *tasks.values()]

    def _for_the_analyst(self, chapters: Sequence[Chapter], advice: list[str], inputs: Sequence[PathLike]) -> Part:
        for chapter in chapters:
            steps = [section for section in chapter.sections("repeat") if section.key == "advice"]
            advice += [f"{chapter.name}. {text}" for section in steps for text in section.above]
        how = f"Save this as review.toml beside {self._sources}. Then run `polyarm report review.toml -o review.html`."
        columns = [
            f"{name}. {text}" for name, own in self.documents.items() if (text := own.description().get("columns"))
        ]
        hashes = {f"{name} as analysed": document.hashed_data() for name, document in self.documents.items()}
        sections = [
            *([Section("Options to try", advice)] if advice else []),
            Section("Analysis file", [how, *columns], code=self._recipe.to_toml()),
            provenance(self.analysis.sampling.seed, hashes, inputs),
        ]
        return Part("repeat", "For the analyst", sections, is_appendix=True)

    def page(self, title: str | None = None, inputs: Sequence[PathLike] = ()) -> Page:
        chapters = [
            Chapter(name, chapter_prefix(k), document.page())
            for k, (name, document) in enumerate(self.documents.items())
        ]
        editor = Editor([*self.documents, *self.failures, *self.outcomes.studies])
        *benefits, reporting = [replace(item, anchor=item.key) for item in self._results.sections()]
        first = [replace(item, below=[*item.below, INTERVALS]) for item in benefits]
        first += [Section("Findings", findings=self.findings)] if self.findings else []
        parts = [Part("verdict", "Verdict", [editor.edited(section) for section in first])]
        order = [f"{row.treatment} against {row.versus}" for row in rows_of(self.outcomes.benefits_and_harms)]
        if summary := summary_of_findings(chapters, order):
            parts.append(Part("summary", "Summary of findings", summary))
        for chapter in chapters:
            verdict = Section("Verdict", chapter.page.verdict)
            parts.append(
                Part(chapter.prefix, chapter.name, [verdict, *chapter.sections("verdict", "results", "audit")])
            )
        parts.append(Part("methods", "Methods", self._methods(chapters)))
        parts.append(Part("studies", "Studies", [reporting], is_appendix=True))
        for chapter in chapters:
            sections = chapter.sections("appendix", "data")
            parts.append(Part(f"{chapter.prefix}-appendix", f"Appendix: {chapter.name}", sections, is_appendix=True))
        parts.append(self._for_the_analyst(chapters, editor.advice, inputs))
        severities = {item.severity for item in self.findings} | {chapter.page.severity for chapter in chapters}
        return Page(
            title=title or f"Review of {self._sources}",
            summary=self._summary,
            verdict=self.verdict,
            severity="serious" if "serious" in severities else "caution" if "caution" in severities else "note",
            parts=parts,
            topics=TOPICS,
            targets=dict.fromkeys(self.findings, reporting)
            | {k: v for own in chapters for k, v in own.targets.items()},
            threats={threat: sections for chapter in chapters for threat, sections in chapter.threats.items()},
            drawings=[drawing for chapter in chapters for drawing in chapter.drawings],
        )
