"""From what papers report to what a likelihood takes: means and SDs, one direction, and effective sizes."""
