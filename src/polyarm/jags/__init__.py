"""A fit's model as a JAGS program."""
