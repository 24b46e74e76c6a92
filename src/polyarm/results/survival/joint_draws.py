"""Draws of each treatment's curve as named columns, for an economic model."""

from collections.abc import Iterator

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.errors import InputError
from polyarm.rendering.columns import UNBOUNDED
from polyarm.results.survival.tables import CurveEstimates
from polyarm.results.survival.wording import BEYOND

MOST_NUMBERS = 10_000_000  # about 200 MB as CSV


def _header(name: str, *, is_beyond: bool, is_bounded: bool) -> str:
    if is_beyond:
        name += f" ({BEYOND})"
    return name if is_bounded else f"{name} ({UNBOUNDED})"


def curve_columns(curves: CurveEstimates, chain: Ints, draw: Ints) -> Iterator[tuple[str, Floats]]:
    """For the chosen draws: the restricted means, the medians, and then each treatment's curve."""
    draws = curves.draws.picked(chain, draw)
    names = curves.estimates.design.network.treatments
    times = draws.times
    horizon = draws.horizon
    shown = np.flatnonzero(draws.has_curve).tolist()
    width = len(shown) * len(times)
    if len(draw) * width > MOST_NUMBERS:
        raise InputError(
            f"{len(draw):,} draws of {len(shown)} curves at {len(times):,} times are over the limit of "
            f"{MOST_NUMBERS:,} numbers. Give --count {MOST_NUMBERS // width} or less, or fewer --times."
        )
    areas = draws.restricted_mean(horizon)
    ends = draws.follow_up
    bounded = curves.bounded
    for t in shown:
        name = f"restricted_mean[{names[t]}, {horizon:.10g}]"
        yield _header(name, is_beyond=horizon > ends[t], is_bounded=bounded[t]), areas[:, t]
    for t in shown:
        is_beyond = curves.median_is_beyond[t]
        yield _header(f"median_survival[{names[t]}]", is_beyond=is_beyond, is_bounded=bounded[t]), draws.median[:, t]
    curves_at_times = draws.survival(times)
    for t, treatment in enumerate(names):
        if t not in shown:
            yield f"survival[{treatment}] (no curve in this population)", np.full(len(draw), np.nan)
            continue
        for time, survival in zip(times, curves_at_times[:, t].T, strict=True):
            name = f"survival[{treatment}, {time:.10g}]"
            yield _header(name, is_beyond=time > ends[t], is_bounded=bounded[t]), survival
