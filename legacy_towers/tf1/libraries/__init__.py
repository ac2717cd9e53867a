"""What NumPy, SciPy and the standard library have removed or changed since old code was written."""
