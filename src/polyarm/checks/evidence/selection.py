"""Publication bias: a selection model, and a test of whether small studies report other effects than large ones."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr, stdtr

from polyarm import thresholds
from polyarm.arrays import Floats, Ints
from polyarm.checks.evidence.designs import Designs
from polyarm.checks.evidence.normal import NEGLIGIBLE, Arms, Intervals, Solution
from polyarm.data.geometry import patients_per_treatment, studies_per_treatment
from polyarm.results.fitted import Fitted
from polyarm.thresholds import Z_95

_MOST_STEPS, _DAMPING, _SETTLED = 60, 0.7, 0.01
_UNLIKELY = 15.0  # the fall in tau's log posterior beyond which selection cannot make it matter


def _extremes(flows: Floats, study: Ints) -> Ints:
    """(contrast, study): the arm with the largest of `flows` (contrast, arm)."""
    last = np.flatnonzero(np.diff(study, append=study[-1] + 1))
    return np.lexsort((flows, np.broadcast_to(study, flows.shape)))[:, last]


class _Selection:
    """Each study is selected on the pair of its arms that does most to raise a contrast. Arrays are (contrast, study).

    If that pair's difference has mean m and SD s, the study's chance of publication is in proportion to
    A = 1 + (eta - 1) Phi((m - 1.96 se) / s). Its likelihood is divided by A, and times eta if it is significant.
    """

    def __init__(self, solution: Solution, rows: Floats) -> None:
        arms, self.solution, self.contrasts = solution.arms, solution, solution.whitened(rows)
        self.influence = self.contrasts @ solution.basis.T
        flows = self.influence * np.sqrt(solution.weights)
        self.high, self.low = _extremes(flows, arms.study), _extremes(-flows, arms.study)
        self.counts = np.take_along_axis(flows, self.high, axis=1) > 1e3 * NEGLIGIBLE
        self.threshold = Z_95 * np.sqrt(arms.variance[self.high] + arms.variance[self.low])
        self.sd = np.sqrt(1 / solution.weights[self.high] + 1 / solution.weights[self.low])
        self.significant = (self.counts & (arms.y[self.high] - arms.y[self.low] > self.threshold)).sum(axis=1)
        self.levels = solution.whitened(arms.x)

    def fitted(self, eta: float) -> tuple[Floats, Floats, Floats]:
        """The mode and variance of each contrast, and what selection adds to the log likelihood."""
        each, excess = np.arange(len(self.contrasts))[:, None], (eta - 1) * self.counts
        shift = np.zeros(self.contrasts.shape)  # from the plain estimates; at the mode it is the gradient of sum log A
        for _ in range(_MOST_STEPS):
            fitted = (self.solution.coordinates - shift) @ self.levels.T
            z = (fitted[each, self.high] - fitted[each, self.low] - self.threshold) / self.sd
            chance = 1 + excess * ndtr(z)
            slope = excess * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / chance  # of log A, in z
            pull = np.zeros(fitted.shape)
            pull[each, self.high] = slope / self.sd
            pull[each, self.low] -= slope / self.sd
            step = pull @ self.levels - shift
            shift += _DAMPING * step
            if np.abs(step).max() < _SETTLED:
                break
        information = 1 - slope * (z + slope)  # each study's, as a multiple of that without selection
        variance = (self.contrasts**2).sum(axis=1)
        kept = (self.influence**2 * information[:, self.solution.arms.study]).sum(axis=1) / np.maximum(variance, 1e-300)
        kept = np.maximum(kept, NEGLIGIBLE)
        mode = (self.contrasts * (self.solution.coordinates - shift)).sum(axis=1)
        gain = self.significant * np.log(eta) - np.log(chance).sum(axis=1) - ((shift**2).sum(axis=1) + np.log(kept)) / 2
        return mode, variance / kept, gain


def under_selection(arms: Arms, rows: Floats, *, is_random: bool) -> tuple[Intervals, Intervals]:
    """Contrasts as they are, and if significant results that raise them are eta times likelier to be published.

    It is the model of Mathur and VanderWeele (2020, JRSS C 69:1091-119), fitted by its likelihood. The data weigh the
    values of eta, so a heap of results that only just reached significance gets the larger one.
    """
    taus, log_prior = arms.sd_grid() if is_random else (np.zeros(1), np.zeros(1))
    solutions = [arms.solve(tau) for tau in taus]
    log_weights = log_prior + [solution.log_likelihood for solution in solutions]
    likely = np.flatnonzero(log_weights > log_weights.max() - _UNLIKELY)
    means, variances = np.stack([solutions[k].estimates(rows) for k in likely], axis=1)
    plain = Intervals.of_mixture(means, variances, log_weights[likely, None])
    selections = (_Selection(solutions[k], rows) for k in likely)
    modes, variances, gains = np.stack([own.fitted(eta) for own in selections for eta in thresholds.SELECTION], axis=1)
    log_weights = np.repeat(log_weights[likely], len(thresholds.SELECTION))
    return plain, Intervals.of_mixture(modes, variances, log_weights[:, None] + gains)


class Asymmetry(NamedTuple):
    """`tau` is what is left beside the `slope`, which multiplies each arm's `excess`: 0 in the largest study."""

    slope: float
    se: float
    p_value: float
    tau: float
    excess: Floats


def _spreads(fit: Fitted, arms: Arms) -> Floats:
    """Each study's standard error. That of a ratio or an SMD depends on the estimate, so its size stands in for it."""
    counts, sizes = np.bincount(arms.study), fit.design.likelihood.sizes(fit.network)[arms.rows]
    errors = np.sqrt(2 * np.bincount(arms.study, arms.variance) / counts)
    if fit.design.scale.in_outcome_units or np.isnan(sizes).any():
        return np.asarray(errors)
    smallness = np.sqrt(np.bincount(arms.study, 1 / sizes) / counts)
    return np.asarray(smallness * np.median(errors) / np.median(smallness))


def _newness(fit: Fitted, arms: Arms) -> Floats:
    """From -1/2 to 1/2 in a study. The oldest is the reference, then those with most studies and most patients."""
    network = fit.network
    is_reference = np.arange(len(network.treatments)) == network.reference_index
    keys = -np.column_stack([is_reference, studies_per_treatment(network), patients_per_treatment(network)])
    place = np.unique(keys, axis=0, return_inverse=True)[1].ravel()[arms.treatment]
    parts = arms.by_study(place)
    return np.concatenate([np.sign(own[:, None] - own).sum(axis=1) / (2 * len(own) - 2) for own in parts])


def asymmetry(fit: Fitted, designs: Designs) -> Asymmetry | None:
    """Egger's regression within designs, with tau estimated beside the slope. None if the sizes cannot tell a slope.

    Small-study effects look like heterogeneity, so the fit's own tau would hide them.
    """
    arms = designs.arms
    spreads, newness = _spreads(fit, arms), _newness(fit, arms)
    design, weights = designs.of_study, spreads**-2.0
    typical = np.bincount(design, weights * spreads) / np.bincount(design, weights)
    term = (spreads - typical[design])[arms.study] * newness
    sloped = arms.with_term(term)
    df = sloped.solve(0.0).df
    if df < 1 or np.abs(term).max() < 1e-6 * spreads.min():
        return None
    tau = arms.matching_tau(lambda tau: sloped.solve(tau).q, df)
    freed = arms.solve(tau).freed(sparse.csr_array(term[:, None] / np.abs(term).max()), arms.x[:0])
    if not freed.testable[0]:
        return None
    slope, se = np.array([freed.estimate[0], np.sqrt(freed.variance[0])]) / np.abs(term).max()
    return Asymmetry(
        slope, se, float(2 * stdtr(df, -abs(slope / se))), tau, (spreads - spreads.min())[arms.study] * newness
    )
