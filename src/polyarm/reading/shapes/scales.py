"""Contrasts beside arm data must be on the scale of the analysis, and the data alone seldom say whether they are."""

from typing import NamedTuple

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError
from polyarm.findings import listed
from polyarm.likelihoods.base import Likelihood
from polyarm.likelihoods.measures import MEASURES
from polyarm.reading.problems import Log
from polyarm.reading.shapes.estimates import named_measure
from polyarm.reading.shapes.rows import Rows


class ArmsBeside(NamedTuple):
    """The arm data that contrasts are analysed with."""

    likelihood: Likelihood
    is_timed: bool
    sd: Floats  # of those that are in other files


def _is_stated(rows: Rows, options: ReadOptions) -> bool:
    return bool(options.diff_scale or named_measure(rows))


def check_stated_beside_arms(rows: Rows, likelihood: Likelihood, options: ReadOptions) -> None:
    if _is_stated(rows, options):
        return
    unknown = f"'{rows.headers['diff']}' stands beside arm data, and nothing says what scale it is on."
    if options.measure is None:
        if not likelihood.is_continuous:
            choices = "|".join(scale.measure for scale in likelihood.scales if scale.is_ratio)
            raise DataError(
                f"{unknown} Say which ratio it holds with --measure {choices}; the arms are then read as that."
            )
        return
    measure = MEASURES[options.measure]
    if measure.is_standardised:
        raise DataError(
            f"{unknown} Give --diff-scale md for mean differences in the outcome's units, which are then "
            "standardised, or --diff-scale link for standardised ones."
        )
    if measure.is_ratio and measure.natural == "mean":
        raise DataError(f"{unknown} Give --diff-scale ratio for ratios of means, or --diff-scale link for their logs.")


def _implied_sd(arms: Rows) -> Floats:
    """For each arm of a contrast study, the patients' SD at which mean differences have the study's variances."""
    variance = np.bincount(arms.study, arms["variance"]) / np.bincount(arms.study, 1 / arms["n"])
    return np.asarray(np.sqrt(variance)[arms.study])


def check_units_beside_means(arms: Rows, contrast: Bools, other_sd: Floats, options: ReadOptions) -> None:
    """Mean differences imply about the SD that the arms have. Standardised ones imply an SD of 1."""
    if _is_stated(arms, options) or not MEASURES[options.measure or "md"].in_outcome_units:
        return
    sd = np.r_[arms.sd[~contrast], other_sd]
    sd = sd[~np.isnan(sd)]
    implied = _implied_sd(arms)
    if len(sd):
        apart = contrast & ((implied < sd.min() / 2) | (implied > sd.max() * 2))
        unknown = contrast & np.isnan(implied)
    else:
        apart, unknown = np.zeros(len(arms), dtype=bool), contrast
    if apart.any():
        why = f"in {listed(arms.study_names(apart))} it implies an SD of {implied[apart][0]:.3g}, unlike theirs"
    elif unknown.any() and options.measure is None:
        why = "nothing shows that it is in their units"
    else:
        return
    raise DataError(
        f"'{arms.headers['diff']}' stands beside arms' means, and {why}. Give --diff-scale md if it holds mean "
        "differences in their units, or --measure smd --diff-scale link if it holds standardised ones."
    )


def standardised(arms: Rows, log: Log) -> Rows:
    """Mean differences as Hedges' g, by the SD that their standard errors and the arms' sizes imply."""
    advice = "standardising a mean difference needs each arm's n, of at least 2."
    arms.refuse(~(arms["n"] >= 2), log, advice)
    log.stop_on_faults()
    patients = np.bincount(arms.study, arms["n"])[arms.study]
    freedom = np.bincount(arms.study, arms["n"] - 1)[arms.study]
    sd = _implied_sd(arms) / (1 - 3 / (4 * freedom - 1))
    diff = arms["diff"] / sd
    message = f"'{arms.headers['diff']}' is standardised by the SD that each study's standard errors and sizes imply."
    log.note("data.standardised_contrasts", message)
    return arms.with_values(diff=diff, variance=arms["variance"] / sd**2 + diff**2 / (2 * patients))
