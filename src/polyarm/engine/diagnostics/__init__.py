"""Summaries of draws, with R-hat, effective sample sizes and Monte Carlo errors."""
