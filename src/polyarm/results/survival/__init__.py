"""From the draws of a survival model to its curves."""
