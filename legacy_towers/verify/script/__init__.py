"""`run --verify`. The script's process stores its first training step, and another process compares that step."""
