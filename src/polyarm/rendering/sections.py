"""What people are shown, in any medium. All text here is plain; a renderer escapes it."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Literal, Self, TypeAlias

from polyarm.findings import Finding
from polyarm.rendering.columns import Cell, Column, Prose, Record

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

# "first" is beside the verdict. A "check" or an "aside" is in the main part if it gives concern; if not, the one goes
# to the appendix and the other is left out.
Place: TypeAlias = Literal["first", "main", "check", "aside", "appendix"]
Shown: TypeAlias = Literal["always", "on concern", "never"]


@dataclass(frozen=True)
class Drawing:
    """A figure that is drawn only when a medium shows it. `name` is its file's.

    `shown` says when a report has it; a folder of figures always does. `draw` takes `among=` with any of the names in
    `among` that the figure must show. If it `prints_table`, it has the numbers of its section's table.
    """

    name: str
    title: str
    draw: Callable[..., "Figure"]
    shown: Shown = "always"
    among: Sequence[str] = ()
    prints_table: bool = False


def _names(text: str, name: str) -> bool:
    return name in text and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) is not None


@dataclass(frozen=True, eq=False)
class Section:
    """A title, paragraphs, a table of some `columns` of a `frame`, and paragraphs under it.

    Only the first `most` rows are shown, and one for each of the `subjects` that those lack. `findings`, `code`,
    `tasks` and `figures` come before the table. A column `anchor` of the frame lets cells link to its rows.
    """

    title: str
    above: Sequence[str] = ()
    frame: "pd.DataFrame | None" = None
    columns: Sequence[Column] = ()
    below: Sequence[str] = ()
    most: int | None = None
    findings: Sequence[Finding] = ()
    code: str = ""
    tasks: Sequence[tuple[str, str]] = ()  # for the author to complete
    figures: Sequence[Drawing] = ()
    diagnostics: Sequence[Column] = ()  # further columns, on the precision of sampling
    subjects: Sequence[str] = ()  # treatments and studies that give concern
    outcome: str = ""  # as the analyst named it
    key: str = ""  # of its view
    place: Place | None = None  # by default, its view's
    threat: str = ""  # whose evidence it gives
    anchor: str = ""
    terms: Sequence[str] = ()  # explained after its other footnotes

    @property
    def heading(self) -> str:
        return f"{self.title}: {self.outcome}" if self.outcome else self.title

    def with_diagnostics(self) -> Self:
        return replace(self, columns=[*self.columns, *self.diagnostics], diagnostics=())

    @cached_property
    def _labels(self) -> list[str]:
        """The words of each row."""
        if self.frame is None:
            return []
        names = [column.name for column in self.columns if column.is_label and column.name in self.frame]
        return ["\n".join(map(str, row)) for row in self.frame[names].to_numpy(object)]

    def names(self, subjects: Iterable[str]) -> bool:
        """Whether its whole table, or what leads to it, has them all."""
        text = "\n".join([self.title, *self.above, *self._labels])
        return all(_names(text, name) for name in subjects)

    @cached_property
    def records(self) -> list[Record]:
        """The rows that are shown."""
        if self.frame is None:
            return []
        chosen = set(range(len(self.frame))[: self.most])
        for name in self.subjects if len(chosen) < len(self.frame) else ():
            chosen.update([k for k, text in enumerate(self._labels) if _names(text, name)][:1])
        names = list(self.frame)
        return [dict(zip(names, row, strict=True)) for row in self.frame.to_numpy(object)[sorted(chosen)].tolist()]

    @cached_property
    def shown_columns(self) -> list[Column]:
        """Without the labels that no row has."""
        frame = self.frame
        if frame is None or frame.empty:
            return []
        used = set(compress(frame.columns, frame.notna().any()))
        return [column.suited_to(self.records) for column in self.columns if column.name in used or not column.is_label]

    @cached_property
    def cells(self) -> list[list[Cell]]:
        return [[column.cell(row) for column in self.shown_columns] for row in self.records]

    @property
    def is_prose(self) -> bool:
        return any(isinstance(column, Prose) for column in self.columns)

    @property
    def header(self) -> list[str]:
        return [column.heading for column in self.shown_columns]

    @property
    def rows(self) -> list[list[str]]:
        return [list(map(str, row)) for row in self.cells]

    @property
    def footnotes(self) -> list[str]:
        return [*self.table_notes, *self.terms]

    @property
    def table_notes(self) -> list[str]:
        if self.frame is None or len(self.cells) == len(self.frame):
            return list(self.below)
        first = "" if len(self.cells) != self.most else "the first "
        return [*self.below, f"Only {first}{len(self.cells):,} of {len(self.frame):,} rows are shown."]


def findings_section(findings: Iterable[Finding], title: str = "Findings") -> Section:
    found = tuple(findings)
    return Section(title, () if found else ["None."], findings=found)
