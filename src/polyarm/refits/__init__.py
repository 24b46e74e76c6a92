"""Further fits of the same data, and how their answers differ."""
