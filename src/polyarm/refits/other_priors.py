"""Importance ratios that turn a posterior into that of the same model under other priors.

The likelihood cancels, so a ratio is that of the two priors at a draw. Placing the baselines' prior elsewhere only
shears each baseline by its study's effects, which has no Jacobian.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.families import Density, Family
from polyarm.engine.kernels.pooling import pooling_excess
from polyarm.engine.kernels.priors import evaluate
from polyarm.engine.problem import Problem, Studies
from polyarm.model.design import Design
from polyarm.results.posterior import Posterior

_ROUNDING = 1e-8


def _densities(problem: Problem) -> list[Density]:
    of_baselines = [prior for group in problem.studies for prior in group.baseline_priors]
    return [*(group.prior for group in problem.coefficients), *problem.hyperpriors, *of_baselines]


def _shape(design: Design) -> tuple[object, ...]:
    """What other priors may not change. Draws never reach beyond their own prior's bounds."""
    problem = design.problem
    return (
        design.coefficient_names,
        design.hyperparameter_names,
        design.terms.symmetric,
        design.baselines.placement if design.rows else None,  # a kernel of patients holds a part of the pooled prior
        [(group.count, group.sampled_sd) for group in problem.coefficients],
        [(prior.lower, prior.upper) for prior in _densities(problem)],
        [group.predictors.tolist() for group in problem.studies],
    )


def _log_density(prior: Density, values: Floats) -> Floats:
    """Of independent values on the last axis."""
    return np.asarray(evaluate(prior, values.ravel()).reshape(values.shape).sum(axis=-1))


def _reaching_the_data(problem: Problem, columns: slice) -> Floats:
    """Projects some coefficients on what the predictors depend on. With a level for each treatment, that is all but
    their mean, which a normal prior leaves independent of the rest."""
    gram = np.zeros((problem.coefficient_count,) * 2)
    for group in problem.studies:
        for x in (group.x,) if group.g is None else (group.x, group.g):
            np.add.at(gram, (group.columns[:, :, None], group.columns[:, None, :]), x.swapaxes(1, 2) @ x)
    gram[problem.mean_columns, problem.mean_columns] += 1.0
    lengths = np.sqrt(np.maximum(gram.diagonal()[columns], 1e-300))
    values, vectors = np.linalg.eigh(gram[columns, columns] / np.outer(lengths, lengths))
    idle = np.linalg.qr(vectors[:, values < _ROUNDING] / lengths[:, None])[0]
    return np.asarray(np.eye(len(idle)) - idle @ idle.T)


def _of_coefficients(posterior: Posterior, other: Problem) -> Iterator[Floats]:
    problem, start = posterior.design.problem, 0
    for own, theirs in zip(problem.coefficients, other.coefficients, strict=True):
        columns = slice(start, start + own.count)
        start = columns.stop
        if own.prior == theirs.prior or own.sampled_sd is not None:
            continue
        draws, centre = posterior.coefficients[:, :, columns], own.prior.location
        if own.prior.family == theirs.prior.family == Family.NORMAL and not own.prior.bounded:
            draws = centre + (draws - centre) @ _reaching_the_data(problem, columns)
        yield _log_density(theirs.prior, draws) - _log_density(own.prior, draws)


def _of_hyperparameters(posterior: Posterior, other: Problem) -> Iterator[Floats]:
    for k, (own, theirs) in enumerate(zip(posterior.design.problem.hyperpriors, other.hyperpriors, strict=True)):
        if own != theirs:
            draws = posterior.hyperparameters[:, :, [k]]
            yield _log_density(theirs, draws) - _log_density(own, draws)


def _baseline_reader(group: Studies) -> Floats | None:
    """(study, baseline, predictor): L with L B = I and L Z = 0, so that the baselines are L (eta - offset - X beta).

    None if a draw does not show them, as when a prior sits on an arm that a study lacks.
    """
    both, count = np.dstack([group.b, group.z]), group.b.shape[2]
    reader = np.asarray(np.linalg.pinv(both), float)[:, :count]
    is_exact = np.allclose(reader @ both, np.eye(count, both.shape[2]), atol=_ROUNDING)
    return reader if is_exact and group.g is None and (group.predictors >= 0).all() else None


def _of_baselines(posterior: Posterior, group: Studies) -> Floats | None:
    """The log prior of a group's baselines."""
    reader = _baseline_reader(group)
    if reader is None:
        return None
    eta = np.take(posterior.flat_predictors, group.predictors, axis=2)
    baselines = np.einsum("sbp,cdsp->bcds", reader, eta - group.offset)
    if np.abs(leaning := reader @ group.x).max(initial=0) > _ROUNDING:
        baselines -= np.einsum("sbk,cdsk->bcds", leaning, posterior.coefficients[:, :, group.columns])
    total = sum(map(_log_density, group.baseline_priors, baselines), np.zeros(posterior.shape))
    if group.pooling is not None:
        total += pooling_excess(group, eta, baselines[0]).sum(axis=2)
    return np.asarray(total, float)


class _Baselines:
    """Keeps the log prior of all baselines under each choice of it, which several designs may share."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior = posterior
        self.known: dict[object, Floats | None] = {}

    def _log_prior(self, design: Design) -> Floats | None:
        groups = [group for group in design.problem.studies if group.b.shape[2] and group.baseline_design is None]
        parts = [_of_baselines(self.posterior, group) for group in groups]
        known = [part for part in parts if part is not None]
        return sum(known, np.zeros(self.posterior.shape)) if len(known) == len(parts) else None

    def log_ratio(self, other: Design) -> Floats | None:
        designs = (self.posterior.design, other)
        own, theirs = keys = [(design.baselines.placement, design.baselines.priors) for design in designs]
        if own == theirs:
            return np.zeros(self.posterior.shape)
        for key, design in zip(keys, designs, strict=True):
            if key not in self.known:
                self.known[key] = self._log_prior(design)
        before, after = self.known[own], self.known[theirs]
        return None if before is None or after is None else after - before


def log_prior_ratios(posterior: Posterior, others: Sequence[Design]) -> Iterator[Floats | None]:
    """For each design that differs only in its priors, a log ratio for each draw; None where there can be none."""
    shape, baselines = _shape(posterior.design), _Baselines(posterior)
    for other in others:
        total = baselines.log_ratio(other) if _shape(other) == shape else None
        if total is not None:
            shared = (*_of_coefficients(posterior, other.problem), *_of_hyperparameters(posterior, other.problem))
            total = sum(shared, total).ravel()
        yield total if total is not None and np.isfinite(total).all() else None
