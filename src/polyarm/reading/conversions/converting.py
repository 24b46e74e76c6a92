"""The two steps of converting: before the rows are checked as arms, and once they are a network."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polyarm.data.conversions import Conversions
from polyarm.data.network import Network
from polyarm.data.options import ReadOptions
from polyarm.likelihoods.registry import likelihood_of
from polyarm.reading.conversions.clusters import cluster_notes, unused_cluster_notes, with_cluster_sizes
from polyarm.reading.conversions.direction import check_reversible, reversal_notes, with_reversals
from polyarm.reading.conversions.means import note_means, note_unused_medians, with_means
from polyarm.reading.problems import Log
from polyarm.reading.shapes.rows import Rows


def prepared(rows: Rows, layout: str, to_reverse: Sequence[str], options: ReadOptions, log: Log) -> Rows:
    """With means and SDs where they can be estimated, and in `carried` what `converted` needs."""
    rows = with_cluster_sizes(with_reversals(rows, to_reverse, options, log), layout, options, log)
    if "median" not in rows.values:
        note_unused_medians(rows, log)
    return with_means(rows, options, log)


def converted(network: Network, rows: Rows) -> Network:
    """`network` has the numbers of `rows`. Missing SDs are only marked, as `revise` fills them in."""
    log = Log(list(network.notes))
    note_means(rows, network.options, log)
    never = np.zeros(len(rows), dtype=bool)
    made = Conversions(
        mean_estimated=rows.marked("mean_estimated"),
        sd_estimated=rows.marked("sd_estimated"),
        sd_imputed=~np.isnan(network.mean) & np.isnan(network.se) if network.options.impute_sd else never,
        is_reversed=rows.marked("is_reversed"),
        cluster_size=rows.carried.get("cluster_size", np.full(len(rows), np.nan)),
        icc=rows.carried.get("icc", np.full(len(rows), np.nan)),
    )
    if (made.mean_estimated | made.sd_estimated | made.sd_imputed | made.is_reversed | made.is_clustered).any():
        network = network.converted_by(made)
        check_reversible(network, network.measure or likelihood_of(network).usual_scale(timed=network.is_timed).measure)
    return replace(
        network, notes=(*log.notes, *reversal_notes(network), *cluster_notes(network), *unused_cluster_notes(network))
    )
