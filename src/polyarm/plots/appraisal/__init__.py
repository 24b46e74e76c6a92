"""Figures of what the studies behind each estimate are like."""
