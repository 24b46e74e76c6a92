"""The `fit` check: points that the model fits badly, and data simulated from the fit beside the real data."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import chdtrc, xlogy

from polyarm import thresholds
from polyarm.arrays import Floats
from polyarm.checks.result import Result
from polyarm.display import figure
from polyarm.engine.kernels.likelihoods import evaluate
from polyarm.engine.problem import Likelihood, Studies
from polyarm.findings import Finding, counted, listed
from polyarm.refits.auditee import Auditee
from polyarm.results.fitted import Fitted
from polyarm.results.wording import frame, p_text, rows, table_section

_DRAWS, _FEWEST_DRAWS, _NUMBERS = 2000, 400, 400_000


def point_table(fit: Fitted) -> pd.DataFrame:
    """`p_value` takes the mean residual deviance as chi-squared, which errs towards a large p."""
    points = fit.residual_deviance().drop(columns="arm")
    return points.assign(p_value=chdtrc(points["data_points"], np.maximum(points["residual_deviance"], 0)))


def _counts(group: Studies, eta: Floats, random: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """The real counts, and for each draw the expected and the simulated ones; the last axis is the cell."""
    if group.likelihood == Likelihood.POISSON:
        expected = group.data[..., 1:] * np.exp(eta)
        return group.data[..., :1], expected, random.poisson(expected).astype(float)
    cells = eta.shape[3] + 1
    real, one_patient, chances = group.data[..., :cells], group.data.copy(), []
    for cell in np.eye(cells):  # the likelihood of one patient in a cell is that cell's probability
        one_patient[..., :cells] = cell
        chances.append(np.nan_to_num(np.exp(evaluate(group.likelihood, one_patient, eta)[0])))
    shares, patients = np.stack(chances, axis=-1), real.sum(axis=-1)
    shares /= shares.sum(axis=-1, keepdims=True)
    return real, patients[..., None] * shares, random.multinomial(np.rint(patients).astype(int), shares).astype(float)


def _statistics(group: Studies, eta: Floats, random: np.random.Generator) -> Floats:
    """(statistic, real or simulated, draw): the deviance, and the number of zero cells."""
    found, axes = np.zeros((2, 2, len(eta))), (-3, -2, -1)
    if group.likelihood == Likelihood.NORMAL:
        deviance = -2 * evaluate(group.likelihood, group.data, eta)[0].sum(axis=(1, 2))
        found[0] = deviance, random.chisquare(eta[0].size, len(eta))
    elif group.likelihood == Likelihood.STUDENT:
        df = group.data[..., 2]
        deviance = -2 * evaluate(group.likelihood, group.data, eta)[0].sum(axis=(1, 2))
        found[0] = deviance, ((df + 1) * np.log1p(random.standard_t(df, eta.shape[:3]) ** 2 / df)).sum(axis=(1, 2))
    elif group.likelihood == Likelihood.NORMAL_SD:
        squares = group.data[..., 3] * (group.data[..., 0] - eta[..., 0]) ** 2 * np.exp(-2 * eta[..., 1])
        found[0] = squares.sum(axis=(1, 2)), random.chisquare(squares[0].size, len(eta))
    else:
        real, expected, simulated = _counts(group, eta, random)
        for k, counts in enumerate((real, simulated)):
            terms = xlogy(counts, counts / np.maximum(expected, 1e-300)) - counts + expected
            found[0, k], found[1, k] = 2 * terms.sum(axis=axes), (counts == 0).sum(axis=axes)
    return found


def predictive_checks(fit: Fitted) -> pd.DataFrame:
    """`p_value` is the share of simulated data sets whose statistic is at least the real one."""
    problem, random = fit.design.problem, np.random.default_rng([fit.sampling.seed, 2001])
    wanted = min(max(_NUMBERS // problem.predictor_count, _FEWEST_DRAWS), _DRAWS)
    thinned = fit.values[:, :: max(fit.values[:, :, 0].size // wanted, 1), -problem.predictor_count :]
    predictors = thinned.reshape(-1, problem.predictor_count)
    totals = sum(
        _statistics(group, predictors[:, group.predictors].reshape(-1, *group.start.shape), random)
        for group in problem.studies
    )
    counted_zeros = fit.network.likelihood in ("binomial", "poisson", "multinomial") and not fit.model.zero_correction
    names = ["deviance", *["zero cells"] * counted_zeros]
    return frame(
        [
            {"statistic": name, "real": real.mean(), "simulated": simulated.mean()}
            | {"p_value": (simulated >= real).mean(), "draws": len(real)}
            for name, (real, simulated) in zip(names, np.asarray(totals), strict=False)
        ]
    )


def _poor_points(points: pd.DataFrame) -> Iterator[Finding]:
    found = rows(points[points["p_value"] * len(points) < thresholds.SIGNIFICANT].sort_values("p_value"))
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
        yield Finding("fit", "caution", tuple(dict.fromkeys(row.study for row in found)), message)


def _poor_whole(fit: Fitted, checks: pd.DataFrame) -> Iterator[Finding]:
    remedy = "Look at the residual deviance of each point" if fit.design.problem.taus else "Try --effects random"
    for row in rows(checks[checks["p_value"] < thresholds.PREDICTIVE_P]):
        message = (
            f"The model does not reproduce the data's {row.statistic}: {figure(row.real)}, against "
            f"{figure(row.simulated)} in data simulated from it (p {p_text(row.p_value, 1 / row.draws)}). {remedy}."
        )
        yield Finding("fit", "caution", (), message)


def check_residuals(auditee: Auditee) -> Result:
    fit = auditee.fit
    checks = predictive_checks(fit)
    findings = [*_poor_whole(fit, checks), *_poor_points(point_table(fit))]
    section = table_section(
        "Posterior predictive checks",
        (),
        checks,
        ["statistic"],
        {
            "real": lambda row: f"{row.real:.1f}",
            "simulated": lambda row: f"{row.simulated:.1f}",
            "p": lambda row: p_text(row.p_value, 1 / row.draws).removeprefix("= "),
        },
    )
    return Result(findings, {"predictive_checks": checks}, [section])
