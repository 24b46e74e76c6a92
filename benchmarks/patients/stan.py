"""CmdStan, which also finds the Laplace approximation from which both peers start."""

import json
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import cmdstanpy
import numpy as np
import pandas as pd

from benchmarks.patients.cases import Family
from benchmarks.patients.formulation import Formulation, Preconditioner
from benchmarks.patients.plans import Plan, Run
from benchmarks.peers.stan import children_seconds, compiled, version

__all__ = ["laplace", "sample", "version"]

_METRICS = {"none": "unit_e", "diagonal": "diag_e", "dense": "dense_e"}
_PULL = 1e4  # the precision that holds the log of an SD at its typical value while the mode is sought
_LOG_SCALE_SD = 0.5


def _spline_data(problem: Formulation) -> dict:
    if not problem.splines:
        rows, arms = np.zeros((len(problem.rows), 1)), np.zeros((len(problem.arms), 1))
        walk = np.zeros((len(arms), 1, len(problem.prior_sd)))
        return {"B": 1, "basis": rows, "integrated": rows, "constant_hazard": arms, "walk": walk}
    of_arms = [problem.splines[study] for study in problem.arms["study"]]
    return {
        "B": len(of_arms[0].constant_hazard),
        "basis": np.vstack([spline.basis for spline in problem.splines]),
        "integrated": np.vstack([spline.integrated for spline in problem.splines]),
        "constant_hazard": np.array([spline.constant_hazard for spline in of_arms]),
        "walk": np.array([spline.walk for spline in of_arms]),
    }


def _data(problem: Formulation, preconditioner: Preconditioner, pull: float = 0.0) -> dict:
    case, arms, rows = problem.case, problem.arms, problem.rows
    return {
        "family": get_args(Family).index(case.family) + 1,
        "D": problem.dimension,
        "R": len(problem.scales),
        "N": len(rows),
        **dict(zip("AQK", problem.points.shape, strict=True)),
        **preconditioner._asdict(),
        "scale_sd": case.scale_sd,
        "typical_scale": case.typical_scale,
        "pull": pull,
        **{name: getattr(problem, name) for name in ("prior_sd", "scaled_by", "coefficients", "points", "X")},
        "study": arms["study"].to_numpy() + 1,
        "averaged": arms["averaged"].to_numpy(int),
        "first": np.searchsorted(rows["arm"], arms.index) + 1,
        "last": np.searchsorted(rows["arm"], arms.index, side="right"),
        "events": arms["events"].to_numpy(),
        "size": arms["size"].to_numpy(),
        "y": rows["y"].to_numpy(int),
        "log_time": rows["log_time"].to_numpy(),
        **_spline_data(problem),
    }


def _run(words: str, folder: str) -> float:
    """Returns its CPU time."""
    program = compiled(Path(__file__).with_name("network.stan").read_text())
    before = children_seconds()
    done = subprocess.run([program, *words.split()], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"CmdStan failed:\n{done.stdout[-500:]}{done.stderr[-500:]}")
    return children_seconds() - before


@cache
def laplace(problem: Formulation, centring: float) -> Preconditioner:
    """Under which z is about standard normal.

    The joint mode of an SD and its effects is far from typical, so SDs are held at their typical value. The other
    parameters then follow them as the Hessian says.
    """
    size, width = problem.dimension, len(problem.prior_sd)
    start = np.r_[np.zeros(width), np.full(size - width, np.log(problem.case.typical_scale))]
    free = width if problem.scaled_by.any() else size
    data = _data(problem, Preconditioner(centring, start, np.eye(size)), _PULL if free < size else 0.0)
    with TemporaryDirectory() as folder:
        cmdstanpy.write_stan_json(f"{folder}/data.json", data)
        _run("optimize algorithm=bfgs tol_rel_grad=100 data file=data.json init=0 output file=mode.csv", folder)
        _run("laplace mode=mode.csv draws=1 data file=data.json output file=l.csv diagnostic_file=l.json", folder)
        mode = pd.read_csv(f"{folder}/mode.csv", comment="#").filter(regex=r"^z\.").to_numpy()[0]
        precision = -np.array(json.loads(Path(folder, "l.json").read_text())["Hessian"])
    covariance = np.linalg.inv(precision[:free, :free])
    factor = _LOG_SCALE_SD * np.eye(size)
    factor[:free, :free] = np.linalg.cholesky(covariance)
    factor[:free, free:] = -_LOG_SCALE_SD * covariance @ precision[:free, free:]
    return Preconditioner(centring, start + mode, factor)


def sample(problem: Formulation, preconditioner: Preconditioner, plan: Plan, seed: int) -> Run:
    """The time is that of one process, which runs the chains in turn."""
    words = (
        f"sample num_chains={plan.chains} num_warmup={plan.warm_up} num_samples={plan.draws} save_warmup=1 "
        f"adapt delta={plan.target_accept} algorithm=hmc metric={_METRICS[plan.metric]} "
        f"data file=data.json init=1 random seed={seed} output file=draws.csv refresh=0 sig_figs=6"
    )
    with TemporaryDirectory() as folder:
        cmdstanpy.write_stan_json(f"{folder}/data.json", _data(problem, preconditioner))
        seconds = _run(words, folder)
        chains = [pd.read_csv(path, comment="#") for path in sorted(Path(folder).glob("draws*.csv"))]
    return Run(
        z=np.stack([chain.filter(regex=r"^z\.") for chain in chains]),
        gradients=np.stack([chain["n_leapfrog__"] for chain in chains]),
        divergent=np.stack([chain["divergent__"] for chain in chains]),
        seconds=seconds,
    )
