"""What a saved fit says of its data and model, as JSON values: every field and option, whether or not a default."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from polyarm.data.limits import check_limit
from polyarm.data.network import ARM_COLUMNS, Network
from polyarm.data.options import ReadOptions
from polyarm.errors import ModelError
from polyarm.findings import Finding, listed
from polyarm.model.design import Design, build_design, check_category_count
from polyarm.model.effects.components import component_design, is_additive
from polyarm.model.effects.terms import ordered_treatments
from polyarm.model.observations import cells
from polyarm.model.options import Model
from polyarm.model.priors.distributions import parse_prior
from polyarm.options import Options, declared_options, written
from polyarm.version import __version__

Record: TypeAlias = dict[str, Any]
Value = TypeVar("Value")

_DTYPES: dict[str, Any] = {"float": float, "integer": np.intp, "boolean": bool, "text": object}
_KINDS = {"f": "float", "i": "integer", "u": "integer", "b": "boolean"}


def options_record(options: Options) -> Record:
    values = {declared.name: getattr(options, declared.name) for declared in declared_options(type(options))}
    return {name: None if value is None else written(value) for name, value in values.items()}


def restore(kind: type[Value], record: Record) -> Value:
    """A dataclass from its fields. One that it has gained since keeps its default."""
    if unknown := sorted(record.keys() - {declared.name for declared in fields(kind)}):  # type: ignore[arg-type]
        raise ModelError(f"it holds {listed(unknown)}, which polyarm {__version__} does not know. Upgrade polyarm.")
    return kind(**record)


def encoded(value: Any) -> Any:
    """A list stands for a tuple, and an object with one key for the type that the key names."""
    if isinstance(value, np.ndarray):
        return {_KINDS.get(value.dtype.kind, "text"): value.tolist()}
    if isinstance(value, Mapping):
        return {"mapping": {name: encoded(item) for name, item in value.items()}}
    if isinstance(value, Finding):
        return {"finding": asdict(value)}
    if isinstance(value, ReadOptions):
        return {"options": options_record(value)}
    if isinstance(value, tuple):
        return [encoded(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def decoded(value: Any) -> Any:
    if not isinstance(value, dict):
        return tuple(map(decoded, value)) if isinstance(value, list) else value
    ((kind, content),) = value.items()
    if kind == "mapping":
        return {name: decoded(item) for name, item in content.items()}
    if kind == "finding":
        code = content.get("code", content["check"])
        return Finding(code, content["severity"], tuple(content["subjects"]), content["message"])
    return restore(ReadOptions, content) if kind == "options" else np.array(content, _DTYPES[kind])


def network_record(network: Network) -> Record:
    network = replace(network, source_path="")  # a fit that is shared must not tell the user's folders
    return {declared.name: encoded(getattr(network, declared.name)) for declared in fields(network)}


def restore_network(record: Record) -> Network:
    """Within the limits that reading applies, so that no file can ask for a larger model than data could."""
    network = restore(Network, {name: decoded(value) for name, value in record.items()})
    check_limit("studies", len(network.studies))
    check_limit("treatments", len(network.treatments))
    check_category_count(network)
    labels = [*network.studies, *network.treatments, *network.categories, *network.classes]
    columns = [network.treatment, *(getattr(network, name) for name in ARM_COLUMNS), *network.covariates.values()]
    sound = (
        all(isinstance(label, str) for label in labels)
        and all(len(column) == len(network.study) for column in columns)
        and network.counts.shape == (len(network.study), len(network.categories))
        and np.array_equal(np.unique(network.study), np.arange(len(network.studies)))
        and np.array_equal(np.unique(network.treatment), np.arange(len(network.treatments)))
        and (np.diff(network.study) >= 0).all()
    )
    if not sound:
        raise ValueError("its arms do not match its studies and treatments")
    check_limit("arms in one study", int(network.arm_count.max()))
    return network


def resolved_record(design: Design, model: Model) -> Record:
    """What the defaults, and the rules that depend on the data, made of the options."""
    network, pairs = design.network, design.terms.comparisons
    return {
        "link": design.scale.link,
        "measure": design.scale.measure,
        "effects_on": "pairs" if design.terms.on_pairs else model.priors.effects_on,
        "baseline_on": design.baselines.placement,
        "centre": dict(design.regression.centre) if design.regression else {},
        "inactive": component_design(network, model)[2] if is_additive(network, model) and not pairs else None,
        "treatment_order": ordered_treatments(network, model) if pairs else list(model.treatment_order),
        "corrected_total": float(np.nansum(cells(network))),
        "priors": [[use.name, str(use.prior)] for use in design.priors],
    }


def _agree(saved: Any, now: Any) -> bool:
    """Up to rounding, since a default that is computed from the data can differ in its last digits between machines."""
    if isinstance(saved, dict):
        return saved.keys() == now.keys() and all(_agree(saved[name], now[name]) for name in saved)
    if isinstance(saved, list):
        return len(saved) == len(now) and all(map(_agree, saved, now))
    if isinstance(saved, float) and isinstance(now, float):
        return math.isclose(saved, now, rel_tol=1e-9, abs_tol=1e-12)
    return bool(saved == now)


def _differences(saved: Record, design: Design, model: Model) -> Iterator[str]:
    then, now = (own | {"priors": _prior_parts(own["priors"])} for own in (saved, resolved_record(design, model)))
    return (name for name, value in then.items() if not _agree(value, now[name]))


def _prior_parts(uses: list[list[str]]) -> list[Any]:
    """Those of slopes are left out: each has its own default, which no option could set back."""
    priors = [(name, parse_prior(text)) for name, text in uses if name != "coefficients"]
    return [[name, prior.name, asdict(prior)] for name, prior in priors]


def _pinned(model: Model, saved: Record, changed: list[str]) -> Model:
    """With those of its defaults that have `changed` made explicit."""
    priors = {name: saved[name] for name in ("effects_on", "baseline_on") if name in changed}
    if "priors" in changed:
        priors |= {name: text for name, text in saved["priors"] if name != "coefficients"}
    pinned = {name: saved[name] for name in ("link", "centre", "inactive", "treatment_order") if name in changed}
    return replace(model, priors=replace(model.priors, **priors), **pinned)


def restore_design(network: Network, model: Model, saved: Record) -> tuple[Model, Design]:
    """The model that was fitted, even if a default has changed since."""
    design = build_design(network, model)
    if changed := list(_differences(saved, design, model)):
        model = _pinned(model, saved, changed)
        design = build_design(network, model)
    if changed := list(_differences(saved, design, model)):
        raise ModelError(f"polyarm {__version__} cannot rebuild its {listed(changed)}. Use the version that saved it.")
    return model, design
