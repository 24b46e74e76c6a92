"""How each peer runs each case, and what its short run says of a full one."""

import tomllib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.measuring import smallest_ess
from benchmarks.peers.racing import CHAINS

DRAWS = 2500


class Plan(NamedTuple):
    chains: int
    warm_up: int
    draws: int
    centring: float = 0.0
    metric: str = "diagonal"  # what the warm-up adapts, beyond the Laplace approximation: or none, dense or low-rank
    target_accept: float = 0.8

    def __str__(self) -> str:
        return f"{self.chains} × ({self.warm_up} + {self.draws:,})"


class Run(NamedTuple):
    z: np.ndarray  # (chain, warm-up and draw, parameter)
    gradients: np.ndarray  # (chain, warm-up and draw)
    divergent: np.ndarray
    seconds: float


def recorded_plan(case: str, peer: str) -> Plan:
    return Plan(**tomllib.loads(Path(__file__).with_name("plans.toml").read_text())[case][peer])


def full_seconds(run: Run, plan: Plan) -> float:
    """Of `CHAINS` chains of `DRAWS` draws. The time is shared between warm-up and draws by their gradients."""
    warm_up = run.gradients[:, : plan.warm_up].sum(axis=1).mean()
    draw = run.gradients[:, plan.warm_up :].mean()
    return float(CHAINS * (warm_up + DRAWS * draw) * run.seconds / run.gradients.sum())


def allowance(plan: Plan, quantities: int) -> float:
    """The smallest of many noisy estimates of ESS is too small, the more so the shorter the run.

    This is the factor by which a run of the plan's length falls short of a full one, on independent draws.
    """
    if plan.chains * plan.draws >= CHAINS * DRAWS:
        return 1.0
    random = np.random.default_rng(0)

    def per_draw(chains: int, draws: int, repeats: int) -> float:
        found = [smallest_ess(random.normal(size=(chains, draws, quantities))) for _ in range(repeats)]
        return float(np.mean(found)) / (chains * draws)

    return max(1.0, per_draw(CHAINS, DRAWS, 2) / per_draw(plan.chains, plan.draws, 10))
