"""Many small strata, such as sites, under a binary outcome.

With a vague prior on each, their effects are overfitted, and that inflates the conditional odds ratio by about twice
the strata's share of the patients. So their effects are exchangeable: normal, with an SD that is estimated from them.
"""

import math
import re
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.linalg import helmert

from polyarm.arrays import Floats, Ints
from polyarm.trial.data import TrialData
from polyarm.trial.observations import TrialObservations

_SDS = np.geomspace(0.05, 4.0, 14)
_OTHER_PRECISION = 0.01  # of the other coefficients while the SD is estimated, so that separation does no harm
_NEWTON_STEPS = 50


@dataclass(frozen=True, eq=False)
class Strata:
    """`places` are those of its slopes among the parameters. Each is a level against the first."""

    name: str
    places: Ints

    @property
    def contrasts(self) -> Floats:
        """(contrast, slope): orthonormal in the levels, so that one prior on each treats all the levels alike."""
        return np.asarray(helmert(len(self.places) + 1)[:, 1:])


def are_many(slopes: int, data: TrialData) -> bool:
    """Whether so many free slopes bias a log odds ratio of 1 by more than about a seventh of its SD."""
    return not data.traits.is_collapsible and slopes >= max(4, 0.3 * math.sqrt(data.patients.sum()))


def find_strata(data: TrialData) -> list[Strata]:
    """The categorical covariates with many levels whose slopes the arms share."""
    places: dict[str, list[int]] = {}
    for place, (column, arm) in enumerate(data.slopes, len(data.arms)):
        level = re.fullmatch(r"([^:\[]*)\[(?:(?!\]:).)*\]", data.covariate_names[column], re.DOTALL)
        if level and arm is None:
            places.setdefault(level[1], []).append(place)
    return [Strata(name, np.array(own)) for name, own in places.items() if are_many(len(own), data)]


def _log_evidence(x: Floats, counts: Floats, precision: Floats, start: Floats) -> tuple[float, Floats]:
    """By Laplace's method, under independent normal priors; and the mode."""
    events, patients = counts[:, 0], counts.sum(axis=1)

    def log_posterior(beta: Floats) -> float:
        eta = x @ beta
        return float(events @ eta - patients @ np.logaddexp(0.0, eta) - precision @ beta**2 / 2)

    mode = start
    for _ in range(_NEWTON_STEPS):
        risk = special.expit(x @ mode)
        information = (x.T * (patients * risk * (1 - risk))) @ x + np.diag(precision)
        slope = (events - patients * risk) @ x - precision * mode
        step = np.linalg.solve(information, slope)
        if step @ slope < 1e-8:
            break
        while log_posterior(mode + step) < log_posterior(mode):
            step /= 2
        mode = mode + step
    return log_posterior(mode) + (np.log(precision).sum() - np.linalg.slogdet(information)[1]) / 2, mode


def strata_sd(strata: Strata, observations: TrialObservations) -> float:
    """The posterior root mean square of the SD of the levels' effects, under a half-normal(1) prior."""
    x = observations.x / np.ptp(observations.x, axis=0)
    x[:, strata.places] = observations.x[:, strata.places] @ np.linalg.inv(strata.contrasts)
    precision = np.full(x.shape[1], _OTHER_PRECISION)
    mode = np.zeros(x.shape[1])
    logs = []
    for sd in _SDS:
        precision[strata.places] = sd**-2
        evidence, mode = _log_evidence(x, observations.data, precision, mode)
        logs.append(evidence - sd**2 / 2 + math.log(sd))
    return math.sqrt(special.softmax(logs) @ _SDS**2)
