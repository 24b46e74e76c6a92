"""Link functions on arrays."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from polyarm.arrays import Floats


class Link(NamedTuple):
    of: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]


def _exp(x: Floats) -> Floats:
    """Saturates, so that an unbounded effect gives a huge number and not an infinite one."""
    return np.exp(np.minimum(x, np.where(np.isinf(x), np.inf, 300.0)))


def softmax(logits: Floats) -> Floats:
    """The log probability of every category, from the log odds of each later one against the first."""
    full = np.concatenate([np.zeros_like(logits[..., :1]), logits], axis=-1)
    return np.asarray(full - np.logaddexp.reduce(full, axis=-1, keepdims=True))


LINKS = {
    "identity": Link(np.asarray, np.asarray),
    "log": Link(np.log, _exp),
    "logit": Link(special.logit, special.expit),
    "probit": Link(special.ndtri, special.ndtr),
    "cloglog": Link(lambda risk: np.log(-np.log1p(-risk)), lambda x: -np.expm1(-_exp(x))),
}
