"""The smallest bulk or tail ESS per CPU second of polyarm and its peers. Exits with 1 if their posteriors differ."""

import argparse
import hashlib
import sys
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

import platformdirs

from benchmarks.measuring import choice_parser, figure, print_header, print_machine, print_row, verdict
from benchmarks.patients.racing import Timed, load, store
from benchmarks.peers.cases import CASES, GROUPS, Case, Group
from benchmarks.peers.formulation import Formulation, Sampled, formulate
from benchmarks.peers.racing import (
    CHAINS,
    LEAST_ESS,
    MOST_ERRORS,
    Result,
    check_runner,
    disagreement,
    measure,
    polyarm_runner,
)
from polyarm.jobs.blas import one_blas_thread


@dataclass(frozen=True)
class Peer:
    """Its module has `version()`, `forms(problem)` and `sample(problem, form, chains, draws, seed)`."""

    label: str
    module_name: str
    options: dict[str, bool]

    @property
    def module(self) -> ModuleType:
        return import_module(f"benchmarks.peers.{self.module_name}")

    def _stored_path(self, case: Case, form: str, draws: int) -> Path:
        """Other data, another model or another version have another path."""
        described = [case.table().to_csv(), case.peers_model(), self, self.module.version(), form, draws]
        digest = hashlib.sha256(repr(described).encode()).hexdigest()[:12]
        return platformdirs.user_cache_path("polyarm-benchmarks") / "peers" / f"{case.name}_{digest}.npz"

    @one_blas_thread()
    def measure(self, problem: Formulation, form: str, arguments: argparse.Namespace) -> Result:
        def run(seed: int) -> Sampled:
            sampled = self.module.sample(problem, form, CHAINS, arguments.draws, seed, **self.options)
            return replace(sampled, draws=problem.quantities(sampled.draws))

        path = self._stored_path(problem.case, form, arguments.draws)
        if arguments.reuse and path.exists():
            return load(path).result
        result = measure(run, arguments.seconds)
        store(Timed(result, result.speed, self.module.version()), path)
        return result


PEERS = {
    "jags": Peer("JAGS", "jags", {}),
    "glm": Peer("JAGS with glm", "jags", {"glm": True}),
    "pymc": Peer("PyMC with nutpie", "pymc_nutpie", {}),
    "stan": Peer("CmdStan", "stan", {}),
}


def _cell(result: Result, form: str = "") -> str:
    notes = [form] if form else []
    if result.divergences:
        notes.append(f"{result.divergences} divergent")
    if result.ess < LEAST_ESS:
        notes.append("rough")
    return f"{figure(result.speed)} ({', '.join(notes)})" if notes else figure(result.speed)


def _race(case: Case, peers: list[str], target: float, arguments: argparse.Namespace) -> bool:
    """Prints the case's row. Returns whether the posteriors agree."""
    own = measure(polyarm_runner(case, arguments.draws), arguments.seconds)
    with one_blas_thread():
        problem = formulate(case)
    results = {key: PEERS[key].measure(problem, case.forms[key], arguments) for key in peers if key in case.forms}
    cells = [_cell(results[key], case.forms[key]) if key in results else "" for key in peers]
    if not results:
        print_row(case.label, _cell(own), *cells, "", "", "")
        return True
    ratio = own.speed / max(result.speed for result in results.values())
    check = measure(check_runner(case, arguments.draws), arguments.seconds)
    apart = max((disagreement(check, result) for result in results.values() if result.sound), default=0.0)
    agreement = f"{apart:.1f}" if apart else "no sound peer"
    if apart > MOST_ERRORS:
        agreement += " **differ**"
    print_row(case.label, _cell(own), *cells, figure(ratio), verdict(f"{target}", ratio >= target), agreement)
    return apart <= MOST_ERRORS


def _race_group(group: Group, cases: list[Case], arguments: argparse.Namespace) -> bool:
    """Whether all the posteriors agree."""
    peers = [key for key in arguments.peers if any(key in case.forms for case in cases)]
    labels = [PEERS[key].label for key in peers]
    print_header(group.title, "Case", "polyarm", *labels, "Times the fastest", "Target", "Largest difference (MCSEs)")
    agreed = [_race(case, peers, group.target, arguments) for case in cases]
    return all(agreed)


def _search(cases: list[Case], arguments: argparse.Namespace) -> None:
    print_header("Every form", "Case", "Peer", "Form", "ESS per CPU second", "Largest difference (MCSEs)", "Recorded")
    for case in cases:
        own = measure(check_runner(case, arguments.draws), arguments.seconds)
        problem = formulate(case)
        for key in (key for key in arguments.peers if key in case.forms):
            peer = PEERS[key]
            for form in peer.module.forms(problem, **peer.options):
                result = peer.measure(problem, form, arguments)
                apart = f"{disagreement(own, result):.1f}"
                print_row(case.name, peer.label, form, _cell(result), apart, "yes" if form == case.forms[key] else "")


def main(words: list[str] | None = None) -> int:
    parser = choice_parser(__doc__, [*GROUPS, *CASES])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="default: all")
    parser.add_argument("--draws", type=int, default=2500, help="for each chain (default: 2500, as polyarm's)")
    parser.add_argument(
        "--seconds", type=float, default=1.5, help="repeat a run until it has taken this (default: 1.5)"
    )
    parser.add_argument("--search", action="store_true", help="try every form of each peer, not the recorded one")
    parser.add_argument("--reuse", action="store_true", help="take each peer's last result, where one is kept")
    arguments = parser.parse_args(words)

    print_machine(programs=dict.fromkeys(PEERS[key].module.version() for key in arguments.peers))
    print(
        f"\nSmallest bulk or tail ESS per CPU second, from {CHAINS} chains of {arguments.draws:,} draws for everyone."
    )
    agreed, absent = True, []
    for key, group in GROUPS.items():
        chosen = [case for case in group.cases if {key, case.name} & set(arguments.names)]
        cases = [case for case in chosen if case.available]
        absent += [case.name for case in chosen if not case.available]
        if cases and arguments.search:
            _search(cases, arguments)
        elif cases:
            agreed &= _race_group(group, cases, arguments)
    if absent:
        print(f"\nLeft out, as their data are not here: {', '.join(absent)}.")
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
