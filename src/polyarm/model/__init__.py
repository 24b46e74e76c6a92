"""`Model`, its priors, and the arrays that they imply for a `Network`."""
