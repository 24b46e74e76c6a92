"""The checks that need no refit, and so come with every fit."""
