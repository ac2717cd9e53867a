"""The check of a port, or of an unedited script, against the graph in an old run's .meta file.

Start with program.py, the interface that both sides have, and then stages.py. check.py takes a port through those
stages, and script/check.py a script.
"""
