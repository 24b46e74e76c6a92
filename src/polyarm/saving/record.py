"""Rebuild the network and the design of a saved fit, and refuse any that is not the one that was fitted."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from polyarm.data.limits import check_limit
from polyarm.data.network import ARM_COLUMNS, Network
from polyarm.errors import ModelError
from polyarm.findings import listed
from polyarm.model.design import Design, build_design, check_category_count
from polyarm.model.effects.components import component_design, is_additive
from polyarm.model.effects.terms import ordered_treatments
from polyarm.model.observations import cells
from polyarm.model.options import Model
from polyarm.model.priors.distributions import parse_prior
from polyarm.saving.format1 import NETWORK, Record
from polyarm.thresholds import MOST_REFINEMENTS
from polyarm.version import __version__


def restore_network(record: Record) -> Network:
    """Within the limits that reading applies, so that no file can ask for a larger model than data could."""
    network = NETWORK.read(record)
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
        **({"refinement": design.refinement} if design.rows else {}),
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
    refinement = saved.get("refinement", 0)
    if refinement not in range(MOST_REFINEMENTS + 1):
        raise ValueError("its refinement is not one that a fit can have")
    design = build_design(network, model, refinement)
    if changed := list(_differences(saved, design, model)):
        model = _pinned(model, saved, changed)
        design = build_design(network, model, refinement)
    if changed := list(_differences(saved, design, model)):
        raise ModelError(f"polyarm {__version__} cannot rebuild its {listed(changed)}. Use the version that saved it.")
    return model, design
