"""The outcomes of a network: its one outcome, or the cumulative ones of category data."""

from dataclasses import replace

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.data.network import Network


def outcome_names(network: Network) -> tuple[str, ...]:
    """The cumulative outcomes of category data, `a` and `a+b`; otherwise one outcome with no name."""
    return tuple("+".join(network.categories[:cut]) for cut in range(1, len(network.categories))) or ("",)


def outcome_events(network: Network) -> Floats:
    """(arm, outcome). NaN where a study did not report that cut-off, and in an arm without counts."""
    if not network.categories:
        return network.events[:, None]
    return np.where(np.isnan(network.counts), np.nan, np.nancumsum(network.counts, axis=1))[:, :-1]


def extreme_outcomes(network: Network) -> Bools:
    """(arm, outcome): whether no patient had it, or all did. Counts over person-time have no upper end."""
    events = outcome_events(network)
    patients = np.where(np.isnan(network.exposure), network.n, np.inf)
    return np.asarray((events == 0) | (events == patients[:, None]))


def collapsed(network: Network, outcome: int) -> Network:
    """The binomial network of one cumulative outcome, with no patient rows."""
    events = outcome_events(network)[:, outcome]
    counts = network.counts[:, :0]
    return replace(network, likelihood="binomial", events=events, counts=counts, categories=(), patient_rows=None)
