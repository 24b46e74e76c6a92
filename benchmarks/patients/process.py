"""What a user with patient rows waits for: whole warm commands, and the compilation of a kernel on its first use."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import tomli_w

import polyarm as pa
from benchmarks.commands import Finished, run_polyarm
from benchmarks.measuring import (
    EXAMPLES,
    choice_parser,
    duration,
    figure,
    print_header,
    print_machine,
    print_row,
    verdict,
)
from benchmarks.patients import simulated
from benchmarks.patients.cases import CASES, WEIBULL
from benchmarks.patients.simulated import Tables, Trials
from benchmarks.simulated import REFERENCE, web

_GB = 10**9
_LONG = 10  # seconds, beyond which one run is measure enough
_PATIENTS = 1_000, 10_000, 100_000
_ABOUT_LINEAR = 15  # times as long for ten times the patients


def _write(folder: Path, name: str, tables: Tables, **options: object) -> str:
    """The tables and their analysis file, whose name is returned."""
    files = []
    for kind, table in tables.given().items():
        files.append(f"{name}_{kind}.csv")
        table.to_csv(folder / files[-1], index=False)
    (folder / f"{name}.toml").write_text(tomli_w.dumps({"data": files, "reference": REFERENCE, **options}))
    return f"{name}.toml"


def _write_case(folder: Path, name: str) -> str:
    case = CASES[name]
    options = case.model_options() | {"priors": case.prior_options(), "reference": case.reference}
    return _write(folder, name, case.tables(), better="lower" if case.is_survival else "higher", **options)


def _regression(trials: Trials) -> str:
    return "~ " + " + ".join(trials.covariates)


def _warm(words: str, folder: Path, repeats: int) -> Finished:
    """The median. A run that compiles does not count."""
    runs = [run_polyarm(words, folder)]
    if runs[0].compiled:
        runs = [run_polyarm(words, folder)]
    while len(runs) < repeats and runs[0].seconds < _LONG:
        runs.append(run_polyarm(words, folder))
    return Finished(*map(median, zip(*runs, strict=True)))


def _print(label: str, done: Finished, target: str) -> None:
    print_row(label, duration(done.seconds), duration(done.cpu_seconds), f"{done.peak_bytes / 1e6:,.0f} MB", target)


def _limits(done: Finished, seconds: float, gigabytes: float | None = None) -> str:
    if gigabytes is None:
        return verdict(f"under {seconds} s", done.seconds < seconds)
    return verdict(
        f"under {seconds} s and {gigabytes} GB", done.seconds < seconds and done.peak_bytes < gigabytes * _GB
    )


def _case(name: str, command: str, folder: Path, repeats: int, **limits: float) -> None:
    label = f"`polyarm {command}`: {CASES[name].label}"
    if not CASES[name].available:
        print_row(label, "", "", "", "left out, as its data are not here")
        return
    done = _warm(f"{command} {_write_case(folder, name)}", folder, repeats)
    _print(label, done, _limits(done, **limits))


def _continuous(folder: Path, repeats: int) -> None:
    sizes = np.random.default_rng(4).integers(150, 900, 30).tolist()
    trials = Trials(web(30, 6), sizes, with_rows=30, covariates=("age", "weight", "male"), tau=0.2, seed=4)
    file = _write(folder, "continuous", simulated.continuous(trials), regression=_regression(trials), effects="random")
    done = _warm(f"fit {file}", folder, repeats)
    _print(f"Continuous, 30 studies, {sum(sizes):,} rows, 3 covariates, random effects", done, _limits(done, 4))


def _many_rows(folder: Path, repeats: int) -> None:
    """The size of a draw is that in a further, short fit."""
    sizes = []
    for rows in (2_000, 200_000):
        shares = np.linspace(0.55, 1.45, 10) / 10
        trials = Trials(web(10, 4), np.rint(rows * shares).astype(int), 10, tuple(simulated.MARGINS), tau=0.2, seed=5)
        tables, regression = simulated.binary(trials), _regression(trials)
        done = _warm(f"fit {_write(folder, 'binary', tables, regression=regression)}", folder, repeats)
        _print(f"Binary, {rows:,} rows, 5 covariates", done, _limits(done, 60, 2))
        network = pa.read(tables.patients, reference=REFERENCE)
        posterior = pa.fit(network, pa.Model(regression=regression), draws=500).posterior
        sizes.append(posterior.values.nbytes // posterior.count)
    label = f"A draw has {sizes[0]:,} bytes at 2,000 rows and {sizes[1]:,} at 200,000"
    print_row(label, "", "", "", verdict("the same", sizes[0] == sizes[1]))


def _survival(kind: str, folder: Path, repeats: int) -> None:
    """With the default model. Half of the studies have reconstructed patients."""
    earlier = None
    for patients in _PATIENTS:
        sizes = np.rint(patients * np.array(WEIBULL.sizes) / sum(WEIBULL.sizes)).astype(int)
        tables = simulated.survival(WEIBULL._replace(sizes=sizes))
        if kind == "adjusted":
            file = _write(folder, kind, tables, regression=_regression(WEIBULL))
        else:
            file = _write(folder, kind, tables._replace(arms=None))
        done = _warm(f"fit {file}", folder, repeats)
        target = ""
        if earlier:
            growth = done.seconds / earlier.seconds
            target = verdict(f"{figure(growth)} times the last; at most {_ABOUT_LINEAR}", growth <= _ABOUT_LINEAR)
        _print(f"Survival, {kind}, {patients:,} patients", done, target)
        earlier = done


def _compilation(folder: Path, _repeats: int) -> None:
    """Each first use in turn, from an empty cache."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    sources = {"arms alone": EXAMPLES / "smoking.toml"}
    sources |= {f"then {name}": _write_case(folder, name) for name in ("binary", "counts", "weibull")}
    for label, source in sources.items():
        done = run_polyarm(f"fit '{source}'", folder, environment)
        _print(f"The first fit: {label}", done, "compiles" if done.compiled else "compiles nothing")


ROWS: dict[str, Callable[[Path, int], None]] = {
    "psoriasis_fit": partial(_case, "psoriasis_common", "fit", seconds=4),
    "psoriasis_audit": partial(_case, "psoriasis_common", "audit", seconds=20),
    "continuous": _continuous,
    "ndmm_fit": partial(_case, "ndmm_adjusted", "fit", seconds=10, gigabytes=1),
    "ndmm_audit": partial(_case, "ndmm_adjusted", "audit", seconds=120),
    "survival_unadjusted": partial(_survival, "unadjusted"),
    "survival_adjusted": partial(_survival, "adjusted"),
    "compilation": _compilation,
    "many_rows": _many_rows,  # last, since it leaves this process large, and a child's peak starts at its parent's
}


def main(words: list[str] | None = None) -> None:
    parser = choice_parser(__doc__, ROWS)
    about = f"runs of which to take the median, if one takes under {_LONG} s (default: 3)"
    parser.add_argument("--repeats", type=int, default=3, help=about)
    arguments = parser.parse_args(words)
    print_machine()
    print_header("Whole processes", "What", "Elapsed", "CPU time", "Peak memory", "Target")
    with TemporaryDirectory() as folder:
        for name in arguments.names:
            ROWS[name](Path(folder), arguments.repeats)


if __name__ == "__main__":
    main()
