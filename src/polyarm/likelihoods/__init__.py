"""A file for each likelihood, with all that is particular to it."""
