"""Forms of the nets' layers that are faster on a CPU, and equal to the plain ones up to rounding."""
