"""How the outcome of a third arm moves the contrast of two others."""
