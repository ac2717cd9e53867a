"""Builds the graph of a training step. Nothing here touches a file or a Session; start with step.py."""
