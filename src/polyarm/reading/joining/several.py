"""Read several files as one network. Their order changes nothing."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from polyarm.data.network import Network
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError, NoRowsError
from polyarm.findings import Finding, listed
from polyarm.likelihoods.registry import likelihood_of
from polyarm.reading.choosing import as_in_the_data, studies_of, to_reverse
from polyarm.reading.joining.files import File, in_file, open_files, said_of, unfiltered_notes
from polyarm.reading.joining.stacking import stacked
from polyarm.reading.joining.summaries import with_summaries
from polyarm.reading.parts import Part, laid_out, to_network
from polyarm.reading.problems import note
from polyarm.reading.revising import exclusion_note
from polyarm.reading.shapes.scales import ArmsBeside


def read_several(sources: Sequence[Any], options: ReadOptions) -> tuple[Network, list[Part]]:
    """Not yet revised, or known to be connected."""
    files = open_files(sources, options)
    parts, notes = _laid_out(files)
    laid = list(parts.values())
    excluded = list(dict.fromkeys(as_in_the_data(options.exclude, studies_of(laid))))
    if excluded:
        notes.append(exclusion_note(excluded, studies_of(laid)))
    networks = _networks(parts, excluded, to_reverse(laid, options))
    network = stacked({file.label: own for file, own in networks.items()}, options)
    network = replace(network, notes=(*network.notes, *notes, *unfiltered_notes(files, options)))
    rest = sorted((file for file in files if file not in networks), key=lambda file: file.label)
    for file in rest:
        if not file.has_outcome:
            with in_file(file.label):
                network = with_summaries(network, file, laid)
    origins = tuple(file.origin for file in (*networks, *rest))
    names = [origin.name for origin in origins]
    hashes = "".join(origin.hash for origin in origins)
    together = hashlib.sha256(hashes.encode()).hexdigest() if hashes else ""
    return replace(network, sources=origins, source=listed(names) if all(names) else "", source_hash=together), laid


def _laid_out(files: Sequence[File]) -> tuple[dict[File, Part], list[Finding]]:
    """The files of outcomes, and a note for each that --where leaves no row of."""
    if not any(file.has_outcome for file in files):
        listings = "".join(f"\n  {file.label}. {file.table.listing()}" for file in files)
        raise DataError(
            "In no file is a column recognised as the outcome. Name it with --events, --mean, --diff, --categories, "
            f"--outcome or --status.{listings}"
        )
    parts = {}
    emptied = []
    for file in sorted((file for file in files if file.has_outcome), key=lambda file: file.label):
        try:
            with in_file(file.label):
                parts[file] = laid_out(file.table, file.options)
        except NoRowsError as error:
            emptied.append(error)
    if not parts:
        raise emptied[0]
    return parts, [note("data.filtered_rows", str(error)) for error in emptied]


def _networks(parts: Mapping[File, Part], excluded: Sequence[str], reversed_: Sequence[str]) -> dict[File, Network]:
    """Patient rows first, then arms, then contrasts, which must be on the scale of those."""
    networks: dict[File, Network] = {}
    for file, part in sorted(parts.items(), key=lambda item: (item[1].has_only_contrasts, min(item[1].studies))):
        own = set(excluded) & set(part.studies)
        if len(own) < len(part.studies):
            with in_file(file.label):
                network = to_network(part, own, reversed_, beside=_arms_among(list(networks.values())))
            networks[file] = replace(network, notes=tuple(said_of(file.label, network.notes)))
    return dict(sorted(networks.items(), key=lambda item: item[1].patient_rows is None))


def _arms_among(networks: Sequence[Network]) -> ArmsBeside | None:
    if not (of_arms := [network for network in networks if not network.is_contrast.all()]):
        return None
    sd = np.concatenate([np.where(np.isnan(own.sd), own.se * np.sqrt(own.n), own.sd) for own in of_arms])
    return ArmsBeside(likelihood_of(of_arms[0]), of_arms[0].is_timed, sd)
