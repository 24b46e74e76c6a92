"""Change a network without editing its data: leave studies out, merge treatments, choose the reference."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from polyarm.arrays import Bools
from polyarm.data.geometry import connected_parts, designs, treatment_order
from polyarm.data.network import Network
from polyarm.data.options import Better, Measure, ReadOptions
from polyarm.errors import DataError, DisconnectedError
from polyarm.findings import Finding, counted, listed
from polyarm.likelihoods.registry import likelihood_of
from polyarm.reading.cells import clean, first_rows, group
from polyarm.reading.conversions.imputing import with_imputed_sds
from polyarm.reading.problems import note, unknown_names, with_patients
from polyarm.reading.vocabulary import CONTROL_NAMES


def revise(
    network: Network,
    *,
    reference: str | None = None,
    better: Better | None = None,
    exclude: Iterable[str] | str = (),
    exclude_treatments: Iterable[str] | str = (),
    merge: Mapping[str, str] | Iterable[tuple[str, str]] | str = (),
) -> Network:
    """A validated copy, with the changes recorded in its `notes` and `options`.

    Exclusions and merges add to those already made; repeating one changes nothing. The reference stays as it is
    unless it is named here, or was a default and has left the network.
    """
    changes: dict[str, Any] = {"exclude": exclude, "exclude_treatments": exclude_treatments, "merge": merge}
    return completed(with_changes(network, ReadOptions(reference=reference, better=better, **changes)))


def with_changes(network: Network, asked: ReadOptions) -> Network:
    """What `revise` gives, before it is known to be connected."""
    made = network.options
    studies = [name for name in dict.fromkeys(map(clean, asked.exclude)) if name not in made.exclude]
    treatments = [
        name for name in dict.fromkeys(map(clean, asked.exclude_treatments)) if name not in made.exclude_treatments
    ]
    merges = [(clean(old), clean(new)) for old, new in asked.merge if (clean(old), clean(new)) not in made.merge]
    renamed = dict(merges)
    current = renamed.get(network.reference, network.reference)
    unknown_names("--merge", "treatment", list(renamed), network.treatments)
    network = _without_treatments(_excluded(network, studies), treatments, renamed)
    if merges_left := [(old, new) for old, new in merges if old in network.treatments]:
        network = _merged(network, merges_left)
    if len(network.treatments) < 2:
        raise DataError(f"There is nothing to compare: every arm has the treatment {network.treatments[0]}.")
    options = replace(
        made,
        exclude=(*made.exclude, *studies),
        exclude_treatments=(*made.exclude_treatments, *treatments),
        merge=(*((old, renamed.get(new, new)) for old, new in made.merge), *merges),
        better=asked.better or made.better,
    )
    if named := asked.reference or made.reference:
        current = clean(named) if clean(named) in network.treatments else dict(options.merge).get(clean(named), named)
        unknown_names("--reference", "treatment", [current], network.treatments)
        options = replace(options, reference=current)
    elif current not in network.treatments:
        current = default_reference(network)
    return replace(network, reference=current, better=asked.better or network.better, options=options)


def default_reference(network: Network, control: str | None = None) -> str:
    """A treatment named like placebo or, failing that, like a control; else `control`, or the one in most studies.

    `control` is the treatment that the layout marks as such. Where both have such names, it decides.
    """
    order = treatment_order(network)
    if control not in order:
        control = None
    if control and len(order) == 2 and named_like_control([control]):
        return control
    return named_like_control(order) or control or order[0]


def named_like_control(names: Sequence[str]) -> str | None:
    plain = {name: re.sub("[_-]", " ", name.casefold()).split("/")[0].strip() for name in names}
    return next((name for like in CONTROL_NAMES for name in names if like.fullmatch(plain[name])), None)


def exclusion_note(studies: Sequence[str], known: Sequence[str]) -> Finding:
    """Check that `studies` can be left out of the `known` ones, and say that they are."""
    unknown_names("--exclude", "study", studies, known)
    if len(set(studies)) == len(known):
        raise DataError("--exclude leaves no studies.")
    return note(
        "data.excluded_studies", f"Left out at the analyst's request: {listed(studies, len(studies))}.", studies
    )


def _excluded(network: Network, studies: Sequence[str]) -> Network:
    if not studies:
        return network
    said = exclusion_note(studies, network.studies)
    return _with_arms(network, ~np.isin(network.studies, studies)[network.study], said)


def _without_treatments(network: Network, names: Sequence[str], renamed: Mapping[str, str]) -> Network:
    """Each is named as in the data, or as merged. A study goes too if this leaves it nothing to compare."""
    if not names:
        return network
    unknown_names("--exclude-treatments", "treatment", names, [*network.treatments, *renamed.values()])
    gone = [name for name in network.treatments if name in names or renamed.get(name) in names]
    keep = _compared(network, ~np.isin(network.treatments, gone)[network.treatment], "--exclude-treatments")
    arms_left = np.bincount(network.study, keep)
    message = f"Treatments left out at the analyst's request: {listed(names, len(names))}"
    if emptied := [network.studies[study] for study in np.flatnonzero(arms_left < 2)]:
        message += f", and with them {listed(emptied)}"
    said = note("data.excluded_treatments", f"{message}{with_patients(network.n[~keep])}.", names)
    return _from_first_arms(_with_arms(network, keep, said, gone))


def with_compared_arms(network: Network, keep: Bools, flag: str) -> Network:
    """The arms that an option keeps. A study goes too if this leaves it nothing to compare."""
    if keep.all():
        return network
    keep = _compared(network, keep, flag)
    studies = network.study_names(~keep)
    message = f"Left out by {flag}: arms of {listed(studies)}{with_patients(network.n[~keep])}."
    return _from_first_arms(_with_arms(network, keep, note("data.filtered_rows", message, studies)))


def _compared(network: Network, keep: Bools, flag: str) -> Bools:
    keep = keep & (np.bincount(network.study, keep)[network.study] > 1)
    if not keep.any():
        raise DataError(f"{flag} leaves no study with two arms.")
    return keep


def _from_first_arms(network: Network) -> Network:
    """A contrast study may have lost its baseline."""
    return replace(network, diff=network.diff - network.diff[network.first_arm][network.study])


def _with_arms(network: Network, keep: Bools, said: Finding, meant: Sequence[str] = ()) -> Network:
    """`meant` are the treatments that the user knows to be leaving."""
    notes = [said]
    rest = network.select(keep)
    if lost := [name for name in network.treatments if name not in (*rest.treatments, *meant)]:
        notes.append(note("data.lost_treatments", f"No remaining study has {listed(lost)}.", lost))
    if rest.is_contrast.all() and not likelihood_of(rest).is_continuous:
        usual = cast(Measure, likelihood_of(rest).usual_scale(timed=network.is_timed).measure)
        rest = replace(rest, likelihood="normal", measure=rest.measure or usual)
    if rest.patient_rows and likelihood_of(rest).uses_arm_sd:
        rest = replace(rest, from_patients=bool((rest.has_rows | rest.is_contrast).all()))
    elif network.patient_rows:
        rest = replace(rest, from_patients=False)
    return _renamed(replace(rest, notes=(*rest.notes, *notes)), rest.treatments)


def _renamed(network: Network, names: Sequence[str]) -> Network:
    """With a name for each old treatment, and treatments in order of first appearance."""
    treatment = group(np.array(names, dtype=object)[network.treatment])
    old = network.treatment[first_rows(treatment)].tolist()
    classes = tuple(network.classes[t] for t in old) if network.classes else ()
    return replace(network, treatments=tuple(names[t] for t in old), treatment=treatment, classes=classes)


def _merged(network: Network, merges: Sequence[tuple[str, str]]) -> Network:
    renamed = dict(merges)
    for old, new in merges:
        if not new or renamed[old] != new or renamed.get(new, new) != new:
            raise DataError(f"--merge: give '{old}' one new name, which is not itself renamed.")
    names = [renamed.get(name, name) for name in network.treatments]
    notes = []
    for new in dict.fromkeys(renamed.values()):
        olds = [old for old, name in zip(network.treatments, names, strict=True) if name == new]
        done = "are merged as" if len(olds) > 1 else "is renamed"
        notes.append(note("data.merged_treatments", f"{listed(olds)} {done} {new}.", [new]))
    if network.classes and len(set(zip(names, network.classes, strict=True))) > len(set(names)):
        message = "Treatments of different classes are merged, so classes are not kept."
        notes.append(note("data.classes_dropped", message, severity="caution"))
        network = replace(network, classes=())
    merged = _renamed(network, names)
    pairs = zip(network.studies, designs(network), designs(merged), strict=True)
    if flat := [study for study, before, after in pairs if len(after) == 1 < len(before)]:
        message = f"After merging, all arms of {listed(flat)} have one treatment, so they inform only heterogeneity."
        notes.append(note("data.one_treatment_studies", message, flat, "caution"))
    return replace(merged, notes=(*network.notes, *notes))


def _reference_part(network: Network, kept: Sequence[str]) -> Network:
    keep = np.isin(network.treatments, kept)[network.treatment]
    lost, studies = [name for name in network.treatments if name not in kept], network.study_names(~keep)
    message = (
        f"No study links {listed(lost, 30)} to {network.reference}, so they are cut off. Only the part of the network "
        f"that holds {network.reference} is analysed, without {listed(studies, 30)}."
    )
    return _with_arms(network, keep, note("data.cut_off", message, [*lost, *studies], "caution"), lost)


def completed(network: Network) -> Network:
    """Connected, and with any SDs borrowed from the studies that are left."""
    return with_imputed_sds(_connected(network))


def _connected(network: Network) -> Network:
    """The network itself, or under `reference_part` the part that holds its reference."""
    parts = connected_parts(network)
    if len(parts) == 1 or network.options.components:
        return network
    home = next(part for part in parts if network.reference in part)
    if network.options.reference_part and len(home) > 1:
        return _reference_part(network, home)
    part_of = {name: place for place, part in enumerate(parts) for name in part}
    studies: list[list[str]] = [[] for _ in parts]
    for study, treatment in zip(network.studies, network.treatment[network.first_arm].tolist(), strict=True):
        studies[part_of[network.treatments[treatment]]].append(study)
    listing = "".join(
        f"\n  {listed(part, 30)} ({counted(len(own), 'study', 'studies')}: {listed(own)})"
        for part, own in zip(parts, studies, strict=True)
    )
    raise DisconnectedError(
        f"The network is disconnected: no study links these {len(parts)} parts.{listing}\n"
        "Analyse one part with --reference-part or --exclude, join treatments with --merge, or link combinations with "
        "--components."
    )
