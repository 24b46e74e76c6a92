"""Describe a network, and compare two renderings of the same data."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from polyarm.data import geometry
from polyarm.data.network import Network
from polyarm.data.outcomes import extreme_outcomes
from polyarm.data.patient_summaries import describe_patients, unmatched_patients

_Key = TypeVar("_Key")
_Difference: TypeAlias = tuple[str, str, str, Any, Any]
_Columns: TypeAlias = dict[str, NDArray[Any]]


def describe(network: Network) -> dict[str, Any]:
    """Counts, how each column was read, and frames of the `treatments` and the `comparisons`.

    Parameters
    ----------
    network
        From `polyarm.read`. Its notes are returned as `findings`.
    """
    studies, patients = geometry.studies_per_treatment(network), np.bincount(network.treatment, network.patients)
    treatments = pd.DataFrame({"treatment": network.treatments, "studies": studies, "patients": patients})
    order = [network.treatments.index(name) for name in geometry.treatment_order(network)]
    splittable = {(found.treatment, found.versus) for found in geometry.splittable_comparisons(network)}
    comparisons = [
        (c.treatment, c.versus, len(c.studies), c.patients, (c.treatment, c.versus) in splittable)
        for c in geometry.comparisons(network)
    ]
    return {
        "source": network.source,
        "likelihood": network.likelihood,
        "measure": network.measure,
        "reference": network.reference,
        "studies": len(network.studies),
        "arms": len(network.study),
        "patients": None if np.isnan(network.n).any() else int(network.patients.sum()),
        "multi_arm_studies": int((network.arm_count > 2).sum()),
        "contrast_studies": int(network.is_contrast[network.first_arm].sum()),
        "zero_cell_studies": network.study_names(np.asarray(extreme_outcomes(network).any(axis=1))),
        "parts": geometry.connected_parts(network),
        "loops": geometry.independent_loops(network),
        "columns": dict(network.columns),
        "covariates": list(network.covariates),
        "treatments": treatments.iloc[order].reset_index(drop=True),
        "comparisons": pd.DataFrame(comparisons, columns=["treatment", "versus", "studies", "patients", "splittable"]),
        **describe_patients(network),
        "findings": list(network.notes),
    }


def compare(network: Network, other: Network) -> pd.DataFrame:
    """A row for each cell that differs: `study`, `treatment`, `column`, the `value` here and in the `other`.

    The order of rows, the layout and a contrast study's choice of baseline make no difference. Where the two share no
    study name, or no treatment name, and have equally many, they are paired in order and each pair is a row.
    Covariates, and patient rows, are compared where both have them. Patients who differ are counted, not shown.

    Parameters
    ----------
    network
        From `polyarm.read`. The rows of the result use its names.
    other
        The same data, read from another source.
    """
    mine, theirs = _columns(network), _columns(other)
    studies, treatments = _paired(network.studies, other.studies), _paired(network.treatments, other.treatments)
    rows: list[_Difference] = [
        (a, "", "study name", a, b) for a, b in zip(studies, other.studies, strict=True) if a != b
    ]
    rows += [("", a, "treatment name", a, b) for a, b in zip(treatments, other.treatments, strict=True) if a != b]
    if network.likelihood != other.likelihood:
        rows.append(("", "", "likelihood", network.likelihood, other.likelihood))
    if network.measure and other.measure and network.measure != other.measure:
        rows.append(("", "", "measure", network.measure, other.measure))
    rows += [("", "", name, *sides) for name, sides in _unmatched(mine, theirs)]
    for name in sorted((network.covariates.keys() & other.covariates.keys()) - mine.keys() - theirs.keys()):
        mine[name], theirs[name] = network.covariates[name], other.covariates[name]
    here, there = _arms(network, network.studies, network.treatments, mine), _arms(other, studies, treatments, theirs)
    rows += [(study, treatment, "arm", *sides) for (study, treatment, _), sides in _unmatched(here, there)]
    if matched := sorted((here[arm], there[arm]) for arm in here.keys() & there.keys()):
        rows += _cells(network, mine, theirs, np.array(matched))
        rows += _patients(network, other, matched)
    return pd.DataFrame(rows, columns=["study", "treatment", "column", "value", "other"], dtype=object)


def _patients(network: Network, other: Network, matched: Sequence[tuple[int, int]]) -> Iterator[_Difference]:
    for here, there in matched:
        if (
            network.has_rows[here]
            and other.has_rows[there]
            and any(counts := unmatched_patients(network, here, other, there))
        ):
            arm = network.studies[network.study[here]], network.treatments[network.treatment[here]]
            yield *arm, "patients with no match", *counts


def _unmatched(here: Collection[_Key], there: Collection[_Key]) -> Iterator[tuple[_Key, tuple[str, str]]]:
    """What only one side has, with the words for each side."""
    yield from ((key, ("present", "absent")) for key in here if key not in there)
    yield from ((key, ("absent", "present")) for key in there if key not in here)


def _paired(names: Sequence[str], others: Sequence[str]) -> Sequence[str]:
    """What to call each of `others`."""
    return names if len(names) == len(others) and not set(names) & set(others) else others


def _columns(network: Network) -> _Columns:
    columns: _Columns = {
        name: getattr(network, name) for name in ("events", "n", "exposure", "time", "mean", "sd", "se")
    }
    columns |= dict(zip(network.categories, network.counts.T, strict=True))
    # Two arms may split a contrast's variance in any way.
    even = (np.bincount(network.study, network.variance) / 2)[network.study]
    columns |= {
        "diff": network.diff,
        "variance": np.where(network.arm_count[network.study] == 2, even, network.variance),
    }
    columns = {name: values for name, values in columns.items() if not np.isnan(values).all()}
    return columns | ({"class": np.array(network.classes, dtype=object)[network.treatment]} if network.classes else {})


def _arms(
    network: Network, studies: Sequence[str], treatments: Sequence[str], columns: _Columns
) -> dict[tuple[str, str, int], int]:
    """The row of each study, treatment and, where that has several arms, place among them by value."""
    found = defaultdict(list)
    for row in np.lexsort([values for values in columns.values() if values.dtype != object]).tolist():
        found[studies[network.study[row]], treatments[network.treatment[row]]].append(row)
    arms = {(*arm, place): row for arm, rows in found.items() for place, row in enumerate(rows)}
    return dict(sorted(arms.items(), key=lambda item: item[1]))


def _cells(network: Network, mine: _Columns, theirs: _Columns, matched: NDArray[np.intp]) -> Iterator[_Difference]:
    here, there = matched.T
    study = network.study[here]
    baseline = np.searchsorted(study, study)
    found = []
    for name in [name for name in mine if name in theirs]:
        a, b = mine[name][here], theirs[name][there]
        if name == "diff":
            a, b = a - a[baseline], b - b[baseline]
        if object in (a.dtype, b.dtype):
            differ = a.astype(str) != b.astype(str)
        else:
            differ = ~np.isclose(a, b, rtol=1e-9, atol=1e-12, equal_nan=True)
        if name == "variance":  # shown as what the user typed: the se of a two-arm study's contrast
            two = network.arm_count[study] == 2
            differ &= ~two | (baseline != np.arange(len(here)))
            found += [(k, "se", (2 * a[k]) ** 0.5, (2 * b[k]) ** 0.5) for k in np.flatnonzero(differ & two)]
            differ &= ~two
        found += [(k, name, a[k], b[k]) for k in np.flatnonzero(differ)]
    for k, name, value, other in sorted(found, key=lambda cell: cell[0]):
        yield network.studies[study[k]], network.treatments[network.treatment[here[k]]], name, value, other
