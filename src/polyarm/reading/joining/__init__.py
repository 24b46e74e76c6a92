"""Several files as one network: patient rows, arms, contrasts, and the summaries of arms' covariates."""
