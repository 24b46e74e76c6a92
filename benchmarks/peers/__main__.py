"""The smallest bulk or tail ESS per CPU second of polyarm and its peers. Exits with 1 if their posteriors differ."""

import argparse
import sys
from dataclasses import dataclass, replace
from importlib import import_module
from statistics import geometric_mean
from types import ModuleType

from benchmarks.measuring import choice_parser, figure, print_header, print_machine, print_row, verdict
from benchmarks.peers.cases import CASES, GROUPS, Case, Group
from benchmarks.peers.formulation import Formulation, Sampled, formulate
from benchmarks.peers.racing import CHAINS, LEAST_ESS, MOST_ERRORS, Result, disagreement, measure, polyarm_runner


@dataclass(frozen=True)
class Peer:
    """Its module has `version()`, `forms(problem)` and `sample(problem, form, chains, draws, seed)`."""

    label: str
    module_name: str
    options: dict[str, bool]

    @property
    def module(self) -> ModuleType:
        return import_module(f"benchmarks.peers.{self.module_name}")

    def measure(self, problem: Formulation, form: str, arguments: argparse.Namespace) -> Result:
        def run(seed: int) -> Sampled:
            sampled = self.module.sample(problem, form, CHAINS, arguments.draws, seed, **self.options)
            return replace(sampled, draws=problem.quantities(sampled.draws))

        return measure(run, arguments.seconds)


PEERS = {
    "jags": Peer("JAGS", "jags", {}),
    "glm": Peer("JAGS with glm", "jags", {"glm": True}),
    "pymc": Peer("PyMC with nutpie", "pymc_nutpie", {}),
    "stan": Peer("CmdStan", "stan", {}),
}


def _cell(result: Result, form: str = "") -> str:
    notes = [form, f"{result.divergences} divergent" * bool(result.divergences), "rough" * (result.ess < LEAST_ESS)]
    return figure(result.speed) + f" ({', '.join(filter(None, notes))})" * any(notes)


def _race(case: Case, peers: list[str], target: float | None, arguments: argparse.Namespace) -> tuple[float, float]:
    """Prints the case's row. Returns polyarm's speed over the fastest peer's, and the largest disagreement."""
    own, problem = measure(polyarm_runner(case, arguments.draws), arguments.seconds), formulate(case)
    results = {key: PEERS[key].measure(problem, case.forms[key], arguments) for key in peers if key in case.forms}
    cells = [_cell(results[key], case.forms[key]) if key in results else "" for key in peers]
    if not results:
        print_row(case.label, _cell(own), *cells, "", "", "")
        return 0.0, 0.0
    ratio = own.speed / max(result.speed for result in results.values())
    apart = max((disagreement(own, result) for result in results.values() if result.sound), default=0.0)
    agreement = f"{apart:.1f}" + " **differ**" * (apart > MOST_ERRORS) if apart else "no sound peer"
    goal = verdict(f"{target}", ratio >= target) if target else "none"
    print_row(case.label, _cell(own), *cells, figure(ratio), goal, agreement)
    return ratio, apart


def _race_group(group: Group, cases: list[Case], arguments: argparse.Namespace) -> bool:
    """Whether all the posteriors agree."""
    peers = [key for key in arguments.peers if any(key in case.forms for case in cases)]
    labels = [PEERS[key].label for key in peers]
    print_header(group.title, "Case", "polyarm", *labels, "Times the fastest", "Target", "Largest difference (MCSEs)")
    ratios, distances = zip(*(_race(case, peers, group.target, arguments) for case in cases), strict=True)
    if group.mean_target and len(cases) == len(group.cases) and all(ratios):
        mean = geometric_mean(ratios)
        goal = verdict(f"{group.mean_target}", mean >= group.mean_target)
        print_row("Geometric mean", "", *[""] * len(peers), figure(mean), goal, "")
    return max(distances) <= MOST_ERRORS


def _search(cases: list[Case], arguments: argparse.Namespace) -> None:
    print_header("Every form", "Case", "Peer", "Form", "ESS per CPU second", "Largest difference (MCSEs)", "Recorded")
    for case in cases:
        own, problem = measure(polyarm_runner(case, arguments.draws), arguments.seconds), formulate(case)
        for key in (key for key in arguments.peers if key in case.forms):
            peer = PEERS[key]
            for form in peer.module.forms(problem, **peer.options):
                result = peer.measure(problem, form, arguments)
                apart = f"{disagreement(own, result):.1f}"
                print_row(case.name, peer.label, form, _cell(result), apart, "yes" * (form == case.forms[key]))


def main(words: list[str] | None = None) -> int:
    parser = choice_parser(__doc__, [*GROUPS, *CASES])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="default: all")
    parser.add_argument("--draws", type=int, default=2500, help="for each chain (default: 2500, as polyarm's)")
    parser.add_argument(
        "--seconds", type=float, default=1.5, help="repeat a run until it has taken this (default: 1.5)"
    )
    parser.add_argument("--search", action="store_true", help="try every form of each peer, not the recorded one")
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
