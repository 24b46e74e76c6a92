"""Figures of survival curves."""
