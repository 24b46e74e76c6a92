"""The network: treatments on a ring, joined where studies compare them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from polyarm.arrays import Floats
from polyarm.data.crude import crude_estimates
from polyarm.data.geometry import comparisons, patients_per_treatment, studies_per_treatment
from polyarm.data.network import Network
from polyarm.findings import counted, listed
from polyarm.plots.canvas import (
    BLUE,
    GREY,
    MARGIN,
    ORANGE,
    RED,
    SIZE,
    WIDTH,
    Chart,
    Style,
    backing,
    key_height,
    shortened,
    styled,
    widest,
)
from polyarm.results.fit import Fit

_EDGE, _DASHES = "#8A949C", (0, (3, 2))
_NUMBERED_EDGES = 30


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
    if network.likelihood == "normal":
        return {}
    counts = crude_estimates(network).groupby(["treatment", "versus", "outcome"])["estimate"].count()
    found: dict[tuple[str, str], list[str]] = {}
    for treatment, versus, outcome in counts.index[counts == 0]:
        found.setdefault((treatment, versus), []).append(outcome)
    return found


def _edge_widths(trials: Any, most: int, crowded: bool) -> Floats:
    thinnest = 0.4 if crowded else 0.9
    return np.asarray(thinnest + (np.asarray(trials) - 1) * min(0.9, (3.0 if crowded else 5.0) / max(most - 1, 1)))


@styled
def network(source: Network | Fit) -> Figure:
    """Edges are as wide as their number of studies. Given a fit, treatments that the data do not bound are hollow."""
    data, loose = (
        (source.network, source.unbounded if source.is_consistent else ()) if isinstance(source, Fit) else (source, ())
    )
    found, blank, count = comparisons(data), _uninformative(data), len(data.treatments)
    index = {name: k for k, name in enumerate(data.treatments)}
    edges = [(index[edge.treatment], index[edge.versus]) for edge in found]
    trials, crowded = [len(edge.studies) for edge in found], len(edges) > 100
    by_patients = bool(np.isfinite(data.n).all())
    sizes = patients_per_treatment(data) if by_patients else studies_per_treatment(data)
    largest, size = (11.0, SIZE) if count <= 24 else (7.0, SIZE) if count <= 60 else (3.0, 6.0)
    radii = np.maximum(largest * np.sqrt(sizes / sizes.max()), min(2.5, largest / 2))
    ring, half = _ring(count, largest + 0.65 * size)
    places = ring[np.argsort(_ring_order(data, edges))]
    labels = [shortened(name, 200, size) for name in data.treatments]

    reach = np.abs(places[:, 0]) + radii + 4 + [widest([text], size, bold=text == data.reference) for text in labels]
    left, right = (reach[side * places[:, 0] > 0].max() + MARGIN for side in (-1, 1))
    width, middle = max(WIDTH, left + right), half + largest + MARGIN
    places += (left + (width - left - right) / 2, middle)
    node = {"linestyle": "", "marker": "o", "markersize": 6.5}
    key: list[tuple[str, Style]] = [
        (
            counted(number, "study", "studies"),
            {"color": _EDGE, "linewidth": float(_edge_widths(number, max(trials), crowded))},
        )
        for number in sorted({min(trials), max(trials)})
    ]
    key += [("No information", {"color": RED, "linestyle": _DASHES})] * bool(blank)
    key += [("Reference", node | {"color": ORANGE, "marker": "s"})]
    key += [("Not bounded by the data", node | {"color": BLUE, "markerfacecolor": "white"})] * bool(loose)
    notes = [f"The area of a node follows its number of {'patients' if by_patients else 'studies'}."]
    if blank:
        outcomes = listed(sorted({name for names in blank.values() for name in names if name}))
        notes += [
            f"Dashed: in every study both arms had no events, or only events{f', on {outcomes}' * bool(outcomes)}."
        ]
    chart = Chart.sized(width, 2 * middle + key_height(key), notes)
    chart.key(MARGIN, 2 * middle + 6, key)

    axes = chart.panel(0, 0, width, 2 * middle)
    axes.set(xlim=(0, width), ylim=(2 * middle, 0))
    axes.set_axis_off()
    dashed = [(edge.treatment, edge.versus) in blank for edge in found]
    lines = LineCollection(
        list(places[np.array(edges)]),
        linewidths=_edge_widths(trials, max(trials), crowded).tolist(),
        colors=[RED if dash else _EDGE for dash in dashed],
        linestyles=[_DASHES if dash else "solid" for dash in dashed],
        alpha=0.5 if crowded else 1.0,
        gid="comparisons",
    )
    axes.add_collection(lines, autolim=False)
    for t, name in enumerate(data.treatments):
        home, side = name == data.reference, 1 if places[t, 0] > places[:, 0].mean() else -1
        colour, hollow = ORANGE if home else BLUE, name in loose
        how: Style = {"markerfacecolor": "white" if hollow else colour, "markeredgecolor": colour}
        axes.plot(*places[t], "s" if home else "o", markersize=radii[t] * (math.sqrt(math.pi) if home else 2), **how)
        x, align = places[t, 0] + side * (radii[t] + 4), "left" if side > 0 else "right"
        chart.write(x, places[t, 1], labels[t], size=size, bold=home, ha=align, gid="treatment")
    if len(edges) <= _NUMBERED_EDGES:
        _number_edges(chart, places[np.array(edges)], trials)
    return chart


def _number_edges(chart: Chart, ends: Floats, trials: Sequence[int]) -> None:
    """Off centre, where the diagonals of a ring would meet."""
    for (start, end), number in zip(ends, trials, strict=True):
        if number > 1:
            x, y = start + (0.5 if len(trials) <= 3 else 0.4) * (end - start)
            chart.write(x, y, str(number), size=7, ha="center", color=GREY, bbox=backing())
