"""The checks of survival curves: whether hazards are proportional, and what rests on extrapolation."""
