"""Tables of each study's own curves: their shapes, and the differences between their restricted means."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from polyarm.arrays import Floats
from polyarm.engine.diagnostics.summaries import summarise
from polyarm.model.survival.curves import Curves
from polyarm.results.estimates import Estimates, summary_table
from polyarm.results.survival.areas import area_rule
from polyarm.results.survival.curves import CurveDraws


class _Usual(NamedTuple):
    """A shape as R's flexsurv names it: exp(`power` times the model's), or else the model's own."""

    name: str
    power: float | None = None
    is_rate: bool = False  # the model's is for a study's reference time, and this for a unit of time

    def of(self, draws: Floats, reference: float) -> Floats:
        if self.power is not None:
            return np.exp(self.power * draws)
        return draws / reference if self.is_rate else draws


_USUAL = {
    "weibull": [_Usual("shape", 1)],
    "gompertz": [_Usual("shape", is_rate=True)],
    "log_normal": [_Usual("sdlog", 1)],
    "log_logistic": [_Usual("shape", -1)],
    "generalised_gamma": [_Usual("sigma", 1), _Usual("Q")],
}


def shape_table(estimates: Estimates) -> pd.DataFrame:
    """For each study, or for each arm unless a study's arms share their shape. A spline has only its SDs."""
    posterior = estimates.posterior
    network = estimates.design.network
    curves = CurveDraws(posterior).shapes.curves
    if not curves.family.shapes:
        is_of_spline = np.array([spread.kind == "spline_sd" for spread in estimates.design.spreads], bool)
        sds = estimates.spreads()[is_of_spline].reset_index(drop=True)
        return sds.assign(study=None, treatment=None)[["study", "treatment", *sds]]
    is_shared = curves.model.hazards == "proportional"
    arms = network.first_arm[curves.studies] if is_shared else np.flatnonzero(network.has_rows)
    rows = []
    draws = []
    for arm in arms.tolist():
        study = int(network.study[arm])
        treatment = network.treatments[network.treatment[arm]]
        for k, usual in enumerate(_USUAL[curves.family.curve]):
            rows.append((network.studies[study], None if is_shared else treatment, usual.name))
            draws.append(usual.of(posterior.predictors[:, :, arm, 1 + k], curves.timings[study].reference))
    labels = dict(zip(("study", "treatment", "parameter"), zip(*rows, strict=True), strict=True))
    return summary_table(labels, summarise(np.dstack(draws)), np.nan)


def _arms(curves: Curves, study: int) -> list[int]:
    """The reference's first, if the study has one."""
    network = curves.network
    arms = np.flatnonzero(network.study == study).tolist()
    return sorted(arms, key=lambda arm: network.treatment[arm] != network.reference_index)


def study_differences(estimates: Estimates) -> pd.DataFrame:
    """In restricted mean, between each study's fitted arms. Without a `horizon`, for as long as all were followed."""
    posterior = estimates.posterior
    network = estimates.design.network
    draws = CurveDraws(posterior)
    curves = draws.shapes.curves
    tables = []
    for study in curves.studies:
        arms = _arms(curves, study)
        ends = curves.arm_ends[arms]
        names = [network.treatments[t] for t in network.treatment[arms]]
        horizon = posterior.model.horizon or float(ends.min())
        times, weights = area_rule(curves, study, 0.0, horizon)
        areas = np.column_stack([draws.of_arm(arm, times).survival @ weights for arm in arms])
        count = len(arms) - 1
        has_events = network.events[arms].reshape(len(arms)) > 0
        labels = {"study": [network.studies[study]] * count, "treatment": names[1:], "versus": names[:1] * count}
        table = summary_table(
            labels,
            summarise((areas[:, 1:] - areas[:, :1]).reshape(*posterior.shape, count)),
            np.nan,
            bounded=has_events[1:] & has_events[0],
            beyond_follow_up=horizon > np.minimum(ends[1:], ends[0]),
        )
        table.insert(len(labels), "horizon", horizon)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)
