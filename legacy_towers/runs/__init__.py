"""The run folder. Only this package knows the names and formats of its files."""
