"""Finding, reading and safely writing checkpoints, old and new."""
