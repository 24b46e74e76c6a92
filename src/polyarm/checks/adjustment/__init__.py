"""The audit of a regression on the patients' own covariates."""
