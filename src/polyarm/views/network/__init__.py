"""The results of a network or a pairwise meta-analysis."""
