"""PyMC models, compiled by Numba and sampled by nutpie."""

import time
from functools import cache
from importlib import metadata

import numpy as np
import nutpie
import pyarrow
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from benchmarks.peers.formulation import Formulation, Sampled, nuts_forms, target_accept

WARM_UP = 400
_LARGEST_DENSE = 20_000  # entries, up to which a dense product is quicker than indexing


def version() -> str:
    return f"PyMC {metadata.version('pymc')}, nutpie {metadata.version('nutpie')}"


def forms(problem: Formulation) -> list[str]:
    return nuts_forms(problem, "low-rank")


def _times(matrix: sparse.csr_array, vector: pt.TensorVariable) -> pt.TensorVariable:
    dense = matrix.toarray()
    if dense.size <= _LARGEST_DENSE:
        return pt.dot(dense, vector)
    columns = np.argsort(dense == 0, axis=1, kind="stable")[:, : np.diff(matrix.indptr).max()]
    return pt.add(*(dense[np.arange(len(dense)), column] * vector[column] for column in columns.T))


def _expected(problem: Formulation) -> pt.TensorVariable:
    """The first `paired` coefficients have correlation 0.5, which gives every pair of treatments the same prior."""
    beta, paired = pm.Flat("beta", shape=problem.X.shape[1]), problem.paired
    weights = np.where(np.arange(problem.X.shape[1]) < paired, 1.0, 0.5)
    pairs = beta[:paired].sum() ** 2 / (paired + 1) if paired else 0.0
    pm.Potential("effects", (pairs - (weights * beta**2).sum()) / problem.case.prior_sd**2)
    expected = _times(problem.X, beta)
    if problem.case.classes:
        expected += pm.HalfNormal("class_sd", 1) * _times(problem.W, pm.Normal("within", shape=problem.W.shape[1]))
    return expected


def _correlated(problem: Formulation, centred: bool, expected: pt.TensorVariable) -> pt.TensorVariable:
    shape = len(problem.crude), len(problem.taus)
    factor, _, sds = pm.LKJCholeskyCov("L", n=shape[1], eta=1, sd_dist=pm.HalfNormal.dist(1), store_in_trace=False)
    pm.Deterministic("tau", sds)
    if centred:
        return pm.MvNormal("u", expected.reshape(shape), chol=factor, shape=shape).ravel()
    return expected + (pm.Normal("u", shape=shape) @ factor.T).ravel()


def _study_effects(problem: Formulation, form: str) -> pt.TensorVariable:
    expected = _expected(problem)
    if problem.case.spread == "lkj":
        return _correlated(problem, form == "centred", expected)
    tau = pm.HalfNormal("tau", 1, initval=0.3) if problem.taus else None
    if form == "centred":
        return pm.Normal("u", expected, tau)
    return expected + tau * pm.Normal("u", shape=problem.X.shape[0]) if form == "noncentred" else expected


def _log_likelihood(problem: Formulation, eta: pt.TensorVariable) -> pt.TensorVariable:
    """Without the constants that PyMC's own distributions would add."""
    data = problem.data
    if problem.case.likelihood == "multinomial":
        odds, arms = pt.exp(eta), len(data["n"])
        return (data["counts"] * eta).sum() - (data["n"] * pt.log1p(odds[:arms] + odds[arms:])).sum()
    if problem.case.likelihood == "ordered":
        cutpoint = pt.concatenate(
            [[0.0], pm.HalfNormal("gap", 10, initval=np.full(problem.gaps, 0.5), shape=problem.gaps).cumsum()]
        )
        passed = pt.concatenate([[0.0, 1.0], pm.math.invprobit(eta[data["arm"]] - cutpoint[data["cut"]])])
        return (data["counts"] * pt.log(passed[data["looser"]] - passed[data["stricter"]])).sum()
    return (data["events"] * eta - data["n"] * pt.softplus(eta)).sum()


@cache
def _compiled(problem: Formulation, form: str) -> nutpie.compile_pymc.CompiledPyMCModel:
    data = problem.data
    with pm.Model() as model:
        delta = _study_effects(problem, form)
        if problem.case.likelihood == "contrast":
            sd = pt.sqrt(data["variance"] + model["tau"] ** 2) if form == "marginal" else data["se"]
            pm.Normal("y", delta, sd, observed=data["y"])
        else:
            baseline = pm.Normal("baseline", 0, problem.case.prior_sd, shape=len(problem.crude), initval=problem.crude)
            pm.Potential("likelihood", _log_likelihood(problem, baseline[data["study"]] + _times(problem.Z, delta)))
    compiled = nutpie.compile_pymc_model(model, var_names=problem.monitored)
    nutpie.sample(compiled, draws=1, tune=1, chains=1, progress_bar=False, return_raw_trace=True)  # ends the compiling
    return compiled


def sample(problem: Formulation, form: str, chains: int, draws: int, seed: int) -> Sampled:
    """The time leaves out the conversion of the draws for ArviZ."""
    compiled, start = _compiled(problem, form.split()[0]), time.process_time()
    trace = nutpie.sample(
        compiled,
        draws=draws,
        tune=WARM_UP,
        chains=chains,
        cores=1,
        seed=seed,
        target_accept=target_accept(form),
        progress_bar=False,
        return_raw_trace=True,
        low_rank_modified_mass_matrix="low-rank" in form,
    )
    seconds = time.process_time() - start
    batches, statistics = trace.get_arrow_trace()

    def column(tables: list, name: str) -> np.ndarray:
        kept = [pyarrow.record_batch(table)[name].to_pylist()[-draws:] for table in tables]
        return np.array(kept).reshape(chains, draws, -1)

    found = {name: column(batches, name) for name in problem.monitored}
    return Sampled(found, seconds, int(column(statistics, "diverging").sum()))
