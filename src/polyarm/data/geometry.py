"""The shape of a network: what is connected to what, and by how much evidence."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.data.network import Network

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Comparison:
    """Two treatments that meet in some study. `versus` is the earlier in `Network.treatments`."""

    treatment: str
    versus: str
    studies: tuple[str, ...]
    patients: float  # on these two treatments in those studies; NaN if an arm has no size


def arm_pairs(network: Network) -> tuple[Ints, Ints]:
    """The rows of every two arms of one study: the earlier, and the later."""
    index = np.arange(len(network.study))
    following = (network.first_arm + network.arm_count)[network.study] - index - 1
    earlier = np.repeat(index, following)
    return earlier, earlier + 1 + np.arange(len(earlier)) - np.repeat(np.cumsum(following) - following, following)


def designs(network: Network) -> list[frozenset[int]]:
    """The treatments of each study."""
    treatment = network.treatment.tolist()
    spans = zip(network.first_arm.tolist(), network.arm_count.tolist(), strict=True)
    return [frozenset(treatment[first : first + count]) for first, count in spans]


def _graph(first: Ints, second: Ints, size: int) -> "csr_array":
    from scipy.sparse import csr_array

    ends = np.asarray(first, np.int32), np.asarray(second, np.int32)  # SciPy 1.15's spanning tree takes no longer ones
    return csr_array((np.ones(len(first)), ends), shape=(size, size))


def joined(first: Ints, second: Ints, size: int) -> Ints:
    """A label for each of `size` nodes, shared by those that the edges from `first` to `second` connect."""
    from scipy.sparse.csgraph import connected_components

    return np.asarray(connected_components(_graph(first, second, size), directed=False)[1], np.intp)


def _part_of(network: Network, without: Collection[int] = ()) -> Ints:
    """A label for each treatment, shared by those that the studies, less some, connect."""
    used = np.ones(len(network.studies), dtype=bool)
    used[list(without)] = False
    arms = used[network.study]
    first = network.treatment[network.first_arm][network.study]
    return joined(first[arms], network.treatment[arms], len(network.treatments))


def _spanning_studies(network: Network) -> set[int]:
    """Some studies that connect all that the network connects, and are fewer than its treatments."""
    from scipy.sparse.csgraph import minimum_spanning_tree

    studies = len(network.studies)
    tree = minimum_spanning_tree(_graph(network.study, studies + network.treatment, studies + len(network.treatments)))
    edges = np.bincount(np.concatenate(tree.nonzero()))[:studies]
    return set(np.flatnonzero(edges > 1).tolist())


def cutting_studies(network: Network) -> list[int]:
    """Each study without which the network falls into more parts, or loses a treatment."""
    parts = _part_of(network).max()
    return [study for study in sorted(_spanning_studies(network)) if _part_of(network, [study]).max() > parts]


def connected_parts(network: Network) -> list[tuple[str, ...]]:
    """The sets of treatments that studies connect, largest first."""
    parts: dict[int, list[str]] = {}
    for name, part in zip(network.treatments, _part_of(network).tolist(), strict=True):
        parts.setdefault(part, []).append(name)
    return sorted(map(tuple, parts.values()), key=lambda part: (-len(part), min(part)))


def studies_per_treatment(network: Network) -> Ints:
    size = len(network.treatments)
    return np.bincount(np.unique(network.study * size + network.treatment) % size, minlength=size)


def patients_per_treatment(network: Network) -> Floats:
    """The sum of the arm sizes that are known."""
    return np.bincount(network.treatment, np.nan_to_num(network.patients), len(network.treatments)).astype(float)


def treatment_order(network: Network) -> list[str]:
    """By number of studies, then patients, then name: an order that does not depend on the file's."""
    keys = zip(-studies_per_treatment(network), -patients_per_treatment(network), network.treatments, strict=True)
    return [name for _, _, name in sorted(keys)]


def comparisons(network: Network) -> list[Comparison]:
    """Every pair of treatments with direct evidence."""
    sizes: list[dict[int, float]] = [{} for _ in network.studies]
    for study, treatment, n in zip(
        network.study.tolist(), network.treatment.tolist(), network.patients.tolist(), strict=True
    ):
        sizes[study][treatment] = sizes[study].get(treatment, 0) + n
    found: dict[tuple[int, int], list[int]] = {}
    for study, arms in enumerate(sizes):
        for pair in combinations(sorted(arms), 2):
            found.setdefault(pair, []).append(study)
    return [
        Comparison(
            network.treatments[b],
            network.treatments[a],
            tuple(network.studies[study] for study in studies),
            sum(sizes[study][a] + sizes[study][b] for study in studies),
        )
        for (a, b), studies in sorted(found.items())
    ]


def independent_loops(network: Network) -> int:
    """The number of independent loops of comparisons, less those that multi-arm trials close by themselves.

    A triangle is closed in that way when two of its sides come from exactly the same studies.
    """
    distinct = [sorted(design) for design in set(designs(network))]
    sources: dict[tuple[int, int], list[int]] = {}
    for place, design in enumerate(distinct):
        for pair in combinations(design, 2):
            sources.setdefault(pair, []).append(place)
    bit = {pair: 1 << place for place, pair in enumerate(sources)}
    basis: dict[int, int] = {}  # of the closed triangles, as sets of sides, each under its highest
    for a, b, c in {triangle for design in distinct for triangle in combinations(design, 3)}:
        if sources[a, b] in (sources[a, c], sources[b, c]) or sources[a, c] == sources[b, c]:
            loop = bit[a, b] | bit[a, c] | bit[b, c]
            while loop.bit_length() in basis:
                loop ^= basis[loop.bit_length()]
            if loop:
                basis[loop.bit_length()] = loop
    return len(sources) - len(network.treatments) + len(connected_parts(network)) - len(basis)


def splittable_comparisons(network: Network) -> list[Comparison]:
    """The comparisons with independent indirect evidence (van Valkenhoef et al. 2016, Res Synth Methods 7:80-93).

    That is, the two treatments are still connected without the studies that hold both.
    """
    spanning = {network.studies[study] for study in _spanning_studies(network)}
    study_index = {name: place for place, name in enumerate(network.studies)}
    index = {name: place for place, name in enumerate(network.treatments)}

    @cache
    def part_without(studies: tuple[str, ...]) -> Ints:
        return _part_of(network, [study_index[name] for name in studies])

    def is_splittable(found: Comparison) -> bool:
        if spanning.isdisjoint(found.studies):
            return True
        part = part_without(found.studies)
        return bool(part[index[found.treatment]] == part[index[found.versus]])

    return [found for found in comparisons(network) if is_splittable(found)]
