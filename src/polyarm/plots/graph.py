"""The network: treatments on a ring, joined where studies compare them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from polyarm.arrays import Floats, Ints
from polyarm.data.geometry import Comparison, comparisons, patients_per_treatment, studies_per_treatment
from polyarm.data.network import Network
from polyarm.data.ratings import LEVELS
from polyarm.findings import counted, listed
from polyarm.likelihoods.crude import crude_estimates
from polyarm.likelihoods.registry import likelihood_of
from polyarm.plots.drawing.canvas import Chart, shortened, text_width, widest, wrapped
from polyarm.plots.drawing.style import (
    BLUE,
    INK,
    MARGIN,
    ORANGE,
    RATING_COLOURS,
    RED,
    SIZE,
    SMALL,
    Style,
    page_width,
    styled,
)
from polyarm.plots.selecting import on_outcome
from polyarm.rendering.screens import is_narrow
from polyarm.results.fitted import Fitted, risk_of_bias

_EDGE, _DASHES = "#8A949C", (0, (3, 2))
_RISKS = ("Low risk of bias", "Some concerns", "High risk", "Unknown risk")
_NUMBERED_EDGES, _CROWDED_EDGES = 30, 100
_NARROW_LABEL, _LEAST_RING = 70.0, 30.0
_AMPLE_ROOM = 8.0  # points around a number, beyond which more is no better


def _ring_order(network: Network, edges: Sequence[tuple[int, int]]) -> list[int]:
    """Depth first from the reference, so that the edges of a tree never cross."""
    near: list[list[int]] = [[] for _ in network.treatments]
    for a, b in edges:
        near[a].append(b)
        near[b].append(a)
    order: dict[int, None] = {}
    waiting = [*range(len(near)), network.reference_index]
    while waiting:
        if (node := waiting.pop()) not in order:
            order[node] = None
            waiting += sorted(near[node], key=lambda other: (len(near[other]), network.treatments[other]), reverse=True)
    return list(order)


def _ring(count: int, gap: float) -> tuple[Floats, float]:
    """Places clockwise from the top left, at least `gap` apart in height on each side; and the ring's half height."""
    if count == 2:
        return np.array([[-90.0, 0.0], [90.0, 0.0]]), 10.0
    sides = (count // 2, count - count // 2)
    radius = max(min(60 + 5.0 * count, 130), gap * sides[1] / 2 * 1.1)
    places = []
    for side, size in zip((1, -1), sides, strict=True):
        steps = (np.arange(size) + 0.5) / size
        round_ = -np.cos(np.pi * steps)
        even = 2 * steps - 1
        blends = (share * even + (1 - share) * round_ for share in np.linspace(0, 1, 21))
        heights = next(blend for blend in blends if np.all(np.diff(blend) * radius >= gap))
        places.append(side * np.column_stack([min(radius, 140) * np.sqrt(1 - heights**2), radius * heights]))
    return np.roll(np.vstack(places), 1, axis=0), radius


def _uninformative(network: Network) -> dict[tuple[str, str], list[str]]:
    """The comparisons in whose every study both arms have no events, or nothing but events; with the outcomes."""
    if likelihood_of(network).is_continuous:
        return {}
    counts = crude_estimates(network).groupby(["treatment", "versus", "outcome"])["estimate"].count()
    found: dict[tuple[str, str], list[str]] = {}
    for treatment, versus, outcome in counts.index[counts == 0]:
        found.setdefault((treatment, versus), []).append(outcome)
    return found


def _label_lines(name: str, size: float) -> list[str]:
    """On a narrow screen a name is broken between words, to leave the ring room."""
    if not is_narrow():
        return [shortened(name, 200, size)]
    width = min(max(widest(name.split(), size, bold=True), _NARROW_LABEL), 1.3 * _NARROW_LABEL)
    lines = wrapped(name, width, size, bold=True)
    return [*lines[:3], shortened(" ".join(lines[3:]), width, size)] if len(lines) > 4 else lines


def _edge_widths(trials: Sequence[int]) -> Floats:
    thinnest, room = (0.4, 3.0) if len(trials) > _CROWDED_EDGES else (0.9, 5.0)
    return np.asarray(thinnest + (np.array(trials) - 1) * min(0.9, room / max(max(trials) - 1, 1)))


@dataclass(frozen=True, eq=False)
class _Nodes:
    """Places and radii in points, in a panel of `width` and `height`; `size` is that of the labels' lines."""

    places: Floats
    radii: Floats
    labels: list[list[str]]
    size: float
    width: float
    height: float

    @classmethod
    def of(cls, data: Network, edges: Sequence[tuple[int, int]], weights: Floats | Ints) -> "_Nodes":
        count = len(data.treatments)
        largest, size = (11.0, SIZE) if count <= 24 else (7.0, SIZE) if count <= 60 else (3.0, 6.0)
        radii = np.maximum(largest * np.sqrt(weights / weights.max()), min(2.5, largest / 2))
        size = min(size, SMALL) if is_narrow() else size
        labels = [_label_lines(name, size) for name in data.treatments]
        tallest = (size + 1) * max(map(len, labels))
        ring, half = _ring(count, max(largest + 0.65 * size, tallest + 2))
        places = ring[np.argsort(_ring_order(data, edges))]

        beyond = (
            radii
            + 4
            + [
                widest(lines, size, bold=name == data.reference)
                for name, lines in zip(data.treatments, labels, strict=True)
            ]
        )
        if is_narrow():
            spare = page_width() - 2 * MARGIN - sum(beyond[side * places[:, 0] > 0].max() for side in (-1, 1))
            places[:, 0] *= min(max(spare / 2, _LEAST_RING) / np.abs(places[:, 0]).max(), 1)
        reach = np.abs(places[:, 0]) + beyond
        left, right = (reach[side * places[:, 0] > 0].max() + MARGIN for side in (-1, 1))
        width = max(page_width(), left + right)
        middle = half + max(largest, tallest / 2) + MARGIN
        places += (left + (width - left - right) / 2, middle)
        return cls(places, radii, labels, size, width, 2 * middle)

    def draw(self, chart: Chart, axes: Axes, data: Network, loose: Sequence[str], usual: str) -> None:
        centre = self.places[:, 0].mean()
        for name, lines, (x, y), radius in zip(data.treatments, self.labels, self.places, self.radii, strict=True):
            home = name == data.reference
            colour, across = (ORANGE, math.sqrt(math.pi)) if home else (usual, 2)
            face = "white" if name in loose else colour
            axes.plot(x, y, "s" if home else "o", markersize=radius * across, color=colour, markerfacecolor=face)
            x, align = (x + radius + 4, "left") if x > centre else (x - radius - 4, "right")
            for k, line in enumerate(lines):
                level = y + (self.size + 1) * (k - (len(lines) - 1) / 2)
                chart.write(x, level, line, size=self.size, bold=home, ha=align, gid="treatment")


def _rating_counts(source: Network | Fitted, found: Sequence[Comparison]) -> Ints | None:
    """(edge, level): its studies at each risk of bias, if a fit's are rated."""
    if not isinstance(source, Fitted) or (ratings := risk_of_bias(source.network, source.model)) is None:
        return None
    rating_of = dict(zip(source.network.studies, ratings, strict=True))
    return np.array([np.bincount([rating_of[name] for name in edge.studies], minlength=len(LEVELS)) for edge in found])


def _node_colour(rated: Ints | None) -> str:
    """Blue would read as a low risk of bias."""
    return BLUE if rated is None else INK


def _key(
    trials: Sequence[int], widths: Floats, rated: Ints | None, *, dashed: bool, hollow: bool
) -> list[tuple[str, Style]]:
    node = {"linestyle": "", "marker": "o", "markersize": 6.5}
    width_of = dict(zip(trials, widths, strict=True))
    key: list[tuple[str, Style]] = [
        (counted(number, "study", "studies"), {"color": _EDGE, "linewidth": width_of[number]})
        for number in sorted({min(trials), max(trials)})
    ]
    for level in np.flatnonzero(rated.any(axis=0)) if rated is not None else ():
        key.append((_RISKS[level], {"color": RATING_COLOURS[level], "linewidth": 3}))
    if dashed:
        key.append(("No information", {"color": RED if rated is None else _EDGE, "linestyle": _DASHES}))
    key.append(("Reference", node | {"color": ORANGE, "marker": "s"}))
    if hollow:
        key.append(("Not bounded by the data", node | {"color": _node_colour(rated), "markerfacecolor": "white"}))
    return key


def _stretches(ends: Floats, radii: Floats, rated: Ints) -> tuple[Floats, Ints, Ints]:
    """What its nodes leave in view of each edge, divided as its studies are: the stretches' ends, edges and levels."""
    shares = np.pad(rated.cumsum(axis=1), ((0, 0), (1, 0))) / rated.sum(axis=1, keepdims=True)
    hidden = np.minimum(radii / np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1, keepdims=True), 0.4)
    cuts = hidden[:, :1] + shares * (1 - hidden.sum(axis=1, keepdims=True))
    cuts = np.where((shares == 0) | (shares == 1), shares, cuts)
    edge, level = np.nonzero(rated)
    along = np.column_stack([cuts[edge, level], cuts[edge, level + 1]])
    return ends[edge, :1] + along[:, :, None] * (ends[edge, 1:] - ends[edge, :1]), edge, level


def _draw_edges(
    axes: Axes, ends: Floats, radii: Floats, widths: Floats, dashed: Sequence[bool], rated: Ints | None
) -> None:
    if rated is None:
        stretches = ends
        edge = np.arange(len(ends))
        colours = [RED if dash else _EDGE for dash in dashed]
    else:
        stretches, edge, level = _stretches(ends, radii, rated)
        colours = [RATING_COLOURS[k] for k in level]
    lines = LineCollection(
        list(stretches),
        linewidths=widths[edge].tolist(),
        colors=colours,
        linestyles=[_DASHES if dashed[k] else "solid" for k in edge.tolist()],
        alpha=0.5 if len(ends) > _CROWDED_EDGES else 1.0,
        gid="comparisons",
    )
    axes.add_collection(lines, autolim=False)


def _distances(points: Floats, ends: Floats) -> Floats:
    """(point, edge)."""
    start = ends[:, 0]
    along = ends[:, 1] - ends[:, 0]
    offset = points[:, None] - start
    share = ((offset * along).sum(axis=2) / (along**2).sum(axis=1)).clip(0, 1)
    return np.asarray(np.linalg.norm(offset - share[:, :, None] * along, axis=2))


def _number_edges(chart: Chart, ends: Floats, widths: Floats, trials: Sequence[int], nodes: _Nodes) -> None:
    """Each as near the middle of its edge as keeps it clear of other edges, nodes and numbers."""
    shares = np.array(sorted(np.linspace(0.08, 0.92, 85), key=lambda share: abs(share - 0.5)))
    centres, radii = nodes.places, 1.26 * nodes.radii  # to the corner of the reference's square
    for k in sorted(np.flatnonzero(np.array(trials) > 1).tolist(), key=lambda k: -trials[k]):
        text = str(trials[k])
        radius = math.hypot(text_width(text, SMALL) / 2, 0.37 * SMALL) + 0.5
        spots = ends[k, 0] + shares[:, None] * (ends[k, 1] - ends[k, 0])
        to_edges = np.delete(_distances(spots, ends) - widths / 2, k, axis=1)
        to_discs = np.linalg.norm(spots[:, None] - centres, axis=2) - radii
        room = np.hstack([to_edges, to_discs]).min(axis=1) - radius
        best = np.minimum(room, _AMPLE_ROOM).argmax()
        if room[best] < 0:
            continue
        x, y = spots[best]
        chart.stroke([x], [y], marker="o", markersize=2 * radius + 1, color="white", markeredgewidth=0)
        chart.write(x, y, text, size=SMALL, ha="center", gid="count")
        centres = np.vstack([centres, spots[best]])
        radii = np.append(radii, radius + 1)


@styled
def network(source: Network | Fitted) -> Figure:
    """The graph of a `Network` or a `Fit`, with edges by number of studies. A fit's unbounded treatments are hollow.

    If its model names a column for the risk of bias, the edges are coloured by that.
    """
    data = source.network if isinstance(source, Fitted) else source
    loose = source.unbounded if isinstance(source, Fitted) and source.is_consistent else ()
    found = comparisons(data)
    blank = _uninformative(data)
    by_patients = bool(np.isfinite(data.n).all())
    index = {name: k for k, name in enumerate(data.treatments)}
    edges = [(index[edge.treatment], index[edge.versus]) for edge in found]
    trials = [len(edge.studies) for edge in found]
    nodes = _Nodes.of(data, edges, patients_per_treatment(data) if by_patients else studies_per_treatment(data))
    ends = nodes.places[np.array(edges)]
    widths = _edge_widths(trials)

    notes = [f"The area of a node follows its number of {'patients' if by_patients else 'studies'}."]
    if len(edges) <= _NUMBERED_EDGES and max(trials) > 1:
        notes.append("Numbers count studies, where there is room.")
    if blank:
        outcomes = listed(sorted({name for names in blank.values() for name in names if name}))
        notes.append(f"Dashed: in every study both arms had no events, or only events{on_outcome(outcomes)}.")
    rated = _rating_counts(source, found)
    if rated is not None:
        notes.append("Colours divide each line by its studies' risk of bias.")
    key = _key(trials, widths, rated, dashed=bool(blank), hollow=bool(loose))
    chart = Chart.sized(nodes.width, nodes.height, notes, key)
    axes = chart.panel(0, 0, nodes.width, nodes.height)
    axes.set(xlim=(0, nodes.width), ylim=(nodes.height, 0))
    axes.set_axis_off()
    dashed = [(edge.treatment, edge.versus) in blank for edge in found]
    _draw_edges(axes, ends, nodes.radii[np.array(edges)], widths, dashed, rated)
    nodes.draw(chart, axes, data, loose, _node_colour(rated))
    if len(edges) <= _NUMBERED_EDGES:
        _number_edges(chart, ends, widths, trials, nodes)
    return chart
