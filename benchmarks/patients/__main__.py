"""The smallest bulk or tail ESS per CPU second on patient rows and survival. Exits with 1 if the posteriors differ."""

import argparse
import sys

from benchmarks.measuring import choice_parser, duration, figure, print_header, print_machine, print_row, verdict
from benchmarks.patients.cases import CASES, Case
from benchmarks.patients.plans import DRAWS, Plan, recorded_plan
from benchmarks.patients.points import MANY_POINTS, POINTS
from benchmarks.patients.racing import Timed, load, store, stored_path, time_peer, time_polyarm
from benchmarks.peers.racing import CHAINS, LEAST_ESS, MOST_ERRORS, differences

PEERS = {"pymc": "PyMC with nutpie", "stan": "CmdStan"}
SAMPLERS = {"polyarm": "polyarm", **PEERS}
_METHOD = f"""
Smallest bulk or tail ESS per CPU second, for {CHAINS} chains of {DRAWS:,} draws with their warm-up. A peer that ran
less is rated as if it had run that much: its measured warm-up for each chain, and its measured cost and ESS for each
draw, with an allowance for the low bias of a short run's smallest ESS. The peers sample in coordinates that a Laplace
approximation makes independent, and its cost is left out. They average over {POINTS} Sobol points; for the
last column alone, their draws are moved as far as {MANY_POINTS:,} points move the mode."""


def _plan(case: Case, sampler: str, arguments: argparse.Namespace) -> Plan | None:
    if sampler not in PEERS:
        return None
    plan = recorded_plan(case.name, sampler)
    if arguments.trial:
        return plan._replace(chains=1, draws=arguments.trial)
    return plan


def _timings(case: Case, arguments: argparse.Namespace) -> dict[str, Timed]:
    """Fresh ones of the samplers that were asked for, and stored ones of the others."""
    found = {}
    for sampler in SAMPLERS:
        plan = _plan(case, sampler, arguments)
        path = stored_path(case, sampler, plan)
        if arguments.only in (None, sampler, "peers" if plan else sampler):
            store(time_peer(case, sampler, plan) if plan else time_polyarm(case, arguments.seconds), path)
        if path.exists():
            found[sampler] = load(path)
    return found


def _speed(timed: Timed | None) -> str:
    if timed is None:
        return "not run"
    notes = []
    if timed.result.divergences:
        notes.append(f"{timed.result.divergences} divergent")
    if timed.result.ess < LEAST_ESS:
        notes.append("rough")
    return f"{figure(timed.speed)} ({', '.join(notes)})" if notes else figure(timed.speed)


def _largest_difference(one: Timed, other: Timed) -> tuple[float, str]:
    """Of the posterior means, and the quantity that has it."""
    means = differences(one.result, other.result)[0]
    return float(means.max()), sorted(one.result.draws)[means.argmax()]


def _race(case: Case, timings: dict[str, Timed]) -> bool:
    """Prints the case's row. Returns whether the posteriors agree."""
    speeds = [_speed(timings.get(sampler)) for sampler in SAMPLERS]
    peers = [timings[peer] for peer in PEERS if peer in timings]
    if "polyarm" not in timings or not peers:
        print_row(case.label, *speeds, "", case.target, "")
        return True
    own = timings["polyarm"]
    ratio = own.speed / max(peer.speed for peer in peers)
    apart, quantity = max(_largest_difference(own, peer) for peer in peers)
    agreement = f"{apart:.1f}" if apart <= MOST_ERRORS else f"{apart:.1f} **differ** in {quantity}"
    print_row(case.label, *speeds, figure(ratio), verdict(f"{case.target}", ratio >= case.target), agreement)
    return apart <= MOST_ERRORS


def _print_runs(timings: dict[str, dict[str, Timed]], arguments: argparse.Namespace) -> None:
    columns = "Chains × (warm-up + draws)", "Centring", "Adapted metric", "CPU time", "Smallest ESS"
    print_header("The runs", "Case", "Sampler", *columns, "From the other peer (MCSEs)")
    for name, found in timings.items():
        for sampler, timed in found.items():
            plan = _plan(CASES[name], sampler, arguments)
            form = [f"{len(next(iter(timed.result.draws.values())))} × {DRAWS:,}", "", ""]
            apart = ""
            if plan:
                form = [plan, plan.centring, plan.metric]
            if plan and found.keys() >= PEERS.keys():
                apart = f"{_largest_difference(*(found[peer] for peer in PEERS))[0]:.1f}"
            print_row(name, timed.origin, *form, duration(timed.result.seconds), figure(timed.result.ess), apart)


def main(words: list[str] | None = None) -> int:
    parser = choice_parser(__doc__, CASES)
    parser.add_argument("--only", choices=["peers", *SAMPLERS], help="time these, beside the others' stored results")
    parser.add_argument("--trial", type=int, metavar="DRAWS", help="the peers run one chain of so many, stored apart")
    parser.add_argument("--seconds", type=float, default=1.5, help="repeat polyarm until it has taken this (1.5)")
    arguments = parser.parse_args(words)

    print_machine()
    print(_METHOD)
    columns = "Times the faster", "Target", "Largest difference of means (MCSEs)"
    print_header("Patient rows and survival", "Case", *SAMPLERS.values(), *columns)
    timings, agreed = {}, True
    for name in arguments.names:
        if CASES[name].available:
            timings[name] = _timings(CASES[name], arguments)
            agreed &= _race(CASES[name], timings[name])
    _print_runs(timings, arguments)
    if absent := [name for name in arguments.names if name not in timings]:
        print(f"\nLeft out, as their data are not here: {', '.join(absent)}.")
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
