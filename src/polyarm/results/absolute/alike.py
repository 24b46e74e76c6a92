"""Under a regression: which studies are like the covariate values at which results are given.

A study is described by the arms that its slopes act on, which are all but the reference's. A placebo arm's dose of zero
therefore says nothing of its study.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.network import Network
from polyarm.model.effects.regression import BASELINE_RISK, Regression, describe_values

Values: TypeAlias = Mapping[str, float | str]

_FEWEST_NEIGHBOURS, _SHARE_OF_NEIGHBOURS = 8, 0.25  # on each side of a number
_FEWEST_AT_A_LEVEL, _SHARE_AT_A_LEVEL = 2, 0.2  # a number that this many studies hold exactly is a level


@dataclass(frozen=True, eq=False)
class Alike:
    """`studies` are the nearest that can be had. If they will not do, `lack` says what no study has."""

    studies: Ints
    distances: Floats  # (study, column): from the wanted values, in SDs, for the regression's columns that vary
    lack: str = ""


def _near(values: Floats, studies: Ints, wanted: float) -> Bools:
    """Of the arms with these `values`: those at the wanted number if it is a level, else those nearest on each side."""
    count = len(set(studies))
    exact = values == wanted
    if len(set(studies[exact])) >= max(_FEWEST_AT_A_LEVEL, _SHARE_AT_A_LEVEL * count):
        return np.asarray(exact)
    reach = int(max(_FEWEST_NEIGHBOURS, _SHARE_OF_NEIGHBOURS * count) * len(values) / count)
    below = np.sort(values[values <= wanted])[-reach:]
    above = np.sort(values[values >= wanted])[:reach]
    ends = np.concatenate([below, above])
    return np.asarray((values >= ends.min()) & (values <= ends.max()))


def _distances(regression: Regression, arms: Ints, studies: Ints, at: Values) -> Floats:
    """A study stands at the mean of its arms. The wanted values are held within the studies' range."""
    place = np.unique(studies, return_inverse=True)[1]
    means = np.zeros((place.max() + 1, len(regression.columns)))
    np.add.at(means, place, regression.design[arms] / np.bincount(place)[place, None])
    wanted = np.clip(regression.distance(at), means.min(axis=0), means.max(axis=0))
    varying = np.ptp(means, axis=0) > 1e-9 * np.ptp(regression.design, axis=0)
    return np.asarray((means - wanted)[:, varying] / means[:, varying].std(axis=0))


def studies_like(network: Network, regression: Regression, candidates: Ints, at: Values) -> Alike:
    """Of the `candidates`: those at the same levels, and near the same numbers."""
    wanted = {name: value for name, value in regression.settle(at).items() if name != BASELINE_RISK}
    levels = {name: value for name, value in wanted.items() if name in regression.categorical}
    numbers = {name: float(value) for name, value in wanted.items() if name not in levels}
    columns = {name: regression.observed[name].to_numpy() for name in wanted}

    same = np.isin(network.study, candidates) & (network.treatment != network.reference_index)
    for name, level in levels.items():
        same &= columns[name] == level
    if not same.any():
        return Alike(candidates, np.zeros((len(candidates), 0)), describe_values(levels or wanted))

    arms = np.flatnonzero(same)
    lack = ""
    for name, number in numbers.items():
        low, high = columns[name][same].min(), columns[name][same].max()
        slack = 1e-9 * np.ptp(columns[name])
        if not low - slack <= number <= high + slack:
            lack = f"{describe_values({**levels, name: number})} (their {name} runs from {low:.4g} to {high:.4g})"
        arms = arms[_near(columns[name][arms], network.study[arms], number)]
    return Alike(np.unique(network.study[arms]), _distances(regression, arms, network.study[arms], at), lack)


def _pooled_fit(design: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """The matrix that turns outcomes into weighted least-squares coefficients, and each row's leverage."""
    roots = variances**-0.5
    solver = np.linalg.pinv(design * roots[:, None], rcond=1e-8) * roots
    return solver, np.einsum("ac,ca->a", design, solver)


def moved(baselines: Floats, distances: Floats, shares: Floats, random: np.random.Generator) -> Floats:
    """`baselines` (draw, arm, predictor), each moved to the wanted values along their regression on `distances`.

    It is a meta-regression with DerSimonian and Laird's variance between studies, so that an arm without events, whose
    baseline is very low and very uncertain, does not tilt it. A wild bootstrap adds the error of its slopes.
    """
    if not distances.size or not np.isfinite(baselines).all():
        return baselines
    design = np.column_stack([np.ones(len(distances)), distances])
    means = baselines.mean(axis=0)
    within = baselines.var(axis=0).mean(axis=1)
    solver, leverage = _pooled_fit(design, within)
    squares = ((means - design @ solver @ means) ** 2).mean(axis=1)
    spare = np.maximum(1 - leverage, 1e-6)
    between = max((squares / within - spare).sum() / (spare / within).sum(), 0.0)

    solver, leverage = _pooled_fit(design, within + between)
    slopes = np.einsum("ca,dap->dcp", solver[1:], baselines)
    residuals = (means - design @ solver @ means) / np.maximum(1 - leverage, 1e-6)[:, None]
    pulls = (shares @ distances @ solver[1:])[:, None] * residuals
    error = np.einsum("da,ap->dp", random.standard_normal(baselines.shape[:2]), pulls)
    return np.asarray(baselines - np.einsum("ac,dcp->dap", distances, slopes) + error[:, None])
