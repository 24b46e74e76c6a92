"""The data of one outcome or scenario, which are a subset of the sheet: they may lack a name, or fall apart."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from polyarm.analysis import Analysis
from polyarm.data.network import Network
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError, DisconnectedError, InputError, UnknownNamesError
from polyarm.reading.cells import clean
from polyarm.reading.networks import read_with
from polyarm.reading.problems import unknown_names


@dataclass(frozen=True)
class Subset:
    """`unknown` are the refusals of names to exclude or merge that it does not hold, and that were passed over."""

    network: Network
    unknown: tuple[UnknownNamesError, ...] = ()

    def checked(self, known: Collection[str]) -> Network:
        """A name that no other outcome has `known` either is a mistake."""
        for error in self.unknown:
            unknown_names(error.flag, "study or treatment", error.names, sorted(known))
        return self.network


def _without(options: ReadOptions, names: Collection[str]) -> ReadOptions:
    return replace(
        options,
        exclude=tuple(name for name in options.exclude if clean(name) not in names),
        exclude_treatments=tuple(name for name in options.exclude_treatments if clean(name) not in names),
        merge=tuple((old, new) for old, new in options.merge if clean(old) not in names),
    )


def read_subset(data: str, options: ReadOptions) -> Subset:
    unknown: list[UnknownNamesError] = []
    while True:
        try:
            return Subset(read_with(data, options), tuple(unknown))
        except DisconnectedError:
            if options.reference_part:
                raise
            options = replace(options, reference_part=True)
        except UnknownNamesError as error:
            if error.flag == ReadOptions.flag("reference") or _without(options, error.names) == options:
                raise
            unknown.append(error)
            options = _without(options, error.names)


def names_in(networks: Iterable[Network]) -> set[str]:
    """Of their studies and treatments, with those that were left out or merged."""
    found = set()
    for network in networks:
        made = network.options
        found |= {*network.studies, *network.treatments, *made.exclude, *made.exclude_treatments, *dict(made.merge)}
        found |= {name for note in network.notes for name in note.subjects}
    return found


def _without_columns(network: Network, analysis: Analysis, headers: Collection[str]) -> Network:
    model = analysis.model
    asked = " ".join([model.regression or "", *model.by]).casefold()
    kept = {name: own for name, own in network.covariates.items() if name not in headers or name.casefold() in asked}
    return replace(network, covariates=kept)


def read_outcomes(analyses: Mapping[str, Analysis]) -> tuple[dict[str, Network], dict[str, str]]:
    """The network of each outcome, and why any other has none. No outcome's data are covariates of another."""
    subsets, failures = {}, {}
    for name, analysis in analyses.items():
        try:
            subsets[name] = read_subset(analysis.data, analysis.read)
        except InputError as error:
            failures[name] = str(error)
    known = names_in(subset.network for subset in subsets.values())
    headers = {header for subset in subsets.values() for header in subset.network.columns.values()}
    networks = {}
    for name, subset in subsets.items():
        try:
            networks[name] = _without_columns(subset.checked(known), analyses[name], headers)
        except DataError as error:
            failures[name] = str(error)
    return networks, failures
