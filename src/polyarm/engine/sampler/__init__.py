"""From a problem and its coordinates to adequate draws."""
