"""Figures as images inside a page."""

import base64
import io
import warnings
from dataclasses import dataclass

from polyarm.rendering.sections import Drawing

_PIXELS_A_POINT = 1.65  # at which the figures' type is about the size of the tables'


@dataclass(frozen=True)
class Picture:
    """A drawing as an image's address and size, or the `error` that kept it from being drawn."""

    drawing: Drawing
    address: str = ""
    width: int = 0
    height: int = 0
    error: str = ""

    @classmethod
    def of(cls, drawing: Drawing) -> "Picture":
        svg = io.BytesIO()
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser's fonts draw the text
                figure = drawing.draw()
                figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
        except Exception as error:  # the results are worth more than one figure, so it is reported in its place
            message = f"{type(error).__name__}: {error}"
            warnings.warn(f"The figure '{drawing.title}' could not be drawn ({message}).", stacklevel=2)
            return cls(drawing, error=message)
        width, height = (round(inches * 72 * _PIXELS_A_POINT) for inches in figure.get_size_inches())
        address = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
        return cls(drawing, address, width, height)
