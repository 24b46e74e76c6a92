"""Models of survival curves: their families, their shapes, and the compression of their times."""
