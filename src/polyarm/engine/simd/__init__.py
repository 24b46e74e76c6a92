"""What kernels are written with: compilation, vectors of eight floats, and elementary functions on them."""
