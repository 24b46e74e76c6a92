"""The `data` check: the shape of the network, its zero cells, and studies that may have been entered twice."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Output, Table, table_view
from polyarm.data import geometry
from polyarm.data.network import Network
from polyarm.findings import Finding, counted, listed
from polyarm.likelihoods.registry import likelihood_of
from polyarm.model.observations import has_zero_cell
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import Fixed, Label
from polyarm.rendering.sections import Section

_MOST_SHOWN = 8


def _shape(network: Network) -> Finding:
    loops, multi_arm = geometry.independent_loops(network), int((network.arm_count > 2).sum())
    made = len(geometry.comparisons(network))
    possible = len(network.treatments) * (len(network.treatments) - 1) // 2
    message = (
        f"{counted(len(network.studies), 'study', 'studies')}{f' ({multi_arm} multi-arm)' * bool(multi_arm)} "
        f"{'compare' if len(network.studies) > 1 else 'compares'} {'all' if made == possible else f'{made:,} of the'} "
        f"{possible:,} pairs of treatments directly, with "
        f"{counted(loops, 'independent loop') if loops else 'no independent loop'}."
    )
    return Finding("data.shape", "note", (), message)


def _single_trials(network: Network) -> Iterator[Finding]:
    alone = tuple(network.treatments[t] for t in np.flatnonzero(geometry.studies_per_treatment(network) == 1))
    if alone and len(network.studies) > 1:
        message = (
            f"{len(alone)} of the {len(network.treatments)} treatments {'rest' if len(alone) > 1 else 'rests'} on one "
            f"trial{' each' * (len(alone) > 1)}: {listed(alone, 15)}. A flaw or an unusual population in such a trial "
            "passes straight into the estimate and the rank. Check those trials' risk of bias."
        )
        yield Finding("data.single_trial", "caution", alone, message)


def _zero_cells(network: Network, correction: float) -> Iterator[Finding]:
    studies = tuple(network.studies[s] for s in np.flatnonzero(has_zero_cell(network)))
    if studies and not correction:
        message = (
            f"{counted(len(studies), 'study has', 'studies have')} a zero cell: {listed(studies)}. The likelihood is "
            "exact, so nothing was added or dropped."
        )
        yield Finding("data.zero_cells", "note", studies, message)
    first, second = geometry.arm_pairs(network)
    pairs = np.sort([network.treatment[first], network.treatment[second]], axis=0).T
    empty = likelihood_of(network).uninformative(network, first, second)
    blind = sorted({*map(tuple, pairs[empty].tolist())} - {*map(tuple, pairs[~empty].tolist())})
    blind = [(network.treatments[b], network.treatments[a]) for a, b in blind if a != b]
    if blind:
        message = (
            f"The studies of {listed([' against '.join(pair) for pair in blind], 5)} hold no information on that "
            "comparison: in both arms no patient had an event, or all had the same outcome. Do not count them as "
            "direct evidence."
        )
        yield Finding(
            "data.no_information", "caution", tuple(dict.fromkeys(name for pair in blind for name in pair)), message
        )


def _chance_of_size(n: float) -> float:
    """That an unrelated arm has this very size: sizes spread over about half of n, but round ones are planned."""
    return min((50 if n % 50 == 0 else 10 if n % 10 == 0 else 5 if n % 5 == 0 else 1) * 2 / n, 1.0)


def _same_sizes(network: Network) -> Iterator[tuple[int, ...]]:
    """Studies with the same treatments and arm sizes, where chance would rarely give that in such a network."""
    by_design = defaultdict[frozenset[int], int](int)
    by_sizes = defaultdict[tuple[tuple[int, float], ...], list[int]](list)
    arms = np.split(np.column_stack([network.treatment, network.n]), network.first_arm[1:])
    for study, (design, own) in enumerate(zip(geometry.designs(network), arms, strict=True)):
        by_design[design] += 1
        by_sizes[tuple(sorted(map(tuple, own.tolist())))].append(study)
    chances = sum(count * (count - 1) / 2 for count in by_design.values())
    for sizes, studies in by_sizes.items():
        if len(studies) == 2:  # the other arms follow the first to within about the square root of their size
            first, *others = (n for _, n in sizes)
            chance = _chance_of_size(first) * np.prod([1.0 if n == first else n**-0.5 for n in others])
            if chances * chance < thresholds.DUPLICATE_CHANCE:
                yield tuple(studies)


def _same_arm(network: Network) -> Iterator[tuple[int, ...]]:
    """Likewise for two studies that share one arm's size and result, as when a control arm is used twice."""
    results = np.nan_to_num(np.column_stack([network.events, network.mean, network.sd, network.counts]))
    by_arm = defaultdict[tuple[float, ...], list[int]](list)
    for arm in np.flatnonzero(~network.is_contrast & np.isfinite(network.n)).tolist():
        by_arm[network.treatment[arm], network.n[arm], *results[arm].tolist()].append(arm)
    counts = np.bincount(network.treatment)
    for arms in by_arm.values():
        if len(arms) == 2 and len(studies := tuple(dict.fromkeys(network.study[arms].tolist()))) == 2:
            same_result = likelihood_of(network).chance_of_same_result(network, arms[0])
            if (counts @ (counts - 1)) / 2 * _chance_of_size(network.n[arms[0]]) * same_result < (
                thresholds.DUPLICATE_CHANCE
            ):
                yield studies


def _duplicates(network: Network) -> Iterator[Finding]:
    told = {pair for note in network.notes if note.severity != "note" for pair in combinations(note.subjects, 2)}
    reasons = dict.fromkeys(_same_arm(network), "an identical arm")
    reasons |= dict.fromkeys(_same_sizes(network), "the same treatments and arm sizes")
    for studies, reason in reasons.items():
        names = tuple(network.studies[s] for s in studies)
        if names not in told:
            message = (
                f"{listed(names)} have {reason}, which is unlikely to be chance. If they report the same patients, "
                "one must be left out. Use --exclude."
            )
            yield Finding("data.duplicate", "caution", names, message)


def _run(auditee: Auditee) -> Iterator[Output]:
    network = auditee.fit.network
    yield from _single_trials(network)
    if len(network.treatments) > 2:
        yield _shape(network)
    yield from _zero_cells(
        auditee.fit.design.network if auditee.fit.design.rows else network, auditee.fit.model.zero_correction
    )
    yield from _duplicates(network)
    patients = geometry.patients_per_treatment(network)
    sizes = {"studies": geometry.studies_per_treatment(network), "patients": np.where(patients, patients, np.nan)}
    yield Table("geometry", pd.DataFrame({"treatment": pd.Series(network.treatments, dtype=object), **sizes}))


def _show(audit: Audited) -> Iterator[Section]:
    table = audit.tables["geometry"].sort_values("studies", kind="stable")
    counts = [name for name in ("studies", "patients") if table[name].notna().any()]
    columns = [Label("treatment"), *(Fixed(name, decimals=0) for name in counts)]
    if len(table) > 2:
        yield Section("Evidence on each treatment", ["The least studied first."], table, columns, most=_MOST_SHOWN)


_LINKS = {"data.single_trial": ["geometry"], "data.shape": ["network"]}
CHECK = Check("data", _run, [table_view("geometry", _show, place="appendix")], links=_LINKS)
