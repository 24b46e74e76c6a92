"""Find a likelihood. Their names are listed in `data.options.LIKELIHOODS`, where `polyarm --help` can read them."""

from importlib import import_module

from polyarm.data.network import Network
from polyarm.data.options import LIKELIHOODS, ReadOptions
from polyarm.errors import DataError
from polyarm.likelihoods.base import Likelihood
from polyarm.likelihoods.measures import MEASURES, Natural

REGISTRY: dict[str, Likelihood] = {
    name: import_module(f"polyarm.likelihoods.{name}").LIKELIHOOD for name in LIKELIHOODS
}


def likelihood_named(name: str) -> Likelihood:
    if name not in REGISTRY:
        raise DataError(f"There is no likelihood '{name}'. Choose from {', '.join(REGISTRY)}.")
    return REGISTRY[name]


def likelihood_of(network: Network) -> Likelihood:
    """That of its arm data. Contrasts beside them, or alone, are normal."""
    return likelihood_named(network.likelihood)


def asked_for(options: ReadOptions) -> set[Natural]:
    """What --likelihood and --measure, where they are given, say that the data are of."""
    asked = {likelihood_named(options.likelihood).natural} if options.likelihood else set()
    if options.measure:
        asked.add(MEASURES[options.measure].natural)
    return asked


def asks_for_event_times(options: ReadOptions) -> bool:
    return bool(options.likelihood and likelihood_named(options.likelihood).has_event_times)
