"""`Network`: its options, limits and geometry, and the comparison of two."""
