"""Each arm's own estimate, with the sampling error that the model gives it.

A continuous arm's crude variance takes its SD as known, and an SMD's takes the arms' SDs as equal. A check that set
those beside the model would take small or unequal arms for outliers.
"""

from dataclasses import dataclass

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.network import Network
from polyarm.data.outcomes import outcome_events
from polyarm.likelihoods.crude import crude_arms
from polyarm.model.design import Design

CRUDE_CORRECTION = 0.5


@dataclass(frozen=True, eq=False)
class ArmEstimates:
    """On the fit's scale, each (arm, outcome)."""

    level: Floats
    variance: Floats
    zero_cell: Bools
    df: Floats  # of the variance; infinite where that is taken as known


def arm_estimates(network: Network, design: Design) -> ArmEstimates:
    """From the counts of `network`, which unlike the design's need not have had a zero correction."""
    level, variance, zero_cell = crude_arms(network, design.scale, correction=CRUDE_CORRECTION)
    variance, df = design.likelihood.arm_errors(network, design.observations, variance)
    return ArmEstimates(level, variance, zero_cell, df)


def telling_pairs(network: Network, design: Design, first: Ints, second: Ints) -> Bools:
    """(pair of arms, outcome): whether they say anything of their difference. Two arms without an outcome do not."""
    telling = ~design.likelihood.uninformative(network, first, second)[:, None]
    if not network.categories:
        return np.asarray(telling)
    shares = outcome_events(network) / network.n[:, None]
    return np.asarray(telling & ~np.isin(shares[first] + shares[second], (0, 2)))
