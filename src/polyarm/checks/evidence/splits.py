"""Node splits in the normal approximation. Where there are many, it stands in for those that plainly find nothing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from polyarm import thresholds
from polyarm.arrays import Bools, Floats
from polyarm.checks.evidence.normal import Arms
from polyarm.refits.claiming import contrast_rows
from polyarm.results.arm_estimates import arm_estimates
from polyarm.results.fitted import Fitted
from polyarm.thresholds import Z_95

_TAUS = (np.arange(7) + 0.5) / 7  # quantiles of the posterior
_FROM_ZERO_CELLS = 0.1  # the share of a test's precision that they may give
_SHIFT, _WIDENING = 0.25, 1.1  # how far the approximation may be from the fit: in its SDs, and as a ratio of SDs


def size_at(level: float) -> float:
    """The standard errors at which a normal difference has this two-sided p."""
    return float(-ndtri(level / 2))


class Split(NamedTuple):
    """The arm of `freed`, which is one of the two, gets a further difference in each study that holds both."""

    treatment: str
    versus: str
    freed: str

    @property
    def other(self) -> str:
        return self.versus if self.freed == self.treatment else self.treatment


def _columns(fit: Fitted, arms: Arms, splits: Sequence[Split]) -> sparse.csr_array:
    """(arm, split), signed so that each term is `treatment` minus `versus`."""
    columns, index = np.zeros((len(arms.study), len(splits))), fit.network.treatments.index
    for k, split in enumerate(splits):
        is_beside = np.isin(arms.study, arms.study[arms.treatment == index(split.other)])
        columns[is_beside & (arms.treatment == index(split.freed)), k] = 1 if split.freed == split.treatment else -1
    return sparse.csr_array(columns)


def _moments(arms: Arms, columns: sparse.csr_array, rows: Floats, taus: Floats) -> Floats:
    """(mean or SD, part, split), over `taus`. The parts are the network's, direct, indirect, and their difference."""
    means, variances = [], []
    for tau in taus:
        solution = arms.solve(tau)
        (mean, variance), freed = solution.estimates(rows), solution.freed(columns, rows)
        reach = np.array([np.zeros(len(rows)), 1 - freed.pull.diagonal(), -freed.pull.diagonal()])
        means.append([*(mean + reach * freed.estimate), freed.estimate])
        variances.append([*(variance + reach**2 * freed.variance), freed.variance])
    return np.array([np.mean(means, axis=0), np.sqrt(np.mean(variances, axis=0) + np.var(means, axis=0))])


def _rests_on_counts(fit: Fitted, arms: Arms, splits: Sequence[Split], tau: float) -> Bools:
    """Whether each can be made, and owes little to studies with a zero cell."""
    has_zero = arm_estimates(fit.network, fit.posterior).zero_cell[arms.rows, 0]
    is_sound = ~np.isin(arms.study, arms.study[has_zero])
    if not is_sound.any():
        return np.zeros(len(splits), bool)
    whole, sound = (
        own.solve(tau).freed(_columns(fit, own, splits), own.x[:0]) for own in (arms, arms.select(is_sound))
    )
    return np.asarray(sound.testable & (whole.variance >= (1 - _FROM_ZERO_CELLS) * sound.variance))


def _is_plain(fit: Fitted) -> bool:
    design, model = fit.design, fit.model
    is_structured = design.regression or design.rows or model.class_effects or fit.network.options.components
    has_one_tau = len(design.problem.taus) <= 1 and not model.student_df
    return has_one_tau and not (fit.network.categories or is_structured)


def quiet_splits(fit: Fitted, splits: Sequence[Split]) -> dict[Split, dict[str, Any]]:
    """The columns of those that are far from any level, where the approximation agrees with the fit.

    The split that comes nearest to a conflict is never among them.
    """
    if not _is_plain(fit) or not (arms := Arms.of(fit)).contrast_count:
        return {}
    rows = np.vstack([contrast_rows(fit, split.treatment, [split.versus]) for split in splits])
    taus = np.quantile(fit.posterior.taus, _TAUS) if fit.design.problem.taus else np.zeros(1)
    means, sds = _moments(arms, _columns(fit, arms, splits), rows, taus)
    draws = fit.posterior.combine(rows)[..., 0]
    shift, widening = draws.mean(axis=(0, 1)) - means[0], draws.std(axis=(0, 1)) / np.maximum(sds[0], 1e-300)
    agrees = (np.abs(shift) < _SHIFT * sds[0]) & (np.abs(np.log(widening)) < np.log(_WIDENING))
    sizes = np.abs(means[3]) / np.maximum(sds[3], 1e-300)
    is_quiet = agrees & _rests_on_counts(fit, arms, splits, float(np.median(taus)))
    quiet = size_at(thresholds.INCONSISTENCY_CAUTION / len(splits)) - thresholds.QUIET_SPLIT
    is_quiet &= sizes < min(quiet, 0.999 * sizes.max())
    means[1:3] += shift
    found = {}
    for k in np.flatnonzero(is_quiet).tolist():
        record: dict[str, Any] = {"p_value": 2 * ndtr(-sizes[k])}
        for part, mean, sd in zip(("direct", "indirect", "difference"), means[1:, k], sds[1:, k], strict=True):
            own = {"mean": mean, "sd": sd, "lower": mean - Z_95 * sd, "median": mean, "upper": mean + Z_95 * sd}
            record |= {f"{part}_{name}": value for name, value in (own | {"bounded": True}).items()}
        found[splits[k]] = record
    return found
