"""What the studies' own estimates say under a normal approximation, which needs no refit."""
