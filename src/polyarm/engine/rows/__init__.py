"""Likelihoods of an arm that are sums over its patients, or averages over its covariates."""
