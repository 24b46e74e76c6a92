"""`Fit.save` and `load`: a fit as one NetCDF file in ArviZ's layout. docs/saving.md describes the format."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from polyarm import thresholds
from polyarm.analysis import origins_of
from polyarm.arrays import Floats
from polyarm.data.network import ARM_COLUMNS, Network
from polyarm.engine.sampler.converging import Run
from polyarm.errors import ModelError
from polyarm.files import Origin, PathLike, expanded
from polyarm.model.design import Design
from polyarm.results.fitted import Fitted
from polyarm.results.named_draws import named_draws, parameter_draws
from polyarm.saving import format1, format2, outdated
from polyarm.saving.container import (
    FORMAT,
    FORMAT_WITH_ROWS,
    NETWORK_KIND,
    SAMPLE,
    common_groups,
    loading,
    netcdf_labels,
    read_container,
    write_container,
)
from polyarm.saving.format1 import Record
from polyarm.saving.record import resolved_record, restore_design, restore_network
from polyarm.version import __version__

if TYPE_CHECKING:
    import xarray as xr

_MOST_LOG_LIKELIHOODS = 50_000_000  # 400 MB, in a file that is built in memory


def _names(design: Design) -> dict[str, Sequence[str]]:
    return {"coefficient": design.coefficient_names, "hyperparameter": design.hyperparameter_names}


def _record(fit: Fitted) -> Record:
    return {
        "network": format1.NETWORK.write(fit.network),
        "model": format1.MODEL.write(fit.model),
        "priors": format1.PRIORS.write(fit.model.priors),
        "sampling": format1.SAMPLING.write(fit.sampling),
        "resolved": resolved_record(fit.design, fit.model),
        "outdated": format1.FINDINGS.write(fit.outdated),
        "codes": {"notes": [note.code for note in fit.network.notes], "outdated": [item.code for item in fit.outdated]},
        "run": format1.RUN.write(fit.run),
        "names": _names(fit.design),
        "labels": {name: quantity.axes for name, quantity in parameter_draws(fit).items()},
    }


def _parameters(fit: Fitted) -> "xr.Dataset":
    import xarray as xr

    posterior, names = fit.posterior, _names(fit.design)
    dataset = xr.Dataset({"predictor": ((*SAMPLE, "arm", "arm_predictor"), posterior.predictors)})
    for kind, draws in zip(names, (posterior.coefficients, posterior.hyperparameters), strict=True):
        if names[kind]:
            dataset[kind] = xr.DataArray(draws, {f"{kind}_name": netcdf_labels(names[kind])}, (*SAMPLE, f"{kind}_name"))
    return dataset


def _observed(network: Network) -> "xr.Dataset":
    import xarray as xr

    columns = {name: getattr(network, name) for name in ARM_COLUMNS if not np.isnan(getattr(network, name)).all()}
    coordinates = {
        "study": ("arm", netcdf_labels(network.studies)[network.study]),
        "treatment": ("arm", netcdf_labels(network.treatments)[network.treatment]),
        **({"category": ("category", netcdf_labels(network.categories))} if "counts" in columns else {}),
    }
    return xr.Dataset({name: (("arm", "category")[: a.ndim], a) for name, a in columns.items()}, coordinates)


def _log_likelihood(fit: Fitted) -> "xr.Dataset":
    """For ArviZ alone: `load` does not read it."""
    import xarray as xr

    points, draws = fit.deviance.loo_point_count(), fit.posterior.count
    if points * draws > _MOST_LOG_LIKELIHOODS:
        raise ModelError(
            f"A saved log likelihood may hold {_MOST_LOG_LIKELIHOODS:,} numbers, and this one has {points:,} points "
            f"with {draws:,} draws each. Ask for fewer --draws, or save without it and use fit.loo() or --loo."
        )
    arms, values = fit.deviance.loo_log_likelihood()
    network = fit.network
    treatments = np.where(network.is_contrast, "", netcdf_labels(network.treatments)[network.treatment])
    coordinates = {
        **{name: np.arange(size) for name, size in zip((*SAMPLE, "point"), values.shape, strict=True)},
        "study": ("point", netcdf_labels(network.studies)[network.study[arms]]),
        "treatment": ("point", treatments[arms]),
    }
    about = "log density of a patient, or of an arm or contrasts with their study's own parameters integrated out"
    return xr.Dataset({"outcome": ((*SAMPLE, "point"), values, {"long_name": about})}, coordinates)


def save(fit: Fitted, path: PathLike, *, log_likelihood: bool = False) -> None:
    rows, about_rows = format2.additions(fit.network, fit.model)
    record = _record(fit)
    if fit.network.sources:
        record["sources"] = [{"name": own.name, "hash": own.hash} for own in fit.network.sources]
    if rows:
        record |= {"kind": NETWORK_KIND, **about_rows}
    groups = common_groups(named_draws(fit), fit.diverged, _parameters(fit), record)
    groups |= {"observed_data": _observed(fit.network), **rows}
    if log_likelihood:
        groups["log_likelihood"] = _log_likelihood(fit)
    version = FORMAT_WITH_ROWS if rows else FORMAT
    write_container(path, groups, *origins_of(fit.network, fit.model), version=version, kind=record.get("kind", ""))


def _places(saved: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Where each wanted name is among the saved ones. Names that repeat are taken in order."""
    if Counter(saved) != Counter(wanted):
        raise ModelError(f"polyarm {__version__} gives its model other parameters. Use the version that saved it.")
    places: dict[str, list[int]] = {}
    for place, name in enumerate(saved):
        places.setdefault(name, []).append(place)
    return [places[name].pop(0) for name in wanted]


def _values(arrays: Mapping[str, NDArray[Any]], record: Record, design: Design, run: Run) -> Floats:
    sample, predictors = (run.chains, run.draws), arrays["parameters/predictor"]
    expected = (*sample, len(design.network.study), design.predictor_width)
    if predictors.shape != expected or arrays["sample_stats/diverging"].shape != sample:
        raise ValueError("its draws do not match its data")
    places = {kind: _places(record["names"][kind], names) for kind, names in _names(design).items()}
    parts = [arrays[f"parameters/{kind}"][:, :, chosen] for kind, chosen in places.items() if chosen]
    values = np.empty((*sample, design.problem.places.width))
    return np.concatenate([*parts, predictors.reshape(*sample, -1)], axis=2, out=values)


def _verify(fit: Fitted, arrays: Mapping[str, NDArray[Any]], record: Record) -> None:
    """The parameters must still give the effects, spreads and coefficients that they gave when they were saved."""
    now = parameter_draws(fit)
    for name, axes in record["labels"].items():
        saved = arrays[f"posterior/{name}"]
        for k, (axis, labels) in enumerate(axes.items()):
            saved = saved.take(_places(labels, now[name].axes[axis]), axis=2 + k)
        tolerance = 1e-8 * np.abs(saved).max()
        if name == "effect" and fit.design.adjustment:  # a population's means can rest on made-up patients
            tolerance += thresholds.INTEGRATION_ERROR * saved.std(axis=(0, 1))
        if not (np.abs(saved - now[name].draws) <= tolerance).all():
            raise ModelError(
                f"polyarm {__version__} gets another {name} from its draws. Use the version that saved it."
            )


def _restored(arrays: Mapping[str, NDArray[Any]]) -> Fitted:
    record = json.loads(arrays["polyarm/record"].tobytes())
    if record.get("kind", NETWORK_KIND) != NETWORK_KIND:
        raise ModelError("it is not the fit of a network.")
    network = format2.with_patient_rows(restore_network(record["network"]), arrays, record)
    sources = tuple(Origin(str(own["name"]), hash=str(own["hash"])) for own in record.get("sources", ()))
    codes = record.get("codes", {})
    network = replace(network, sources=sources, notes=format1.with_codes(network.notes, codes.get("notes")))
    model = replace(format1.MODEL.read(record["model"]), priors=format1.PRIORS.read(record["priors"]))
    model = format2.with_target(model, arrays, record)
    if outdated.is_from_first_release(record):
        network = outdated.with_reading_faults(network)
        fitted, design = restore_design(
            network, outdated.as_fitted(network, model, record["resolved"]), record["resolved"]
        )
        corrected = outdated.corrections(network, model, design)
    else:
        fitted, design = restore_design(network, model, record["resolved"])
        corrected = format1.with_codes(format1.FINDINGS.read(record["outdated"]), codes.get("outdated"))
    known = record["run"].keys() & format1.RUN.types  # a later version's further diagnostics change no result
    run = format1.RUN.read({key: record["run"][key] for key in known})
    values, diverged = _values(arrays, record, design, run), arrays["sample_stats/diverging"].astype(bool)
    fit = Fitted(
        network=network,
        model=fitted,
        sampling=format1.SAMPLING.read(record["sampling"]),
        design=design,
        values=values,
        run=run,
        diverged=diverged,
        outdated=corrected,
    )
    _verify(fit, arrays, record)
    return fit


def load_fitted(path: PathLike) -> Fitted:
    """The fit that `Fit.save` wrote, with the same tables and findings. Nothing in the file is run as code.

    A file that is truncated, changed, foreign or of a later format raises `DataError`.
    """
    source = expanded(path)
    arrays = read_container(source)
    with loading(source):
        return _restored(arrays)
