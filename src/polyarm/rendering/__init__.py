"""A renderer for each medium. They know sections, typed columns and data frames, and no statistics."""
