"""How well a model fits: residual deviance, leverage, pD, DIC and PSIS-LOO.

A point is an arm, or a whole study of contrasts. pD is the mean residual deviance less that at the mean fitted values.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from polyarm.arrays import Floats, Ints
from polyarm.engine.kernels.likelihoods import evaluate, traits_of
from polyarm.engine.problem import Studies
from polyarm.errors import ModelError
from polyarm.results.model_fit.loo import predictive_densities
from polyarm.results.posterior import Posterior

_FEWEST_DRAWS, _MOST_DRAWS, _NUMBERS_AT_ONCE = 30, 10_000, 1_000_000
_LOO_NUMBERS, _LOO_DRAWS = 500_000, (1000, 5000)  # arms times draws; the fewest and most draws
_LEAST_KNOWN = 0.95


@dataclass(frozen=True, eq=False)
class ModelFit:
    posterior: Posterior

    def _stretches(self) -> Iterator[tuple[Studies, slice, Ints, Floats]]:
        """Some studies of a group at a time, the first arm of each point, and draws (draw, study, point, predictor)."""
        design, predictors = self.posterior.design, self.posterior.thinned(_MOST_DRAWS).flat_predictors
        for group, arms in zip(design.problem.studies, design.group_arms, strict=True):
            size = max(_NUMBERS_AT_ONCE // (predictors[:, :, 0].size * group.predictors.shape[1]), 1)
            for first in range(0, len(arms), size):
                some = slice(first, first + size)
                eta = predictors.take(group.predictors[some], axis=2).reshape(-1, *group.start[some].shape)
                yield group, some, arms[some, : group.data.shape[1]].ravel(), eta

    @cached_property
    def points(self) -> pd.DataFrame:
        """`data_points` is what a point's deviance should be near; `leverage` is its share of pD."""
        network, parts = self.posterior.design.network, []
        for group, some, arms, eta in self._stretches():
            kernel, data = group.kernel, group.data[some]
            traits = traits_of(kernel)
            plug_in = traits.at_mean_fitted(data, eta)
            value, slope = evaluate(kernel, data, plug_in)
            best = traits.deviance(data, plug_in, value)
            mean = traits.deviance(data, eta, evaluate(kernel, data, eta)[0]).mean(axis=0)
            size = traits.data_points(data, group.start[some])
            sign = traits.residual_sign(slope)
            parts.append(np.stack([arms, *map(np.ravel, (mean, mean - best, size, sign * np.sqrt(np.abs(mean))))]))
        joined = np.hstack(parts)
        arms, deviance, leverage, size, residual = joined[:, np.argsort(joined[0])]
        rows = arms.astype(int)
        treatments = [None if network.is_contrast[arm] else network.treatments[network.treatment[arm]] for arm in rows]
        return pd.DataFrame(
            {
                "study": pd.Series([network.studies[s] for s in network.study[rows]], dtype=object),
                "treatment": pd.Series(treatments, dtype=object),
                "arm": rows,
                "residual_deviance": deviance,
                "leverage": leverage,
                "data_points": size.astype(int),
                "residual": residual,
            }
        )

    def totals(self) -> dict[str, float]:
        deviance, leverage = (float(self.points[name].sum()) for name in ("residual_deviance", "leverage"))
        size = int(self.points["data_points"].sum())
        return {"residual_deviance": deviance, "pd": leverage, "dic": deviance + leverage, "data_points": size}

    def log_likelihood(self) -> Floats:
        """(draw, point), in the order of `points`, with at most 10,000 evenly spaced draws."""
        order, values = [], []
        for group, some, arms, eta in self._stretches():
            constant = traits_of(group.kernel).constant(group.data[some], eta.shape[3])
            order.append(arms)
            values.append((evaluate(group.kernel, group.data[some], eta)[0] + constant).reshape(len(eta), -1))
        return np.asarray(np.hstack(values)[:, np.argsort(np.concatenate(order))])

    @cached_property
    def loo(self) -> pd.DataFrame:
        """Large networks use fewer draws. `pareto_k` is infinite for a point that many draws give no density for."""
        arm_count = len(self.posterior.design.network.study)
        wanted = np.clip(_LOO_NUMBERS // arm_count, *_LOO_DRAWS)
        thinned = self.posterior.thinned(wanted).compact()
        found = np.empty((arm_count, 3))
        for group, arms, densities, inverses in predictive_densities(thinned):
            constant = traits_of(group.kernel).constant(group.data, group.start.shape[2]).ravel()
            known = np.isfinite(inverses).mean(axis=1)
            densities, inverses = _filled(densities), _filled(inverses)
            log_weights, pareto_k = smoothed_weights(inverses)
            elpd = np.where(known > 0, logsumexp(log_weights - inverses, axis=1), np.nan)
            within = logsumexp(densities, axis=1) - np.log(densities.shape[1])
            pareto_k[known < _LEAST_KNOWN] = np.inf
            found[arms] = np.column_stack([elpd + constant, within - elpd, pareto_k])
        elpd, p_loo, pareto_k = found[self.points["arm"]].T
        return self.points[["study", "treatment"]].assign(elpd=elpd, p_loo=p_loo, pareto_k=pareto_k)


def _filled(logs: Floats) -> Floats:
    """With the mean of each row's finite values in place of the others."""
    known = np.isfinite(logs)
    means = logs.sum(axis=1, where=known) / np.maximum(known.sum(axis=1), 1)
    return np.where(known, logs, means[:, None])


def smoothed_weights(log_ratios: Floats) -> tuple[Floats, Floats]:
    """Normalised Pareto-smoothed log importance weights for each row of (case, draw), and each row's Pareto k."""
    from arviz_stats.base import array_stats

    if log_ratios.shape[1] < _FEWEST_DRAWS:
        raise ModelError(f"Importance sampling needs at least {_FEWEST_DRAWS} draws in all. Ask for more --draws.")
    varying = np.ptp(log_ratios, axis=1) > 1e-9  # equal ratios have no tail to fit
    log_weights, pareto_k = np.full(log_ratios.shape, -np.log(log_ratios.shape[1])), np.zeros(len(log_ratios))
    if varying.any():
        with np.errstate(all="ignore"):
            log_weights[varying], pareto_k[varying] = array_stats.psislw(-log_ratios[varying], axis=-1)  # it negates
    return log_weights, pareto_k
