"""The prior distributions that a user can name."""
