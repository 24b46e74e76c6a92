"""Choose coordinates from a Gaussian approximation at the mode. The approximation never enters the answer."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.engine.coordinates.exchangeable import folded, lead, risk_coordinates, slope_design, slope_terms
from polyarm.engine.coordinates.expansion import (
    Expansion,
    Point,
    expand,
    expand_prior,
    first_guess,
    inside,
    step_towards,
    times,
)
from polyarm.engine.coordinates.loadings import narrowed
from polyarm.engine.coordinates.marginals import Marginal, marginal, typical_size
from polyarm.engine.coordinates.skew import fit_bend
from polyarm.engine.kernels import priors
from polyarm.engine.maps.constants import KNOTS, CoefficientCoordinates, Coordinates, StudyCoordinates
from polyarm.engine.maps.floor_map import floored
from polyarm.engine.problem import Kernel, Problem, Studies

_NEWTON_STEPS = 40
_SETTLED = 0.05  # the largest move of a predictor, on the link scale, at which Newton's method stops
_GRID_NUMBERS = 2_000_000  # how many numbers the matrices of one stretch of the grid may hold
_NODES, _MIDDLE_WEIGHT = np.array([-np.sqrt(3), 0.0, np.sqrt(3)]), 4.0  # Gauss and Hermite's rule of three points


def _inverse(precision: Floats) -> Floats:
    covariance = np.linalg.inv(precision)
    symmetric: Floats = (covariance + covariance.T) / 2
    return symmetric


def _root(covariance: Floats) -> Floats:
    """A square root that survives rounding in a nearly singular matrix."""
    sd = np.sqrt(np.abs(np.diag(covariance)))
    values, vectors = np.linalg.eigh(covariance / np.outer(sd, sd))
    root: Floats = sd[:, None] * vectors * np.sqrt(np.maximum(values, 1e-15))
    return root


def _follow_taus(root: Floats, at_low: Floats, at_high: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Turn a root to the directions that each tau stretches, given the precisions at a low and a high tau^2 of each.

    Unequal weights part the directions of different taus. Returns the root at tau = 0, and each direction's growth.
    """
    stretch = np.tensordot(np.linspace(1, 2, len(low)), at_low - at_high, 1)
    root = root @ np.linalg.eigh(root.T @ stretch @ root)[1]
    least, most = (1 / np.maximum(((each @ root) * root).sum(axis=1).T, 1e-12) for each in (at_low, at_high))
    rise = np.maximum(most - least, 0.0) / (high - low)
    floor = np.maximum(1 - (1 - least + rise * low).sum(axis=1), 1e-3 * least.min(axis=1))
    return root * np.sqrt(floor), rise / floor[:, None]


def _drift(means: Floats, shares: Floats) -> Floats:
    """(coefficient, tau), from rows at the taus' medians, then with each tau low, then with each high."""
    low, high = np.split(np.arange(1, len(means)), 2)
    rise = np.diag(shares[high] - shares[low])
    return (means[high] - means[low]).T / np.maximum(rise, 1e-6)


@dataclass(frozen=True, eq=False)
class _Family:
    """Coefficients that share a sampled SD, rotated so that the data's precision about them is diagonal."""

    members: Ints
    rotation: Floats
    precision: Floats
    pull: Floats

    def log_likelihood(self, sds: Floats) -> Floats:
        spread = 1 + np.outer(sds**2, self.precision)
        total: Floats = (np.outer(sds**2, self.pull**2) / spread - np.log(spread)).sum(axis=1) / 2
        return total


def _is_quadratic(group: Studies) -> bool:
    """Whether its expansion is the same at every point."""
    return group.kernel == Kernel.NORMAL and not group.baseline_priors and group.lean is None


class _Search:
    """Newton's method for the mode given the hyperparameters, in turn with their marginals given that mode.

    `taus` are before their floors. With exchangeable baselines, the effects are those at the mean baseline.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.count = problem, problem.coefficient_count
        ends = np.cumsum([group.count for group in problem.coefficients])
        self.spans = [
            (group, slice(end - group.count, end)) for group, end in zip(problem.coefficients, ends, strict=True)
        ]
        self.beta = np.concatenate([first_guess(group.prior, group.count) for group in problem.coefficients])
        self.points = [Point.first(group) for group in problem.studies]
        self.cells = [(g.columns[:, :, None] * self.count + g.columns[:, None, :]).ravel() for g in problem.studies]
        self.is_quadratic = all(map(_is_quadratic, problem.studies))
        self.expansions: list[Expansion] = []
        self.expand()
        self.data_size = self._data_size()
        self.taus = np.array([min(typical_size(prior), self.data_size) for prior in problem.taus])
        self.sds = [min(typical_size(prior), self.data_size) for prior in problem.coefficient_sds]
        self.baseline_sd = self.sds.pop() if problem.baseline_means else 0.0

    def expanded(self, group: Studies, point: Point) -> Expansion:
        part = expand(group, point, self.problem.baseline_centre, correlated=self.problem.has_factor(group))
        return replace(part, is_lkj=self.problem.lkj is not None, lead=lead(group, self.beta))

    def expand(self) -> None:
        if not (self.expansions and self.is_quadratic):
            self.expansions = list(map(self.expanded, self.problem.studies, self.points))

    def _data_size(self) -> float:
        """The root mean square of the studies' own estimates and standard errors, weighted by their precision."""
        weight = sum(np.trace(part.quadratic, axis1=1, axis2=2).sum() for part in self.expansions)
        squares = 0.0
        for part in self.expansions:
            diagonal = np.einsum("sjj->sj", part.quadratic)
            known = diagonal > 1e-12 * weight
            squares += (part.linear[known] ** 2 / diagonal[known] + 1).sum()
        return float(np.sqrt(squares / weight)) if weight > 0 else 1.0

    def conditional(self, taus: Floats, baseline_sds: Floats | None = None) -> tuple[Floats, Floats, Floats]:
        """For each row of taus: the precision and linear term of beta, and the constant term, of the log posterior."""
        count, grid = self.count, np.arange(len(taus))[:, None]
        if baseline_sds is None:
            baseline_sds = np.full(len(taus), self.baseline_sd)
        quadratic, linear, constant = np.zeros(len(taus) * count**2), np.zeros(len(taus) * count), np.zeros(len(taus))
        for group, part, cells in zip(self.problem.studies, self.expansions, self.cells, strict=True):
            square, line, level = part.given_taus(floored(self.problem, taus), baseline_sds)
            if group.lean is not None:
                scoring = slope_terms(group, part, self.beta, floored(self.problem, self.taus), self.baseline_sd)
                square, line = square + scoring[0], line + scoring[1]
            quadratic += np.bincount((grid * count**2 + cells).ravel(), square.ravel(), len(quadratic))
            linear += np.bincount((grid * count + group.columns.ravel()).ravel(), line.ravel(), len(linear))
            constant += level
        diagonal, terms = quadratic.reshape(-1, count**2)[:, :: count + 1], linear.reshape(-1, count)
        diagonal += 1e-13 * np.abs(diagonal)
        for coefficients, span in self.spans:
            if coefficients.sampled_sd is None:
                precision, term = expand_prior(coefficients.prior, self.beta[span])
                diagonal[:, span] += precision
                terms[:, span] += term
            else:
                diagonal[:, span] += self.sds[coefficients.sampled_sd] ** -2
        return quadratic.reshape(-1, count, count), terms, constant

    def find_mode(self) -> None:
        for _ in range(_NEWTON_STEPS):
            precision, linear, _ = self.conditional(self.taus[None])
            beta, largest = np.linalg.solve(precision[0], linear[0]), 0.0
            for coefficients, span in self.spans:
                beta[span] = inside(coefficients.prior, self.beta[span], beta[span])
            shift, self.beta = beta - self.beta, beta
            for i, (group, part) in enumerate(zip(self.problem.studies, self.expansions, strict=True)):
                own = beta[group.columns]
                mode = part.mode(own, floored(self.problem, self.taus), self.baseline_sd)
                self.points[i], move = step_towards(group, self.points[i], *mode, own)
                largest = max(largest, move)
            self.expand()
            if largest < _SETTLED and shift @ precision[0] @ shift < 0.1 * self.count:
                return

    def tau_log_likelihood(self, index: int, grid: Floats) -> Floats:
        """Of one tau, with the others where they are and every other parameter integrated out."""
        taus = np.where(np.arange(len(self.taus)) == index, grid[:, None], self.taus)
        values = self.log_marginal(taus, np.full(len(grid), self.baseline_sd))
        for floor in self.problem.floors:  # its prior is for the raised tau
            free, raised = taus[:, floor.tau], floored(self.problem, taus)[:, floor.tau]
            prior = self.problem.taus[floor.tau]
            values += np.log(free / raised) + priors.evaluate(prior, raised) - priors.evaluate(prior, free)
        return values

    def baseline_sd_log_likelihood(self, grid: Floats) -> Floats:
        return self.log_marginal(np.tile(self.taus, (len(grid), 1)), grid)

    def log_marginal(self, taus: Floats, baseline_sds: Floats) -> Floats:
        numbers = len(taus) * max(self.count**2, *(part.design.size * part.design.shape[2] for part in self.expansions))
        values = []
        for stretch in np.array_split(np.arange(len(taus)), min(-(-numbers // _GRID_NUMBERS), len(taus))):
            precision, linear, constant = self.conditional(taus[stretch], baseline_sds[stretch])
            mean = np.linalg.solve(precision, linear[:, :, None])[:, :, 0]
            values.append(constant + ((mean * linear).sum(axis=1) - np.linalg.slogdet(precision)[1]) / 2)
        return np.concatenate(values)

    def families(self, mean: Floats, covariance: Floats) -> list[_Family]:
        found = []
        for index, sd in enumerate(self.sds):
            members = np.concatenate([np.arange(self.count)[s] for group, s in self.spans if group.sampled_sd == index])
            variances, rotation = np.linalg.eigh(covariance[np.ix_(members, members)])
            precision = np.maximum(1 / variances - sd**-2, 0.0)
            found.append(_Family(members, rotation, precision, mean[members] @ rotation / variances))
        return found

    def marginals(self) -> tuple[list[Marginal], list[Marginal]]:
        """Of the taus, and of the sampled SDs, that of exchangeable baselines last."""
        problem, sds = self.problem, []
        taus = [
            marginal(prior, partial(self.tau_log_likelihood, k), self.data_size) for k, prior in enumerate(problem.taus)
        ]
        if self.sds:
            precision, linear, _ = self.conditional(self.taus[None])
            covariance = _inverse(precision[0])
            pairs = zip(problem.coefficient_sds, self.families(covariance @ linear[0], covariance), strict=False)
            sds = [marginal(prior, family.log_likelihood, self.data_size) for prior, family in pairs]
        if problem.baseline_means:
            sds.append(marginal(problem.coefficient_sds[-1], self.baseline_sd_log_likelihood, self.data_size))
        return taus, sds

    def move_to_medians(self, taus: list[Marginal], sds: list[Marginal]) -> None:
        self.taus = np.array([tau.at(0.0) for tau in taus])
        self.sds = [float(sd.at(0.0)) for sd in sds]
        if self.problem.baseline_means:
            self.baseline_sd = self.sds.pop()

    def variances_and_growth(self) -> tuple[Floats, Floats]:
        """The coefficients' variances, and how fast those grow with the variance of exchangeable baselines."""
        sds = self.baseline_sd * np.sqrt([1.0, 2.0])
        precisions = self.conditional(np.tile(self.taus, (2, 1)), sds)[0]
        at_typical, at_double = np.abs(np.einsum("sjj->sj", np.linalg.inv(precisions)))
        return at_typical, (at_double - at_typical) / self.baseline_sd**2

    def study_coordinates(self, group: Studies, point: Point, part: Expansion) -> StudyCoordinates:
        if group.lean is not None:  # the kernels give a slope's column the slope times the mean baseline's distance
            return self.expanded(replace(group, x=group.x + slope_design(group)), point).study
        return replace(part.study, bend=fit_bend(group, point, part))

    def coefficient_coordinates(self, marginals: list[Marginal]) -> CoefficientCoordinates:
        """Whiten beta with covariance A + tau^2 B, about a mean that drifts with tau.

        The centre is (sum p H)^-1 sum p H m over each tau's marginal p, for means m less their drift, and precisions H.
        """
        count = len(marginals)
        low, middle, high = np.reshape([tau.at(_NODES) for tau in marginals], (count, 3)).T
        alone = np.eye(count, dtype=bool)
        nodes: Floats = np.vstack([middle, np.where(alone, low, middle), np.where(alone, high, middle)])
        precision, linear, _ = self.conditional(nodes)
        shares = nodes**2 / (nodes**2 + middle**2)
        drift = _drift(np.asarray(np.linalg.solve(precision, linear[:, :, None]))[:, :, 0], shares)
        linear -= times(precision, shares @ drift.T)
        weights = np.array([_MIDDLE_WEIGHT * max(count, 1)] + [1.0] * 2 * count)
        centre = np.linalg.solve(np.tensordot(weights, precision, 1), weights @ linear)
        covariance = _inverse(precision[0])
        root, growth = _root(covariance), np.zeros((self.count, 0))
        if count:
            root, growth = _follow_taus(root, precision[1 : 1 + count], precision[1 + count :], low**2, high**2)
        width = np.sqrt(np.abs(np.diag(covariance)))
        for coefficients, span in self.spans:
            typical = drift[span] @ shares[0]
            centre[span] = inside(coefficients.prior, self.beta[span], centre[span] + typical) - typical
        data_precision, norm = np.zeros(self.count), np.ones(self.count)
        if not self.sds:
            return CoefficientCoordinates(centre, root, growth, drift, middle, width, None, data_precision, norm)

        # Rotate each family, and let the other coefficients follow the families by regression.
        mixing, families = np.eye(self.count), self.families(centre + drift @ shares[0], covariance)
        for family, sd in zip(families, self.sds, strict=True):
            mixing[np.ix_(family.members, family.members)] = family.rotation
            data_precision[family.members] = family.precision
            norm[family.members] = sd / np.sqrt(1 + sd**2 * family.precision)
        members = np.concatenate([family.members for family in families])
        others = np.setdiff1d(np.arange(self.count), members)
        follow = -np.linalg.solve(precision[0][np.ix_(others, others)], precision[0][np.ix_(others, members)])
        mixing[np.ix_(others, members)] = follow @ mixing[np.ix_(members, members)]
        unmixing = np.asarray(np.linalg.inv(mixing), float)
        return CoefficientCoordinates(
            times(unmixing, centre),
            unmixing @ root,
            growth,
            unmixing @ drift,
            middle,
            width,
            mixing,
            data_precision,
            norm,
        )


def find_mode(problem: Problem) -> tuple[Floats, Floats]:
    """The coefficients and kept predictors that are most probable, at a typical size of each SD."""
    search = _Search(problem)
    search.find_mode()
    predictors = np.zeros(problem.predictor_count)
    for group, point in zip(problem.studies, search.points, strict=True):
        predictors[group.predictors] = point.eta.reshape(group.predictors.shape)
    return search.beta, predictors


def choose_coordinates(problem: Problem) -> Coordinates:
    problem = folded(narrowed(problem))
    search = _Search(problem)
    search.find_mode()
    taus, sds = search.marginals()
    for _ in range(2 if problem.baseline_means else bool(taus or sds)):
        search.move_to_medians(taus, sds)
        search.find_mode()
        if not search.is_quadratic or len(taus) + len(sds) > 1:
            taus, sds = search.marginals()
    # The logit of a symmetric beta has an SD of about sqrt(2 / (shape - 1 / 2)). Data narrow it, so start below that.
    partials = [KNOTS * np.sqrt(1.2 / max(prior.shape - 0.4, 0.2)) for prior in problem.partial_correlations]
    splines = np.reshape([tau.spline for tau in taus] + partials + [sd.spline for sd in sds], (-1, len(KNOTS)))
    studies = tuple(map(search.study_coordinates, problem.studies, search.points, search.expansions))
    coefficients = search.coefficient_coordinates(taus)
    if not problem.baseline_means:
        return Coordinates(studies, coefficients, splines)
    risk = risk_coordinates(problem, search.beta, *search.variances_and_growth(), search.baseline_sd)
    return Coordinates(studies, coefficients, splines, risk)
