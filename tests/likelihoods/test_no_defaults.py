"""What is not declared fails, and does not pass for something else."""

from dataclasses import replace

import numpy as np
import pytest

import polyarm as pa
from polyarm.data.options import LIKELIHOODS
from polyarm.engine.kernels.likelihoods import TRAITS, evaluate
from polyarm.engine.problem import Kernel
from polyarm.errors import DataError
from polyarm.likelihoods.registry import REGISTRY


def test_an_unknown_likelihood_is_refused(smoking):
    for use in (pa.fit, pa.crude_estimates):
        with pytest.raises(DataError, match="no likelihood 'gamma'"):
            use(replace(smoking, likelihood="gamma"))


def test_an_unknown_kernel_is_refused():
    with pytest.raises(KeyError):
        evaluate(99, np.ones((1, 2)), np.zeros((1, 1)))


def test_every_name_and_kernel_is_declared():
    assert tuple(likelihood.name for likelihood in REGISTRY.values()) == LIKELIHOODS
    assert set(TRAITS) == set(Kernel)
