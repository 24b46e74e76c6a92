"""The figure that every plot draws on.

Everything is placed in points from the top left corner, from measured text. That keeps type the same size in every
figure, and costs a fraction of matplotlib's layout engines, which draw a figure twice.
"""

import io
import math
import os
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.text import Text

from polyarm.files import FIGURE, write_bytes
from polyarm.plots.drawing.style import FONT, GREY, LINE, MARGIN, SIZE, SMALL, Key, Style, page_width, styled
from polyarm.rendering.characters import harmless


@cache
def _advance(character: str, bold: bool) -> float:
    """In ems."""
    font = get_font(findfont(FontProperties(family=[FONT], weight="bold" if bold else "normal")))
    if unicodedata.east_asian_width(character) in "WF" or not font.get_char_index(ord(character)):
        return 1.0
    font.set_size(100, 72)
    return float(font.load_char(ord(character)).linearHoriAdvance / 65536 / 100)


def text_width(text: str, size: float = SIZE, *, bold: bool = False) -> float:
    return size * sum(_advance(character, bold) for character in text)


def widest(texts: Sequence[str], size: float = SIZE, *, bold: bool = False) -> float:
    return max((text_width(text, size, bold=bold) for text in texts), default=0.0)


def shortened(text: str, width: float = 260, size: float = SIZE, *, bold: bool = False) -> str:
    """One line that fits. The middle goes, as names tend to differ at their ends."""
    text = shown = " ".join(harmless(text).split())
    keep = min(len(text), int(width)) // 2
    while keep and text_width(shown, size, bold=bold) > width:
        shown = f"{text[:keep]}…{text[-keep:]}"
        keep = keep - 1
    return shown


def wrapped(text: str, width: float, size: float = SIZE, *, bold: bool = False) -> list[str]:
    lines: list[str] = []
    for word in harmless(text).split():
        if lines and text_width(f"{lines[-1]} {word}", size, bold=bold) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(shortened(word, width, size, bold=bold))
    return lines


def title_lines(text: str, width: float) -> list[str]:
    """A panel's name in small bold type, on two lines if it needs them."""
    first, *rest = wrapped(text, width, SMALL, bold=True) or [""]
    return [shortened(line, width, SMALL, bold=True) for line in (first, " ".join(rest)) if line]


def title_room(names: Sequence[str], width: float) -> float:
    """The further height that the longest of these names needs."""
    return SMALL + 1.5 if any(len(title_lines(name, width)) > 1 for name in names) else 0.0


def backing(colour: str = "white") -> Style:
    """For text that may lie over lines."""
    return {"facecolor": colour, "linewidth": 0, "pad": 0.8}


class _PlainLine(Text):
    """Level text on its baseline. An SVG's viewer aligns that itself, which spares matplotlib measuring it."""

    def draw(self, renderer: RendererBase) -> None:
        if not (self.figure and isinstance(self.figure.canvas, FigureCanvasSVG)):
            super().draw(renderer)
        elif self.get_visible() and self.get_text():
            x, y = self.get_transform().transform(self.get_position())
            pen = renderer.new_gc()
            pen.set_foreground(self.get_color())
            down = renderer.get_canvas_width_height()[1] - y
            renderer.draw_text(pen, x, down, self.get_text(), self.get_fontproperties(), 0, mtext=self)


class Chart(Figure):
    """A matplotlib figure that saves in polyarm's style, and shows itself in a notebook without pyplot."""

    @classmethod
    def sized(cls, width: float, height: float, notes: Sequence[str], key: Key = ()) -> "Chart":
        """The `key` and then the `notes` go underneath, and add to the height.

        A note may be empty. A footnote starts a line.
        """
        foot = height + _key_height(key, width)
        parts = " ".join(f"\n{note}" if note.startswith(("*", "†")) else note for note in notes).split("\n")
        lines = [line for part in parts for line in wrapped(part, width - 2 * MARGIN, SMALL)]
        chart = cls(figsize=(width / 72, (foot + (SMALL + 2) * len(lines) + MARGIN) / 72))
        for k, line in enumerate(lines):
            chart.write(MARGIN, foot + (SMALL + 2) * (k + 0.6), line, size=SMALL, color=GREY)
        chart.key(height + 6, key)
        return chart

    @property
    def points(self) -> tuple[float, float]:
        width, height = self.get_size_inches() * 72
        return float(width), float(height)

    def _fraction(self, x: float, y: float) -> tuple[float, float]:
        width, height = self.points
        return x / width, 1 - y / height

    def panel(self, left: float, top: float, width: float, height: float) -> Axes:
        whole = self.points
        return self.add_axes((*self._fraction(left, top + height), width / whole[0], height / whole[1]))

    def write(self, x: float, y: float, text: str, *, size: float = SIZE, bold: bool = False, **how: Any) -> Text:
        """One line, whose middle is at `y`."""
        drop = 0.0 if "rotation" in how else 0.35 * size
        kind = Text if "rotation" in how or "bbox" in how else _PlainLine
        how = {"va": "center" if "rotation" in how else "baseline", "rotation_mode": "anchor", **how}
        line = kind(*self._fraction(x, y + drop), harmless(text), size=size, weight="bold" if bold else "normal", **how)
        self.add_artist(line)
        return line

    def name_panel(self, x: float, y: float, text: str, width: float) -> None:
        """The last line is at `y`."""
        for k, line in enumerate(reversed(title_lines(text, width))):
            self.write(x, y - (SMALL + 1.5) * k, line, size=SMALL, bold=True)

    def stroke(self, xs: Sequence[float], ys: Sequence[float], **how: Any) -> None:
        points = [self._fraction(x, y) for x, y in zip(xs, ys, strict=True)]
        self.add_artist(Line2D([x for x, _ in points], [y for _, y in points], **how))

    def key(self, y: float, entries: Key) -> None:
        """A legend between the margins: each text after a sample of its style."""
        for (text, how), (left, line) in zip(entries, _key_places(entries, self.points[0]), strict=True):
            middle = y + line * (LINE + 1)
            self.stroke([left, left + 8, left + 16], [middle] * 3, markevery=[1], **how)
            self.write(left + 20, middle, shortened(text, 200, SMALL), size=SMALL)

    @styled
    def savefig(self, fname: Any, **keywords: Any) -> None:
        """A file of SVG, PDF or PNG is written whole or not at all."""
        ending = os.path.splitext(fname)[1].lower() if isinstance(fname, str | os.PathLike) else ""
        if ending not in FIGURE.endings:
            super().savefig(fname, **keywords)
            return
        keywords["format"] = keywords.get("format") or ending[1:]
        super().savefig(content := io.BytesIO(), **keywords)
        write_bytes(fname, content.getbuffer())

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png", dpi=120)
        return picture.getvalue()


def _key_places(entries: Key, chart_width: float) -> list[tuple[float, int]]:
    places = []
    left = MARGIN
    line = 0
    for text, _ in entries:
        width = 20 + text_width(shortened(text, 200, SMALL), SMALL)
        if left > MARGIN and left + width > chart_width - MARGIN:
            left = MARGIN
            line = line + 1
        places.append((left, line))
        left += width + 12
    return places


def _key_height(entries: Key, chart_width: float) -> float:
    return (_key_places(entries, chart_width)[-1][1] + 1) * (LINE + 1) + 4 if entries else 0.0


def grid(
    count: int, columns: int, height: float, notes: Sequence[str], *, key: Key = (), top: float = 0, foot: float = 0
) -> tuple[Chart, list[tuple[float, float, float]]]:
    """A chart of equal cells under the `key`, and the left, top and width of each."""
    width = (page_width() - 2 * MARGIN) / columns
    top += _key_height(key, page_width())
    chart = Chart.sized(page_width(), top + math.ceil(count / columns) * height + foot, notes)
    chart.key(8, key)
    return chart, [(MARGIN + k % columns * width, top + k // columns * height, width) for k in range(count)]
