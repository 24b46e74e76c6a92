"""The summary of findings of a whole review: each comparison's outcomes together, as their own chapters give them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from polyarm.findings import listed
from polyarm.rendering.columns import Cell, Column, Label, Record, is_missing
from polyarm.rendering.sections import Section
from polyarm.results.wording import frame
from polyarm.views.review.chapters import Chapter

_KEY = "summary_of_findings"
_ESTIMATES = {
    "": "effect",
    "comparator_": "with comparator",
    "absolute_": "with treatment",
    "difference_": "difference",
}


@dataclass(frozen=True)
class _Written(Column):
    """Cells that are written already, since each outcome has its own form and decimals."""

    def cell(self, row: Record) -> Cell:
        cell: Cell = row[self.name]
        return cell


def _rows(name: str, section: Section) -> Iterator[dict[str, Any]]:
    columns = {column.name: column for column in section.shown_columns}
    for record in section.records:
        outcome = name if is_missing(record["outcome"]) else f"{name}, {record['outcome']}"
        unit = "; risks per 1,000" if record["per"] == 1000 and "difference_" in columns else ""
        cells = {
            heading: columns[part].cell(record) if part in columns else Cell("") for part, heading in _ESTIMATES.items()
        }
        yield cells | {
            "comparison": f"{record['treatment']} against {record['versus']}",
            "outcome_name": f"{outcome} ({columns[''].heading}{unit})",
            "evidence": record["evidence"],
            "certainty": record["certainty"],
        }


def _notes(sections: Mapping[str, Section]) -> list[str]:
    """Each once, after the outcomes that it is true of unless it is true of all."""
    holders: dict[str, list[str]] = {}
    for name, section in sections.items():
        for text in (*section.above[1:], *section.footnotes):
            holders.setdefault(text, []).append(name)
    ordered = sorted(holders.items(), key=lambda item: len(item[1]) == len(sections))
    return [text if len(names) == len(sections) else f"{listed(names, len(names))}. {text}" for text, names in ordered]


def _of_comparison(title: str, rows: Sequence[dict[str, Any]]) -> Section:
    columns = [
        Label("outcome_name", "outcome"),
        Label("evidence", "direct studies (patients)"),
        *(_Written(heading) for heading in _ESTIMATES.values() if any(row[heading].text for row in rows)),
        Label("certainty"),
    ]
    return Section(title, (), frame(rows), columns)


def summary_of_findings(chapters: Sequence[Chapter], order: Iterable[str]) -> list[Section]:
    """A table for each comparison, in this `order`. There is none unless an outcome has `important`."""
    sections = {}
    for chapter in chapters:
        if own := [item for part in chapter.page.parts for item in part.sections if item.key == _KEY]:
            sections[chapter.name] = own[0]
    if not sections:
        return []
    groups: dict[str, list[dict[str, Any]]] = {comparison: [] for comparison in order}
    for name, section in sections.items():
        for row in _rows(name, section):
            groups.setdefault(row["comparison"], []).append(row)
    first = next(iter(sections.values()))
    above = [f"{first.above[0]} Each outcome's chapter gives the reasons for its certainty."]
    if unrated := [chapter.name for chapter in chapters if chapter.name not in sections]:
        above.append(f"It leaves out {listed(unrated, 30)}, for which no certainty was drafted.")
    tables = [_of_comparison(f"{first.title}: {comparison}", rows) for comparison, rows in groups.items() if rows]
    tables[-1] = replace(tables[-1], below=_notes(sections))
    return [replace(tables[0], above=above), *tables[1:]]
