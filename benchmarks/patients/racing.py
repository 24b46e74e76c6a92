"""One sampler's speed on one case. Results are kept in the user's cache, so that each side can be timed by itself."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path

import numpy as np
import platformdirs

import polyarm as pa
from benchmarks.measuring import smallest_ess
from benchmarks.patients.cases import Case
from benchmarks.patients.formulation import formulate
from benchmarks.patients.plans import DRAWS, Plan, allowance, full_seconds
from benchmarks.patients.points import MANY_POINTS
from benchmarks.peers.racing import CHAINS, Result, fit_runner, measure

_MODULES = {"pymc": "pymc_nutpie", "stan": "stan"}


@dataclass(frozen=True)
class Timed:
    result: Result  # as it was run
    speed: float  # of a full run
    origin: str  # the sampler's version, and when it ran


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"


def time_polyarm(case: Case, seconds: float) -> Timed:
    network = pa.read(list(case.tables().given().values()), reference=case.reference)
    model = pa.Model(**case.model_options(), priors=pa.Priors(**case.prior_options()))
    result = measure(fit_runner(network, model, DRAWS), seconds)
    return Timed(result, result.speed, f"polyarm {pa.__version__}, {_now()}")


def time_peer(case: Case, peer: str, plan: Plan) -> Timed:
    """The draws are moved as far as more points move the mode, since the error of integration exceeds their MCSE."""
    from benchmarks.patients.stan import laplace

    module = import_module(f"benchmarks.patients.{_MODULES[peer]}")
    problem = formulate(case)
    preconditioner = laplace(problem, plan.centring)
    run = module.sample(problem, preconditioner, plan, seed=1)
    mode = laplace(formulate(case, MANY_POINTS), plan.centring).shift
    draws = problem.quantities(run.z[:, plan.warm_up :], preconditioner._replace(shift=mode))
    ess = smallest_ess(np.dstack(list(draws.values())))
    full_ess = ess * allowance(plan, len(draws)) * CHAINS * DRAWS / (plan.chains * plan.draws)
    result = Result(draws, ess, run.seconds, int(run.divergent[:, plan.warm_up :].sum()))
    return Timed(result, full_ess / full_seconds(run, plan), f"{module.version()}, {_now()}")


def stored_path(case: Case, sampler: str, plan: Plan | None) -> Path:
    """Other data, another model or another plan have another path."""
    tables = [table.to_csv(index=False, float_format="%.6g") for table in case.tables().given().values()]
    described = json.dumps([tables, case.model_options(), case.prior_options(), plan])
    digest = hashlib.sha256(described.encode()).hexdigest()[:12]
    return platformdirs.user_cache_path("polyarm-benchmarks") / "patients" / f"{case.name}_{sampler}_{digest}.npz"


def store(timed: Timed, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    result = timed.result
    np.savez(
        path,
        names=list(result.draws),
        draws=list(result.draws.values()),
        figures=[result.ess, result.seconds, result.divergences, timed.speed],
        origin=timed.origin,
    )


def load(path: Path) -> Timed:
    with np.load(path) as stored:
        draws = dict(zip(stored["names"].tolist(), stored["draws"], strict=True))
        ess, seconds, divergences, speed = stored["figures"].tolist()
        return Timed(Result(draws, ess, seconds, int(divergences)), speed, str(stored["origin"]))
