"""Models of patients: their covariates, the averaging over aggregate arms, and the kernels of their rows."""
