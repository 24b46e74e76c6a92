"""`Fit.save` and `load`: a fit as one NetCDF file in ArviZ's layout. docs/saving.md describes the format."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from polyarm.analysis import data_origin
from polyarm.arrays import Floats
from polyarm.data.network import ARM_COLUMNS, Network
from polyarm.engine.sampler.converging import Run
from polyarm.errors import DataError, ModelError
from polyarm.files import PathLike, expanded
from polyarm.model.design import Design
from polyarm.model.options import Model, Priors, Sampling
from polyarm.rendering.characters import harmless
from polyarm.results.fitted import Fitted
from polyarm.results.named_draws import named_draws, parameter_draws
from polyarm.saving import outdated
from polyarm.saving.container import damaged, read_container, write_container
from polyarm.saving.record import (
    Record,
    decoded,
    encoded,
    network_record,
    options_record,
    resolved_record,
    restore,
    restore_design,
    restore_network,
)
from polyarm.version import __version__

if TYPE_CHECKING:
    import xarray as xr

_SAMPLE = ("chain", "draw")


def _names(design: Design) -> dict[str, Sequence[str]]:
    return {"coefficient": design.coefficient_names, "hyperparameter": design.hyperparameter_names}


def _labels(names: Sequence[str]) -> NDArray[Any]:
    return np.array([harmless(name) for name in names], object)  # NetCDF cannot hold a null character


def _record(fit: Fitted) -> Record:
    return {
        "network": network_record(fit.network),
        "model": options_record(fit.model),
        "priors": options_record(fit.model.priors),
        "sampling": options_record(fit.sampling),
        "resolved": resolved_record(fit.design, fit.model),
        "outdated": encoded(fit.outdated),
        "run": asdict(fit.run),
        "names": _names(fit.design),
        "labels": {name: quantity.axes for name, quantity in parameter_draws(fit).items()},
    }


def _posterior(fit: Fitted) -> "xr.Dataset":
    import xarray as xr

    variables = {}
    for name, quantity in named_draws(fit).items():
        about = {"long_name": harmless(quantity.meaning)}
        if free := [", ".join(labels) for labels, _, bounded in quantity.columns() if not bounded]:
            about["not_bounded"] = harmless("; ".join(free))
        coordinates = {axis: _labels(labels) for axis, labels in quantity.axes.items()}
        variables[name] = xr.DataArray(quantity.draws, coordinates, (*_SAMPLE, *coordinates), attrs=about)
    return xr.Dataset(variables, attrs={"inference_library": "polyarm", "inference_library_version": __version__})


def _parameters(fit: Fitted) -> "xr.Dataset":
    import xarray as xr

    posterior, names = fit.posterior, _names(fit.design)
    dataset = xr.Dataset({"predictor": ((*_SAMPLE, "arm", "arm_predictor"), posterior.predictors)})
    for kind, draws in zip(names, (posterior.coefficients, posterior.hyperparameters), strict=True):
        if names[kind]:
            dataset[kind] = xr.DataArray(draws, {f"{kind}_name": _labels(names[kind])}, (*_SAMPLE, f"{kind}_name"))
    return dataset


def _observed(network: Network) -> "xr.Dataset":
    import xarray as xr

    columns = {name: getattr(network, name) for name in ARM_COLUMNS if not np.isnan(getattr(network, name)).all()}
    coordinates = {
        "study": ("arm", _labels(network.studies)[network.study]),
        "treatment": ("arm", _labels(network.treatments)[network.treatment]),
        **({"category": ("category", _labels(network.categories))} if "counts" in columns else {}),
    }
    return xr.Dataset({name: (("arm", "category")[: a.ndim], a) for name, a in columns.items()}, coordinates)


def save(fit: Fitted, path: PathLike) -> None:
    import xarray as xr

    sample = {name: np.arange(size) for name, size in zip(_SAMPLE, fit.values.shape, strict=False)}
    groups = {
        "posterior": _posterior(fit).assign_coords(sample),
        "sample_stats": xr.Dataset({"diverging": (_SAMPLE, fit.diverged)}, sample),
        "observed_data": _observed(fit.network),
        "parameters": _parameters(fit).assign_coords(sample),
        "polyarm": xr.Dataset({"record": np.bytes_(json.dumps(_record(fit)))}),
    }
    write_container(path, groups, data_origin(fit.network))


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
    expected = (*sample, len(design.network.study), design.observations.width)
    if predictors.shape != expected or arrays["sample_stats/diverging"].shape != sample:
        raise ValueError("its draws do not match its data")
    places = {kind: _places(record["names"][kind], names) for kind, names in _names(design).items()}
    parts = [arrays[f"parameters/{kind}"][:, :, chosen] for kind, chosen in places.items() if chosen]
    values = np.empty((*sample, sum(map(len, places.values())) + design.problem.predictor_count))
    return np.concatenate([*parts, predictors.reshape(*sample, -1)], axis=2, out=values)


def _verify(fit: Fitted, arrays: Mapping[str, NDArray[Any]], record: Record) -> None:
    """The parameters must still give the effects, spreads and coefficients that they gave when they were saved."""
    now = parameter_draws(fit)
    for name, axes in record["labels"].items():
        saved = arrays[f"posterior/{name}"]
        for k, (axis, labels) in enumerate(axes.items()):
            saved = saved.take(_places(labels, now[name].axes[axis]), axis=2 + k)
        if not np.allclose(saved, now[name].draws, rtol=0, atol=1e-8 * np.abs(saved).max()):
            raise ModelError(
                f"polyarm {__version__} gets another {name} from its draws. Use the version that saved it."
            )


def _restored(arrays: Mapping[str, NDArray[Any]]) -> Fitted:
    record = json.loads(arrays["polyarm/record"].tobytes())
    network = restore_network(record["network"])
    model = restore(Model, record["model"] | {"priors": restore(Priors, record["priors"])})
    if outdated.is_from_first_release(record):
        network = outdated.with_reading_faults(network)
        fitted, design = restore_design(
            network, outdated.as_fitted(network, model, record["resolved"]), record["resolved"]
        )
        corrected = outdated.corrections(network, model, design)
    else:
        fitted, design = restore_design(network, model, record["resolved"])
        corrected = decoded(record["outdated"])
    known = {declared.name for declared in fields(Run)}
    run = Run(**{name: value for name, value in record["run"].items() if name in known})
    values, diverged = _values(arrays, record, design, run), arrays["sample_stats/diverging"].astype(bool)
    fit = Fitted(
        network=network,
        model=fitted,
        sampling=restore(Sampling, record["sampling"]),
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
    try:
        return _restored(arrays)
    except (ModelError, DataError) as error:
        raise DataError(f"{source} cannot be loaded: {error}") from None
    except KeyError as error:
        raise damaged(source, f"it lacks {error}") from None
    except (ValueError, TypeError, IndexError, AttributeError, RecursionError, OverflowError) as error:
        raise damaged(source, error) from None
