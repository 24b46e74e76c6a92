"""From a table and a formula to a trial's data."""
