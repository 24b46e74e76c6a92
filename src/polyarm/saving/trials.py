"""`TrialFit.save` and its reverse: format 2, of the kind "trial". docs/saving.md describes it.

Every field of the file is named here, so that a change to a class cannot change the format.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyarm.data.limits import check_limit
from polyarm.engine.sampler.converging import Run
from polyarm.errors import ModelError
from polyarm.files import PathLike, expanded
from polyarm.findings import Finding, listed
from polyarm.likelihoods.trials import TRIAL_TRAITS
from polyarm.model.choices import PriorUse
from polyarm.model.priors.distributions import parse_prior
from polyarm.options import declared_options, one_of, whole, written
from polyarm.saving.container import (
    FORMAT_WITH_ROWS,
    SAMPLE,
    common_groups,
    loading,
    netcdf_labels,
    read_container,
    write_container,
)
from polyarm.trial.data import TrialData
from polyarm.trial.design import TrialDesign, check_estimable
from polyarm.trial.fitted import FittedTrial, TrialOptions
from polyarm.trial.named_draws import trial_draws
from polyarm.trial.observations import observe_trial
from polyarm.trial.posterior import check_rule
from polyarm.trial.reading.formula import MOST_SLOPES
from polyarm.trial.strata import Strata
from polyarm.version import __version__

_KIND = "trial"
_COLUMNS = ("patients", "outcome", "size", "squares")
_OPTIONS = (
    *("where", "sheet", "header_row", "encoding", "decimal", "spaced_thousands"),
    *("treatment", "n", "sd", "exposure", "likelihood", "residual_sd", "dispersion"),
    *("repeated_patients", "event", "reference"),
    *("prior_on", "prior_intercept", "prior_effects", "prior_coefficients", "prior_residual_sd"),
    *("better", "threshold", "threshold_on", "level", "method"),
    *("draws", "chains", "seed", "target_accept", "ess"),
)
_RUN = {
    "chains": whole(1),
    "draws": whole(20),
    "warm_up": whole(0),
    "target_accept": float,
    "step": float,
    "gradients": whole(0),
    "divergences": whole(0),
    "rhat": float,
    "ess": float,
}


def _record(fit: FittedTrial) -> dict[str, Any]:
    data = fit.data
    options = {
        group.key(option.name): getattr(group, option.name)
        for group in fit.options.groups
        for option in declared_options(type(group))
    }
    return {
        "kind": _KIND,
        "source": data.source,
        "source_hash": data.source_hash,
        "formula": data.formula,
        "likelihood": data.likelihood,
        "arms": data.arms,
        "covariates": data.covariate_names,
        "by_arm": data.by_arm,
        "dispersion": data.dispersion,
        "notes": [
            {"code": note.code, "severity": note.severity, "subjects": note.subjects, "message": note.message}
            for note in data.notes
        ],
        "options": {key: None if options[key] is None else written(options[key]) for key in _OPTIONS},
        "priors": [
            {"name": use.name, "prior": str(use.prior), "sits_on": use.sits_on, "default": use.default}
            for use in fit.design.priors
        ],
        "strata": {strata.name: strata.places.tolist() for strata in fit.design.strata},
        "run": {name: convert(getattr(fit.run, name)) for name, convert in _RUN.items()},
    }


def save_trial(fit: FittedTrial, path: PathLike) -> None:
    import xarray as xr

    data = fit.data
    observed = xr.Dataset(
        {name: ("row", getattr(data, name)) for name in ("arm", *_COLUMNS)},
        {"treatment": ("row", netcdf_labels(data.arms)[data.arm])},
    )
    if data.covariate_names:
        names = {"covariate": netcdf_labels(data.covariate_names)}
        observed["covariates"] = xr.DataArray(data.covariates, names, ("row", "covariate"))
    carried = {"sits_on": netcdf_labels([use.sits_on for use in fit.design.priors])}
    parameters = xr.Dataset({"coefficient": ((*SAMPLE, "sits_on"), fit.values)}, carried)
    groups = common_groups(trial_draws(fit), fit.diverged, parameters, _record(fit)) | {"observed_data": observed}
    write_container(path, groups, data.origin, version=FORMAT_WITH_ROWS)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r:.50} should be text")
    return value


def _note(note: Mapping[str, Any]) -> Finding:
    severity: Any = one_of("serious", "caution", "note")(note["severity"])
    return Finding(_text(note["code"]), severity, tuple(map(_text, note["subjects"])), _text(note["message"]))


def _check_data(data: TrialData) -> None:
    """Within the limits that reading applies, so that no file can ask for a larger model than data could."""
    rows, arms = len(data.arm), len(data.arms)
    check_limit("rows", rows)
    check_limit("arms in one study", arms)
    columns = [getattr(data, name) for name in _COLUMNS]
    matching = (
        len(set(data.arms)) == arms >= 2
        and np.array_equal(np.unique(data.arm), np.arange(arms))
        and all(column.shape == (rows,) for column in (data.arm, *columns))
        and data.covariates.shape == (rows, len(data.covariate_names))
        and len(data.covariate_names) == len(data.by_arm) <= MOST_SLOPES
        and len(data.slopes) <= MOST_SLOPES
        and len(data.dispersion) in (0, arms)
    )
    if not matching:
        raise ValueError("its rows do not match its arms and covariates")
    link = data.scale.function
    possible = (
        all(np.isfinite(values).all() for values in (*columns, data.covariates, data.dispersion))
        and min(data.patients.min(), data.size.min(), *data.dispersion) > 0
        and data.squares.min() >= 0
        and ((data.outcome >= link.lowest * data.size) & (data.outcome <= link.highest * data.size)).all()
    )
    if not possible:
        raise ValueError("its rows hold impossible numbers")


def _data(arrays: Mapping[str, NDArray[Any]], record: Mapping[str, Any], options: TrialOptions) -> TrialData:
    arm = arrays["observed_data/arm"].astype(np.intp)
    patients, outcome, size, squares = (arrays[f"observed_data/{name}"].astype(float) for name in _COLUMNS)
    likelihood: Any = one_of(*TRIAL_TRAITS)(record["likelihood"])
    data = TrialData(
        likelihood=likelihood,
        arms=tuple(map(_text, record["arms"])),
        arm=arm,
        patients=patients,
        outcome=outcome,
        size=size,
        squares=squares,
        covariates=arrays.get("observed_data/covariates", np.zeros((len(arm), 0))).astype(float),
        covariate_names=tuple(map(_text, record["covariates"])),
        by_arm=tuple(map(bool, record["by_arm"])),
        formula=_text(record["formula"]),
        source=_text(record["source"]),
        source_hash=_text(record["source_hash"]),
        residual_sd=options.reading.residual_sd,
        dispersion=tuple(map(float, record["dispersion"])),
        notes=tuple(map(_note, record["notes"])),
    )
    _check_data(data)
    return data


def _design(data: TrialData, record: Mapping[str, Any], options: TrialOptions) -> TrialDesign:
    """With the priors that were used, whatever the defaults have become."""
    slopes = range(len(data.arms), len(data.arms) + len(data.slopes))
    places = [place for own in record["strata"].values() for place in own]
    if len(record["priors"]) != slopes.stop + len(data.sd_names) or len(set(places) & set(slopes)) != len(places):
        raise ValueError("its priors do not match its arms and covariates")
    priors = tuple(
        PriorUse(_text(use["name"]), parse_prior(use["prior"]), _text(use["sits_on"]), bool(use["default"]))
        for use in record["priors"]
    )
    strata = tuple(Strata(name, np.array(own)) for name, own in record["strata"].items())
    design = TrialDesign(data, options.priors.on, observe_trial(data), priors, strata)
    check_estimable(data, design.observations)
    if design.impropriety:
        raise ModelError(design.impropriety)
    return design


def _restored(arrays: Mapping[str, NDArray[Any]]) -> FittedTrial:
    record = json.loads(arrays["polyarm/record"].tobytes())
    if record["kind"] != _KIND:
        raise ModelError(f"polyarm {__version__} does not know its kind, {record['kind']!r:.50}. Upgrade polyarm.")
    if unknown := sorted(record["options"].keys() - set(_OPTIONS)):
        raise ModelError(f"it holds {listed(unknown)}, which polyarm {__version__} does not know. Upgrade polyarm.")
    options = TrialOptions.of(**record["options"])
    design = _design(_data(arrays, record, options), record, options)
    check_rule(options.rule, design.scale)
    numbers: dict[str, Any] = {name: convert(record["run"][name]) for name, convert in _RUN.items()}
    run = Run(**numbers)
    values = arrays["parameters/coefficient"].astype(float)
    diverged = arrays["sample_stats/diverging"].astype(bool)
    sample = run.chains, run.draws
    if values.shape != (*sample, len(design.priors)) or diverged.shape != sample or not np.isfinite(values).all():
        raise ValueError("its draws do not match its data")
    fit = FittedTrial(
        options=options, design=design, sampling=options.sampling, values=values, run=run, diverged=diverged
    )
    saved, effects = arrays["posterior/effect"], fit.posterior.against_reference()
    if saved.shape != effects.shape or not np.allclose(saved, effects, rtol=0, atol=1e-8 * np.abs(effects).max()):
        raise ModelError(f"polyarm {__version__} gets another effect from its draws. Use the version that saved it.")
    return fit


def load_trial(path: PathLike) -> FittedTrial:
    source = expanded(path)
    arrays = read_container(source)
    with loading(source):
        return _restored(arrays)
