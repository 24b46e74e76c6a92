"""How far the priors move a contrast, from the data alone. `docs/trial.md` derives the formula."""

import math
from dataclasses import dataclass

import numpy as np

from polyarm.arrays import Floats
from polyarm.likelihoods.trials import of_events
from polyarm.trial.design import TrialDesign, prior_density
from polyarm.trial.maximum import maximise

_NUDGE = 0.01  # of a coefficient's SD, in the differences that give a log prior's slope and curvature


@dataclass(frozen=True, eq=False)
class Prediction:
    """The posterior mean is about `flat + covariances @ slopes`, with an entry for each quantity that has a prior."""

    flat: float  # the contrast's mean under flat priors
    covariances: Floats  # of the contrast with each quantity, allowing for the priors' curvature
    slopes: Floats  # of each log prior, at the quantity's mean under flat priors

    @property
    def mean(self) -> float:
        return float(self.flat + self.covariances @ self.slopes)


def _flat_posterior(design: TrialDesign) -> tuple[Floats, Floats]:
    """The mean and covariance of the arms' predictors and slopes: exact for counts without covariates."""
    data = design.data
    if data.slopes or data.traits.has_sd:
        top = maximise(design.observations)
        return top.estimate, top.covariance
    dispersion = np.array(data.dispersion or 1.0)
    mean, variance = of_events(data.traits).flat_posterior(
        data.observed / dispersion, data.total(data.size) / dispersion
    )
    return mean, np.diag(variance)


def predict_contrast(design: TrialDesign, treatment: int, versus: int) -> Prediction:
    """NaN where flat priors give no posterior to expand about, or the priors are too far from normal there."""
    count = design.observations.x.shape[1]
    unknown = Prediction(math.nan, np.full(count, math.nan), np.full(count, math.nan))
    if design.leaves_unbounded or any(density.bounded for density in design.densities[:count]):
        return unknown
    mean, covariance = _flat_posterior(design)
    carriers = design.carriers[:count, :count]
    spread = carriers @ covariance @ carriers.T
    nudges = _NUDGE * np.sqrt(np.diag(spread))
    around = (carriers @ mean)[:, None] + np.outer(nudges, [-1, 0, 1])
    below, at, above = np.array(list(map(prior_density, design.densities, around))).T
    slopes, curvatures = (above - below) / (2 * nudges), (2 * at - above - below) / nudges**2
    damping = np.eye(count) + spread * curvatures
    if np.linalg.eigvals(damping).real.min() < 0.1:
        return unknown
    covariances = np.linalg.solve(damping, carriers @ (covariance[treatment] - covariance[versus]))
    return Prediction(float(mean[treatment] - mean[versus]), covariances, slopes)
