"""The network: treatments on a ring, joined where studies compare them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from polyarm.arrays import Floats, Ints
from polyarm.data.geometry import comparisons, patients_per_treatment, studies_per_treatment
from polyarm.data.network import Network
from polyarm.findings import counted, listed
from polyarm.likelihoods.crude import crude_estimates
from polyarm.likelihoods.registry import likelihood_of
from polyarm.plots.drawing.canvas import Chart, backing, shortened, widest
from polyarm.plots.drawing.style import BLUE, GREY, MARGIN, ORANGE, RED, SIZE, WIDTH, Style, styled
from polyarm.plots.selecting import on_outcome
from polyarm.results.fitted import Fitted

_EDGE, _DASHES = "#8A949C", (0, (3, 2))
_NUMBERED_EDGES, _CROWDED_EDGES = 30, 100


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
        round_, even = -np.cos(np.pi * steps), 2 * steps - 1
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


def _edge_widths(trials: Sequence[int]) -> Floats:
    thinnest, room = (0.4, 3.0) if len(trials) > _CROWDED_EDGES else (0.9, 5.0)
    return np.asarray(thinnest + (np.array(trials) - 1) * min(0.9, room / max(max(trials) - 1, 1)))


@dataclass(frozen=True, eq=False)
class _Nodes:
    """Places and radii in points, in a panel of `width` and `height`; `size` is that of the labels' type."""

    places: Floats
    radii: Floats
    labels: list[str]
    size: float
    width: float
    height: float

    @classmethod
    def of(cls, data: Network, edges: Sequence[tuple[int, int]], weights: Floats | Ints) -> "_Nodes":
        count = len(data.treatments)
        largest, size = (11.0, SIZE) if count <= 24 else (7.0, SIZE) if count <= 60 else (3.0, 6.0)
        radii = np.maximum(largest * np.sqrt(weights / weights.max()), min(2.5, largest / 2))
        ring, half = _ring(count, largest + 0.65 * size)
        places = ring[np.argsort(_ring_order(data, edges))]
        labels = [shortened(name, 200, size) for name in data.treatments]

        reach = (
            np.abs(places[:, 0]) + radii + 4 + [widest([text], size, bold=text == data.reference) for text in labels]
        )
        left, right = (reach[side * places[:, 0] > 0].max() + MARGIN for side in (-1, 1))
        width, middle = max(WIDTH, left + right), half + largest + MARGIN
        places += (left + (width - left - right) / 2, middle)
        return cls(places, radii, labels, size, width, 2 * middle)

    def draw(self, chart: Chart, axes: Axes, data: Network, loose: Sequence[str]) -> None:
        centre = self.places[:, 0].mean()
        for name, label, (x, y), radius in zip(data.treatments, self.labels, self.places, self.radii, strict=True):
            home = name == data.reference
            colour, across = (ORANGE, math.sqrt(math.pi)) if home else (BLUE, 2)
            face = "white" if name in loose else colour
            axes.plot(x, y, "s" if home else "o", markersize=radius * across, color=colour, markerfacecolor=face)
            x, align = (x + radius + 4, "left") if x > centre else (x - radius - 4, "right")
            chart.write(x, y, label, size=self.size, bold=home, ha=align, gid="treatment")


def _key(trials: Sequence[int], widths: Floats, *, dashed: bool, hollow: bool) -> list[tuple[str, Style]]:
    node, width_of = {"linestyle": "", "marker": "o", "markersize": 6.5}, dict(zip(trials, widths, strict=True))
    key: list[tuple[str, Style]] = [
        (counted(number, "study", "studies"), {"color": _EDGE, "linewidth": width_of[number]})
        for number in sorted({min(trials), max(trials)})
    ]
    if dashed:
        key.append(("No information", {"color": RED, "linestyle": _DASHES}))
    key.append(("Reference", node | {"color": ORANGE, "marker": "s"}))
    if hollow:
        key.append(("Not bounded by the data", node | {"color": BLUE, "markerfacecolor": "white"}))
    return key


def _draw_edges(axes: Axes, ends: Floats, widths: Floats, dashed: Sequence[bool]) -> None:
    lines = LineCollection(
        list(ends),
        linewidths=widths.tolist(),
        colors=[RED if dash else _EDGE for dash in dashed],
        linestyles=[_DASHES if dash else "solid" for dash in dashed],
        alpha=0.5 if len(ends) > _CROWDED_EDGES else 1.0,
        gid="comparisons",
    )
    axes.add_collection(lines, autolim=False)


def _number_edges(chart: Chart, ends: Floats, trials: Sequence[int]) -> None:
    """Off centre, where the diagonals of a ring would meet."""
    for (start, end), number in zip(ends, trials, strict=True):
        if number > 1:
            x, y = start + (0.5 if len(trials) <= 3 else 0.4) * (end - start)
            chart.write(x, y, str(number), size=7, ha="center", color=GREY, bbox=backing())


@styled
def network(source: Network | Fitted) -> Figure:
    """The graph of a `Network` or a `Fit`, with edges by number of studies. A fit's unbounded treatments are hollow."""
    data = source.network if isinstance(source, Fitted) else source
    loose = source.unbounded if isinstance(source, Fitted) and source.is_consistent else ()
    found, blank, by_patients = comparisons(data), _uninformative(data), bool(np.isfinite(data.n).all())
    index = {name: k for k, name in enumerate(data.treatments)}
    edges = [(index[edge.treatment], index[edge.versus]) for edge in found]
    trials = [len(edge.studies) for edge in found]
    nodes = _Nodes.of(data, edges, patients_per_treatment(data) if by_patients else studies_per_treatment(data))
    ends, widths = nodes.places[np.array(edges)], _edge_widths(trials)

    notes = [f"The area of a node follows its number of {'patients' if by_patients else 'studies'}."]
    if blank:
        outcomes = listed(sorted({name for names in blank.values() for name in names if name}))
        notes.append(f"Dashed: in every study both arms had no events, or only events{on_outcome(outcomes)}.")
    chart = Chart.sized(nodes.width, nodes.height, notes, _key(trials, widths, dashed=bool(blank), hollow=bool(loose)))
    axes = chart.panel(0, 0, nodes.width, nodes.height)
    axes.set(xlim=(0, nodes.width), ylim=(nodes.height, 0))
    axes.set_axis_off()
    _draw_edges(axes, ends, widths, [(edge.treatment, edge.versus) in blank for edge in found])
    nodes.draw(chart, axes, data, loose)
    if len(edges) <= _NUMBERED_EDGES:
        _number_edges(chart, ends, trials)
    return chart
