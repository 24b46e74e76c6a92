"""The Gaussian approximation that chooses the constants of the change of variables."""
