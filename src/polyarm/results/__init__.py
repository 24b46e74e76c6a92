"""`Fit` and what follows from its draws."""
