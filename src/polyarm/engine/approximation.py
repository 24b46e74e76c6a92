"""Choose coordinates from a Gaussian approximation at the mode. The approximation never enters the answer."""

from dataclasses import dataclass, replace

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.engine.coordinates import KNOTS, CoefficientCoordinates, Coordinates
from polyarm.engine.expansion import Expansion, Point, expand, expand_prior, first_guess, inside, step_towards, times
from polyarm.engine.marginals import Marginal, marginal, typical_size
from polyarm.engine.problem import Problem
from polyarm.engine.skew import fit_bend

_NEWTON_STEPS = 40
_SETTLED = 0.05  # the largest move of a predictor, on the link scale, at which Newton's method stops
_GRID_NUMBERS = 2_000_000  # how many numbers the matrices of one stretch of the grid may hold
_NODES, _NODE_WEIGHTS = np.array([-np.sqrt(3), 0.0, np.sqrt(3)]), np.array([1, 4, 1]) / 6  # Gauss and Hermite's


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


class _Search:
    """Newton's method for the mode given the hyperparameters, in turn with their marginals given that mode."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.count = problem, problem.coefficient_count
        ends = np.cumsum([group.count for group in problem.coefficients])
        self.spans = [
            (group, slice(end - group.count, end)) for group, end in zip(problem.coefficients, ends, strict=True)
        ]
        self.beta = np.concatenate([first_guess(group.prior, group.count) for group in problem.coefficients])
        self.points = [Point.first(group) for group in problem.studies]
        self.cells = [(g.columns[:, :, None] * self.count + g.columns[:, None, :]).ravel() for g in problem.studies]
        self.expansions: list[Expansion] = []
        self.expand()
        self.data_size = self._data_size()
        self.tau = min(typical_size(problem.taus[0]), self.data_size) if problem.taus else 0.0
        self.sds = [min(typical_size(prior), self.data_size) for prior in problem.coefficient_sds]

    def expand(self) -> None:
        pairs = zip(self.problem.studies, self.points, strict=True)
        self.expansions = [expand(group, point, self.problem.baseline_centre) for group, point in pairs]

    def _data_size(self) -> float:
        """The root mean square of the studies' own estimates and standard errors, weighted by their precision."""
        weight = sum(np.trace(part.quadratic, axis1=1, axis2=2).sum() for part in self.expansions)
        squares = 0.0
        for part in self.expansions:
            diagonal = np.einsum("sjj->sj", part.quadratic)
            known = diagonal > 1e-12 * weight
            squares += (part.linear[known] ** 2 / diagonal[known] + 1).sum()
        return float(np.sqrt(squares / weight)) if weight > 0 else 1.0

    def conditional(self, taus: Floats) -> tuple[Floats, Floats, Floats]:
        """For each tau: the precision and linear term of beta, and the constant term, of the log posterior."""
        count, grid = self.count, np.arange(len(taus))[:, None]
        quadratic, linear, constant = np.zeros(len(taus) * count**2), np.zeros(len(taus) * count), np.zeros(len(taus))
        for group, part, cells in zip(self.problem.studies, self.expansions, self.cells, strict=True):
            square, line, level = part.given_tau(taus**2)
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
            precision, linear, _ = self.conditional(np.array([self.tau]))
            beta, largest = np.linalg.solve(precision[0], linear[0]), 0.0
            for coefficients, span in self.spans:
                beta[span] = inside(coefficients.prior, self.beta[span], beta[span])
            shift, self.beta = beta - self.beta, beta
            for i, (group, part) in enumerate(zip(self.problem.studies, self.expansions, strict=True)):
                own = beta[group.columns]
                self.points[i], move = step_towards(group, self.points[i], *part.mode(own, self.tau**2), own)
                largest = max(largest, move)
            self.expand()
            if largest < _SETTLED and shift @ precision[0] @ shift < 0.1 * self.count:
                return

    def tau_log_likelihood(self, taus: Floats) -> Floats:
        """With every other parameter integrated out."""
        numbers = len(taus) * max(self.count**2, *map(len, self.cells))
        values = []
        for stretch in np.array_split(taus, min(-(-numbers // _GRID_NUMBERS), len(taus))):
            precision, linear, constant = self.conditional(stretch)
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
        """Of the taus and the sampled SDs. Several taus get equal shares of the evidence about a common one."""
        problem, share = self.problem, 1 / max(len(self.problem.taus), 1)
        by_prior = {
            prior: marginal(prior, lambda taus: share * self.tau_log_likelihood(taus), self.data_size)
            for prior in dict.fromkeys(problem.taus)
        }
        taus, sds = [by_prior[prior] for prior in problem.taus], []
        if problem.coefficient_sds:
            precision, linear, _ = self.conditional(np.array([self.tau]))
            covariance = _inverse(precision[0])
            pairs = zip(problem.coefficient_sds, self.families(covariance @ linear[0], covariance), strict=True)
            sds = [marginal(prior, family.log_likelihood, self.data_size) for prior, family in pairs]
        return taus, sds

    def coefficient_coordinates(self, tau: Marginal | None) -> CoefficientCoordinates:
        """Whiten beta with covariance A + tau^2 B, about (sum p H)^-1 sum p H m over tau's marginal p."""
        taus = tau.at(_NODES) if tau else np.zeros(3)
        precision, linear, _ = self.conditional(taus)
        centre = np.linalg.solve(np.tensordot(_NODE_WEIGHTS, precision, 1), _NODE_WEIGHTS @ linear)
        covariance = _inverse(precision[1])
        root, growth = _root(covariance), np.zeros(self.count)
        if tau:
            vectors = np.linalg.eigh(root.T @ (precision[0] - precision[2]) @ root)[1]
            root = root @ vectors
            low, high = (1 / np.maximum(((matrix @ root) * root).sum(axis=0), 1e-12) for matrix in precision[::2])
            rise = np.maximum(high - low, 0.0) / (taus[2] ** 2 - taus[0] ** 2)
            floor = np.maximum(low - rise * taus[0] ** 2, 1e-3 * low)
            root, growth = root * np.sqrt(floor), rise / floor
        width = np.sqrt(np.abs(np.diag(covariance)))
        for coefficients, span in self.spans:
            centre[span] = inside(coefficients.prior, self.beta[span], centre[span])
        data_precision, norm = np.zeros(self.count), np.ones(self.count)
        if not self.sds:
            return CoefficientCoordinates(centre, root, growth, width, None, data_precision, norm)

        # Rotate each family, and let the other coefficients follow the families by regression.
        mixing, families = np.eye(self.count), self.families(centre, covariance)
        for family, sd in zip(families, self.sds, strict=True):
            mixing[np.ix_(family.members, family.members)] = family.rotation
            data_precision[family.members] = family.precision
            norm[family.members] = sd / np.sqrt(1 + sd**2 * family.precision)
        members = np.concatenate([family.members for family in families])
        others = np.setdiff1d(np.arange(self.count), members)
        follow = -np.linalg.solve(precision[1][np.ix_(others, others)], precision[1][np.ix_(others, members)])
        mixing[np.ix_(others, members)] = follow @ mixing[np.ix_(members, members)]
        unmixing = np.asarray(np.linalg.inv(mixing), float)
        return CoefficientCoordinates(
            times(unmixing, centre), unmixing @ root, growth, width, mixing, data_precision, norm
        )


def choose_coordinates(problem: Problem) -> Coordinates:
    search = _Search(problem)
    search.find_mode()
    taus, sds = search.marginals()
    if taus or sds:
        search.tau = float(taus[0].at(0.0)) if taus else 0.0
        search.sds = [float(sd.at(0.0)) for sd in sds]
        search.find_mode()
        taus, sds = search.marginals()
    # The logit of a symmetric beta has an SD of about sqrt(2 / (shape - 1 / 2)); data will narrow it.
    partials = [KNOTS * np.sqrt(1.2 / max(prior.shape - 0.4, 0.2)) for prior in problem.partial_correlations]
    splines = np.reshape([tau.spline for tau in taus] + partials + [sd.spline for sd in sds], (-1, len(KNOTS)))
    studies = tuple(
        replace(part.rotated if problem.lkj is None else part.unrotated(), bend=fit_bend(group, point, part))
        for group, point, part in zip(problem.studies, search.points, search.expansions, strict=True)
    )
    return Coordinates(studies, search.coefficient_coordinates(taus[0] if taus else None), splines)
