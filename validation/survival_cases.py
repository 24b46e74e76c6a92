"""The figures that only the `ndmm` cases have, and the model that their source really fitted.

multinma 0.8.0 numbers the baseline hazards with the studies sorted, but lists the mean and step weights of their random
walks with the studies in the order of the data. So a study can have the prior that belongs to another's knots.
It also averages over only 64 Sobol points, and over the first 32 in half of its chains, as a check on their number.
"""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

import polyarm as pa
from benchmarks.patients.points import arm_points, copula_scores
from polyarm.arrays import Floats
from polyarm.engine.rows.survival.clocks import Basis
from polyarm.model.patients.adjustment import Adjustment
from polyarm.model.patients.summaries import Patterns, Summaries
from polyarm.model.survival import curves
from validation.cases import REFERENCE, Case, model_of, network_of

# Each file has the studies in the order of the values, and sorts to that of the keys.
PRIOR_FROM = {
    "Attal2012": "McCarthy2012",
    "McCarthy2012": "Attal2012",
    "Palumbo2014": "Palumbo2014",
    "Jackson2019": "Morgan2012",
    "Morgan2012": "Jackson2019",
}


def has_curves(case: Case) -> bool:
    return "baseline_hazard" in case


def _areas(basis: Basis) -> Floats:
    return Basis.at(basis, basis.knots[-1:])[0][0]


@dataclass(frozen=True, eq=False)
class _Misplaced(Basis):
    """With the steps of an `other` basis, and the M-spline coefficients that make that one's hazard constant."""

    other: Basis

    @property
    def places(self) -> Floats:
        return self.other.places

    def at(self, times: Floats) -> tuple[Floats, Floats]:
        integrals, values = super().at(times)
        factors = _areas(self.other) / _areas(self)
        return integrals * factors, values * factors


def _priors_misplaced(case: Case) -> AbstractContextManager[object]:
    network = network_of(case)
    timings = curves.Curves(network, model_of(case)).timings
    bases: dict[str, Basis] = {network.studies[study]: vars(timing)["basis"] for study, timing in timings.items()}
    others = {tuple(basis.knots): bases[PRIOR_FROM[study]] for study, basis in bases.items()}
    return mock.patch.object(curves, "Basis", lambda knots, *rest: _Misplaced(knots, *rest, others[tuple(knots)]))


@contextmanager
def _few_points(case: Case) -> Iterator[None]:
    margins, count = case["integration"]["margins"], case["integration"]["points"]
    scores = copula_scores(pd.read_csv(REFERENCE / "data" / case["data"]["patients"]), margins, count)

    def patients_like(patterns: Patterns, summaries: Summaries, size: int, seed: int) -> pd.DataFrame:
        arms = [arm_points(arm, margins, scores) for _, arm in pd.DataFrame(summaries.columns).iterrows()]
        return pd.DataFrame(np.repeat(np.vstack(arms), size // count, axis=0), columns=list(margins))

    def as_fitted(adjustment: Adjustment, refinement: int) -> dict[int, Floats]:
        """To first order, mixing the two sets of points is mixing the chains."""
        return {arm: np.vstack([own, *[own[: len(own) // 2]] * 2]) for arm, own in adjustment.arm_covariates.items()}

    with (
        mock.patch.object(Patterns, "patients_like", patients_like),
        mock.patch.object(Adjustment, "made_up_covariates", as_fitted),
    ):
        yield


@contextmanager
def as_its_source(case: Case) -> Iterator[None]:
    """Within this, a fit of a survival case has its source's priors and points. Other cases are left alone."""
    if not has_curves(case):
        yield
        return
    with _priors_misplaced(case), _few_points(case) if "integration" in case else nullcontext():
        yield


def survival_draws(fit: pa.Fit, row: Mapping[str, Any]) -> Floats:
    """(chain, draw): of a `median_survival` or a `spline_sd`."""
    if row["quantity"] == "median_survival":
        return fit.curves.draws.median[:, fit.network.treatments.index(row["treatment"])].reshape(fit.posterior.shape)
    name = f"spline_sd[{': '.join(row[key] for key in ('study', 'treatment') if key in row)}]"
    return fit.posterior.spread(next(spread for spread in fit.design.spreads if spread.name == name))


def loo_figures(fit: pa.Fit, study: str | None) -> Iterator[tuple[str, float, float]]:
    """Of a study or of all: each statistic, its value, and the SD whose Monte Carlo error it has."""
    arms = [arm for arm, own in enumerate(fit.network.study) if study in (None, fit.network.studies[own])]
    without, within = (np.concatenate([fit.deviance.patient_loo[arm][k] for arm in arms]) for k in (0, 1))
    sd = fit.deviance.log_likelihood()[:, arms].sum(axis=1).std()
    yield "elpd", without.sum(), sd
    yield "looic", -2 * without.sum(), 2 * sd
    yield "p_loo", (within - without).sum(), 2 * sd
    yield "elpd_se", without.std(ddof=1) * np.sqrt(len(without)), sd
    yield "data_points", len(without), 0.0
