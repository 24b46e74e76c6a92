"""The forest plot itself: a row for each estimate, with its name on the left and its figures on the right.

On a narrow screen the name and the lesser columns go on a line above the mark and its figures.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from polyarm.plots.drawing.canvas import Chart, backing, shortened, text_width, widest, wrapped
from polyarm.plots.drawing.marks import Row, band_key, draw_rows, row_limits
from polyarm.plots.drawing.rulers import Ruler
from polyarm.plots.drawing.style import GREY, INK, LIGHT, LINE, MARGIN, PALE, SIZE, SMALL, Key, Style, page_width
from polyarm.rendering.screens import is_narrow

_Line = list[tuple[float, str, Style]]  # texts, each with its place along the line

MOST_ROWS = 60
ESTIMATE = "Median (95% CrI)"
CREDIBLE = "Median and 95% credible interval"
_ROW, _GAP, _LONGEST_LABEL = 12.5, 10.0, 220.0
_LEAST_PLOT, _LEAST_NARROW_PLOT = 130.0, 95.0


@dataclass(frozen=True)
class _Column:
    """Set to the right. Further lines of the `name` are in small type."""

    name: str
    cells: Sequence[str]

    @property
    def width(self) -> float:
        first, *rest = self.name.split("\n")
        return _GAP + max(text_width(first, bold=True), widest(rest, SMALL), widest(self.cells))


@dataclass(frozen=True)
class _Layout:
    """In points. `rights` are the columns' edges; the `upper` ones are on the label's line, above the marks."""

    width: float
    plot_left: float
    plot_width: float
    label_room: float
    rights: dict[int, float]
    upper: Sequence[int] = ()
    is_stacked: bool = False


def _side_by_side(columns: Sequence[_Column], estimate: int, label_room: float) -> _Layout:
    widths = np.array([column.width for column in columns])
    least = _LEAST_NARROW_PLOT if is_narrow() else _LEAST_PLOT
    span = max(page_width() - 2 * MARGIN - label_room - _GAP - widths.sum(), least)
    rights = MARGIN + label_room + np.cumsum(widths)
    rights[estimate:] += _GAP + span
    left = MARGIN + label_room + widths[:estimate].sum() + _GAP
    return _Layout(rights[-1] + MARGIN, left, span, label_room, dict(enumerate(rights.tolist())))


def _stacked(columns: Sequence[_Column], estimate: int) -> _Layout:
    upper = [c for c in range(len(columns)) if c != estimate]
    widths = np.array([columns[c].width for c in upper])
    width = max(page_width(), 2 * MARGIN - _GAP + widths.sum(), 2 * MARGIN + _LEAST_PLOT + columns[estimate].width)
    room = width - 2 * MARGIN - widths.sum()
    rights = dict(zip(upper, (MARGIN + room + np.cumsum(widths)).tolist(), strict=True)) | {estimate: width - MARGIN}
    left = MARGIN + _GAP
    return _Layout(width, left, width - MARGIN - columns[estimate].width - left, room, rights, upper, is_stacked=True)


def _label_lines(row: Row, layout: _Layout, has_upper: bool) -> list[str]:
    """A long heading breaks first at its newline. A stacked label too long for its columns goes above them."""
    whole = layout.width - 2 * MARGIN
    if row.is_heading:
        parts = row.label.split("\n") if text_width(row.label.replace("\n", " "), bold=True) > whole else [row.label]
        return [line for part in parts for line in wrapped(part, whole, bold=True)]
    if not layout.is_stacked:
        return [shortened(row.label, layout.label_room, bold=row.is_bold)]
    lines = wrapped(row.label, whole, bold=row.is_bold)
    if has_upper and (not lines or text_width(lines[-1], bold=row.is_bold) > layout.label_room):
        lines.append("")
    return lines


def _depth(columns: Sequence[_Column], which: Iterable[int]) -> int:
    """How many lines the names of these columns take."""
    return max((columns[c].name.count("\n") + 1 for c in which), default=0)


def _write_header(chart: Chart, name: str, columns: Sequence[_Column], layout: _Layout, bottom: float) -> None:
    if text_width(name, bold=True) <= layout.label_room:
        chart.write(MARGIN, LINE, name, bold=True)
    for c, column in enumerate(columns):
        top = LINE if c in layout.upper else LINE * (1 + _depth(columns, layout.upper))
        for k, line in enumerate(column.name.split("\n")):
            how: Style = {"size": SMALL} if k else {"bold": True}
            chart.write(
                layout.rights[c], top + LINE * k, line, ha="right", color=GREY if c in layout.upper else INK, **how
            )
    chart.stroke([MARGIN - 2, layout.width - MARGIN + 2], [bottom - 2] * 2, color=INK, linewidth=0.6)


def _write_row(chart: Chart, row: Row, lines: Sequence[str], cells: Sequence[str], layout: _Layout, top: float) -> None:
    """Text that crosses the plot goes on a band, which hides the plot's lines."""
    across = [MARGIN - 2, layout.width - MARGIN + 2]
    for k, line in enumerate(lines):
        chart.write(MARGIN, top + _ROW * (k + 0.5), line, bold=row.is_bold)
    if row.is_heading or (layout.is_stacked and lines):
        middle = top + _ROW * len(lines) / 2
        colour = PALE if row.is_heading else "white"
        chart.stroke(across, [middle] * 2, color=colour, linewidth=_ROW * len(lines))
    if row.is_heading:
        return
    if layout.is_stacked and lines:
        chart.stroke(across, [top] * 2, color=LIGHT, linewidth=0.3)
    y = top + _ROW * (len(lines) + layout.is_stacked - 0.5)
    for c, cell in enumerate(cells):
        is_upper = c in layout.upper
        colour = GREY if is_upper or not row.estimate else INK
        chart.write(layout.rights[c], y - _ROW if is_upper else y, cell, ha="right", color=colour)
    if row.instead:
        x = layout.plot_left + layout.plot_width / 2
        chart.write(x, y, row.instead, size=SMALL, ha="center", color=GREY, style="italic", bbox=backing())


def _foot(ruler: Ruler, layout: _Layout, limits: tuple[float, float]) -> list[_Line]:
    """The lines under the axis: its label, and what each side of the line of no effect means."""
    whole = layout.width - 2 * MARGIN
    middle = layout.plot_left + layout.plot_width / 2

    def centred(text: str, size: float, colour: str) -> list[_Line]:
        lines = wrapped(text, whole, size)
        half = widest(lines, size) / 2
        x = min(max(middle, MARGIN + half), layout.width - MARGIN - half)
        return [[(x, line, {"ha": "center", "size": size, "color": colour})] for line in lines]

    lines = centred(ruler.label, SIZE, INK)
    if ruler.null is None or not ruler.sides:
        return lines
    null = layout.plot_left + layout.plot_width * (ruler.null - limits[0]) / (limits[1] - limits[0])
    below, above = f"← {ruler.sides[0]}", f"{ruler.sides[1]} →"
    if text_width(below, SMALL) > null - 5 - MARGIN or text_width(above, SMALL) > layout.width - MARGIN - null - 5:
        return lines + centred(ruler.sides_in_words, SMALL, GREY)
    how: Style = {"size": SMALL, "color": GREY}
    return [*lines, [(null - 5, below, how | {"ha": "right"}), (null + 5, above, how)]]


def _estimate_texts(rows: Sequence[Row], ruler: Ruler) -> list[str]:
    written = iter(ruler.column([row.estimate for row in rows if row.estimate and not row.text]))
    texts = [row.text or (next(written) if row.estimate else "") for row in rows]
    return [
        text[text.index("(") :] if row.mark == "prediction" else text for row, text in zip(rows, texts, strict=True)
    ]


def forest(
    rows: Sequence[Row],
    ruler: Ruler,
    header: Sequence[str],
    *,
    data: Sequence[str] = (),
    key: Key = (),
    notes: Sequence[str] = (),
    guide: float = math.nan,
    limits: tuple[float, float] | None = None,
) -> Chart:
    """`header` names the labels, the estimates and each of the rows' `cells`; `data` names their `data`.

    `guide` is a value to draw a dotted line at.
    """
    table = [
        (*(row.data or [""] * len(data)), text, *row.cells)
        for row, text in zip(rows, _estimate_texts(rows, ruler), strict=True)
    ]
    names = [*data, *header[1:]]
    columns = [_Column(name, cells) for name, *cells in zip_longest(names, *table, fillvalue="")]
    labels = [text_width(row.label, bold=row.is_bold) for row in rows if not row.is_heading]
    layout = _side_by_side(columns, len(data), min(max([text_width(header[0], bold=True), *labels]), _LONGEST_LABEL))
    if is_narrow() and layout.width > page_width() + 0.5:
        layout = _stacked(columns, len(data))
    lines = [
        _label_lines(row, layout, any(cell for c, cell in enumerate(cells) if c in layout.upper))
        for row, cells in zip(rows, table, strict=True)
    ]
    heights = [
        _ROW * (len(own) + (layout.is_stacked and not row.is_heading)) for row, own in zip(rows, lines, strict=True)
    ]
    head = LINE * (1 + _depth(columns, layout.upper) + _depth(columns, layout.rights.keys() - layout.upper))
    edges = (head + np.cumsum([0, *heights])).tolist()
    bottom = edges[-1] + 2

    limits = limits or row_limits(rows, ruler)
    ends = [end for row in rows if row.estimate for end in row.outer or row.estimate]
    if not all(limits[0] <= end <= limits[1] for end in ends):
        notes = [*notes, "An arrow marks an interval that runs off the axis."]
    foot = _foot(ruler, layout, limits)
    chart = Chart.sized(layout.width, bottom + 21 + 11 * len(foot), notes, [*key, *band_key(ruler)])
    _write_header(chart, header[0], columns, layout, head)
    for row, own, cells, top in zip(rows, lines, table, edges, strict=False):
        _write_row(chart, row, own, cells, layout, top)
    for k, line in enumerate(foot):
        for x, text, how in line:
            chart.write(x, bottom + 21 + 11 * k, text, **how)

    axes = chart.panel(layout.plot_left, head, layout.plot_width, bottom - head)
    ruler.apply(axes, *limits, ticks=int(layout.plot_width // 30) + 1)
    axes.set_ylim(bottom, head)
    draw_rows(axes, [(edge - _ROW / 2, row) for edge, row in zip(edges[1:], rows, strict=True)], ruler, limits, guide)
    return chart
