"""A missing SD, borrowed from other arms (Furukawa et al. 2006, J Clin Epidemiol 59:7-10)."""

from dataclasses import replace
from functools import partial

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.network import Network
from polyarm.errors import DataError
from polyarm.findings import listed
from polyarm.likelihoods.measures import MEASURES
from polyarm.reading.cells import clean, group
from polyarm.reading.conversions.direction import covariate_named
from polyarm.reading.conversions.telling import arm_name, each_arm
from polyarm.reading.problems import note

_CODE = "data.sd_imputed"


def with_imputed_sds(network: Network) -> Network:
    """From the arms that are in the network, so that a study which is left out lends nothing.

    An arm takes the pooled SD of its own study's other arms, or else that of the other studies on its scale. An SD that
    was estimated from quantiles is lent only where none was reported.
    """
    notes = tuple(item for item in network.notes if item.code != _CODE)
    made = network.conversions
    if made is None or not made.sd_imputed.any():
        return replace(network, notes=notes)
    lacking = made.sd_imputed
    known = np.where(np.isnan(network.sd), network.se * np.sqrt(network.n), network.sd)
    lends = ~lacking & (known > 0) & (network.patients > 1)
    pool = partial(_pooled, known, network.patients - 1, lends & ~made.sd_estimated, lends)
    own = pool(network.study)
    borrows = lacking & np.isnan(own)
    sd = np.where(borrows, pool(_scales(network, borrows)), own)
    if studies := network.study_names(lacking & np.isnan(sd)):
        raise DataError(f"No study on the same scale has an SD for {listed(studies)}. Fill it in, or --exclude them.")

    def change(arm: int) -> str:
        return f"{sd[arm]:.4g}, from {'other studies' if borrows[arm] else 'its own study'}"

    message = f"Missing SDs are pooled from other arms. {each_arm(partial(arm_name, network), lacking, change)}"
    said = note(_CODE, message, network.study_names(lacking), "caution")
    return replace(
        network,
        sd=np.where(lacking, sd, network.sd),
        se=np.where(lacking, sd / np.sqrt(network.n), network.se),
        notes=network.notes if said in network.notes else (*notes, said),
    )


def _pooled(sd: Floats, df: Floats, preferred: Bools, lends: Bools, sets: Ints) -> Floats:
    """For each arm, the SD pooled over the `preferred` arms of its set, or else over all that lend, if any."""
    chosen = np.where(np.bincount(sets, preferred)[sets] > 0, preferred, lends)
    squares, freedom = (np.bincount(sets, np.where(chosen, values, 0.0)) for values in (df * sd**2, df))
    return np.asarray(np.sqrt(squares / np.where(freedom > 0, freedom, np.nan))[sets])


def _scales(network: Network, borrows: Bools) -> Ints:
    """Number the sets of arms that are in the same units. A study whose scale is blank is alone in its set."""
    if name := network.options.impute_within:
        values = network.covariates[covariate_named(list(network.covariates), name, "--impute-within")]
        scales = np.array([clean(value).casefold() for value in values.tolist()], dtype=object)
        return group(scales, np.where(scales == "", network.study, -1))
    if not MEASURES[network.measure or "md"].in_outcome_units and borrows.any():
        raise DataError(
            f"No arm of {listed(network.study_names(borrows))} has an SD. Under --measure {network.measure} studies "
            "may use different scales, and an SD from another scale would give a wrong result. Name the column of "
            "each study's scale with --impute-within COLUMN, or --exclude them."
        )
    return np.zeros(len(borrows), dtype=np.intp)
