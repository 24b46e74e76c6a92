"""Each arm's own estimate, with the sampling error that the model gives it.

A continuous arm's crude variance takes its SD as known, and an SMD's takes the arms' SDs as equal. A check that set
those beside the model would take small or unequal arms for outliers.
"""

from dataclasses import dataclass

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.data.network import Network
from polyarm.engine.problem import Likelihood
from polyarm.likelihoods.crude import crude_arms, pooled_sd
from polyarm.model.design import Design

CRUDE_CORRECTION = 0.5


@dataclass(frozen=True, eq=False)
class ArmEstimates:
    """On the fit's scale, each (arm, outcome)."""

    level: Floats
    variance: Floats
    zero_cell: Bools
    df: Floats  # of the variance; infinite where that is taken as known


def _of_means(design: Design) -> tuple[Floats, Floats]:
    """The variance of each arm's mean, and its degrees of freedom."""
    network, likelihood, data = design.network, design.observations.likelihood, design.observations.data
    if likelihood == Likelihood.NORMAL_SD:
        study_df = np.bincount(network.study, network.n - 1)[network.study]
        return pooled_sd(network)[network.study] ** 2 / data[:, 3], study_df.astype(float)
    df = data[:, 2] if likelihood == Likelihood.STUDENT else np.full(len(data), np.inf)
    return data[:, 1] ** -2, df


def arm_estimates(network: Network, design: Design) -> ArmEstimates:
    """From the counts of `network`, which unlike the design's need not have had a zero correction."""
    level, variance, zero_cell = crude_arms(network, design.scale.crude(network), correction=CRUDE_CORRECTION)
    df = np.full(variance.shape, np.inf)
    if network.likelihood == "normal":
        is_arm = ~network.is_contrast
        own_variance, own_df = _of_means(design)
        variance[is_arm, 0] = own_variance[is_arm]
        df[is_arm, 0] = own_df[is_arm]
    return ArmEstimates(level, variance, zero_cell, df)
