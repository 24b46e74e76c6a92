"""Figures. Each function returns a matplotlib figure, which `savefig` writes as SVG, PDF or PNG."""

from polyarm.plots.densities import prior_posterior, priors, traces
from polyarm.plots.forests import absolute, relative_effects, studies
from polyarm.plots.graph import network
from polyarm.plots.matrices import cumulative_ranks, league, ranks
from polyarm.plots.scatters import bubble, deviance

__all__ = [
    "absolute",
    "bubble",
    "cumulative_ranks",
    "deviance",
    "league",
    "network",
    "prior_posterior",
    "priors",
    "ranks",
    "relative_effects",
    "studies",
    "traces",
]
