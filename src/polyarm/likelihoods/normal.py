"""Arms with a mean. `means/continuous.py` has the reasoning behind their variances."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.network import Network
from polyarm.engine.problem import Kernel
from polyarm.errors import DataError, ModelError
from polyarm.likelihoods.base import (
    Crude,
    Fault,
    Likelihood,
    Numbers,
    Observations,
    Parameters,
    Predictors,
    RowData,
    each_predictor,
    refuse_arms,
)
from polyarm.likelihoods.means import continuous
from polyarm.likelihoods.means.continuous import pooled_sd, study_df
from polyarm.likelihoods.measures import Scale

if TYPE_CHECKING:
    from polyarm.engine.rows.kernel import RowKernel

# What papers report in place of a mean and its SD; `reading/conversions/` converts them.
_INSTEAD = ("mean_lower", "mean_upper", "mean_interval", "median", "q1", "q3", "iqr", "min", "max")
_AS_IF_KNOWN = 1e4  # patients


def _require(network: Network, lacking: Bools, need: str) -> None:
    if studies := network.study_names(lacking & ~network.is_contrast):
        raise DataError(f"{need}. See {', '.join(studies)}.")


def _with_residual_sd(network: Network, *, is_shared: bool) -> Observations:
    squares = np.where(network.n > 1, (network.n - 1) * network.sd**2, 0.0)
    variance = (np.bincount(network.study, squares) / np.bincount(network.study, network.n))[network.study]
    refuse_arms(network, ~(variance > 0), "To estimate a residual SD, a study needs n and an SD above 0")
    weights = network.n if is_shared else continuous.mean_weights(network, pooled_sd(network) ** 2)
    data = np.column_stack([network.mean, network.n, squares, weights])
    start = np.column_stack([network.mean, np.log(variance) / 2])
    return Observations(Kernel.NORMAL_SD, data, start, has_residual_sd=True)


def _precisions(study: Ints, summaries: Floats) -> Floats:
    """Of each arm's patients: in proportion to its mean's weight, and such that its study's SD stays as it is."""
    _, patients, squares, weights = summaries.T
    ratios = weights / patients
    return np.asarray(ratios * np.bincount(study, squares)[study] / np.bincount(study, ratios * squares)[study])


def _about_the_regression(network: Network, covariates: Mapping[int, Floats]) -> Network:
    """With each arm's SD that of its residuals, under its study's own slopes. A mean without `n` has a known error."""
    rows, sd = network.patient_rows, np.where(np.isnan(network.sd), network.se * np.sqrt(network.n), network.sd)
    assert rows is not None
    for study in np.unique(network.study[list(covariates)]):
        arms = np.flatnonzero(network.study == study)
        own = slice(*np.searchsorted(rows.arm, [arms[0], arms[-1] + 1]))
        design, centred = (
            np.vstack([covariates[int(arm)] for arm in arms]),
            rows.outcome[own] - network.mean[rows.arm[own]],
        )
        slopes, _, rank, _ = np.linalg.lstsq(design, centred)
        df = len(centred) - len(arms)
        squares = np.bincount(rows.arm[own] - arms[0], (centred - design @ slopes) ** 2)
        if df > rank + 1 and squares.sum() > 1e-12 * centred @ centred:
            sd[arms] = np.sqrt(squares / np.maximum(network.n[arms] - 1, 1) * df / (df - rank))
    unknown = np.isin(network.study, network.study[np.isnan(network.n)])
    n = np.where(unknown, _AS_IF_KNOWN, network.n)
    return replace(network, n=n, sd=np.where(unknown, network.se * np.sqrt(n), sd))


class Normal(Likelihood):
    name = "normal"
    title = "normal"
    phrase = "a normal"
    averaged = "a normal likelihood about the mean of their predictors"
    columns = ("mean", "y", "sd", "se", "n", *_INSTEAD)
    outcome = "mean"
    scales = (Scale.of("md"), Scale.of("smd"), Scale.of("rom"))
    crude_scales: ClassVar[Mapping[str, Scale]] = {scale.measure: scale for scale in scales}
    is_continuous = True
    uses_arm_sd = True

    def missing_column(self, rows: Numbers) -> str:
        if "se" in rows.values or rows.values.keys() >= {"sd", "n"}:
            return ""
        need = "Means need standard errors (--se COLUMN), or standard deviations and sizes (--sd COLUMN --n COLUMN)."
        need += " An interval (--lower, --upper), quartiles (--q1, --q3) or a range (--min, --max) will also do."
        if rows.headers.get("mean") == "y":
            need += " If 'y' counts events, give --events y."
        return need

    def faults(self, rows: Numbers) -> Iterator[Fault]:
        unknown = np.isnan(rows["se"]) & np.isnan(rows["sd"] * rows["n"])
        why = "a mean needs its se, or its sd and n. Fill them in, or --exclude the study."
        yield Fault(unknown & np.isnan(rows["n"]), why)
        yield Fault(unknown & ~np.isnan(rows["n"]), f"{why} To borrow an SD from other arms, give --impute-sd.")

    def summarise_patients(self, rows: Numbers, arm: Ints, totals: dict[str, Floats]) -> dict[str, Floats]:
        mean = totals["mean"] / totals["n"]
        sd = np.sqrt(np.bincount(arm, (rows["mean"] - mean[arm]) ** 2) / np.maximum(totals["n"] - 1, 1))
        return totals | {"mean": mean, "sd": sd}

    def crude(self, network: Network, scale: Scale, correction: Floats) -> Crude:
        mean, sd = network.mean, pooled_sd(network)
        variance = sd**2 / network.n if network.from_patients else network.se**2
        if scale.is_standardised:
            _require(network, ~(sd > 0), "A standardised mean difference needs n, and an SD above 0")
            mean = (1 - 3 / (4 * study_df(network) - 1)) * mean / sd
            variance = 1 / network.n
        elif scale.is_ratio:
            _require(network, mean <= 0, "A ratio of means needs means above 0")
            variance = variance / mean**2
            mean = np.log(mean)
        return Crude(mean[:, None], variance[:, None])

    def observe(self, network: Network, scale: Scale, arm_sd: str) -> Observations:
        if scale.in_outcome_units and (arm_sd == "shared" or (network.from_patients and arm_sd == "estimated")):
            return _with_residual_sd(network, is_shared=arm_sd == "shared")
        if arm_sd == "shared":
            raise ModelError("--arm-sd shared is for mean differences.")
        refuse_arms(network, ~(network.se > 0), "This measure needs a positive standard error in every arm")
        if scale.is_standardised:
            lacking = ~(study_df(network) >= 2) | ~(pooled_sd(network) > 0)
            refuse_arms(network, lacking, "A standardised mean difference needs each arm's n, and its SD or SE")
            mean, se = continuous.standardised(network, sd_is_known=arm_sd == "known")
            return Observations(Kernel.NORMAL, np.column_stack([mean, 1 / se]), mean[:, None])
        if scale.is_ratio:
            refuse_arms(network, ~(network.mean > 0), "A ratio of means needs positive means")
        kernel, data = continuous.of_summaries(network, logged=scale.is_ratio, sd_is_known=arm_sd == "known")
        return Observations(kernel, data, data[:, :1])

    def observe_adjusted(
        self, network: Network, scale: Scale, arm_sd: str, covariates: Mapping[int, Floats]
    ) -> Observations:
        if not scale.in_outcome_units:
            raise ModelError(
                f"The patients' own covariates can be used for mean differences, but not for the {scale.label}. Put "
                "the outcome on one scale, or take its logarithm, and use --measure md."
            )
        return _with_residual_sd(_about_the_regression(network, covariates), is_shared=arm_sd == "shared")

    def row_kernel(self, data: RowData) -> "RowKernel":
        from polyarm.engine.rows.means import Means

        summaries, sds = data.observations.data[data.arms], pooled_sd(data.network)[data.arms]
        if data.points is not None:
            return Means(summaries, sds, np.ones(len(sds)), data.points[0].shape[1] - 1, None)
        assert data.covariates is not None
        patients = [np.column_stack(own) for own in zip(data.each_arm("outcome"), data.covariates, strict=True)]
        precisions = _precisions(data.network.study[data.arms], summaries)
        return Means(summaries, sds, precisions, data.covariates[0].shape[1], patients)

    def arm_errors(self, network: Network, observations: Observations, variance: Floats) -> tuple[Floats, Floats]:
        data = observations.data
        if observations.has_residual_sd:
            own = pooled_sd(network) ** 2 / data[:, 3]
            df = study_df(network)
        else:
            own = data[:, 1] ** -2
            df = data[:, 2] if observations.kernel == Kernel.STUDENT else np.full(len(data), np.inf)
        given = network.is_contrast[:, None]
        return np.where(given, variance, own[:, None]), np.where(given, np.inf, df[:, None])

    def predictors(self, each_arm: Predictors, observations: Observations, arms: Ints, model: Parameters) -> Predictors:
        if not observations.has_residual_sd:
            return each_arm
        mean = np.eye(2, 1)
        return each_arm._replace(
            x=each_predictor(each_arm.x, mean),
            z=each_predictor(each_arm.z, mean),
            b=each_predictor(each_arm.b, np.eye(2)),
            offset=np.repeat(each_arm.offset, 2, axis=1),
        )

    def methods(self, observations: Observations, scale: Scale, arm_sd: str) -> Iterator[str]:
        if observations.has_residual_sd:
            yield "A residual standard deviation was estimated in each study."
        if arm_sd == "estimated" and (observations.kernel != Kernel.NORMAL or scale.is_standardised):
            yield "Each arm's variance was moderated towards a product of terms for its study and its treatment."
        if observations.kernel == Kernel.STUDENT:
            yield "Its error was allowed for by a Student t in place of the normal distribution."
        if scale.is_standardised:
            yield (
                "The variance of Hedges' g allowed for the error of the pooled standard deviation, at the pooled "
                "effect."
            )
        yield from super().methods(observations, scale, arm_sd)


LIKELIHOOD = Normal()
