"""Each arm's own estimate, with the sampling error that the model gives it.

A continuous arm's crude variance takes its SD as known, and an SMD's takes the arms' SDs as equal. A check that set
those beside the model would take small or unequal arms for outliers.
"""

from dataclasses import dataclass, replace

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.network import Network
from polyarm.data.outcomes import outcome_events
from polyarm.engine.rows.kernel import RowKernel
from polyarm.likelihoods.crude import crude_arms
from polyarm.model.design import Design
from polyarm.results.posterior import Posterior

CRUDE_CORRECTION = 0.5
_NEWTON_STEPS = 20


@dataclass(frozen=True, eq=False)
class ArmEstimates:
    """On the fit's scale, each (arm, outcome)."""

    level: Floats
    variance: Floats
    zero_cell: Bools
    df: Floats  # of the variance; infinite where that is taken as known


def _own_levels(kernel: RowKernel, data: Floats, eta: Floats, added: Floats) -> tuple[Floats, Floats]:
    """Each arm's likeliest level with its other predictors held, by Newton's method, and the variance of that.

    `added` is so much of a patient with the outcome that the arm lacks.
    """
    pull = -added * np.sign(kernel.along_level(data, eta)[0])
    longest = 1.0 if kernel.is_bent else np.inf
    for _ in range(_NEWTON_STEPS):
        slope, information = kernel.along_level(data, eta)
        eta = eta + np.clip((slope + pull) / information, -longest, longest)[:, None] * kernel.level
    return eta, 1 / information


def _of_patients(posterior: Posterior, crude: ArmEstimates) -> ArmEstimates:
    """On the model's own scale, which is conditional on covariates, and moved to the population's mean covariates.

    Slopes and the shapes of survival curves are taken as known, at their posterior means.
    """
    design = posterior.design
    rows = posterior.design.rows
    assert rows is not None
    level = crude.level.copy()
    variance = crude.variance.copy()
    count = crude.level.shape[1]
    fitted = posterior.means.predictors.reshape(len(level), -1)
    is_free = ~design.network.is_contrast
    added = CRUDE_CORRECTION * (design.likelihood.bounding_cells(design.network) == 0).any(axis=1)
    for arms in (np.flatnonzero(is_free & marked) for marked in (rows.is_averaged, ~rows.is_averaged)):
        if len(arms):
            eta, own = _own_levels(rows.kernel_of(arms[0]), rows.places[arms], fitted[arms], added[arms])
            level[arms] = eta[:, :count]
            variance[arms] = own[:, None]
    if design.observations.cut is not None:  # its predictors have the unreported cut-offs first
        arms, places = np.nonzero(is_free[:, None] & (design.observations.cut >= 0))
        level[arms, design.observations.cut[arms, places]] = level[arms, places]
        level[np.isnan(crude.level)] = np.nan
    terms = posterior.means.coefficients[: len(design.terms.names)]
    moves = (design.arms_in_population(posterior.model) - design.terms.arms) @ terms
    return replace(crude, level=level + moves[:, None], variance=np.where(np.isnan(level), np.nan, variance))


def arm_estimates(network: Network, posterior: Posterior) -> ArmEstimates:
    """From the counts of `network`, which unlike the design's need not have had a zero correction."""
    design = posterior.design
    level, variance, zero_cell = crude_arms(network, design.scale, correction=CRUDE_CORRECTION)
    variance, df = design.likelihood.arm_errors(network, design.observations, variance)
    crude = ArmEstimates(level, variance, zero_cell, df)
    return _of_patients(posterior, crude) if design.rows else crude


def telling_pairs(network: Network, design: Design, first: Ints, second: Ints) -> Bools:
    """(pair of arms, outcome): whether they say anything of their difference. Two arms without an outcome do not."""
    telling = ~design.likelihood.uninformative(network, first, second)[:, None]
    if not network.categories:
        return np.asarray(telling)
    shares = outcome_events(network) / network.n[:, None]
    return np.asarray(telling & ~np.isin(shares[first] + shares[second], (0, 2)))
