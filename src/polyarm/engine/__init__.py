"""Likelihoods, the log density, the change of variables and the sampler. Arrays only."""
