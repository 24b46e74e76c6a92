"""The model of formulation.py in PyMC, compiled by Numba and sampled by nutpie. The constants are dropped."""

import time
from functools import cache

import numpy as np
import nutpie
import pyarrow
import pymc as pm
import pytensor.tensor as pt

from benchmarks.patients.formulation import Formulation, Preconditioner
from benchmarks.patients.plans import Plan, Run
from benchmarks.peers.pymc_nutpie import version

__all__ = ["sample", "version"]

Tensor = pt.TensorVariable


def _predictors(problem: Formulation, linear: Tensor) -> tuple[Tensor, Tensor]:
    """Of the patients with their own covariates, who come first; and of each averaged arm's points."""
    averaged = problem.arms["averaged"].to_numpy()
    arm_coefficients = pt.dot(np.vstack(problem.coefficients), linear).reshape(problem.coefficients.shape[:2])
    by_arm = [problem.X[problem.rows["arm"] == arm] for arm in np.flatnonzero(~averaged)]
    own = pt.concatenate([pt.dot(X, arm_coefficients[arm]) for arm, X in enumerate(by_arm)])
    return own, (problem.points[averaged] * arm_coefficients[len(by_arm) :, None, :]).sum(axis=2)


def _counts(problem: Formulation, linear: Tensor) -> Tensor:
    own, points = _predictors(problem, linear)
    arms, y = problem.arms[problem.arms["averaged"]], problem.rows["y"].to_numpy(float)
    events, size = arms["events"].to_numpy(float), arms["size"].to_numpy()
    if problem.case.family == "poisson":
        rate = pt.exp(points).mean(axis=1)
        patients = y * own - problem.rows["size"].to_numpy() * pt.exp(own)
        return patients.sum() + (events * pt.log(rate) - size * rate).sum()
    if problem.case.family == "probit":
        patients = pt.log(pt.erfc((1 - 2 * y) / np.sqrt(2) * own))
        risk = 0.5 * pt.erfc(-points / np.sqrt(2))
    else:
        patients = -pt.softplus((1 - 2 * y) * own)
        risk = pt.sigmoid(points)
    chance = (risk**2).sum(axis=1) / risk.sum(axis=1)
    trials = size * risk.mean(axis=1) / chance
    ways = pt.gammaln(trials + 1) - pt.gammaln(trials - events + 1)
    return patients.sum() + (ways + events * pt.log(chance) + (trials - events) * pt.log1p(-chance)).sum()


def _baseline_hazards(problem: Formulation, linear: Tensor, log_scale: Tensor) -> tuple[Tensor, Tensor]:
    """The total of the log hazards at the events, and each row's cumulative hazard."""
    studies = [own for _, own in problem.rows.groupby("study")]
    if problem.case.family == "weibull":
        shape = pt.exp(log_scale)
        events = np.array([own["y"].sum() for own in studies], float)
        log_times = np.array([own["y"] @ own["log_time"] for own in studies])
        log_cumulative = pt.concatenate([shape[s] * own["log_time"].to_numpy() for s, own in enumerate(studies)])
        return (events * log_scale + log_times * shape).sum(), pt.exp(log_cumulative)
    walks = pt.dot(np.vstack([spline.walk for spline in problem.splines]), linear).reshape((len(studies), -1))
    odds = pt.exp(np.array([spline.constant_hazard for spline in problem.splines]) + walks)
    weights = odds / odds.sum(axis=1, keepdims=True)
    hazards, cumulative = [], []
    for s, (spline, own) in enumerate(zip(problem.splines, studies, strict=True)):
        hazards.append(pt.dot(spline.basis[own["y"] == 1], weights[s]))
        cumulative.append(pt.dot(spline.integrated, weights[s]))
    return pt.log(pt.concatenate(hazards)).sum(), pt.concatenate(cumulative)


def _survival(problem: Formulation, linear: Tensor, log_scale: Tensor) -> Tensor:
    total, cumulative = _baseline_hazards(problem, linear, log_scale)
    arms, rows = problem.arms, problem.rows
    if not problem.case.margins:
        eta = pt.dot(problem.coefficients[:, 0], linear)
        return total + pt.dot(arms["events"].to_numpy(float), eta) - pt.dot(cumulative, pt.exp(eta)[rows["arm"].values])
    own, points = _predictors(problem, linear)
    averaged = np.flatnonzero(arms["averaged"])
    starts = np.searchsorted(rows["arm"], [*averaged, len(arms)]).tolist()
    y = rows["y"].to_numpy(float)
    total += (y[: starts[0]] * own - cumulative[: starts[0]] * pt.exp(own)).sum()
    ratios = pt.exp(points)
    for k in range(len(averaged)):
        place = slice(starts[k], starts[k + 1])
        surviving = pt.exp(cumulative[place, None] * -ratios[k])
        both = pt.dot(surviving, pt.stack([ratios[k], np.ones(problem.points.shape[1])], axis=1))
        total += pt.log(y[place] * both[:, 0] + (1 - y[place]) * both[:, 1]).sum()
    return total


@cache
def _compiled(problem: Formulation, centring: float) -> nutpie.compile_pymc.CompiledPyMCModel:
    size, width = problem.dimension, len(problem.prior_sd)
    with pm.Model() as model:
        shift = pm.Data("shift", np.zeros(size), shape=size)
        factor = pm.Data("factor", np.eye(size), shape=(size, size))
        p = shift + pt.dot(factor, pm.Flat("z", shape=size))
        raw, log_scale = p[:width], p[width:]
        spread = pt.dot(problem.scaled_by, p) if problem.scaled_by.any() else np.zeros(width)
        linear = raw * pt.exp((1 - centring) * spread)
        standard = raw * pt.exp(-centring * spread) / problem.prior_sd
        pm.Potential("prior", -(0.5 * standard**2 + centring * spread).sum())
        if problem.scales:
            pm.Potential("scales", (log_scale - 0.5 * (pt.exp(log_scale) / problem.case.scale_sd) ** 2).sum())
        if problem.case.is_survival:
            pm.Potential("likelihood", _survival(problem, linear, log_scale))
        else:
            pm.Potential("likelihood", _counts(problem, linear))
    return nutpie.compile_pymc_model(model)


def sample(problem: Formulation, preconditioner: Preconditioner, plan: Plan, seed: int) -> Run:
    """The time leaves out the conversion of the draws."""
    model = _compiled(problem, plan.centring).with_data(shift=preconditioner.shift, factor=preconditioner.factor)
    quiet = {"cores": 1, "progress_bar": False, "return_raw_trace": True}
    nutpie.sample(model, draws=1, tune=1, chains=1, maxdepth=2, **quiet)  # ends the compiling
    start = time.process_time()
    trace = nutpie.sample(
        model,
        draws=plan.draws,
        tune=plan.warm_up,
        chains=plan.chains,
        seed=seed,
        target_accept=plan.target_accept,
        low_rank_modified_mass_matrix=plan.metric == "low-rank",
        **quiet,
    )
    seconds = time.process_time() - start
    batches, statistics = trace.get_arrow_trace()

    def column(tables: list, name: str) -> np.ndarray:
        return np.array([pyarrow.record_batch(table)[name].to_pylist() for table in tables])

    return Run(column(batches, "z"), column(statistics, "n_steps"), column(statistics, "diverging"), seconds)
