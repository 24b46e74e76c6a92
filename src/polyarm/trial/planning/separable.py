"""The probability of passing a threshold by integration, where each arm has a prior of its own.

This is exact, and so much quicker than sampling that thousands of simulated trials take seconds.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from polyarm.arrays import Floats
from polyarm.engine.families import Density, Family
from polyarm.engine.kernels import likelihoods
from polyarm.engine.recession import is_improper
from polyarm.likelihoods.trials import EventTraits, of_events
from polyarm.trial.design import TrialDesign, prior_density
from polyarm.trial.options import SuccessRule

_EDGES = np.sinh(np.linspace(-9.0, 9.0, 1201))  # in standard errors
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
_MERGED = 6  # cells of that grid for each value of a residual SD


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
def _arm(traits: EventTraits, fields: tuple[float, float], start: float, prior: Density) -> tuple[Floats, Floats]:
    """The edges of a grid of one arm's predictor, and the posterior mass between them."""
    centre = start
    width = np.sqrt(traits.rough_variance(np.array(fields)))
    for _ in range(3):  # a strong prior moves the posterior, and the grid follows it
        edges, grid = centre + width * _EDGES, centre + width * _MIDDLES
        logs = likelihoods.evaluate(traits.kernel, np.array(fields), grid[:, None])[0]
        masses = _masses(logs + prior_density(prior, grid))
        low, centre, high = np.interp([0.16, 0.5, 0.84], masses.cumsum(), edges[1:])
        width = (high - low) / 2
    return edges, masses


def _counts_above(design: TrialDesign, rule: SuccessRule) -> Floats:
    seen = design.observations
    link = design.scale.function
    (edges, masses), *others = (
        _arm(of_events(seen.traits), tuple(fields), start, prior)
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


def _sd_posterior(sd: float, df: float, prior: Density) -> tuple[Floats, Floats]:
    """Values of a residual SD and their posterior masses, from its estimate. They are few, as two SDs need pairs."""
    logs = np.clip(_MIDDLES / np.sqrt(2 * df), -50.0, 50.0)  # of the SD over its estimate
    masses = _masses(-df * (logs + np.exp(-2 * logs) / 2) + prior_density(prior, logs + np.log(sd)))
    totals, moments = (values.reshape(-1, _MERGED).sum(axis=1) for values in (masses, masses * logs))
    kept = totals > 1e-12
    return sd * np.exp(moments[kept] / totals[kept]), totals[kept]


def _means_above(design: TrialDesign, rule: SuccessRule) -> Floats:
    """Given the residual SDs each difference is normal."""
    data, n = design.data, design.data.patients
    gaps = data.observed[1:] - data.observed[0] - rule.limit
    if data.residual_sd == "shared":
        sds, masses = _sd_posterior(data.unit, n.sum() - len(n), design.densities[-1])
        return np.asarray(special.ndtr(np.outer(gaps / np.sqrt(1 / n[1:] + 1 / n[0]), 1 / sds)) @ masses)
    (sds, masses), *others = map(_sd_posterior, data.arm_sds, n - 1, design.densities[len(n) :])
    return np.array(
        [
            masses @ special.ndtr(gap / np.sqrt(np.add.outer(sds**2 / n[0], own**2 / size))) @ own_masses
            for gap, size, (own, own_masses) in zip(gaps, n[1:], others, strict=True)
        ]
    )


def probability_passing(design: TrialDesign, rule: SuccessRule) -> Floats:
    """For each arm against the reference: that its effect is on the better side of the threshold."""
    above = _means_above(design, rule) if design.observations.has_sd else _counts_above(design, rule)
    return 1 - above if rule.better == "lower" else above
