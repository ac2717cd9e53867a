"""Faster CPU kernels for some layers, and ways round oneDNN's faults. Start with the list of rules in kernels.py."""
