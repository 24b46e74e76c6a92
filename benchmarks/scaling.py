"""Time and memory as studies are added, and the time of every public function and command on small and large inputs."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import polyarm as pa
from benchmarks import simulated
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
from benchmarks.steps import COMMANDS, FUNCTIONS, NOT_WIDE, Step, Subject

_MOST_BYTES = 2e9
_INPUTS: dict[str, tuple[str, Callable[[], pd.DataFrame], int]] = {
    "small": ("Smoking; a trial of 150", partial(pd.read_csv, EXAMPLES / "smoking.csv"), 150),
    "large": ("500 studies; a trial of 5,000", partial(pd.read_csv, NETWORKS / "large.csv"), 5000),
    "wide": ("200 treatments in 400 studies", partial(simulated.binary, simulated.web(400, 200)), 150),
}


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


def _time_step(step: Step, subject: Subject, cpu: bool) -> str:
    clock = time.process_time if cpu else time.perf_counter
    try:
        work = step(subject)
        start = clock()
        work()
    except pa.InputError:
        return "refused"
    return duration(clock() - start)


def _cells(name: str, subjects: dict[str, Subject], timer: Callable[[Subject], str]) -> Iterable[str]:
    return ["" if size == "wide" and name in NOT_WIDE else timer(subject) for size, subject in subjects.items()]


def _functions(groups: list[str], subjects: dict[str, Subject], warming: Subject, cpu: bool) -> None:
    print_header("Functions, with their libraries loaded", "Function", *(_INPUTS[size][0] for size in subjects))
    for group in groups:
        for name, step in FUNCTIONS[group].items():
            _time_step(step, warming, cpu)
            print_row(f"`{name}`", *_cells(name, subjects, partial(_time_step, step, cpu=cpu)))


def _commands(subjects: dict[str, Subject], cpu: bool) -> None:
    def timer(words: str, subject: Subject) -> str:
        done = run_polyarm(words, subject.folder)
        return duration(done.cpu_seconds if cpu else done.seconds)

    subjects = {size: subject for size, subject in subjects.items() if size != "wide"}
    print_header("Commands, as whole processes", "Command", *(_INPUTS[size][0] for size in subjects))
    for words in COMMANDS:
        print_row(f"`polyarm {words}`", *(timer(words, subject) for subject in subjects.values()))


def _subject(size: str, folder: Path) -> Subject:
    _, table, patients = _INPUTS[size]
    return Subject(table(), simulated.trial(patients), folder)


def main(words: list[str] | None = None) -> None:
    parser = choice_parser(__doc__, ["growth", *FUNCTIONS, "commands"])
    parser.add_argument("--inputs", nargs="+", choices=_INPUTS, default=list(_INPUTS), help="default: all")
    parser.add_argument("--cpu", action="store_true", help="CPU time, which is steadier on a busy machine")
    arguments = parser.parse_args(words)
    print_machine(["matplotlib"])
    print(f"\nTimes are {'CPU' if arguments.cpu else 'elapsed'} times of one run, with default options.")
    with TemporaryDirectory() as name:
        folder = Path(name)
        if "growth" in arguments.names:  # first, while this process is smaller than those that it measures
            _growth(folder, arguments.cpu)
        subjects = {size: _subject(size, folder / size) for size in arguments.inputs}
        if groups := [group for group in FUNCTIONS if group in arguments.names]:
            _functions(groups, subjects, _subject("small", folder / "warming"), arguments.cpu)
        if "commands" in arguments.names:
            _commands(subjects, arguments.cpu)


if __name__ == "__main__":
    main()
