"""Refuse a model whose flat priors leave the posterior improper."""

import math

import numpy as np

from polyarm.engine.families import Family
from polyarm.engine.recession import improper_directions, is_improper
from polyarm.errors import ModelError
from polyarm.findings import listed
from polyarm.model.design import Design
from polyarm.model.observations import cells


def _check_directions(design: Design) -> None:
    found = improper_directions(design.problem)
    if found is None:
        return
    network, moving = design.network, np.abs(found.directions).max(axis=1, initial=0.0) > 1e-6
    free = [design.coefficient_names[k] for k in np.flatnonzero(moving)]
    for arms, loose in zip(design.group_arms, found.loose_baselines, strict=True):
        free += [f"the baseline of {network.studies[s]}" for s in network.study[arms[loose, 0]]]
    raise ModelError(
        f"The posterior is improper: neither the data nor a flat prior bound {listed(free)}. "
        "Use a proper prior, such as the default."
    )


def _check_tails(design: Design) -> None:
    """For large tau each informative contrast gives the marginal likelihood a factor 1 / tau, and each flat parameter
    that the contrasts must pay for gives it a factor tau. The prior's tail must make up the rest."""
    problem, network = design.problem, design.network
    if any(is_improper(prior) for prior in problem.coefficient_sds):
        raise ModelError("The SD within a class, or of slopes, needs a proper prior.")
    if not problem.taus or math.isfinite(problem.taus[0].upper):
        return
    prior = problem.taus[0]
    tail = {Family.FLAT: 0.0, Family.STUDENT: prior.shape + 1, Family.LOG_STUDENT: 1.5}.get(prior.family, math.inf)
    informative = np.bincount(network.study, ~(cells(network) == 0).any(axis=1))
    flat = sum(group.count for group in problem.coefficients if is_improper(group.prior) and group.prior.lower < 0)
    if any(map(is_improper, design.baselines.priors)):
        flat += (informative == 0).sum() * design.effect_width
    contrasts = np.maximum(informative - 1, 0).sum() * design.effect_width
    if contrasts - flat + tail <= 1 or (tail == 0 and len(problem.taus) > 1):
        raise ModelError(
            "The posterior may be improper: there are too few informative studies to bound tau under so heavy a "
            "prior. Use one such as half_normal(1) or uniform(0, 5)."
        )


def check_proper(design: Design) -> None:
    _check_directions(design)
    _check_tails(design)
