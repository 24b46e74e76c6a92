"""Exchangeable baselines, in the form in which the sampler takes them.

With mu = m + e, for m the mean baseline of such studies, a study's predictors are

    X beta + m + (G beta) (m - centre)  +  e + Z (u + e lean beta),    where Z lean = G.

So e is one more deviation, with which the others are correlated through the slopes. Given the shared parameters all is
linear, and the map for correlated deviations whitens a study whatever the slopes and the baselines' SD.
"""

from dataclasses import replace

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.engine.coordinates.expansion import Expansion, normal_stand_in, times
from polyarm.engine.maps.constants import RiskCoordinates
from polyarm.engine.problem import Problem, Studies


def _folded_group(group: Studies, means: Ints) -> Studies:
    if group.g is None or group.baseline_design is None:
        return group
    count, rows, _ = group.x.shape
    z, shares = group.z, group.tau_shares
    if not z.shape[2]:  # common effects: deviations with no variance of their own carry the slopes
        z = np.broadcast_to(np.eye(rows, rows - 1, -1), (count, rows, rows - 1))
        z = np.take_along_axis(z, _anchor_first(group.g)[:, :, None], axis=1)
    g = np.dstack([group.g, np.zeros((count, rows, len(means)))])
    lean = np.linalg.pinv(z) @ g
    return replace(
        group,
        columns=np.hstack([group.columns, np.tile(means, (count, 1))]),
        x=np.dstack([group.x, group.b * group.baseline_design[:, None, :]]),
        z=np.dstack([group.b, z]),
        b=group.b[:, :, :0],
        baseline_priors=(),
        tau_shares=np.broadcast_to(shares, (count, z.shape[2], shares.shape[2])),
        g=None,
        lean=np.insert(lean, 0, 0.0, axis=1),
    )


def _anchor_first(g: Floats) -> Ints:
    """Each row's place, in an order of the rows that starts with one that has no slope."""
    return np.argsort(np.argsort(g.any(axis=2), axis=1, kind="stable"), axis=1)


def folded(problem: Problem) -> Problem:
    """With the same draws. X leaves out (G beta) (m - centre), which the kernels add."""
    if not problem.baseline_means:
        return problem
    return replace(problem, studies=tuple(_folded_group(group, problem.mean_columns) for group in problem.studies))


def slope_design(group: Studies) -> Floats:
    """G, of a folded group."""
    assert group.lean is not None
    return group.z @ group.lean


def lead(group: Studies, beta: Floats) -> Floats | None:
    """(study, deviation): how far each deviation moves with the study's baseline."""
    if group.lean is None:
        return None
    return times(group.lean, beta[group.columns]) + np.eye(1, group.z.shape[2])


def slope_terms(group: Studies, part: Expansion, beta: Floats, taus: Floats, sd: float) -> tuple[Floats, Floats]:
    """Fisher scoring for the slopes, which act through the covariance: each study's precision and linear term.

    The score is sd^2 (g'r a'r - g'Wa), for residuals r weighted by their precision W, and a the `lead`. The precision
    gains a part for the variance that a slope adds, which is what bounds it when the baselines hardly differ.
    """
    assert group.lean is not None
    assert part.lead is not None
    study, own = part.study, beta[group.columns]
    covariance = part.deviation_covariance(taus[None], np.array([sd]))[0][0]
    left = np.eye(group.z.shape[2]) - study.precision @ covariance
    residual = times(left, study.pull + times(study.pull_slope, own))
    weights, g = left @ study.precision, group.lean.swapaxes(1, 2)
    weighted_lead = times(weights, part.lead)
    cross, square = times(g, weighted_lead), g @ weights @ group.lean
    score = sd**2 * (times(g, residual) * (part.lead * residual).sum(axis=1, keepdims=True) - cross)
    lead_weight = (part.lead * weighted_lead).sum(axis=1)[:, None, None]
    precision = sd**4 * (square * lead_weight + cross[:, :, None] * cross[:, None, :])
    precision += sd**2 * square / np.sqrt(2 * len(own))
    return precision, score + times(precision, own)


def _slope_columns(problem: Problem) -> Ints:
    held = [group.columns[group.lean.any(axis=1)] for group in problem.studies if group.lean is not None]
    return np.unique(np.concatenate(held))


def _shear(problem: Problem, slopes: Ints) -> Floats:
    """T (coefficient, slope, mean), by least squares, such that X T is G times each column of the baselines' design."""
    count, means = problem.coefficient_count, problem.baseline_means
    gram, cross = np.zeros((count, count)), np.zeros((count, len(slopes), means))
    for group in problem.studies:
        if group.lean is not None and group.baseline_design is not None:
            x, columns = group.x[:, :, :-means], group.columns[:, :-means]
            np.add.at(gram, (columns[:, :, None], columns[:, None, :]), x.swapaxes(1, 2) @ x)
            own = x.swapaxes(1, 2) @ slope_design(group) @ (group.columns[:, :, None] == slopes)
            np.add.at(cross, columns, own[..., None] * group.baseline_design[:, None, None, :])
    shear = np.tensordot(np.linalg.pinv(gram, 1e-10, hermitian=True), cross, 1)
    shear[slopes] = shear[problem.mean_columns] = 0.0
    return shear


def risk_coordinates(problem: Problem, centre: Floats, variances: Floats, growth: Floats, sd: float) -> RiskCoordinates:
    """From the approximate posterior of the coefficients, with the effects taken at their studies' mean baselines.

    `growth` is that of the coefficients' variances with the baselines' variance.
    """
    slopes, means = _slope_columns(problem), problem.mean_columns
    shear = _shear(problem, slopes)
    stated = [normal_stand_in(group.prior)[1] if group.sampled_sd is None else np.inf for group in problem.coefficients]
    prior_precision = np.repeat(stated, [group.count for group in problem.coefficients])
    # As the SD falls to zero a slope's variance rises to its prior's, and the mean's loses the baselines' own part.
    narrowing = np.clip(1 / np.maximum(prior_precision * variances, 1e-12) - 1, 0.0, 1e4)
    share = np.clip(sd**2 * growth[means] / variances[means], 0.0, 0.99)
    rise, fall = np.zeros((2, len(centre)))
    rise[means] = share / (1 - share) / sd**2
    fall[slopes] = narrowing[slopes] / sd**2
    target, slope, mean = np.nonzero(np.abs(shear) > 1e-9 * np.abs(shear).max(axis=(1, 2), keepdims=True) + 1e-300)
    weights = shear[target, slope, mean]
    lags = weights * centre[slopes[slope]] * share[mean]
    products = np.column_stack([target, slopes[slope], means[mean], weights, lags])
    return RiskCoordinates(centre, rise, fall, np.sqrt((1 + fall * sd**2) / (1 + rise * sd**2)), products)
