"""The audit: a registry of checks in `auditing`, and a file for each check."""
