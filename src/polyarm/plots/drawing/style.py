"""The colours, sizes and matplotlib settings of every figure."""

import threading
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

import matplotlib as mpl

from polyarm.rendering.screens import is_narrow

# Blue, vermilion, green and orange are Okabe and Ito's, which stay apart under every common colour blindness.
BLUE, RED, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
INK, GREY, LIGHT, PALE = "#1A1A1A", "#666666", "#BBBBBB", "#F2F4F6"
RATING_COLOURS = (BLUE, "#F0C93C", "#B03A00", LIGHT)  # low, some concerns, high and unknown: apart in lightness too
_WIDE = 480.0  # 169 mm: the full width of a journal's page
_NARROW = 280.0  # at which small type is 9 px on a phone
MARGIN = 6.0
SIZE, SMALL, LINE = 8.0, 7.0, 10.0

FONT = "DejaVu Sans"  # comes with matplotlib, and is wider than the fonts that stand in for it in an SVG
_STYLE: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": [FONT, "Helvetica", "Arial"],
    "font.size": SIZE,
    "text.color": INK,
    "text.hinting": "no_hinting",  # so that text is as wide in a PNG as it was measured
    "text.parse_math": False,
    "text.usetex": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "figure.facecolor": "white",
    "axes.facecolor": "none",
    "axes.edgecolor": GREY,
    "axes.grid": False,
    "axes.labelcolor": INK,
    "axes.labelsize": SIZE,
    "axes.linewidth": 0.6,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "lines.linewidth": 1.2,
    "lines.solid_capstyle": "butt",
    **{
        f"{axis}tick.{name}": value
        for axis in "xy"
        for name, value in {"color": GREY, "labelcolor": INK, "labelsize": SMALL, "major.size": 2.5}.items()
    },
    "savefig.dpi": 300,
    "svg.fonttype": "none",
    "svg.hashsalt": "polyarm",
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}
_one_at_a_time = threading.RLock()  # matplotlib has one set of settings for all threads

P = ParamSpec("P")
R = TypeVar("R")
Style: TypeAlias = dict[str, Any]  # keywords of a matplotlib artist
Key: TypeAlias = Sequence[tuple[str, Style]]  # a legend's entries


def page_width() -> float:
    """In points. A figure is wider only if its content cannot be fitted in."""
    return _NARROW if is_narrow() else _WIDE


def columns_across(wide: int) -> int:
    """How many panels stand side by side, if `wide` do on a wide page."""
    return (wide + 1) // 2 if is_narrow() else wide


def styled(draw: Callable[P, R]) -> Callable[P, R]:
    """Runs `draw` under polyarm's style, in which `$` is a character like any other.

    Only the style's own settings are put back. `rc_context` would also undo what another thread has set meanwhile.
    """

    @wraps(draw)
    def in_style(*arguments: P.args, **keywords: P.kwargs) -> R:
        with _one_at_a_time:
            callers = {name: mpl.rcParams[name] for name in _STYLE}
            try:
                mpl.rcParams.update(_STYLE)
                return draw(*arguments, **keywords)
            finally:
                mpl.rcParams.update(callers)

    return in_style
