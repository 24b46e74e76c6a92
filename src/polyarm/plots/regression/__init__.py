"""Figures of covariates: effects along one, and the studies' patients beside a population."""
