"""Reading a figure back."""

from itertools import combinations

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from polyarm.rendering.html.pictures import Image
from polyarm.rendering.screens import narrow_screen
from polyarm.rendering.sections import Drawing


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text) if text.get_text()]


def written(figure):
    """The texts outside the axes."""
    return [artist for artist in figure.artists if isinstance(artist, Text) and artist.get_text()]


def prose(figure):
    return " ".join(texts(figure))


def marked(figure, gid):
    return figure.findobj(lambda artist: artist.get_gid() == gid)


def layout_faults(figure):
    """Upright texts that overlap or leave the figure, as the renderer measures them."""
    figure.set_dpi(288)
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = [(text, text.get_window_extent(renderer)) for text in written(figure)]
    page = figure.bbox.padded(1)
    faults = [text.get_text() for text, box in boxes if not all(page.contains(*corner) for corner in box.corners())]
    upright = [(text.get_text(), box.padded(-3)) for text, box in boxes if text.get_rotation() % 90 == 0]
    return faults + [(a, b) for (a, one), (b, other) in combinations(upright, 2) if one.overlaps(other)]


def centres(figure, mark="estimate"):
    return np.asarray(marked(figure, mark)[0].get_offsets())[:, 0]


def diamonds(figure, mark):
    """The centre, left and right of each."""
    return np.array([path.vertices[[1, 0, 2], 0] for path in marked(figure, mark)[0].get_paths()])


def on_a_phone(draw, source):
    """The narrow layout, as a report's image and as a figure."""
    with narrow_screen():
        figure = draw(source)
    return Image.of(Drawing("name", "title", lambda: figure)), figure
