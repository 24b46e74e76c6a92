"""A few weighted times in place of many, for patients who share their covariates' distribution.

Between knots their log likelihood is smooth in time, so Gauss's rule for the times' own distribution sums it.
"""

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.gauss import gauss_rule
from polyarm.engine.rows.survival.kernel import Times

_NODES, _MANY, _FURTHER_NODES = 5, 2000, 2  # in an interval; the times from which it has more; and how many more


def _in_intervals(times: Floats, edges: Floats, nodes: int, *, in_logs: bool) -> tuple[Floats, Floats]:
    found, weights = [np.zeros(0)], [np.zeros(0)]
    distinct, counts = np.unique(times, return_counts=True)
    ends = np.searchsorted(distinct, edges, "right")
    for own, count in zip(np.split(distinct, ends), np.split(counts.astype(float), ends), strict=True):
        if len(own) > nodes:
            places, lagrange = gauss_rule(np.log(own) if in_logs else own, count, nodes)
            count = lagrange @ count
            own = np.clip(np.exp(places) if in_logs else places, own[0], own[-1])
        found.append(own)
        weights.append(count)
    return np.concatenate(found), np.concatenate(weights)


def compressed(times: Times, edges: Floats, refinement: int, *, in_logs: bool) -> Times:
    """Of times whose weights are 1, or -1 for entries."""
    nodes = _NODES + _FURTHER_NODES * (2 * refinement + (len(times.times) > _MANY))
    signs = (1.0, -1.0)
    parts = [_in_intervals(times.times[times.weights == sign], edges, nodes, in_logs=in_logs) for sign in signs]
    weights = np.concatenate([sign * part[1] for sign, part in zip(signs, parts, strict=True)])
    return Times(np.concatenate([part[0] for part in parts]), weights, np.zeros((len(weights), 0)))
