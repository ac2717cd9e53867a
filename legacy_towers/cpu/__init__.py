"""CPU kernels: faster ways to compute some layers, equal to TensorFlow's own up to rounding."""
