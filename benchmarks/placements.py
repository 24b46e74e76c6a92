"""What the default placement of the baseline prior costs beside the plain mean of the arms."""

import time
from dataclasses import replace

import polyarm as pa
from benchmarks.measuring import choice_parser, figure, print_header, print_machine, print_row, smallest_ess, verdict
from benchmarks.peers.cases import GROUPS, Case

_CASES = {case.name: case for case in GROUPS["networks"].cases}
_PLACEMENTS = ("mean", "pooled")
_MOST_COST = 1.3


def _seconds_and_ess(case: Case, placement: str, seed: int) -> tuple[float, float]:
    network, model = case.network(), replace(case, baseline_on=placement).peers_model()
    start = time.process_time()
    fit = pa.fit(network, model, seed=seed, threads=1)
    return time.process_time() - start, smallest_ess(fit.posterior.watched())


def main(words: list[str] | None = None) -> None:
    parser = choice_parser(__doc__, _CASES)
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args(words)
    print_machine()
    columns = "Network", "`mean`", "`pooled`", "Cost of a fit", "Cost of an effective draw", "Target"
    print_header("Smallest ESS per CPU second, by the placement of the baseline prior", *columns)
    for case in map(_CASES.__getitem__, arguments.names):
        seconds, ess = dict.fromkeys(_PLACEMENTS, 0.0), dict.fromkeys(_PLACEMENTS, 0.0)
        _seconds_and_ess(case, "pooled", 0)  # loads the kernels
        for seed in range(arguments.seeds):
            for placement in _PLACEMENTS:
                spent, drawn = _seconds_and_ess(case, placement, seed)
                seconds[placement] += spent
                ess[placement] += drawn
        plain, pooled = (ess[placement] / seconds[placement] for placement in _PLACEMENTS)
        costs = seconds["pooled"] / seconds["mean"], plain / pooled
        target = verdict(f"at most {_MOST_COST}", max(costs) <= _MOST_COST)
        print_row(case.label, figure(plain), figure(pooled), *(f"{cost:.2f}" for cost in costs), target)


if __name__ == "__main__":
    main()
