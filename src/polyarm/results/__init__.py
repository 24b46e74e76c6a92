"""What follows from a network's draws: effects, ranks, rates and model fit."""
