"""What people are shown, in any medium. All text here is plain; a renderer escapes it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from polyarm.findings import Finding
from polyarm.rendering.columns import Cell, Column

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Drawing:
    """A figure that is drawn only when a medium shows it. `name` is its file's."""

    name: str
    title: str
    draw: Callable[[], "Figure"]


@dataclass(frozen=True, eq=False)
class Section:
    """A title, paragraphs, a table of some `columns` of a `frame`, and paragraphs under it.

    Only the first `most` rows are shown. `findings`, `code`, `tasks` and `figures` come before the table.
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

    @cached_property
    def shown_columns(self) -> list[Column]:
        """Without the labels that no row has."""
        frame = self.frame
        if frame is None or frame.empty:
            return []
        used = {name for name in frame if frame[name].notna().any()}
        return [column for column in self.columns if column.name in used or not column.is_label]

    @cached_property
    def cells(self) -> list[list[Cell]]:
        if self.frame is None:
            return []
        records = self.frame.iloc[: self.most].to_dict("records")
        return [[column.cell(row) for column in self.shown_columns] for row in records]

    @property
    def header(self) -> list[str]:
        return [column.heading for column in self.shown_columns]

    @property
    def rows(self) -> list[list[str]]:
        return [list(map(str, row)) for row in self.cells]

    @property
    def footnotes(self) -> list[str]:
        if self.frame is None or len(self.cells) == len(self.frame):
            return list(self.below)
        return [*self.below, f"Only the first {len(self.cells):,} of {len(self.frame):,} rows are shown."]


def findings_section(findings: Iterable[Finding], title: str = "Findings") -> Section:
    found = tuple(findings)
    return Section(title, () if found else ["None."], findings=found)
