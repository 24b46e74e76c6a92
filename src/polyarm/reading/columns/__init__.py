"""From a table in any layout to one arm or patient a row, with a column for each role."""
