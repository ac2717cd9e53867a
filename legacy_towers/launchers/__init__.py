"""The ways to start old code: as a script, a module, a shell script or a notebook, and in child processes."""
