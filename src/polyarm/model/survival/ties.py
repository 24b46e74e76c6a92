"""Tied times that a parametric curve would chase. Its likelihood is a density, which a spike can raise without end."""

import numpy as np

from polyarm.data.network import Network
from polyarm.errors import ModelError
from polyarm.findings import listed
from polyarm.model.options import Model
from polyarm.model.survival.families import family_of

# With about a fifth of the events tied at the first time, a generalised gamma moves its edge there in every arm.
_MOST_AT_AN_EDGE, _FEWEST_TIED = 0.1, 5


def check_ties(network: Network, model: Model) -> None:
    family, rows = family_of(model), network.patient_rows
    if not family.shapes or rows is None:
        return
    arms, is_event = len(network.study), rows.outcome == 1
    arm, times = rows.arm[is_event], rows.time[is_event]
    first, last = np.full(arms, np.inf), np.zeros(arms)
    np.minimum.at(first, arm, times)
    np.maximum.at(last, rows.arm, rows.time)
    events, at_first, at_last = (
        np.bincount(arm[marked], minlength=arms) for marked in (times > 0, times == first[arm], times == last[arm])
    )
    earlier = events - at_last
    if model.hazards != "by_arm":  # another arm's events can give the shape
        earlier = np.bincount(network.study, earlier)[network.study]
    if studies := network.study_names((earlier == 0) & (at_last > 1)):
        raise ModelError(
            f"In {listed(studies)} an arm's events are all at one time and nobody is followed beyond it, so a "
            f"{family.title} curve would be a single step. Give the time of each event, or use --survival piecewise."
        )
    tied = np.maximum(at_first, at_last)
    at_an_edge = (tied >= _FEWEST_TIED) & (tied > _MOST_AT_AN_EDGE * events)
    if family.has_edge and (studies := network.study_names(at_an_edge)):
        raise ModelError(
            f"In {listed(studies)} over {_MOST_AT_AN_EDGE:.0%} of an arm's events are tied at its first or last time. "
            f"A {family.title} curve can put an edge there in every arm, which would hide any effect. Use another "
            "--survival."
        )
