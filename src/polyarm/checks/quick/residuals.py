"""The `fit` check: points that the model fits badly, and data simulated from the fit beside the real data."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Method, Output, Table, table_view
from polyarm.engine.kernels.likelihoods import predictive_statistics
from polyarm.findings import Finding, counted, listed
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import (
    Fixed,
    Label,
    PValue,
)
from polyarm.rendering.numbers import figure, p_text
from polyarm.rendering.sections import Section
from polyarm.results.fitted import Fitted
from polyarm.results.wording import frame, rows_of

_DRAWS, _FEWEST_DRAWS, _NUMBERS = 2000, 400, 400_000


def point_table(fit: Fitted) -> pd.DataFrame:
    """`p_value` takes the mean residual deviance as chi-squared, which errs towards a large p."""
    points = fit.deviance.arm_points.drop(columns="arm")
    return points.assign(p_value=chdtrc(points["data_points"], np.maximum(points["residual_deviance"], 0)))


def predictive_checks(fit: Fitted) -> pd.DataFrame:
    """`p_value` is the share of simulated data sets whose statistic is at least the real one."""
    problem, random = fit.design.problem, np.random.default_rng([fit.sampling.seed, 2001])
    wanted = min(max(_NUMBERS // problem.predictor_count, _FEWEST_DRAWS), _DRAWS)
    thinned = fit.posterior.every(max(fit.posterior.count // wanted, 1))
    predictors = thinned.flat_predictors.reshape(thinned.count, -1)
    totals = sum(
        predictive_statistics(group, predictors[:, group.predictors].reshape(-1, *group.start.shape), random)
        for group in problem.studies
    )
    counted_zeros = fit.design.likelihood.predicts_zero_cells and not (fit.model.zero_correction or fit.design.rows)
    names = ["deviance", "zero cells"] if counted_zeros else ["deviance"]
    return frame(
        [
            {"statistic": name, "real": real.mean(), "simulated": simulated.mean()}
            | {"p_value": (simulated >= real).mean(), "draws": len(real)}
            for name, (real, simulated) in zip(names, np.asarray(totals), strict=False)
        ]
    )


def _poor_points(points: pd.DataFrame) -> Iterator[Finding]:
    found = rows_of(points[points["p_value"] * len(points) < thresholds.SIGNIFICANT].sort_values("p_value"))
    if found:
        told = [
            f"{f'{row.treatment} in ' * bool(row.treatment)}{row.study} (residual deviance "
            f"{row.residual_deviance:.1f} on {row.data_points}, leverage {row.leverage:z.1f})"
            for row in found
        ]
        message = (
            f"The model fits {counted(len(found), 'point')} of {len(points)} worse than chance explains: "
            f"{listed(told, 3)}. Check those numbers against their source."
        )
        yield Finding("fit.poor_point", "caution", tuple(dict.fromkeys(row.study for row in found)), message)


def _poor_whole(fit: Fitted, checks: pd.DataFrame) -> Iterator[Finding]:
    remedy = "Look at the residual deviance of each point" if fit.design.problem.taus else "Try --effects random"
    for row in rows_of(checks[checks["p_value"] < thresholds.PREDICTIVE_P]):
        message = (
            f"The model does not reproduce the data's {row.statistic}: {figure(row.real)}, against "
            f"{figure(row.simulated)} in data simulated from it (p {p_text(row.p_value, 1 / row.draws)}). {remedy}."
        )
        yield Finding("fit.poor_whole", "caution", (), message)


def _run(auditee: Auditee) -> Iterator[Output]:
    checks = predictive_checks(auditee.fit)
    yield from _poor_whole(auditee.fit, checks)
    yield from _poor_points(point_table(auditee.fit))
    yield Table("predictive_checks", checks)
    yield Method("posterior predictive checks")


def _show(audit: Audited) -> Iterator[Section]:
    table = audit.tables["predictive_checks"]
    columns = [Label("statistic"), Fixed("real"), Fixed("simulated"), PValue("p_value", "p", least="least")]
    above = ["The real data beside data simulated from the model. A small p says that the model cannot reproduce them."]
    yield Section("Posterior predictive checks", above, table.assign(least=1 / table["draws"]), columns)


_LINKS = {"fit": ["predictive_checks", "model_fit"], "fit.poor_point": ["deviance", "leverage"]}
CHECK = Check("fit", _run, [table_view("predictive_checks", _show)], links=_LINKS)
