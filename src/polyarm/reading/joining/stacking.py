"""The networks of several files, one after another. What they say of the same thing must agree."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyarm.arrays import Ints
from polyarm.data.conversions import Conversions
from polyarm.data.limits import check_limit
from polyarm.data.network import ARM_COLUMNS, Network
from polyarm.data.options import ReadOptions
from polyarm.data.patients import PatientRows
from polyarm.errors import DataError
from polyarm.findings import listed
from polyarm.likelihoods.registry import likelihood_of
from polyarm.reading.cells import clean, group
from polyarm.reading.joining.covariates import end_to_end, one_spelling
from polyarm.reading.problems import Log, as_argument
from polyarm.reading.shapes.spellings import check_treatment_spellings, spellings
from polyarm.reading.vocabulary import CONTROL_NAMES


def stacked(by_file: Mapping[str, Network], options: ReadOptions) -> Network:
    networks = list(by_file.values())
    log = Log([item for network in networks for item in network.notes])
    _check_names(by_file, options, log)
    leading = _with_shared_likelihood(by_file)
    names = np.concatenate([np.array(own.treatments, dtype=object)[own.treatment] for own in networks])
    treatments = tuple(dict.fromkeys(names.tolist()))
    studies = tuple(study for network in networks for study in network.studies)
    check_limit("studies", len(studies))
    check_limit("treatments", len(treatments))
    networks = [_with_categories(network, leading.categories) for network in _with_covariates_alike(networks)]
    numbers: dict[str, Any] = {name: np.concatenate([getattr(own, name) for own in networks]) for name in ARM_COLUMNS}
    network = replace(
        leading,
        studies=studies,
        treatments=treatments,
        study=np.repeat(np.arange(len(studies)), np.concatenate([own.arm_count for own in networks])),
        treatment=group(names),
        reference=treatments[0],
        from_patients=leading.from_patients and all(own.from_patients or own.is_contrast.all() for own in networks),
        classes=(),
        covariates=end_to_end([own.covariates for own in networks], [len(own.study) for own in networks]),
        columns=_columns(networks),
        notes=tuple(log.notes),
        options=options,
        conversions=_conversions(networks),
        patient_rows=_patient_rows(networks),
        **numbers,
    )
    return with_classes(network, [dict(zip(own.treatments, own.classes, strict=False)) for own in networks])


def _check_names(by_file: Mapping[str, Network], options: ReadOptions, log: Log) -> None:
    files_of = defaultdict(list)
    for label, network in by_file.items():
        for study in network.studies:
            files_of[study].append(label)
    for labels in dict.fromkeys(tuple(labels) for labels in files_of.values() if len(labels) > 1):
        twice = listed([repr(study) for study, own in files_of.items() if tuple(own) == labels])
        advice = "Give each study's outcome in one file, or give two studies distinct names."
        log.fault(0, f"{listed(labels)} each have an outcome for {twice}, whose patients would count twice. {advice}")
    for alike in spellings(list(files_of)):
        places = listed([f"{study!r} in {files_of[study][0]}" for study in alike])
        log.fault(0, f"Studies {places} differ only in spelling. Give a study once, and two studies distinct names.")
    treatments = list(dict.fromkeys(name for network in by_file.values() for name in network.treatments))
    check_treatment_spellings(treatments, options.merge, log)
    log.stop_on_faults()
    renamed = {clean(old): clean(new) for old, new in options.merge}
    merged = [{renamed.get(name, name) for name in network.treatments} for network in by_file.values()]
    placebos = sorted({name for names in merged for name in names if CONTROL_NAMES[0].fullmatch(name.casefold())})
    if placebos[1:] and not any(names.issuperset(placebos) for names in merged):
        merge = as_argument(f"{name}={placebos[0]}" for name in placebos[1:])
        message = (
            f"{listed(placebos)} are in different files, and are separate treatments. If one, give --merge {merge}."
        )
        log.note("data.several_placebos", message, placebos, "caution")


def _refuse_unlike(said: Mapping[str, str], what: str, advice: str) -> None:
    if len(set(said.values())) > 1:
        raise DataError(f"The files differ in {what}: {listed([f'{k} has {v}' for k, v in said.items()])}. {advice}")


def _with_shared_likelihood(by_file: Mapping[str, Network]) -> Network:
    """The first that has arms, with the measure of any contrasts."""
    of_arms = {label: own for label, own in by_file.items() if not own.is_contrast.all()}
    advice = "Name each file's column of the one outcome, or give --likelihood."
    _refuse_unlike({label: f"{own.likelihood} data" for label, own in of_arms.items()}, "their kind of outcome", advice)
    timed = {label: "a follow-up time" if own.is_timed else "none" for label, own in of_arms.items()}
    _refuse_unlike(timed, "whether they give times", "Give the time in all of them, or set it aside with --ignore.")
    of_contrasts = {label: own.measure for label, own in by_file.items() if own.is_contrast.any()}
    measures = {label: measure or "one that is not named" for label, measure in of_contrasts.items()}
    _refuse_unlike(measures, "the measure of their contrasts", "If it is the same, name it with --measure.")
    leading = next(iter((of_arms or by_file).values()))
    measure = next(iter(of_contrasts.values()), leading.measure)
    possible = [scale.measure for scale in likelihood_of(leading).scales]
    if of_arms and of_contrasts and measure and measure not in possible:
        raise DataError(
            f"The contrasts in {listed(list(of_contrasts))} are of the measure {measure}, and the {leading.likelihood} "
            f"data in {listed(list(of_arms))} give {' or '.join(possible)}."
        )
    return replace(leading, measure=measure)


def _with_categories(network: Network, categories: tuple[str, ...]) -> Network:
    if network.categories == categories:
        return network
    return replace(network, counts=np.full((len(network.study), len(categories)), np.nan))


def _with_covariates_alike(networks: Sequence[Network]) -> list[Network]:
    """A column takes the name that it has in the first file with it."""
    known: list[str] = []
    alike = []
    for network in networks:
        rows = network.patient_rows
        names = one_spelling([*network.covariates, *(rows.covariates if rows else ())], known)
        known += names.values()
        if rows:
            rows = replace(rows, covariates={names[name]: values for name, values in rows.covariates.items()})
        covariates = {names[name]: values for name, values in network.covariates.items()}
        alike.append(replace(network, covariates=covariates, patient_rows=rows))
    return alike


def _columns(networks: Sequence[Network]) -> dict[str, str]:
    roles = dict.fromkeys(role for network in networks for role in network.columns)
    return {
        role: ", ".join(dict.fromkeys(own.columns[role] for own in networks if role in own.columns)) for role in roles
    }


def _conversions(networks: Sequence[Network]) -> Conversions | None:
    if not any(network.conversions for network in networks):
        return None
    each = [(network.conversions or Conversions.none(len(network.study))).arrays for network in networks]
    joined: dict[str, Any] = {name: np.concatenate([own[name] for own in each]) for name in each[0]}
    return Conversions(**joined)


def _patient_rows(networks: Sequence[Network]) -> PatientRows | None:
    """A covariate that is the same throughout each arm of one file is each patient's own if it differs in another."""
    varying = {name for network in networks if network.patient_rows for name in network.patient_rows.covariates}
    arms: list[Ints] = []
    columns: list[dict[str, NDArray[Any]]] = []
    start = 0
    for network in networks:
        if rows := network.patient_rows:
            arms.append(start + rows.arm)
            constant = [name for name in network.covariates if name in varying and name not in rows.covariates]
            of_arms = {name: network.covariates[name][rows.arm] for name in constant}
            columns.append(dict(rows.covariates) | of_arms)
        start += len(network.study)
    if not arms:
        return None
    each = [network.patient_rows for network in networks if network.patient_rows]
    check_limit("rows", sum(map(len, each)))
    outcome, time, entry = (
        np.concatenate([getattr(own, name) for own in each]) for name in ("outcome", "time", "entry")
    )
    return PatientRows(np.concatenate(arms), outcome, time, entry, end_to_end(columns, list(map(len, each))))


def with_classes(network: Network, given: Sequence[Mapping[str, str]]) -> Network:
    """Each treatment's class, from whichever files give it."""
    found = [{own[name] for own in given if own.get(name)} for name in network.treatments]
    if not any(found):
        return network
    if alike := spellings(sorted(set().union(*found))):
        raise DataError(f"Classes {listed([repr(name) for name in alike[0]])} differ only in spelling. Use one.")
    unclear = [name for name, classes in zip(network.treatments, found, strict=True) if len(classes) != 1]
    if not unclear:
        notes = tuple(item for item in network.notes if item.code != "data.classes_of_files")
        return replace(network, classes=tuple(classes.pop() for classes in found), notes=notes)
    message = f"The files do not give exactly one class for {listed(unclear)}"
    if network.options.treatment_class:
        raise DataError(f"{message}.")
    log = Log(list(network.notes))
    log.note("data.classes_of_files", f"{message}, so classes are not kept.", unclear, "caution")
    return replace(network, classes=(), notes=tuple(log.notes))
