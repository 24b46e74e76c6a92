"""polyarm beside JAGS, PyMC with nutpie, and CmdStan. The peers share no code with polyarm."""
