"""What a user waits for: whole commands, the one compilation after install, and the gain from a second thread."""

import os
import shutil
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import polyarm as pa
from benchmarks.commands import run_polyarm
from benchmarks.measuring import (
    EXAMPLES,
    NETWORKS,
    choice_parser,
    duration,
    print_header,
    print_machine,
    print_row,
    verdict,
)

_FIT = "fit smoking.toml"
_WARM = {"help": ("--help", 0.3), "fit": (_FIT, 1), "report": ("report myeloma.toml -o myeloma.html", 4)}
_COMPILATION_SECONDS, _THREADS_GAIN = 15, 1.7


def _warm(words: str, limit: float, folder: Path, repeats: int) -> None:
    run_polyarm(words, folder)
    seconds = median(run_polyarm(words, folder).seconds for _ in range(repeats))
    print_row(f"`polyarm {words}`, warm", duration(seconds), verdict(f"under {limit} s", seconds < limit))


def _read_only_install(folder: Path) -> dict[str, str]:
    """The environment of a copy of polyarm in which no cache can be made, with an empty user's cache.

    Permissions do not bind root, so a plain file takes the place of each `__pycache__` of the engine.
    """
    package = folder / "site" / "polyarm"
    shutil.copytree(Path(pa.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for marker in list((package / "engine").rglob("__init__.py")):
        marker.with_name("__pycache__").touch()
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    return environment | {"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(folder / "cache")}


def _compilation(folder: Path) -> None:
    environment = _read_only_install(folder)
    first, second = (run_polyarm(_FIT, folder, environment) for _ in range(2))
    in_time = first.compiled and first.seconds < _COMPILATION_SECONDS
    label = f"The first `polyarm {_FIT}` after install, which compiles"
    print_row(label, duration(first.seconds), verdict(f"under {_COMPILATION_SECONDS} s", in_time))
    cached = first.compiled and not second.compiled and any((folder / "cache").rglob("*.nbi"))
    print_row("The second, in a read-only install", duration(second.seconds), verdict("compiles nothing", cached))


def _threads(repeats: int) -> None:
    def seconds(network: pa.Network, draws: int, threads: int) -> float:
        start = time.perf_counter()
        pa.fit(network, draws=draws, threads=threads)
        return time.perf_counter() - start

    for path, draws in ((NETWORKS / "large.csv", 2500), (EXAMPLES / "smoking.csv", 25_000)):
        network = pa.read(path)
        seconds(network, draws, 2)
        pairs = [(seconds(network, draws, 1), seconds(network, draws, 2)) for _ in range(repeats)]
        one, two = map(median, zip(*pairs, strict=True))
        print_row(
            f"`pa.fit` of {path.stem}, 4 chains of {draws:,}: two threads against one",
            f"{one / two:.2f} times ({duration(two)}, {duration(one)})",
            verdict(f"{_THREADS_GAIN} times", one / two >= _THREADS_GAIN),
        )


def main(words: list[str] | None = None) -> None:
    parser = choice_parser(__doc__, [*_WARM, "compilation", "threads"])
    parser.add_argument("--repeats", type=int, default=5, help="runs of which to take the median (default: 5)")
    arguments = parser.parse_args(words)
    print_machine()
    print_header("Elapsed time", "What", "Measured", "Target")
    with TemporaryDirectory() as name:
        folder = Path(shutil.copytree(EXAMPLES, name, dirs_exist_ok=True))
        for chosen in arguments.names:
            if chosen == "compilation":
                _compilation(folder)
            elif chosen == "threads":
                _threads(arguments.repeats)
            else:
                _warm(*_WARM[chosen], folder, arguments.repeats)


if __name__ == "__main__":
    main()
