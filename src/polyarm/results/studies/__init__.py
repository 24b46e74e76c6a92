"""The studies' own estimates, and their pooling within each comparison."""
