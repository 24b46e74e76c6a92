"""Times and weights whose sum over a survival curve is the area under it."""

from itertools import pairwise

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.rows.survival.clocks import SplineTiming
from polyarm.model.survival.curves import Curves

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)
_EVENT_SHARES = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9])
_STEEP_START = 4.0 ** -np.arange(1, 5)  # shares of the first stretch, where a parametric hazard may be infinite


def _bends(curves: Curves, study: int) -> Floats:
    """A spline's knots. For a parametric curve, times among the study's events, which are where it falls."""
    timing = curves.timings[study]
    if isinstance(timing, SplineTiming):
        return timing.basis.knots[1:]
    rows = curves.rows
    events = rows.time[(curves.network.study[rows.arm] == study) & (rows.outcome == 1)]
    return np.append(np.quantile(events, _EVENT_SHARES) if len(events) else [], curves.study_ends[study])


def area_rule(curves: Curves, study: int, start: float, end: float) -> tuple[Floats, Floats]:
    """Gauss's rule in stretches that hold no knot, and of which none but the first few spans more than a doubling."""
    bends = _bends(curves, study)
    bends = np.unique(np.append(bends[bends < end], end))
    edges = [np.zeros(1), bends[0] * (_STEEP_START if curves.family.degree is None else _STEEP_START[:1]), bends]
    for earlier, later in pairwise(bends):
        count = int(np.ceil(np.log2(later / earlier) - 1e-9))
        edges.append(earlier * (later / earlier) ** (np.arange(1, count) / max(count, 1)))
    ends = np.unique(np.maximum(np.concatenate(edges), start))
    halves = np.diff(ends)[:, None] / 2
    return (ends[:-1, None] + halves * (1 + _NODES)).ravel(), (halves * _WEIGHTS).ravel()
