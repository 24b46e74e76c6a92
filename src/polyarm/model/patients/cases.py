"""Which patients a model can use: all of them, or on request those with every covariate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.data.network import Network
from polyarm.data.patients import PatientRows, is_missing
from polyarm.errors import DataError
from polyarm.findings import counted, listed


def patient_header(network: Network, name: str) -> str | None:
    """The column of that name, or else in another case, if it differs between the patients of an arm."""
    headers = network.patient_rows.covariates if network.patient_rows else {}
    if name in headers or name in network.covariates:
        return name if name in headers else None
    return next((header for header in headers if header.casefold() == name.casefold()), None)


def has_own_covariates(network: Network, headers: Sequence[str]) -> Bools:
    """For each arm, whether its study's patients have values of their own, or else only summaries."""
    rows = network.patient_rows
    assert rows is not None
    known = np.logical_or.reduce([~is_missing(rows.covariates[header]) for header in headers])
    return np.isin(network.study, network.study[np.unique(rows.arm[known])])


def _with_rows(network: Network, rows: PatientRows) -> Network:
    """Each total that an arm with rows has is made again."""

    def summed(values: Floats | None = None) -> Floats:
        return np.bincount(rows.arm, values, len(network.study)).astype(float)

    n = summed()
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = summed(rows.outcome) / n
        sd = np.sqrt(summed((rows.outcome - mean[rows.arm]) ** 2) / np.maximum(n - 1, 1))
        totals = {"n": n, "events": summed(rows.outcome), "mean": mean, "sd": sd, "se": sd / np.sqrt(n)}
    totals["exposure"] = summed(np.nan_to_num(rows.time, nan=1.0) - rows.entry)
    counts = network.counts.copy()
    for k in range(len(network.categories)):
        counts[:, k] = np.where(network.has_rows & ~np.isnan(counts[:, k]), summed(rows.outcome == k), counts[:, k])
    for name, values in totals.items():
        old = getattr(network, name)
        totals[name] = np.where(network.has_rows & ~np.isnan(old), values, old)
    return replace(network, patient_rows=rows, counts=counts, **totals)  # type: ignore[arg-type]


def _by_study(network: Network, marked: Bools) -> str:
    assert network.patient_rows is not None
    study = network.study[network.patient_rows.arm]
    counts, sizes = np.bincount(study[marked]), np.bincount(study)
    return listed([f"{counts[s]:,} of {sizes[s]:,} in {network.studies[s]}" for s in np.flatnonzero(counts)], 30)


def complete(network: Network, headers: Sequence[str], *, may_drop: bool) -> Network:
    """Without the patients who lack a value of one of these covariates."""
    rows = network.patient_rows
    assert rows is not None
    own = has_own_covariates(network, headers)[rows.arm]
    missing = {header: own & is_missing(rows.covariates[header]) for header in headers}
    incomplete = np.logical_or.reduce(list(missing.values()))
    if not incomplete.any():
        return network
    told = " ".join(
        f"{name} is missing for {_by_study(network, marked)}." for name, marked in missing.items() if marked.any()
    )
    emptied = network.has_rows & (np.bincount(rows.arm, ~incomplete, len(network.study)) == 0)
    if studies := network.study_names(emptied):
        raise DataError(
            f"{told} That leaves an arm with no patients in {listed(studies)}. Fill the values in, leave the covariate "
            "out of the formula, or --exclude the study."
        )
    if not may_drop:
        raise DataError(
            f"{told} Fill the values in, or give --complete-cases to leave out "
            f"{counted(int(incomplete.sum()), 'patient')}, which is sound if being missing has nothing to do with the "
            "outcome."
        )
    return _with_rows(network, rows.take(~incomplete))
