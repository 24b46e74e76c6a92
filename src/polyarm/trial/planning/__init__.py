"""Power and type I error of a planned trial, by simulation."""
