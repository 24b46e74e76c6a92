"""Figures as images inside a page: one layout for a desktop and for paper, and a narrow one for a phone.

To measure type in a browser, take the `<img>`'s `data-narrow-type` if its `currentSrc` is not its `src`, and else its
`data-type`. That times the image's `clientWidth` is the size of its smallest type in CSS pixels.
"""

import base64
import io
import math
import warnings
from dataclasses import dataclass

from polyarm.rendering.pages import undrawn
from polyarm.rendering.screens import narrow_screen
from polyarm.rendering.sections import Drawing

_PIXELS_A_POINT = 1.65  # at which the figures' type is about the size of the tables'
_LEAST_TYPE, _PHONE = 9, 362  # pixels: the smallest legible type, and the room between the margins of a 390 px screen
_MOST_PAGES = 2  # of a figure that is not folded away
_TALLEST_PRINTED = 1350  # pixels: shrunk to one page, a taller image's type would be under 5.5 points


@dataclass(frozen=True)
class Image:
    """Sizes are in pixels. `type_share` is the size of the smallest type over the width."""

    address: str
    width: int
    height: int
    type_share: float

    @classmethod
    def of(cls, drawing: Drawing) -> "Image":
        from matplotlib.text import Text

        svg = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser's fonts draw the text
            figure = drawing.draw()
            figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
        width, height = figure.get_size_inches() * 72
        smallest = min((float(text.get_fontsize()) for text in figure.findobj(Text) if text.get_text()), default=width)
        address = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
        return cls(address, round(width * _PIXELS_A_POINT), round(height * _PIXELS_A_POINT), smallest / width)

    @property
    def least_width(self) -> int:
        """What a phone must scroll across for the type to be legible; zero if the image fits."""
        legible = math.ceil(_LEAST_TYPE / self.type_share)
        return legible if legible > _PHONE else 0

    @property
    def needs_pages(self) -> bool:
        return self.height > _TALLEST_PRINTED

    @property
    def is_long(self) -> bool:
        return self.height > _MOST_PAGES * _TALLEST_PRINTED


@dataclass(frozen=True)
class Picture:
    """A drawing as its images, or the `error` that kept it from being drawn."""

    drawing: Drawing
    wide: Image | None = None
    narrow: Image | None = None
    error: str = ""

    @classmethod
    def of(cls, drawing: Drawing) -> "Picture":
        try:
            wide = Image.of(drawing)
            with narrow_screen():
                return cls(drawing, wide, Image.of(drawing))
        except Exception as error:
            return cls(drawing, error=undrawn(drawing, error))
