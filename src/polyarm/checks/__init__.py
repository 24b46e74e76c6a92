"""The audit, a file for each check; sweeps; and batches of fits."""
