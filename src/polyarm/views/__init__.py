"""The catalogue of results: what is shown of a fit, in sections and frames that any renderer can take."""
