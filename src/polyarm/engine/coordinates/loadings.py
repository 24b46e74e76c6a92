"""The LKJ model, in the form in which the sampler takes it.

A `Problem` gives every study a deviation for each tau, but a study of k arms sees only k - 1 combinations of them, its
loadings. The rest reach no predictor, so they are integrated out.
"""

from dataclasses import replace

import numpy as np

from polyarm.engine.problem import Problem, Studies


def _narrowed_group(group: Studies) -> Studies:
    left, singular, loadings = np.linalg.svd(group.z, full_matrices=False)
    seen = max(int((singular > 1e-10).sum(axis=1).max()), 1)
    return replace(group, z=left[:, :, :seen] * singular[:, None, :seen], loadings=loadings[:, :seen])


def narrowed(problem: Problem) -> Problem:
    """With the same posterior of all that a draw holds."""
    if problem.lkj is None:
        return problem
    return replace(problem, studies=tuple(map(_narrowed_group, problem.studies)))
