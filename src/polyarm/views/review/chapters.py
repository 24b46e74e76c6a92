"""The report of each outcome, as a chapter of a review's. Its anchors and figures get the chapter's prefix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from polyarm.findings import Finding
from polyarm.rendering.pages import Page
from polyarm.rendering.sections import Drawing, Section


def chapter_prefix(place: int) -> str:
    return f"outcome{place + 1}"


def _is_spare(section: Section) -> bool:
    """Whether its table says enough without its figures."""
    return section.frame is not None and (section.place == "appendix" or section.key == "ranks")


@dataclass(frozen=True)
class _InChapter(Finding):
    """Two outcomes may have the same finding, and each links to its own table."""

    prefix: str


@dataclass(frozen=True)
class Chapter:
    name: str  # of the outcome
    prefix: str
    page: Page

    def _named(self, name: str) -> str:
        return name and f"{self.prefix}-{name}"

    def _finding(self, item: Finding) -> Finding:
        return _InChapter(item.code, item.severity, item.subjects, item.message, self.prefix)

    def _drawing(self, drawing: Drawing) -> Drawing:
        return replace(drawing, name=self._named(drawing.name), title=f"{drawing.title}: {self.name}")

    def _section(self, section: Section) -> Section:
        frame = section.frame
        if frame is not None:
            links = [name for name in frame if name == "anchor" or str(name).endswith("_link")]
            frame = frame.assign(**{str(name): frame[name].map(self._named, na_action="ignore") for name in links})
        return replace(
            section,
            frame=frame,
            findings=list(map(self._finding, section.findings)),
            figures=list(map(self._drawing, section.figures)),
            threat=self._named(section.threat),
            anchor=self._named(section.anchor),
        )

    def sections(self, *parts: str) -> list[Section]:
        """Of the parts with these names. A review is long, so it does without the figures of checks that held."""
        found = [item for part in self.page.parts if part.name in parts for item in part.sections]
        found = [replace(item, figures=()) if _is_spare(item) else item for item in found]
        return [self._section(item) for item in found]

    @property
    def targets(self) -> dict[Finding, Section]:
        return {self._finding(item): self._section(target) for item, target in self.page.targets.items()}

    @property
    def threats(self) -> dict[str, Sequence[Section]]:
        return {self._named(threat): list(map(self._section, own)) for threat, own in self.page.threats.items()}

    @property
    def drawings(self) -> list[Drawing]:
        return list(map(self._drawing, self.page.drawings))
