"""The old graph's side of the check: from a run folder to a `Program`."""
