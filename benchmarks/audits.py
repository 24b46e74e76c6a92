"""The time of a whole audit, its fit included, in a warm process on every core."""

import time
from statistics import median

import polyarm as pa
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
from polyarm.analysis import Analysis, read_analysis
from polyarm.reading.networks import read_with

_TARGET_SECONDS = {"myeloma": 5, "smoking": 3, "large": 120}


def _analysis(name: str) -> Analysis:
    if name == "large":
        return Analysis(str(NETWORKS / "large.csv")).with_options({"better": "lower"})
    return read_analysis(EXAMPLES / f"{name}.toml")


def _seconds(name: str) -> tuple[float, float]:
    """Elapsed, and of the processor."""
    analysis = _analysis(name)
    start, processor = time.perf_counter(), time.process_time()
    pa.audit(pa.fit(read_with(analysis.data, analysis.read), analysis.model))
    return time.perf_counter() - start, time.process_time() - processor


def main(words: list[str] | None = None) -> None:
    parser = choice_parser(__doc__, list(_TARGET_SECONDS))
    parser.add_argument("--repeats", type=int, default=3, help="runs of each small audit, for a median (default: 3)")
    arguments = parser.parse_args(words)
    print_machine()
    print_header("Audits", "Network", "Elapsed", "CPU", "Target")
    _seconds("smoking")
    for name in arguments.names:
        runs = [_seconds(name) for _ in range(1 if name == "large" else arguments.repeats)]
        elapsed, processor = map(median, zip(*runs, strict=True))
        target = _TARGET_SECONDS[name]
        print_row(name, duration(elapsed), duration(processor), verdict(f"under {target} s", elapsed < target))


if __name__ == "__main__":
    main()
