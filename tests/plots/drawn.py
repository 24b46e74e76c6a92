"""Reading a figure back."""

from itertools import combinations

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text) if text.get_text()]


def prose(figure):
    return " ".join(texts(figure))


def marked(figure, gid):
    return figure.findobj(lambda artist: artist.get_gid() == gid)


def layout_faults(figure):
    """Upright texts that overlap or leave the figure, as the renderer measures them."""
    figure.set_dpi(288)
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = [(text, text.get_window_extent(renderer)) for text in figure.texts if text.get_text()]
    page = figure.bbox.padded(1)
    faults = [text.get_text() for text, box in boxes if not all(page.contains(*corner) for corner in box.corners())]
    upright = [(text.get_text(), box.padded(-3)) for text, box in boxes if text.get_rotation() % 90 == 0]
    return faults + [(a, b) for (a, one), (b, other) in combinations(upright, 2) if one.overlaps(other)]


def centres(figure, mark="estimate"):
    return np.asarray(marked(figure, mark)[0].get_offsets())[:, 0]
