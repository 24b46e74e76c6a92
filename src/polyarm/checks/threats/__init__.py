"""How each threat bears on each claim."""
