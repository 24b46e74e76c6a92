"""Absolute risks, rates and means, and the baseline that they rest on."""
