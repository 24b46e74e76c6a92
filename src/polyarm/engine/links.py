"""Link functions on arrays."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

import numpy as np

from polyarm.arrays import Floats
from polyarm.engine.families import Inverse


class Link(NamedTuple):
    of: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    code: Inverse  # by which a prior names it
    lowest: float  # of the inverse
    highest: float

    def inside(self, values: Floats) -> Floats:
        """Off the ends of its range, so that it stays finite where no arm had an event, or all patients did."""
        return np.clip(values, self.lowest + 1e-300, self.highest - 1e-16)


def _special(name: str) -> Callable[[Floats], Floats]:
    """A function of `scipy.special`, imported on first use so that reading data does without it."""
    return lambda x: getattr(import_module("scipy.special"), name)(x)


def _exp(x: Floats) -> Floats:
    """Saturates, so that an unbounded effect gives a huge number and not an infinite one."""
    return np.exp(np.minimum(x, np.where(np.isinf(x), np.inf, 300.0)))


def softmax(logits: Floats) -> Floats:
    """The log probability of every category, from the log odds of each later one against the first."""
    full = np.concatenate([np.zeros_like(logits[..., :1]), logits], axis=-1)
    return np.asarray(full - np.logaddexp.reduce(full, axis=-1, keepdims=True))


LINKS = {
    "identity": Link(np.asarray, np.asarray, Inverse.IDENTITY, -np.inf, np.inf),
    "log": Link(np.log, _exp, Inverse.EXP, 0.0, np.inf),
    "logit": Link(_special("logit"), _special("expit"), Inverse.LOGIT, 0.0, 1.0),
    "probit": Link(_special("ndtri"), _special("ndtr"), Inverse.PROBIT, 0.0, 1.0),
    "cloglog": Link(lambda risk: np.log(-np.log1p(-risk)), lambda x: -np.expm1(-_exp(x)), Inverse.CLOGLOG, 0.0, 1.0),
}
