"""A case as the peers' arrays, made from its tables alone.

    p = shift + factor z                         z is what the peers sample; p is [raw, log scales]
    linear = raw * scale^(1 - centring)          only random effects and steps of a random walk have a scale
    eta = [1, centred covariates] coefficients[arm] linear

A study's random effects are orthogonal contrasts, so its baseline takes in their mean. That moves what the wide prior
on the baseline sits on by about tau, which changes no result visibly.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline
from scipy.linalg import block_diag, helmert

from benchmarks.patients.cases import Case
from benchmarks.patients.points import POINTS, arm_points, copula_scores
from benchmarks.patients.simulated import ARM, Tables

_ORDER, _INTERVALS = 4, 8
BASIS = _ORDER + _INTERVALS - 1


class Preconditioner(NamedTuple):
    centring: float  # 0 is non-centred, and 1 centred
    shift: np.ndarray
    factor: np.ndarray


class Spline(NamedTuple):
    """A study's. Its weights are the softmax of `constant_hazard + walk @ linear`."""

    basis: np.ndarray  # (row, function)
    integrated: np.ndarray
    constant_hazard: np.ndarray
    walk: np.ndarray


@dataclass(frozen=True, eq=False)
class Formulation:
    """`rows` come arm by arm, events first, with columns `arm`, `study`, `y` and `log_time`.

    `arms` has `study`, `averaged`, `events` and `size` (patients or exposure). Studies and arms are numbered from 0.
    """

    case: Case
    arms: pd.DataFrame
    rows: pd.DataFrame
    X: np.ndarray  # (row, 1 + covariate)
    points: np.ndarray  # (arm, point, 1 + covariate)
    coefficients: np.ndarray  # (arm, 1 + covariate, linear)
    prior_sd: np.ndarray
    scaled_by: np.ndarray  # (linear, p): picks out the log scale of each
    splines: list[Spline]
    reported: dict[str, int]  # the place in p of each effect and slope, by polyarm's name
    scales: list[str]

    @property
    def dimension(self) -> int:
        return self.scaled_by.shape[1]

    def quantities(self, z: np.ndarray, preconditioner: Preconditioner) -> dict[str, np.ndarray]:
        """The effects, slopes and SDs, each (chain, draw)."""
        p = preconditioner.shift + z @ preconditioner.factor.T
        found = {name: p[:, :, place] for name, place in self.reported.items()}
        if self.case.family == "weibull":
            return found
        return found | {name: np.exp(p[:, :, k]) for k, name in enumerate(self.scales, len(self.prior_sd))}


def _arms_and_rows(case: Case, tables: Tables) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each arm has its summaries or, if it has patient rows, their means."""
    rows = pd.concat([tables.patients, tables.reconstructed], ignore_index=True)
    rows["y"] = rows["status" if case.is_survival else "events"]
    rows["size"] = rows.get("exposure", 1.0)
    rows["log_time"] = np.log(rows.get("time", rows["size"]))
    labels = [*ARM, *rows.columns.intersection(["class"])]
    grouped = rows.groupby(labels)
    arms = grouped.agg(events=("y", "sum"), n=("y", "size"), size=("size", "sum"))
    arms = arms.join(grouped[list(case.margins)].mean().add_suffix("_mean"))
    arms["averaged"] = ~arms.index.isin(tables.patients.set_index(labels).index)
    if tables.arms is not None:
        summaries = tables.arms.set_index(labels)
        summaries["size"] = summaries.get("exposure", summaries["n"])
        summaries["averaged"] = True
        for name in summaries.columns.intersection(case.margins):
            summaries[f"{name}_mean"] = summaries[name]
        arms = arms.combine_first(summaries)
    arms = arms.reset_index().sort_values(["averaged", *ARM], ignore_index=True)
    rows["arm"] = pd.MultiIndex.from_frame(arms[ARM]).get_indexer(pd.MultiIndex.from_frame(rows[ARM]))
    arms = arms.assign(name=arms["study"], study=pd.factorize(arms["study"])[0])
    rows["study"] = arms["study"].to_numpy()[rows["arm"]]
    rows = rows.sort_values(["arm", "y"], ascending=[True, False], ignore_index=True)
    return arms.astype({"averaged": bool, "events": int, "size": float}), rows


def _fixed_columns(case: Case, arms: pd.DataFrame) -> dict[str, tuple[int, np.ndarray]]:
    """For each effect and slope: the column of X that it multiplies, and the arms in which it does."""
    treated = (arms["treatment"] != case.reference).to_numpy()
    columns = {name: (0, (arms["treatment"] == name).to_numpy()) for name in arms["treatment"][treated].unique()}
    for k, name in enumerate(case.margins, 1):
        columns[f"prognostic[{name}]"] = k, np.ones(len(arms))
        if case.interactions == "common":
            columns[name] = k, treated
        else:
            for group in arms["class"][treated].unique():
                columns[f"{name}[{group}]"] = k, (arms["class"] == group).to_numpy()
    return columns


def _spline(rows: pd.DataFrame, first_step: int, width: int) -> Spline:
    """Cubic M-splines with knots at the octiles of the event times."""
    time, end = rows["time"].to_numpy(), rows["time"].max()
    inner = np.quantile(time[rows["y"] == 1], np.arange(1, _INTERVALS) / _INTERVALS)
    knots = np.r_[[0.0] * _ORDER, inner, [end] * _ORDER]
    spans = knots[_ORDER:] - knots[:-_ORDER]
    functions = BSpline(knots, np.diag(_ORDER / spans), _ORDER - 1)
    steps = np.sqrt((knots[_ORDER:-1] - knots[1:-_ORDER]) / ((_ORDER - 1) * end))
    walk = np.zeros((BASIS, width))
    walk[:, first_step : first_step + BASIS - 1] = np.tri(BASIS, BASIS - 1, -1) * steps
    return Spline(functions(time), functions.antiderivative()(time), np.log(spans / spans[0]), walk)


def _covariates(case: Case, arms: pd.DataFrame, rows: pd.DataFrame, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`X` and `points`, centred at the means of all the network's patients."""
    X = np.ones((len(rows), 1 + len(case.margins)))
    points = np.ones((len(arms), count, X.shape[1]))
    if case.margins:
        centre = np.average(arms[[f"{name}_mean" for name in case.margins]], axis=0, weights=arms["n"])
        X[:, 1:] = np.nan_to_num(rows[list(case.margins)].to_numpy(float) - centre)
        scores = copula_scores(rows.dropna(subset=list(case.margins)), case.margins, count)
        for number, arm in arms[arms["averaged"]].iterrows():
            points[number, :, 1:] = arm_points(arm, case.margins, scores) - centre
    return X, points


def _scales(case: Case, arms: pd.DataFrame) -> tuple[list[str], np.ndarray]:
    """Their names, and the one that belongs to each random effect or step."""
    studies = arms["name"].unique()
    if case.effects == "random":
        return ["tau"], np.zeros(len(arms) - len(studies), int)
    if case.family == "m_spline":
        return [f"spline_sd[{name}]" for name in studies], np.repeat(np.arange(len(studies)), BASIS - 1)
    if case.family == "weibull":
        return [f"shape[{name}]" for name in studies], np.zeros(0, int)
    return [], np.zeros(0, int)


@cache
def formulate(case: Case, point_count: int = POINTS) -> Formulation:
    """`linear` is the baselines, the effects and slopes, and then the random effects or the steps."""
    tables = case.tables()
    arms, rows = _arms_and_rows(case, tables._replace(patients=tables.patients.dropna()))
    X, points = _covariates(case, arms, rows, point_count)
    columns = _fixed_columns(case, arms)
    scales, owners = _scales(case, arms)
    studies = arms["study"].nunique()
    fixed = studies + len(columns)
    width = fixed + len(owners)

    coefficients = np.zeros((len(arms), X.shape[1], width))
    coefficients[arms.index, 0, arms["study"]] = 1
    for place, (k, present) in enumerate(columns.values(), studies):
        coefficients[:, k, place] = present
    if case.effects == "random":
        contrasts = [helmert(count).T / np.sqrt(2) for count in np.bincount(arms["study"])]
        coefficients[:, 0, fixed:] = block_diag(*contrasts)
    scaled_by = np.zeros((width, width + len(scales)))
    scaled_by[np.arange(fixed, width), width + owners] = 1
    splines = []
    if case.family == "m_spline":
        splines = [_spline(own, fixed + study * (BASIS - 1), width) for study, own in rows.groupby("study")]
    prior_sd = np.r_[np.full(fixed, case.prior_sd), np.ones(len(owners))]
    reported = {name: place for place, name in enumerate(columns, studies)}
    return Formulation(case, arms, rows, X, points, coefficients, prior_sd, scaled_by, splines, reported, scales)
