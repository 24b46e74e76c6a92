"""What the benchmarks share: their inputs, the measure of sampling speed, and Markdown output."""

import argparse
import os
import platform
import re
from collections.abc import Collection, Iterable
from importlib import metadata
from pathlib import Path

import numpy as np

import polyarm

EXAMPLES = Path(polyarm.__file__).parent / "examples"
NETWORKS = Path(__file__).parent / "networks"
SHARED = Path(__file__).resolve().parents[2] / "shared" / "reference" / "data"


def smallest_ess(draws: np.ndarray) -> float:
    """The smallest bulk or tail ESS of draws shaped (chain, draw, quantity), by arviz-stats."""
    from arviz_stats.base import array_stats

    bulk = array_stats.ess(draws, chain_axis=0, draw_axis=1, method="bulk")
    tail = array_stats.ess(draws, chain_axis=0, draw_axis=1, method="tail", prob=(0.05, 0.95))
    return float(np.minimum(bulk, tail).min())


def figure(value: float) -> str:
    """To three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:#.3g}"


def duration(seconds: float) -> str:
    return f"{figure(seconds)} s" if seconds >= 1 else f"{figure(1000 * seconds)} ms"


def verdict(target: str, met: bool) -> str:
    return f"{target}: met" if met else f"{target}: **missed**"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|" + "---|" * len(columns), flush=True)


def print_machine(packages: Iterable[str] = (), programs: Iterable[str] = ()) -> None:
    """The hardware, how busy it is, and the versions of polyarm, its main dependencies and `packages`."""
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = [f"{name} {metadata.version(name)}" for name in ("numba", "numpy", "pandas", "arviz-stats", *packages)]
    print(
        f"{processor[1] if processor else platform.machine()}, {os.cpu_count()} cores, "
        f"{os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE') / 2**30:.0f} GB, {platform.system()}; "
        f"load average {os.getloadavg()[0]:.1f} at the start. "
        f"polyarm {polyarm.__version__}, Python {platform.python_version()}, {', '.join([*versions, *programs])}.",
        flush=True,
    )


def choice_parser(about: str | None, choices: Collection[str]) -> argparse.ArgumentParser:
    """A command line whose `names` are some of `choices`, and by default all of them."""

    def known(name: str) -> str:
        if name not in choices:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of: {', '.join(choices)}")
        return name

    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("names", nargs="*", type=known, default=list(choices), help=f"any of: {', '.join(choices)}")
    return parser
