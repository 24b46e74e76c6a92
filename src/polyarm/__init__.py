"""Bayesian analysis of multi-arm trials, pairwise meta-analyses and treatment networks."""

__version__ = "0.1.0"
