"""How well a model fits: residual deviance, leverage, pD, DIC and PSIS-LOO.

A point is an arm, or a whole study of contrasts. pD is the mean residual deviance less that at the mean fitted values.
In a model of patients an arm's figures are the sums of its patients', so that no table has a patient's own row.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyarm.arrays import Floats, Ints
from polyarm.engine.kernels.likelihoods import evaluate, traits_of
from polyarm.engine.problem import Studies
from polyarm.engine.rows.kernel import RowKernel, places
from polyarm.errors import ModelError
from polyarm.jobs.threads import on_threads, stretches
from polyarm.results.model_fit.loo import predictive_densities
from polyarm.results.model_fit.patient_loo import patient_densities
from polyarm.results.model_fit.smoothing import log_sum_exp, smoothed_weights
from polyarm.results.posterior import Posterior

_MOST_DRAWS, _NUMBERS_AT_ONCE = 10_000, 1_000_000
_MISFIT_STRIDE = 4
_PATIENT_DRAWS = 2000  # where each costs a pass over the patients
_LOO_NUMBERS, _LOO_DRAWS = 500_000, (1000, 5000)  # arms times draws; the fewest and most draws
_LEAST_KNOWN = 0.95


class _Stretch(NamedTuple):
    """Some studies of a group, and the first arm of each of their points."""

    group: Studies
    arms: Ints
    flat_predictors: Floats  # of every study

    def eta(self) -> Floats:
        """(draw, study, point, predictor)"""
        return self.flat_predictors[:, :, self.group.predictors].reshape(-1, *self.group.start.shape)

    def figures(self) -> Floats:
        """(5, point): its arm, mean deviance, leverage, data points and residual."""
        kernel = self.group.kernel
        data = self.group.data
        eta = self.eta()
        traits = traits_of(kernel)
        plug_in = traits.at_mean_fitted(data, eta)
        value, slope = evaluate(kernel, data, plug_in)
        best = traits.deviance(data, plug_in, value + traits.gain_at_mean_fitted(data, eta))
        mean = traits.deviance(data, eta, evaluate(kernel, data, eta)[0]).mean(axis=0)
        size = traits.data_points(data, self.group.start)
        residual = traits.residual_sign(slope) * np.sqrt(np.abs(mean))
        return np.stack([self.arms, *map(np.ravel, (mean, mean - best, size, residual))])


@dataclass(frozen=True, eq=False)
class ModelFit:
    posterior: Posterior

    def _stretches(self) -> list[_Stretch]:
        design = self.posterior.design
        predictors = self.posterior.thinned(_PATIENT_DRAWS if design.rows else _MOST_DRAWS).flat_predictors
        return [
            _Stretch(group.some(some), arms[some, : group.data.shape[1]].ravel(), predictors)
            for group, arms in zip(design.problem.studies, design.group_arms, strict=True)
            for some in stretches(len(arms), predictors[:, :, 0].size * group.predictors.shape[1], _NUMBERS_AT_ONCE)
        ]

    @cached_property
    def _labels(self) -> pd.DataFrame:
        network = self.posterior.design.network
        arms = np.sort(np.concatenate([stretch.arms for stretch in self._stretches()]))
        treatments = [None if network.is_contrast[arm] else network.treatments[network.treatment[arm]] for arm in arms]
        return pd.DataFrame(
            {
                "study": pd.Series([network.studies[s] for s in network.study[arms]], dtype=object),
                "treatment": pd.Series(treatments, dtype=object),
                "arm": arms,
            }
        )

    @cached_property
    def points(self) -> pd.DataFrame:
        """`data_points` is what a point's deviance should be near; `leverage` is its share of pD."""
        joined = np.hstack(on_threads(_Stretch.figures, self._stretches(), self.posterior.threads))
        _, deviance, leverage, size, residual = joined[:, np.argsort(joined[0])]
        return self._labels.assign(
            residual_deviance=deviance, leverage=leverage, data_points=size.astype(int), residual=residual
        )

    @cached_property
    def arm_points(self) -> pd.DataFrame:
        """`points`, for judging each one's fit.

        Single patients' deviances are not chi-squared, so an arm of them has that of its level alone.
        """
        table = self.points.copy()
        if self.posterior.design.rows is None:
            return table
        for stretch in self._stretches():
            group = stretch.group
            if isinstance(group.kernel, RowKernel) and group.kernel.is_of_patients:
                chosen = table["arm"].isin(stretch.arms)
                fewer = stretch.eta()[::_MISFIT_STRIDE]
                mean = group.kernel.misfit(group.data, fewer).mean(axis=0).ravel()
                best = group.kernel.misfit(group.data, fewer.mean(axis=0)).ravel()
                table.loc[chosen, "residual_deviance"] = mean
                table.loc[chosen, "leverage"] = mean - best
                table.loc[chosen, "data_points"] = 1
                table.loc[chosen, "residual"] = np.sign(table.loc[chosen, "residual"]) * np.sqrt(mean)
        return table

    def totals(self) -> dict[str, float]:
        deviance, leverage = (float(self.points[name].sum()) for name in ("residual_deviance", "leverage"))
        size = int(self.points["data_points"].sum())
        return {"residual_deviance": deviance, "pd": leverage, "dic": deviance + leverage, "data_points": size}

    def log_likelihood(self) -> Floats:
        """(draw, point), in the order of `points`, with at most 10,000 evenly spaced draws."""
        order = []
        values = []
        for stretch in self._stretches():
            group = stretch.group
            eta = stretch.eta()
            constant = traits_of(group.kernel).constant(group.data, eta.shape[3])
            order.append(stretch.arms)
            value = evaluate(group.kernel, group.data, eta)[0] - _prior_part(group, group.data, eta)
            values.append((value + constant).reshape(len(eta), -1))
        return np.asarray(np.hstack(values)[:, np.argsort(np.concatenate(order))])

    @cached_property
    def patient_loo(self) -> dict[int, tuple[Floats, Floats, Floats]]:
        """For each arm of patients, `patient_densities`; each patient has an equal share of the arm's constant."""
        found = {}
        for arm, kernel, place, eta in _arms_of_patients(self.posterior.thinned(_PATIENT_DRAWS)):
            without, within, pareto_k = patient_densities(kernel, place, eta)
            constant = kernel.arm_constant(place) / len(without)
            found[arm] = without + constant, within + constant, pareto_k
        return found

    @cached_property
    def pointwise_elpd(self) -> Floats:
        """Of each point and each patient, for standard errors. It is never shown."""
        others = self.loo["elpd"][~self._labels["arm"].isin(list(self.patient_loo))]
        return np.concatenate([others, *(without for without, _, _ in self.patient_loo.values())])

    @cached_property
    def loo(self) -> pd.DataFrame:
        """Large networks use fewer draws. `pareto_k` is infinite for a point that many draws give no density for.

        An arm of patients has the sum over them, each left out alone, and their highest `pareto_k`.
        """
        arm_count = len(self.posterior.design.network.study)
        wanted = np.clip(_LOO_NUMBERS // arm_count, *_LOO_DRAWS)
        thinned = self.posterior.thinned(wanted).compact()
        found = np.empty((arm_count, 3))
        for group, arms, densities, inverses in predictive_densities(thinned):
            constant = _constants(thinned, group)
            known = np.isfinite(inverses).mean(axis=1)
            densities, inverses = _filled(densities), _filled(inverses)
            log_weights, pareto_k = smoothed_weights(inverses)
            elpd = np.where(known > 0, log_sum_exp(log_weights - inverses, 1), np.nan)
            within = log_sum_exp(densities, 1) - np.log(densities.shape[1])
            pareto_k[known < _LEAST_KNOWN] = np.inf
            found[arms] = np.column_stack([elpd + constant, within - elpd, pareto_k])
        for arm, (without, within, pareto_k) in self.patient_loo.items():
            found[arm] = without.sum(), (within - without).sum(), pareto_k.max()
        elpd, p_loo, pareto_k = found[self._labels["arm"]].T
        return self._labels.drop(columns="arm").assign(elpd=elpd, p_loo=p_loo, pareto_k=pareto_k)

    def loo_log_likelihood(self) -> tuple[Ints, Floats]:
        """The first arm of each point and each patient, and the log densities (chain, draw, point) that `loo` weighs.

        They are for other programs' PSIS-LOO, which could not tell that a point has no density, so that is refused.
        """
        posterior = self.posterior
        found: dict[int, Floats] = {}
        for group, arms, _, inverses in predictive_densities(posterior):
            if len(lacking := arms[np.isfinite(inverses).mean(axis=1) < _LEAST_KNOWN]):
                network = posterior.design.network
                raise ModelError(
                    f"An arm of {network.studies[network.study[lacking[0]]]} cannot be predicted from the other data, "
                    "so ArviZ's LOO would mislead. Save the fit without its log likelihood, and use fit.loo() or --loo."
                )
            logs = _constants(posterior, group)[:, None] - _filled(inverses)
            found.update(zip(arms.tolist(), logs[:, :, None], strict=True))
        for arm, kernel, place, eta in _arms_of_patients(posterior):
            logs = kernel.each_patient(place, eta)
            found[arm] = logs + kernel.arm_constant(place) / logs.shape[1]
        order = sorted(found)
        values = np.hstack([found[arm] for arm in order])
        return np.repeat(order, [found[arm].shape[1] for arm in order]), values.reshape(*posterior.shape, -1)

    def loo_point_count(self) -> int:
        """With each patient as a point."""
        arms = _arms_of_patients(self.posterior.first(1))
        return len(self._labels) + sum(kernel.arm_data_points(place) - 1 for _, kernel, place, _ in arms)


def _arms_of_patients(posterior: Posterior) -> Iterator[tuple[int, RowKernel, int, Floats]]:
    """Each with its kernel, its place there, and its predictors (draw, predictor)."""
    rows = posterior.design.rows
    if rows is None:
        return
    predictors = posterior.predictors
    for arm in np.flatnonzero(~posterior.design.network.is_contrast).tolist():
        kernel = rows.kernel_of(arm)
        if kernel.is_of_patients:
            yield arm, kernel, int(places(rows.places[arm])), predictors[:, :, arm].reshape(-1, kernel.width)


def _constants(posterior: Posterior, group: Studies) -> Floats:
    """What each point's predictive density lacks."""
    constant = traits_of(group.kernel).constant(group.data, group.start.shape[2])
    mean = posterior.means.predictors[group.predictors].reshape(group.start.shape)
    return np.asarray(constant.ravel() - _prior_part(group, group.data, mean).ravel())


def _prior_part(group: Studies, data: Floats, eta: Floats) -> Floats:
    return group.kernel.prior_part(data, eta) if isinstance(group.kernel, RowKernel) else np.zeros(eta.shape[:-1])


def _filled(logs: Floats) -> Floats:
    """With the mean of each row's finite values in place of the others."""
    known = np.isfinite(logs)
    means = logs.sum(axis=1, where=known) / np.maximum(known.sum(axis=1), 1)
    return np.where(known, logs, means[:, None])
