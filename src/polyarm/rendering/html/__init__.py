"""The report, and tables in a notebook."""
