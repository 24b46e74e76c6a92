"""JAGS, through its own command line, with or without its glm module.

A program is written out node by node, so that each parameter touches only the nodes that really depend on it.
"""

import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.peers.formulation import Formulation, Sampled, parameterisations

ADAPT, BURN_IN = 300, 200
_CLOCK = "system cat /proc/$PPID/schedstat >> clock"  # begins with the CPU time of JAGS so far, in nanoseconds


def version() -> str:
    banner = subprocess.run(["jags"], input="exit\n", capture_output=True, text=True, check=True).stdout
    return re.search(r"JAGS [\d.]+", banner)[0]


def forms(problem: Formulation, *, glm: bool = False) -> list[str]:
    """The glm module can take a multinomial as Poisson counts, and can update tau together with the random effects."""
    extra = ["poisson"] if problem.case.likelihood == "multinomial" else ["interwoven"]
    return parameterisations(problem.case) + extra * glm


def _products(matrix: sparse.csr_array, vector: str) -> list[str]:
    """Each row's product with `vector`, as terms to be added. Entries of one size share a multiplication."""
    products = []
    for row in matrix.toarray().round(12):
        terms = ""
        for size in np.unique(np.abs(row[row != 0])):
            entries = np.flatnonzero(np.abs(row) == size)
            total = "".join(f" {'+' if row[k] > 0 else '-'} {vector}[{k + 1}]" for k in entries)
            terms += total if size == 1 else f" + {size} * ({total})"
        products.append(terms)
    return products


def _coefficients(problem: Formulation, glm: bool) -> Iterator[str]:
    """Independent levels give the prior on pairs. Single-site updates need the effects, not the levels, as nodes."""
    precision, paired = problem.case.prior_sd**-2, problem.paired if problem.paired > 1 else 0
    if paired:
        yield f"origin ~ dnorm(0, {2 * precision})"
        in_block = f"level[k] ~ dnorm(0, {2 * precision}); beta[k] <- level[k] + origin"
        yield f"for (k in 1:{paired}) {{ {in_block if glm else f'beta[k] ~ dnorm(origin, {2 * precision})'} }}"
    for k in range(paired, problem.X.shape[1]):
        yield f"beta[{k + 1}] ~ dnorm(0, {precision})"


def _priors(problem: Formulation, form: str) -> Iterator[str]:
    precision = problem.case.prior_sd**-2
    if problem.case.likelihood != "contrast":
        yield f"for (s in 1:{len(problem.crude)}) {{ baseline[s] ~ dnorm(0, {precision}) }}"
    for sd in ["tau"] * bool(problem.taus) + ["class_sd"] * problem.case.classes:
        if form == "interwoven":  # needs a half t, which is here too near the half normal to tell apart
            yield f"{sd}_precision ~ dscaled.gamma(1, 100); {sd} <- pow({sd}_precision, -0.5)"
        else:
            yield f"{sd} ~ dnorm(0, 1) T(0,); {sd}_precision <- pow({sd}, -2)"


def _effects(problem: Formulation, form: str) -> Iterator[str]:
    expected = _products(problem.X, "beta")
    if problem.case.classes:
        noncentred = "within[k] ~ dnorm(0, 1); member[k] <- class_sd * within[k]"
        centred = "member[k] ~ dnorm(0, class_sd_precision); within[k] <- member[k] / class_sd"
        yield f"for (k in 1:{problem.W.shape[1]}) {{ {noncentred if form == 'noncentred' else centred} }}"
        expected = list(map(str.__add__, expected, _products(problem.W, "member")))
    for j, mean in enumerate((terms or "0" for terms in expected), 1):
        yield {
            "centred": f"delta[{j}] ~ dnorm({mean}, tau_precision)",
            "noncentred": f"u[{j}] ~ dnorm(0, 1); delta[{j}] <- {mean} + tau * u[{j}]",
            "interwoven": f"u[{j}] ~ dnorm(0, tau_precision); delta[{j}] <- {mean} + u[{j}]",
        }.get(form, f"delta[{j}] <- {mean}")


def _ordered(problem: Formulation) -> Iterator[str]:
    data = problem.data
    yield "cutpoint[1] <- 0; passed[1] <- 0; passed[2] <- 1"
    yield f"for (k in 1:{problem.gaps}) {{ gap[k] ~ dnorm(0, 0.01) T(0,); cutpoint[k + 1] <- cutpoint[k] + gap[k] }}"
    yield f"for (i in 1:{len(data['arm'])}) {{ passed[i + 2] <- phi(eta[arm[i]] - cutpoint[cut[i]]) }}"
    yield f"for (i in 1:{len(data['counts'])}) {{ p[i] <- passed[looser[i]] - passed[stricter[i]] }}"
    for first, last in zip(np.flatnonzero(data["stricter"] == 0), np.flatnonzero(data["looser"] == 1), strict=True):
        cells = f"{first + 1}:{last + 1}"
        yield f"counts[{cells}] ~ dmulti(p[{cells}], {data['counts'][first : last + 1].sum():.0f})"


def _multinomial(arms: int, form: str) -> str:
    """Poisson counts with a free intercept for each arm give the same posterior."""
    if form == "poisson":
        cells = enumerate(("", " + eta[i]", f" + eta[i + {arms}]"), 1)
        body = "; ".join(f"cells[i, {k}] ~ dpois(exp(total[i]{terms}))" for k, terms in cells)
        return f"for (i in 1:{arms}) {{ total[i] ~ dnorm(0, 1.0E-6); {body} }}"
    odds = f"p[i, 1] <- 1; p[i, 2] <- exp(eta[i]); p[i, 3] <- exp(eta[i + {arms}])"
    return f"for (i in 1:{arms}) {{ {odds}; cells[i, 1:3] ~ dmulti(p[i, 1:3], n[i]) }}"


def _likelihood(problem: Formulation, form: str) -> Iterator[str]:
    likelihood = problem.case.likelihood
    if likelihood == "contrast":
        variance = "variance[j] + tau * tau" if form == "marginal" else "variance[j]"
        yield f"for (j in 1:{problem.X.shape[0]}) {{ y[j] ~ dnorm(delta[j], 1 / ({variance})) }}"
        return
    for i, (study, terms) in enumerate(zip(problem.data["study"], _products(problem.Z, "delta"), strict=True), 1):
        yield f"eta[{i}] <- baseline[{study + 1}]{terms}"
    if likelihood == "ordered":
        yield from _ordered(problem)
    elif likelihood == "multinomial":
        yield _multinomial(len(problem.data["n"]), form)
    else:
        yield f"for (i in 1:{problem.Z.shape[0]}) {{ {likelihood}(p[i]) <- eta[i]; events[i] ~ dbin(p[i], n[i]) }}"


def program(problem: Formulation, form: str, glm: bool) -> str:
    parts = _coefficients(problem, glm), _priors(problem, form), _effects(problem, form), _likelihood(problem, form)
    text = "\n".join(["model {", *(line for part in parts for line in part), "}\n"])
    return re.sub(r"(\(|<- ) \+ ", r"\1", text)  # the language has no unary plus


def _dump(values: dict[str, np.ndarray]) -> str:
    """In R's dump format."""
    lines = []
    for name, array in values.items():
        numbers = f"c({', '.join(map(str, np.ravel(array, 'F').tolist()))})"
        lines.append(f"{name} <- " + (f"structure({numbers}, .Dim = c{array.shape})" if array.ndim > 1 else numbers))
    return "\n".join(lines) + "\n"


def _data(problem: Formulation) -> dict[str, np.ndarray]:
    data = {name: values + (values.dtype.kind == "i") for name, values in problem.data.items()}
    if problem.case.likelihood == "multinomial":
        later = data["counts"].reshape(2, -1)
        data["cells"] = np.column_stack([data["n"] - later.sum(axis=0), *later])
    return data


def _starts(problem: Formulation, form: str, seed: int, text: str) -> str:
    starts = problem.starts(seed)
    starts |= {"delta": starts["u"], "tau_precision": starts["tau"] ** -2}
    if form == "poisson":
        starts["total"] = np.log(problem.data["n"] / 3)
    if "beta[k] <-" in text:
        del starts["beta"]
    sampled = {name: values for name, values in starts.items() if re.search(rf"\b{name}(\[\w+\])? ~", text)}
    return _dump(sampled) + f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {seed}\n'


def _script(monitored: Sequence[str], chains: int, draws: int, glm: bool) -> str:
    """The clock starts after `compile` and `initialize`, and stops before the draws are written."""
    lines = [
        *["load glm"] * glm,
        'model in "model.bug"',
        'data in "data.R"',
        f"compile, nchains({chains})",
        *(f'parameters in "starts{chain}.R", chain({chain})' for chain in range(1, chains + 1)),
        "initialize",
        _CLOCK,
        f"update {ADAPT}",
        "adapt 0",
        f"update {BURN_IN}",
        *(f"monitor {name}" for name in monitored),
        f"update {draws}",
        _CLOCK,
        "coda *",
    ]
    return "\n".join(lines) + "\n"


def _read(folder: Path, monitored: Sequence[str], chains: int, draws: int) -> Sampled:
    names = np.array([line.split()[0].split("[")[0] for line in (folder / "CODAindex.txt").read_text().splitlines()])
    files = [pd.read_csv(folder / f"CODAchain{chain}.txt", sep=r"\s+", header=None) for chain in range(1, chains + 1)]
    values = np.stack([file[1].to_numpy().reshape(-1, draws).T for file in files])
    start, stop = np.loadtxt(folder / "clock")[:, 0]
    return Sampled({name: values[:, :, names == name] for name in monitored}, (stop - start) / 1e9)


def sample(problem: Formulation, form: str, chains: int, draws: int, seed: int, *, glm: bool = False) -> Sampled:
    text = program(problem, form, glm)
    files = {"model.bug": text, "data.R": _dump(_data(problem)), "run": _script(problem.monitored, chains, draws, glm)}
    files |= {f"starts{chain}.R": _starts(problem, form, 100 * seed + chain, text) for chain in range(1, chains + 1)}
    with TemporaryDirectory() as name:
        folder = Path(name)
        for file, content in files.items():
            (folder / file).write_text(content)
        done = subprocess.run(["jags", "run"], cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"JAGS failed:\n{done.stdout[-500:]}{done.stderr[-500:]}")
        return _read(folder, problem.monitored, chains, draws)
