"""The check of a port against the graph in an old run's .meta file. check.py has its stages."""
