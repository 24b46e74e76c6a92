"""The probability of passing a threshold as a one-dimensional integral, where each arm has a prior of its own.

This is exact, and so much quicker than sampling that thousands of simulated trials take seconds.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from polyarm.arrays import Floats
from polyarm.engine import likelihoods
from polyarm.engine.families import Density, Family
from polyarm.engine.links import LINKS
from polyarm.engine.problem import Likelihood
from polyarm.engine.recession import is_improper
from polyarm.trial.design import TrialDesign, prior_density
from polyarm.trial.options import SuccessRule

_EDGES = np.sinh(np.linspace(-9.0, 9.0, 1201))  # in standard errors
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2


def is_separable(design: TrialDesign) -> bool:
    """Whether `probability_passing` applies, whatever the outcomes."""
    arms = design.densities[: len(design.data.arms)]
    if design.placement != "arms" or design.data.slopes or any(density.bounded for density in design.densities):
        return False
    if design.observations.has_sd:
        return all(density == Density(Family.FLAT) for density in arms) and not is_improper(design.densities[-1])
    return not any(map(is_improper, arms))


def _masses(logs: Floats) -> Floats:
    masses: Floats = np.exp(np.nan_to_num(logs - np.nanmax(logs), nan=-np.inf)) * np.diff(_EDGES)
    return np.asarray(masses / masses.sum())


@lru_cache(maxsize=1024)
def _arm(likelihood: Likelihood, fields: tuple[float, float], start: float, prior: Density) -> tuple[Floats, Floats]:
    """The edges of a grid of one arm's predictor, and the posterior mass between them."""
    centre = start
    width = np.sqrt(1 / (fields[0] + 0.5) + (likelihood != Likelihood.POISSON) / (fields[1] + 0.5))
    for _ in range(3):  # a strong prior moves the posterior, and the grid follows it
        edges, grid = centre + width * _EDGES, centre + width * _MIDDLES
        logs = likelihoods.evaluate(likelihood, np.array(fields), grid[:, None])[0]
        masses = _masses(logs + prior_density(prior, grid))
        low, centre, high = np.interp([0.16, 0.5, 0.84], masses.cumsum(), edges[1:])
        width = (high - low) / 2
    return edges, masses


def _counts_above(design: TrialDesign, rule: SuccessRule) -> Floats:
    seen, link = design.observations, LINKS[design.data.scale.link]
    (edges, masses), *others = (
        _arm(seen.likelihood, tuple(fields), start, prior)
        for fields, start, prior in zip(seen.data.tolist(), seen.start[:, 0], design.densities, strict=True)
    )
    needed = (edges[1:] + edges[:-1]) / 2  # becomes what an arm must pass, for each value of the reference
    if rule.threshold_on == "link":
        needed += rule.limit
    else:
        rates = link.inverse(needed) * rule.limit if rule.threshold_on == "ratio" else link.inverse(needed) + rule.limit
        with np.errstate(divide="ignore"):
            needed = link.of(np.clip(rates, *link.inverse(np.array([-np.inf, np.inf]))))
    return np.array([1 - masses @ np.interp(needed, grid[1:], mass.cumsum()) for grid, mass in others])


def _means_above(design: TrialDesign, rule: SuccessRule) -> Floats:
    """Given the residual SD each difference is normal."""
    data = design.data
    df = data.patients.sum() - len(data.arms)
    steps = np.clip(_MIDDLES / np.sqrt(2 * df), -50.0, 50.0)  # of the log SD, from its estimate
    masses = _masses(
        -df * (steps + np.exp(-2 * steps) / 2) + prior_density(design.densities[-1], steps + np.log(data.unit))
    )
    scores = (data.observed[1:] - data.observed[0] - rule.limit) / np.hypot(
        data.unit / np.sqrt(data.patients[1:]), data.unit / np.sqrt(data.patients[0])
    )
    return np.asarray(special.ndtr(np.outer(scores, np.exp(-steps))) @ masses)


def probability_passing(design: TrialDesign, rule: SuccessRule) -> Floats:
    """For each arm against the reference: that its effect is on the better side of the threshold."""
    above = _means_above(design, rule) if design.observations.has_sd else _counts_above(design, rule)
    return 1 - above if rule.better == "lower" else above
