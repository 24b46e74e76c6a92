"""Single trials: their analysis, the leak between arms, and the operating characteristics of a planned design."""
