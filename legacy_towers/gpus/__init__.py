"""Checking a machine's GPUs, and a step's placement on GPUs that are not there."""
