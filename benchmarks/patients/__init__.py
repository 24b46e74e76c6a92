"""Patient rows and survival: polyarm beside PyMC with nutpie and CmdStan, which share no code with it."""
