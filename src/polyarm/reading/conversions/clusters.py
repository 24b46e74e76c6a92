"""Cluster trials, at their effective sizes (Cochrane Handbook, section 23.1.4)."""

from dataclasses import replace
from functools import partial

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.data.network import Network
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError
from polyarm.findings import Finding, listed
from polyarm.reading.cells import clean, is_first
from polyarm.reading.conversions.direction import NO
from polyarm.reading.conversions.telling import arm_name, each_arm
from polyarm.reading.problems import Log, columns_argument, note, shown
from polyarm.reading.shapes.patients import are_patients
from polyarm.reading.shapes.repeats import on_a_later_line
from polyarm.reading.shapes.rows import Rows
from polyarm.reading.vocabulary import CLUSTER_ROLES, ROLES, key

_ROLES = (*CLUSTER_ROLES, "study_clusters")  # the last counts those of all the arms in a row
_HIGH_ICC = 0.5


def with_cluster_sizes(rows: Rows, layout: str, options: ReadOptions, log: Log) -> Rows:
    """Move what the file says of clusters from the rows' values to `cluster_size` and `icc` in `carried`."""
    headers = [rows.headers[role] for role in _ROLES if role in rows.values]
    roles = {*rows.values, *(ROLES.get(key(header)) for header in rows.covariates)}  # --where may empty a column
    if options.icc is not None and not roles & {"cluster_size", "clusters", "study_clusters"}:
        raise DataError("--icc needs the cluster trials' sizes. Name a column with --cluster-size or --clusters.")
    if not headers:
        return rows
    rest = replace(rows, values={role: values for role, values in rows.values.items() if role not in _ROLES})
    if layout == "long" and are_patients(rest, options):
        raise DataError(
            "Clusters are allowed for in arms and contrasts, and these rows are patients. Summarise each arm, or give "
            f"--ignore {columns_argument(*headers)} if patients were randomised one by one."
        )
    size = _sizes(rows, log)
    icc = _for_every_arm(rows, rows["icc"], "the ICC", log, needed=size > 1)
    rows.refuse((rows["icc"] < 0) | (rows["icc"] > 1), log, partial(_not_an_icc, rows))
    unsized = (icc > 0) & (rows.in_study(~np.isnan(size) | rows.unreadable) == 0) & is_first(rows.study)
    if unsized.any():
        advice = (
            "there is an ICC, but no cluster size. Give the mean size (--cluster-size) or the number of clusters "
            "(--clusters); the size is 1 if patients were randomised one by one, or the result allows for clusters "
            f"already. If the ICC is of something else, give --ignore {columns_argument(rows.headers['icc'])}."
        )
        rows.refuse(unsized, log, advice)
    if isinstance(options.icc, float):
        icc = np.where(np.isnan(icc), options.icc, icc)
    clustered = (size > 1) & (rows.in_study(_has_result(rows)) > 0)
    advice = (
        "a cluster trial needs its ICC. Fill in a column `icc`, or borrow one from similar trials, as in --icc 0.05. "
        "If its result allows for clusters already, leave its cluster size blank."
    )
    lacking = (rows.in_study(clustered) > 0) & (rows.in_study(~np.isnan(icc) | rows.unreadable) == 0)
    rows.refuse(lacking & is_first(rows.study), log, advice)
    return rest.carrying(cluster_size=np.where(clustered, size, np.nan), icc=np.where(clustered, icc, np.nan))


def _has_result(rows: Rows) -> Bools:
    """A study that does not report this outcome needs no ICC."""
    roles = ("events", "mean", "median", "y", "diff", *rows.categories)
    return np.asarray(~np.isnan([rows[role] for role in roles]).all(axis=0))


def _not_an_icc(rows: Rows, row: int) -> str:
    return f"the ICC is {shown(rows['icc'][row])}, and must be from 0 to 1. Write 5% as 0.05, and a negative one as 0."


def _for_every_arm(rows: Rows, values: Floats, what: str, log: Log, needed: Bools | np.bool_ = np.True_) -> Floats:
    """An arm with no value takes its study's, if that has just one."""
    low, high = np.full((2, len(rows)), np.nan)
    np.fmin.at(low, rows.study, values)
    np.fmax.at(high, rows.study, values)
    unclear = needed & np.isnan(values) & (low < high)[rows.study]
    rows.refuse(unclear, log, f"{what} is blank, and differs between the study's other arms. Fill it in.")
    return np.where(np.isnan(values), high[rows.study], values)


def _sizes(rows: Rows, log: Log) -> Floats:
    """Each arm's mean cluster size: as given, or else from the number of clusters. A filler 0 is a blank."""
    size, count, total = (
        np.where(rows[role] == 0, np.nan, rows[role]) for role in ("cluster_size", "clusters", "study_clusters")
    )
    n = rows["n"]
    rows.refuse(size < 1, log, lambda row: f"the cluster size is {shown(size[row])}, and must be at least 1.")
    rows.refuse(size > n, log, lambda row: f"clusters of {shown(size[row])} in an arm of {shown(n[row])} patients.")
    size = _for_every_arm(rows, size, "the cluster size", log)
    counted = np.isnan(size) & (rows.in_study(~np.isnan(np.fmin(count, total))) > 0)
    has_patients = ~np.isnan(n)
    rows.refuse(counted & ~has_patients & _has_result(rows), log, "a number of clusters needs each arm's n.")
    by_arm = counted & np.isnan(total) & has_patients
    advice = "its number of clusters is blank. Give each arm's own, or its n if its patients are not in clusters."
    rows.refuse(by_arm & np.isnan(count), log, advice)
    advice = "the study has several rows, so one number of clusters is unclear. Give each arm's, or the cluster size."
    rows.refuse(counted & (rows.in_study(~np.isnan(total)) > 0) & on_a_later_line(rows, rows.study), log, advice)
    count = np.where(np.isnan(total), count, total * n / np.bincount(rows.study, np.nan_to_num(n)).clip(1)[rows.study])
    stated = np.fmin(total, rows["clusters"])
    impossible = counted & ((count > n) | (stated < 1) | (stated % 1 > 0))
    rows.refuse(impossible, log, lambda row: f"{shown(n[row])} patients cannot be in {shown(stated[row])} clusters.")
    # As in the Handbook, the arms that have clusters share one mean size. An arm that is typed again counts once.
    grouped = counted & (count < n) & (count > 0)
    once = grouped & (is_first(rows.alike(rows.study, rows.treatment)) | ~np.isnan(total))
    patients, clusters = (np.bincount(rows.study, np.where(once, values, 0))[rows.study] for values in (n, count))
    return np.where(grouped, patients / np.where(grouped, clusters, 1), np.where(counted, 1.0, size))


def unused_cluster_notes(network: Network) -> list[Finding]:
    """For a covariate that is named as if it marked cluster trials, where those count as any other."""
    adjusted = np.zeros(len(network.study), dtype=bool)
    if network.conversions:
        adjusted = np.bincount(network.study, network.conversions.is_clustered)[network.study] > 0
    ignored = set(map(key, network.options.ignore))
    for header, values in network.covariates.items():
        if "cluster" not in key(header) or key(header) in ignored:
            continue
        marked = ~np.isin([clean(value).casefold() for value in values.tolist()], ("", *NO))
        if studies := network.study_names(marked & ~adjusted & ~network.is_contrast):
            message = (
                f"'{header}' suggests clusters in {listed(studies)}, whose patients count as if randomised one by one. "
                f"Name a column with --cluster-size or --clusters, or give --ignore {columns_argument(header)}."
            )
            return [note("data.clusters_unused", message, studies, "caution")]
    return []


def cluster_notes(network: Network) -> list[Finding]:
    made = network.conversions
    if made is None or not made.is_clustered.any():
        return []
    reported = network.as_reported()

    def change(arm: int) -> str:
        effect = f"clusters of {made.cluster_size[arm]:.4g} and an ICC of {made.icc[arm]:g} give a design effect of "
        effect += f"{made.design_effect[arm]:.3g}"
        if network.is_contrast[arm]:
            return f"{effect} on the variance"
        return f"{effect}, so {_size(reported, arm)} becomes {_size(network, arm)}"

    studies = network.study_names(made.is_clustered)
    message = "Cluster trials count at their effective sizes, so their numbers must not allow for clusters already. "
    notes = [note("data.clusters", message + each_arm(partial(arm_name, network), made.is_clustered, change), studies)]
    if high := network.study_names(made.icc > _HIGH_ICC):
        message = f"An ICC above {_HIGH_ICC} is rare. Check that it is a proportion, not a percentage."
        notes.append(note("data.high_icc", message, high, "caution"))
    return notes


def _size(network: Network, arm: int) -> str:
    if not np.isnan(network.events[arm]):
        size = network.n[arm] if np.isnan(network.exposure[arm]) else network.exposure[arm]
        return f"{round(network.events[arm], 1):.10g}/{round(size, 1):.10g}"
    return f"se {network.se[arm]:.4g}" if np.isnan(network.n[arm]) else f"n {round(network.n[arm], 1):.10g}"
