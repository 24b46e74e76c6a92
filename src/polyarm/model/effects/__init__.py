"""The coefficients that a model gives to treatments."""
