"""Patient rows from a digitised Kaplan-Meier curve and its numbers at risk."""
