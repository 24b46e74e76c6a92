"""Maximum likelihood, with profile-likelihood intervals and Wald p-values."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from polyarm.arrays import Floats, Ints
from polyarm.engine.kernels import likelihoods
from polyarm.likelihoods.trials import of_events
from polyarm.trial.design import TrialDesign
from polyarm.trial.least_squares import least_squares
from polyarm.trial.observations import TrialObservations

_Z = float(special.ndtri(0.975))
_NEWTON_STEPS, _LONGEST_MOVE = 200, 4.0
_FARTHEST = 50.0  # a profile that has not fallen by this far along the link scale never does


@dataclass(frozen=True, eq=False)
class Maximum:
    """Under separation, the estimates that the data do not bound are merely large."""

    estimate: Floats
    covariance: Floats
    log_likelihood: float

    def of(self, rows: Floats) -> tuple[Floats, Floats]:
        """The estimate of each combination of the parameters, and its standard error."""
        rows = rows[:, : len(self.estimate)]
        return rows @ self.estimate, np.sqrt(np.abs(((rows @ self.covariance) * rows).sum(axis=1)))


def _climb(observations: TrialObservations, start: Floats, moves: Floats) -> Maximum:
    """Newton's method from `start`, within the span of the columns of `moves`."""

    def at(eta: Floats) -> tuple[float, Floats]:
        values, slopes = likelihoods.evaluate(observations.traits.kernel, observations.data, eta[:, None])
        return float(values.sum()), slopes[:, 0]

    x, eta, estimate = observations.x @ moves, observations.x @ start, start
    lengths = np.maximum(np.linalg.norm(x, axis=0), 1e-300)
    x, moves = x / lengths, moves / lengths
    value, slope = at(eta)
    for _ in range(_NEWTON_STEPS):
        information = (x.T * of_events(observations.traits).curvature(observations.data, eta)) @ x
        inverse = np.linalg.inv(information + np.diag(1e-13 * np.diag(information) + 1e-200))
        step = inverse @ (slope @ x)
        if not step @ (slope @ x) > 1e-12:
            break
        step *= min(1.0, max(_LONGEST_MOVE, np.abs(eta).max()) / np.abs(x @ step).max())
        while not (trial := at(eta + x @ step))[0] >= value - 1e-13 * abs(value):
            step /= 2
        estimate, eta, (value, slope) = estimate + moves @ step, eta + x @ step, trial
    return Maximum(estimate, moves @ inverse @ moves.T, value)


def maximise(observations: TrialObservations) -> Maximum:
    """Over the arms' predictors and the slopes."""
    if observations.has_sd:
        found = least_squares(observations)
        return Maximum(found.estimate, found.parts.sum(axis=0), math.nan)
    start = np.zeros(observations.x.shape[1])
    start[observations.arm] = observations.start[:, 0]
    return _climb(observations, start, np.eye(len(start)))


def _profile_bound(observations: TrialObservations, top: Maximum, pair: tuple[int, int], side: int) -> float:
    """Where the likelihood, maximised over everything else, has fallen by the 95% point of chi-squared."""
    from scipy.optimize import brentq

    first, second = pair
    identity, last = np.eye(len(top.estimate)), [top.estimate]
    moves = identity.copy()
    moves[first, second] = 1.0
    moves = np.delete(moves, first, axis=1)

    def excess(effect: float) -> float:
        start = last[0].copy()
        start[first] = start[second] + effect
        found = _climb(observations, start, moves)
        last[0] = found.estimate
        return math.sqrt(max(2 * (top.log_likelihood - found.log_likelihood), 0.0)) - _Z

    row = identity[first] - identity[second]
    estimate, distance = float(row @ top.estimate), 1.1 * _Z * min(math.sqrt(abs(row @ top.covariance @ row)), 2.0)
    near = estimate
    while excess(far := estimate + side * distance) < 0:
        if distance > _FARTHEST + abs(estimate):
            return side * math.inf
        near, distance = far, 2 * distance
    return float(brentq(excess, near, far, xtol=1e-7 * min(distance, 1.0)))


def _only(observations: TrialObservations, first: int, second: int) -> TrialObservations:
    """Without covariates, the other arms say nothing about a pair."""
    pair = observations.take(np.isin(observations.arm, (first, second)))
    return replace(pair, arm=(pair.arm == second).astype(np.intp), x=pair.x[:, [first, second]])


def _profile(design: TrialDesign, top: Maximum, first: int, second: int) -> list[float]:
    observations, pair = design.observations, (first, second)
    if not design.data.slopes:
        observations, pair = _only(observations, first, second), (0, 1)
        top = maximise(observations)
    return [_profile_bound(observations, top, pair, side) for side in (-1, 1)]


def likelihood_table(design: TrialDesign, first: Ints, second: Ints) -> pd.DataFrame:
    """Each of `first` minus its partner in `second`; see `TrialFit.maximum_likelihood`."""
    observations, top = design.observations, maximise(design.observations)
    rows = design.contrasts(first, second)
    bounded = design.bounds(rows)
    estimate, se = top.of(rows)
    if observations.has_sd:
        df = least_squares(observations).df_of(rows[:, : len(top.estimate)])
        lower, upper = estimate + np.outer([-1, 1], se * special.stdtrit(df, 0.975))
        p_value = 2 * special.stdtr(df, -np.abs(estimate / se))
    else:
        lower, upper = np.array([_profile(design, top, *pair) for pair in zip(first, second, strict=True)]).T
        limit = np.where(np.isinf(lower) == np.isinf(upper), np.nan, np.where(np.isinf(upper), np.inf, -np.inf))
        estimate, se = np.where(bounded, estimate, limit), np.where(bounded, se, np.nan)
        p_value = 2 * special.ndtr(-np.abs(estimate / se))
    names = np.array(design.data.arms, dtype=object)
    numbers = {"estimate": estimate, "se": se, "lower": lower, "upper": upper, "p_value": p_value, "bounded": bounded}
    return pd.DataFrame({"treatment": names[first], "versus": names[second], **numbers})
