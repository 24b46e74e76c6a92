"""Figures as images for paper. One that is taller than a page is cut into strips, so that its type stays legible."""

import io
from collections.abc import Iterator

import numpy as np

from polyarm.rendering.sections import Drawing

_DOTS_AN_INCH = 200
_LEAST_SHRINK = 0.8  # to which a figure may be shrunk to stay on one page


def strips(drawing: Drawing, width: float, height: float) -> Iterator[tuple[io.BytesIO, float]]:
    """Each as a PNG with its width, to fit a page of that size in points. The cuts are where there is least ink."""
    from matplotlib import image

    content = io.BytesIO()
    figure = drawing.draw()
    figure.savefig(content, format="png", dpi=_DOTS_AN_INCH, metadata={"Software": None})
    natural_width, natural_height = (figure.get_size_inches() * 72).tolist()
    shown = min(natural_width, width)
    if (shrink := height / (natural_height * shown / natural_width)) >= _LEAST_SHRINK:
        yield content, shown * min(shrink, 1.0)
        return
    content.seek(0)
    pixels = image.imread(content)
    ink = (1 - pixels[:, :, :3]).sum(axis=(1, 2))
    most = int(height * pixels.shape[1] / shown)
    start = 0
    while start < len(pixels):
        end = start + most
        if end < len(pixels):
            end -= int(np.argmin(ink[end : end - most // 10 : -1]))
        strip = io.BytesIO()
        image.imsave(strip, pixels[start:end], format="png")
        yield strip, shown
        start = end
