"""A fit with its whole audit, in a warm process, beside netmeta's fit, splits, design test and contributions.

netmeta is run if `Rscript` is on the PATH, as after `micromamba create -n r -c conda-forge r-netmeta`.
"""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import pandas as pd

import polyarm as pa
from benchmarks import simulated
from benchmarks.measuring import (
    EXAMPLES,
    NETWORKS,
    SHARED,
    choice_parser,
    duration,
    figure,
    print_header,
    print_machine,
    print_row,
    verdict,
)

_NETMETA_STEPS = 4
_NETMETA_SECONDS = 240  # after which it is stopped

# Each network's words, its file or its design, and how many times as fast as netmeta the audit should be.
_NETWORKS: dict[str, tuple[str, Path | simulated.Design, int | None]] = {
    "smoking": ("Smoking, 24 studies of 4 treatments", EXAMPLES / "smoking.csv", None),
    "thrombolytics": ("Thrombolytics, 50 of 9", SHARED / "thrombolytics.csv", 10),
    "pairs": ("Simulated, 60 of 8, all with two arms", simulated.web(60, 8, (2,), seed=11), 10),
    "dense": ("Simulated, 60 of 8, a fifth with three", simulated.web(60, 8, seed=12), 10),
    "sparse": ("Simulated, 60 of 15, a fifth with three", simulated.web(60, 15, seed=13), 10),
    "large": ("Large, 500 of 22", NETWORKS / "large.csv", 20),
}


def _arms(source: Path | simulated.Design) -> pd.DataFrame:
    arms = pd.read_csv(source) if isinstance(source, Path) else simulated.binary(source, seed=len(source))
    return arms[["study", "treatment", "events", "n"]]


def _seconds(arms: pd.DataFrame) -> tuple[float, float]:
    """Elapsed, and of the processor."""
    start, processor = time.perf_counter(), time.process_time()
    pa.audit(pa.fit(pa.read(arms, better="lower")))
    return time.perf_counter() - start, time.process_time() - processor


def _netmeta(arms: pd.DataFrame) -> tuple[str, list[float]]:
    """Its version, and the CPU seconds of each step that it finished in time.

    Its BLAS gets one thread, so that no idle spinning counts.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "arms.csv"
        arms.to_csv(path, index=False)
        command = ["Rscript", str(Path(__file__).with_name("netmeta.R")), str(path)]
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        try:
            printed = subprocess.check_output(command, env=environment, timeout=_NETMETA_SECONDS)
        except subprocess.TimeoutExpired as stopped:
            printed = stopped.output
    version, *steps = printed.decode().split()
    return version, list(map(float, steps))


def _beside_netmeta(arms: pd.DataFrame, processor: float, target: int | None) -> list[str]:
    version, steps = _netmeta(arms)
    total, over = sum(steps), ""
    each = list(map(figure, steps))
    if len(steps) < _NETMETA_STEPS:
        total, over = _NETMETA_SECONDS, "over "
        each.append("stopped")
    times = total / processor
    told = f"{over}{duration(total)} ({', '.join(each)}; version {version})"
    return [told, over + figure(times), verdict(str(target), times >= target) if target else ""]


def main(words: list[str] | None = None) -> None:
    parser = choice_parser(__doc__, _NETWORKS)
    parser.add_argument("--repeats", type=int, default=3, help="runs of each audit, for a median (default: 3)")
    arguments = parser.parse_args(words)
    print_machine()
    peer = ["netmeta's CPU (fit, splits, designs, contributions)", "Times as fast", "Target"]
    has_r = shutil.which("Rscript") is not None
    print_header("A fit and its audit", "Network", "Elapsed", "CPU", *(peer if has_r else ()))
    _seconds(_arms(EXAMPLES / "smoking.csv"))
    for name in arguments.names:
        about, source, target = _NETWORKS[name]
        if isinstance(source, Path) and not source.exists():
            continue
        arms = _arms(source)
        runs = [_seconds(arms) for _ in range(arguments.repeats)]
        elapsed, processor = map(median, zip(*runs, strict=True))
        beside = _beside_netmeta(arms, processor, target) if has_r else []
        print_row(about, duration(elapsed), duration(processor), *beside)


if __name__ == "__main__":
    main()
