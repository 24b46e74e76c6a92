"""The data of one outcome or scenario, which are a subset of the sheet: they may lack a name, or fall apart."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from polyarm.analysis import Analysis, Data
from polyarm.data.network import Network
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError, DisconnectedError, InputError, UnknownNamesError
from polyarm.reading.cells import clean
from polyarm.reading.networks import read_with
from polyarm.reading.problems import note, unknown_names
from polyarm.reviewing.columns import headers_of, others_columns, set_aside, unclear_reversals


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


def read_subset(data: Data, options: ReadOptions) -> Subset:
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
    asked = " ".join([model.regression or "", model.prognostic or "", *model.by]).casefold()

    def kept(covariates: Mapping[str, Any]) -> dict[str, Any]:
        return {name: own for name, own in covariates.items() if name not in headers or name.casefold() in asked}

    rows = network.patient_rows
    rows = replace(rows, covariates=kept(rows.covariates)) if rows else None
    return replace(network, covariates=kept(network.covariates), patient_rows=rows)


def _read_each(analyses: Mapping[str, Analysis]) -> tuple[dict[str, Subset], dict[str, str]]:
    subsets, failures = {}, {}
    for name, analysis in analyses.items():
        try:
            subsets[name] = read_subset(analysis.data, analysis.read)
        except UnknownNamesError as error:
            failures[name] = str(error)
            if error.flag == ReadOptions.flag("reference"):
                failures[name] += " Only the studies that report this outcome count. Give its block its own reference."
        except InputError as error:
            failures[name] = str(error)
    return subsets, failures


def _networks(subsets: Mapping[str, Subset]) -> dict[str, Network]:
    return {name: subset.network for name, subset in subsets.items()}


def _read_apart(analyses: Mapping[str, Analysis]) -> tuple[dict[str, Subset], dict[str, str]]:
    """An outcome that took another's columns for their usual names is read again, without them."""
    subsets, failures = _read_each(analyses)
    first = _networks(subsets)
    for name, analysis in analyses.items():
        if not (owners := others_columns(name, analyses, first)):
            continue
        try:
            again = read_subset(analysis.data, replace(analysis.read, ignore=(*analysis.read.ignore, *owners)))
        except InputError as error:
            if subsets.pop(name, None):
                failures[name] = f"{set_aside(owners)} {error}"
            continue
        notes = (*again.network.notes, note("data.others_columns", set_aside(owners)))
        subsets[name] = replace(again, network=replace(again.network, notes=notes))
        failures.pop(name, None)
    failures |= unclear_reversals(analyses, _networks(subsets))
    return {name: subsets[name] for name in analyses if name not in failures}, failures


def read_outcomes(analyses: Mapping[str, Analysis]) -> tuple[dict[str, Network], dict[str, str]]:
    """The network of each outcome, and why any other has none. No outcome's data are covariates of another."""
    subsets, failures = _read_apart(analyses)
    read = _networks(subsets).values()
    known = names_in(read)
    headers = {header for own in read for role in own.columns for header in (own.columns[role], *headers_of(own, role))}
    networks = {}
    for name, subset in subsets.items():
        try:
            networks[name] = _without_columns(subset.checked(known), analyses[name], headers)
        except DataError as error:
            failures[name] = str(error)
    return networks, failures
