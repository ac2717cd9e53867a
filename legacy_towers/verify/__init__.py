"""The check of a port against the graph in an old run's .meta file.

Start with program.py, the interface that both sides have, and then check.py, which has the stages.
"""
