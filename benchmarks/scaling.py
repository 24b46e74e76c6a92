"""Time and memory as studies are added, and the time of every public function and command on small and large inputs."""

import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import polyarm as pa
from benchmarks import simulated
from benchmarks.commands import run_polyarm
from benchmarks.measuring import (
    choice_parser,
    duration,
    print_header,
    print_machine,
    print_row,
    verdict,
)
from benchmarks.steps import COMMANDS, FUNCTIONS, INPUTS, Step
from benchmarks.subjects import ABOUT_SIZES, SIZES, Subject

_MOST_BYTES = 2e9
_UNDER_A_SECOND = (("fit.contrasts", "wide"), ("fit.league", "wide"), ("fit.loo", "large"))
_REPORT_CPU_SECONDS, _REPEATS = 15, 3


def _growth(folder: Path, cpu: bool) -> None:
    columns = "Studies", "Time", "Each further study", "Peak memory", "Target"
    print_header("The whole of `polyarm fit`, with 20 treatments", *columns)
    previous = None
    for studies in (50, 50, 500, 5000):  # the first only warms the caches
        simulated.binary(simulated.web(studies, 20)).to_csv(folder / "growing.csv", index=False)
        done = run_polyarm("fit growing.csv --better higher", folder)
        seconds = done.cpu_seconds if cpu else done.seconds
        if previous:
            each = duration((seconds - previous[1]) / (studies - previous[0])) if studies > previous[0] else ""
            goal = verdict("2 GB", done.peak_bytes <= _MOST_BYTES)
            print_row(f"{studies:,}", duration(seconds), each, f"{done.peak_bytes / 1e6:,.0f} MB", goal)
        previous = studies, seconds


def _seconds(step: Step, subject: Subject, cpu: bool) -> float:
    clock = time.process_time if cpu else time.perf_counter
    work = step(subject)
    start = clock()
    work()
    return clock() - start


def _cell(step: Step, subject: Subject, cpu: bool) -> str:
    try:
        return duration(_seconds(step, subject, cpu))
    except pa.InputError:
        return "refused"


def _targets(subject: Callable[[str], Subject], folder: Path) -> None:
    print_header("Targets", "What", "Measured", "Target")
    for name, size in _UNDER_A_SECOND:
        seconds = median(_seconds(FUNCTIONS["tables"][name], subject(size), cpu=False) for _ in range(_REPEATS))
        what = f"`{name}`, {SIZES[size].label.lower()}: elapsed, the median of {_REPEATS}"
        print_row(what, duration(seconds), verdict("under 1 s", seconds < 1))
    simulated.binary(simulated.web(200, 100)).to_csv(folder / "many.csv", index=False)
    seconds = run_polyarm("report many.csv --better higher", folder).cpu_seconds
    goal = verdict(f"under {_REPORT_CPU_SECONDS} s", seconds < _REPORT_CPU_SECONDS)
    print_row("`polyarm report`, 100 treatments in 200 studies: CPU", duration(seconds), goal)


def _functions(groups: list[str], sizes: list[str], subject: Callable[[str], Subject], cpu: bool) -> None:
    """Each step runs first on the small input, untimed, to load its libraries and kernels."""
    print_header("Functions, with their libraries loaded", "Function", *(SIZES[size].label for size in sizes))
    for group in groups:
        for name, step in FUNCTIONS[group].items():
            _cell(step, subject("warming"), cpu)
            cells = [_cell(step, subject(size), cpu) if size in INPUTS[group] else "" for size in sizes]
            print_row(f"`{name}`" if "." in name or "(" in name else name.capitalize(), *cells)


def _commands(subjects: list[Subject], cpu: bool) -> None:
    print_header("Commands, as whole processes", "Command", *(subject.size.label for subject in subjects))
    for words in COMMANDS:
        runs = [run_polyarm(words, subject.folder) for subject in subjects]
        print_row(f"`polyarm {words}`", *(duration(done.cpu_seconds if cpu else done.seconds) for done in runs))


def main(words: list[str] | None = None) -> None:
    parser = choice_parser(__doc__, ["growth", *FUNCTIONS, "commands", "targets"])
    parser.add_argument("--inputs", nargs="+", choices=SIZES, default=list(SIZES), help="default: all")
    parser.add_argument("--cpu", action="store_true", help="CPU time, which is steadier on a busy machine")
    arguments = parser.parse_args(words)
    print_machine(["matplotlib"])
    print(f"\nTimes are {'CPU' if arguments.cpu else 'elapsed'} times of one run, with default options.")
    print(ABOUT_SIZES)
    with TemporaryDirectory() as name:
        folder = Path(name)
        if "growth" in arguments.names:  # first, while this process is smaller than those that it measures
            _growth(folder, arguments.cpu)

        @cache
        def subject(size: str) -> Subject:
            return Subject(SIZES["small" if size == "warming" else size], folder / size)

        if groups := [group for group in FUNCTIONS if group in arguments.names]:
            _functions(groups, arguments.inputs, subject, arguments.cpu)
        if "commands" in arguments.names:
            _commands([subject(size) for size in arguments.inputs if size != "wide"], arguments.cpu)
        if "targets" in arguments.names:
            _targets(subject, folder)


if __name__ == "__main__":
    main()
