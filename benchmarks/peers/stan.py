"""CmdStan, found through the environment variable CMDSTAN. Compiled programs are kept in the user's cache."""

import hashlib
import resource
import shutil
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import cmdstanpy
import jinja2
import numpy as np
import pandas as pd
import platformdirs

from benchmarks.peers.cases import STUDENT_DF
from benchmarks.peers.formulation import Formulation, Sampled, nuts_forms, target_accept

WARM_UP = 400
_FLAGS = "-march=native -mtune=native -DSTAN_NO_RANGE_CHECKS"  # polyarm too is compiled for the processor at hand


def version() -> str:
    return "CmdStan {}.{}".format(*cmdstanpy.cmdstan_version()[:2])


def forms(problem: Formulation) -> list[str]:
    return nuts_forms(problem, "dense")


def _matrices(problem: Formulation) -> dict:
    matrices = {"X": problem.X, "Z": problem.Z, "W": problem.W, "shares": problem.shares}
    return {name: matrix for name, matrix in matrices.items() if matrix is not None}


def _program(problem: Formulation) -> str:
    case, text = problem.case, Path(__file__).with_name("network.stan.jinja").read_text()
    return jinja2.Template(text, trim_blocks=True, lstrip_blocks=True).render(
        likelihood=case.likelihood,
        spread=case.spread,
        classes=case.classes,
        baseline_risk=case.baseline_risk,
        df=STUDENT_DF,
        sparse={name: "N" if name == "Z" else "J" for name in _matrices(problem)},
        declarations={
            name: "array[{}] int" if values.dtype.kind == "i" else "vector[{}]" for name, values in problem.data.items()
        },
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


@cache
def compiled(program: str) -> str:
    """CmdStan's own main object must have the same flags as the model, so a copy of it is compiled too."""
    folder = platformdirs.user_cache_path("polyarm-benchmarks") / _digest(_FLAGS + version())
    source, main = folder / f"network_{_digest(program)}.stan", folder / "main.cpp"
    if not main.exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(cmdstanpy.cmdstan_path(), "src/cmdstan/main.cpp"), main)
    if not source.with_suffix("").exists():
        source.write_text(program)
        options = {"CXXFLAGS_OPTIM": _FLAGS, "CMDSTAN_MAIN": main}
        cmdstanpy.compile_stan_file(source, stanc_options={"O1": True}, cpp_options=options)
    return str(source.with_suffix(""))


def _data(problem: Formulation, form: str) -> dict:
    data = {
        "N": problem.Z.shape[0],
        "S": len(problem.crude),
        "J": problem.X.shape[0],
        "P": problem.X.shape[1],
        "paired": problem.paired,
        "centred": int("centred" in form.split()),
        "marginal": int("marginal" in form.split()),
        "prior_sd": problem.case.prior_sd,
        "taus": len(problem.taus),
        "members": problem.W.shape[1] if problem.case.classes else 0,
        "gaps": problem.gaps,
    }
    for name, matrix in _matrices(problem).items():
        parts = {"size": matrix.nnz, "w": matrix.data, "v": matrix.indices + 1, "u": matrix.indptr + 1}
        data |= {f"{name}_{part}": values for part, values in parts.items()}
    for name, values in problem.data.items():
        data |= {name: values + (values.dtype.kind == "i"), f"{name}_size": len(values)}
    return data


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _read(folder: Path, names: list[str], seconds: float) -> Sampled:
    def wanted(column: str) -> bool:
        return column.split(".")[0] in (*names, "divergent__")

    chains = [pd.read_csv(path, comment="#", usecols=wanted) for path in sorted(folder.glob("draws*.csv"))]
    draws = {name: np.stack([chain.filter(regex=rf"^{name}\b") for chain in chains]) for name in names}
    return Sampled(draws, seconds, int(sum(chain["divergent__"].sum() for chain in chains)))


def sample(problem: Formulation, form: str, chains: int, draws: int, seed: int) -> Sampled:
    """The time is that of one process, which runs the chains in turn."""
    command = (
        f"sample num_chains={chains} num_warmup={WARM_UP} num_samples={draws} adapt delta={target_accept(form)} "
        f"algorithm=hmc metric={'dense_e' if 'dense' in form else 'diag_e'} "
        f"data file=data.json init=starts.json random seed={seed} output file=draws.csv refresh=0 sig_figs=6"
    )
    program = compiled(_program(problem))
    with TemporaryDirectory() as folder:
        cmdstanpy.write_stan_json(f"{folder}/data.json", _data(problem, form))
        cmdstanpy.write_stan_json(
            f"{folder}/starts.json", problem.starts(seed) | ({"u": []} if "marginal" in form else {})
        )
        before = children_seconds()
        subprocess.run([program, *command.split()], cwd=folder, check=True, capture_output=True)
        return _read(Path(folder), problem.monitored, children_seconds() - before)
