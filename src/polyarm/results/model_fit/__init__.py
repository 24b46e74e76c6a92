"""Residual deviance, DIC and leave-one-out."""
