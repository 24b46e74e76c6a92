"""Figures. Each function returns a matplotlib figure, which `savefig` writes as SVG, PDF or PNG."""

from polyarm.plots.densities import prior_posterior, traces
from polyarm.plots.forests import absolute, relative_effects, studies
from polyarm.plots.graph import network
from polyarm.plots.matrices import cumulative_ranks, league, ranks
from polyarm.plots.prior_scales import priors
from polyarm.plots.refits import funnel, influence, node_splits
from polyarm.plots.scatters import bubble, deviance
from polyarm.plots.sweeps import sensitivity
from polyarm.plots.trials import arms, contrasts, leak

__all__ = [
    "absolute",
    "arms",
    "bubble",
    "contrasts",
    "cumulative_ranks",
    "deviance",
    "funnel",
    "influence",
    "league",
    "leak",
    "network",
    "node_splits",
    "prior_posterior",
    "priors",
    "ranks",
    "relative_effects",
    "sensitivity",
    "studies",
    "traces",
]
