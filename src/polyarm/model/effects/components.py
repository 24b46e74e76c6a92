"""Combinations as sums of their components."""

import numpy as np

from polyarm.arrays import Floats
from polyarm.data.network import Network
from polyarm.errors import ModelError
from polyarm.findings import listed
from polyarm.model.options import Model
from polyarm.reading.revising import named_like_control


def is_additive(network: Network, model: Model) -> bool:
    return bool(network.options.components) and model.combinations == "additive"


def components_of(label: str, sign: str) -> frozenset[str]:
    return frozenset(part.strip() for part in label.split(sign) if part.strip())


def lost_parts(label: str, sign: str) -> int:
    """How many of a label's parts are empty, or repeat another."""
    return len(label.split(sign)) - len(components_of(label, sign))


def component_design(network: Network, model: Model) -> tuple[list[str], Floats, str | None]:
    """The components and interactions, which treatments hold each (treatment, component), and the inactive one."""
    sign = network.options.components or "+"
    held = [components_of(name, sign) for name in network.treatments]
    names = sorted(frozenset().union(*held))
    spellings = [name for name in names if sum(name.casefold() == other.casefold() for other in names) > 1]
    if spellings:
        raise ModelError(f"The components {listed(spellings)} differ only in case. Rename treatments with --merge.")
    inactive = model.inactive or named_like_control(names)
    if inactive is not None and inactive not in names:
        raise ModelError(f"--inactive: there is no component {inactive!r}. The components are {listed(names, 30)}.")
    terms = {name: frozenset([name]) for name in names if name != inactive}
    for label in model.component_interactions:
        together = components_of(label, sign)
        if len(together) < 2 or not any(together <= parts for parts in held):
            raise ModelError(f"--component-interactions: no treatment combines the components of {label!r}.")
        terms[" × ".join(sorted(together))] = together
    return list(terms), np.array([[term <= parts for term in terms.values()] for parts in held], float), inactive
