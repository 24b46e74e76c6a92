"""`read`: from files or data frames to a validated `Network`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from polyarm.data.network import Network
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError, InputError
from polyarm.files import origin_of
from polyarm.findings import listed
from polyarm.options import declared_options, keywords_of
from polyarm.reading.cells import clean
from polyarm.reading.choosing import as_in_the_data, studies_of, to_reverse
from polyarm.reading.joining.covariates import with_usual_summaries
from polyarm.reading.joining.several import read_several
from polyarm.reading.parts import Part, laid_out, to_network
from polyarm.reading.revising import completed, default_reference, exclusion_note, with_changes
from polyarm.reading.sources import load_table, source_name


@keywords_of(ReadOptions)
def read(source: Any, **options: Any) -> Network:
    """Read a network from a file, from a pandas or polars data frame, or from a list of those.

    The format, the layout and the usual column names are recognised; options name the rest.
    `Network.columns` says how each column was read, and `Network.notes` what was left out, derived or assumed.
    Faulty or ambiguous data raise one `DataError` that lists the rows at fault.

    Parameters
    ----------
    source
        A path, or a data frame. A row may be an arm, a study, a comparison or a patient. In a list, each may have
        another layout, or hold only the summaries of arms' covariates.
    """
    known = [declared.name for declared in declared_options(ReadOptions)]
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"There is no option {listed(unknown)}. The options are {', '.join(known)}.")
    return read_with(source, ReadOptions(**options))


def read_with(source: Any, options: ReadOptions) -> Network:
    """`read`, with its options as one value."""
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if not sources:
        raise DataError("The list of data files is empty.")
    network, parts = read_several(sources, options) if sources[1:] else _read_one(sources[0], options)
    return _revised(with_usual_summaries(network), parts, options)


def _read_one(source: Any, options: ReadOptions) -> tuple[Network, list[Part]]:
    part = laid_out(load_table(source, options), options)
    excluded = list(dict.fromkeys(as_in_the_data(options.exclude, part.studies)))
    notes = [exclusion_note(excluded, part.studies)] if excluded else []
    network = to_network(part, excluded, to_reverse([part], options), notes)
    origin = origin_of(source)
    return replace(network, source=source_name(source), source_path=origin.path, source_hash=origin.hash), [part]


def _revised(network: Network, parts: Sequence[Part], options: ReadOptions) -> Network:
    """A merge or exclusion of a treatment that has left the network changes nothing, but stays on record."""
    present = {name for part in parts for name in part.treatments}
    gone = present - set(network.treatments)
    merges = {clean(old): clean(new) for old, new in options.merge}
    made = replace(
        options,
        reference=None,
        exclude=as_in_the_data(options.exclude, studies_of(parts)),
        merge=tuple((old, new) for old, new in merges.items() if old in gone),
        exclude_treatments=tuple(name for name in map(clean, options.exclude_treatments) if name in gone),
    )
    asked = parts[0].options if len(parts) == 1 else options
    network = with_changes(replace(network, options=made), replace(asked, exclude=(), better=None))
    if asked.reference:
        return completed(network)
    controls = {part.long.control for part in parts}
    control = controls.pop() if len(controls) == 1 else None
    control = control or ("1" if all(map(str.isdecimal, present)) else "")  # WinBUGS codes its reference as 1
    return completed(replace(network, reference=default_reference(network, merges.get(control, control))))
