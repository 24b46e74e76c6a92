"""The results of a single trial."""
